/** Reads from the API server itself, for what a Workload's resourceVersion cannot prove. */
import type { Catalog } from '../../machines/rules/view.ts';
import type { KubeClient } from '../kube/client.ts';
import { CLUSTER_QUEUES, REQUESTS, WORKLOADS, type KubeObject } from '../kube/resources.ts';
import { catalogFeeds, readFeed } from '../kueue/feeds.ts';
import type { ClusterQueue, Workload } from '../kueue/objects.ts';
import { Store, type StoredView } from '../kueue/store.ts';
import { workloadView } from '../kueue/workload-view.ts';

export interface Live {
  readonly workload: Workload;
  /** The caller's view, around the live Workload. */
  readonly view: StoredView;
}

/** Undefined when the Workload is gone, or is another of the same name. */
export async function liveWorkload(client: KubeClient, store: Store, view: StoredView): Promise<Live | undefined> {
  const workload = await client.get<Workload>(WORKLOADS, view.workload);
  if (workload?.metadata.uid !== view.workload.uid) return undefined;
  if (workload.metadata.resourceVersion === view.workload.resourceVersion) return { workload, view };
  return { workload, view: { ...view, workload: workloadView(workload, store.fieldManager) } };
}

export async function liveCatalog(client: KubeClient, store: Store): Promise<Catalog> {
  const scratch = new Store(store.identity);
  await Promise.all(catalogFeeds(scratch).map((feed) => readFeed(client, feed)));
  return scratch.catalog;
}

export async function requestsAreCurrent(client: KubeClient, { workload, requests }: StoredView): Promise<boolean> {
  const live = await Promise.all(
    requests.map(({ name }) => client.get<KubeObject>(REQUESTS, { namespace: workload.namespace, name })),
  );
  return requests.every((request, index) => live[index]?.metadata.resourceVersion === request.resourceVersion);
}

/**
 * Kueue drops a check that is required only `onFlavors` a moment after it has reserved other flavors, when the
 * check was left listed through a backoff. A request in that moment would buy machines that nobody uses.
 */
export async function isAboutToBeDropped(
  client: KubeClient,
  { workload, view }: Live,
  check: string,
): Promise<boolean> {
  const name = workload.status?.admission?.clusterQueue;
  if (view.workload.evictions === 0 || !name) return false;
  const queue = await client.get<ClusterQueue>(CLUSTER_QUEUES, { name });
  const onFlavors =
    queue?.spec?.admissionChecksStrategy?.admissionChecks?.find((rule) => rule.name === check)?.onFlavors ?? [];
  const assigned = view.workload.podSets.flatMap(({ flavors = [] }) => flavors);
  return onFlavors.length > 0 && assigned.length > 0 && !assigned.some((flavor) => onFlavors.includes(flavor));
}
