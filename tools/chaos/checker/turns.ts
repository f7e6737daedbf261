/** Rules 7 and 8: the cap of `maxInFlight`, and the order of turns. */
import {
  checkIn,
  isOrderChange,
  originOf,
  priorityOf,
  roundOfTurn,
  turnOf,
  turnsOf,
  type Change,
  type OrderChange,
  type Turn,
} from '../objects.ts';
import { CAPPED, MAX_IN_FLIGHT, stepOf } from '../scripts.ts';
import type { ClusterState, FaultSpan, Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

const REFUSING: readonly FaultSpan['name'][] = ['permission-away', 'webhook-refuse', 'webhook-hang'];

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
  // A gang that has been Ready mends itself without a turn.
  if (state.orderOf(object)?.readyAt !== undefined) return;
  const { name } = object.metadata;
  const others = [...cluster.workloads.values()].filter(
    (other) => other !== state && checkIn(other.workload, CAPPED) && other.hasOpenOrder,
  );
  if (others.length < MAX_IN_FLIGHT && cluster.hasTurn(state)) return;
  // Its worker cannot have known yet that the turn went with the plan.
  const deletedAt = cluster.turnsDeletedAt.get(state.name) ?? -Infinity;
  if (state.tolerates('deleted-turn', deletedAt >= cluster.knownBefore(at))) return;
  if (others.length >= MAX_IN_FLIGHT)
    yield `${name} was made while ${others.map((other) => other.name).join(' and ')} had open orders`;
  if (!cluster.hasTurn(state)) yield `${name} was made without a turn`;
}

/** A job may hold its turn for twice its step's timeout and 10 s. One whose writes a fault refuses may lose it sooner. */
function mayRevoke(state: WorkloadState, turn: Turn, at: number, cluster: ClusterState): boolean {
  if (turn.revokedFor === 'Refused') {
    // usher holds a failed write back for up to 30 s, and counts it as refused meanwhile.
    const since = cluster.knownBefore(at - 30_000);
    const refuses = ({ name, from, to = Infinity }: FaultSpan): boolean =>
      REFUSING.includes(name) && from <= at && to >= since;
    // A refusal stays on the check until the job has ordered, however long it waits in line.
    const wasRefused = cluster.refusalOf(state, { check: CAPPED, step: turn.step ?? 1 }) !== undefined;
    return state.tolerates('refused-order', wasRefused || cluster.faults.some(refuses));
  }
  const { timeoutSeconds = Infinity } = stepOf({ check: CAPPED, step: turn.step ?? 1 });
  const limit = Date.parse(turn.stepSince ?? turn.since ?? '') + (2 * timeoutSeconds + 10) * 1000;
  return at >= limit;
}

/** Rule 7, for each change. */
export function* staysWithinCap(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  if (isOrderChange(change)) yield* ordersWithinCap(state, change, cluster);
  if (change.kind !== 'ProvisioningPlan' || change.deleted) return;
  const turns = turnsOf(change.object);
  if (isGrant(state, change, cluster) && turns.length > MAX_IN_FLIGHT)
    yield `it was given turn ${turns.length} of ${MAX_IN_FLIGHT}`;
  const turn = turnOf(change.object, state.name);
  if (
    turn?.revokedFor &&
    !turnOf(cluster.cappedPlan, state.name)?.revokedFor &&
    !mayRevoke(state, turn, change.at, cluster)
  )
    yield `its turn was taken away as ${turn.revokedFor}, for no cause`;
  if (cluster.hasTurn(state) && !turns.includes(state.name) && state.hasOpenOrder)
    yield 'it lost its turn while its order was open';
}

/** Rule 7, at the end. */
export function* leavesNoTurn(state: WorkloadState, cluster: ClusterState): Problems {
  if (cluster.hasTurn(state)) yield 'it still has a turn';
}

function isInLine(state: WorkloadState, turns: readonly string[]): boolean {
  const isWaiting = state.live?.spec?.active !== false && checkIn(state.live, CAPPED)?.state === 'Pending';
  return isWaiting && !turns.includes(state.name) && state.ordersOf(CAPPED).length === 0;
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
    const lead = priorityOf(other.live) - priority;
    if ((lead || reservation.timestamp - rival.timestamp) <= 0) continue;
    // A job that has lost a turn lets others go first.
    if (cluster.wasRevoked(other, -Infinity)) continue;
    // One watch brings all Workloads in order, so a worker that saw this one reserved saw every earlier reservation.
    if (state.tolerates('unseen-rival', rival.listed.revision >= firstRevision && rival.listed.at >= known)) continue;
    // A job whose order was refused makes way for the others, so it has no fixed place.
    if (other.tolerates('refused-order', cluster.refusalOf(other, { check: CAPPED, step: 1 }) !== undefined)) continue;
    yield `it was given a turn before ${other.name}, which has ${lead > 0 ? 'a higher priority' : 'an older reservation'}`;
  }
}
