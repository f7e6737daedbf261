/** The report of waits and waste. This is the output of `usher report -o json`, to which fields may be added. */
import { isAccelerator } from '../../pods/requests.ts';
import { sumOf } from '../../telemetry/accelerators.ts';
import type { Extent } from '../../telemetry/history/stream.ts';
import { UserError } from '../../util/errors.ts';
import { plain, some } from '../../util/terminal.ts';
import { coverageOf, periodOf, type Coverage, type Period } from './coverage.ts';
import { exactHoursOf, figuresOf, hoursOf, overlap, secondsToMachines, touches, whole } from './figures.ts';
import type { Figures, Hours, Scope, Stretch, Try } from './figures.ts';
import type { JobWaits, Wait } from './job-waits.ts';
import type { Order, Span } from './reservations.ts';
import { UNKNOWN, spendingOf, type Spending } from './spending.ts';
import { partsOf, type Part } from './stretches.ts';

export const GROUPINGS = ['queue', 'namespace', 'step', 'reason', 'domain', 'queueReason', 'queueStep'] as const;
export type Grouping = (typeof GROUPINGS)[number];

export interface Line extends Figures {
  readonly name: string;
}

export interface Report {
  readonly asked: Period;
  /** The one ClusterQueue that it is about, if one was asked for. */
  readonly queue?: string;
  readonly covered: Coverage;
  /** The resources that were counted as accelerators. */
  readonly accelerators: readonly string[];
  /** Present when a resource was asked for that no recorded job has had quota for. */
  readonly warning?: string;
  readonly total: Figures;
  /** The most quota held first. */
  readonly by: Readonly<Record<Grouping, readonly Line[]>>;
  readonly spending: Spending;
  /** `gap` marks a time in which no worker recorded, for all of it or some. */
  readonly overTime: readonly (Period & Hours & { readonly gap?: boolean })[];
  /** How many waits for machines were shorter than each bound, and no shorter than the one before. */
  readonly waits: readonly { readonly underSeconds?: number; readonly count: number }[];
}

export interface Question extends Span {
  /** By default, the known kinds of accelerator. */
  readonly resources?: readonly string[];
  readonly queue?: string;
}

/** What one line is worked out from. A set, since a job that met a reason twice waited once. */
interface Share {
  readonly tries: Set<Try>;
  readonly stretches: Stretch[];
}

const WAIT_BOUNDS = [10, 60, 300, 900, 3_600, 21_600, 86_400, Infinity];
const SLOTS_MS = [1, 10, 60, 360, 1_440, 10_080].map((minutes) => minutes * 60_000);
const MOST_SLOTS = 60;

const byGrouping = <T>(make: (grouping: Grouping) => T): Record<Grouping, T> =>
  Object.fromEntries(GROUPINGS.map((grouping) => [grouping, make(grouping)])) as Record<Grouping, T>;

function resultOf(order: Order, wait: Wait): Try['result'] {
  if (order.reason !== undefined) return order.arrived ? 'arrived' : 'failed';
  return wait.result === 'open' ? 'open' : 'unrecorded';
}

function reasonOf({ reason }: Order, { result }: Wait): string {
  return reason || (reason === undefined && result === 'open' ? '(still open)' : UNKNOWN);
}

function linesOf(waits: readonly (Wait & Try)[], scope: Scope): Report['by'] {
  const shares = byGrouping(() => new Map<string, Share>());
  const add = (grouping: Grouping, name: string, one: Try, stretch: Stretch): void => {
    const share: Share = shares[grouping].get(name) ?? { tries: new Set(), stretches: [] };
    share.tries.add(one);
    share.stretches.push(stretch);
    shares[grouping].set(name, share);
  };
  const isIdle = (stretch: Stretch): boolean => exactHoursOf([stretch], scope).quotaHeldHours > 0;
  const hasDomains = waits.some(({ reservations }) =>
    reservations.some(({ orders }) => orders.some(({ domains }) => domains?.length)),
  );
  for (const wait of waits)
    for (const reservation of wait.reservations) {
      const queue = wait.last.clusterQueue ?? UNKNOWN;
      const tryOf = (order?: Order): Try => (order ? { ...order, uid: wait.uid, result: resultOf(order, wait) } : wait);
      const counts = (part: Part): boolean => (part.order ? touches(part, scope) : isIdle(part));
      add('queue', queue, wait, whole(reservation));
      add('namespace', reservation.namespace, wait, whole(reservation));
      for (const part of partsOf(reservation, reservation.orders).filter(counts)) {
        const { order, cause } = part;
        const [step, reason] = order ? [order.step, reasonOf(order, wait)] : [cause, cause];
        add('step', step, tryOf(order), part);
        add('reason', reason, wait, part);
        add('queueStep', `${queue}: ${step}`, tryOf(order), part);
        add('queueReason', `${queue}: ${reason}`, wait, part);
      }
      const inDomains = reservation.orders.flatMap(({ domains = [] }) => domains);
      for (const part of hasDomains ? partsOf(reservation, inDomains).filter(counts) : [])
        add(
          'domain',
          part.order ? `${part.order.step} in ${part.order.domain}` : '(no domain)',
          tryOf(part.order),
          part,
        );
    }
  return byGrouping((grouping) =>
    [...shares[grouping]]
      .map(([name, { tries, stretches }]) => ({ name, ...figuresOf([...tries], stretches, scope) }))
      .sort((a, b) => b.quotaHeldHours - a.quotaHeldHours || a.name.localeCompare(b.name)),
  );
}

