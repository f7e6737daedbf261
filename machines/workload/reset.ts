/**
 * A reservation has ended, and a check still answers for it. A Ready that stayed would admit the job next time with no
 * machines. Kueue's own reset cannot remove the fields that usher applied, and does not come without an eviction.
 */
import { released, stateChanged } from '../rules/check-updates.ts';
import type { Facts } from '../rules/facts.ts';
import { requeueFor, statusWrite } from '../rules/status-intents.ts';
import type { CheckUpdate, EventNote, Write } from '../rules/writes.ts';
import { aCheckIsOutdated, isEvicted } from './conditions.ts';
import { and, not, on, type State } from './state.ts';

function resetChecks(facts: Facts): Write[] {
  const checks: CheckUpdate[] = [];
  const events: EventNote[] = [];
  for (const check of facts.view.workload.checks) {
    const update = released(check, facts);
    if (!update) continue;
    checks.push(update);
    if (!facts.evicted && update.state !== check.state) events.push(stateChanged(check, update.state, update.message));
  }
  return statusWrite(facts, { checks, requeue: facts.evicted ? requeueFor(facts, []) : undefined }, events);
}

export const reset: State = {
  description: 'Its checks still answer for a reservation that has ended, and return to Pending.',
  writes: [resetChecks],
  exits: [
    on('checksReset', and(not(aCheckIsOutdated), isEvicted), 'eviction.draining'),
    on('checksReset', and(not(aCheckIsOutdated), not(isEvicted)), 'queued'),
  ],
};
