/** The kinds that fill a store. */
import type { V1LimitRange } from '@kubernetes/client-node';
import type { Feed } from '../kube/feed.ts';
import * as kinds from '../kube/resources.ts';
import type { CatalogObjects } from '../kueue/catalog.ts';
import type { Store } from './store.ts';

export const CATALOG_KINDS: Readonly<Record<keyof CatalogObjects, kinds.Resource>> = {
  checks: kinds.ADMISSION_CHECKS,
  configs: kinds.CONFIGS,
  plans: kinds.PLANS,
  flavors: kinds.FLAVORS,
  topologies: kinds.TOPOLOGIES,
  queues: kinds.CLUSTER_QUEUES,
};

function classFeed<T>(resource: kinds.Resource, classes: Map<string, T>, changed: () => void): Feed {
  const set: Feed['set'] = (name, object) => {
    if (object) classes.set(name, { ...object, metadata: { name } } as T);
    else classes.delete(name);
    changed();
  };
  return { resource, clusterScoped: true, optional: true, keys: () => classes.keys(), set };
}

/** The cluster-scoped settings. A worker can do without those that are optional, as with the role of version 0.1. */
export function catalogFeeds(store: Store): Feed[] {
  const feed = (kind: keyof CatalogObjects, more?: Partial<Feed>): Feed => ({
    resource: CATALOG_KINDS[kind],
    clusterScoped: true,
    keys: () => store.objects[kind].keys(),
    set: (name, object) => store.setCatalogObject(kind, name, object),
    ...more,
  });
  const onAvailability: Feed['onAvailability'] = (availability) => {
    store.canReadPlans = availability !== 'forbidden';
    store.resolveCatalog();
  };
  return [
    feed('checks'),
    feed('configs'),
    feed('plans', { optional: true, onAvailability }),
    feed('flavors'),
    feed('topologies', { optional: true }),
    feed('queues', { optional: true }),
    classFeed(kinds.RUNTIME_CLASSES, store.shapes.runtimeClasses, () => store.reshape()),
    classFeed(kinds.PRIORITY_CLASSES, store.shapes.priorityClasses, () => store.resolveCatalog()),
  ];
}

function limitRangeFeed(store: Store): Feed {
  const { limitRanges } = store.shapes;
  const set: Feed['set'] = (key, object) => {
    const namespace = key.slice(0, key.indexOf('/'));
    const ranges = limitRanges.get(namespace) ?? new Map<string, V1LimitRange>();
    const spec = (object as V1LimitRange | undefined)?.spec;
    if (JSON.stringify(ranges.get(key)?.spec) === JSON.stringify(spec)) return;
    if (spec) ranges.set(key, { spec });
    else ranges.delete(key);
    if (ranges.size > 0) limitRanges.set(namespace, ranges);
    else limitRanges.delete(namespace);
    store.reshape(namespace);
  };
  const keys = (): string[] => [...limitRanges.values()].flatMap((ranges) => [...ranges.keys()]);
  return { resource: kinds.LIMIT_RANGES, optional: true, keys, set };
}

/** Workloads, and all that is made for them. */
export function namespacedFeeds(store: Store): Feed[] {
  return [
    {
      resource: kinds.WORKLOADS,
      keys: () => store.workloads.keys(),
      set: (key, object) => store.setWorkload(key, object),
    },
    {
      resource: kinds.TEMPLATES,
      keys: () => store.templates.byKey.keys(),
      set: (key, object) => store.setTemplate(key, object),
    },
    limitRangeFeed(store),
    ...store.providers.flatMap(({ feeds }) => feeds),
  ];
}
