/** The report of waits and waste. This is the output of `usher report -o json`, to which fields may be added. */
import { isAccelerator } from '../../pods/requests.ts';
import { sumOf } from '../../telemetry/accelerators.ts';
import type { Extent } from '../../telemetry/history/stream.ts';
import { coverageOf, periodOf, type Coverage, type Period } from './coverage.ts';
import { figuresOf, hoursOf, secondsToMachines, stretchOf, touches, whole } from './figures.ts';
import type { Figures, Hours, Scope, Stretch, Try } from './figures.ts';
import type { JobWaits, Wait } from './job-waits.ts';
import type { Order, Span } from './reservations.ts';

export const GROUPINGS = ['queue', 'namespace', 'step', 'reason', 'domain'] as const;
export type Grouping = (typeof GROUPINGS)[number];

export interface Line extends Figures {
  readonly name: string;
}

export interface Report {
  readonly asked: Period;
  readonly covered: Coverage;
  /** The resources that were counted as accelerators. */
  readonly accelerators: readonly string[];
  readonly total: Figures;
  /** The most quota held first. */
  readonly by: Readonly<Record<Grouping, readonly Line[]>>;
  readonly overTime: readonly (Period & Hours)[];
  /** How many waits for machines were shorter than each bound, and no shorter than the one before. */
  readonly waits: readonly { readonly underSeconds?: number; readonly count: number }[];
}

export interface Question extends Span {
  /** By default, the known kinds of accelerator. */
  readonly resources?: readonly string[];
}

/** What one line is worked out from. A set, since a job that met a reason twice waited once. */
interface Share {
  readonly tries: Set<Try>;
  readonly stretches: Stretch[];
}

const UNKNOWN = '(unknown)';
const WAIT_BOUNDS = [10, 60, 300, 900, 3_600, 21_600, 86_400, Infinity];
const SLOTS_MS = [1, 10, 60, 360, 1_440, 10_080].map((minutes) => minutes * 60_000);
const MOST_SLOTS = 60;

const byGrouping = <T>(make: (grouping: Grouping) => T): Record<Grouping, T> =>
  Object.fromEntries(GROUPINGS.map((grouping) => [grouping, make(grouping)])) as Record<Grouping, T>;

function resultOf(order: Order, wait: Wait): Try['result'] {
  if (order.reason !== undefined) return order.arrived ? 'arrived' : 'failed';
  return wait.result === 'open' ? 'open' : 'unrecorded';
}

function linesOf(waits: readonly (Wait & Try)[], scope: Scope): Report['by'] {
  const shares = byGrouping(() => new Map<string, Share>());
  const add = (grouping: Grouping, name: string, one: Try, stretch: Stretch): void => {
    const share: Share = shares[grouping].get(name) ?? { tries: new Set(), stretches: [] };
    share.tries.add(one);
    share.stretches.push(stretch);
    shares[grouping].set(name, share);
  };
  for (const wait of waits)
    for (const reservation of wait.reservations) {
      add('queue', wait.last.clusterQueue ?? UNKNOWN, wait, whole(reservation));
      add('namespace', reservation.namespace, wait, whole(reservation));
      for (const order of reservation.orders) {
        const stretch = stretchOf(reservation, order);
        if (!touches(stretch, scope)) continue;
        add('step', order.step, { ...order, uid: wait.uid, result: resultOf(order, wait) }, stretch);
        if (order.reason !== undefined) add('reason', order.reason || UNKNOWN, wait, stretch);
        for (const part of order.domains ?? []) {
          const [one, span] = [{ ...part, uid: wait.uid, result: resultOf(part, wait) }, stretchOf(reservation, part)];
          if (touches(span, scope)) add('domain', `${part.step} in ${part.domain}`, one, span);
        }
      }
    }
  return byGrouping((grouping) =>
    [...shares[grouping]]
      .map(([name, { tries, stretches }]) => ({ name, ...figuresOf([...tries], stretches, scope) }))
      .sort((a, b) => b.quotaHeldHours - a.quotaHeldHours || a.name.localeCompare(b.name)),
  );
}

function overTime(stretches: readonly Stretch[], scope: Scope): Report['overTime'] {
  const start = Math.max(
    scope.from,
    stretches.reduce((earliest, { from }) => Math.min(earliest, from), scope.until),
  );
  const width = SLOTS_MS.find((slot) => scope.until - start <= slot * MOST_SLOTS) ?? Math.max(...SLOTS_MS);
  const slots: (Period & Hours)[] = [];
  for (let edge = start - (start % width); edge < scope.until; edge += width) {
    const slot = { from: Math.max(edge, scope.from), until: Math.min(edge + width, scope.until) };
    slots.push({ ...periodOf(slot), ...hoursOf(stretches, { ...scope, ...slot }) });
  }
  return slots;
}

function distribution(seconds: readonly number[]): Report['waits'] {
  return WAIT_BOUNDS.map((bound, index) => ({
    underSeconds: bound < Infinity ? bound : undefined,
    count: seconds.filter((wait) => wait < bound && wait >= (WAIT_BOUNDS[index - 1] ?? 0)).length,
  }));
}

export function reportOf(jobWaits: JobWaits, extent: Extent, question: Question): Report {
  const counts = (name: string): boolean => question.resources?.includes(name) ?? isAccelerator(name);
  const scope: Scope = { ...question, accelerators: ({ resources }) => sumOf(resources, counts) };
  const waits = jobWaits
    .waits(question.until)
    .filter((wait) => touches(wait, scope) || touches(wait.last, scope))
    .map((wait) => ({ ...wait, uid: wait.last.uid }));
  const stretches = waits.flatMap(({ reservations }) => reservations.map(whole));
  const resources = new Set(waits.flatMap(({ last }) => Object.keys(last.resources ?? {})));
  return {
    asked: periodOf(question),
    covered: coverageOf(jobWaits, extent, waits, question),
    accelerators: [...resources].filter(counts).sort(),
    total: figuresOf(waits, stretches, scope),
    by: linesOf(waits, scope),
    overTime: overTime(stretches, scope),
    waits: distribution(secondsToMachines(waits)),
  };
}
