/** The page over a store filled by hand, since an API server cannot be given Workloads that are days old. */
import type { Browser } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { reportHtml } from '../../src/commands/report/html.ts';
import { localChannel } from '../../src/console/inspector/channel.ts';
import { inspectorRoutes } from '../../src/console/inspector/routes.ts';
import { consoleRoutes, type Source } from '../../src/console/routes.ts';
import { Problem, serveSite } from '../../src/console/site.ts';
import { admitting, finishing } from '../../tools/sandbox/index.ts';
import { WEEK, presence, reportOn, usage, wait } from '../support/report.ts';
import { emptyStore, putWorkload } from '../support/store.ts';
import { launch, openPage, overflowing, textOf } from './browser.ts';

const HOUR = 3_600_000;
/** Kubernetes keeps whole seconds. */
const NOW = Math.floor(Date.now() / 1000) * 1000;
let browser: Browser;

beforeAll(async () => void (browser = await launch()));
afterAll(() => browser.close());

async function serve(source: Partial<Source> & Pick<Source, 'store'>, port = 0) {
  const site = await serveSite({ host: '127.0.0.1', port }, 'the test', {
    ...inspectorRoutes(localChannel(), new URL('http://127.0.0.1')),
    ...consoleRoutes({ fleet: () => [], warning: () => undefined, history: async () => [], now: () => NOW, ...source }),
    'POST /api/demo/kill': () => Promise.reject(new Problem(409, 'That is the last worker.')),
  });
  onTestFinished(site.close);
  return site;
}

const worker = (id: string) => ({ id, state: 'joined', shards: 8, owned: [], actors: 1 }) as never;

test('finds who has waited longest among 600, and keeps the search, sort and page in the URL', async () => {
  const store = emptyStore();
  for (let hours = 1; hours <= 600; hours++)
    putWorkload(store, `team-${hours % 3}/w${hours}`, NOW - hours * HOUR, ...(hours === 600 ? [finishing] : []));
  const page = await openPage(browser, (await serve({ store })).url);
  await page.getByRole('link', { name: 'Longest wait' }).click();
  await textOf(page, '.row:first-child').toMatch(/^w600waited 25d/);
  await page.getByRole('link', { name: 'still waiting 599' }).click();
  await textOf(page, '.row:first-child').toMatch(/^w599waiting 24d23h/);
  for (let first = 101; first < 600; first += 100) {
    await page.getByRole('link', { name: 'Next' }).click();
    await textOf(page, '#pager').toContain(`${first}–`);
  }
  await page.reload();
  await textOf(page, '#pager').toContain('501–599 of 599');
  await textOf(page, '.row:last-child').toMatch(/^w1waiting 1h/);

  await page.getByLabel('Search').fill('team-0');
  await textOf(page, '.chip').toBe('all 200\nstill waiting 199\nprovisioning.requesting 199\nfinished 1');
  await page.reload();
  await textOf(page, '.row:first-child').toMatch(/^w597/);
  expect(new URL(page.url()).hash).toBe('#sort=wait&state=waiting&search=team-0');
});

test('rows keep their places under the keyboard, and move again when it leaves', async () => {
  const store = emptyStore();
  for (const [hours, name] of ['a', 'b', 'c'].entries()) putWorkload(store, `team/${name}`, NOW - (hours + 1) * HOUR);
  const page = await openPage(browser, (await serve({ store })).url);
  await textOf(page, '.row strong').toBe('a\nb\nc');
  await page.getByRole('link', { name: 'Name', exact: true }).focus();
  await page.keyboard.press('Tab');
  await page.keyboard.press('Tab');
  const place = await page.locator('.row:focus').boundingBox();
  putWorkload(store, 'team/new', NOW);
  store.setWorkload('team/a');
  await textOf(page, '.row strong').toBe('a\nb\nc\nnew');
  expect((await page.locator('.row:focus').boundingBox())!.y).toBe(place!.y);
  await page.keyboard.press('Enter');
  await textOf(page, '#detail h1').toBe('b');
  await page.keyboard.press('/');
  await textOf(page, '.row strong').toBe('new\nb\nc');
});

test('long names are shown whole, and nothing overflows a narrow window', async () => {
  const store = emptyStore();
  const keys = ['a', 'b'].map((end) => `${'n'.repeat(63)}/${'training'.repeat(30)}-${end}`);
  for (const key of keys) putWorkload(store, key, NOW - HOUR);
  const fleet = () => ['a', 'b', 'c'].map((end) => worker(`${'usher'.repeat(12)}-${end}`));
  const page = await openPage(browser, `${(await serve({ store, fleet, demo: true })).url}/#workload=${keys[0]}`);
  await page.waitForSelector('.story');
  await page.waitForSelector('.row');
  for (const width of [1440, 800, 340]) {
    await page.setViewportSize({ width, height: 800 });
    expect(await overflowing(page), `at ${width} pixels`).toEqual([]);
  }
});

