/** Why a wanted write is not being sent. Holds only delay: they never change what is wanted. */
import type { View } from './view.ts';
import type { Write } from './writes.ts';

export interface WriteResult {
  readonly write: Write;
  /** `stale`: the API server is ahead of the view. */
  readonly result: 'done' | 'stale' | 'failed';
  readonly retryAfterMs?: number;
}

export interface Hold {
  readonly key: string;
  readonly result: WriteResult['result'];
  readonly until: number;
  readonly tries: number;
  readonly inputs: string;
}

const VIEW_WAIT_MS = 5_000;
const FIRST_BACKOFF_MS = 250;
const LONGEST_HOLD_MS = 30_000;

/** What must change for a write to be worth sending before its hold is over. */
function inputsOf(write: Write, result: WriteResult['result'], view: View): string {
  if (result === 'done') return '';
  if (result === 'failed') return JSON.stringify(write);
  return [view.workload, ...view.requests].map((object) => object.resourceVersion).join();
}

/** `view` is the one that the writes were planned from. */
export function withResults(holds: readonly Hold[], results: readonly WriteResult[], view: View, now: number): Hold[] {
  const fresh = results.map(({ write, result, retryAfterMs = 0 }): Hold => {
    const earlier = holds.find(
      (hold) => hold.key === write.key && (hold.result === 'failed') === (result === 'failed'),
    );
    const tries = (earlier?.tries ?? 0) + 1;
    const wait = Math.min((result === 'failed' ? FIRST_BACKOFF_MS : VIEW_WAIT_MS) * 2 ** (tries - 1), LONGEST_HOLD_MS);
    return {
      key: write.key,
      result,
      tries,
      until: now + Math.max(wait, retryAfterMs),
      inputs: inputsOf(write, result, view),
    };
  });
  return [...holds.filter((hold) => !fresh.some(({ key }) => key === hold.key)), ...fresh];
}

export function stillHeld(holds: readonly Hold[], writes: readonly Write[], view: View): readonly Hold[] {
  if (holds.length === 0) return holds;
  return holds.filter((hold) =>
    writes.some((write) => write.key === hold.key && inputsOf(write, hold.result, view) === hold.inputs),
  );
}

export function unheld(writes: readonly Write[], holds: readonly Hold[], now: number): Write[] {
  return writes.filter((write) => !holds.some((hold) => hold.key === write.key && hold.until > now));
}
