/** Where a view belongs in the chart. The first predicate that holds decides, so the worst check picks the state. */
import { released } from './check-updates.ts';
import { anyIn, checksIn, heldBackBy, type Facts } from './facts.ts';
import { isTrue } from './view.ts';

interface Place {
  /** Names the edges that lead here. */
  readonly guard: string;
  readonly holds: (facts: Facts) => boolean;
}

export const PLACES = {
  finished: { guard: 'finished', holds: (f) => f.finished },
  'eviction.deactivating': {
    guard: 'deactivationTargeted',
    holds: (f) => f.active && isTrue(f.view.workload, 'DeactivationTarget'),
  },
  'eviction.rejecting': {
    guard: 'checkRejected',
    holds: (f) => f.active && (anyIn(f, 'rejected') || (checksIn(f, 'Rejected').length > 0 && (f.self || !f.evicted))),
  },
  'eviction.evicting': { guard: 'inactive', holds: (f) => !f.active && !f.evicted },
  'retry.requested': {
    guard: 'retryDue',
    holds: (f) => f.reserved && !f.evicted && (anyIn(f, 'retry') || checksIn(f, 'Retry').length > 0),
  },
  reset: {
    guard: 'checksOutOfDate',
    holds: (f) =>
      (f.evicted || !f.reserved) &&
      f.view.workload.checks.some((check) => (f.evicted && check.state !== 'Pending') || released(check, f)),
  },
  'eviction.draining': { guard: 'evicted', holds: (f) => f.evicted && f.reserved },
  deactivated: {
    guard: 'deactivated',
    holds: (f) => !f.reserved && (!f.active || heldBackBy(f.view)?.startsWith('Deactivated') === true),
  },
  'retry.backoff': {
    guard: 'backingOff',
    holds: ({ reserved, view, now }) =>
      !reserved &&
      (view.workload.ownsRequeueAt || (view.workload.requeueAt ?? 0) > now || heldBackBy(view) === 'AdmissionCheck'),
  },
  queued: { guard: 'awaitingQuota', holds: (f) => !f.reserved },
  'provisioning.blocked': { guard: 'cannotProceed', holds: (f) => anyIn(f, 'blocked') },
  'provisioning.fallingBack': { guard: 'stepEnded', holds: (f) => anyIn(f, 'fallingBack') },
  'provisioning.requesting': { guard: 'needsRequest', holds: (f) => anyIn(f, 'requesting') },
  'provisioning.waiting': { guard: 'requestPending', holds: (f) => anyIn(f, 'waiting') },
  'ready.admitted': { guard: 'admitted', holds: (f) => f.admitted },
  'ready.provisioned': { guard: 'provisioned', holds: () => true },
} as const satisfies Record<string, Place>;

export type LifecycleState = keyof typeof PLACES;
export type PlaceGuard = (typeof PLACES)[LifecycleState]['guard'];

export const LIFECYCLE_STATES = Object.keys(PLACES) as readonly LifecycleState[];

export function placeOf(facts: Facts): LifecycleState {
  return LIFECYCLE_STATES.find((state) => PLACES[state].holds(facts)) ?? 'ready.provisioned';
}
