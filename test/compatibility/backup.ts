/** Objects as a backup of etcd holds them. Through the API they would get new uids, times and field owners. */
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import type { Cluster } from '../../tools/sandbox/index.ts';

const LIMIT_RANGES = { apiVersion: 'v1', kind: 'LimitRange', plural: 'limitranges' };
const KINDS = [
  kinds.NAMESPACES,
  LIMIT_RANGES,
  kinds.PRIORITY_CLASSES,
  kinds.FLAVORS,
  kinds.CLUSTER_QUEUES,
  kinds.CONFIGS,
  kinds.PLANS,
  kinds.ADMISSION_CHECKS,
  kinds.WORKLOADS,
  kinds.TEMPLATES,
  REQUESTS,
  kinds.PODS,
];

export type Stored = kinds.KubeObject & { apiVersion: string; kind: string };

/** All but what a new cluster has anyway. */
export async function backUp({ client }: Cluster) {
  const objects: Stored[] = [];
  for (const resource of KINDS) {
    const { apiVersion, kind } = resource;
    for (const object of await client.list<kinds.KubeObject>(resource)) {
      const { resourceVersion: _, ...metadata } = object.metadata;
      if (!/^(default$|kube-|system-)/.test(metadata.name))
        objects.push({ apiVersion, kind, ...object, metadata } as Stored);
    }
  }
  return objects;
}

export async function restore({ etcdUrl }: Cluster, objects: readonly Stored[]) {
  const base64 = (text: string) => Buffer.from(text).toString('base64');
  for (const object of objects) {
    const resource = KINDS.find(({ kind }) => kind === object.kind)!;
    // The keys of Kubernetes' own kinds have no group.
    const group = resource === kinds.PRIORITY_CLASSES ? '' : kinds.groupOf(resource);
    const key = ['/registry', group, resource.plural, kinds.keyOf(object.metadata)].filter(Boolean).join('/');
    const body = JSON.stringify({ key: base64(key), value: base64(JSON.stringify(object)) });
    const response = await fetch(`${etcdUrl}/v3/kv/put`, { method: 'POST', body });
    if (!response.ok) throw new Error(`etcd refused ${key}: ${await response.text()}`);
  }
}
