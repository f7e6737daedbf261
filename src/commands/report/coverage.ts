/** Which part of the period the history really covers. */
import { timestamp } from '../../../machines/rules/text.ts';
import { PRESENCE_MS } from '../../telemetry/history/records.ts';
import type { Extent } from '../../telemetry/history/stream.ts';
import { touches } from './figures.ts';
import type { JobWaits, Wait } from './job-waits.ts';
import { presentUntil, type Span } from './reservations.ts';

export interface Period {
  readonly from: string;
  readonly until: string;
}

export interface Coverage extends Period {
  /** False when no worker was recording at any time in the period. */
  readonly recorded: boolean;
  /** When no worker was recording. */
  readonly gaps: readonly Period[];
  readonly retentionSeconds?: number;
  /** The stream is at its size limit. */
  readonly full: boolean;
  readonly droppedRecords: number;
  /** Waits that ended while no worker followed them. */
  readonly unrecordedEnds: number;
  /** Waits from the first release's records, which have no queue and no accelerators. */
  readonly withoutDetail: number;
}

export function periodOf({ from, until }: Span): Period {
  return { from: timestamp(from), until: timestamp(until) };
}

function gapsIn(period: Span, recorded: readonly Span[]): Span[] {
  const gaps: Span[] = [];
  let reached = period.from;
  for (const { from, until } of [...recorded.toSorted((a, b) => a.from - b.from), { ...period, from: period.until }]) {
    // A worker that is killed was present for up to one interval after it last said so.
    if (from - reached > 2 * PRESENCE_MS) gaps.push({ from: reached, until: from });
    reached = Math.max(reached, until);
  }
  return gaps;
}

export function coverageOf(jobWaits: JobWaits, extent: Extent, waits: readonly Wait[], asked: Span): Coverage {
  const runs = [...jobWaits.runs.values()].map((run) => ({
    dropped: run.dropped,
    from: Date.parse(run.startedAt),
    until: presentUntil(run, asked.until),
  }));
  const firstStart = Math.min(asked.until, ...runs.map(({ from }) => from));
  const begins = Math.min(jobWaits.oldest, Math.max(firstStart, extent.wholeSince), asked.until);
  const covered = { from: Math.max(asked.from, begins), until: asked.until };
  const recording = jobWaits.firstRelease ? [...runs, jobWaits.firstRelease] : runs;
  const recorded = recording.some((span) => touches(span, asked));
  return {
    ...periodOf(covered),
    recorded,
    gaps: (recorded ? gapsIn(covered, recording) : [asked]).map(periodOf),
    retentionSeconds: extent.retentionMs && extent.retentionMs / 1000,
    full: extent.full,
    droppedRecords: runs.reduce((sum, { dropped, until }) => sum + (until >= asked.from ? dropped : 0), 0),
    unrecordedEnds: waits.filter(({ result }) => result === 'unrecorded').length,
    withoutDetail: waits.filter(({ last }) => !last.resources).length,
  };
}
