/** When one gang may cost another a placeholder. */
import { sizeOf, takenNodeOf, wasPreempted, type Pod } from '../objects.ts';
import { roomFor, without, type Machine, type Size } from '../pools.ts';
import { claimsAt, machineOf, mayTake, partyOf, type Claim, type Party } from './claims.ts';
import type { ClusterState, Pin } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

/** For this long, other Jobs wait for the pods of one that has been admitted. */
const PODS_FOLLOW_MS = 10_000;

/** Whether a pin did not fit its node, and would beside only the running pods that had come there `before`. */
function needsRoom(pin: Pin, machine: Machine, cluster: ClusterState, before: number): boolean {
  // The scheduler has seen all that came before the pin. Room that a preemption has made is room that it need not make.
  const stays = cluster.room
    .on(machine.name, pin.from)
    .filter(({ pod, to }) => pod.metadata.uid !== pin.pod.metadata.uid && !(to !== undefined && wasPreempted(pod)));
  const rivals = cluster.pins.filter(
    (other) => other !== pin && other.node === pin.node && !other.pod.spec.nodeName && other.to >= pin.from,
  );
  const fitsBeside = (pods: readonly Size[]): boolean => roomFor(sizeOf(pin.pod.spec), [without(machine, pods)]) > 0;
  const running = stays.filter(({ isPlaceholder, from, to }) => !isPlaceholder && from < before && to === undefined);
  return !fitsBeside([...stays, ...rivals.map(({ pod }) => sizeOf(pod.spec))]) && fitsBeside(running);
}

/** Asks about the gangs that may take the giver's nodes: as things stand, and then as its worker may have seen them. */
function forClaimsOn(
  giver: Party,
  at: number,
  cluster: ClusterState,
  helps: (claims: readonly Claim[], since: number) => boolean,
): boolean {
  const helpsSince = (since: number): boolean =>
    helps(
      claimsAt(at, cluster, since).filter((claim) => mayTake(claim, giver, at)),
      since,
    );
  return helpsSince(Infinity) || giver.gang.tolerates('ended-claim', helpsSince(cluster.knownBefore(at)));
}

/** The claims' pods that the node could hold, were it empty. */
function wantedOn(machine: Machine, claims: readonly Claim[]): Size[] {
  return claims
    .filter((claim) => machineOf(claim, machine.name))
    .flatMap(({ size, count }) => Array<Size>(Math.min(count, roomFor(size, [machine]))).fill(size));
}

/** Whether a gang's deletion of its own placeholder leaves room that gangs ahead need, and that the node lacked. */
function leavesRoom(giver: Party, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  const machine = machineOf(giver, placeholder.spec.nodeName);
  if (!machine) return false;
  return forClaimsOn(giver, at, cluster, (claims, since) => {
    const wanted = wantedOn(machine, claims);
    const { gpus, cpus } = without(machine, [...cluster.room.on(machine.name, since), ...wanted]);
    return wanted.length > 0 && Math.min(gpus, cpus) < 0;
  });
}

/** Whether a pin needed the placeholder's room, and a gang that may take the node gets some of it. */
function yieldsToPin(giver: Party, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  const helpsAPin = (before: (pin: Pin) => number): boolean => {
    const pins = cluster.pins.filter((pin) => {
      if (pin.node !== placeholder.spec.nodeName || pin.to < cluster.knownBefore(at)) return false;
      const machine = machineOf(takerOf(pin, cluster), pin.node);
      return machine !== undefined && needsRoom(pin, machine, cluster, before(pin));
    });
    return mayYieldTo(pins, giver, placeholder, at, cluster);
  };
  // A preemption that has begun goes on, though a Job's pod has since taken the room.
  const wouldHaveHelped = (): boolean => helpsAPin(({ from }) => Math.max(from, cluster.knownBefore(at)));
  return helpsAPin(() => Infinity) || giver.gang.tolerates('taken-room', wouldHaveHelped());
}

function takerOf({ owner, pod }: Pin, cluster: ClusterState): Party {
  return partyOf(cluster.workload(owner), pod);
}

