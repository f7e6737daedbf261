/** What the load and the checker read from objects. It shares no code with usher, which is under test. */
import type { V1PodSpec, V1PodStatus } from '@kubernetes/client-node';
import type { KubeObject } from '../../src/kube/resources.ts';
import type { CheckStatus, RawCondition, Workload } from '../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';

export interface Pod extends KubeObject {
  spec: V1PodSpec;
  status?: V1PodStatus;
}

export interface Plan extends KubeObject {
  spec: { maxInFlight?: number };
  status?: { turns?: { workload: string; evictions?: number }[] };
}

/** One version of one object. `at` is when it was stored, in milliseconds since 1970. */
export type Change = { readonly deleted: boolean; readonly at: number } & (
  | { readonly kind: 'Workload'; readonly object: Workload }
  | { readonly kind: 'ProvisioningRequest'; readonly object: ProvisioningRequest }
  | { readonly kind: 'PodTemplate'; readonly object: KubeObject }
  | { readonly kind: 'Pod'; readonly object: Pod }
  | { readonly kind: 'ProvisioningPlan'; readonly object: Plan }
);

/** A change to one of the objects that make up an order. */
export type OrderChange = Extract<Change, { kind: 'ProvisioningRequest' | 'PodTemplate' | 'Pod' }>;

export function isOrderChange(change: Change): change is OrderChange {
  return change.kind !== 'Workload' && change.kind !== 'ProvisioningPlan';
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

/** Whether it may use its quota. */
export function isLive(workload: Workload): boolean {
  return isTrue(workload, 'QuotaReserved') && !isTrue(workload, 'Evicted') && !isTrue(workload, 'Finished');
}

export function hasFailed(request: ProvisioningRequest): boolean {
  return isTrue(request, 'Failed') || isTrue(request, 'BookingExpired');
}

export function isBound({ metadata, spec, status }: Pod): boolean {
  return (
    Boolean(spec.nodeName) && !metadata.deletionTimestamp && !['Succeeded', 'Failed'].includes(status?.phase ?? '')
  );
}

/** The names of the Workloads that have a turn. */
export function turnsOf(plan?: Plan): string[] {
  return (plan?.status?.turns ?? []).map(({ workload }) => workload.slice(workload.indexOf('/') + 1));
}

/** The reservation that a Workload's turn is for, as a count of evictions. Undefined if it has no turn. */
export function roundOfTurn(plan: Plan | undefined, name: string): number | undefined {
  const turn = plan?.status?.turns?.[turnsOf(plan).indexOf(name)];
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
  return { workload, check, attempt, step, round: evictions };
}

/** A plan belongs to no Workload. */
export function workloadOf(change: Change): string | undefined {
  if (change.kind === 'ProvisioningPlan') return undefined;
  return change.kind === 'Workload' ? change.object.metadata.name : originOf(change.object).workload;
}
