/** What an actor knows: compact views of Kubernetes objects. Times are milliseconds since the epoch. */

export type Lifecycle = 'self' | 'kueue';
export type CheckState = 'Pending' | 'Ready' | 'Retry' | 'Rejected';
export type Strings = Readonly<Record<string, string>>;

export interface Condition {
  readonly status: boolean;
  readonly reason: string;
  readonly message: string;
  readonly since: number;
}

export type WorkloadCondition =
  'QuotaReserved' | 'Admitted' | 'Evicted' | 'Requeued' | 'Finished' | 'DeactivationTarget';
export type RequestCondition = 'Accepted' | 'Provisioned' | 'Failed' | 'BookingExpired' | 'CapacityRevoked';

export interface CheckView {
  readonly name: string;
  readonly state: CheckState;
  readonly message: string;
  readonly since: number;
  readonly retryCount: number;
  readonly requeueAfterSeconds?: number;
  readonly hasPodSetUpdates: boolean;
  /** The request that its podSetUpdates tell the pods to consume. */
  readonly consumes?: string;
  /** Kueue's reset cannot remove a field that usher applied. */
  readonly ownsPodSetUpdates: boolean;
  readonly ownsRetryCount: boolean;
}

export interface PodSetView {
  readonly name: string;
  /** The assignment's count, else the spec's. */
  readonly count: number;
  /** Each resource that a container or init container requests or limits. */
  readonly resources: readonly string[];
  /** Absent when the pod set has no assignment. */
  readonly flavors?: readonly string[];
}

export interface WorkloadView {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly active: boolean;
  readonly deleting: boolean;
  /** From the `provreq.kueue.x-k8s.io/` annotations. */
  readonly parameters: Strings;
  readonly podSets: readonly PodSetView[];
  /** `evictions` and `assignment`, a digest of what was assigned, tell one reservation from another. */
  readonly evictions: number;
  readonly assignment: string;
  readonly conditions: Readonly<Partial<Record<WorkloadCondition, Condition>>>;
  readonly checks: readonly CheckView[];
  readonly hasRequeueState: boolean;
  readonly requeueAt?: number;
  readonly ownsRequeueAt: boolean;
  readonly ownsDeactivationTarget: boolean;
}

/** Why a step of a plan gave way. */
export interface Ending {
  readonly reason: string;
  readonly message: string;
}

/** What a request or template was made for. A name proves nothing; this does. */
export interface Stamp {
  readonly workload: string;
  readonly workloadUid: string;
  readonly check: string;
  readonly evictions: number;
  readonly assignment: string;
  readonly attempt: number;
  /** Counted from 1. */
  readonly step: number;
  readonly podSets: readonly string[];
  readonly previous?: Ending;
}

export interface ObjectView {
  readonly name: string;
  readonly uid: string;
  readonly deleting: boolean;
  readonly stamp: Stamp;
}

export interface RequestView extends ObjectView {
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly className: string;
  readonly parameters: Strings;
  readonly templates: readonly string[];
  readonly conditions: Readonly<Partial<Record<RequestCondition, Condition>>>;
  readonly details: Strings;
}

export interface RetryStrategy {
  readonly backoffLimitCount: number;
  readonly backoffBaseSeconds: number;
  readonly backoffMaxSeconds: number;
}

export type MergePolicy = 'IdenticalPodTemplates' | 'IdenticalWorkloadSchedulingRequirements';

export interface ConfigView {
  readonly name: string;
  readonly className: string;
  readonly parameters: Strings;
  readonly managedResources: readonly string[];
  readonly mergePolicy?: MergePolicy;
  /** Node label to the class detail that supplies its value. */
  readonly nodeSelector: Strings;
  readonly retryStrategy: RetryStrategy;
}

export interface Step {
  readonly config: ConfigView;
  readonly timeout?: { readonly text: string; readonly milliseconds: number };
}

export interface FailureRule {
  readonly reason: string;
  readonly action: 'Retry' | 'Reject' | 'NextStep';
}

/** An AdmissionCheck of ours, resolved. A plain config is one step with no timeout. */
export interface CheckSettings {
  readonly plan?: string;
  /** Empty when there is a `problem`. */
  readonly steps: readonly Step[];
  readonly onFailure: readonly FailureRule[];
  readonly problem?: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
  readonly tolerationSeconds?: number;
}

export interface FlavorView {
  readonly name: string;
  readonly nodeLabels: Strings;
  readonly tolerations: readonly Toleration[];
}

/** The cluster-scoped inputs, shared by every actor. */
export interface Catalog {
  readonly checks: ReadonlyMap<string, CheckSettings>;
  readonly flavors: ReadonlyMap<string, FlavorView>;
}

export interface View {
  readonly lifecycle: Lifecycle;
  readonly catalog: Catalog;
  readonly workload: WorkloadView;
  /** Every object of ours under the Workload's name, a predecessor's included. */
  readonly requests: readonly RequestView[];
  readonly templates: readonly ObjectView[];
}

export function isTrue(workload: WorkloadView, type: WorkloadCondition): boolean {
  return workload.conditions[type]?.status === true;
}
