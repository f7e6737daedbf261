/** The report's three charts, on one axis of time. */
import { DEFAULT_SHARDS } from '../../../src/sharding/assignment.ts';
import { FAULT_NAMES } from '../../../src/cli/fault-names.ts';
import { markup, type Markup } from './markup.ts';
import type { Outcome } from '../run.ts';
import type { Wait } from './waits.ts';

const [WIDTH, LEFT, RIGHT, ROW, AXIS] = [1100, 120, 20, 20, 22];

function xOf({ startedAt, endedAt }: Outcome, time: number): number {
  const part = Math.min(1, Math.max(0, (time - startedAt) / (endedAt - startedAt)));
  return Math.round(10 * (LEFT + part * (WIDTH - LEFT - RIGHT))) / 10;
}

function chart(outcome: Outcome, title: string, height: number, marks: Markup[]): Markup {
  const seconds = (outcome.endedAt - outcome.startedAt) / 1000;
  const every = [5, 10, 30, 60, 120].find((step) => seconds / step <= 16) ?? 300;
  const ticks = Array.from({ length: Math.floor(seconds / every) + 1 }, (_, index) => {
    const x = xOf(outcome, outcome.startedAt + index * every * 1000);
    return markup`<path d="M${x} 0V${height}"/><text x="${x}" y="${height + 15}" text-anchor="middle">${index * every} s</text>`;
  });
  return markup`<div class="scrolls" tabindex="0"><svg viewBox="0 0 ${WIDTH} ${height + AXIS}" role="img" aria-label="${title}">${ticks}${marks}</svg></div>`;
}

function label(text: string, y: number): Markup {
  return markup`<text x="${LEFT - 8}" y="${y}" text-anchor="end">${text}</text>`;
}

interface Bar {
  readonly from: number;
  readonly to?: number;
  readonly row: number;
  /** The part of the row's height. */
  readonly fill?: number;
  readonly kind: string;
  readonly title: string;
}

function bar(outcome: Outcome, { from, to = outcome.endedAt, row, fill = 0.7, kind, title }: Bar): Markup {
  const [x, height] = [xOf(outcome, from), Math.max(2, Math.round(fill * (ROW - 2)))];
  const width = Math.max(1, xOf(outcome, to) - x).toFixed(1);
  return markup`<rect class="${kind}" x="${x}" y="${(row + 1) * ROW - height - 2}" width="${width}" height="${height}"><title>${title}</title></rect>`;
}

export function faultChart(outcome: Outcome): Markup {
  const bars = outcome.faults.map(({ name, lane, detail, from, to }) =>
    bar(outcome, { from, to, row: FAULT_NAMES.indexOf(name), kind: lane, title: `${name}: ${detail}` }),
  );
  const labels = FAULT_NAMES.map((name, row) => label(name, row * ROW + 16));
  return chart(outcome, 'Faults', FAULT_NAMES.length * ROW, [...labels, ...bars]);
}

export function ownerChart(outcome: Outcome): Markup {
  // A fair share fills half of a row.
  const full = Math.min(DEFAULT_SHARDS, (2 * DEFAULT_SHARDS) / outcome.options.workers);
  const marks = [...outcome.statuses].flatMap(([id, statuses], row) => [
    label(id, row * ROW + 16),
    ...statuses.flatMap(({ at, state, shards }, index) => {
      const title = `${id}: ${state}, ${shards} shards`;
      const span = { from: at, to: statuses[index + 1]?.at, row, fill: Math.min(1, shards / full) };
      return state === 'gone' ? [] : bar(outcome, { ...span, kind: state, title });
    }),
  ]);
  return chart(outcome, 'Shard owners', outcome.statuses.size * ROW, marks);
}

export function waitChart(outcome: Outcome, waits: readonly Wait[]): Markup {
  const height = 220;
  // Logarithmic, from 10 ms to 100 s. What lies outside is drawn at the edge.
  const yOf = (ms: number): number => Math.round(height - 10 - 50 * Math.min(4, Math.log10(Math.max(ms, 10) / 10)));
  const scale = [10, 100, 1_000, 10_000, 100_000].map((ms) => {
    const text = ms < 1_000 ? `${ms} ms` : `${ms / 1_000} s`;
    return markup`<path d="M${LEFT} ${yOf(ms)}H${WIDTH - RIGHT}"/>${label(text, yOf(ms) + 4)}`;
  });
  const dots = waits.map(({ kind, workload, from, to, unanswered }) => {
    const look = unanswered ? 'unanswered' : kind === 'quota to request' ? 'request' : 'ready';
    const title = `${workload}: ${kind}, ${to - from} ms${unanswered ? ', never answered' : ''}`;
    return markup`<circle class="${look}" cx="${xOf(outcome, from)}" cy="${yOf(to - from)}" r="${unanswered ? 4 : 2.5}"><title>${title}</title></circle>`;
  });
  return chart(outcome, 'Waiting times', height, [...scale, ...dots]);
}
