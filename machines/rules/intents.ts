/** What each state writes. */
import { factsOf, type Facts } from './facts.ts';
import { provision, sweep } from './object-intents.ts';
import { placeOf, type LifecycleState } from './places.ts';
import * as status from './status-intents.ts';
import type { View } from './view.ts';
import type { Write } from './writes.ts';

type Intent = (facts: Facts) => Write[];

const PROVISIONING: readonly Intent[] = [status.answerChecks, sweep, provision];

const INTENTS: Readonly<Record<LifecycleState, readonly Intent[]>> = {
  queued: [sweep],
  'provisioning.blocked': PROVISIONING,
  'provisioning.requesting': PROVISIONING,
  'provisioning.waiting': PROVISIONING,
  'provisioning.fallingBack': PROVISIONING,
  'ready.provisioned': [status.answerChecks, sweep],
  'ready.admitted': [status.answerChecks, sweep],
  'retry.requested': [status.evictForRetry, sweep],
  'retry.backoff': [status.requeueAfterBackoff, sweep],
  'eviction.rejecting': [status.targetForDeactivation, sweep],
  'eviction.deactivating': [status.deactivate, sweep],
  'eviction.evicting': [status.evictAsDeactivated, sweep],
  'eviction.draining': [status.clearHistory, sweep],
  reset: [status.resetChecks, sweep],
  deactivated: [status.requeueIfReactivated, sweep],
  finished: [sweep],
};

export function writesIn(state: LifecycleState, facts: Facts): Write[] {
  return INTENTS[state].flatMap((intent) => intent(facts));
}

export interface Decision {
  readonly state: LifecycleState;
  readonly facts: Facts;
  readonly writes: readonly Write[];
}

/** Where a fresh actor would settle, and what it would want, for callers that need no actor. */
export function decide(view: View, now: number): Decision {
  const facts = factsOf(view, now);
  const state = placeOf(facts);
  return { state, facts, writes: writesIn(state, facts) };
}
