/** The API server's own account of a run: every version of every Workload, request and template, in order. */
import type { KubeClient } from '../../src/kube/client.ts';
import { REQUESTS, TEMPLATES, WORKLOADS, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { watchEvents } from '../../src/kube/watch-events.ts';
import { conditionOf, holds, type ProvisioningRequest, type Workload } from '../../src/kueue/objects.ts';
import { build, type Cluster } from '../sandbox/index.ts';
import { revisionOf } from '../sandbox/stand-in.ts';
import { evictionsOf, originOf } from './objects.ts';

export type Change = { readonly deleted: boolean } & (
  | { readonly kind: 'Workload'; readonly object: Workload }
  | { readonly kind: 'ProvisioningRequest'; readonly object: ProvisioningRequest }
  | { readonly kind: 'PodTemplate'; readonly object: KubeObject }
);

/** Keeps every revision in etcd. */
export const KEEP_HISTORY = ['--etcd-compaction-interval=0'];

const END = { namespace: 'default', name: 'end-of-history' };
const MARKERS = new Map<Resource, object>([
  [WORKLOADS, build.workload(END.name)],
  [TEMPLATES, { template: build.podSet().template }],
  [REQUESTS, { spec: { provisioningClassName: 'none', podSets: [{ count: 1, podTemplateRef: { name: 'none' } }] } }],
]);

export const RECORDED = [...MARKERS.keys()];

export function changeOf(resource: Resource, object: KubeObject, deleted: boolean): Change {
  delete object.metadata.managedFields;
  return { kind: resource.kind, object, deleted } as Change;
}

export async function presentRevision(client: KubeClient): Promise<string> {
  const list = await client.send<KubeObject>({ verb: 'list', resource: TEMPLATES });
  return list.metadata.resourceVersion;
}

async function replay(client: KubeClient, resource: Resource, resourceVersion: string): Promise<Change[]> {
  await client.create(resource, { ...MARKERS.get(resource), metadata: END });
  const body = await client.open({
    verb: 'watch',
    resource,
    query: { watch: true, resourceVersion },
    timeoutMs: 120_000,
  });
  const changes: Change[] = [];
  for await (const { type, object } of watchEvents<KubeObject>(body)) {
    if (object.metadata.name === END.name) return changes;
    changes.push(changeOf(resource, object, type === 'DELETED'));
  }
  throw new Error(`The history of ${resource.plural} ended early`);
}

/** A watch during the run would miss what a restart of the server drops from its cache. Without a cache, it has all. */
export async function readHistory(cluster: Cluster, since: string): Promise<Change[]> {
  await cluster.restartApiServer(undefined, ['--watch-cache=false']);
  const changes = await Promise.all(RECORDED.map((resource) => replay(cluster.client, resource, since)));
  return changes.flat().sort((a, b) => revisionOf(a.object) - revisionOf(b.object));
}

export function workloadOf({ kind, object }: Change): string {
  return kind === 'Workload' ? object.metadata.name : originOf(object).workload;
}

function summaryOf(change: Change): string[] {
  if (change.deleted) return ['deleted'];
  if (change.kind !== 'Workload') {
    const { conditions = [] } = (change.object as ProvisioningRequest).status ?? {};
    const answers = conditions.flatMap(({ type, status }) => (status === 'True' ? type : []));
    return [`after ${originOf(change.object).round} evictions`, ...answers];
  }
  const { object } = change;
  const { admissionChecks = [], requeueState } = object.status ?? {};
  return [
    ...['QuotaReserved', 'Admitted', 'Finished', 'DeactivationTarget'].filter((type) => holds(object, type)),
    ...(holds(object, 'Evicted') ? [`Evicted (${conditionOf(object, 'Evicted')?.reason})`] : []),
    ...(object.spec?.active === false ? ['inactive'] : []),
    ...(requeueState?.requeueAt ? [`requeueAt ${requeueState.requeueAt}`] : []),
    ...admissionChecks.map(({ name, state, retryCount = 0 }) => `${name}: ${state}, ${retryCount} retries`),
    `${evictionsOf(object)} evictions`,
  ];
}

export function describeChange(change: Change): string {
  const { resourceVersion, name } = change.object.metadata;
  return `${resourceVersion.padStart(7)}  ${change.kind} ${name}: ${summaryOf(change).join('; ')}`;
}
