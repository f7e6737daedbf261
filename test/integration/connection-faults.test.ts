/** A fault in a connection, a credential or the clock is logged once, shows in a metric and in doctor, and heals. */
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { cp, rm } from 'node:fs/promises';
import { connect, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { beforeAll, describe, test, type TestContext } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { doctor, succeed, usher } from '../support/commands.ts';
import { operatorSetUp } from '../support/nats-accounts.ts';
import { startProxy } from '../support/proxy.ts';
import { useWorld } from '../support/world.ts';

type Worker = sandbox.WorkerProcess;
type OnFinished = TestContext['onTestFinished'];

const world = useWorld({ lifecycle: false, restarts: true });
let sharedNats: string;
let count = 0;

beforeAll(async () => {
  const nats = await sandbox.startNats();
  world.onStop(nats.stop);
  sharedNats = nats.urls[0]!;
});

const pathOf = (name: string) => join(world.cluster.directory, name);
const write = (name: string, text: string) => (writeFileSync(pathOf(name), text), pathOf(name));
const logged = (worker: Worker, message: string) =>
  worker.logs.flatMap((line) => (line.includes(`"msg":"${message}"`) ? JSON.parse(line) : []));
const raised = (worker: Worker, topic: string) => logged(worker, 'fault').filter((fault) => fault.topic === topic);
const scrape = async (worker: Worker) => (await fetch(`${worker.httpUrl}/metrics`)).text();
const stateOf = (worker: Worker) => logged(worker, 'worker state').at(-1)?.state;

async function gauge(worker: Worker, topic: string) {
  return Number(new RegExp(`^usher_faults{topic="${topic}"} (\\d)$`, 'm').exec(await scrape(worker))?.[1]);
}

/** A worker and a scene, with a controller name and a prefix that no other test shares. */
async function setUp(
  onFinished: OnFinished,
  { server, args = [], ...more }: Partial<sandbox.WorkerOptions> & { server?: string } = {},
) {
  const controllerName = `example.com/c${++count}`;
  const flags = ['--controller-name', controllerName, '--nats-prefix', `c${count}`, ...args];
  const s = await world.scene({ controllerName });
  const worker = await world.startWorker(flags, world.cluster.kubeconfigFor('usher', server), more);
  onFinished(worker.kill);
  const examine = async () => (await doctor(['--kubeconfig', world.cluster.kubeconfig, ...flags])).faults;
  return { s, worker, flags, examine };
}

/** Self-signed, so it is its own authority. Made again under the same name, it is a renewed one. */
async function makeCertificate(name: string) {
  const [cert, key] = [pathOf(`${name}.crt`), pathOf(`${name}.key`)];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=nats';
  await succeed('openssl', [
    ...request.split(' '),
    '-addext',
    'subjectAltName=IP:127.0.0.1',
    '-keyout',
    key,
    '-out',
    cert,
  ]);
  return { cert, key };
}

describe.concurrent('the API server', () => {
  test('goes silent on every open connection, idle ones included', async ({ expect, onTestFinished }) => {
    const relay = await sandbox.startRelay(world.cluster.server);
    onTestFinished(relay.stop);
    const { s, worker } = await setUp(onTestFinished, { server: relay.url });
    // Several calls at once leave idle sockets behind.
    await s.start({ podSets: ['a', 'b', 'c', 'd'].map((name) => sandbox.build.podSet(name)) });
    await s.answer('Accepted', { message: 'seen' });
    await s.checkSays(/seen/);
    relay.forget();
    const silentAt = Date.now();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    expect(Date.now() - silentAt).toBeLessThan(20_000);
    await expect.poll(() => gauge(worker, 'api-server')).toBe(0);
    expect(raised(worker, 'api-server')).toMatchObject([{ cause: expect.stringContaining('went silent') }]);
  });

  test('takes away a right, and gives it back', async ({ expect, onTestFinished }) => {
    const proxy = await startProxy(world.cluster);
    onTestFinished(proxy.stop);
    const { worker, examine } = await setUp(onTestFinished, { server: proxy.url, args: ['--nats', sharedNats] });
    const rules = ['LIST', 'WATCH', 'VERSION'].map((verb) =>
      proxy.intercept(`${verb} provisioningplans`, (exchange) => exchange.refuse(403), { times: Infinity }),
    );
    proxy.expire('provisioningplans');
    await expect.poll(() => gauge(worker, 'watch:provisioningplans')).toBe(1);
    expect(await examine()).toContainEqual(
      expect.stringMatching(/^warning workers: .*cannot read provisioningplans.*injected 403/),
    );
    expect(stateOf(worker)).toBe('joined');
    for (const rule of rules) rule.remove();
    await expect.poll(() => gauge(worker, 'watch:provisioningplans')).toBe(0);
    expect(raised(worker, 'watch:provisioningplans')).toHaveLength(1);
  });

  test.for(['explain', 'list', 'doctor'])(
    'answers 429 to %s, which waits as told',
    async (command, { expect, onTestFinished }) => {
      const proxy = await startProxy(world.cluster);
      onTestFinished(proxy.stop);
      const s = await world.scene({ controllerName: 'example.com/nobody' });
      await s.submit();
      for (const what of ['GET workloads', 'LIST workloads', 'POST selfsubjectaccessreviews'])
        proxy.intercept(what, (exchange) => exchange.refuse(429, { 'retry-after': '2' }));
      const target = { explain: ['train', '-n', s.namespace], list: ['-n', s.namespace], doctor: [] }[command]!;
      const { stdout, stderr } = await usher([
        command,
        ...target,
        '--kubeconfig',
        world.cluster.kubeconfigFor('usher', proxy.url),
      ]);
      expect(stdout + stderr).not.toContain('injected');
      const refused = proxy.calls.filter(({ code }) => code === 429);
      expect(refused).not.toEqual([]);
      for (const call of refused) {
        const again = proxy.calls.findLast(({ url, sent }) => url.href === call.url.href && sent === call.sent)!;
        expect([again.code! < 300, again.at - call.at > 1_990]).toEqual([true, true]);
      }
    },
  );

  test('has another time than a worker, which warns and keeps its place in the fleet', async ({
    expect,
    onTestFinished,
  }) => {
    const args = ['--nats', sharedNats];
    const { s, worker, flags, examine } = await setUp(onTestFinished, { args, clockAheadMs: 600_000 });
    await s.start();
    const explain = [
      'explain',
      'train',
      '-n',
      s.namespace,
      '-o',
      'json',
      '--kubeconfig',
      world.cluster.kubeconfig,
      ...flags,
    ];
    const record = await sandbox.waitFor('history', async () => JSON.parse((await usher(explain)).stdout).history[0]);
    expect(Date.parse(record.at)).toBeLessThan(Date.now() + 1_000);
    const peer = await world.startWorker(flags);
    onTestFinished(peer.kill);
    await expect.poll(() => gauge(worker, 'clock')).toBe(1);
    expect(await examine()).toContainEqual(
      expect.stringMatching(/^warning workers: Worker .* clock is (9m59s|10m|10m1s) ahead/),
    );
    expect([raised(worker, 'clock').length, raised(peer, 'clock').length]).toEqual([1, 0]);
    const { unowned, workers } = JSON.parse((await usher(['shards', '-o', 'json', ...flags.slice(2)])).stdout);
    expect([unowned, workers.map(({ startedAt }) => Date.parse(startedAt) < Date.now())]).toEqual([[], [true, true]]);
  });
});

describe.concurrent('NATS', () => {
  // The packaged nats-server is older than `handshake_first`, so a relay does the handshake for it.
  test('wants TLS before it greets', async ({ expect, onTestFinished }) => {
    const { cert, key } = await makeCertificate('first');
    const relay = createServer({ cert: readFileSync(cert), key: readFileSync(key) }, (client) => {
      const server = connect(Number(new URL(sharedNats).port), '127.0.0.1');
      for (const socket of [client, server]) socket.on('error', () => [client, server].map((each) => each.destroy()));
      server.once('data', (greeting) => {
        client.write(greeting.toString().replace('{', '{"tls_required":true,'));
        client.pipe(server).pipe(client);
      });
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void relay.close());
    const nats = ['--nats', `tls://127.0.0.1:${(relay.address() as AddressInfo).port}`];
    const { worker } = await setUp(onTestFinished, { args: [...nats, '--nats-ca', cert] });
    await expect.poll(() => stateOf(worker)).toBe('joined');
    await expect
      .poll(async () => (await usher(['shards', ...nats])).stderr)
      .toMatch(/TLS to NATS .* failed \(self.signed/);
  });

  test.for(['publish', 'subscribe'])(
    'refuses to let it %s, and then allows it',
    async (verb, { expect, onTestFinished }) => {
      const configure = (permissions: string) =>
        write(
          `${verb}.conf`,
          `authorization { users = [{ user: usher, password: "50%", permissions: { ${permissions} } }] }`,
        );
      const port = await sandbox.freePort();
      // The sandbox's own server has flags that forbid a reload.
      const flags = [
        '--addr',
        '127.0.0.1',
        '--port',
        `${port}`,
        '--config',
        configure(`${verb}: { deny: "*.heartbeat" }`),
      ];
      const nats = sandbox.startChild('nats-server', [await sandbox.toolPath('nats-server'), ...flags]);
      onTestFinished(nats.kill);
      const { worker, examine } = await setUp(onTestFinished, {
        args: ['--nats', `nats://usher:50%25@127.0.0.1:${port}`],
      });
      await expect.poll(() => gauge(worker, 'nats-permissions')).toBe(1);
      expect(await examine()).toContainEqual(
        expect.stringMatching(verb === 'publish' ? /No worker is heard/ : /NATS refuses the heartbeats/),
      );
      configure('');
      nats.signal('SIGHUP');
      await expect.poll(async () => [stateOf(worker), await gauge(worker, 'nats-permissions')]).toEqual(['joined', 0]);
      expect(raised(worker, 'nats-permissions')).toMatchObject([
        { cause: expect.stringMatching(/Violation .*\.heartbeat/) },
      ]);
    },
  );

  test('gets a new certificate and new accounts, and the worker’s files follow later', async ({
    expect,
    onTestFinished,
  }) => {
    const [before, after] = [operatorSetUp(), operatorSetUp()];
    const { cert, key } = await makeCertificate('renewed');
    const nats = await sandbox.startNats({
      args: ['--config', write('renewed.conf', before.config), '--tls', '--tlscert', cert, '--tlskey', key],
    });
    onTestFinished(nats.stop);
    const trust = () => write('trusted.crt', readFileSync(cert, 'utf8'));
    const { worker, examine } = await setUp(onTestFinished, {
      args: ['--nats', nats.urls[0]!, '--nats-ca', trust(), '--nats-creds', write('renewed.creds', before.creds)],
    });
    await expect.poll(() => stateOf(worker)).toBe('joined');

    await makeCertificate('renewed');
    write('renewed.conf', after.config);
    await nats.stopNode(0);
    await nats.startNode(0);
    await expect.poll(() => [stateOf(worker), raised(worker, 'nats-credentials').length]).toEqual(['blind', 1]);
    expect(await gauge(worker, 'nats-credentials')).toBe(1);
    trust();
    expect(await examine()).toContainEqual(expect.stringMatching(/^error nats: .* refused the credentials/));
    write('renewed.creds', after.creds);
    await expect.poll(async () => [stateOf(worker), await gauge(worker, 'nats-credentials')]).toEqual(['joined', 0]);
    expect(raised(worker, 'nats-credentials')).toMatchObject([
      { cause: expect.stringMatching(/TLS .* failed \(self.signed/) },
    ]);
  });
});

test('clients that ask without reading get few answers, and probes and admissions go on', async ({
  expect,
  onTestFinished,
}) => {
  const consolePort = await sandbox.freePort();
  const { s, worker } = await setUp(onTestFinished, { args: ['--console', `${consolePort}`] });
  const port = Number(new URL(worker.httpUrl).port);
  const targets = [
    ...Array(10).fill([port, '/metrics']),
    [port, '/readyz'],
    [consolePort, '/api/overview'],
    [consolePort, '/main.js'],
  ];
  const sockets = targets.map(([port, path]) => {
    const socket = connect(port, '127.0.0.1').on('error', () => undefined);
    onTestFinished(() => void socket.destroy());
    socket.pause().write(`GET ${path} HTTP/1.1\r\nHost: localhost\r\n\r\n`.repeat(1_500));
    return socket;
  });
  await s.run();
  expect((await fetch(`${worker.httpUrl}/readyz`)).status).toBe(200);
  // Many honest scrapes at once are all answered.
  for (const text of await Promise.all(Array.from({ length: 40 }, () => scrape(worker))))
    expect(text).toContain('usher_workers 1');

  let answers = 0;
  for (const socket of sockets)
    socket.on('data', (data) => (answers += String(data).split('HTTP/1.1 ').length - 1)).resume();
  await s.until('the connections to end', () => answers > 100 || sockets.every(({ destroyed }) => destroyed));
  expect(answers).toBeLessThan(100);
});

test('etcd is restored from a backup, under a running worker and under one that sleeps through it', async ({
  expect,
  onTestFinished,
}) => {
  const { cluster, client } = world;
  const [awake, asleep] = await Promise.all([setUp(onTestFinished), setUp(onTestFinished)]);
  const scenes = [awake.s, asleep.s];
  for (const s of scenes) await s.submit();
  const backup = pathOf('backup');
  await cluster.restartEtcd((data) => cp(data, backup, { recursive: true }));

  // The backup lacks all of this, and the versions are far ahead of it.
  for (let n = 0; n < 300; n++)
    await sandbox.waitFor('etcd', () =>
      client.merge(kinds.WORKLOADS, awake.s.ref, { metadata: { labels: { n: `${n}` } } }),
    );
  for (const s of scenes) await s.reserve();
  const lost = await Promise.all(scenes.map((s) => s.request()));

  asleep.worker.signal('SIGSTOP');
  await cluster.restartApiServer(() =>
    cluster.restartEtcd(async (data) => {
      await rm(data, { recursive: true });
      await cp(backup, data, { recursive: true });
    }),
  );
  asleep.worker.signal('SIGCONT');

  for (const [index, s] of scenes.entries()) {
    const read = () => client.get<kinds.KubeObject>(REQUESTS, lost[index]!.metadata);
    expect(await read()).toBeUndefined();
    await s.reserve();
    await expect.poll(read).toBeDefined();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
  }
  expect(raised(asleep.worker, 'api-restored')).toHaveLength(1);
});

test('the check for a restore makes the server read one object at most, however many there are', async ({ expect }) => {
  const { client } = world;
  // No worker watches this kind, so every object that the server reads is read for this test.
  const configMaps = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
  const fetched = async () => {
    const { dispatcher, origin, headers } = await client.connection.session();
    const metrics = await (await dispatcher.request({ origin, headers, method: 'GET', path: '/metrics' })).body.text();
    const samples = metrics.matchAll(/^apiserver_storage_list_fetched_objects_total{.*"configmaps".*} (\d+)$/gm);
    return [...samples].reduce((total, [, value]) => total + Number(value), 0);
  };
  let last!: kinds.KubeObject;
  for (let n = 0; n < 20; n++)
    last = await client.create(configMaps, { metadata: { namespace: 'default', name: `many-${n}` } });

  const before = await fetched();
  const version = await client.currentVersion(configMaps);
  expect((await fetched()) - before).toBeLessThanOrEqual(1);
  expect(Number(version)).toBeGreaterThanOrEqual(Number(last.metadata.resourceVersion));
});
