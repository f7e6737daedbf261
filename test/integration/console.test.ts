/** The parts of the console that need no cluster. test/browser has the rest. */
import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { createActor, createMachine } from 'xstate';
import { LIFECYCLE_STATES, workloadMachine } from '../../machines/index.ts';
import { FleetIndex } from '../../src/console/fleet-index.ts';
import { LEASE_MS, LEASE_TOPIC, MOST_WATCHERS, feedTopic, localChannel } from '../../src/console/inspector/channel.ts';
import { serveInspectors } from '../../src/console/inspector/leases.ts';
import { Watchers } from '../../src/console/inspector/watchers.ts';
import { consoleRoutes } from '../../src/console/routes.ts';
import { serveSite } from '../../src/console/site.ts';
import type { Store } from '../../src/store/store.ts';
import { finishing, reserving, type Move } from '../../tools/sandbox/index.ts';
import { usher } from '../support/commands.ts';
import { emptyStore, putWorkload } from '../support/store.ts';

const put = (store: Store, index: number, ...moves: Move[]) =>
  putWorkload(store, `team-${index % 10}/w${index}`, index * 1000, ...moves);
const NEWEST = { text: '', sort: 'newest', page: 1, limit: 1 } as const;

test('the list counts, searches and follows changes, and lets other work run meanwhile', async () => {
  const store = emptyStore();
  for (let index = 0; index < 20_000; index++) put(store, index);
  put(store, 20_000, reserving({ checks: ['another'] }));
  const census = new FleetIndex(store);
  let turns = 0;
  const timer = setInterval(() => turns++);
  onTestFinished(() => clearInterval(timer));
  expect(await census.search({ ...NEWEST, limit: 2 })).toEqual({
    counts: { 'provisioning.requesting': 20_000 },
    waiting: 20_000,
    matched: 20_000,
    page: 1,
    keys: ['team-9/w19999', 'team-8/w19998'],
  });
  expect(turns).toBeGreaterThan(0);
  expect((await census.search({ ...NEWEST, sort: 'wait', page: 300, limit: 2 })).keys).toEqual([
    'team-8/w598',
    'team-9/w599',
  ]);
  expect(await census.search({ ...NEWEST, page: 1e9 })).toMatchObject({ page: 20_000, keys: ['team-0/w0'] });

  put(store, 1_233, finishing);
  store.setWorkload('team-3/w12343');
  expect(await census.search({ ...NEWEST, text: 'W123 team-3', state: 'provisioning' })).toEqual({
    counts: { 'provisioning.requesting': 10, finished: 1 },
    waiting: 10,
    page: 1,
    matched: 10,
    keys: ['team-3/w12393'],
  });
  store.setCatalogObject('configs', 'gpus');
  expect((await census.search(NEWEST)).counts).toEqual({ 'provisioning.blocked': 19_998, finished: 1 });
});

describe('the server', async () => {
  const routes = consoleRoutes({
    store: emptyStore(),
    fleet: () => [],
    warning: () => undefined,
    history: async () => [],
  });
  const site = await serveSite({ host: '127.0.0.1', port: 0 }, '--console', routes);
  afterAll(site.close);

  test.for([
    [200, 'GET /api/overview', {}],
    [200, 'GET /api/overview', { host: 'localhost:9000', origin: 'http://localhost:9000' }],
    [200, 'GET /api/overview', { host: '[::1]:9000' }],
    [200, 'GET /', { 'sec-fetch-site': 'cross-site' }],
    [403, 'GET /', { host: 'example.test' }],
    [403, 'GET /', { host: '127.0.0.1.example.test' }],
    [403, 'GET /api/overview', { origin: 'http://example.test' }],
    [403, 'GET /api/overview', { host: 'localhost:9000', origin: 'http://localhost:9001' }],
    [403, 'GET /api/overview', { origin: 'null' }],
    [403, 'GET /api/overview', { 'sec-fetch-site': 'same-site' }],
    [403, 'POST /api/demo/submit', {}],
    [405, 'POST /api/demo/submit', { origin: site.url }],
    [404, 'GET /chart.digest', {}],
    [404, 'GET /api/workload?workload=a/b', {}],
    [400, 'GET /api/workload?workload=>', {}],
    [400, 'GET /api/overview?limit=501', {}],
    [400, 'GET /api/overview?page=0', {}],
    [400, 'GET /api/overview?sort=constructor', {}],
  ] as const)('answers %i to %s with %j', async ([status, line, headers]) => {
    const [method, path] = line.split(' ');
    const answered = new Promise((resolve, reject) =>
      request(site.url + path, { method, headers }, (response) => resolve(response.resume().statusCode))
        .on('error', reject)
        .end(),
    );
    expect(await answered).toBe(status);
  });
});

