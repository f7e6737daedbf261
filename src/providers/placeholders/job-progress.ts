/** How far the job that a gang stands for has come, by its Workload and its pods. */
import { isSinceLastEviction } from '../../../machines/rules/scope.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { partsOf } from '../../pods/slices.ts';
import type { Alarm } from './alarm.ts';
import type { Gang } from './gang.ts';
import { reservationOf, type JobPod, type JobPods } from './job-pods.ts';

/** One of the order's pod sets, with all its slices. */
export interface PodSetProgress {
  readonly parts: readonly number[];
  /** How many of its pods have no node, whether or not they exist. */
  readonly lacking: number;
  /** Of those, how many the scheduler has in its queue, and how many it has made room for. */
  readonly waiting: number;
  readonly nominated: number;
  /** The nodes of the others. */
  readonly nodes: readonly string[];
  /** Set while pods are expected to come for its placeholders. */
  readonly expected?: { readonly since: number; readonly until: number };
}

export interface JobProgress {
  /** `over`: it no longer wants the gang. `starting`: all its checks are Ready, and Kueue has yet to admit it. */
  readonly status: 'over' | 'waiting' | 'ready' | 'starting' | 'admitted';
  /** Another admission check is not Ready. */
  readonly isHeld: boolean;
  readonly readyAt?: number;
  /** usher will see its pods. */
  readonly isFollowed: boolean;
  readonly podSets: readonly PodSetProgress[];
}

/** Other jobs wait while a job's pods arrive, so one that keeps making pods that get no node is heeded only so often. */
const MOST_WAVES = 8;
const OVER: JobProgress = { status: 'over', isHeld: true, isFollowed: false, podSets: [] };

/** How long a job's pods take to follow its admission, or to get a node once they exist. */
export function graceMsOf({ size }: Gang): number {
  return 10_000 + 100 * size;
}

function expectation(
  gang: Gang,
  waiting: readonly JobPod[],
  startedAt: number,
  alarm: Alarm,
): PodSetProgress['expected'] {
  const isHeeded = (time: number): boolean => {
    const wave = Math.floor(time / graceMsOf(gang));
    return gang.waves.has(wave) || (gang.waves.size < MOST_WAVES && gang.waves.add(wave).has(wave));
  };
  const times = [startedAt, ...waiting.map(({ createdAt }) => createdAt).filter(isHeeded)];
  const recent = times.filter((time) => !alarm.hasPassed(time + graceMsOf(gang)));
  return recent.length > 0 ? { since: Math.min(...recent), until: Math.max(...recent) + graceMsOf(gang) } : undefined;
}

export function statusOf(gang: Gang, workload: StoredWorkload | undefined): JobProgress['status'] {
  const check = workload?.checks.find(({ name }) => name === gang.stamp.check);
  if (!workload || !check || !isSinceLastEviction(gang, workload)) return 'over';
  if (!isTrue(workload, 'QuotaReserved') || isTrue(workload, 'Finished')) return 'over';
  if (check.state !== 'Ready' && check.state !== 'Pending') return 'over';
  if (isTrue(workload, 'Admitted')) return 'admitted';
  if (check.state === 'Pending') return 'waiting';
  return workload.checks.every(({ state }) => state === 'Ready') ? 'starting' : 'ready';
}

export function progressOf(
  gang: Gang,
  workload: StoredWorkload | undefined,
  jobPods: JobPods,
  alarm: Alarm,
): JobProgress {
  const check = workload?.checks.find(({ name }) => name === gang.stamp.check);
  const status = statusOf(gang, workload);
  if (!workload || !check || status === 'over') return OVER;

  const isReady = check.state === 'Ready';
  const isHeld = workload.checks.some((other) => other !== check && other.state !== 'Ready');
  const isAdmitted = status === 'admitted';
  const isFollowed = jobPods.areVisible && (!isReady || check.followed === true);
  const lastReadyAt = Math.max(...workload.checks.map(({ since }) => since));
  const startedAt = (isAdmitted ? workload.conditions.Admitted?.since : undefined) ?? lastReadyAt;
  const allParts = partsOf(gang.stamp);

  const podSets = gang.stamp.podSets.map((name): PodSetProgress => {
    const parts = allParts.flatMap(({ podSet }, index) => (podSet === name ? index : []));
    const ordered = parts.reduce((sum, part) => sum + (gang.particulars.counts[part] ?? 0), 0);
    const index = workload.podSets.findIndex((each) => each.name === name);
    const ofJob = isAdmitted && isFollowed ? [...jobPods.of(reservationOf(workload, check.name))] : [];
    const inState = (state: JobPod['state']): JobPod[] =>
      ofJob.filter((pod) => pod.podSet === index && pod.state === state);
    const [placed, waiting, nominated] = [inState('placed'), inState('waiting'), inState('nominated').length];
    // An elastic job's count takes in the pods that ran before this order.
    const lacking = Math.max(0, Math.min(ordered, (workload.podSets[index]?.count ?? 0) - placed.length));
    const isTaking = (isAdmitted || status === 'starting') && lacking > (gang.particulars.preempts ? nominated : 0);
    const expected = isTaking ? expectation(gang, waiting, startedAt, alarm) : undefined;
    return {
      parts,
      lacking,
      waiting: waiting.length,
      nominated,
      nodes: placed.flatMap(({ node }) => node ?? []),
      expected,
    };
  });
  return { status, isHeld, readyAt: isReady ? check.since : undefined, isFollowed, podSets };
}
