/** What the console's page reads. It ships with its server, so none of this is a promise to others. */
import type { LifecycleState } from '../../../machines/rules/places.ts';
import type { Explanation, Summary } from '../explain/explanation.ts';
import type { TotalWait } from '../explain/wait.ts';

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

export type Row = Pick<Summary, 'state' | 'since'> &
  TotalWait & {
    readonly key: string;
    /** Its owner, attempt and step. */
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
