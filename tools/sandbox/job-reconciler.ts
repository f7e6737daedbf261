/** Stands in for Kueue's Job integration: each queued Job has a Workload, and runs only while that is admitted. */
import { isDeepStrictEqual } from 'node:util';
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import type { KubeClient } from '../../src/kube/client.ts';
import { FLAVORS, WORKLOADS, keyOf, type KubeObject } from '../../src/kube/resources.ts';
import { isConditionTrue, type ResourceFlavor, type Workload } from '../../src/kueue/objects.ts';
import { QUEUE_LABEL } from './builders.ts';
import { JOBS, PRIORITY_CLASSES, isTrue, type Job } from './kinds.ts';
import { applyMove, finishing, releasing, setCondition } from './moves.ts';
import { startLoop, startMirror, type StandIn, type StandInOptions } from './stand-in.ts';

export interface JobReconcilerOptions extends StandInOptions {
  /** False never sets `PodsReady`, like a Kueue without `waitForPodsReady`. */
  readonly podsReady?: boolean;
}

const PREFIX = 'job-';
/** The Job controller puts these on a template, and Kueue leaves them out of the Workload. */
const JOB_LABELS = /^(batch\.kubernetes\.io\/)?(controller-uid|job-name)$/;

export function workloadNameOf(job: string): string {
  return PREFIX + job;
}

async function createWorkload(client: KubeClient, { metadata, spec }: Job): Promise<void> {
  const { namespace, name, uid, annotations } = metadata;
  const className = spec.template.spec?.priorityClassName;
  const priority = className ? (await client.get<{ value: number }>(PRIORITY_CLASSES, { name: className }))?.value : 0;
  const labels = Object.entries(spec.template.metadata?.labels ?? {}).filter(([key]) => !JOB_LABELS.test(key));
  const template = { ...spec.template, metadata: { ...spec.template.metadata, labels: Object.fromEntries(labels) } };
  const ownerReferences = [{ apiVersion: JOBS.apiVersion, kind: JOBS.kind, name, uid, controller: true }];
  await client.create(WORKLOADS, {
    metadata: { namespace, name: workloadNameOf(name), annotations, ownerReferences },
    spec: {
      queueName: metadata.labels?.[QUEUE_LABEL],
      priority,
      podSets: [{ name: 'main', count: spec.parallelism, template }],
    },
  });
}

/** What the flavors and the checks add to an admitted job's pods. */
function additionsOf({ status }: Workload, flavors: Map<string, ResourceFlavor>): Addition[] {
  const names = new Set(Object.values(status?.admission?.podSetAssignments[0]?.flavors ?? {}));
  const assigned = [...names].flatMap((name) => flavors.get(name)?.spec ?? []);
  const updates = (status?.admissionChecks ?? []).flatMap(({ podSetUpdates }) => podSetUpdates ?? []) as Addition[];
  return [...assigned.map(({ nodeLabels, tolerations }) => ({ nodeSelector: nodeLabels, tolerations })), ...updates];
}

/** The Job's template as it was queued, with those additions. */
function templateFor(job: Job, { spec }: Workload, added: Addition[] = []): V1PodTemplateSpec {
  const queued = spec?.podSets?.[0]?.template;
  const own = Object.entries(job.spec.template.metadata?.labels ?? {}).filter(([key]) => JOB_LABELS.test(key));
  const additions: Addition[] = [
    { labels: Object.fromEntries(own) },
    { ...queued?.metadata, ...queued?.spec },
    ...added,
  ];
  const merged = (field: 'labels' | 'annotations' | 'nodeSelector'): Record<string, string> =>
    Object.fromEntries(additions.flatMap((each) => Object.entries(each[field] ?? {})));
  const { metadata, spec: pod = { containers: [] } } = job.spec.template;
  return {
    metadata: { ...metadata, labels: merged('labels'), annotations: merged('annotations') },
    spec: {
      ...pod,
      nodeSelector: merged('nodeSelector'),
      tolerations: additions.flatMap((each) => each.tolerations ?? []),
    },
  };
}

function changeableOf({ metadata, spec }: V1PodTemplateSpec): object[] {
  return [metadata?.labels ?? {}, metadata?.annotations ?? {}, spec?.nodeSelector ?? {}, spec?.tolerations ?? []];
}

interface Addition {
  readonly labels?: Readonly<Record<string, string>>;
  readonly annotations?: Readonly<Record<string, string>>;
  readonly nodeSelector?: Readonly<Record<string, string>>;
  readonly tolerations?: readonly object[];
}

/** It needs the real Job controller, and a scheduler for the Workloads. It gives their quota back itself. */
export async function startJobReconciler(client: KubeClient, options: JobReconcilerOptions = {}): Promise<StandIn> {
  const workloads = await startMirror<Workload>(client, WORKLOADS);
  const flavors = await startMirror<ResourceFlavor>(client, FLAVORS);

  const step = (job: Job): Promise<unknown> | undefined => {
    const { metadata, spec, status } = job;
    if (!metadata.labels?.[QUEUE_LABEL] || metadata.deletionTimestamp) return undefined;
    const workload = workloads.objects.get(keyOf({ ...metadata, name: workloadNameOf(metadata.name) }));
    if (isTrue(job, 'Complete') || isTrue(job, 'Failed'))
      return workload && !isConditionTrue(workload, 'Finished') ? applyMove(client, workload, finishing) : undefined;
    const admitted = workload && isConditionTrue(workload, 'Admitted') && !isConditionTrue(workload, 'Evicted');
    if (!admitted && !spec.suspend) return client.merge(JOBS, metadata, { spec: { suspend: true } });
    if (!workload) return createWorkload(client, job);
    // A suspended Job gets back the template that it was queued with.
    const template = templateFor(job, workload, admitted ? additionsOf(workload, flavors.objects) : []);
    if (spec.suspend && (admitted || !isDeepStrictEqual(changeableOf(template), changeableOf(spec.template)))) {
      // A Job's template may change only while it has no start time.
      if (status.startTime)
        return client.merge(JOBS, metadata, { status: { startTime: null } }, { subresource: 'status' });
      return client.update(JOBS, { metadata, spec: { ...spec, suspend: !admitted, template } });
    }
    if (isConditionTrue(workload, 'Evicted') && isConditionTrue(workload, 'QuotaReserved'))
      return status.active ? undefined : applyMove(client, workload, releasing);
    const ready = Boolean(admitted) && (status.ready ?? 0) + (status.succeeded ?? 0) >= (spec.parallelism ?? 1);
    if (options.podsReady === false || ready === isConditionTrue(workload, 'PodsReady') || (admitted && !ready))
      return undefined;
    return applyMove(client, workload, (next) =>
      setCondition(next, 'PodsReady', ready, ready ? 'Started' : 'WaitForStart'),
    );
  };

  const jobs = await startLoop<Job>(client, JOBS, options, (job) => step(job)?.then(() => job));
  workloads.onChange((key) => jobs.revisit(key.replace(`/${PREFIX}`, '/')));

  // This much of the garbage collector's work lets a test do without one.
  const owners = await startMirror<KubeObject>(client, JOBS, { metadataOnly: true });
  owners.onChange((key) => {
    const workload = workloads.objects.get(key.replace('/', `/${PREFIX}`));
    if (workload && !owners.objects.has(key)) client.delete(WORKLOADS, workload.metadata).catch(() => undefined);
  });
  return { stop: () => [jobs, workloads, flavors, owners].forEach((each) => each.stop()) };
}
