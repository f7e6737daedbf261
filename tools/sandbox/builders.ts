/** Objects to create, each with its apiVersion and kind. */
import type { V1PodSpec, V1Taint } from '@kubernetes/client-node';
import type { Strings } from '../../machines/rules/view.ts';
import type { Draft, KubeClient } from '../../src/kube/client.ts';
import * as kinds from '../../src/kube/resources.ts';
import { DEFAULT_CONTROLLER_NAME, type PodSet } from '../../src/kueue/objects.ts';
import type { ProvisioningPlan, ProvisioningRequestConfig, ResourceFlavor } from '../../src/kueue/objects.ts';
import { JOBS, NODES, PRIORITY_CLASSES, TOPOLOGIES } from './kinds.ts';

export interface Manifest extends Draft {
  apiVersion: string;
  kind: string;
}

export const GPU = 'nvidia.com/gpu';
export const DEFAULT_CLASS = 'best-effort-atomic-scale-up.autoscaling.x-k8s.io';

function manifest({ apiVersion, kind }: kinds.Resource, metadata: Draft['metadata'], spec?: object): Manifest {
  return { apiVersion, kind, metadata, spec };
}

/** Creates them in order. */
export async function createAll(client: KubeClient, ...objects: Manifest[]): Promise<void> {
  for (const object of objects) {
    const plural = object.kind.toLowerCase().replace(/y$/, 'ie').replace(/ss$/, 'sse') + 's';
    await client.create({ apiVersion: object.apiVersion, kind: object.kind, plural }, object);
  }
}

export function namespace(name: string): Manifest {
  return manifest(kinds.NAMESPACES, { name });
}

export function podSet(
  name = 'main',
  count = 1,
  resources: Strings = { [GPU]: '1' },
  spec: Partial<V1PodSpec> = {},
): PodSet {
  const containers = [{ name: 'main', image: 'trainer', resources: { requests: resources, limits: resources } }];
  return { name, count, template: { spec: { restartPolicy: 'Never', containers, ...spec } } };
}

export interface WorkloadOptions {
  readonly namespace?: string;
  readonly queue?: string;
  readonly podSets?: PodSet[];
  readonly annotations?: Record<string, string>;
  readonly active?: boolean;
}

export function workload(name: string, options: WorkloadOptions = {}): Manifest {
  const { namespace = 'default', queue = 'default', podSets = [podSet()], annotations, active } = options;
  return manifest(kinds.WORKLOADS, { namespace, name, annotations }, { queueName: queue, podSets, active });
}

export function config(name: string, spec: Partial<ProvisioningRequestConfig['spec']> = {}): Manifest {
  return manifest(kinds.CONFIGS, { name }, { provisioningClassName: DEFAULT_CLASS, ...spec });
}

export function plan(name: string, spec: ProvisioningPlan['spec']): Manifest {
  return manifest(kinds.PLANS, { name }, spec);
}

/** By default it is ours, and names the config of its own name. */
export function check(
  name: string,
  options: { config?: string; plan?: string; controllerName?: string } = {},
): Manifest {
  const target = options.plan ? kinds.PLANS : kinds.CONFIGS;
  const parameters = {
    apiGroup: kinds.groupOf(target),
    kind: target.kind,
    name: options.plan ?? options.config ?? name,
  };
  const { controllerName = DEFAULT_CONTROLLER_NAME } = options;
  return manifest(kinds.ADMISSION_CHECKS, { name }, { controllerName, parameters });
}

export function flavor(name: string, spec: ResourceFlavor['spec'] = {}): Manifest {
  return manifest(kinds.FLAVORS, { name }, spec);
}

/** Its levels are node labels, the widest first. */
export function topology(name: string, levels: readonly string[]): Manifest {
  return manifest(TOPOLOGIES, { name }, { levels: levels.map((nodeLabel) => ({ nodeLabel })) });
}

export interface QueueOptions {
  readonly flavor?: string;
  /** In place of one flavor: several, in the order in which Kueue tries them. */
  readonly flavors?: readonly string[];
  /** What it has quota for, beside CPUs, memory and GPUs. */
  readonly covers?: readonly string[];
  readonly checks?: readonly (string | { name: string; onFlavors: string[] })[];
}

export function clusterQueue(
  name: string,
  { flavor = 'default', flavors = [flavor], covers = [], checks = [] }: QueueOptions = {},
): Manifest {
  const coveredResources = [...new Set(['cpu', 'memory', GPU, ...covers])];
  const resources = coveredResources.map((resource) => ({
    name: resource,
    nominalQuota: resource === 'memory' ? '1E' : '1P',
  }));
  const admissionChecks = checks.map((each) => (typeof each === 'string' ? { name: each } : each));
  const spec = {
    namespaceSelector: {},
    resourceGroups: [{ coveredResources, flavors: flavors.map((each) => ({ name: each, resources })) }],
    admissionChecksStrategy: checks.length > 0 ? { admissionChecks } : undefined,
  };
  return manifest(kinds.CLUSTER_QUEUES, { name }, spec);
}

