import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;

/** Visits every item, and lets heartbeats and watches run between slices. */
export async function inSlices<T>(items: Iterable<T>, visit: (item: T) => void): Promise<void> {
  let end = performance.now() + SLICE_MS;
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % 64 > 0 || performance.now() < end) continue;
    await setImmediate();
    end = performance.now() + SLICE_MS;
  }
}
