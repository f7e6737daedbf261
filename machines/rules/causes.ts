/** What a view means to an actor that is in another state: the event, named for its cause, that leads there. */
import { checksIn, hasWaitedTooLong, type Facts } from './facts.ts';
import type { LifecycleState } from './states.ts';
import { SKIPPED_BY_HAND } from './steps.ts';

export const CAUSES = {
  quotaReserved: 'Kueue has reserved quota.',
  quotaReleased: 'The quota is given back, after an eviction.',
  quotaLost: 'The reservation has gone without an eviction.',
  planFull: 'The plan has as many open orders as it allows.',
  turnGranted: 'It may now have an open order.',
  orderPlaced: 'Its order is open.',
  orderLost: 'It has no order that fits any more.',
  orderFailed: 'The autoscaler cannot serve the order.',
  orderNotNeeded: 'No pod needs a machine from this check.',
  deadlinePassed: 'The time for the step, or for the whole wait, has run out.',
  stepSkipped: 'Someone on call has ended the step.',
  obstacleFound: 'Something keeps usher from ordering.',
  obstacleCleared: 'usher can order again.',
  capacityArrived: 'All the machines are there.',
  capacityLost: 'Machines have gone before the job started.',
  admitted: 'Kueue has started the job.',
  retryAsked: 'A check is in Retry.',
  rejected: 'A check is Rejected.',
  deactivationTargeted: 'It is marked for deactivation.',
  deactivated: 'spec.active has turned false.',
  reactivated: 'spec.active has turned true.',
  evicted: 'It is evicted.',
  checksOutdated: 'A check still answers for a reservation that has ended.',
  checksReset: 'Its checks are Pending again.',
  backoffStarted: 'It must wait before it is queued again.',
  backoffEnded: 'The backoff is over.',
  finished: 'The job has ended.',
  viewJumped: 'So much has happened unseen that no edge leads there.',
} as const;

export type Cause = keyof typeof CAUSES;

const isWithin = (state: LifecycleState, ...parents: string[]): boolean =>
  parents.some((parent) => state.startsWith(`${parent}.`));

/** Why a step has ended, where the Workload then goes to `to`. */
function endOfStep(to: LifecycleState, { verdicts }: Facts): Cause | undefined {
  const verdict = verdicts.find(({ stage }) => stage === to);
  const reason = verdict?.failure?.kind === 'timeout' ? 'Timeout' : (verdict?.failure ?? verdict?.previous)?.reason;
  if (reason === undefined || (to !== 'provisioning.fallingBack' && !verdict?.failure)) return undefined;
  return reason === 'Timeout' ? 'deadlinePassed' : reason === SKIPPED_BY_HAND ? 'stepSkipped' : 'orderFailed';
}

/** Both states use quota, and the Workload is on its way to machines or has them. */
function whileReserved(from: LifecycleState, to: LifecycleState, facts: Facts): Cause {
  if (isWithin(from, 'ready')) return isWithin(to, 'ready') ? 'admitted' : 'capacityLost';
  const hasOrder = facts.verdicts.some(({ order }) => order);
  if (from === 'provisioning.inLine' && (hasOrder || to === 'provisioning.requesting')) return 'turnGranted';
  switch (to) {
    case 'provisioning.blocked':
      return 'obstacleFound';
    case 'provisioning.inLine':
      return 'planFull';
    case 'provisioning.waiting':
      return 'orderPlaced';
    case 'provisioning.fallingBack':
      return endOfStep(to, facts) ?? 'orderFailed';
    case 'provisioning.requesting':
      return from === 'provisioning.blocked' ? 'obstacleCleared' : 'orderLost';
    default:
      return hasOrder || facts.view.templates.length > 0 ? 'capacityArrived' : 'orderNotNeeded';
  }
}

/** The way on for a Workload that is out of its queue, or on its way out. */
function towardQueue(from: LifecycleState): Cause | undefined {
  if (from === 'eviction.draining') return 'quotaReleased';
  if (from === 'retry.backoff') return 'backoffEnded';
  if (from === 'deactivated') return 'reactivated';
  if (from === 'reset') return 'checksReset';
  return undefined;
}

/** The next event on the way from one state to another. One view can hold several, such as an eviction and a release. */
export function causeOf(from: LifecycleState, to: LifecycleState, facts: Facts): Cause {
  const wasReserved = isWithin(from, 'provisioning', 'ready');
  const isLeaving = from === 'retry.requested' || (isWithin(from, 'eviction') && from !== 'eviction.draining');
  if (to === 'finished') return 'finished';
  if (to === 'eviction.deactivating') return 'deactivationTargeted';
  if (to === 'eviction.evicting') return 'deactivated';
  if (to === 'eviction.rejecting') {
    const isOthers = checksIn(facts, 'Rejected').length > 0 || hasWaitedTooLong(facts);
    return (wasReserved && !isOthers && endOfStep(to, facts)) || 'rejected';
  }
  if (isWithin(to, 'provisioning', 'ready') || to === 'retry.requested') {
    if (from === 'queued') return 'quotaReserved';
    if (!wasReserved)
      return towardQueue(from) ?? (isLeaving && facts.view.workload.evictions > 0 ? 'evicted' : 'viewJumped');
    return to === 'retry.requested' ? (endOfStep(to, facts) ?? 'retryAsked') : whileReserved(from, to, facts);
  }
  // What is left are the states with no use of quota.
  if (wasReserved || isLeaving) return facts.evicted ? 'evicted' : 'quotaLost';
  if (to === 'reset') return 'checksOutdated';
  if (from !== 'queued' && (to !== 'eviction.draining' || from === 'reset')) {
    if (to === 'deactivated' && from === 'retry.backoff') return 'deactivated';
    return towardQueue(from) ?? 'viewJumped';
  }
  return to === 'retry.backoff' ? 'backoffStarted' : 'evicted';
}
