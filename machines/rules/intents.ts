/** What each state writes. */
import { factsOf, type Facts } from './facts.ts';
import { order, repairOrders, sweep } from './object-intents.ts';
import { stateOf, type LifecycleState } from './states.ts';
import { recordProgress } from './progress-intents.ts';
import * as status from './status-intents.ts';
import type { View } from './view.ts';
import type { Write } from './writes.ts';

const INTENTS = {
  recordProgress,
  answerChecks: status.answerChecks,
  evictForRetry: status.evictForRetry,
  requeueAfterBackoff: status.requeueAfterBackoff,
  targetForDeactivation: status.targetForDeactivation,
  deactivate: status.deactivate,
  evictAsDeactivated: status.evictAsDeactivated,
  clearHistory: status.clearHistory,
  resetChecks: status.resetChecks,
  requeueIfReactivated: status.requeueIfReactivated,
  sweep,
  order,
  repairOrders,
} satisfies Record<string, (facts: Facts) => Write[]>;

type Intent = keyof typeof INTENTS;

/** Every state keeps usher's record current before its own write, and sweeps after it. */
const around = (...own: Intent[]): Intent[] => ['recordProgress', ...own, 'sweep'];
const PROVISIONING: Intent[] = [...around('answerChecks'), 'order', 'repairOrders'];
const READY: Intent[] = [...around('answerChecks'), 'repairOrders'];

export const WRITES: Readonly<Record<LifecycleState, readonly Intent[]>> = {
  queued: around(),
  'provisioning.inLine': PROVISIONING,
  'provisioning.requesting': PROVISIONING,
  'provisioning.blocked': PROVISIONING,
  'provisioning.waiting': PROVISIONING,
  'provisioning.fallingBack': PROVISIONING,
  'ready.provisioned': READY,
  'ready.admitted': READY,
  'retry.requested': around('evictForRetry'),
  'retry.backoff': around('requeueAfterBackoff'),
  'eviction.rejecting': around('targetForDeactivation'),
  'eviction.deactivating': around('deactivate'),
  'eviction.evicting': around('evictAsDeactivated'),
  'eviction.draining': around('clearHistory'),
  reset: around('resetChecks'),
  deactivated: around('requeueIfReactivated'),
  finished: around(),
};

export function writesIn(state: LifecycleState, facts: Facts): Write[] {
  return WRITES[state].flatMap((intent) => INTENTS[intent](facts));
}

export interface Decision {
  readonly state: LifecycleState;
  readonly facts: Facts;
  readonly writes: readonly Write[];
}

/** Where a fresh actor would settle, and what it would want, for callers that need no actor. */
export function decide(view: View, now: number): Decision {
  const facts = factsOf(view, now);
  const state = stateOf(facts);
  return { state, facts, writes: writesIn(state, facts) };
}
