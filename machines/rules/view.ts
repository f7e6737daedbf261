/** What an actor knows: compact views of Kubernetes objects. Times are milliseconds since the epoch. */
import type { Requirement } from './requirements.ts';
import type { Amounts, CheckState, Condition, PodSetUpdate, Strings } from './view/basics.ts';
import type { Catalog, Duration } from './view/catalog.ts';
import type { Colocation, OrderView, Stamp, TemplateView } from './view/order.ts';
import type { Command, Progress, Steering } from './view/progress.ts';

export type * from './view/basics.ts';
export type * from './view/catalog.ts';
export type * from './view/order.ts';
export type * from './view/progress.ts';

export type Lifecycle = 'self' | 'kueue';

export type WorkloadCondition =
  'QuotaReserved' | 'Admitted' | 'Evicted' | 'Requeued' | 'Finished' | 'DeactivationTarget';

export interface CheckView {
  readonly name: string;
  readonly state: CheckState;
  readonly message: string;
  readonly since: number;
  readonly retryCount: number;
  readonly requeueAfterSeconds?: number;
  readonly hasPodSetUpdates: boolean;
  /** The order that its podSetUpdates name. */
  readonly consumes?: string;
  /** It turned Ready on machines that were held for the job, and that can be lost before admission. */
  readonly placed?: boolean;
  /** Its podSetUpdates give the pods of this reservation the label by which usher follows them. */
  readonly followed?: boolean;
  /** Its message is a refusal that the Workload has no record of. */
  readonly showsRefusal?: boolean;
  /** Kueue's reset cannot remove a field that usher applied. */
  readonly ownsPodSetUpdates: boolean;
  readonly ownsRetryCount: boolean;
}

/** What one pod needs, as the API server would create it. */
export interface PodNeeds {
  readonly requests: Amounts;
  /** Those that it requests or limits, and those that Kueue counts for it, such as claimed devices. */
  readonly resources: readonly string[];
  readonly nodeSelector: Strings;
  /** Its required node affinity: a node must meet all of one term. */
  readonly nodeTerms?: readonly (readonly Requirement[])[];
  /** Such as `tcp-8471`. */
  readonly hostPorts?: readonly string[];
  readonly claimsDevices?: boolean;
  /** A digest of all that limits it to some nodes. */
  readonly constraints: string;
}

export interface PodSetView {
  readonly name: string;
  /** The assignment's count, else the spec's. */
  readonly count: number;
  /** Each resource that a container or init container requests or limits. */
  readonly resources: readonly string[];
  /** Absent when the pod set has no assignment. */
  readonly flavors?: readonly string[];
  readonly needs?: PodNeeds;
  /** For a JobSet, the number of Jobs that its pods are divided among. */
  readonly replicas?: number;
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
  /** Absent when there are none. */
  readonly parametersDigest?: string;
  readonly podSets: readonly PodSetView[];
  /** Those that the job itself asks for, by pod affinity or a required topology. */
  readonly colocations?: readonly Colocation[];
  /** On a topology-aware flavor: whether Kueue has picked its nodes, or will once its checks are Ready. */
  readonly topology?: 'assigned' | 'delayed';
  /** `evictions` and `assignment`, a digest of what was assigned, tell one reservation from another. */
  readonly evictions: number;
  readonly assignment: string;
  readonly conditions: Readonly<Partial<Record<WorkloadCondition | 'PodsReady', Condition>>>;
  readonly checks: readonly CheckView[];
  readonly hasRequeueState: boolean;
  readonly requeueAt?: number;
  readonly ownsRequeueAt: boolean;
  readonly ownsDeactivationTarget: boolean;
  readonly priority?: number;
  readonly clusterQueue?: string;
  /** Of the evictions, those for a deactivation. */
  readonly deactivations?: number;
  /** It is a variant under Kueue's ConcurrentAdmission, and Kueue has reactivated it after a rejection. */
  readonly revived?: boolean;
  /** From `usher-max-wait`. A text that is no duration has no milliseconds. */
  readonly maxWait?: Pick<Duration, 'text'> & Partial<Duration>;
  readonly progress?: Progress;
  readonly command?: Command;
  /** What usher has added to its pod sets. `podSets` above shows them without it. */
  readonly steering?: Steering;
  /** Kueue makes it from another Workload, whose pod sets it must keep: a MultiKueue worker's copy, or a variant. */
  readonly isCopy?: boolean;
}

/** For a slice of an elastic job: what the slice before it already has. */
export interface Growth {
  /** By pod set, the pods that run already. */
  readonly running: Readonly<Record<string, number>>;
  /** By check. */
  readonly served: Readonly<
    Record<string, { readonly step?: number; readonly podSetUpdates: readonly PodSetUpdate[] }>
  >;
}

/** A node that some of an order's pods may use. */
export interface Room {
  readonly labels: Strings;
  /** By pod set, how many pods seem to fit beside those that are there. */
  readonly fits: Readonly<Record<string, number>>;
  /** The same, once the node is empty. */
  readonly fitsEmpty?: Readonly<Record<string, number>>;
  /** Another job has a pod or a placeholder on it. */
  readonly used: boolean;
}

/** Where the pods of an admitted job are, if usher follows them. */
export interface Occupancy {
  /** The nodes on which they have a place. None of these is lost. */
  readonly nodes: readonly string[];
  /** The nodes that they have left by failing or ending by themselves. */
  readonly vacated: readonly string[];
  /** Of the nodes that they had, those that are gone, are not Ready, or have been drained. */
  readonly lost: readonly string[];
  /** How many have a node that is not lost, how many lack one, and how many have succeeded. */
  readonly placed: number;
  readonly unplaced: number;
  readonly succeeded: number;
  /** By the index of their pod set, how many run. */
  readonly running: readonly number[];
}

export interface View {
  readonly lifecycle: Lifecycle;
  readonly catalog: Catalog;
  readonly workload: WorkloadView;
  /** Every order of ours under the Workload's name, a predecessor's included. */
  readonly orders: readonly OrderView[];
  readonly templates: readonly TemplateView[];
  /** The checks that have a turn under their plan's `maxInFlight`. */
  readonly turns?: readonly string[];
  /** The turns that it is giving up. An overdue one takes the order with it. */
  readonly revokedTurns?: readonly { readonly check: string; readonly reason: 'Refused' | 'Overdue' }[];
  /** By plan, the names of some Workloads of its own namespace that hold a turn. */
  readonly turnHolders?: ReadonlyMap<string, readonly string[]>;
  readonly growth?: Growth;
  /** This slice of an elastic job has finished, but its pods run on under a later one. */
  readonly podsRunOn?: boolean;
  /** The nodes for an order with this stamp. They are too many to copy into each view. */
  readonly rooms?: (namespace: string, stamp: Stamp) => readonly Room[];
  /** It is evicted because its pods were not ready, and the scheduler had no machine for one of them. */
  readonly podsLackedNodes?: boolean;
  readonly occupancy?: Occupancy;
}

export function isTrue(workload: WorkloadView, type: WorkloadCondition | 'PodsReady'): boolean {
  return workload.conditions[type]?.status === true;
}
