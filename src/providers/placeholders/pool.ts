/** A pool, as the pure rules for competing gangs see it: nodes, and the gangs that could use them. */
import type { Rank } from '../../../machines/rules/plans/ranking.ts';
import type { Amounts } from '../../../machines/rules/view.ts';

/** Where a pod may run, and what it takes there. Pods that are alike share one. */
export interface Fit {
  readonly takes: Amounts;
  readonly nodes: ReadonlySet<string>;
  /** It shares no node with another such pod of its gang. */
  readonly isApart: boolean;
}

/** A node that is open to pods, or is about to be. */
export interface Machine {
  readonly name: string;
  readonly createdAt: number;
  readonly allocatable: Amounts;
  readonly isOpen: boolean;
  /** Those of its devices whose drivers are still installing. */
  readonly awaited: readonly string[];
  /** It has just opened or lost a pod, so the scheduler may not have seen its room yet. */
  readonly isFresh: boolean;
  /** It has done neither for long, so room on it that the scheduler does not use is taken by a pod that usher cannot see. */
  readonly isQuiet: boolean;
  /** The jobs' own pods. `job` is `namespace/name`, if it is known. */
  readonly running: readonly { readonly takes: Amounts; readonly job?: string }[];
}

/** One of a gang's placeholders, whether or not it exists now. */
export interface Member {
  readonly name: string;
  readonly fit: Fit;
  readonly exists: boolean;
  readonly node?: string;
  readonly boundAt?: number;
  /** It was made for this one node. No other placeholder can preempt it there. */
  readonly pinnedTo?: string;
  /** The scheduler has found no room for it. */
  readonly isRefused: boolean;
}

export interface Contender {
  readonly id: string;
  /** Its `workload` is the job's name. */
  readonly rank: Rank;
  readonly members: readonly Member[];
  /** When it turned Ready. From then on it yields to nobody. -Infinity for one that is being deleted. */
  readonly settledAt?: number;
  /** A placeholder that it pins to a node preempts those of other gangs there. */
  readonly canPreempt: boolean;
  /** For how many placeholders an autoscaler has said that nodes will come, and when it first did. */
  readonly promise?: { readonly count: number; readonly since: number };
  /** The nodes that have turned it away lately. */
  readonly shunned: ReadonlySet<string>;
  /** Since when its job's pods, which cannot preempt, have been waiting to take its placeholders' room. */
  readonly vacatesSince?: number;
}

export interface Pool {
  readonly machines: readonly Machine[];
  readonly gangs: readonly Contender[];
  readonly now: number;
}

/** What the competition means for one gang that is not yet Ready. Its sets and maps hold members' names. */
export interface Standing {
  /** The pool's nodes, with those on their way, would hold it once they are empty. */
  readonly canComplete: boolean;
  /** A node is on its way for a placeholder that has none. */
  readonly awaitsNodes: boolean;
  /** Since when nodes have been on their way for it, with none of its pool coming up. */
  readonly bootingSince?: number;
  /** The placeholders that must be made for one node, which the scheduler would not give them by itself. */
  readonly pins: ReadonlyMap<string, string>;
  /** Bound placeholders that do not count, since their room is another's. */
  readonly yields: ReadonlySet<string>;
  /** Of those, the ones that nothing will preempt, so that their own gang must delete them. */
  readonly leaves: ReadonlySet<string>;
  /** It may have no placeholder without a node, since that would take room that is being cleared for another. */
  readonly isWithheld: boolean;
  /** `namespace/name` of the job that has, or will first get, the room that it lacks. */
  readonly waitsFor?: string;
  /** When the same pool would give another standing. */
  readonly lapsesAt?: number;
}

export const NO_NAMES: ReadonlySet<string> = new Set();
export const NO_PINS: ReadonlyMap<string, string> = new Map();
export const UNCONTESTED: Standing = {
  canComplete: true,
  awaitsNodes: false,
  pins: NO_PINS,
  yields: NO_NAMES,
  leaves: NO_NAMES,
  isWithheld: false,
};
