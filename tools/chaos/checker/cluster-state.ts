/** Every Workload and the capped plan, as they stand at some point of the history. */
import type { FaultName } from '../../../src/cli/fault-names.ts';
import { takenNodeOf, turnOf, turnsOf, workloadOf, type Change, type Plan, type Pod } from '../objects.ts';
import { CAPPED, stepOf } from '../scripts.ts';
import { Room } from './room.ts';
import { WorkloadState } from './workload-state.ts';

export interface FaultSpan {
  readonly name: FaultName;
  readonly from: number;
  readonly to?: number;
  /** The kinds that it keeps workers from creating. */
  readonly refuses?: readonly string[];
}

/** A placeholder that is pinned to a node, and the time for which it waited to be bound there. */
export interface Pin {
  readonly owner: string;
  readonly node: string;
  /** Its last version. */
  pod: Pod;
  readonly from: number;
  /** Infinity while it waits. */
  to: number;
}

/** A sentence for each way in which a rule is broken. */
export type Problems = Generator<string>;

export type ChangeRule = (state: WorkloadState, change: Change, cluster: ClusterState) => Problems;
export type FinalRule = (state: WorkloadState, cluster: ClusterState) => Problems;

/** How far a healthy worker's watches may lag. It covers their longest pause between two connections. */
export const LAG_MS = 5_000;

/** The API server gives its time, in a header and in objects, in whole seconds. */
export const CLOCK_ERROR_MS = 1_000;

/** The faults that keep news from a worker, or hold its writes back. */
const DELAYING: readonly FaultName[] = ['pause', 'cut-api', 'api-restart', 'webhook-hang'];

export class ClusterState {
  readonly workloads = new Map<string, WorkloadState>();
  readonly room = new Room();
  readonly pins: Pin[] = [];
  cappedPlan?: Plan;
  /** When each Workload last lost a turn because the plan, with its status, was deleted. */
  readonly turnsDeletedAt = new Map<string, number>();
  /** Until when each Workload last had a turn that was being taken away. Infinity while that lasts. */
  readonly revokedUntil = new Map<string, number>();

  constructor(readonly faults: readonly FaultSpan[] = []) {}

  workload(name: string): WorkloadState {
    const state = this.workloads.get(name) ?? new WorkloadState(name);
    this.workloads.set(name, state);
    return state;
  }

  hasTurn({ name }: WorkloadState): boolean {
    return turnsOf(this.cappedPlan).includes(name);
  }

  /** Whether its turn was being taken away at `since` or later. Rule 7 judges whether that was right. */
  wasRevoked({ name }: WorkloadState, since: number): boolean {
    const until = this.revokedUntil.get(name);
    return until !== undefined && until >= since;
  }

  /** A worker whose write is stored at `at` had seen everything that happened before the time that this gives. */
  knownBefore(at: number): number {
    const delays = this.faults.filter(({ name }) => DELAYING.includes(name));
    const earlier = (time: number): number => {
      const delay = delays.find(({ from, to = Infinity }) => from < time && to >= time - LAG_MS);
      return delay ? earlier(delay.from) : time - LAG_MS;
    };
    return earlier(at);
  }

  /** Whether a fault could have made the server refuse one of these kinds, in a write whose result is stored at `at`. */
  couldRefuse(kinds: readonly string[], at: number): boolean {
    const since = this.knownBefore(at);
    return this.faults.some(
      ({ from, to = Infinity, refuses = [] }) =>
        from <= at && to >= since && refuses.some((kind) => kinds.includes(kind)),
    );
  }

  /** When a check first said that a step's order was refused, if a fault could have caused that. */
  refusalOf(state: WorkloadState, origin: { check: string; step: number }): number | undefined {
    const { config, pool } = stepOf(origin);
    const kinds = ['PodTemplate', ...(config ? ['ProvisioningRequest'] : []), ...(pool ? ['Pod'] : [])];
    return state.reservations
      .at(-1)
      ?.refusals.find(
        ({ check, step, at }) => check === origin.check && step === origin.step && this.couldRefuse(kinds, at),
      )?.at;
  }

  apply(change: Change): void {
    const name = workloadOf(change);
    if (change.kind === 'ProvisioningPlan' && change.object.metadata.name === CAPPED) {
      if (change.deleted) for (const holder of turnsOf(this.cappedPlan)) this.turnsDeletedAt.set(holder, change.at);
      this.cappedPlan = change.deleted ? undefined : change.object;
      for (const [holder, until] of this.revokedUntil) this.revokedUntil.set(holder, Math.min(until, change.at));
      for (const holder of turnsOf(this.cappedPlan))
        if (turnOf(this.cappedPlan, holder)?.revokedFor) this.revokedUntil.set(holder, Infinity);
    }
    if (name === undefined) return;
    this.workload(name).apply(change);
    if (change.kind === 'Pod' || change.kind === 'JobPod') this.room.apply(name, change);
    if (change.kind === 'Pod') this.#applyToPin(name, change.object, change);
  }

  #applyToPin(owner: string, pod: Pod, { deleted, at }: Change): void {
    const node = takenNodeOf(pod);
    if (node === undefined) return;
    const known = this.pins.findLast((each) => each.pod.metadata.uid === pod.metadata.uid);
    const pin = known ?? { owner, node, pod, from: at, to: Infinity };
    if (!known) this.pins.push(pin);
    pin.pod = pod;
    if (deleted || pod.spec.nodeName) pin.to = Math.min(pin.to, at);
  }
}
