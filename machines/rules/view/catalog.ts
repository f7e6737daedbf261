/** The cluster-scoped settings that every actor shares: our checks, their plans, and the flavors. */
import type { Amounts, Strings, Toleration } from './basics.ts';

export interface Duration {
  readonly text: string;
  readonly milliseconds: number;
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
  /** The step carries device claims, so a pod set that has one is ordered whatever it requests. */
  readonly managesClaims?: boolean;
}

/** The pods of an order, or of each of its slices, get nodes with one value of a label. */
export interface SameDomain {
  readonly key: string;
  readonly values?: readonly string[];
  readonly per?: 'Job' | 'Slice';
}

/** How a step changes the pods that it orders. */
export interface Shaping {
  readonly nodeSelector?: Strings;
  readonly tolerations?: readonly Toleration[];
  readonly sameDomain?: SameDomain;
  readonly add?: { readonly resources?: Readonly<Record<string, string | number>> };
  readonly omit?: {
    readonly resources?: readonly string[];
    readonly volumes?: boolean;
    readonly deviceClasses?: readonly string[];
  };
  readonly allow?: { readonly deviceClasses?: readonly string[]; readonly schedulers?: readonly string[] };
  readonly podSets?: 'Largest';
}

/** What one pod set asks of a pool. */
export interface Demand {
  readonly constraints: string;
  readonly count: number;
  readonly requests: Amounts;
}

/** A recent failure at a step, as the plan's status keeps it. */
export interface CoolDown {
  readonly until: number;
  readonly reason: string;
  readonly demand: readonly Demand[];
  /** As `label=value`, when only one domain of the step cools down. */
  readonly domain?: string;
  /** The uid of the one Workload that tries the step again. */
  readonly triedBy?: string;
}

export interface Step {
  /** For a step that names none, one that is made from the plan. */
  readonly config: ConfigView;
  readonly timeout?: Duration;
  readonly name?: string;
  /** Each places its order once the order before it has arrived. */
  readonly providers?: readonly string[];
  /** Present when pods that are placed on the nodes prove them. */
  readonly readyWhen?: 'Placed';
  readonly shaping?: Shaping;
  /** `pool` is a digest of the step, so that a failure counts only while the step stays as it was. */
  readonly coolDown?: Duration & { readonly pool: string; readonly failures: readonly CoolDown[] };
  /** It serves only reservations on this ResourceFlavor. */
  readonly flavor?: string;
  /** How long a running job that has lost a node has to be whole again. */
  readonly recoverWithin?: Duration;
  /** After so many lost nodes, a job's next start passes this step over. */
  readonly maxInterruptions?: number;
  /** Of one accelerator-hour. */
  readonly price?: number;
  /** In one job's view: it is the earlier step `listedAs`, and stands here while the job takes its free nodes. */
  readonly inPlaceOf?: { readonly step: Step; readonly listedAs: number };
  /** What the cluster lacks for this step. The other steps can still serve. */
  readonly warning?: string;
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
  /** The problem is that something cannot be read, so the settings may well be sound. */
  readonly unreadable?: boolean;
  /** The problem is that the cluster does not serve a provider's API. */
  readonly unserved?: boolean;
  readonly maxInFlight?: number;
  /** Since when an order has needed a turn. */
  readonly cappedSince?: number;
  /** A queue requires it only on some flavors, so Kueue drops it, and its retryCount, between attempts. */
  readonly onFlavors?: boolean;
  /** It is the topology marker, which orders nothing, in a cluster where Kueue's own controller does not run. */
  readonly isMarker?: boolean;
}

export interface FlavorView {
  readonly name: string;
  readonly nodeLabels: Strings;
  readonly tolerations: readonly Toleration[];
  readonly topologyAware?: boolean;
  /** The labels of its Topology. Kueue places no pod on a node that lacks one. */
  readonly topologyLevels?: readonly string[];
}

export interface Catalog {
  readonly checks: ReadonlyMap<string, CheckSettings>;
  readonly flavors: ReadonlyMap<string, FlavorView>;
  /** For each ClusterQueue, the flavors of each of its resource groups. Absent while no step names a flavor. */
  readonly queues?: ReadonlyMap<string, readonly (readonly string[])[]>;
  /** The controllerName of each check that is not ours. */
  readonly otherChecks?: ReadonlyMap<string, string>;
}
