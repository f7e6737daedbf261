/** How a write has ended, and what an actor remembers of that. None of it is stored, so a fresh actor finds it out again. */
import type { Write } from './writes.ts';

/** Why a creation was not made. The message can quote a pod's environment, so it goes only to the check. */
export interface Refusal {
  readonly message: string;
  /** What waiting cannot get past: this step, its present domain, or the namespace, which is being deleted. */
  readonly rulesOut?: 'step' | 'domain' | 'namespace';
}

export interface WriteResult {
  readonly write: Write;
  /** `stale`: the API server is ahead of the view. */
  readonly result: 'done' | 'stale' | 'failed';
  /** The pause that the API server has asked for. */
  readonly retryAfterMs?: number;
  readonly refusal?: Refusal;
  /** The name of the order that it has created or mended. */
  readonly ordered?: string;
}

/** A write that is still wanted, and is not sent again before `until`. */
export interface Deferral extends Pick<WriteResult, 'result' | 'refusal'> {
  readonly key: string;
  readonly until: number;
  readonly tries: number;
  readonly inputs: string;
}

/** How often in a row one order has been created or mended, and when last. */
export interface Repeat {
  readonly key: string;
  readonly order: string;
  readonly count: number;
  readonly at: number;
}

export interface Memory {
  readonly deferrals: readonly Deferral[];
  readonly repeats: readonly Repeat[];
}

export const NO_MEMORY: Memory = { deferrals: [], repeats: [] };
