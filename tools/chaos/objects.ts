/** What the load and the checker read from objects. It shares no code with usher, which is under test. */
import type { V1PodSpec, V1PodStatus } from '@kubernetes/client-node';
import type { KubeObject } from '../../src/kube/resources.ts';
import type { CheckStatus, RawCondition, Workload } from '../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { ZONE, type Size } from './pools.ts';

export interface Pod extends KubeObject {
  spec: V1PodSpec;
  status?: V1PodStatus;
}

export interface Turn {
  workload: string;
  evictions?: number;
  since?: string;
  step?: number;
  stepSince?: string;
  revokedFor?: string;
}

export interface Plan extends KubeObject {
  spec: { maxInFlight?: number };
  status?: { turns?: Turn[] };
}

/**
 * One version of one object. `at` is when it was stored, in milliseconds since 1970.
 * A `Pod` is a placeholder, and a `Marker` is a pod that keeps a gang away from a bad node.
 */
export type Change = { readonly deleted: boolean; readonly at: number } & (
  | { readonly kind: 'Workload'; readonly object: Workload }
  | { readonly kind: 'ProvisioningRequest'; readonly object: ProvisioningRequest }
  | { readonly kind: 'PodTemplate'; readonly object: KubeObject }
  | { readonly kind: 'Pod'; readonly object: Pod }
  | { readonly kind: 'JobPod'; readonly object: Pod }
  | { readonly kind: 'Marker'; readonly object: Pod }
  | { readonly kind: 'PodDisruptionBudget'; readonly object: KubeObject }
  | { readonly kind: 'ProvisioningPlan'; readonly object: Plan }
);

/** A change to one of the objects that make up an order. */
export type OrderChange = Extract<Change, { kind: 'ProvisioningRequest' | 'PodTemplate' | 'Pod' }>;

export function isOrderChange(change: Change): change is OrderChange {
  return ['ProvisioningRequest', 'PodTemplate', 'Pod'].includes(change.kind);
}

export type PodChange = Extract<Change, { kind: 'Pod' | 'JobPod' }>;

const ORDER_LABEL = 'kueue-usher.dev/order';
const JOB_LABEL = 'batch.kubernetes.io/job-name';

export function kindOfPod({ metadata: { labels = {} } }: KubeObject): Change['kind'] {
  if ('kueue-usher.dev/marks' in labels) return 'Marker';
  return ORDER_LABEL in labels ? 'Pod' : 'JobPod';
}

/** A real Job is named `train-NUMBER`. */
export const JOB_PREFIX = 'train-';

export function isJob(name: string): boolean {
  return name.startsWith(JOB_PREFIX);
}

/** A Job's Workload goes by the Job's name, to which Kueue adds a prefix and a hash. */
export function nameOf(workload: string): string {
  return /^job-(\w+-\d+)/.exec(workload)?.[1] ?? workload;
}

type WithConditions = { status?: { conditions?: RawCondition[] } };

export function conditionOf(object: WithConditions, type: string): RawCondition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function isTrue(object: WithConditions, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}

export function transitionTime(object: WithConditions, type: string): number {
  return Date.parse(conditionOf(object, type)?.lastTransitionTime ?? '');
}

export function checksOf(workload?: Workload): CheckStatus[] {
  return workload?.status?.admissionChecks ?? [];
}

export function checkIn(workload: Workload | undefined, name: string): CheckStatus | undefined {
  return checksOf(workload).find((check) => check.name === name);
}

export function evictionsOf({ status }: Workload): number {
  return (status?.schedulingStats?.evictions ?? []).reduce((sum, { count }) => sum + count, 0);
}

export function priorityOf({ spec }: Workload): number {
  return (spec as { priority?: number } | undefined)?.priority ?? 0;
}

export function podCountOf({ spec }: Workload): number {
  return (spec?.podSets ?? []).reduce((sum, { count }) => sum + count, 0);
}

export function sizeOf(spec?: V1PodSpec): Size {
  const { cpu = 0, 'nvidia.com/gpu': gpus = 0 } = spec?.containers[0]?.resources?.requests ?? {};
  return { gpus: Number(gpus), cpus: Number(cpu) };
}

