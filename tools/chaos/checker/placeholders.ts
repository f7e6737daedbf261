/** Rule 6: no gang is doubled, nothing is made long after its order was closed, and no placeholder outlives it. */
import { isOrderChange, isTrue, originOf, podCountOf, zoneOf, type Change } from '../objects.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

export function* keepsOneGang(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  // Every node of a run is sound, but one with more pods than devices looks like one that has lost some.
  if (change.kind === 'Marker') {
    const { nodeName = '' } = change.object.spec;
    const hasSuffered = cluster.room.wasOverbookedWith(state.name, nodeName);
    if (!state.tolerates('overbooked', hasSuffered)) yield `it was kept away from the node ${nodeName}`;
  }
  if (!isOrderChange(change) || !state.creates(change)) return;
  const { kind, object, at } = change;
  const { name } = object.metadata;
  if (!state.live || state.comesLate(object)) {
    if (!state.tolerates('late-object', state.unwantedSince(object) >= cluster.knownBefore(at)))
      yield `${kind} ${name} was made for an order that had long been closed`;
    return;
  }
  if (kind === 'PodTemplate') return;
  const order = state.orderOf(object);
  const { check } = originOf(object);
  const outlived = state.orders.find((each) => each !== order && each.check === check && each.placeholders.size > 0);
  if (outlived)
    yield `${name} was made while ${outlived.placeholders.size} placeholder(s) of an earlier order remained`;
  if (kind !== 'Pod' || !order) return;
  const elsewhere = [...order.placeholders.values()].find(({ spec }) => zoneOf(spec) !== zoneOf(object.spec));
  if (elsewhere) yield `${name} was made while a placeholder for the zone ${zoneOf(elsewhere.spec)} remained`;
  if (order.placeholders.size >= podCountOf(state.live))
    yield `${name} is placeholder ${order.placeholders.size + 1} for ${podCountOf(state.live)} pods`;
}

/** At the end every hand-over has had its time. A job that still waits breaks another rule. */
export function* leavesNoPlaceholder({ live, placeholders, budgets }: WorkloadState): Problems {
  if (live && !isTrue(live, 'Admitted')) return;
  for (const { metadata } of placeholders.values()) yield `placeholder ${metadata.name} outlived its order`;
  for (const { metadata } of budgets.values()) yield `budget ${metadata.name} outlived its order`;
}