function overTime(stretches: readonly Stretch[], { gaps }: Coverage, scope: Scope): Report['overTime'] {
  const unrecorded = gaps.map(({ from, until }) => ({ from: Date.parse(from), until: Date.parse(until) }));
  const earliest = [...stretches, ...unrecorded].reduce((time, { from }) => Math.min(time, from), scope.until);
  const start = Math.max(scope.from, earliest);
  const width = SLOTS_MS.find((slot) => scope.until - start <= slot * MOST_SLOTS) ?? Math.max(...SLOTS_MS);
  const slots: Report['overTime'][number][] = [];
  for (let edge = start - (start % width); edge < scope.until; edge += width) {
    const slot = { from: Math.max(edge, scope.from), until: Math.min(edge + width, scope.until) };
    const gap = unrecorded.some((each) => overlap(each, slot) > 0) || undefined;
    slots.push({ ...periodOf(slot), ...hoursOf(stretches, { ...scope, ...slot }), gap });
  }
  return slots;
}

function distribution(seconds: readonly number[]): Report['waits'] {
  return WAIT_BOUNDS.map((bound, index) => ({
    underSeconds: bound < Infinity ? bound : undefined,
    count: seconds.filter((wait) => wait < bound && wait >= (WAIT_BOUNDS[index - 1] ?? 0)).length,
  }));
}

/** A name with a typing error must not look like a queue that wasted nothing. */
function inQueue(waits: readonly Wait[], { usage }: JobWaits, queue: string | undefined): readonly Wait[] {
  if (queue === undefined) return waits;
  const ran = [...usage.values()].flatMap((byRun) => [...byRun.values()]);
  const known = new Set([...waits.map(({ last }) => last), ...ran].flatMap(({ clusterQueue }) => clusterQueue ?? []));
  if (known.has(queue)) return waits.filter(({ last }) => last.clusterQueue === queue);
  const cure = known.size > 0 ? `give one of ${some([...known].sort())}` : 'leave out --queue';
  throw new UserError(plain(`The history has no job of ClusterQueue "${queue}"; ${cure}.`));
}

/** Nor must a resource. It is only a warning, since one command may serve several clusters. */
function warningOn(
  { resources: asked = [] }: Question,
  waits: readonly Wait[],
  { usage }: JobWaits,
): string | undefined {
  const records = [...waits.map(({ last }) => last), ...[...usage.values()].flatMap((byRun) => [...byRun.values()])];
  const known = [...new Set(records.flatMap(({ resources }) => Object.keys(resources ?? {})))].sort();
  const unknown = asked.filter((name) => !known.includes(name));
  if (unknown.length === 0) return undefined;
  return plain(
    `No queue has given a recorded job quota for ${some(unknown)}${known.length > 0 ? `; they had ${some(known)}` : ''}.`,
  );
}

export function reportOf(jobWaits: JobWaits, extent: Extent, question: Question): Report {
  const counts = (name: string): boolean => question.resources?.includes(name) ?? isAccelerator(name);
  const scope: Scope = { ...question, accelerators: ({ resources }) => sumOf(resources, counts) };
  const all = jobWaits.waits(question.until);
  const waits = inQueue(all, jobWaits, question.queue)
    .filter((wait) => touches(wait, scope) || touches(wait.last, scope))
    .map((wait) => ({ ...wait, uid: wait.last.uid }));
  const stretches = waits.flatMap(({ reservations }) => reservations.map(whole));
  const resources = new Set(waits.flatMap(({ last }) => Object.keys(last.resources ?? {})));
  const covered = coverageOf(jobWaits, extent, waits, question);
  return {
    asked: periodOf(question),
    queue: question.queue,
    covered,
    accelerators: [...resources].filter(counts).sort(),
    warning: warningOn(question, all, jobWaits),
    total: figuresOf(waits, stretches, scope),
    by: linesOf(waits, scope),
    spending: spendingOf(jobWaits, waits, scope, question.queue),
    overTime: overTime(stretches, covered, scope),
    waits: distribution(secondsToMachines(waits)),
  };
}
