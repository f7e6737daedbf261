/** Slows down the making of an order that never lasts, since each one may buy machines. */
import { pauseAfter } from './backoff.ts';
import type { Repeat, WriteResult } from './results.ts';
import { domainsText, formatDuration, refusalMessage } from './text.ts';
import type { CreateWrite } from './writes.ts';

/** A gang loses pods in the normal course, so it may be mended more often than an order may be replaced. */
const FREE_REPEATS = { anew: 5, upkeep: 30 };
const BACKOFF = { first: 10_000, longest: 300_000 };
/** An order that has lasted this long starts the count again. */
const FORGET_MS = 900_000;

function keyOf({ stamp, provider, mends, templatesOnly }: CreateWrite): string {
  const { check, evictions, attempt, step, terms } = stamp;
  return [check, evictions, attempt, step, domainsText(terms?.domains), provider, !mends, templatesOnly].join();
}

export function withRepeats(known: readonly Repeat[], results: readonly WriteResult[], now: number): readonly Repeat[] {
  return results.reduce((repeats, { write, ordered: order }) => {
    if (write.kind !== 'create' || write.isBlameless || order === undefined) return repeats;
    const [key, recent] = [keyOf(write), repeats.filter(({ at }) => now - at < FORGET_MS)];
    const count = (recent.find((each) => each.key === key)?.count ?? 0) + 1;
    return recent.filter((each) => each.key !== key).concat({ key, order, count, at: now });
  }, known);
}

/** Undefined when the write may be sent now. */
export function brakeOn(
  write: CreateWrite,
  repeats: readonly Repeat[],
  now: number,
): { message: string; until: number } | undefined {
  const repeat = repeats.length > 0 && !write.isBlameless ? repeats.find(({ key }) => key === keyOf(write)) : undefined;
  if (!repeat) return undefined;
  const excess = repeat.count - FREE_REPEATS[write.mends && !write.templatesOnly ? 'upkeep' : 'anew'];
  const pause = pauseAfter(excess + 1, BACKOFF);
  if (excess < 0 || now >= repeat.at + pause) return undefined;
  const cause = `the order was replaced ${repeat.count} times in a row, so usher slows down and waits ${formatDuration(pause)}; see what keeps deleting or changing it`;
  return { message: refusalMessage(write.provider ?? 'order', repeat.order, cause), until: repeat.at + pause };
}
