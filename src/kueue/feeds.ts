/** The kinds that fill a store, by watch or by a single read. */
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { ADMISSION_CHECKS, CONFIGS, FLAVORS, PLANS, REQUESTS, TEMPLATES, WORKLOADS, keyOf } from '../kube/resources.ts';
import type { KubeObject, Resource } from '../kube/resources.ts';
import type { CatalogObjects } from './catalog.ts';
import type { ProvisioningRequest } from './objects.ts';
import type { Store } from './store.ts';

export interface Feed {
  readonly resource: Resource;
  readonly metadataOnly?: boolean;
  readonly optional?: boolean;
  readonly keys: () => Iterable<string>;
  readonly set: (key: string, object?: KubeObject) => void;
}

export function catalogFeeds(store: Store): Feed[] {
  const feed = (kind: keyof CatalogObjects, resource: Resource): Feed => ({
    resource,
    optional: resource === PLANS,
    keys: () => store.objects[kind].keys(),
    set: (name, object) => store.setCatalogObject(kind, name, object),
  });
  return [feed('checks', ADMISSION_CHECKS), feed('configs', CONFIGS), feed('plans', PLANS), feed('flavors', FLAVORS)];
}

export function namespacedFeeds(store: Store): Feed[] {
  return [
    { resource: WORKLOADS, keys: () => store.workloads.keys(), set: (key, object) => store.setWorkload(key, object) },
    {
      resource: REQUESTS,
      keys: () => store.requests.byKey.keys(),
      set: (key, object) => store.setRequest(key, object as ProvisioningRequest | undefined),
    },
    {
      resource: TEMPLATES,
      metadataOnly: true,
      keys: () => store.templates.byKey.keys(),
      set: (key, object) => store.setTemplate(key, object),
    },
  ];
}

/** Fills a feed once, with no watch. */
export async function readFeed(client: KubeClient, feed: Feed, namespace?: string): Promise<void> {
  try {
    for await (const page of client.pages<KubeObject>(feed.resource, { namespace, metadataOnly: feed.metadataOnly })) {
      for (const object of page.items ?? []) feed.set(keyOf(object.metadata), object);
    }
  } catch (error) {
    if (!feed.optional || !hasCode(error, 403, 404)) throw error;
  }
}
