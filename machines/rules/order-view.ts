/** An order for machines and its answer, whichever provider took it. */
import type { RetryStrategy, Shaping } from './catalog.ts';
import type { Condition, Strings } from './view.ts';

/** Why a step of a plan gave way. */
export interface Ending {
  readonly reason: string;
  readonly message: string;
}

/** What usher asked for. A webhook may have changed what was stored, and the settings may go missing. */
export interface Terms {
  readonly providers: readonly string[];
  readonly className: string;
  readonly parameters: Strings;
  readonly shaping?: Shaping;
  /** The step's name. */
  readonly name?: string;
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
  /** Present while the provider has work to do on it. Work that asks for machines `grows` it, and needs a turn. */
  readonly upkeep?: { readonly id: string; readonly grows: boolean };
  /** It holds the machines itself, and so ends this long after admission, or when the job's pods are ready. */
  readonly handOverMs?: number;
}