test('a job’s link shows the job on a phone, and so does a tap on a row', async () => {
  const store = emptyStore();
  for (let hours = 1; hours <= 50; hours++) putWorkload(store, `team/w${hours}`, NOW - hours * HOUR);
  const page = await openPage(browser, 'about:blank');
  await page.setViewportSize({ width: 360, height: 640 });
  await page.goto(`${(await serve({ store })).url}/#workload=team/w7`);
  await page.waitForSelector('.row');
  const isInView = async () => {
    const { y } = (await page.locator('.story').boundingBox())!;
    return y > 0 && y < 400;
  };
  expect(await isInView()).toBe(true);
  await page.click('.row[data-key="team/w30"]');
  await textOf(page, '#detail h1').toBe('w30');
  await expect.poll(isInView).toBe(true);
});

test('two quick clicks on a slow link both count', async () => {
  const store = emptyStore();
  putWorkload(store, 'team/a', NOW - HOUR);
  const page = await openPage(browser, (await serve({ store })).url);
  await page.waitForSelector('.row');
  await page.route('**/api/overview*', () => undefined);
  for (const name of ['Longest wait', 'still waiting 1']) await page.getByRole('link', { name }).click();
  await page.click('.row');
  await expect.poll(() => new URL(page.url()).hash).toBe('#sort=wait&state=waiting&workload=team/a');
});

test('the explanation stays while the server is away, and no banner stays after it returns', async () => {
  const store = emptyStore();
  putWorkload(store, 'team/a', NOW - HOUR, admitting);
  const source = { store, demo: true, fleet: () => [worker('w')] };
  const site = await serve(source);
  const page = await openPage(browser, `${site.url}/#workload=team/a`);
  await page.getByRole('button', { name: 'Kill w' }).click();
  await textOf(page, '#notices').toContain('That is the last worker.');
  await textOf(page, '.story').toContain('ready.admitted');

  site.close();
  for (let failures = 0; failures < 2; failures++)
    await page.waitForEvent('requestfailed', (request) => request.url().includes('/api/workload'));
  await textOf(page, '#notices').toContain('cannot be reached');
  expect(await page.textContent('#detail')).toMatch(/ready\.admitted.*Nothing is recorded/);
  await page.getByRole('button', { name: 'Kill w' }).click();
  await serve(source, Number(new URL(site.url).port));
  await textOf(page, '#notices').toBe('');
});

test('the timeline gives the day and the time of every line, and has no box of its own to scroll', async () => {
  const store = emptyStore();
  putWorkload(store, 'team/a', NOW - 99 * HOUR);
  const about = {
    v: 1,
    type: 'transition',
    worker: 'w',
    namespace: 'team',
    name: 'a',
    uid: 'a',
    to: 'queued',
  } as const;
  const records = Array.from({ length: 60 }, (_, minutes) => ({
    ...about,
    at: new Date(2024, 1, 28, 23, 30 + minutes, 5).toISOString(),
  }));
  const page = await openPage(
    browser,
    `${(await serve({ store, history: async () => records })).url}/#workload=team/a`,
  );
  await textOf(page, '.timeline :is(.day, time)').toMatch(
    /^Thu,? 29 Feb 2024\n00:29:05\n.*00:00:05\nWed,? 28 Feb 2024\n23:59:05\n/s,
  );
  expect(await page.locator('.timeline').evaluate((box) => box.scrollHeight - box.clientHeight)).toBe(0);
});

test('the HTML report plots its figures, keeps names as text, and fits a narrow window', async () => {
  const name = `<img src=x onerror="window.planted = true">${'long'.repeat(30)}`;
  const page = await openPage(browser, 'about:blank');
  await page.setContent(await reportHtml(reportOn([...WEEK, wait('odd', 1, 99, { clusterQueue: name })])));
  await textOf(page, '#queue tbody th').toContain(name);
  await textOf(page, '#queue tbody tr:first-child td').toBe('2\n0\n1h\n6h\n100%\n96.0\n16.0\n0\n-');
  const heights = await page.locator('#waits .whole').evaluateAll((bars) => bars.map((bar) => bar.clientHeight > 0));
  expect(heights).toEqual([false, false, false, false, false, true, true, false]);
  await page.setViewportSize({ width: 340, height: 800 });
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(340);
});

test('the HTML report keeps five-digit figures whole and with their units, at 768 px and on paper, and marks gaps', async () => {
  const page = await openPage(browser, 'about:blank');
  const large = usage('large', 1, 99, { resources: { 'nvidia.com/gpu': 4_096 }, price: 9.5 });
  await page.setContent(
    await reportHtml(reportOn([presence('first', 0, 40), presence('second', 60, 100), wait('large', 2_048, 1), large])),
  );
  for (const [media, width] of [
    ['screen', 768],
    ['print', 718],
  ] as const) {
    await page.emulateMedia({ media });
    await page.setViewportSize({ width, height: 1_000 });
    const broken = await page.locator('td, dd').evaluateAll((cells) =>
      cells.flatMap((cell) => {
        const range = document.createRange();
        range.selectNodeContents(cell.firstChild!);
        return range.getClientRects().length > 1 || cell.scrollWidth > cell.clientWidth ? cell.textContent : [];
      }),
    );
    expect([broken, await page.evaluate('document.documentElement.scrollWidth')]).toEqual([[], width]);
  }
  await textOf(page, '#queue tbody td').toContain('79,872.0');
  await textOf(page, '#spending-queue tbody td').toContain('3,813,376.00');
  await textOf(page, '#queue thead').toMatch(/Quota held\s+accelerator-hours/);
  expect(await page.locator('#hours .gap').count()).toBeGreaterThan(0);
});