test('an actor is tapped only while it is watched, and a refusal, which can quote an environment, is withheld', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const store = emptyStore();
  put(store, 0, (status) => (status.admissionChecks![0]!.message = 'Error creating PodTemplate "p": TOKEN=hunter2'));
  const view = store.view('team-0/w0')!;
  const actor = createActor(workloadMachine.provide({ guards: { writeDue: () => false } }), {
    input: { view, now: Date.now },
  }).start();
  const channel = localChannel();
  const worker = { host: { actor: () => actor, on: vi.fn() }, options: { workerId: 'w' }, log: { debug: vi.fn() } };
  serveInspectors(worker as never, channel);
  const watcher = crypto.randomUUID();
  const heard: string[] = [];
  channel.subscribe(feedTopic(watcher), (text) => heard.push(text));
  const observe = () => actor.send({ type: 'observed', view });
  const renew = () => channel.publish(LEASE_TOPIC, JSON.stringify({ v: 1, watcher, key: 'team-0/w0' }));

  channel.publish(LEASE_TOPIC, 'not a lease');
  renew();
  vi.advanceTimersByTime(LEASE_MS - 1);
  renew();
  vi.advanceTimersByTime(LEASE_MS - 1);
  observe();
  vi.advanceTimersByTime(1);
  observe();
  expect(heard.map((text) => JSON.parse(text).type.replace('@xstate.', ''))).toEqual([
    'actor',
    'snapshot',
    'event',
    'snapshot',
  ]);
  expect(heard.join()).toContain('The creation was refused');
  expect(heard.join()).not.toContain('hunter2');
});

test('an inspector gets a lost answer again, and gives up its place when it stops asking', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const channel = localChannel();
  const watchers = new Watchers(channel);
  const { cursor } = watchers.collect('a/b');
  const send = (text: string) => channel.publish(feedTopic(cursor.split(':')[0]!), text);
  send('one');
  expect(watchers.collect('a/b', cursor).messages).toEqual(['one']);
  send('two');
  const again = watchers.collect('a/b', cursor);
  expect(again.messages).toEqual(['one', 'two']);
  expect(watchers.collect('a/b', again.cursor).messages).toEqual([]);

  for (let count = 1; count < MOST_WATCHERS; count++) watchers.collect('a/b');
  expect(() => watchers.collect('a/b')).toThrow('close one');
  vi.advanceTimersByTime(2 * LEASE_MS);
  expect(watchers.collect('a/b', again.cursor).cursor).toMatch(/:0$/);
});

describe.concurrent('usher machine', () => {
  test('draws every state, and docs/chart.svg is current', async () => {
    const { stdout } = await usher(['machine', '--format', 'svg']);
    for (const state of LIFECYCLE_STATES) expect(stdout).toContain(`class="state" data-state="${state}"`);
    const cure = 'run: npm run build && node dist/src/cli/usher.js machine --format svg > docs/chart.svg';
    expect(readFileSync(new URL('../../docs/chart.svg', import.meta.url), 'utf8') === stdout, cure).toBe(true);
  });

  test('gives JSON that XState can load', async () => {
    const machine = createMachine(JSON.parse((await usher(['machine', '--format', 'json'])).stdout));
    for (const state of LIFECYCLE_STATES)
      expect(machine.getStateNodeById(`workload.lifecycle.${state}`).type).toBe('atomic');
  });

  test('gives Mermaid with the events and guards on its arrows', async () => {
    const { stdout } = await usher(['machine']);
    expect(stdout).toMatch(/^stateDiagram-v2\n/);
    expect(stdout).toContain(
      'lifecycle_provisioning --> lifecycle_provisioning_fallingBack: orderFailed [anOrderFailed and aStepIsLeft]',
    );
  });
});
