/** The ways out that several phases share. */
import { SKIPPED_BY_HAND } from '../rules/steps.ts';
import { movesOn, type Verdict } from '../rules/verdict.ts';
import { hasQuota, isEvicted, aCheckIsOutdated, nothingIsLeft, anAttemptIsLeft, aRetryIsAsked } from './conditions.ts';
import type { LifecycleState } from './names.ts';
import { and, not, on, type Condition, type Exit } from './state.ts';

/** For every state in which the Workload makes no use of quota. */
export const CHECKS_OUTDATED = on('checksOutdated', aCheckIsOutdated, 'reset');
export const EVICTED = on('evicted', isEvicted, 'eviction.draining');
export const RESERVATION_ENDS = [EVICTED, on('quotaLost', not(hasQuota), 'queued')];

function stepEndOf(verdict: Verdict): 'deadline' | 'skip' | 'failure' | undefined {
  const { failure, previous } = verdict;
  if (!failure && !movesOn(verdict)) return undefined;
  const { reason } = failure ?? previous ?? {};
  if (failure?.kind === 'timeout' || reason === 'Timeout') return 'deadline';
  return reason === SKIPPED_BY_HAND ? 'skip' : 'failure';
}

const anOrderFailed: Condition = ({ verdicts }) => verdicts.some((each) => stepEndOf(each) === 'failure');
const timeIsUp: Condition = ({ verdicts }) => verdicts.some((each) => stepEndOf(each) === 'deadline');
const aStepWasSkipped: Condition = ({ verdicts }) => verdicts.some((each) => stepEndOf(each) === 'skip');
const aFlavorIsNeeded: Condition = ({ verdicts }) => verdicts.some(({ transfer }) => transfer && !transfer.afterLoss);
const recoveryIsOverdue: Condition = ({ verdicts }) => verdicts.some(({ transfer }) => transfer?.afterLoss);

/** The three ways in which a step ends without machines. `when` says what is left to try. */
export function stepEnds(when: Condition, target: LifecycleState): Exit[] {
  return [
    on('orderFailed', and(anOrderFailed, when), target),
    on('deadlinePassed', and(timeIsUp, when), target),
    on('stepSkipped', and(aStepWasSkipped, when), target),
  ];
}

/** For a Workload that uses its quota. With several checks the worst decides, so a rejection comes first. */
export const ATTEMPT_ENDS = [
  ...RESERVATION_ENDS,
  ...stepEnds(nothingIsLeft, 'eviction.rejecting'),
  ...stepEnds(anAttemptIsLeft, 'retry.requested'),
  on('retryAsked', aRetryIsAsked, 'retry.requested'),
  on('flavorNeeded', aFlavorIsNeeded, 'transfer.leaving'),
  on('recoveryTimedOut', recoveryIsOverdue, 'transfer.leaving'),
];