export function localQueue(name: string, options: { namespace?: string; clusterQueue?: string } = {}): Manifest {
  const { namespace = 'default', clusterQueue = name } = options;
  return manifest(kinds.LOCAL_QUEUES, { namespace, name }, { clusterQueue });
}

/** A ClusterQueue and a LocalQueue of one name. */
export function queues(name: string, options: QueueOptions & { namespace?: string } = {}): Manifest[] {
  return [clusterQueue(name, options), localQueue(name, options)];
}

export function priorityClass(name: string, value: number, preemptionPolicy?: 'Never'): Manifest {
  return { ...manifest(PRIORITY_CLASSES, { name }), value, preemptionPolicy };
}

export const PLACEHOLDER_NAMESPACE = 'usher-placeholders';

export function placeholderNamespace(name = PLACEHOLDER_NAMESPACE): Manifest {
  return manifest(kinds.NAMESPACES, { name, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } });
}

export function placeholderPriorityClass(name = 'usher-placeholder'): Manifest {
  return priorityClass(name, -5, 'Never');
}

/** What the install creates for placeholders. */
export function placeholderSetup(): Manifest[] {
  return [
    placeholderNamespace(),
    placeholderPriorityClass(),
    priorityClass('usher-placeholder-preempting', -5),
    priorityClass('usher-placeholder-ahead', -4),
  ];
}

export const QUEUE_LABEL = 'kueue.x-k8s.io/queue-name';
/** The label that names a node's pool. */
export const POOL = 'pool';
/** Annotations for the kubelet stand-in: how long a node takes to boot, and a pod to succeed. */
export const BOOT_MS = 'sandbox.kueue-usher.dev/boot-ms';
export const RUN_MS = 'sandbox.kueue-usher.dev/run-ms';
/** A node's annotation, which the kubelet stand-in reads for each pod that it has yet to start. */
export const FAULT = 'sandbox.kueue-usher.dev/fault';
/** It rejects every pod that asks for a device; it accepts pods and can pull no image; or it never answers. */
export type Fault = 'DevicePluginDown' | 'RegistryDown' | 'Silent';

export interface JobOptions extends Pick<WorkloadOptions, 'namespace' | 'queue' | 'annotations'> {
  readonly pods?: number;
  /** Of each pod. By default one GPU, which fills a node of a default pool. */
  readonly resources?: Strings;
  readonly spec?: Partial<V1PodSpec>;
  /** By default its pods run for ever. */
  readonly runMs?: number;
  readonly podAnnotations?: Strings;
  readonly podLabels?: Strings;
}

/** A suspended Job in a queue, whose pods all run at once. */
export function job(name: string, options: JobOptions = {}): Manifest {
  const { namespace = 'default', queue = 'default', annotations, pods = 1, resources, spec, runMs } = options;
  const metadata = {
    labels: options.podLabels,
    annotations: { ...options.podAnnotations, ...(runMs !== undefined && { [RUN_MS]: String(runMs) }) },
  };
  const template = { metadata, ...podSet('main', pods, resources, spec).template };
  return manifest(
    JOBS,
    { namespace, name, annotations, labels: { [QUEUE_LABEL]: queue } },
    { suspend: true, parallelism: pods, completions: pods, template },
  );
}

export interface Pool {
  readonly name: string;
  /** Beside `pool: <name>`. */
  readonly labels?: Strings;
  readonly taints?: readonly V1Taint[];
  /** Of each node. By default 8 CPUs, 32 GiB and one GPU. */
  readonly resources?: Strings;
  /** The most nodes that it can have. */
  readonly max?: number;
  /** Infinity is a cloud that takes the order and delivers nothing. */
  readonly bootMs?: number;
  readonly fault?: Fault;
  /** Its nodes are Ready before they show any device. `setDevices` ends the wait. */
  readonly lateDevices?: boolean;
  /** It makes no node for a younger pod. cluster-autoscaler waits 2 s, and Karpenter at least 1 s. By default 0. */
  readonly ignoresPodsForMs?: number;
  /** The Event on a pod that it is too full for. By default, cluster-autoscaler's. */
  readonly refusal?: { readonly component: string; readonly reason: string; readonly message: string };
}

export const isDevice = (resource: string): boolean => resource.includes('/');

export function poolLabels({ name, labels }: Pool): Strings {
  return { [POOL]: name, ...labels };
}

export function poolResources({ resources }: Pool): Strings {
  return { cpu: '8', memory: '32Gi', pods: '110', [GPU]: '1', ...resources };
}

/** It is not Ready until the kubelet stand-in has booted it. */
export function node(name: string, pool: Pool): Manifest {
  const labels = { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...poolLabels(pool) };
  const annotations = { [BOOT_MS]: String(pool.bootMs ?? 0), ...(pool.fault && { [FAULT]: pool.fault }) };
  const metadata = { name, labels, annotations };
  const shown = Object.entries(poolResources(pool)).filter(([resource]) => !(pool.lateDevices && isDevice(resource)));
  const capacity = Object.fromEntries(shown);
  return { ...manifest(NODES, metadata, { taints: pool.taints }), status: { capacity, allocatable: capacity } };
}
