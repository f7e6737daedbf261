/** When a worker nudges the scheduler. `gang-nudge.test.ts` shows that a nudge wakes the real one. */
import { expect, it, vi } from 'vitest';
import { Nudger } from '../../src/providers/placeholders/nudge.ts';
import { DEFAULT_SETTINGS } from '../../src/providers/placeholders/settings.ts';

/** For each of 20 looks, `nominatedAt` gives the pods that are nominated. The result has a look's number for each nudge. */
async function nudges(nominatedAt: (look: number) => object[]) {
  const nudger = new Nudger(DEFAULT_SETTINGS);
  const made: number[] = [];
  for (let look = 1; look <= 20; look++) {
    const client = { create: vi.fn(async () => made.push(look)), delete: vi.fn() };
    await nudger.lookAt(client as never, nominatedAt(look) as never);
    expect(client.delete).toHaveBeenCalledTimes(client.create.mock.calls.length);
  }
  return made;
}

it('never nudges for pods that each get their node before the next look', async () => {
  expect(await nudges(() => [{}, {}])).toEqual([]);
});

it('nudges once for all the pods that stay nominated, and ever less often', async () => {
  const pods = [{}, {}, {}];
  expect(await nudges(() => pods)).toEqual([2, 4, 8, 16]);
});

it('does not let a pod that has long been nominated delay the nudge for another', async () => {
  const [old, overlooked] = [{}, {}];
  expect(await nudges((look) => ([10, 11].includes(look) ? [old, overlooked] : [old]))).toEqual([2, 4, 8, 11, 16]);
});
