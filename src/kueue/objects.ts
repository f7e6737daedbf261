/** The fields of Kueue's objects that usher reads. Objects carry more, and keep it. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import type { PlanCoolDown, StoredTurns } from '../../machines/rules/plans/status.ts';
import type {
  CheckState,
  Shaping,
  FailureRule,
  MergePolicy,
  RetryStrategy,
  Strings,
  Toleration,
} from '../../machines/rules/view.ts';
import type { PodSetUpdate } from '../../machines/rules/view.ts';
import type { KubeObject } from '../kube/resources.ts';

export const DEFAULT_CONTROLLER_NAME = 'kueue-usher/provisioning-request';
export const BUILT_IN_CONTROLLER_NAME = 'kueue.x-k8s.io/provisioning-request';

export interface RawCondition {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: string;
  message: string;
  lastTransitionTime: string;
  observedGeneration?: number;
}

export interface PodSet {
  name: string;
  count: number;
  template: V1PodTemplateSpec;
  topologyRequest?: TopologyRequest;
}

export interface TopologyRequest {
  required?: string;
  preferred?: string;
  unconstrained?: boolean;
  /** For a JobSet, how many Jobs the pods are divided among. */
  subGroupCount?: number;
  /** Pod sets with one name here share their required domain. */
  podSetGroupName?: string;
  podSetSliceRequiredTopology?: string;
  podSetSliceSize?: number;
}

export interface PodSetAssignment {
  name: string;
  count?: number;
  flavors?: Strings;
  resourceUsage?: Strings;
  topologyAssignment?: object;
  delayedTopologyRequest?: string;
}

export interface CheckStatus {
  name: string;
  state: CheckState;
  message: string;
  lastTransitionTime: string;
  retryCount?: number;
  requeueAfterSeconds?: number;
  podSetUpdates?: readonly PodSetUpdate[];
}

export interface EvictionCount {
  reason: string;
  underlyingCause: string;
  count: number;
}

export interface PreemptionGate {
  name: string;
  position: 'Open' | 'Closed';
  lastTransitionTime: string;
}

export interface WorkloadStatus {
  conditions?: RawCondition[];
  admission?: { clusterQueue: string; podSetAssignments: PodSetAssignment[] };
  admissionChecks?: CheckStatus[];
  requeueState?: { count?: number; requeueAt?: string };
  accumulatedPastExecutionTimeSeconds?: number;
  schedulingStats?: { evictions?: EvictionCount[] };
  unhealthyNodes?: { name: string }[];
  clusterName?: string;
  nominatedClusterNames?: string[];
  preemptionGates?: PreemptionGate[];
}

export interface Workload extends KubeObject {
  spec?: { active?: boolean; queueName?: string; priority?: number; podSets?: PodSet[] };
  status?: WorkloadStatus;
}

export interface AdmissionCheck extends KubeObject {
  spec?: { controllerName: string; parameters?: { apiGroup: string; kind: string; name: string } };
  status?: { conditions?: RawCondition[] };
}

export interface ProvisioningRequestConfig extends KubeObject {
  spec?: {
    provisioningClassName: string;
    parameters?: Strings;
    managedResources?: string[];
    podSetMergePolicy?: MergePolicy;
    podSetUpdates?: { nodeSelector?: { key: string; valueFromProvisioningClassDetail: string }[] };
    retryStrategy?: Partial<RetryStrategy>;
  };
}

export interface PlanStep extends Shaping {
  name?: string;
  provider?: string;
  config?: string;
  readyWhen?: 'Provisioned' | 'Placed';
  timeout?: string;
  coolDown?: string;
  flavor?: string;
  recoverWithin?: string;
  maxInterruptions?: number;
  price?: number;
}

export interface PlanStatus extends StoredTurns {
  conditions?: RawCondition[];
  openOrders?: number;
  inLine?: number;
  coolingDown?: string;
  coolDowns?: PlanCoolDown[];
}

export interface ProvisioningPlan extends KubeObject {
  spec: {
    steps: PlanStep[];
    onFailure?: FailureRule[];
    managedResources?: string[];
    retryStrategy?: Partial<RetryStrategy>;
    maxInFlight?: number;
  };
  status?: PlanStatus;
}

export interface ResourceFlavor extends KubeObject {
  spec?: { nodeLabels?: Strings; tolerations?: Toleration[]; topologyName?: string };
}

export interface Topology extends KubeObject {
  spec?: { levels?: { nodeLabel: string }[] };
}

export interface ClusterQueue extends KubeObject {
  spec?: {
    admissionChecksStrategy?: { admissionChecks?: { name: string; onFlavors?: string[] }[] };
    resourceGroups?: { coveredResources: string[]; flavors: { name: string }[] }[];
  };
}

export interface LocalQueue extends KubeObject {
  spec?: { clusterQueue?: string };
}

export function conditionOf(
  object: { status?: { conditions?: RawCondition[] } },
  type: string,
): RawCondition | undefined {
  return object.status?.conditions?.find((condition) => condition.type === type);
}

export function isConditionTrue(object: { status?: { conditions?: RawCondition[] } }, type: string): boolean {
  return conditionOf(object, type)?.status === 'True';
}
