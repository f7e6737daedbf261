/**
 * The job's step takes another reservation: on another flavor, or after the job has lost a node. Kueue would pick the
 * same flavor again, and lets pod sets change only while there is no quota. So usher records the step, has the Workload
 * evicted, adds a node affinity that only the wanted flavors meet, and lets it rejoin its queue. No attempt is used up.
 */
import type { Facts } from '../rules/facts.ts';
import { workloadKey } from '../rules/status-intents.ts';
import { isSteeringOutdated, wantedSteering } from '../rules/steering.ts';
import type { Write } from '../rules/writes.ts';
import { aRetryIsAsked, anAttemptIsLeft, needsSteering, nothingIsLeft } from './conditions.ts';
import { CHECKS_OUTDATED, RESERVATION_ENDS } from './exits.ts';
import { evictForRetry, requeueAfterBackoff } from './retry.ts';
import { and, not, on, type Condition, type State } from './state.ts';

const isSteered: Condition = ({ view }) => view.workload.steering !== undefined;
const transferIsOvertaken: Condition = (facts) =>
  facts.reserved &&
  !facts.evicted &&
  !aRetryIsAsked(facts) &&
  (nothingIsLeft(facts) || anAttemptIsLeft(facts) || !facts.verdicts.some(({ transfer }) => transfer));

function evictOnceRecorded(facts: Facts): Write[] {
  return facts.verdicts.every(({ transfer, state }) => !transfer || state === 'Retry') ? evictForRetry(facts) : [];
}

export function steer(facts: Facts): Write[] {
  const { workload } = facts.view;
  if (!isSteeringOutdated(workload, facts.now)) return [];
  return [{ kind: 'steer', key: `${workloadKey(facts)}/steer`, steering: wantedSteering(workload, facts.now) }];
}

export const transfer: State = {
  description: 'It changes its reservation for one that its next step serves.',
  exits: [],
  states: {
    leaving: {
      description: 'usher records the step to go on at, and has it evicted.',
      isFor: ({ transfer }) => transfer !== undefined,
      writes: [evictOnceRecorded],
      exits: [
        ...RESERVATION_ENDS,
        on('retryAsked', aRetryIsAsked, 'retry.requested'),
        on('viewJumped', transferIsOvertaken, 'queued'),
      ],
    },
    steering: {
      description: 'It has no quota, and usher changes which flavors are open to it.',
      writes: [steer, requeueAfterBackoff],
      exits: [
        CHECKS_OUTDATED,
        on('steered', and(not(needsSteering), isSteered), 'queued'),
        on('unsteered', and(not(needsSteering), not(isSteered)), 'queued'),
      ],
    },
  },
};
