/** Tunes V8's garbage collector for a worker, whose heap is mostly views and actors that stay. */
import { setFlagsFromString } from 'node:v8';

/** In percent of what is alive. By default, V8 lets a heap grow to four times that. */
const GROWTH = 15;
/** Parsed pages leave much garbage. The heap has no actors yet, so it stays below its later size all the same. */
const GROWTH_WHILE_LISTING = 50;

export function tuneCollector(listed: Promise<unknown>): void {
  const allowGrowth = (percent: number): void => setFlagsFromString(`--heap-growing-percent=${percent}`);
  // An actor keeps its last snapshot, so V8 would put every snapshot straight among the old objects, which are slow to collect.
  setFlagsFromString('--no-allocation-site-pretenuring');
  allowGrowth(GROWTH_WHILE_LISTING);
  // The worker reports a list that fails.
  listed.finally(() => allowGrowth(GROWTH)).catch(() => undefined);
}
