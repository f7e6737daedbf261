/**
 * The Workload gives its quota back. A rejection takes the way that Kueue's own controller does, one write at a time:
 * a mark, then `spec.active`, then the eviction. Under `--lifecycle kueue`, usher only says Rejected.
 */
import { changesState } from '../rules/check-updates.ts';
import { checksIn, hasWaitedTooLong, type Facts } from '../rules/facts.ts';
import { answerChecks, evict, expireBackoff, requeue, statusWrite, workloadKey } from '../rules/status-intents.ts';
import { cut, listChecks, maxWaitMessage } from '../rules/text.ts';
import { isTrue } from '../rules/view.ts';
import type { Write } from '../rules/writes.ts';
import { hasQuota, isEvicted, mustBackOff, needsSteering, nothingIsLeft, staysDeactivated } from './conditions.ts';
import { CHECKS_OUTDATED, EVICTED, RESERVATION_ENDS } from './exits.ts';
import { and, not, on, type Condition, type State } from './state.ts';
import { steer } from './transfer.ts';

const isMarked: Condition = ({ active, view }) => active && isTrue(view.workload, 'DeactivationTarget');
/** Kueue's own controller does nothing about a Rejected check once the Workload is evicted. */
const isRejected: Condition = (facts) =>
  facts.active &&
  (hasWaitedTooLong(facts) || (checksIn(facts, 'Rejected').length > 0 && (facts.self || !facts.evicted)));
const isInactive: Condition = ({ active }) => !active;
/** It may have been given quota again already. */
const hasRejoinedQueue: Condition = (facts) =>
  facts.reserved ? !facts.evicted : !mustBackOff(facts) && !staysDeactivated(facts) && !needsSteering(facts);

/** These can come in any state. The furthest on the way out comes first. */
export const DEACTIVATION = [
  on('deactivationTargeted', isMarked, 'eviction.deactivating'),
  on('rejected', isRejected, 'eviction.rejecting'),
  on('deactivated', and(isInactive, not(isEvicted)), 'eviction.evicting'),
];

function targetForDeactivation(facts: Facts): Write[] {
  const due = facts.verdicts.some((verdict) => verdict.state === 'Rejected' && changesState(verdict));
  if (due || !facts.self) return answerChecks(facts);
  const { maxWait } = facts.view.workload;
  const message =
    maxWait && hasWaitedTooLong(facts) ? maxWaitMessage(maxWait) : listChecks('Rejected', checksIn(facts, 'Rejected'));
  return statusWrite(
    facts,
    { condition: { type: 'DeactivationTarget', reason: 'AdmissionCheck', message: cut(message) } },
    [{ type: 'Warning', reason: 'AdmissionCheckRejected', message: `Deactivated due to ${message}` }],
  );
}

function deactivate(facts: Facts): Write[] {
  return facts.self ? [{ kind: 'deactivate', key: workloadKey(facts) }] : expireBackoff(facts);
}

function evictAsDeactivated(facts: Facts): Write[] {
  if (!facts.self) return expireBackoff(facts);
  const target = facts.view.workload.conditions.DeactivationTarget;
  return target?.status
    ? evict(facts, 'Deactivated', target.reason, `The workload is deactivated due to ${target.message}`)
    : evict(facts, 'Deactivated', '', 'The workload is deactivated');
}

/** A deactivated Workload forgets its failures, so that it comes back with a fresh retry budget. */
function clearHistory(facts: Facts): Write[] {
  const { hasRequeueState, checks, conditions, ownsDeactivationTarget } = facts.view.workload;
  const remembered =
    hasRequeueState || conditions.DeactivationTarget !== undefined || checks.some((check) => check.retryCount > 0);
  // After a switch to `kueue`, the core still cannot remove a target that usher applied.
  const wanted = !facts.active && (facts.self ? remembered : ownsDeactivationTarget);
  return wanted ? [{ kind: 'clear', key: workloadKey(facts) }] : expireBackoff(facts);
}

function requeueIfReactivated(facts: Facts): Write[] {
  return facts.active ? requeue(facts, 'Reactivated', 'The workload was reactivated') : clearHistory(facts);
}

export const eviction: State = {
  description: 'It is giving its quota back.',
  exits: [],
  states: {
    rejecting: {
      description: 'A check rejects it, so it is marked for deactivation.',
      isFor: ({ state }) => state === 'Rejected',
      writes: [targetForDeactivation],
      exits: [...RESERVATION_ENDS, on('viewJumped', and(and(hasQuota, not(isEvicted)), not(nothingIsLeft)), 'queued')],
    },
    deactivating: {
      description: 'It is marked for deactivation, and spec.active turns false.',
      writes: [deactivate],
      exits: [EVICTED, on('viewJumped', not(isEvicted), 'queued')],
    },
    evicting: {
      description: 'It is inactive, so it is evicted.',
      writes: [evictAsDeactivated],
      exits: [EVICTED, on('reactivated', not(isEvicted), 'queued')],
    },
    draining: {
      description: 'It is evicted. Kueue releases the quota once its pods have stopped.',
      writes: [clearHistory],
      exits: [
        CHECKS_OUTDATED,
        on('quotaReleased', staysDeactivated, 'deactivated'),
        on('quotaReleased', needsSteering, 'transfer.steering'),
        on('quotaReleased', mustBackOff, 'retry.backoff'),
        on('quotaReleased', hasRejoinedQueue, 'queued'),
      ],
    },
  },
};

export const deactivated: State = {
  description: 'It stays out of its queue until someone reactivates it.',
  writes: [steer, requeueIfReactivated],
  exits: [CHECKS_OUTDATED, on('reactivated', not(staysDeactivated), 'queued')],
};
