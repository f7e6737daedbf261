/** What usher keeps in an annotation on the Workload, because Kueue drops it or no object of ours can hold it. */
import type { Requirement } from '../requirements.ts';
import type { Colocation, Ending, Stamp, StepNames } from './order.ts';

/** The domains that a step tries now. A domain's name is `label=value`. */
export interface DomainTry {
  readonly colocations: readonly Colocation[];
  /** When it was recorded. The writer fills it in. */
  readonly since?: number;
  /** It was chosen because free nodes seemed to have room. */
  readonly hadRoom: boolean;
  /** How many other domains share the rest of the step's time. */
  readonly remaining: number;
  /** Counts the passes through the domains, from 1. */
  readonly round: number;
  /** The domains that this round has left. */
  readonly left: readonly string[];
  /** A domain, once for each time that it seemed to have room and did not serve. */
  readonly misled: readonly string[];
}

/** What no order can say of a step: it is blocked, it has chosen a domain, or someone on call has stepped in. */
export interface StepRecord extends StepNames, Pick<Stamp, 'evictions' | 'assignment' | 'attempt' | 'step'> {
  readonly previous?: Ending;
  /** When it was first recorded. The writer fills it in. */
  readonly since?: number;
  /** The check has the cause. */
  readonly refused?: boolean;
  readonly skipped?: boolean;
  /** With `skipped`, the step that `usher skip --to` named. */
  readonly skipTo?: number;
  /** The last earlier step of this attempt that was skipped by hand. */
  readonly lastSkipped?: number;
  /** The earlier step whose free nodes the job takes in this one's place, until they have `failed` it. */
  readonly freeNodes?: { readonly step: number; readonly failed?: boolean };
  readonly extendedMs?: number;
  readonly domain?: DomainTry;
  /** The step is over, whatever its order says. With `inDomain`, another domain could still serve. */
  readonly ended?: Ending & { readonly inDomain?: boolean };
}

/** Node affinity on some of a Workload's pod sets, which keeps Kueue from reserving certain flavors for them. */
export interface Steering {
  readonly podSets: readonly string[];
  readonly avoids: readonly Requirement[];
}

/** A move to a step that takes a new reservation. It names the one that it ends, and lasts until the job is admitted. */
export interface Transfer extends StepNames, Pick<Stamp, 'evictions' | 'assignment' | 'attempt' | 'step'> {
  /** Why the step before it ended. */
  readonly previous?: Ending;
  /** Where it goes and why, in words. */
  readonly message: string;
  /** It moves a running job that has lost a node. */
  readonly afterLoss?: boolean;
  readonly steering?: Steering;
  /** The pause for which the steering lasts, from the release of the quota, and its end once that is known. */
  readonly pauseMs: number;
  readonly until?: number;
  /** How often Kueue has reserved a flavor all the same. */
  readonly repeats: number;
}

/** A running job's nodes, once it has lost one or if its step acts on that. Pods and nodes vanish, so a later worker needs this. */
export interface Run extends Pick<Stamp, 'evictions' | 'step'> {
  readonly nodes: readonly string[];
  /** Those that it has lost in this run, and that have not come back. Each is in `losses` once. */
  readonly counted: readonly string[];
  /** How many of its pods have succeeded, and need no node any more. */
  readonly succeeded: number;
  /** The nodes that it has lost since it was last whole, and when the first was recorded. The writer fills that in. */
  readonly lost: readonly string[];
  readonly lostAt?: number;
  /** For each step of the plan, how many nodes the job has lost there in all its runs. */
  readonly losses: readonly number[];
}

export interface Progress {
  /** The Workload's count when this was written. After another deactivation it starts afresh. */
  readonly deactivations: number;
  /** The first reservation since the job last had machines. */
  readonly waitingSince?: number;
  /** By check: its failed attempts, which count from the eviction after `evictions`. */
  readonly failures?: Readonly<Record<string, { readonly count: number; readonly evictions: number }>>;
  readonly steps?: Readonly<Record<string, StepRecord>>;
  readonly transfers?: Readonly<Record<string, Transfer>>;
  /** The checks whose `retryCount` takes in transfers, so that only `failures` counts their attempts. */
  readonly transferred?: readonly string[];
  readonly runs?: Readonly<Record<string, Run>>;
  /** The count of evictions at which a backoff was ended by hand. */
  readonly backoffEnded?: number;
  /** To the last command. */
  readonly reply?: { readonly id: string; readonly done: boolean; readonly message: string };
}

/** From `usher skip`, `usher extend` or `usher retry`. */
export interface Command {
  readonly id: string;
  readonly verb: 'skip' | 'extend' | 'retry';
  /** The time to add, for `extend`. */
  readonly by?: { readonly text: string; readonly milliseconds: number };
  /** A step's name or number, for `skip`. */
  readonly to?: string;
  /** Its sender has stopped waiting by then. */
  readonly expiresAt: number;
}