function mayYieldTo(pins: readonly Pin[], giver: Party, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  const entitled = pins.filter((pin) => mayTake(takerOf(pin, cluster), giver, pin.from));
  if (entitled.some(({ to }) => to === Infinity) || giver.gang.tolerates('ended-claim', entitled.length > 0))
    return true;
  // A gang behind may pin the room that one ahead will leave over, and so be the first to preempt.
  if (pins.length > 0 && leavesRoom(giver, placeholder, at, cluster)) return true;
  const wasUnseen = ({ from }: Pin): boolean => cluster.room.cameAt(placeholder) >= cluster.knownBefore(from);
  return giver.gang.tolerates('unseen-holder', pins.some(wasUnseen));
}

/** Whether a bound placeholder's loss helps a gang that may take its node. */
export function givesWay(state: WorkloadState, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  return (wasPreempted(placeholder) ? yieldsToPin : leavesRoom)(partyOf(state, placeholder), placeholder, at, cluster);
}

/** Whether an unbound placeholder may go to be made again: it is pinned, or there is a node that it could be pinned to. */
export function takesAim(state: WorkloadState, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  if (takenNodeOf(placeholder)) return true;
  const since = cluster.knownBefore(at);
  const taker = partyOf(state, placeholder);
  return taker.machines.some(({ name }) =>
    cluster.room
      .on(name, since)
      .some(
        ({ owner, pod, isPlaceholder, from }) =>
          isPlaceholder && mayTake(taker, partyOf(cluster.workload(owner), pod), Math.max(from, since)),
      ),
  );
}

/**
 * Whether an unbound placeholder could take room that is being cleared for a gang ahead. That gang cannot pin its own
 * to the node, since it might preempt the placeholder that a whole gang has there.
 */
export function standsBack(state: WorkloadState, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  const giver = partyOf(state, placeholder);
  const hasWholeGang = ({ name }: Machine, since: number): boolean =>
    cluster.room
      .on(name, since)
      .some(({ owner, pod, isPlaceholder }) => isPlaceholder && cluster.workload(owner).orderOf(pod)?.hasBeenWhole);
  return forClaimsOn(giver, at, cluster, (claims, since) =>
    giver.machines.some((machine) => hasWholeGang(machine, since) && wantedOn(machine, claims).length > 0),
  );
}

/**
 * Whether a starting Job's pod may have preempted it. The scheduler pairs no pod with its own placeholder,
 * so it may take one that no budget covers: its gang is at its own hand-over, or it has only just got its node.
 */
export function isSwapped(state: WorkloadState, placeholder: Pod, at: number, cluster: ClusterState): boolean {
  const since = cluster.knownBefore(at);
  const order = state.orderOf(placeholder);
  const isStarting = (other: WorkloadState): boolean => other !== state && other.isStarting && other.pods.size > 0;
  const isHandingOver = order?.readyAt !== undefined || (order?.uncoveredAt ?? -Infinity) >= since;
  const isCovered = [...state.budgets.values()].some(({ metadata }) => Date.parse(metadata.creationTimestamp) < since);
  const isNew = !isCovered && cluster.room.cameAt(placeholder) >= since;
  const isSwap = (isHandingOver || isNew) && [...cluster.workloads.values()].some(isStarting);
  return state.tolerates('swap', isSwap) || isTakenThoughCovered(state, since, cluster);
}

/** A pod takes any placeholder once the room that was its own has gone. */
function isTakenThoughCovered(state: WorkloadState, since: number, cluster: ClusterState): boolean {
  const arriving = ({ pods }: WorkloadState): Pod[] =>
    [...pods.values()].filter((pod) => !pod.spec.nodeName || cluster.room.cameAt(pod) >= since);
  const starting = [...cluster.workloads.values()].filter((other) => other !== state && arriving(other).length > 0);
  const isShort = ({ orders }: WorkloadState): boolean => orders.some(({ startedShort }) => startedShort);
  const isLate = (job: WorkloadState): boolean => {
    const dueBy = (job.reservations.at(-1)?.admittedAt ?? Infinity) + PODS_FOLLOW_MS;
    return arriving(job).some(({ metadata }) => Date.parse(metadata.creationTimestamp) > dueBy);
  };
  return (
    state.tolerates('unseen-loss', starting.some(isShort)) ||
    state.tolerates('late-pods', starting.length > 1 && starting.some(isLate))
  );
}
