/** Which gangs wait for nodes, and whose nodes each may take. */
import { podCountOf, podSizeOf, priorityOf, storedZoneOf, zoneOf, type Pod } from '../objects.ts';
import { machinesIn, roomFor, type Machine, type Size } from '../pools.ts';
import { stepOf } from '../scripts.ts';
import type { ClusterState } from './cluster-state.ts';
import type { Order, WorkloadState } from './workload-state.ts';

/** A gang, with the nodes of its pool and zone. */
export interface Party {
  readonly gang: WorkloadState;
  readonly machines: readonly Machine[];
}

export interface Claim extends Party {
  readonly size: Size;
  /** For how many pods it needs room. */
  readonly count: number;
}

export function partyOf(gang: WorkloadState, { spec }: Pod): Party {
  return { gang, machines: machinesIn(spec.nodeSelector?.pool ?? '', zoneOf(spec)) };
}

export function machineOf({ machines }: Party, node?: string): Machine | undefined {
  return machines.find(({ name }) => name === node);
}

/** Whether its nodes would hold the whole gang once they are empty. */
function canComplete({ gang: { workload }, machines }: Party): boolean {
  return workload !== undefined && roomFor(podSizeOf(workload), machines) >= podCountOf(workload);
}

/** By priority, then by the times of the reservation and the creation, then by name. */
function isAhead(one: WorkloadState, other: WorkloadState, at: number): boolean {
  const [a, b] = [one.workload, other.workload];
  if (!a || !b) return false;
  const reservedAt = ({ reservations }: WorkloadState): number =>
    reservations.findLast(({ beganAt }) => beganAt <= at)?.timestamp ?? 0;
  const lead =
    priorityOf(a) - priorityOf(b) ||
    reservedAt(other) - reservedAt(one) ||
    Date.parse(b.metadata.creationTimestamp) - Date.parse(a.metadata.creationTimestamp);
  const keyOf = ({ metadata }: typeof a): string => `${metadata.namespace}/${metadata.name}`;
  return lead === 0 ? keyOf(a) < keyOf(b) : lead > 0;
}

/** A gang that can complete goes before one behind it, and before any that cannot. */
export function mayTake(taker: Party, giver: Party, at: number): boolean {
  return (
    taker.gang !== giver.gang && canComplete(taker) && (isAhead(taker.gang, giver.gang, at) || !canComplete(giver))
  );
}

/** In the zone that it tries, and in each that it left at `since` or later. */
function partiesOf(gang: WorkloadState, order: Order, since: number): Party[] {
  const { pool } = stepOf(order);
  if (!pool) return [];
  const left = [...(gang.reservations.at(-1)?.zonesLeftAt ?? [])].flatMap(([zone, at]) => (at >= since ? zone : []));
  return [storedZoneOf(gang.workload, order.check), ...left].map((zone) => ({
    gang,
    machines: machinesIn(pool, zone),
  }));
}

/** The gangs that lack nodes, and those that did at `since` or later. A node that one ahead may take is lacking too. */
export function claimsAt(at: number, cluster: ClusterState, since = Infinity): Claim[] {
  const claims: Claim[] = [];
  const gangs = [...cluster.workloads.values()].filter(({ orders }) => orders.length > 0);
  for (const gang of gangs.sort((a, b) => (isAhead(a, b, at) ? -1 : 1)))
    for (const order of gang.orders) {
      const { workload } = gang;
      const hasLacked = since < Infinity && order.lackedUntil >= since;
      const waits = Math.min(order.closedAt ?? Infinity, order.readyAt ?? Infinity) >= since;
      if (!workload || !(waits || order.lackedUntil >= since)) continue;
      for (const party of partiesOf(gang, order, since)) {
        const isSafe = ({ spec: { nodeName } }: Pod): boolean =>
          nodeName !== undefined && !claims.some((claim) => machineOf(claim, nodeName) && mayTake(claim, party, at));
        const count = podCountOf(workload) - (hasLacked ? 0 : [...order.placeholders.values()].filter(isSafe).length);
        if (count > 0) claims.push({ size: podSizeOf(workload), count, ...party });
      }
    }
  return claims;
}
