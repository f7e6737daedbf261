/** Why a wanted write is not being sent yet. A deferral only delays: it never changes what is wanted. */
import { ordersOf } from './request-view.ts';
import type { View } from './view.ts';
import type { Write } from './writes.ts';

export interface WriteResult {
  readonly write: Write;
  /** `stale`: the API server is ahead of the view. */
  readonly result: 'done' | 'stale' | 'failed';
  readonly retryAfterMs?: number;
}

export interface Deferral {
  readonly key: string;
  readonly result: WriteResult['result'];
  readonly until: number;
  readonly tries: number;
  readonly inputs: string;
}

const VIEW_WAIT_MS = 5_000;
const FIRST_BACKOFF_MS = 250;
const LONGEST_DEFERRAL_MS = 30_000;

/** What must change for a write to be worth sending before its deferral is over. */
function inputsOf(write: Write, result: WriteResult['result'], view: View): string {
  if (result === 'done') return '';
  if (result === 'failed') return JSON.stringify(write);
  return [view.workload, ...ordersOf(view)].map((object) => object.resourceVersion).join();
}

/** `view` is the one that the writes were planned from. */
export function withResults(
  deferrals: readonly Deferral[],
  results: readonly WriteResult[],
  view: View,
  now: number,
): Deferral[] {
  const fresh = results.map(({ write, result, retryAfterMs = 0 }): Deferral => {
    const failed = result === 'failed';
    const earlier = deferrals.find((each) => each.key === write.key && (each.result === 'failed') === failed);
    const tries = (earlier?.tries ?? 0) + 1;
    const wait = Math.min((failed ? FIRST_BACKOFF_MS : VIEW_WAIT_MS) * 2 ** (tries - 1), LONGEST_DEFERRAL_MS);
    const until = now + Math.max(wait, retryAfterMs);
    return { key: write.key, result, tries, until, inputs: inputsOf(write, result, view) };
  });
  return [...deferrals.filter((each) => !fresh.some(({ key }) => key === each.key)), ...fresh];
}

export function stillDeferred(
  deferrals: readonly Deferral[],
  writes: readonly Write[],
  view: View,
): readonly Deferral[] {
  if (deferrals.length === 0) return deferrals;
  return deferrals.filter(({ key, result, inputs }) =>
    writes.some((write) => write.key === key && inputsOf(write, result, view) === inputs),
  );
}

/** A write to the Workload that was not refused has used up the resourceVersion for every other, too. */
function applies({ key, result }: Deferral, write: Write): boolean {
  return key === write.key || (result !== 'failed' && key.startsWith('workload/') && write.key.startsWith('workload/'));
}

export function undeferred(writes: readonly Write[], deferrals: readonly Deferral[], now: number): Write[] {
  return writes.filter((write) => !deferrals.some((deferral) => deferral.until > now && applies(deferral, write)));
}
