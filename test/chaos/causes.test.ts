/** The cause of each of the checker's tolerances, on real servers. No worker runs, so none is usher's doing. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { CLUSTER_QUEUES, NODES, PODS, TEMPLATES, WORKLOADS } from '../../src/kube/resources.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import type { Cause } from '../../tools/chaos/checker/tolerances.ts';
import { checksOf, isLive, type Pod } from '../../tools/chaos/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { startServer } from '../../tools/sandbox/tools.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import { startProxy } from '../support/proxy.ts';
import { useWorld } from '../support/world.ts';

const { build, createAll } = sandbox;
const world = useWorld({ lifecycle: false });

beforeAll(async () => {
  world.onStop((await sandbox.startControlPlane(world.cluster, { controllers: [] })).stop);
  world.onStop((await sandbox.startKubelet(world.client)).stop);
  await createAll(world.client, build.priorityClass('low', -5));
});

const cause = (name: Cause, shows: string) => `${name}: ${shows}`;
const ref = (name: string) => ({ namespace: 'default', name });
const templateOf = (name: string) => ({ metadata: ref(name), template: build.podSet().template });
const podNamed = (name: string) => world.client.get<Pod>(PODS, ref(name));
const applyStatus = (name: string, status: object) =>
  world.client.apply<Workload>(WORKLOADS, { metadata: ref(name), status }, 'another', { subresource: 'status' });

function addPod(name: string, pool: string, spec: object = {}) {
  const { template } = build.podSet('main', 1, undefined, { nodeSelector: { pool }, ...spec });
  return world.client.create(PODS, { metadata: ref(name), spec: template.spec });
}

/** A node that is full with a pod of low priority, which has the node's name. */
async function addHeldNode(name: string, pool: string) {
  await world.client.create(NODES, build.node(name, { name: pool }));
  await addPod(name, pool, { priorityClassName: 'low', nodeName: name });
  await expect.poll(async () => (await podNamed(name))?.status?.phase).toBe('Running');
}

async function intercept(options: Omit<sandbox.WebhookOptions<object>, 'namespaces'> & object) {
  const webhook = await sandbox.startWebhook(world.cluster, { namespaces: ['default'], ...options } as never);
  onTestFinished(webhook.stop);
  return webhook;
}

test(cause('unfenced write', 'a creation that was sent before an eviction is stored after it'), async () => {
  await createAll(world.client, build.workload('late'));
  await sandbox.reserve(world.client, ref('late'));
  const relay = await sandbox.startRelay(world.cluster.server);
  const client = new KubeClient({ kubeconfig: world.cluster.kubeconfigFor('usher', relay.url) });
  onTestFinished(() => relay.stop().then(() => client.close()));
  expect(isLive((await client.get<Workload>(WORKLOADS, ref('late')))!)).toBe(true);
  relay.cut('stall');
  const creation = client.create(TEMPLATES, templateOf('late'));
  const evicted = await sandbox.preempt(world.client, ref('late'));
  relay.mend();
  expect(revisionOf(await creation)).toBeGreaterThan(revisionOf(evicted));
});

test(cause('unfenced write', 'the scheduler preempts for a pod that has been deleted'), async () => {
  await addHeldNode('victim', 'withdrawn');
  const webhook = await intercept({ hang: true, resource: 'pods', user: 'control-plane', operations: ['DELETE'] });
  await addPod('withdrawn', 'withdrawn');
  await expect.poll(webhook.calls).toBeGreaterThan(0);
  await world.client.delete(PODS, ref('withdrawn'));
  expect((await podNamed('victim'))?.metadata).not.toHaveProperty('deletionTimestamp');
  await webhook.stop();
  await expect.poll(() => podNamed('victim')).toBeUndefined();
});

/** A second scheduler, named `lagging`, behind a proxy. */
async function startLaggingScheduler() {
  const { cluster, client } = world;
  const proxy = await startProxy(cluster, (await client.connection.session()).headers);
  onTestFinished(proxy.stop);
  const config = join(cluster.directory, 'lagging-scheduler.json');
  const clientConnection = { kubeconfig: cluster.kubeconfigFor('nobody', proxy.url), contentType: 'application/json' };
  const type = { apiVersion: 'kubescheduler.config.k8s.io/v1', kind: 'KubeSchedulerConfiguration' };
  writeFileSync(config, JSON.stringify({ ...type, clientConnection, profiles: [{ schedulerName: 'lagging' }] }));
  const args = ['--secure-port=0', '--leader-elect=false', `--config=${config}`];
  const scheduler = await startServer('kube-scheduler', args, cluster.directory);
  onTestFinished(async () => void (await scheduler.kill()));
  return proxy;
}

