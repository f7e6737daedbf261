/** Rule 6: no gang is doubled, and no placeholder outlives its order. */
import { isOrderChange, originOf, podCountOf, type Change } from '../objects.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

export function* keepsOneGang(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (!isOrderChange(change) || change.kind === 'PodTemplate' || !state.creates(change)) return;
  const { kind, object, at } = change;
  const { name } = object.metadata;
  const order = state.orderOf(object);
  if (!state.live || state.comesLate(object)) {
    if (kind === 'Pod' && (order?.closedAt ?? Infinity) < cluster.knownBefore(at))
      yield `placeholder ${name} was made for an order that had long been closed`;
    return;
  }
  const { check } = originOf(object);
  const outlived = state.orders.find((each) => each !== order && each.check === check && each.placeholders.size > 0);
  if (outlived)
    yield `${name} was made while ${outlived.placeholders.size} placeholder(s) of an earlier order remained`;
  if (kind === 'Pod' && order && order.placeholders.size >= podCountOf(state.live))
    yield `${name} is placeholder ${order.placeholders.size + 1} for ${podCountOf(state.live)} pods`;
}

/** At the end no order is open, and every hand-over has had its time. */
export function* leavesNoPlaceholder({ placeholders }: WorkloadState): Problems {
  for (const { metadata } of placeholders.values()) yield `placeholder ${metadata.name} outlived its order`;
}
