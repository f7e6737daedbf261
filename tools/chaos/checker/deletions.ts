/** Rules 4 and 5: what is wanted stays, and what is not wanted goes. */
import {
  checkIn,
  checksOf,
  hasFailed,
  isOrderChange,
  isTrue,
  originOf,
  podCountOf,
  wasPreempted,
  type Change,
  type OrderChange,
  type Pod,
} from '../objects.ts';
import { stepOf } from '../scripts.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import { givesWay, isSwapped, standsBack, takesAim } from './competition.ts';
import { isPastDeadline } from './deadlines.ts';
import type { Order, WorkloadState } from './workload-state.ts';

const fateOf = ({ kind, object }: OrderChange): string =>
  kind === 'Pod' && wasPreempted(object) ? 'preempted' : 'deleted';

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

/** Whether another gang, or the gang's own move to a node that it takes, explains the loss of a placeholder. */
function isLostInCompetition(state: WorkloadState, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  if (!placeholder.spec.nodeName)
    return takesAim(state, placeholder, at, cluster) || standsBack(state, placeholder, at, cluster);
  return (
    givesWay(state, placeholder, at, cluster) ||
    (wasPreempted(placeholder) && isSwapped(state, placeholder, at, cluster))
  );
}

/** After admission the job's pods preempt placeholders, and usher leaves one for each pod that has no node yet. */
function isHandedOver(state: WorkloadState, order: Order, placeholder: Pod): boolean {
  if (!state.isAdmitted) return false;
  if (!state.isStarting || !placeholder.spec.nodeName) return true;
  return wasPreempted(placeholder) ? state.pods.size > 0 : order.released < state.podsWithNodes;
}

/** Rule 4, for each change. */
export function* keepsWhatIsReady(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (!isOrderChange(change) || !state.live) return;
  const order = orderThatLoses(state, change);
  if (order?.readyAt === undefined) return;
  const { kind, object, at } = change;
  if (kind === 'Pod') {
    if (isHandedOver(state, order, object)) return;
    if (wasPreempted(object) && isSwapped(state, object, at, cluster)) return;
    // A Ready gang never yields, but the other gang's worker may not have known that it was Ready.
    const isReady = checkIn(state.live, order.check)?.state === 'Ready';
    const isLost = isLostInCompetition(state, object, at, cluster);
    if (isLost && (!isReady || state.tolerates('unseen-ready', order.readyAt >= cluster.knownBefore(at)))) return;
  } else if (!stepOf(order).config && state.isAdmitted && !state.isStarting) return;
  yield `${kind} ${object.metadata.name} was ${fateOf(change)} while it was wanted`;
}

/** Rule 4, at the end. A running job keeps the request and the template of its last step. */
export function* leavesNoOrphan(state: WorkloadState): Problems {
  const checks = checksOf(state.workload).flatMap(({ name }) => (name === 'none' ? [] : name));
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

function hasEndedByItself(state: WorkloadState, order: Order, at: number, cluster: ClusterState): boolean {
  const request = [...order.requests.values()].at(-1);
  if (request && (hasFailed(request) || isTrue(request, 'CapacityRevoked'))) return true;
  return isPastDeadline(state, order, at, cluster);
}

/** Part of a gang is of no use, so it may be withdrawn when the server refuses the rest, and then its template. */
function isRefusedInPart(state: WorkloadState, order: Order, at: number, cluster: ClusterState): boolean {
  const isShort = state.live !== undefined && order.placeholders.size < podCountOf(state.live);
  return state.tolerates('refused-order', isShort && cluster.couldRefuse(['Pod'], at));
}

/** Rule 5. An order ends when one of its objects is deleted, or when the next step begins. */
export function* endsOnlyForCause(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (!isOrderChange(change)) return;
  const { kind, object, at } = change;
  if (state.creates(change)) {
    const { check, step } = originOf(object);
    const open = state.ordersOf(check).at(-1);
    if (open && open.step < step && !state.comesLate(object) && !hasEndedByItself(state, open, at, cluster))
      yield `step ${step} began, though step ${open.step} had neither failed nor reached its deadline`;
    return;
  }
  const order = orderThatLoses(state, change);
  if (!order || order.readyAt !== undefined || hasEndedByItself(state, order, at, cluster)) return;
  if (cluster.wasRevoked(state, cluster.knownBefore(at))) return;
  if (kind === 'Pod' && (state.isInAnotherZone(object) || isLostInCompetition(state, object, at, cluster))) return;
  const isBare = order.placeholders.size + order.requests.size === 0;
  const isWithdrawn = kind === 'Pod' ? !wasPreempted(object) : isBare;
  if (isWithdrawn && isRefusedInPart(state, order, at, cluster)) return;
  yield `${kind} ${object.metadata.name} of an open order was ${fateOf(change)} for no cause`;
}
