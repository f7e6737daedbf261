/** A cluster with nodes and pods, and what its watches have shown of one job there. */
import type { V1PodSpec } from '@kubernetes/client-node';
import * as kinds from '../../src/kube/resources.ts';
import { isConditionTrue, type AdmissionCheck, type Workload } from '../../src/kueue/objects.ts';
import type { ControlPlaneOptions } from '../../tools/sandbox/control-plane.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Job, Node, Pod } from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { borrowCluster } from './cluster.ts';
import { Mirror } from './record.ts';

const { build } = sandbox;

export type NodeWorld = Awaited<ReturnType<typeof startNodeWorld>>;

/** The real kube-scheduler and Job controller, the kubelet stand-in, and one worker. Kueue and the autoscaler are the caller's. */
export async function startNodeWorld(defer: sandbox.Defer, options: sandbox.ClusterOptions & ControlPlaneOptions) {
  const cluster = await borrowCluster(options);
  defer(cluster.stop);
  const { client } = cluster;
  const mirror = async <T extends kinds.KubeObject>(resource: kinds.Resource) => {
    const started = new Mirror<T>(client, resource);
    defer(() => started.watch.stop());
    await started.watch.synced;
    return started;
  };
  const startWorker = async (args: string[] = [], kubeconfig = cluster.kubeconfigFor('usher')) => {
    const worker = await sandbox.startWorker({ kubeconfig, args });
    defer(worker.kill);
    await worker.ready();
    return worker;
  };
  defer((await sandbox.startControlPlane(cluster, { asyncPreemption: false, ...options })).stop);
  defer((await sandbox.startKubelet(client)).stop);
  await sandbox.createAll(client, ...build.placeholderSetup());
  return {
    cluster,
    client,
    startWorker,
    mirror,
    add: (...objects: Parameters<typeof sandbox.createAll>[1][]) => sandbox.createAll(client, ...objects),
    workloads: await mirror<Workload>(kinds.WORKLOADS),
    checks: await mirror<AdmissionCheck>(kinds.ADMISSION_CHECKS),
    jobs: await mirror<Job>(sandbox.JOBS),
    pods: await mirror<Pod>(kinds.PODS),
    nodes: await mirror<Node>(kinds.NODES),
    worker: await startWorker(),
  };
}

export const nodesOf = (pods: readonly Pod[]) => pods.flatMap(({ spec }) => spec.nodeName ?? []).sort();

export const ORDER_LABEL = 'kueue-usher.dev/order';

/** The pod that keeps a gang from a bad node has its stamp too, but no order. */
const standsFor = ({ metadata: { labels, annotations } }: Pod, uid?: string) =>
  Boolean(uid && labels?.[ORDER_LABEL] && annotations?.['kueue-usher.dev/stamp']?.includes(uid));

/** What controllers and webhooks add to a pod. */
export interface PodAdditions extends Pick<V1PodSpec, 'initContainers' | 'affinity' | 'volumes' | 'nodeSelector'> {
  readonly labels?: Record<string, string>;
}

/** A Job in the namespace `default`, or a Workload with no Job, and the check of `queue`'s name. */
export class Gang {
  constructor(
    readonly world: NodeWorld,
    readonly name: string,
    readonly queue: string,
    readonly placeholderNamespace = build.PLACEHOLDER_NAMESPACE,
  ) {}

  get versions() {
    return this.world.workloads
      .history('default')
      .map(({ object }) => object)
      .filter(({ metadata }) => [metadata.name, metadata.ownerReferences?.[0]?.name].includes(this.name));
  }

  get workload() {
    return this.versions.at(-1);
  }

  get ref() {
    return { namespace: 'default', name: this.workload!.metadata.name };
  }

  get job() {
    return this.world.jobs.get('default', this.name);
  }

  /** Every version of its check, with the revision of that write. */
  get checks() {
    return this.versions.flatMap((workload) => {
      const check = workload.status?.admissionChecks?.find(({ name }) => name === this.queue);
      return check ? { ...check, revision: revisionOf(workload) } : [];
    });
  }

  get check() {
    return this.checks.at(-1);
  }

  /** The states that its check has been in. */
  get states() {
    return this.checks.map(({ state }) => state).filter((state, index, all) => state !== all[index - 1]);
  }

  get placeholders() {
    const uid = this.workload?.metadata.uid;
    return this.world.pods.in(this.placeholderNamespace).filter((pod) => standsFor(pod, uid));
  }

