/** The API server's own account of a run: every version of every Workload, plan, pod and part of an order, in order. */
import type { Draft, KubeClient } from '../../src/kube/client.ts';
import { PLANS, PODS, TEMPLATES, WORKLOADS, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { eventDecoder, type WatchEvent } from '../../src/kube/watch-events.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { build, type Cluster } from '../sandbox/index.ts';
import { revisionOf } from '../sandbox/stand-in.ts';
import { kindOfPod, type Change } from './objects.ts';
import type { RevisionClock } from './revision-clock.ts';

/** Keeps every revision in etcd. */
export const KEEP_HISTORY = ['--etcd-compaction-interval=0'];

const BUDGETS = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', plural: 'poddisruptionbudgets' };

/** A last object of each kind shows where its history ends. */
const END = { namespace: 'default', name: 'end-of-history' };
const { template } = build.podSet();
const request = { provisioningClassName: 'none', podSets: [{ count: 1, podTemplateRef: { name: 'none' } }] };
const LAST_OBJECTS = new Map<Resource, Draft>([
  [WORKLOADS, build.workload(END.name)],
  [TEMPLATES, { metadata: END, template }],
  [REQUESTS, { metadata: END, spec: request }],
  [PODS, { metadata: END, spec: template.spec }],
  [BUDGETS, { metadata: END }],
  [PLANS, build.plan(END.name, { steps: [{ config: 'none' }] })],
]);

export const RECORDED = [...LAST_OBJECTS.keys()];

export function changeOf(resource: Resource, object: KubeObject, deleted: boolean, at: number): Change {
  delete object.metadata.managedFields;
  return { kind: resource === PODS ? kindOfPod(object) : resource.kind, object, deleted, at } as Change;
}

export async function presentRevision(client: KubeClient): Promise<string> {
  const list = await client.send<KubeObject>({ verb: 'list', resource: TEMPLATES });
  return list.metadata.resourceVersion;
}

/** A watch during the run would miss what a restart of the server drops from its cache. Without a cache, it has all. */
export async function readHistory(cluster: Cluster, since: string, clock: RevisionClock): Promise<Change[]> {
  const read = async ([resource, last]: [Resource, Draft]): Promise<Change[]> => {
    await cluster.client.create(resource, last);
    const query = { watch: true, resourceVersion: since };
    const body = await cluster.client.open({ verb: 'watch', resource, query, timeoutMs: 120_000 });
    const changes: Change[] = [];
    for await (const { type, object } of watchEvents<KubeObject>(body)) {
      if (object.metadata.name === END.name) return changes;
      changes.push(changeOf(resource, object, type === 'DELETED', clock.timeOf(revisionOf(object))));
    }
    throw new Error(`The history of ${resource.plural} ended early`);
  };
  await cluster.restartApiServer(undefined, ['--watch-cache=false']);
  const changes = await Promise.all([...LAST_OBJECTS].map(read));
  return changes.flat().sort((a, b) => revisionOf(a.object) - revisionOf(b.object));
}

async function* watchEvents<T>(body: AsyncIterable<Buffer>): AsyncGenerator<WatchEvent<T>> {
  const events: WatchEvent<T>[] = [];
  const decode = eventDecoder<T>((event) => events.push(event));
  for await (const chunk of body) {
    try {
      decode(chunk);
    } finally {
      yield* events.splice(0);
    }
  }
}
