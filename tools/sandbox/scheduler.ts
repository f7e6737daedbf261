/** Stands in for Kueue's scheduler, with endless quota: each Workload gets its queue's first flavor. */
import type { KubeClient } from '../../src/kube/client.ts';
import {
  CLUSTER_QUEUES,
  LOCAL_QUEUES,
  WORKLOADS,
  keyOf,
  type KubeObject,
  type Resource,
} from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { conditionOf, holds, type ClusterQueue, type LocalQueue, type Workload } from '../../src/kueue/objects.ts';
import { admitting, applyMove, reserving, type Reservation } from './moves.ts';
import { startLoop, type StandIn, type StandInOptions } from './stand-in.ts';

function reservationIn({ metadata, spec }: ClusterQueue): Reservation {
  const flavor = spec?.resourceGroups?.[0]?.flavors[0]?.name;
  const checks = (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => !onFlavors?.length || onFlavors.some((name) => name === flavor))
    .map(({ name }) => name);
  return { clusterQueue: metadata.name, flavor, checks };
}

export async function startScheduler(client: KubeClient, options: StandInOptions = {}): Promise<StandIn> {
  const localQueues = new Map<string, LocalQueue>();
  const clusterQueues = new Map<string, ClusterQueue>();

  const loop = await startLoop<Workload>(client, WORKLOADS, options, (workload) => {
    const { metadata, spec, status } = workload;
    const checks = status?.admissionChecks ?? [];
    if (spec?.active === false || holds(workload, 'Finished')) return undefined;
    if (holds(workload, 'QuotaReserved')) {
      if (holds(workload, 'Admitted') || holds(workload, 'Evicted')) return undefined;
      return checks.every(({ state }) => state === 'Ready') ? applyMove(client, workload, admitting) : undefined;
    }
    if (conditionOf(workload, 'Requeued')?.status === 'False') return undefined;
    if (checks.some(({ state }) => state === 'Retry' || state === 'Rejected')) return undefined;
    const requeueAt = Date.parse(status?.requeueState?.requeueAt ?? '');
    if (requeueAt > Date.now()) return requeueAt;
    const local = localQueues.get(keyOf({ namespace: metadata.namespace, name: spec?.queueName }));
    const queue = clusterQueues.get(local?.spec?.clusterQueue ?? '');
    return queue && applyMove(client, workload, reserving(reservationIn(queue)));
  });

  const mirror = <T extends KubeObject>(resource: Resource, store: Map<string, T>): Watch<T> =>
    new Watch<T>(client, {
      resource,
      keys: () => store.keys(),
      onDelete: (key) => store.delete(key),
      onObject: (key, object) => {
        store.set(key, object);
        loop.revisit();
      },
    });
  const watches = [mirror(LOCAL_QUEUES, localQueues), mirror(CLUSTER_QUEUES, clusterQueues)];
  await Promise.all(watches.map(({ synced }) => synced));
  return { stop: () => [loop, ...watches].forEach((each) => each.stop()) };
}