  get placeholderHistory() {
    const uid = this.workload?.metadata.uid;
    return this.world.pods.history(this.placeholderNamespace).filter(({ object }) => standsFor(object, uid));
  }

  /** The last version of each placeholder that it has ever had. */
  get everPlaceholders() {
    return [...new Map(this.placeholderHistory.map(({ object }) => [object.metadata.uid, object])).values()];
  }

  get pods() {
    return this.world.pods.in('default').filter(({ metadata }) => metadata.ownerReferences?.[0]?.name === this.name);
  }

  /** What its check has Kueue add to the pods of a pod set. */
  updates(podSet = 'main') {
    return this.check?.podSetUpdates?.find(({ name }) => name === podSet);
  }

  /** For a Workload with no Job: makes pods of a pod set once it is admitted, as its controller would. */
  async start(podSet = 'main', { count, ...adds }: PodAdditions & { count?: number } = {}) {
    await this.untilTrue('Admitted');
    const { metadata, spec } = this.workload!;
    const { template, count: all } = spec!.podSets!.find(({ name }) => name === podSet)!;
    const [own, updates] = [template.spec!, this.updates(podSet)];
    const owner = { apiVersion: kinds.WORKLOADS.apiVersion, kind: 'Workload', name: metadata.name, uid: metadata.uid };
    const pod = {
      metadata: {
        namespace: 'default',
        generateName: `${this.name}-${podSet}-`,
        ownerReferences: [owner],
        labels: { ...template.metadata?.labels, 'kueue.x-k8s.io/podset': podSet, ...updates?.labels, ...adds.labels },
        annotations: { ...template.metadata?.annotations, ...updates?.annotations },
      },
      spec: {
        ...own,
        nodeSelector: { ...own.nodeSelector, ...updates?.nodeSelector, ...adds.nodeSelector },
        tolerations: [...(own.tolerations ?? []), ...(updates?.tolerations ?? [])],
        initContainers: [...(own.initContainers ?? []), ...(adds.initContainers ?? [])],
        volumes: [...(own.volumes ?? []), ...(adds.volumes ?? [])],
        affinity: { ...own.affinity, ...adds.affinity },
      },
    };
    await Promise.all(Array.from({ length: count ?? all }, () => this.world.client.create(kinds.PODS, pod)));
  }

  /** The revision at which the Job was first unsuspended. */
  get startedAt() {
    const started = this.world.jobs
      .history('default')
      .find(({ object }) => object.metadata.name === this.name && !object.spec.suspend);
    return started ? revisionOf(started.object) : Infinity;
  }

  async until<T>(what: string, probe: () => T, timeoutMs = 60_000) {
    try {
      return await sandbox.waitFor(what, probe, { everyMs: 50, timeoutMs });
    } catch (cause) {
      const brief = ({ metadata, spec, status }: Pod) => `${metadata.name} ${status.phase} on ${spec.nodeName}`;
      const state = {
        checks: [...new Set(this.checks.map(({ state, message }) => `${state}: ${message}`))].slice(-8),
        pods: [...this.placeholders, ...this.pods].slice(0, 12).map(brief),
        logs: this.world.worker.logs.filter((line) => line.includes(this.name)).slice(-6),
      };
      throw new Error(`Timed out waiting for ${this.name}: ${what}: ${JSON.stringify(state, null, 1)}`, { cause });
    }
  }

  says(text: RegExp) {
    return this.until(`its check to say ${text}`, () => text.test(this.check?.message ?? '') && this.check);
  }

  is(state: string) {
    return this.until(`its check to be ${state}`, () => this.check?.state === state && this.check);
  }

  untilTrue(type: string) {
    return this.until(type, () => isConditionTrue(this.workload ?? {}, type));
  }

  has(count: number, bound = 0) {
    const matches = () => this.placeholders.length === count && nodesOf(this.placeholders).length >= bound;
    return this.until(`${count} placeholders, ${bound} bound`, matches);
  }

  /** Until that many of its pods have started, and not been rejected. */
  running(count: number, timeoutMs?: number) {
    const started = () => this.pods.filter(({ status }) => status.startTime && status.phase !== 'Failed');
    return this.until(`${count} pods to run`, () => started().length === count && started(), timeoutMs);
  }

  /** Until all its pods have started. */
  async runs(timeoutMs?: number) {
    const { spec } = await this.until('its Workload', () => this.workload, timeoutMs);
    const size = spec!.podSets!.reduce((sum, { count }) => sum + count, 0);
    return this.running(this.job?.spec.parallelism ?? size, timeoutMs);
  }
}
