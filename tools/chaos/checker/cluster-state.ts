/** Every Workload and the capped plan, as they stand at some point of the history. */
import type { FaultName } from '../../../src/cli/fault-names.ts';
import { turnsOf, workloadOf, type Change, type Plan } from '../objects.ts';
import { CAPPED } from '../scripts.ts';
import { WorkloadState } from './workload-state.ts';

export interface FaultSpan {
  readonly name: FaultName;
  readonly from: number;
  readonly to?: number;
}

/** A sentence for each way in which a rule is broken. */
export type Problems = Generator<string>;

/** Both states are as they were just before the change. */
export type ChangeRule = (state: WorkloadState, change: Change, cluster: ClusterState) => Problems;
export type FinalRule = (state: WorkloadState, cluster: ClusterState) => Problems;

/** How far a healthy worker's watches may lag. It covers their longest pause between two connections. */
export const LAG_MS = 5_000;

/** The faults that keep news from a worker, or hold its writes back. */
const DELAYING: readonly FaultName[] = ['pause', 'cut-api', 'api-restart', 'webhook-hang'];

export class ClusterState {
  readonly workloads = new Map<string, WorkloadState>();
  cappedPlan?: Plan;
  /** When each Workload last lost a turn because the plan, with its status, was deleted. */
  readonly turnsDeletedAt = new Map<string, number>();

  constructor(readonly faults: readonly FaultSpan[] = []) {}

  workload(name: string): WorkloadState {
    const state = this.workloads.get(name) ?? new WorkloadState(name);
    this.workloads.set(name, state);
    return state;
  }

  hasTurn({ name }: WorkloadState): boolean {
    return turnsOf(this.cappedPlan).includes(name);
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

  apply(change: Change): void {
    const name = workloadOf(change);
    if (name !== undefined) this.workload(name).apply(change);
    else if (change.kind === 'ProvisioningPlan' && change.object.metadata.name === CAPPED) {
      if (change.deleted) for (const holder of turnsOf(this.cappedPlan)) this.turnsDeletedAt.set(holder, change.at);
      this.cappedPlan = change.deleted ? undefined : change.object;
    }
  }
}
