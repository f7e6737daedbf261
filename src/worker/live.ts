/** Reads from the API server itself, for what a Workload's resourceVersion cannot prove. */
import type { Catalog } from '../../machines/view.ts';
import type { KubeClient } from '../kube/client.ts';
import { REQUESTS, WORKLOADS, type KubeObject } from '../kube/resources.ts';
import { catalogFeeds, readFeed } from '../kueue/feeds.ts';
import type { Workload } from '../kueue/objects.ts';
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
