/** The conditions that several phases read. */
import { released } from '../rules/check-updates.ts';
import { checksIn, heldBackBy, isBackoffOver } from '../rules/facts.ts';
import { isSteeringOutdated, transfersOf } from '../rules/steering.ts';
import type { Condition } from './state.ts';

export const hasQuota: Condition = ({ reserved }) => reserved;
export const isEvicted: Condition = ({ evicted }) => evicted;

/** Kueue keeps it out of its queue until `Requeued` turns True, even once it is active again. */
export const staysDeactivated: Condition = ({ reserved, active, evicted, view }) =>
  !reserved && (active ? heldBackBy(view)?.startsWith('Deactivated') === true : evicted);

const isHeldBack: Condition = (facts) => {
  const { ownsRequeueAt, requeueAt = 0 } = facts.view.workload;
  return ownsRequeueAt || requeueAt > facts.now || heldBackBy(facts.view) === 'AdmissionCheck';
};

/** Its pod sets must change, or they have, and the hold that kept it out of its queue for that can go. */
export const needsSteering: Condition = (facts) => {
  const { workload } = facts.view;
  if (facts.reserved || (!workload.steering && !workload.progress?.transfers) || staysDeactivated(facts)) return false;
  const holdCanGo =
    transfersOf(workload).some(({ repeats }) => repeats === 0) && isHeldBack(facts) && isBackoffOver(facts);
  return holdCanGo || isSteeringOutdated(workload, facts.now);
};

export const mustBackOff: Condition = (facts) =>
  !facts.reserved && isHeldBack(facts) && !staysDeactivated(facts) && !needsSteering(facts);

export const aCheckIsOutdated: Condition = (facts) =>
  (facts.evicted || !facts.reserved) &&
  facts.view.workload.checks.some((check) => (facts.evicted && check.state !== 'Pending') || released(check, facts));

export const nothingIsLeft: Condition = ({ verdicts }) => verdicts.some(({ state }) => state === 'Rejected');
export const anAttemptIsLeft: Condition = ({ verdicts }) =>
  verdicts.some(({ state, failure }) => state === 'Retry' && failure);
/** The Retry of a transfer does not count. */
export const aRetryIsAsked: Condition = (facts) =>
  checksIn(facts, 'Retry').length >
    facts.verdicts.filter(({ check, transfer }) => transfer && check.state === 'Retry').length ||
  facts.verdicts.some(({ state, failure, transfer }) => state === 'Retry' && !failure && !transfer);
