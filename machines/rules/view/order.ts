/** An order for machines and its answer, whichever provider took it. */
import type { Condition, Strings } from './basics.ts';
import type { RetryStrategy, Shaping } from './catalog.ts';

/** Why a step of a plan gave way. */
export interface Ending {
  readonly reason: string;
  readonly message: string;
}

/** Pods that must have nodes with one value of a label. They may be in equal slices, which each need one value. */
export interface Colocation {
  readonly key: string;
  readonly podSets: readonly string[];
  /** The domain of each slice. Null leaves the choice to the scheduler and the autoscaler. */
  readonly values: readonly (string | null)[];
  /** No two slices share a domain. */
  readonly exclusive?: boolean;
  /** The values that an open choice may not take. */
  readonly avoids?: readonly string[];
}

/** The name of a step, and those of the steps before it. */
export interface StepNames {
  readonly name?: string;
  readonly earlier?: readonly string[];
}

/** What usher asked for. A webhook may have changed what was stored, and the settings may go missing. */
export interface Terms extends StepNames {
  readonly providers: readonly string[];
  readonly className: string;
  readonly parameters: Strings;
  readonly shaping?: Shaping;
  readonly domains?: readonly Colocation[];
  /** The config's `podSetUpdates.nodeSelector`: for each node label, the order's detail that gives its value. */
  readonly detailLabels?: Strings;
  /** Present on a last step, where a failure ends the attempt. */
  readonly retryStrategy?: RetryStrategy;
  /** By pod set, on a step that cools down. Kueue forgets them at an eviction. */
  readonly flavors?: Readonly<Record<string, readonly string[]>>;
}

/** What an order or template says that it was made for. Its content must bear that out. */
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
  /** Absent on what version 0.1, or Kueue's built-in controller, made. */
  readonly terms?: Terms;
}

export interface ObjectView {
  readonly name: string;
  readonly uid: string;
  readonly deleting: boolean;
  readonly stamp: Stamp;
}

/** The pods that a step orders. It also marks how far the plan has come, in the moment between two orders. */
export interface TemplateView extends ObjectView {
  readonly createdAt?: number;
  /** It no longer describes the pods that the Workload needs. */
  readonly edited?: boolean;
}

export interface Answer extends Ending {
  readonly kind: 'waiting' | 'arrived' | 'failed' | 'revoked';
  readonly since?: number;
  /** Of the pods that it asks for, the share that have a machine, while it waits. */
  readonly placedShare?: number;
  /** Why there has been no capacity so far. A plan's rules match these reasons too. */
  readonly causes?: readonly Ending[];
  /** All its machines are there and it is about to arrive, so a deadline waits until then. */
  readonly dueBy?: number;
  /** The machines that are there have no room for it. */
  readonly lacksRoom?: boolean;
  /** Since when machines have been on their way to its pool, with none coming up. */
  readonly bootingSince?: number;
  /** Once it has arrived, when the newest of its machines was made. */
  readonly newestNodeAt?: number;
  /** It lacks machines, and none is on its way. */
  readonly stalled?: boolean;
  /** As `label=value`: a domain in which it lacks machines. */
  readonly shortIn?: string;
  /** The job that it waits for, as `namespace/name`. The message names only one of the same namespace. */
  readonly waitsFor?: string;
  /** The booking has run out, which matters only while nothing else holds the machines. */
  readonly expired?: Ending & { readonly since: number };
  /** The provider's last word, as it gave it. */
  readonly condition?: Condition & { readonly type: string };
}

export interface OrderView extends ObjectView {
  readonly provider: string;
  /** What users would call it in a sentence. */
  readonly kind: string;
  /** For kubectl, when it is not one object of its kind and name in the Workload's namespace. */
  readonly whereabouts?: string;
  /** Changes whenever the answer does. */
  readonly resourceVersion: string;
  readonly createdAt: number;
  readonly terms: Terms;
  /** The names of the templates that it refers to. */
  readonly templates: readonly string[];
  /** How many pods it asks for with each. With these, the templates must exist unchanged for it to count. */
  readonly counts?: readonly number[];
  readonly answer: Answer;
  /** When its machines came, even if it has failed since. */
  readonly arrivedAt?: number;
  /** What the job's pods must carry to use its machines. */
  readonly annotations: Strings;
  /** Facts about its machines, from which a config can take node labels. */
  readonly details: Strings;
  /** It does not order what the Workload needs, whatever its stamp says. */
  readonly mismatched?: boolean;
  /** Its domains, once its machines show them. */
  readonly domains?: readonly Colocation[];
  /** Present while parts of it are missing. `isBlameless` says that their loss is no sign of a loop. */
  readonly upkeep?: { readonly id: string; readonly grows: boolean; readonly isBlameless?: boolean };
  /** What the provider must do to it that asks for no machine. It comes before any `upkeep`. */
  readonly repair?: { readonly id: string };
  /** It holds the machines itself, and so ends this long after admission, or when the job's pods are ready. */
  readonly handOverMs?: number;
}
