/** Costly work that many callers ask for at once. */
import { setTimeout as sleep } from 'node:timers/promises';

/** After work that took 1 ms, nothing more is started for this many. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 1_000;

export function restAfter(startedAt: number): number {
  return Math.min(REST_FACTOR * (performance.now() - startedAt), LONGEST_REST_MS);
}

/** Callers who come while `work` runs or rests share its next run, so each gets a result made after it asked. */
export function sharedRuns<T>(work: () => Promise<T>, restMs = restAfter): () => Promise<T> {
  let rested: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  const run = (): Promise<T> => {
    next = undefined;
    const startedAt = performance.now();
    const result = work();
    const rest = (): Promise<void> => sleep(restMs(startedAt));
    rested = result.then(rest, rest);
    return result;
  };
  return () => (next ??= rested.then(run));
}
