/** What the console's page reads. It ships with its server, so none of this is a promise to others. */
import type { LifecycleState } from '../../machines/workload/names.ts';
import type { Explanation, Summary } from '../commands/explain/explanation.ts';

export const PAGE_SIZE = 100;
export const MOST_ROWS = 500;
/** A filter beside the states: every Workload whose wait still grows. */
export const STILL_WAITING = 'waiting';

export interface WorkerCard {
  readonly id: string;
  readonly state: string;
  readonly owned: readonly number[];
  readonly actors: number;
}

export type Row = Pick<Summary, 'state' | 'since' | 'waitSeconds' | 'waiting'> & {
  readonly key: string;
  /** Its owner, attempt, step and domain. */
  readonly notes: readonly string[];
};

export interface Overview {
  readonly now: number;
  readonly demo: boolean;
  /** Why what is shown may be behind. */
  readonly warning?: string;
  readonly shards: number;
  readonly workers: readonly WorkerCard[];
  /** Of the Workloads that match the search, whatever the state filter. */
  readonly counts: Partial<Record<LifecycleState, number>>;
  readonly waiting: number;
  readonly matched: number;
  /** Counted from 1, and never past the last. */
  readonly page: number;
  readonly rows: readonly Row[];
}

export interface Detail {
  readonly now: number;
  readonly explanation: Explanation;
  readonly shard?: number;
  readonly worker?: string;
}

/** The most Workloads that are named in one list of a plan. */
export const MOST_NAMED = 10;

export interface PlanJob {
  readonly key: string;
  readonly since: string;
  readonly note: string;
}

export interface Several {
  readonly count: number;
  readonly first: readonly PlanJob[];
}

export interface StepCard {
  readonly name: string;
  readonly providers: readonly string[];
  readonly pool?: string;
  /** Its `sameDomain`, in words. */
  readonly domains?: string;
  readonly timeout?: string;
  readonly warning?: string;
  /** The oldest first. */
  readonly open: Several;
  readonly coolDowns: readonly {
    readonly until: string;
    readonly reason: string;
    /** Absent when the whole step cools down. */
    readonly domain?: string;
    /** The size of the job that failed. */
    readonly pods: number;
    readonly beingTried: boolean;
  }[];
}

export interface PlanCard {
  readonly name: string;
  readonly problem?: string;
  readonly maxInFlight?: number;
  readonly steps: readonly StepCard[];
  /** The next to get a turn first. */
  readonly line: Several;
}

export interface Plans {
  readonly now: number;
  readonly plans: readonly PlanCard[];
}

/** Follows an actor's last message to the inspector. */
export interface StreamEnd {
  readonly type: 'usher.ended';
  readonly name: string;
  /** Otherwise another worker may take it over. */
  readonly isDeleted: boolean;
}
