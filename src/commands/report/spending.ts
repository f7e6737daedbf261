/** The hours that jobs ran on each step, and what they and the idle machines cost. */
import type { UsageRecord } from '../../telemetry/history/records.ts';
import { HOUR_MS, exactHoursOf, overlap, touches, type Scope } from './figures.ts';
import type { JobWaits, Wait } from './job-waits.ts';
import { followedUntil, spansOf, stepLabel } from './reservations.ts';
import { partsOf } from './stretches.ts';

export const SPENDING_GROUPINGS = ['queue', 'namespace', 'step', 'queueStep', 'namespaceStep'] as const;
export type SpendingGrouping = (typeof SPENDING_GROUPINGS)[number];

/** A cost is absent where no step that bears on it has a price. */
export interface Spent {
  /** Accelerator-hours. */
  readonly ranHours: number;
  readonly cost?: number;
  /** The part of `cost` that is beyond the price of the plan's first step. It is negative where a later one is cheaper. */
  readonly fallbackCost?: number;
  /** Of the machines that were placed and idle. */
  readonly idleCost?: number;
  /** The part of `ranHours` that has no price. */
  readonly unpricedHours: number;
}

export interface Spending {
  readonly total: Spent;
  /** The dearest first. */
  readonly by: Readonly<Record<SpendingGrouping, readonly (Spent & { readonly name: string })[]>>;
}

interface Item extends Partial<Spent> {
  readonly queue?: string;
  readonly namespace: string;
  readonly step: string;
}

export const UNKNOWN = '(unknown)';

/** `records` has each worker's latest on one run. The first to follow it knew the prices at its start. */
function runOf(records: readonly UsageRecord[], jobWaits: JobWaits, scope: Scope): Item[] {
  const inOrder = records.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
  const [first] = inOrder;
  if (!first) return [];
  const { admittedAt, clusterQueue: queue, namespace, price, firstPrice } = first;
  const endedAt = inOrder.find((record) => record.endedAt)?.endedAt;
  const until = endedAt === undefined ? followedUntil(records, jobWaits.runs, scope.until) : Date.parse(endedAt);
  if (!touches({ from: Date.parse(admittedAt), until }, scope)) return [];
  const spans = spansOf([{ at: admittedAt, share: 1 }, ...records.flatMap(({ running }) => running)], until);
  const ranMs = spans.reduce((sum, span) => sum + span.share * overlap(span, scope), 0);
  const ranHours = (scope.accelerators(first) * ranMs) / HOUR_MS;
  const item = { queue, namespace, step: stepLabel(first), ranHours };
  if (price === undefined) return [{ ...item, unpricedHours: ranHours }];
  const fallbackCost = firstPrice === undefined ? undefined : ranHours * (price - firstPrice);
  return [{ ...item, cost: ranHours * price, fallbackCost }];
}

function idleOf({ reservations }: Wait, scope: Scope): Item[] {
  return reservations.flatMap((reservation) =>
    partsOf(reservation, reservation.orders).flatMap((part) => {
      if (part.order?.price === undefined || !touches(part, scope)) return [];
      const { clusterQueue: queue, namespace } = reservation;
      return {
        queue,
        namespace,
        step: part.order.step,
        idleCost: exactHoursOf([part], scope).placedIdleHours * part.order.price,
      };
    }),
  );
}

function sumOf(items: readonly Item[]): Spent {
  const sum = (field: keyof Spent): number | undefined => {
    const values = items.flatMap((item) => item[field] ?? []);
    return values.length > 0 ? Number(values.reduce((a, b) => a + b).toFixed(6)) : undefined;
  };
  const [ranHours = 0, unpricedHours = 0] = [sum('ranHours'), sum('unpricedHours')];
  return { ranHours, cost: sum('cost'), fallbackCost: sum('fallbackCost'), idleCost: sum('idleCost'), unpricedHours };
}

const NAMES: Readonly<Record<SpendingGrouping, (item: Item) => string>> = {
  queue: ({ queue = UNKNOWN }) => queue,
  namespace: ({ namespace }) => namespace,
  step: ({ step }) => step,
  queueStep: ({ queue = UNKNOWN, step }) => `${queue}: ${step}`,
  namespaceStep: ({ namespace, step }) => `${namespace}: ${step}`,
};

export function spendingOf(jobWaits: JobWaits, waits: readonly Wait[], scope: Scope, queue?: string): Spending {
  const runs = [...jobWaits.usage.values()].flatMap((byRun) => runOf([...byRun.values()], jobWaits, scope));
  const items = [
    ...runs.filter((run) => run.queue === (queue ?? run.queue)),
    ...waits.flatMap((wait) => idleOf(wait, scope)),
  ];
  const linesBy = (grouping: SpendingGrouping): Spending['by'][SpendingGrouping] => {
    const groups = new Map<string, Item[]>();
    for (const item of items) {
      const name = NAMES[grouping](item);
      (groups.get(name) ?? groups.set(name, []).get(name))?.push(item);
    }
    return [...groups]
      .map(([name, own]) => ({ name, ...sumOf(own) }))
      .sort((a, b) => (b.cost ?? 0) - (a.cost ?? 0) || b.ranHours - a.ranHours || a.name.localeCompare(b.name));
  };
  const by = Object.fromEntries(SPENDING_GROUPINGS.map((grouping) => [grouping, linesBy(grouping)])) as Spending['by'];
  return { total: sumOf(items), by };
}
