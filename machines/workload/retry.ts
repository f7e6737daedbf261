/**
 * An attempt has failed, and there will be another. The Workload is evicted, so that its quota serves others meanwhile,
 * and rejoins its queue after a backoff. Under `--lifecycle kueue`, usher only says Retry, and Kueue does the rest.
 */
import { changesState } from '../rules/check-updates.ts';
import { checksIn, heldBackBy, isBackoffOver, type Facts } from '../rules/facts.ts';
import { answerChecks, evict, expireBackoff, requeue } from '../rules/status-intents.ts';
import { awaitsSteering } from '../rules/steering.ts';
import { listChecks } from '../rules/text.ts';
import type { Write } from '../rules/writes.ts';
import { aRetryIsAsked, anAttemptIsLeft, mustBackOff, nothingIsLeft, staysDeactivated } from './conditions.ts';
import { CHECKS_OUTDATED, RESERVATION_ENDS } from './exits.ts';
import { and, not, on, type State } from './state.ts';

/**
 * While its pod sets must change first, the Workload is also held with a `requeueAt`, even one that has passed. Kueue's
 * core cannot remove one that usher applied, and queues nothing while it is there.
 */
export function evictForRetry(facts: Facts): Write[] {
  const due = facts.verdicts.filter((verdict) => verdict.state === 'Retry' && changesState(verdict));
  const retrying = [...checksIn(facts, 'Retry'), ...due.map(({ check, message }) => ({ name: check.name, message }))];
  const message = `Evicted due to ${listChecks('Retry', retrying)}`;
  const writes = facts.self ? evict(facts, 'AdmissionCheck', '', message, due) : answerChecks(facts);
  if (due.length === 0 || !awaitsSteering(facts.view.workload, facts.now)) return writes;
  const hold = { afterSeconds: Math.max(...due.map(({ requeueAfterSeconds = 0 }) => requeueAfterSeconds)) };
  return writes.map((write) =>
    write.kind === 'status' ? { ...write, change: { ...write.change, requeue: write.change.requeue ?? hold } } : write,
  );
}

export function requeueAfterBackoff(facts: Facts): Write[] {
  const over = heldBackBy(facts.view) === 'AdmissionCheck' && isBackoffOver(facts);
  return over ? requeue(facts, 'BackoffFinished', 'The workload backoff was finished') : expireBackoff(facts);
}

export const retry: State = {
  description: 'An attempt has failed, and there will be another.',
  exits: [],
  states: {
    requested: {
      description: 'A check asks for a retry, so the Workload is evicted.',
      isFor: ({ state }) => state === 'Retry',
      writes: [evictForRetry],
      exits: [
        ...RESERVATION_ENDS,
        on('rejected', nothingIsLeft, 'eviction.rejecting'),
        on('viewJumped', and(not(anAttemptIsLeft), not(aRetryIsAsked)), 'queued'),
      ],
    },
    backoff: {
      description: 'It holds no quota, and waits to rejoin its queue.',
      writes: [requeueAfterBackoff],
      exits: [
        CHECKS_OUTDATED,
        on('deactivated', staysDeactivated, 'deactivated'),
        on('backoffEnded', and(not(mustBackOff), not(staysDeactivated)), 'queued'),
      ],
    },
  },
};
