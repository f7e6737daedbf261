/**
 * Decides whose placeholders the scheduler may take next. It pairs no pod with its own placeholder, but it spares those
 * that a disruption budget covers. So a starting job's are uncovered, and jobs with unlike pods start one after another.
 */
import { byRank, type Rank } from '../../../machines/rules/plans/ranking.ts';
import { bySize } from './packing.ts';
import type { Fit } from './pool.ts';

export interface HeldPodSet {
  readonly fit: Fit;
  /** The nodes of its placeholders. */
  readonly held: readonly string[];
  /** Until when its pods are expected to come for those. Absent before the job starts, and once they all have nodes. */
  readonly expectedUntil?: number;
  /** It has lost placeholders that no pod of its own has replaced. */
  readonly isShort: boolean;
}

/** A gang that has all its nodes, or had them when it turned Ready. */
export interface Holder {
  readonly id: string;
  readonly rank: Rank;
  /** `held` is by another admission check. A `due` job starts as soon as its check is Ready. */
  readonly status: 'held' | 'due' | 'started';
  readonly wholeAt: number;
  readonly podSets: readonly HeldPodSet[];
}

export interface HandOver {
  /** The indexes of the pod sets that no budget should cover. */
  readonly uncovered: readonly number[];
  /** `namespace/name` of the job that must start before this one turns Ready. */
  readonly after?: string;
}

export const COVERED: HandOver = { uncovered: [] };

interface Taker {
  readonly job: string;
  readonly podSet: HeldPodSet;
}

const reaches = ({ fit }: HeldPodSet, { held }: HeldPodSet): boolean => held.some((node) => fit.nodes.has(node));
const meet = (a: HeldPodSet, b: HeldPodSet): boolean => reaches(a, b) || reaches(b, a);
/** Pods that are alike may swap placeholders. A pod whose own is gone takes any. */
const clash = (a: HeldPodSet, b: HeldPodSet): boolean =>
  (a.isShort || b.isShort || bySize(a.fit.takes, b.fit.takes) !== 0) && meet(a, b);

export function handOvers(holders: readonly Holder[], now: number): Map<string, HandOver> {
  const takersOf = ({ rank, podSets }: Holder): Taker[] => podSets.map((podSet) => ({ job: rank.workload, podSet }));
  const inOrder = holders.toSorted((a, b) => a.wholeAt - b.wholeAt || byRank(a.rank, b.rank));
  const started = inOrder.filter(({ status }) => status === 'started');
  const taking = started.flatMap(takersOf).filter(({ podSet }) => now < (podSet.expectedUntil ?? 0));
  const decided = new Map<string, HandOver>();

  const ahead = [...taking];
  for (const holder of inOrder.filter(({ status }) => status === 'due')) {
    const after = ahead.findLast(({ podSet }) => holder.podSets.some((own) => clash(own, podSet)))?.job;
    if (after === undefined) taking.push(...takersOf(holder));
    else decided.set(holder.id, { uncovered: [], after });
    ahead.push(...takersOf(holder));
  }

  const active = new Set(taking.map(({ podSet }) => podSet));
  // A small pod could take a large placeholder, and a large pod cannot take a small one. So the small go first.
  const isUncovered = (own: HeldPodSet): boolean =>
    !taking.some(
      ({ podSet }) => (!active.has(own) || bySize(podSet.fit.takes, own.fit.takes) < 0) && reaches(podSet, own),
    );
  for (const { id, status, podSets } of holders)
    if (status !== 'held' && !decided.has(id))
      decided.set(id, { uncovered: podSets.flatMap((podSet, index) => (isUncovered(podSet) ? index : [])) });
  return decided;
}
