/** One job, namespace or worker never holds up the others. The real quota controller and garbage collector run here. */
import { beforeAll, describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { kubectl } from '../support/commands.ts';
import { ownScene } from '../support/proxied.ts';
import { logOf, metricOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';

const { podSet } = sandbox.build;
const QUOTAS = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };
const world = useWorld();

beforeAll(async () => {
  const controllers = ['garbagecollector', 'resourcequota'];
  world.onStop((await sandbox.startControlPlane(world.cluster, { scheduler: false, controllers })).stop);
});

describe.concurrent('with the controller manager', () => {
  test('jobs of two pod sets all run under a quota of three PodTemplates', async ({ expect }) => {
    const s = await world.scene();
    const metadata = { namespace: s.namespace, name: 'templates' };
    await s.client.create(QUOTAS, { metadata, spec: { hard: { 'count/podtemplates': '3' } } });
    await expect
      .poll(() => s.client.get(QUOTAS, metadata))
      .toMatchObject({ status: { used: { 'count/podtemplates': '0' } } });
    const jobs = s.several(5);
    for (const job of jobs) await job.submit({ podSets: [podSet('head', 1, { cpu: '1' }), podSet('workers', 2)] });
    await Promise.all(jobs.map((job) => job.reserve()));
    await Promise.all(
      jobs.map(async (job) => {
        await job.answer('Provisioned');
        await job.checkIs('Ready');
        await s.client.delete(kinds.WORKLOADS, job.ref);
      }),
    );
    expect(s.created).toHaveLength(jobs.length);
    expect(JSON.stringify(jobs.map(({ versions }) => versions))).toContain('exceeded quota');
  });

  test('a Workload that is deleted with --cascade=orphan has its order cancelled', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await kubectl(world.cluster, ['delete', 'workload', 'train', '-n', s.namespace, '--cascade=orphan']);
    await s.swept();
    expect(s.created).toHaveLength(1);
  });

  test('an order that was orphaned while no worker ran is cancelled by the next', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, start } = await ownScene(world, onTestFinished);
    const worker = await start();
    await s.start();
    await worker.kill();
    await kubectl(world.cluster, ['delete', 'workload', 'train', '-n', s.namespace, '--cascade=orphan']);
    await expect.poll(() => s.templates.map(({ metadata }) => metadata.ownerReferences)).toEqual([undefined]);
    await start();
    await s.swept();
  });
});

describe('a webhook that hangs', () => {
  test.for([
    ['workloads/status', 2, 12],
    ['workloads/status', 20, 1],
    ['podtemplates', 6, 4],
  ] as const)(
    'on %s, in %i namespaces of %i jobs, stops no other namespace',
    async ([resource, count, each], { expect, onTestFinished }) => {
      const { s, start } = await ownScene(world, onTestFinished);
      const worker = await start();
      const namespaces = Array.from({ length: count }, (_, index) => `${s.namespace}-slow-${index}`);
      await s.add(...namespaces.map(sandbox.build.namespace));
      const jobs = namespaces.flatMap((namespace) => s.several(each).map(({ ref }) => s.about(ref.name, namespace)));
      const webhook = await sandbox.startWebhook(world.cluster, { resource, namespaces, user: 'usher', hang: true });
      onTestFinished(webhook.stop);
      await Promise.all(jobs.map((job) => job.arrive()));
      if (resource === 'workloads/status') await Promise.all(jobs.map((job) => job.answer('Provisioned')));
      await s.until('calls to hang', () => webhook.calls() >= count);

      await s.run();
      const givenUp = await metricOf(worker, /^usher_api_calls_total\{verb="(create|patch)".*code="0"/);
      expect(givenUp, 'it ran without waiting for a hanging call to time out').toBeUndefined();

      await webhook.stop();
      if (resource === 'podtemplates') await Promise.all(jobs.map((job) => job.answer('Provisioned')));
      for (const job of jobs) await job.checkIs('Ready');
    },
  );
});

// These run in turn, since a worker that gets no CPU is rightly covered for, which costs calls.
describe('three workers without NATS', () => {
  /** A read of the Workload, a template, a request and an event. */
  const CALLS_EACH = 4;
  const IDS = ['a', 'b', 'c'];

  // Slow workers show that slowness is not taken for death.
  test('share a backlog as they would with it, when it was lost', async ({ expect, onTestFinished }) => {
    const nats = await sandbox.startNats();
    onTestFinished(nats.stop);
    const { s, start } = await ownScene(world, onTestFinished);
    const workers = await Promise.all(
      IDS.map((id) => start({ args: ['--nats', nats.urls[0]!, '--worker-id', id, '--kube-qps', '6'] })),
    );
    const latest = (message: string) => workers.map((worker) => logOf(worker).findLast(({ msg }) => msg === message));
    await expect.poll(() => latest('shards assigned').flatMap((entry) => entry?.members)).toHaveLength(9);
    await nats.stopNode(0);
    await expect.poll(() => latest('worker state').map((entry) => entry?.state)).toEqual(['blind', 'blind', 'blind']);

    const jobs = s.several(60);
    for (const job of jobs) await job.submit();
    await Promise.all(jobs.map((job) => job.reserve()));
    await s.until('every order and its event', () => s.events.length >= jobs.length);
    expect(s.created).toHaveLength(jobs.length);
    expect(s.calls.length).toBeLessThanOrEqual(1.4 * CALLS_EACH * jobs.length);
  });

  test('that never reach it, and start on a backlog, waste few calls', async ({ expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished);
    const jobs = s.several(300);
    for (const job of jobs) await job.arrive();
    const nats = `nats://127.0.0.1:${await sandbox.freePort()}`;
    await Promise.all(IDS.map((id) => start({ args: ['--nats', nats, '--worker-id', id] })));
    await s.until('every order and its event', () => s.events.length >= jobs.length);
    expect(s.created).toHaveLength(jobs.length);
    expect(s.calls.length).toBeLessThanOrEqual(1.15 * CALLS_EACH * jobs.length);
  });
});