/** Each Workload of the load has one pod set. */
export function podSizeOf({ spec }: Workload): Size {
  return sizeOf(spec?.podSets?.[0]?.template.spec);
}

export function zoneOf(selecting?: { nodeSelector?: Readonly<Record<string, string>> }): string | undefined {
  return selecting?.nodeSelector?.[ZONE];
}

/** The zone that a check's order is to be in, as its Workload stores it. */
export function storedZoneOf(workload: Workload | undefined, check: string): string | undefined {
  const { steps } = JSON.parse(workload?.metadata.annotations?.['kueue-usher.dev/progress'] ?? '{}') as {
    steps?: Record<string, { domain?: { colocations: { values: string[] }[] } }>;
  };
  return steps?.[check]?.domain?.colocations[0]?.values[0];
}

/** The step whose order a check's message says was refused, if it says so. */
export function refusedStepIn({ message }: CheckStatus): number | undefined {
  const refusal = /Error creating \w+ "[^"]*?(?:-step(\d+))?"/.exec(message);
  return refusal ? Number(refusal[1] ?? 1) : undefined;
}

/** Whether it may use its quota. */
export function isLive(workload: Workload): boolean {
  return isTrue(workload, 'QuotaReserved') && !isTrue(workload, 'Evicted') && !isTrue(workload, 'Finished');
}

export function hasFailed(request: ProvisioningRequest): boolean {
  return isTrue(request, 'Failed') || isTrue(request, 'BookingExpired');
}

export function hasEnded({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Whether a kubelet has accepted it, and it still holds its node. */
export function holdsNode(pod: Pod): boolean {
  return Boolean(pod.spec.nodeName && pod.status?.startTime) && !pod.metadata.deletionTimestamp && !hasEnded(pod);
}

export function wasPreempted({ status }: Pod): boolean {
  return status?.conditions?.some(({ reason }) => reason === 'PreemptionByScheduler') ?? false;
}

/** The node that a placeholder is pinned to, to take it from another gang. */
export function takenNodeOf({ spec }: Pod): string | undefined {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return terms?.[0]?.matchFields?.find(({ operator }) => operator === 'In')?.values?.[0];
}

/** The names of the Workloads that have a turn. */
export function turnsOf(plan?: Plan): string[] {
  return (plan?.status?.turns ?? []).map(({ workload }) => workload.slice(workload.indexOf('/') + 1));
}

export function turnOf(plan: Plan | undefined, name: string): Turn | undefined {
  return plan?.status?.turns?.[turnsOf(plan).indexOf(name)];
}

/** The reservation that a Workload's turn is for, as a count of evictions. Undefined if it has no turn. */
export function roundOfTurn(plan: Plan | undefined, name: string): number | undefined {
  const turn = turnOf(plan, name);
  return turn && (turn.evictions ?? 0);
}

/** What a request, a template or a placeholder was made for. */
export interface Origin {
  readonly workload: string;
  readonly check: string;
  readonly attempt: number;
  readonly step: number;
  /** The reservation that its maker had in mind, as a count of evictions. */
  readonly round: number;
}

export function originOf({ metadata }: KubeObject): Origin {
  const stamp = JSON.parse(metadata.annotations?.['kueue-usher.dev/stamp'] ?? '{}') as Partial<Origin> & {
    evictions?: number;
  };
  const { workload = '', check = '', attempt = NaN, step = NaN, evictions = NaN } = stamp;
  return { workload: nameOf(workload), check, attempt, step, round: evictions };
}

/** A plan belongs to no Workload. */
export function workloadOf({ kind, object }: Change): string | undefined {
  const { name, labels } = object.metadata;
  if (kind === 'ProvisioningPlan') return undefined;
  if (kind === 'Workload') return nameOf(name);
  if (kind === 'JobPod') return labels?.[JOB_LABEL];
  // An order's name is its Workload's, with a hash.
  if (kind === 'PodDisruptionBudget') return nameOf(labels?.[ORDER_LABEL]?.replace(/-\w+$/, '') ?? '');
  return originOf(object).workload;
}
