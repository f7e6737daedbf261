/** Rules 4 and 5: what is wanted stays, and what is not wanted goes. */
import {
  hasFailed,
  isOrderChange,
  isTrue,
  originOf,
  priorityOf,
  transitionTime,
  type Change,
  type OrderChange,
} from '../objects.ts';
import { QUEUES, scriptOf, stepOf } from '../scripts.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { Order, WorkloadState } from './workload-state.ts';

/** A worker learns the API server's time from a header that has whole seconds. */
const CLOCK_ERROR_MS = 1_000;
/** The least time for which placeholders wait for the job's pods to preempt them. */
const HAND_OVER_MS = 10_000;

/** The order that loses an object by this change, if its Workload still wants machines for that reservation. */
function orderThatLoses(state: WorkloadState, change: OrderChange): Order | undefined {
  const { uid, deletionTimestamp } = change.object.metadata;
  if (!(change.deleted || deletionTimestamp) || state.late.has(uid)) return undefined;
  const order = state.orderOf(change.object);
  if (!order || !state.isCurrent(order) || state.workload?.spec?.active === false) return undefined;
  if (change.kind === 'Pod') return order.placeholders.has(uid) ? order : undefined;
  // Templates alone are no order yet.
  return order.hasBeenPlaced ? order : undefined;
}

/** Rule 4, for each change. */
export function* keepsWhatIsReady(state: WorkloadState, change: Change): Problems {
  if (!isOrderChange(change) || !state.live) return;
  const order = orderThatLoses(state, change);
  if (!order?.wasReady) return;
  const { kind, object, at } = change;
  const handOverEnds = transitionTime(state.live, 'Admitted') + HAND_OVER_MS - CLOCK_ERROR_MS;
  const isHandedOver = isTrue(state.live, 'Admitted') && (isTrue(state.live, 'PodsReady') || at >= handOverEnds);
  if (isHandedOver && (kind === 'Pod' || !stepOf(order).config)) return;
  yield `${kind} ${object.metadata.name} was deleted while it was wanted`;
}

/** Rule 4, at the end. A running job keeps the request and the template of its last step. */
export function* leavesNoOrphan(state: WorkloadState): Problems {
  const queue = scriptOf(state.name)?.queue;
  const checks = queue && queue !== 'unmanaged' ? QUEUES[queue] : [];
  const objects = [...state.requests.values(), ...state.templates.values()];
  const needed = checks.flatMap((check) => {
    const current = objects.filter((object) => originOf(object).check === check && state.isCurrent(originOf(object)));
    const request = current.find(({ metadata }) => state.requests.has(metadata.uid));
    if (request) return [request.metadata, ...(request.metadata.ownerReferences ?? [])];
    const step = Math.max(...current.map((template) => originOf(template).step));
    const template = current.find((each) => originOf(each).step === step);
    return template && !stepOf({ check, step }).config ? [template.metadata] : [];
  });
  for (const { metadata } of objects)
    if (!needed.some(({ uid }) => uid === metadata.uid)) yield `${metadata.name} is left over`;
}

function hasEndedByItself(order: Order, at: number): boolean {
  const request = [...order.requests.values()].at(-1);
  if (request && (hasFailed(request) || isTrue(request, 'CapacityRevoked'))) return true;
  const { timeoutSeconds = Infinity } = stepOf(order);
  const orderedAt = request ? Date.parse(request.metadata.creationTimestamp) : order.startedAt;
  // A deadline also runs while the order is refused.
  const startedAt = order.wasRefused ? order.startedAt : orderedAt;
  return at >= startedAt + timeoutSeconds * 1000 - CLOCK_ERROR_MS;
}

/** A gang gives way to one that is not behind it, and that waited for the same pool lately. */
function givesWay(state: WorkloadState, order: Order, at: number, cluster: ClusterState): boolean {
  const rank = ({ workload, reservations }: WorkloadState): [number, number] => [
    workload ? priorityOf(workload) : 0,
    reservations.at(-1)?.timestamp ?? 0,
  ];
  const [priority, reservedAt] = rank(state);
  const since = cluster.knownBefore(at);
  return [...cluster.workloads.values()].some((other) => {
    const [otherPriority, otherReservedAt] = rank(other);
    const isBehind = otherPriority < priority || (otherPriority === priority && otherReservedAt > reservedAt);
    const competes = (rival: Order): boolean =>
      stepOf(rival).pool === stepOf(order).pool && (rival.closedAt ?? Infinity) >= since;
    return other !== state && !isBehind && other.orders.some(competes);
  });
}

/** Rule 5. An order ends when one of its objects is deleted, or when the next step begins. */
export function* endsOnlyForCause(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (!isOrderChange(change)) return;
  const { kind, object, at } = change;
  if (state.creates(change)) {
    const { check, step } = originOf(object);
    const open = state.ordersOf(check).at(-1);
    if (open && open.step < step && !state.comesLate(object) && !hasEndedByItself(open, at))
      yield `step ${step} began, though step ${open.step} had neither failed nor reached its deadline`;
    return;
  }
  const order = orderThatLoses(state, change);
  if (!order || order.wasReady || hasEndedByItself(order, at)) return;
  if (kind === 'Pod' && givesWay(state, order, at, cluster)) return;
  yield `${kind} ${object.metadata.name} of an open order was deleted for no cause`;
}
