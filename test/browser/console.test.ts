import type { Browser, Page } from 'playwright-core';
import { beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { CONFIGS, WORKLOADS } from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { Assignment } from '../../src/sharding/assignment.ts';
import { UserError } from '../../src/util/errors.ts';
import { startDemoConsole, type DemoActions } from '../../tools/demo/console.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { NO_BACKOFF, Scene, type SceneOptions } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';
import { launch, openPage, overflowing, startInspectorPage, textOf, typeErrors } from './browser.ts';

const world = useWorld({ lifecycle: false, scheduler: 'stand-in' });
const HTML = '<img src="/planted" onerror="window.planted = true"><b>sold out</b>';
let browser: Browser;
let nats: string;
let inspectorUrl: string;
let consoleUrl: string;

const urlIn = (child: sandbox.Child, pattern: RegExp) =>
  sandbox.waitFor('an address', () => pattern.exec(child.logs.join('\n'))?.[1], { guard: child.assertRunning });

async function startConsole(...args: string[]) {
  const worker = await world.startWorker(['--console', '127.0.0.1:0', '--inspector-url', inspectorUrl, ...args]);
  return { worker, url: await urlIn(worker, /"console":"(.*?)"/) };
}

/** A Workload on a worker that is there to be killed, which is not the one that serves the console. */
async function doomed(options: SceneOptions) {
  const { namespace } = await world.scene(options);
  const assignment = new Assignment('doomed', ['doomed', 'server'], 256);
  const name = Array.from({ length: 64 }, (_, index) => `train-${index}`).find((each) =>
    assignment.owns(`${namespace}/${each}`),
  );
  const worker = await world.startWorker(['--nats', nats, '--worker-id', 'doomed']);
  return { s: new Scene(world, namespace, { name }), key: `${namespace}/${name}`, worker };
}

const lit = (page: Page, state: string) => page.waitForSelector(`#chart .state.lit[data-state="${state}"]`);

async function openDemo(s: Scene, killWorker: DemoActions['killWorker'] = vi.fn()) {
  let submitted = 0;
  const site = await startDemoConsole({
    address: { host: '127.0.0.1', port: 0 },
    kubeconfig: world.cluster.kubeconfig,
    nats: [nats],
    actions: {
      submit: async ({ queue }) => {
        const name = `yours-${++submitted}`;
        await s.submit({ queue }, name);
        return `${s.namespace}/${name}`;
      },
      failRequest: (request) =>
        sandbox.answer(s.client, request, { type: 'Failed', reason: 'Stockout', message: 'sold out' }),
      killWorker,
    },
  });
  onTestFinished(site.close);
  return openPage(browser, site.url);
}

function inspectorOf(page: Page) {
  const received = async () => (await page.frames()[1]?.evaluate<Message[]>('window.received')) ?? [];
  const latest = async () =>
    (await received()).findLast(({ type }) => type === '@xstate.snapshot')?.snapshot?.value.lifecycle;
  return { received, latest };
}

interface Message {
  type: string;
  sessionId: string;
  name?: string;
  definition?: string;
  event?: { type: string };
  snapshot?: { value: { lifecycle: unknown } };
}

beforeAll(async () => {
  const [server, inspector, launched] = await Promise.all([sandbox.startNats(), startInspectorPage(), launch()]);
  for (const stop of [server.stop, inspector.close, () => launched.close()]) world.onStop(stop);
  [nats, inspectorUrl, browser] = [server.urls[0]!, inspector.url, launched];
  ({ worker: world.worker, url: consoleUrl } = await startConsole('--nats', nats, '--worker-id', 'server'));
});

test('the console follows a Workload through a retry and its worker’s death', async () => {
  const { s, key, worker } = await doomed({ config: NO_BACKOFF, jobOwner: false });
  const page = await openPage(browser, consoleUrl);
  await s.start();
  await page.getByLabel('Search').fill(key);
  await textOf(page, '.chip').toBe('all 1\nstill waiting 1\nprovisioning.waiting 1');
  await textOf(page, '.row strong').toBe(s.ref.name);
  await page.click('.row');
  await lit(page, 'provisioning.waiting');
  await textOf(page, '.about').toMatch(/shard \d+ on doomed/);
  expect(await page.locator('button:visible').count()).toBe(0);

  await s.answer('Failed', { reason: 'Stockout', message: HTML });
  await lit(page, 'eviction.draining');
  await sandbox.release(s.client, s.ref);
  await lit(page, 'provisioning.waiting');
  await textOf(page, '#detail dd').toContain('2 of 4');
  await textOf(page, '.story').toContain(HTML);
  await textOf(page, '.timeline .outcome').toContain(`attempt 1 → Retry (Stockout): ${HTML}`);
  expect(await page.locator('#detail img').count()).toBe(0);
  expect(await page.evaluate('window.planted')).toBeUndefined();

  await worker.kill();
  await page.waitForSelector('.worker[data-worker="doomed"][data-state="gone"]');
  await textOf(page, '.worker[data-worker="server"]').toContain('256 of 256 shards');
  await textOf(page, '.about').toMatch(/shard \d+ on server/);
  await s.answer('Provisioned', {}, s.requestName(2));
  await lit(page, 'ready.admitted');
  await textOf(page, '.timeline li').toMatch(/ready\.admitted[^\n]*server\n.*retry\.backoff[^\n]*doomed\n/s);
  await page.waitForSelector('.arrow.visited[data-from="retry.backoff"][data-to="queued"]', { state: 'attached' });
});

test('the inspector attaches late, from another worker and from the command, and outlives a failover', async () => {
  const { s, key, worker } = await doomed({ config: NO_BACKOFF });
  const containers = [{ name: 'main', image: 'private-image', env: [{ name: 'TOKEN', value: 'hunter2' }] }];
  await s.start({ podSets: [sandbox.build.podSet('main', 1, {}, { containers })] });
  const flags = [
    '-n',
    s.namespace,
    '--kubeconfig',
    world.cluster.kubeconfig,
    '--nats',
    nats,
    '--inspector-url',
    inspectorUrl,
  ];
  const command = sandbox.startChild(
    'usher',
    [process.execPath, sandbox.USHER_BIN, 'inspect', s.ref.name, ...flags],
    {},
  );
  onTestFinished(command.kill);

  const page = await openPage(browser, `${consoleUrl}/#workload=${key}`);
  const [popup] = await Promise.all([
    page.context().waitForEvent('page'),
    page.getByRole('link', { name: 'Inspect' }).click(),
  ]);
  const inspectors = [popup, await openPage(browser, await urlIn(command, /^Open (\S+)/m))].map(inspectorOf);
  const reach = async (state: object) => {
    for (const { latest } of inspectors) await expect.poll(latest).toEqual(state);
  };
  await reach({ provisioning: 'waiting' });
  await worker.kill();
  await textOf(popup, '#status').toBe(`Streaming ${key} on server`);
  await s.answer('Provisioned');
  await reach({ ready: 'admitted' });

  const lists = await Promise.all(inspectors.map(({ received }) => received()));
  for (const messages of lists) {
    const actors = messages.filter(({ type }) => type === '@xstate.actor');
    expect([actors[0]!.name, actors.at(-1)!.name]).toEqual([`${key} on doomed`, `${key} on server`]);
    expect(JSON.parse(actors[0]!.definition!)).toMatchObject({ id: 'workload', states: { lifecycle: {}, flush: {} } });
    expect(messages.at(-1)!.sessionId).toBe(actors.at(-1)!.sessionId);
    const events = messages.filter(({ type }) => type === '@xstate.event').map(({ event }) => event!.type);
    expect(events).toEqual(expect.arrayContaining(['observed', 'xstate.done.actor.flush']));
    expect(JSON.stringify(messages)).not.toMatch(/hunter2|TOKEN|private-image|catalog/);
  }
  const [errors, control] = typeErrors(lists.flat(), [{ ...lists[0]![0], id: null }]);
  expect(errors).toEqual([]);
  expect(control).toEqual([expect.stringContaining('null')]);
  command.signal('SIGINT');
  expect((await command.exited).code).toBe(0);
});

test('the inspector says that its Workload has been deleted', async () => {
  const s = await world.scene();
  await s.start();
  const page = await openPage(browser, `${consoleUrl}/inspect?workload=${s.namespace}/train`);
  await textOf(page, '#status').toContain('Streaming');
  await s.client.delete(WORKLOADS, s.ref);
  await textOf(page, '#status').toContain(`${s.namespace}/train has been deleted`);
});

test('the demo’s console has buttons, and shows a plan’s step', async () => {
  const s = await world.scene({
    plan: {
      steps: [
        { config: 'reserved', timeout: '1h' },
        { config: 'queued', timeout: '2h' },
      ],
    },
  });
  const killWorker = vi.fn(() => Promise.reject(new UserError('That is the last worker.')));
  const page = await openDemo(s, killWorker);
  await page.getByRole('button', { name: 'Submit a Workload' }).click();
  await page.getByLabel('Queue').fill(s.check);
  await page.keyboard.press('Enter');
  await page.getByRole('button', { name: 'Fail the request' }).click();
  await textOf(page, '#detail dd').toMatch(/step 2 of 2 .*\nstep 1 ended with Stockout: sold out\nin (2h|1h5\dm), at /);
  await page.getByRole('button', { name: 'Kill server' }).click();
  await textOf(page, '#notices').toContain('That is the last worker.');
  expect(killWorker).toHaveBeenCalledExactlyOnceWith('server');

  const refused = await fetch(`${consoleUrl}/api/demo/submit`, { method: 'POST', headers: { origin: consoleUrl } });
  expect(refused.status).toBe(405);
});

test('a job with a mistyped queue is listed with the cause, and a form sent twice makes one job', async () => {
  const s = await world.scene();
  const page = await openDemo(s);
  const sent: Promise<unknown>[] = [];
  page.on('request', (request) => request.method() === 'POST' && sent.push(request.response()));
  await page.getByRole('button', { name: 'Submit a Workload' }).click();
  await page.getByLabel('Queue').fill('defualt');
  await page.evaluate(`for (const press of [1, 2]) document.querySelector('form .primary').click()`);
  await textOf(page, '.story').toContain("LocalQueue defualt doesn't exist");
  await textOf(page, '.row[aria-current]').toMatch(/^yours-1.*queued.*queue defualt/);
  expect(await Promise.all(sent)).toHaveLength(2);
  expect(await s.client.list(WORKLOADS, { namespace: s.namespace })).toHaveLength(1);
});

test('with no route to the Stately inspector, the page says so and lists the events, and seven tabs leave the console free', async () => {
  const s = await world.scene();
  await s.start();
  const key = `${s.namespace}/train`;
  const page = await openPage(browser, `${consoleUrl}/#workload=${key}`);
  await page.context().route(`${inspectorUrl}/**`, (route) => route.abort('internetdisconnected'));
  const tabs = await Promise.all(Array.from({ length: 7 }, () => page.context().newPage()));
  await Promise.all(tabs.map((tab) => tab.goto(`${consoleUrl}/inspect?workload=${key}`)));
  for (const tab of tabs) await textOf(tab, '#status').toContain(`Streaming ${key}`);
  await s.answer('Provisioned');
  await lit(page, 'ready.admitted');

  const tab = tabs[6]!;
  await textOf(tab, '#notices').toMatch(/at 127\.0\.0\.1:\d+ has not answered.*--inspector-url/);
  await textOf(tab, '.event summary').toMatch(/ready\.admitted.*provisioning\.waiting/s);
  expect(await tab.locator('.event summary', { hasText: 'usher.attached' }).count()).toBe(1);
});

test('the timeline says why a job was blocked, preempted and backed off, and the time is that of the block', async () => {
  const s = await world.scene({ config: { retryStrategy: { backoffBaseSeconds: 600 } }, queues: false });
  await s.submit();
  await s.play((status, workload) => {
    sandbox.reserving({ checks: [s.check] })(status, workload);
    status.conditions![0]!.lastTransitionTime = new Date(Date.now() - 5 * 3_600_000).toISOString();
  });
  const page = await openPage(browser, `${consoleUrl}/#workload=${s.namespace}/train`);
  const request = await s.request();
  await s.client.delete(CONFIGS, { name: s.check });
  await s.client.delete(REQUESTS, request.metadata);
  await textOf(page, '.story').toMatch(/provisioning\.blocked for (\d+s|1m\d*s?)Total/);
  await textOf(page, '.timeline').toContain(`provisioning.blocked: ProvisioningRequestConfig "${s.check}" not found`);

  await sandbox.preempt(s.client, s.ref, { message: 'Preempted to make room for research/urgent' });
  await textOf(page, '.timeline').toContain('Preempted to make room for research/urgent');
  await s.add(sandbox.build.config(s.check, { retryStrategy: { backoffBaseSeconds: 600 } }));
  await s.until('the quota to be released', () => s.condition('QuotaReserved')?.status === 'False');
  await s.reserve();
  await s.answer('Failed');
  await textOf(page, '.timeline').toMatch(/retry\.backoff: for 10m(1s)?, until 20/);
});

test('a plan shows its steps, the orders open on each, its line, and what is cooling down, also while it is broken', async () => {
  const spot = { name: 'spot', config: 'reserved', nodeSelector: { pool: 'spot' }, timeout: '1h', coolDown: '1h' };
  const s = await world.scene({ plan: { maxInFlight: 1, steps: [spot, { name: 'on-demand', config: 'queued' }] } });
  const [open, patient, urgent] = s.several(3) as [Scene, Scene, Scene];
  await open.start();
  await patient.arrive();
  await urgent.arrive({ priority: 100 });
  await open.answer('Failed', { reason: 'Stockout' });
  const page = await openPage(browser, consoleUrl);
  await page.getByRole('link', { name: 'Plans' }).click();
  const card = `.plan[data-key="${s.check}"]`;
  await textOf(page, `${card} .step`).toMatch(
    /^1\. spot0 open orders.*pool=spot.*Cooling down after Stockout.*\n2\. on-demand1 open order.*\/w1 for /,
  );
  await textOf(page, `${card} .line`).toMatch(/^2 jobs in line.*\/w3 .*priority 100.*\/w2 /);
  await page.setViewportSize({ width: 340, height: 800 });
  expect(await overflowing(page)).toEqual([]);
  await page.getByRole('link', { name: `${s.namespace}/w2` }).click();
  await textOf(page, '.story').toContain('number 2 in line');

  const steps = [
    { name: 'new', config: 'absent' },
    { name: 'on-demand', config: `${s.check}-queued` },
  ];
  await s.editPlan({ steps: [{ ...spot, config: `${s.check}-reserved` }, ...steps] });
  await page.getByRole('link', { name: 'Plans' }).click();
  await textOf(page, card).toMatch(
    /cannot be used: step 2 .*"absent" not found.*3\. on-demand1 open order.*\/w1 .*2 jobs in line/,
  );
});

test('a job’s domain is in its row, its check and its timeline, and its plan shows which domain cools down', async () => {
  const sameDomain = { key: 'topology.kubernetes.io/zone', values: ['us-east-1a', 'us-east-1b', 'us-east-1c'] };
  const spot = { name: 'spot', config: 'reserved', sameDomain, timeout: '3h', coolDown: '1h' };
  const s = await world.scene({ plan: { steps: [spot, { name: 'on-demand', config: 'queued' }] } });
  const [a, b] = sameDomain.values.map((value) => `${sameDomain.key}=${value}`);
  await s.start();
  const page = await openPage(browser, `${consoleUrl}/#workload=${s.namespace}/train&search=${s.namespace}/`);
  await textOf(page, '.row[aria-current]').toContain(a);
  await s.answer('Failed', { reason: 'Stockout', message: 'sold out' });
  await textOf(page, '#detail dd').toContain(`step 1 of 2 (spot)\n${b}\n${a}\n${a} after Stockout, ending in`);
  await textOf(page, '.timeline .outcome .warn').toContain(`in ${a} → NextDomain ${b} (Stockout): sold out`);
  await textOf(page, '.timeline').toContain(`provisioning.waiting: in ${b}`);
  await page.setViewportSize({ width: 340, height: 800 });
  expect(await overflowing(page)).toEqual([]);

  await page.getByRole('link', { name: 'Plans' }).click();
  await textOf(page, `.plan[data-key="${s.check}"] .step`).toMatch(
    /zone for each job, of us-east-1a, .*=us-east-1a is cooling down after Stockout.*\/train for .*=us-east-1b\n2\./,
  );
  expect(await overflowing(page)).toEqual([]);
});

test('a lone worker has a timeline and an inspector, and the page says when it is gone', async () => {
  const controllerName = 'example.com/lone';
  const { worker, url } = await startConsole('--controller-name', controllerName);
  const s = await world.scene({ controllerName });
  await s.run();
  const inspector = inspectorOf(await openPage(browser, `${url}/inspect?workload=${s.namespace}/train`));
  await expect.poll(inspector.latest).toEqual({ ready: 'admitted' });
  const page = await openPage(browser, `${url}/#workload=${s.namespace}/train`);
  await textOf(page, '.timeline li').toMatch(/ready\.admitted.*attempt 1 → Ready.*provisioning\.waiting/s);
  await worker.stop();
  await textOf(page, '#notices').toContain('cannot be reached');
});
