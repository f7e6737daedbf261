/** The demo's console on the demo's own stage, with real pods. */
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { serveConsole } from '../../tools/demo/demo.ts';
import { Stage } from '../../tools/demo/stage.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { launch, openPage, textOf } from './browser.ts';

const stops: (() => unknown)[] = [];
let stage: Stage;
let browser: Browser;
let url: string;

beforeAll(async () => {
  const defer = (stop: () => unknown) => void stops.unshift(stop);
  [stage, browser] = await Promise.all([Stage.start(defer), launch()]);
  defer(() => browser.close());
  stage.narrator.stop();
  url = await serveConsole(
    stage,
    { console: { host: '127.0.0.1', port: 0 }, inspectorUrl: new URL('http://127.0.0.1') },
    defer,
  );
});
afterAll(async () => {
  for (const stop of stops) await stop();
});

test('the form makes a gang whose step can be failed, each step has its own count, and a run is no wait', async () => {
  const page = await openPage(browser, url);
  const seen: string[] = [];
  await page.exposeFunction('note', (text: string) => seen.push(text));
  await page.evaluate(`new MutationObserver(() => note(document.querySelector('#detail section.card:not(.story)')?.textContent ?? ''))
    .observe(document.querySelector('#detail'), { subtree: true, childList: true, characterData: true })`);
  await page.getByRole('button', { name: 'Submit a Workload' }).click();
  await page.getByLabel('Queue').fill('spot-first');
  await page.keyboard.press('Enter');
  await textOf(page, '#detail dd').toMatch(/step 1 of 2.*[12] of 4 placed/s);
  await page.getByRole('button', { name: 'Fail the request' }).click();
  await textOf(page, '.story').toContain('ready.admitted');
  await textOf(page, '.timeline .outcome').toMatch(
    /\(on-demand.* Ready: 4 of 4 placed.*\(spot.* NextStep .*[0-2] of 4 placed/s,
  );
  expect(await page.textContent('#notices')).toBe('');
  expect(seen.filter((text) => /^Check spot-firstReady.*[0-3] of 4 placed/.test(text))).toEqual([]);
  const orders = (step: string) =>
    seen.flatMap((text) => new RegExp(`step ${step} of 2.*Order(.*)Progress`).exec(text)?.[1] ?? []);
  expect(orders('2').filter((order) => orders('1').includes(order))).toEqual([]);

  // As if it had run for an hour. The wait would have been shorter than its age by as much.
  const ref = { namespace: 'default', name: 'job-yours-1' };
  await sandbox.play(stage.client, ref, (status) => {
    status.conditions!.find(({ type }) => type === 'Admitted')!.lastTransitionTime = new Date(
      Date.now() - 3_600_000,
    ).toISOString();
  });
  await sandbox.preempt(stage.client, ref);
  await textOf(page, '.story').toMatch(/provisioning.*Total wait0s so far/);
});
