/** When a step's time is up. */
import { stepOf } from '../scripts.ts';
import type { ClusterState } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

/** A deadline runs from the order or, if a part of that was refused, from the refusal or the step's first template. */
export function isPastDeadline(
  state: WorkloadState,
  origin: { check: string; step: number },
  at: number,
  cluster: ClusterState,
): boolean {
  const { timeoutSeconds = Infinity } = stepOf(origin);
  const order = state.ordersOf(origin.check).find(({ step }) => step === origin.step);
  const request = [...(order?.requests.values() ?? [])].at(-1);
  const refusedAt = cluster.refusalOf(state, origin);
  const starts =
    refusedAt === undefined && request
      ? [Date.parse(request.metadata.creationTimestamp)]
      : [order?.startedAt, refusedAt];
  const startedAt = Math.min(...starts.map((start = Infinity) => Math.floor(start / 1000) * 1000));
  return at >= startedAt + timeoutSeconds * 1000;
}
