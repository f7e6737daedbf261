/** Why a wanted write is not being sent yet. A deferral only delays: it never changes what is wanted. */
import { pauseAfter } from './backoff.ts';
import { refusedMs } from './refusals.ts';
import type { Deferral, WriteResult } from './results.ts';
import type { View } from './view.ts';
import type { Write } from './writes.ts';

const LONGEST_MS = 30_000;
const AFTER_FAILURE = { first: 250, longest: LONGEST_MS };
const AWAITING_VIEW = { first: 5_000, longest: LONGEST_MS };
const CLOSED_NAMESPACE_MS = 300_000;

/** Workloads that are refused together must not try again together, when there is room for only some. */
function spreadMs({ write, refusal }: WriteResult, view: View, tries: number, now: number): number {
  if (!refusal || write.kind !== 'create') return 0;
  if (refusal.rulesOut === 'namespace') return CLOSED_NAMESPACE_MS;
  const lot = [...`${tries}${view.workload.uid}`].reduce((sum, each) => (sum * 31 + each.charCodeAt(0)) % 1_009, 0);
  return (lot / 1_009) * Math.min(2 * (refusedMs(view, write.stamp, now) ?? 0) + 500, LONGEST_MS);
}

/** What must change for a write to be worth sending before its deferral is over. */
function inputsOf(write: Write, result: WriteResult['result'], view: View): string {
  if (result === 'done') return '';
  if (result === 'failed') return JSON.stringify(write);
  return [view.workload, ...view.orders].map((object) => object.resourceVersion).join();
}

/** `view` is the one that the writes were planned from. */
export function withResults(
  deferrals: readonly Deferral[],
  results: readonly WriteResult[],
  view: View,
  now: number,
): Deferral[] {
  const fresh = results.map((each): Deferral => {
    const { write, result, refusal, retryAfterMs = 0 } = each;
    const failed = result === 'failed';
    const earlier = deferrals.find((other) => other.key === write.key && (other.result === 'failed') === failed);
    const tries = (earlier?.tries ?? 0) + 1;
    const pause = pauseAfter(tries, failed ? AFTER_FAILURE : AWAITING_VIEW);
    const until = now + Math.max(pause, retryAfterMs, spreadMs(each, view, tries, now));
    return { key: write.key, result, refusal, tries, until, inputs: inputsOf(write, result, view) };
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
