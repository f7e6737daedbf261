/** `usher run` as a process: its flags, its errors, its probes and its end. */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { installCrds } from '../../tools/sandbox/cluster.ts';
import type { Crd } from '../../tools/sandbox/crds.ts';
import {
  USHER_BIN,
  build,
  createAll,
  freePort,
  startChild,
  startRelay,
  startWorker,
} from '../../tools/sandbox/index.ts';
import { proxiedScene } from '../support/proxied.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false });

async function failureOf(args: string[], env = {}) {
  const child = startChild('usher', [process.execPath, USHER_BIN, 'run', '--log-level=silent', ...args], {
    HOME: world.cluster.directory,
    ...env,
  });
  expect((await child.exited).code).toBeGreaterThan(0);
  expect(child.logs).toHaveLength(1);
  return child.logs[0];
}

describe.concurrent('one sentence names the cause and the cure', () => {
  test.for([
    [[], /^usher: No kubeconfig at .*; name one with --kubeconfig/],
    [['--kubeconfig', 'absent'], /^usher: Cannot read kubeconfig absent .*; mend it/],
    [['--lifecycle', 'both'], /--lifecycle.*'both' is invalid; allowed choices are self, kueue\.$/],
    [['--kube-qps', '0'], /--kube-qps.*; give a number above 0\.$/],
    [['--http', 'here'], /--http.*; give HOST:PORT/],
    [['--shards', '1e3'], /--shards.*; give a whole number from 1 to 4096\.$/],
    [
      ['--nats', 'http://user:secret@127.0.0.1'],
      /^usher: Address 1 of --nats is not a NATS URL; write it as nats:\/\/HOST:PORT or tls:\/\/HOST:PORT\.$/,
    ],
    [['--lifecylce', 'self'], /unknown option '--lifecylce'.*--lifecycle/],
  ] as const)('%j', async ([args, sentence], { expect }) => expect(await failureOf([...args])).toMatch(sentence));

  const url = 'nats://usher:hunter2@127.0.0.1:1';
  test.for<[string[], RegExp, object?]>([
    [[`--nast=${url}`], /unknown option '--nast'/],
    [['--nats-pasword=hunter2'], /unknown option '--nats-pasword'; see/],
    [['--shards', url], /--shards.*; give a whole number/],
    [['--worker-id', url], /--worker-id holds a NATS URL with credentials/],
    [[], /USHER_HTTP.*; give HOST:PORT/, { USHER_HTTP: 'usher:hunter2@127.0.0.1:1' }],
    [[], /--kubeconfig holds a NATS URL with credentials/, { USHER_KUBECONFIG: url }],
    [['--nats', url.replace('@', '%@')], /Address 1 of --nats has a bare % in its user or password; .*%25/],
    [['--nats', 'nats://hunter2:12/34@127.0.0.1:1'], /Address 1 of --nats has one of \/ \? # ,/],
  ])('and never a password: %j %s', async ([args, sentence, env], { expect }) => {
    const line = await failureOf(args, env);
    expect(line).not.toContain('hunter2');
    expect(line).toMatch(sentence);
  });

  test('a bad variable', async ({ expect }) => {
    expect(await failureOf([], { USHER_LIFECYCLE: 'both' })).toMatch(/USHER_LIFECYCLE.*allowed choices/);
  });

  test('an unknown context', async ({ expect }) => {
    expect(await failureOf([], { USHER_KUBECONFIG: world.cluster.kubeconfig, USHER_CONTEXT: 'prod' })).toMatch(
      /no context "prod"; choose/,
    );
  });

  test('a refused permission', async ({ expect }) => {
    expect(await failureOf(['--kubeconfig', world.cluster.kubeconfigFor('nobody')])).toMatch(
      /Permission to read \S+ was refused .*; grant it/,
    );
  });

  test('refused credentials', async ({ expect }) => {
    expect(await failureOf(['--kubeconfig', world.cluster.kubeconfigFor({ token: 'wrong' })])).toMatch(
      /refused the credentials; log in/,
    );
  });

  test('a port in use', async ({ expect }) => {
    const args = ['--kubeconfig', world.cluster.kubeconfig, '--http', new URL(world.cluster.server).host];
    expect(await failureOf(args)).toMatch(/Cannot listen on .*; give --http another address/);
  });
});

describe.concurrent('a worker', () => {
  test('waits for an API server that is away: alive, not ready, and quiet', async ({ expect, onTestFinished }) => {
    const relay = await startRelay(world.cluster.server);
    relay.cut();
    const worker = await startWorker({ kubeconfig: world.cluster.kubeconfigFor('usher', relay.url) });
    onTestFinished(() => worker.kill().then(relay.stop));
    const status = async (path: string) => (await fetch(worker.httpUrl + path)).status;
    await expect
      .poll(() => worker.logs.join())
      .toMatch(/"topic":"api-server","cause":"[^"]*waiting for the API server/);
    expect([await status('/healthz'), await status('/readyz'), await status('/other')]).toEqual([200, 503, 404]);
    relay.mend();
    await worker.ready();
    expect(worker.logs.filter((line) => line.includes('"msg":"fault"'))).toHaveLength(1);
  });

  test('exits 0 on SIGTERM while the API server is away', async ({ expect }) => {
    const worker = await startWorker({
      kubeconfig: world.cluster.kubeconfigFor('usher', `https://127.0.0.1:${await freePort()}`),
    });
    await expect.poll(() => worker.logs.join()).toContain('waiting for the API server');
    expect(await worker.stop()).toEqual({ code: 0, signal: null });
  });

  test('finishes its write in flight on SIGTERM, with its event, and exits 0', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    const worker = await start();
    await s.start();
    const held = proxy.hold('PATCH workloads/status');
    await s.answer('Provisioned');
    const write = await held;
    const exit = worker.stop();
    await expect.poll(() => worker.logs.join()).toContain('leaving');
    expect((await fetch(`${worker.httpUrl}/readyz`)).status).toBe(503);
    await write.forward();
    expect(await exit).toEqual({ code: 0, signal: null });
    await s.event('to Ready');
  });

  test("never logs a pod's environment, even when a refusal quotes it", async ({ expect, onTestFinished }) => {
    const { s, start } = await proxiedScene(world, onTestFinished);
    const worker = await start('--log-level', 'trace');
    const containers = [{ name: 'main', image: 'trainer', env: [{ name: 'NOT=VALID-hunter2', value: 'hunter2' }] }];
    await s.submit({ podSets: [{ name: 'main', count: 1, template: { spec: { containers } } }] });
    await s.reserve();
    await s.checkSays(/^Error creating PodTemplate.*hunter2/);
    await expect.poll(() => worker.logs.join()).toContain('a write failed');
    expect(worker.logs.join()).not.toContain('hunter2');
  });

  test('turns any outside text into writes that the server accepts, unchanged', async ({ expect, onTestFinished }) => {
    const { s, start } = await proxiedScene(world, onTestFinished);
    world.worker = await start();
    const awkward = fc.constantFrom(...'\0\t\n\r\x1b\x7f\x85\x9f\xa0"\'\\%#: -\u2028\u2029\ufeff\ufffe\uffff🙂');
    const text = fc.string({
      unit: fc.oneof(awkward, fc.string({ unit: 'binary', minLength: 1, maxLength: 1 })),
      minLength: 20,
      maxLength: 60,
    });
    const messages = fc.sample(text, { seed: 3, numRuns: 12 });
    await s.start();
    for (const message of messages) {
      await s.answer('Accepted', { message });
      await s.checkSays(message);
    }
    await s.answer('Failed', { message: messages.join('').repeat(200).slice(0, 30_000).toWellFormed() });
    expect((await s.untilTrue('Evicted')).message).toContain(messages.join(''));
    await s.event('EvictedDueToAdmissionCheck');
    expect(s.calls.filter(({ code }) => code >= 400)).toEqual([]);
  });
});

test('a missing CRD is named, with what to install', async ({ onTestFinished }) => {
  const name = kinds.qualifiedName(kinds.FLAVORS);
  const { spec } = (await world.client.get<Crd>(kinds.CRDS, { name }))!;
  await world.client.delete(kinds.CRDS, { name });
  await expect.poll(() => world.client.get(kinds.CRDS, { name })).toBeUndefined();
  onTestFinished(async () => {
    await installCrds(world.client, [{ metadata: { name }, spec }]);
    await createAll(world.client, build.flavor('default'));
  });
  await expect.poll(() => world.client.list(kinds.FLAVORS).catch(({ code }) => code)).toBe(404);
  expect(await failureOf(['--kubeconfig', world.cluster.kubeconfig])).toMatch(
    /does not serve resourceflavors.kueue.x-k8s.io .*; install/,
  );
});
