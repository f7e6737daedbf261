/** The state that a view calls for. The first test that passes decides, so the worst check picks the state. */
import { released } from './check-updates.ts';
import { anyIn, checksIn, hasWaitedTooLong, heldBackBy, type Facts } from './facts.ts';
import { isTrue } from './view.ts';

const TESTS = {
  finished: (f) => f.finished,
  'eviction.deactivating': (f) => f.active && isTrue(f.view.workload, 'DeactivationTarget'),
  'eviction.rejecting': (f) =>
    f.active &&
    (anyIn(f, 'eviction.rejecting') ||
      hasWaitedTooLong(f) ||
      (checksIn(f, 'Rejected').length > 0 && (f.self || !f.evicted))),
  'eviction.evicting': (f) => !f.active && !f.evicted,
  'retry.requested': (f) =>
    f.reserved && !f.evicted && (anyIn(f, 'retry.requested') || checksIn(f, 'Retry').length > 0),
  reset: (f) =>
    (f.evicted || !f.reserved) &&
    f.view.workload.checks.some((check) => (f.evicted && check.state !== 'Pending') || released(check, f)),
  'eviction.draining': (f) => f.evicted && f.reserved,
  deactivated: (f) => !f.reserved && (!f.active || heldBackBy(f.view)?.startsWith('Deactivated') === true),
  'retry.backoff': ({ reserved, view, now }) =>
    !reserved &&
    (view.workload.ownsRequeueAt || (view.workload.requeueAt ?? 0) > now || heldBackBy(view) === 'AdmissionCheck'),
  queued: (f) => !f.reserved,
  'provisioning.blocked': (f) => anyIn(f, 'provisioning.blocked'),
  'provisioning.fallingBack': (f) => anyIn(f, 'provisioning.fallingBack'),
  'provisioning.inLine': (f) => anyIn(f, 'provisioning.inLine'),
  'provisioning.requesting': (f) => anyIn(f, 'provisioning.requesting'),
  'provisioning.waiting': (f) => anyIn(f, 'provisioning.waiting'),
  'ready.admitted': (f) => f.admitted,
  'ready.provisioned': () => true,
} as const satisfies Record<string, (facts: Facts) => boolean>;

export type LifecycleState = keyof typeof TESTS;

export const LIFECYCLE_STATES = Object.keys(TESTS) as readonly LifecycleState[];

export function stateOf(facts: Facts): LifecycleState {
  return LIFECYCLE_STATES.find((state) => TESTS[state](facts)) ?? 'ready.provisioned';
}
