/** What usher keeps in an annotation on the Workload, because Kueue drops it or no object of ours can hold it. */
import type { Colocation, Ending, Stamp } from './order.ts';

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
export interface StepRecord extends Pick<Stamp, 'evictions' | 'assignment' | 'attempt' | 'step'> {
  readonly previous?: Ending;
  /** When it was first recorded. The writer fills it in. */
  readonly since?: number;
  /** The check has the cause. */
  readonly refused?: boolean;
  readonly skipped?: boolean;
  readonly extendedMs?: number;
  readonly domain?: DomainTry;
  /** The step is over, whatever its order says. With `inDomain`, another domain could still serve. */
  readonly ended?: Ending & { readonly inDomain?: boolean };
}

export interface Progress {
  /** The Workload's count when this was written. After another deactivation it starts afresh. */
  readonly deactivations: number;
  /** The first reservation since the job last had machines. */
  readonly waitingSince?: number;
  /** By check: its failed attempts, which count from the eviction after `evictions`. */
  readonly failures?: Readonly<Record<string, { readonly count: number; readonly evictions: number }>>;
  readonly steps?: Readonly<Record<string, StepRecord>>;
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
  /** Its sender has stopped waiting by then. */
  readonly expiresAt: number;
}
