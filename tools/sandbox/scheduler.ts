/** Stands in for Kueue's scheduler, with endless quota: each Workload gets its queue's first flavor. */
import type { KubeClient } from '../../src/kube/client.ts';
import { CLUSTER_QUEUES, LOCAL_QUEUES, WORKLOADS, keyOf } from '../../src/kube/resources.ts';
import {
  conditionOf,
  isConditionTrue,
  type ClusterQueue,
  type LocalQueue,
  type Workload,
} from '../../src/kueue/objects.ts';
import { admitting, applyMove, awaitsPlacement, reserving, type Reservation } from './moves.ts';
import { startLoop, startMirror, type StandIn, type StandInOptions } from './stand-in.ts';

function reservationIn({ metadata, spec }: ClusterQueue): Reservation {
  const flavor = spec?.resourceGroups?.[0]?.flavors[0]?.name;
  const checks = (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => !onFlavors?.length || onFlavors.some((name) => name === flavor))
    .map(({ name }) => name);
  return { clusterQueue: metadata.name, flavor, checks };
}

export async function startScheduler(client: KubeClient, options: StandInOptions = {}): Promise<StandIn> {
  const localQueues = await startMirror<LocalQueue>(client, LOCAL_QUEUES);
  const clusterQueues = await startMirror<ClusterQueue>(client, CLUSTER_QUEUES);

  const loop = await startLoop<Workload>(client, WORKLOADS, options, (workload) => {
    const { metadata, spec, status } = workload;
    const checks = status?.admissionChecks ?? [];
    if (spec?.active === false || isConditionTrue(workload, 'Finished')) return undefined;
    if (isConditionTrue(workload, 'QuotaReserved')) {
      if (isConditionTrue(workload, 'Admitted') || isConditionTrue(workload, 'Evicted')) return undefined;
      if (awaitsPlacement(workload)) return undefined;
      return checks.every(({ state }) => state === 'Ready') ? applyMove(client, workload, admitting) : undefined;
    }
    if (conditionOf(workload, 'Requeued')?.status === 'False') return undefined;
    if (checks.some(({ state }) => state === 'Retry' || state === 'Rejected')) return undefined;
    const requeueAt = Date.parse(status?.requeueState?.requeueAt ?? '');
    if (requeueAt > Date.now()) return requeueAt;
    const local = localQueues.objects.get(keyOf({ namespace: metadata.namespace, name: spec?.queueName }));
    const queue = clusterQueues.objects.get(local?.spec?.clusterQueue ?? '');
    return queue && applyMove(client, workload, reserving(reservationIn(queue)));
  });

  for (const queues of [localQueues, clusterQueues]) queues.onChange(() => loop.revisit());
  return { stop: () => [loop, localQueues, clusterQueues].forEach((each) => each.stop()) };
}
