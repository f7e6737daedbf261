/** All that is known of one gang by itself, and the gang as the rules for competing and for handing over see it. */
import { rankOf, type Rank } from '../../../machines/rules/plans/ranking.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import type { Alarm } from './alarm.ts';
import type { AutoscalerEvents, Remark } from './autoscaler-events.ts';
import { partIn, type Gang } from './gang.ts';
import type { Holder } from './hand-over.ts';
import { holdingsOf, type Holding } from './holdings.ts';
import type { JobPods } from './job-pods.ts';
import { progressOf, type JobProgress } from './job-progress.ts';
import type { Nodes } from './nodes.ts';
import { isLive, isRefused, type Placeholder } from './placeholder.ts';
import { NO_NAMES, type Contender, type Fit, type Member } from './pool.ts';
import type { Pools } from './pools.ts';
import { proofOf, type Proof } from './proof.ts';
import { narrowed, type Shape } from './shape.ts';

export interface Sources {
  readonly nodes: Nodes;
  readonly pools: Pools;
  readonly jobPods: JobPods;
  readonly events: AutoscalerEvents;
}

export interface GangFacts {
  readonly proof: Proof;
  readonly job: JobProgress;
  /** The placeholders that take room on a node. */
  readonly bound: readonly Placeholder[];
  /** The same, by the pod set that each keeps room for. */
  readonly holdings: readonly Holding[];
  /** The autoscaler's last remark on each placeholder that it has been asked for and that has no node. */
  readonly remarks: readonly Remark[];
  readonly contender: Contender;
  /** Absent until it has all its nodes. */
  readonly holder?: Holder;
}

/** Both autoscalers give up on a node that has not come by then. */
const PROMISE_HOLDS_MS = 900_000;
const UNRANKED: Rank = { priority: 0, reservedAt: 0, createdAt: 0, workload: '', check: '' };

/** Placeholders that follow each other can only go to the domain in which the first of them is. */
function shapesOf(gang: Gang, bound: readonly Placeholder[], nodes: Nodes): (Shape | undefined)[] {
  return Array.from(gang.shapes, (shape, part) => {
    const first = shape?.follows.length ? bound.find(({ name }) => partIn(name) === part) : undefined;
    const labels = first && nodes.byName.get(first.node ?? '')?.labels;
    if (!shape || !labels) return shape;
    return narrowed(
      shape,
      Object.fromEntries(shape.follows.flatMap((key) => (labels[key] ? [[key, labels[key]]] : []))),
    );
  });
}

function membersOf(gang: Gang, fits: readonly (Fit | undefined)[]): Member[] {
  return gang.slots().flatMap(({ name, part }): Member | [] => {
    const [fit, known, expected] = [fits[part], gang.pods.get(name), gang.expected.get(name)];
    if (!fit) return [];
    if (known && isLive(known)) {
      const { node, boundAt, pinnedTo } = known;
      return { name, fit, exists: true, node, boundAt, pinnedTo, isRefused: isRefused(known) };
    }
    if (expected) return { name, fit, exists: true, pinnedTo: expected.pinnedTo, isRefused: false };
    // One that goes in order to be pinned must not be sent back to the room that it was refused.
    return { name, fit, exists: false, isRefused: known ? isRefused(known) : gang.wentRefused.has(name) };
  });
}

function holderOf(
  gang: Gang,
  { job, proof, bound, holdings }: Omit<GangFacts, 'contender'>,
  rank: Rank,
  fits: readonly (Fit | undefined)[],
): Holder | undefined {
  const isStarted = job.status === 'starting' || job.status === 'admitted';
  if (job.status === 'over' || (!isStarted && proof.counted.length < gang.size)) return undefined;
  const podSets = holdings.flatMap(({ podSet, held: pods }) => {
    const held = pods.flatMap(({ node }) => node ?? []);
    const isShort = held.length < podSet.lacking - podSet.nominated;
    // Pods that cannot preempt take nobody's placeholder.
    const expectedUntil = gang.particulars.preempts ? podSet.expected?.until : undefined;
    return podSet.parts.map((part) => {
      const fit = fits[part] ?? { takes: {}, nodes: NO_NAMES, isApart: false };
      return { fit, held, expectedUntil, isShort };
    });
  });
  const status = isStarted ? 'started' : job.isHeld ? 'held' : 'due';
  return { id: gang.id, rank, status, wholeAt: Math.max(0, ...bound.map(({ boundAt = 0 }) => boundAt)), podSets };
}

/** It also enters the gang in its pools, and notes its new setbacks. */
export function gangFactsOf(
  gang: Gang,
  workload: StoredWorkload | undefined,
  sources: Sources,
  alarm: Alarm,
): GangFacts {
  const { nodes, pools, jobPods, events } = sources;
  const job = progressOf(gang, workload, jobPods, alarm);
  const proof = proofOf(gang, nodes, jobPods.areVisible, alarm);
  if (job.status === 'waiting' || job.status === 'ready')
    for (const setback of proof.setbacks) gang.noteSetback(setback);
  if (!proof.isShaken) gang.preemptions.clear();

  const live = gang.live();
  const bound = live.filter(({ node }) => node);
  const remarks = live.flatMap(({ uid, node, pinnedTo }) => (node || pinnedTo ? [] : (events.about(uid) ?? [])));
  const promises = remarks.filter(({ isPromise, since }) => isPromise && !alarm.hasPassed(since + PROMISE_HOLDS_MS));
  const shunned = [...gang.setbacks.values()].flatMap(({ node, until }) => (alarm.hasPassed(until) ? [] : node));
  const fits = pools.enrol(gang, shapesOf(gang, bound, nodes));
  const rank = workload ? rankOf(workload, gang.stamp.check) : { ...UNRANKED, workload: gang.workloadKey };
  const takingSince = Math.min(...job.podSets.map(({ expected }) => expected?.since ?? Infinity));
  const contender: Contender = {
    id: gang.id,
    rank,
    members: membersOf(gang, fits),
    settledAt: job.status === 'waiting' ? undefined : (job.readyAt ?? -Infinity),
    canPreempt: gang.particulars.outranks === true,
    promise:
      promises.length > 0
        ? { count: promises.length, since: Math.min(...promises.map(({ since }) => since)) }
        : undefined,
    shunned: shunned.length > 0 ? new Set(shunned) : NO_NAMES,
    vacatesSince: gang.particulars.preempts || takingSince === Infinity ? undefined : takingSince,
  };
  const own = { proof, job, bound, remarks, holdings: holdingsOf(gang, job.podSets, bound, nodes) };
  return { ...own, contender, holder: holderOf(gang, own, rank, fits) };
}
