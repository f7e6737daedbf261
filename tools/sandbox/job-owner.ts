/** Stands in for a job's controller: it gives the quota back after an eviction. */
import type { KubeClient } from '../../src/kube/client.ts';
import { WORKLOADS } from '../../src/kube/resources.ts';
import { isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { applyMove, releasing } from './moves.ts';
import { startLoop, type StandIn, type StandInOptions } from './stand-in.ts';

export interface JobOwnerOptions extends StandInOptions {
  /** How long the pods take to stop. */
  readonly drainMs?: number;
}

export function startJobOwner(client: KubeClient, options: JobOwnerOptions = {}): Promise<StandIn> {
  const stoppedAt = new Map<string, number>();
  return startLoop<Workload>(client, WORKLOADS, options, (workload) => {
    const { uid } = workload.metadata;
    if (
      !isConditionTrue(workload, 'Evicted') ||
      !isConditionTrue(workload, 'QuotaReserved') ||
      isConditionTrue(workload, 'Finished')
    ) {
      stoppedAt.delete(uid);
      return undefined;
    }
    const due = stoppedAt.get(uid) ?? Date.now() + (options.drainMs ?? 0);
    stoppedAt.set(uid, due);
    return due > Date.now() ? due : applyMove(client, workload, releasing);
  });
}
