/** The conditions that several phases read. */
import { released } from '../rules/check-updates.ts';
import { checksIn, heldBackBy } from '../rules/facts.ts';
import type { Condition } from './state.ts';

export const hasQuota: Condition = ({ reserved }) => reserved;
export const isEvicted: Condition = ({ evicted }) => evicted;

/** Kueue keeps it out of its queue until `Requeued` turns True, even once it is active again. */
export const staysDeactivated: Condition = ({ reserved, active, evicted, view }) =>
  !reserved && (active ? heldBackBy(view)?.startsWith('Deactivated') === true : evicted);

export const mustBackOff: Condition = (facts) => {
  const { ownsRequeueAt, requeueAt = 0 } = facts.view.workload;
  const isHeldBack = ownsRequeueAt || requeueAt > facts.now || heldBackBy(facts.view) === 'AdmissionCheck';
  return !facts.reserved && isHeldBack && !staysDeactivated(facts);
};

export const aCheckIsOutdated: Condition = (facts) =>
  (facts.evicted || !facts.reserved) &&
  facts.view.workload.checks.some((check) => (facts.evicted && check.state !== 'Pending') || released(check, facts));

export const nothingIsLeft: Condition = ({ verdicts }) => verdicts.some(({ state }) => state === 'Rejected');
export const anAttemptIsLeft: Condition = ({ verdicts }) =>
  verdicts.some(({ state, failure }) => state === 'Retry' && failure);
export const aRetryIsAsked: Condition = (facts) =>
  checksIn(facts, 'Retry').length > 0 || facts.verdicts.some(({ state, failure }) => state === 'Retry' && !failure);
