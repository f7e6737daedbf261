/** Rules 7 and 8: the cap of `maxInFlight`, and the order of turns. */
import {
  checkIn,
  isOrderChange,
  originOf,
  priorityOf,
  roundOfTurn,
  turnsOf,
  type Change,
  type OrderChange,
} from '../objects.ts';
import { CAPPED, MAX_IN_FLIGHT } from '../scripts.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

/** A plan that is made again lists the orders that are still open. Those turns are not grants. */
function isGrant(state: WorkloadState, change: Change, cluster: ClusterState): boolean {
  if (change.kind !== 'ProvisioningPlan' || change.deleted) return false;
  const hadOrder = state.orders.some(({ closedAt = Infinity }) => closedAt >= cluster.knownBefore(change.at));
  const isRestored = state.hasOpenOrder || (hadOrder && cluster.turnsDeletedAt.has(state.name));
  const round = roundOfTurn(change.object, state.name);
  return round !== undefined && round !== roundOfTurn(cluster.cappedPlan, state.name) && !isRestored;
}

function* ordersWithinCap(state: WorkloadState, change: OrderChange, cluster: ClusterState): Problems {
  const { kind, object, at } = change;
  if (kind === 'PodTemplate' || originOf(object).check !== CAPPED) return;
  if (!state.creates(change) || state.comesLate(object)) return;
  // Its worker cannot have known yet that the turn went with the plan.
  if ((cluster.turnsDeletedAt.get(state.name) ?? 0) >= cluster.knownBefore(at)) return;
  const { name } = object.metadata;
  const others = [...cluster.workloads.values()].filter(
    (other) => other !== state && checkIn(other.workload, CAPPED) && other.hasOpenOrder,
  );
  if (others.length >= MAX_IN_FLIGHT)
    yield `${name} was made while ${others.map((other) => other.name).join(' and ')} had open orders`;
  if (!cluster.hasTurn(state)) yield `${name} was made without a turn`;
}

/** Rule 7, for each change. */
export function* staysWithinCap(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (isOrderChange(change)) yield* ordersWithinCap(state, change, cluster);
  if (change.kind !== 'ProvisioningPlan' || change.deleted) return;
  const turns = turnsOf(change.object);
  if (isGrant(state, change, cluster) && turns.length > MAX_IN_FLIGHT)
    yield `it was given turn ${turns.length} of ${MAX_IN_FLIGHT}`;
  if (cluster.hasTurn(state) && !turns.includes(state.name) && state.hasOpenOrder)
    yield 'it lost its turn while its order was open';
}

/** Rule 7, at the end. */
export function* leavesNoTurn(state: WorkloadState, cluster: ClusterState): Problems {
  if (cluster.hasTurn(state)) yield 'it still has a turn';
}

/** A job whose order was refused makes way for the others, so it has no fixed place. */
function isInLine(state: WorkloadState, turns: readonly string[]): boolean {
  const isWaiting = state.live?.spec?.active !== false && checkIn(state.live, CAPPED)?.state === 'Pending';
  const { wasRefused } = state.reservations.at(-1) ?? {};
  return isWaiting && !wasRefused && !turns.includes(state.name) && state.ordersOf(CAPPED).length === 0;
}

/** Rule 8. A grant can only weigh the Workloads that its worker had seen. */
export function* grantsInOrder(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (change.kind !== 'ProvisioningPlan' || !isGrant(state, change, cluster)) return;
  const known = cluster.knownBefore(change.at);
  const reservation = state.reservations.find(({ round }) => round === roundOfTurn(change.object, state.name));
  if (!reservation || (reservation.endedAt ?? Infinity) < known || !state.workload)
    return yield 'it was given a turn without a reservation';
  const priority = priorityOf(state.workload);
  const firstRevision = state.reservations[0]?.listed.revision ?? 0;
  for (const other of cluster.workloads.values()) {
    const rival = other.reservations.at(-1);
    if (!rival || !other.live || !isInLine(other, turnsOf(change.object))) continue;
    // One watch brings all Workloads in order, so a worker that saw this one reserved saw every earlier reservation.
    const wasSeen = rival.listed.revision < firstRevision || rival.listed.at < known;
    const lead = priorityOf(other.live) - priority;
    if (wasSeen && lead > 0) yield `it was given a turn before ${other.name}, which has a higher priority`;
    if (wasSeen && lead === 0 && rival.timestamp < reservation.timestamp)
      yield `it was given a turn before ${other.name}, which has an older reservation`;
  }
}
