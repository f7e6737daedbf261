/** The output of `usher explain -o json`, which the console shows too. Times are RFC 3339. Fields may be added. */
import type { CheckState, Ending } from '../../../machines/rules/view.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import type { Permission } from '../../kube/permissions.ts';
import type { TotalWait } from './wait.ts';

export interface RequestReport {
  readonly name: string;
  readonly className: string;
  readonly createdAt: string;
  /** The autoscaler's last word. Absent while it has said nothing. */
  readonly condition?: {
    readonly type: string;
    readonly status: boolean;
    readonly reason: string;
    readonly message: string;
    readonly since: string;
  };
}

export interface OrderReport {
  readonly provider: string;
  readonly kind: string;
  readonly name: string;
  readonly createdAt: string;
  /** The step that it is for. In a fallback, that is not the plan's present one. */
  readonly step: number;
  /** How far it has come, or the autoscaler's words. */
  readonly progress: string;
}

/** One domain of a step, which jobs like this one try last or not at all until then. */
export interface CoolingDomain {
  readonly domain: string;
  readonly until: string;
  readonly reason: string;
}

export interface PlanReport {
  readonly name: string;
  /** Counted from 1. */
  readonly step: number;
  readonly stepName?: string;
  /** The flavor that the step names. */
  readonly flavor?: string;
  /** The step's nodeSelector, as `label=value`. */
  readonly pool?: string;
  /** The domain that the step tries, as `label=value`, or `any one LABEL` while the autoscaler chooses. */
  readonly domain?: string;
  /** Those that it has left in this pass through its domains. */
  readonly triedDomains?: readonly string[];
  readonly coolingDomains?: readonly CoolingDomain[];
  /** Counted from 1, while it waits for a turn. Absent where the other namespaces cannot be read. */
  readonly placeInLine?: number;
  readonly steps: readonly { readonly config: string; readonly name?: string; readonly timeout?: string }[];
  /** When this step times out. */
  readonly deadline?: string;
  /** Why the step before it ended. */
  readonly previous?: Ending;
}

/** The gang that comes before it for nodes, or the jobs that hold its plan's turns. */
export interface WaitsFor {
  readonly count: number;
  /** The first few that the reader may know of, as `namespace/name`. */
  readonly workloads: readonly string[];
}

export interface CheckReport {
  readonly name: string;
  /** Whether usher answers it. Absent when that cannot be read, and nothing else shows it. */
  readonly ours?: boolean;
  readonly state: CheckState;
  readonly message: string;
  readonly since: string;
  readonly attempt?: number;
  readonly attempts?: number;
  /** What keeps usher from ordering. */
  readonly problem?: string;
  readonly plan?: PlanReport;
  readonly waitsFor?: WaitsFor;
  /** The step's first order, and the one whose answer counts now. */
  readonly request?: RequestReport;
  readonly order?: OrderReport;
}

export interface Summary extends TotalWait {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly owners: readonly string[];
  readonly queue?: string;
  readonly createdAt: string;
  readonly state: LifecycleState;
  /** Absent where Kubernetes keeps no time, as for a change of `spec.active`. */
  readonly since?: string;
  readonly checks: readonly CheckReport[];
}

export interface Advice {
  readonly text: string;
  readonly command?: string;
  /** The right that the command takes, and the advice for a reader without it. `usher explain` prints neither. */
  readonly needs?: Permission;
  readonly otherwise?: Advice;
}

export interface Story {
  readonly why: string;
  readonly next: { readonly what: string; readonly at?: string };
  readonly advice: readonly Advice[];
}

/** An admitted job's own pods, less those that have ended. */
export interface PodsReport {
  readonly found: number;
  readonly ready: number;
  readonly withoutNode: number;
  /** Why the scheduler has given one of those no node. */
  readonly scheduler?: string;
  /** Of the nodes that they have had, those that something has happened to. Absent if nodes cannot be read. */
  readonly troubledNodes?: readonly { readonly name: string; readonly trouble: string }[];
}

/** How long recent jobs of the same queue waited for machines. */
export interface UsualWait {
  /** Those that got machines, and those that ended without. */
  readonly jobs: number;
  readonly failed: number;
  /** Present when all of them were of this size, as this job is. */
  readonly accelerators?: number;
  readonly medianSeconds: number;
  readonly p95Seconds: number;
}

export interface Explanation extends Summary, Story {
  readonly pods?: PodsReport;
  readonly usualWait?: UsualWait;
  /** The kinds that the caller may not read, and that would have told more. */
  readonly unread?: readonly string[];
  /** The message of its latest eviction, which for a retry holds the failure. */
  readonly lastEviction?: string;
}