// This is why `api-restart` restarts the scheduler too.
test('kube-scheduler goes on counting a pod that it has bound, if it misses the pod’s deletion', async () => {
  const { client } = world;
  const proxy = await startLaggingScheduler();
  const submit = async (name: string) => {
    await addPod(name, 'haunted', { schedulerName: 'lagging', terminationGracePeriodSeconds: 0 });
    await expect.poll(async () => (await podNamed(name))?.status?.conditions).toBeDefined();
  };

  await submit('missed');
  const catchUp = proxy.lag('pods');
  await client.create(NODES, build.node('haunted', { name: 'haunted' }));
  await expect.poll(async () => (await podNamed('missed'))?.spec.nodeName).toBe('haunted');
  await client.delete(PODS, ref('missed'));
  await expect.poll(() => podNamed('missed')).toBeUndefined();
  await addPod('missed', 'elsewhere');
  proxy.expire('pods');
  catchUp();
  await submit('next');
  expect(JSON.stringify((await podNamed('next'))?.status)).toContain(`Insufficient ${build.GPU}`);
});

test(cause('lost binding', 'the scheduler gives the same room twice if it hears nothing of the first'), async () => {
  const proxy = await startLaggingScheduler();
  for (const name of ['first', 'second']) {
    await addPod(name, 'overbooked', { schedulerName: 'lagging' });
    await expect.poll(async () => (await podNamed(name))?.status?.conditions).toBeDefined();
  }
  proxy.lag('pods');
  proxy.intercept('POST pods/binding', (exchange) => exchange.forward({ lose: true }));
  await world.client.create(NODES, build.node('overbooked', { name: 'overbooked' }));
  for (const name of ['first', 'second'])
    await expect.poll(async () => (await podNamed(name))?.spec.nodeName).toBe('overbooked');
});

test(cause('outranked nomination', 'a later pod of a higher priority gets the room that another made'), async () => {
  await createAll(world.client, build.priorityClass('high', 5));
  await addHeldNode('cleared', 'outranked');
  const webhook = await intercept({ hang: true, resource: 'pods', user: 'control-plane', operations: ['DELETE'] });
  await addPod('nominated', 'outranked');
  await expect.poll(webhook.calls).toBeGreaterThan(0);
  await addPod('higher', 'outranked', { priorityClassName: 'high' });
  await expect.poll(async () => (await podNamed('higher'))?.status?.conditions).toBeDefined();
  await webhook.stop();
  await expect.poll(async () => (await podNamed('higher'))?.spec.nodeName).toBe('cleared');
  expect((await podNamed('nominated'))?.spec.nodeName).toBeUndefined();
});

test(cause('refused write', 'a webhook keeps a part of an order from being made'), async () => {
  await intercept({ refuse: 'Not now', resource: 'podtemplates' });
  await expect(world.client.create(TEMPLATES, templateOf('refused'))).rejects.toThrow('Not now');
});

test(cause('unpaired preemption', 'of two like victims the scheduler takes the newer, whosever it is'), async () => {
  await addHeldNode('own', 'swap');
  const startedAt = Date.parse(String((await podNamed('own'))!.status!.startTime));
  await expect.poll(Date.now).toBeGreaterThan(startedAt + 1_000);
  await addHeldNode('other', 'swap');
  await addPod('starting', 'swap');
  await expect.poll(async () => (await podNamed('starting'))?.spec.nodeName).toBe('other');
});

test(cause('Kueue’s reset', 'an apply that leaves out a retryCount does not remove another manager’s'), async () => {
  await createAll(world.client, build.workload('counted'));
  const [check] = checksOf(await sandbox.reserve(world.client, ref('counted'), { checks: ['check'] }));
  await applyStatus('counted', { admissionChecks: [{ ...check, state: 'Ready', retryCount: 2 }] });
  expect(checksOf(await sandbox.preempt(world.client, ref('counted')))).toMatchObject([
    { message: expect.stringMatching(/Previously: Ready$/), retryCount: 2 },
  ]);
});

describe.skipIf(!HAS_KUEUE)(`beside Kueue${KUEUE_NOTE}`, () => {
  test(cause('Kueue’s reservation', 'it brings back a requeueAt that was removed meanwhile'), async () => {
    const requeueState = { requeueAt: '2026-01-01T00:00:00Z' };
    await createAll(world.client, ...build.queues('backoff'), build.workload('backoff', { queue: 'backoff' }));
    await applyStatus('backoff', { requeueState });
    const webhook = await intercept({ hang: true, resource: 'workloads/status', user: 'kueue' });
    world.onStop((await sandbox.startKueue(world.cluster)).kill);
    const queue = () => world.client.get<{ status?: object }>(CLUSTER_QUEUES, { name: 'backoff' });
    await expect.poll(async () => (await queue())?.status).toMatchObject({ reservingWorkloads: 1 });
    await world.client.merge(WORKLOADS, ref('backoff'), { status: { requeueState: null } }, { subresource: 'status' });
    await webhook.stop();
    const reserved = await sandbox.waitFor('the reservation', async () => {
      const workload = await world.client.get<Workload>(WORKLOADS, ref('backoff'));
      return workload && isLive(workload) && workload;
    });
    expect(reserved.status?.requeueState).toEqual(requeueState);
  });
});
