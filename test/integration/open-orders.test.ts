/** An open order is a place in the cloud's queue: what may end it, what must not, and what may stand for it. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { build, release, startWebhook } from '../../tools/sandbox/index.ts';
import { createAccount } from '../support/accounts.ts';
import { doctor } from '../support/commands.ts';
import { refuse } from '../support/policy.ts';
import { ownScene, proxiedScene } from '../support/proxied.ts';
import { startProxy } from '../support/proxy.ts';
import type { PodTemplate } from '../support/record.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { logOf, warningsOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';

const { GPU, podSet } = build;
const world = useWorld();
const steps = [{ config: 'reserved' }, { config: 'queued' }];

const uids = (objects: kinds.KubeObject[]) => objects.map(({ metadata }) => metadata.uid).sort();
const gpusOf = (object?: PodTemplate) => object?.template.spec?.containers[0]?.resources?.requests?.[GPU];
const setGpus = (s: Scene, { metadata }: PodTemplate, gpus: string) =>
  s.client.merge(kinds.TEMPLATES, metadata, { template: podSet('main', 1, { [GPU]: gpus }).template });

/** Deletes a cluster-scoped object, and resolves with a function that puts it back. */
async function takeAway(resource: kinds.Resource, name: string) {
  const { spec } = (await world.client.get<{ spec?: object }>(resource, { name }))!;
  await world.client.delete(resource, { name });
  return () => world.client.create(resource, { metadata: { name }, spec });
}

describe.concurrent('something that is missing', () => {
  test.for([
    ['config', kinds.CONFIGS, undefined, ''],
    ['plan', kinds.PLANS, { steps }, ''],
    ['own step’s config', kinds.CONFIGS, { steps }, '-reserved'],
    ['next step’s config', kinds.CONFIGS, { steps }, '-queued'],
    ['flavor', kinds.FLAVORS, undefined, ''],
  ] as const)(
    'ends no order while its %s is away, and an answer still counts',
    async ([, resource, plan, suffix], { expect }) => {
      const s = await world.scene({ plan });
      await s.add(build.flavor(s.check, { nodeLabels: { pool: 'a100' } }));
      const [lucky, patient] = s.several(2);
      const requests = await Promise.all([lucky!, patient!].map((each) => each.start({}, { flavor: s.check })));
      const putBack = await takeAway(resource, s.check + suffix);
      await s.settle();
      expect(uids(s.requests)).toEqual(uids(requests));
      await lucky!.answer('Provisioned');
      await lucky!.checkIs('Ready');
      await patient!.answer('Accepted', { message: 'ETA 1h' });
      await patient!.checkSays(/ETA 1h/);
      await putBack();
      await s.settle();
      expect([uids(s.requests), s.created.length, lucky!.consumes()]).toEqual([
        uids(requests),
        2,
        lucky!.requestName(),
      ]);
    },
  );

  test('ends no order while its AdmissionCheck is away', async ({ expect }) => {
    const s = await world.scene();
    const request = await s.start();
    const putBack = await takeAway(kinds.ADMISSION_CHECKS, s.check);
    await s.settle();
    expect(uids(s.requests)).toEqual(uids([request]));
    await s.answer('Provisioned');
    await putBack();
    await s.checkIs('Ready');
    expect(s.created).toHaveLength(1);
  });

  test('ends no order at step 2 when a third step is added before its config', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    await s.start();
    await s.answer('Failed');
    const request = await s.atStep('queued');
    await s.editPlan({ steps: ['reserved', 'queued', 'spot'].map((name) => ({ config: `${s.check}-${name}` })) });
    await s.settle();
    expect(uids(s.requests)).toEqual(uids([request]));
    await s.add(build.config(`${s.check}-spot`, { provisioningClassName: 'spot' }));
    await s.checkSays(/^Step 2 of 3/);
    expect([uids(s.requests), s.classes]).toEqual([uids([request]), ['reserved', 'queued']]);
  });

  test('ends no order after a worker starts with the plan away', async ({ expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished, { plan: { steps } });
    const first = await start();
    await s.start();
    await s.answer('Failed');
    const request = await s.atStep('queued');
    await first.kill();
    const putBack = await takeAway(kinds.PLANS, s.check);
    await start();
    await s.settle();
    await putBack();
    await s.settle();
    expect([uids(s.requests), s.classes]).toEqual([uids([request]), ['reserved', 'queued']]);
  });
});

describe.concurrent('something that cannot be read', () => {
  test('leaves the last known plans standing, and the worker names it', async ({ expect, onTestFinished }) => {
    const groups = ['', 'events.k8s.io', 'kueue.x-k8s.io', 'autoscaling.x-k8s.io', 'node.k8s.io', 'scheduling.k8s.io'];
    const rights = (apiGroups: string[]) => [{ apiGroups, resources: ['*'], verbs: ['*'] }];
    const account = await createAccount(world.cluster, 'worker', rights([...groups, 'kueue-usher.dev']));
    const proxy = await startProxy(world.cluster);
    onTestFinished(async () => proxy.stop());
    const { s, start } = await ownScene(world, onTestFinished, { plan: { steps } });
    const worker = await start({ kubeconfig: account.kubeconfig(proxy.url) });
    const request = await s.start();

    await account.grant(rights(groups));
    // Rights are checked only when a watch opens.
    proxy.expire('provisioningplans');
    await expect.poll(() => warningsOf(worker).join('\n')).toMatch(/provisioningplans.*(forbidden|refused)/i);
    await s.settle();
    expect(uids(s.requests)).toEqual(uids([request]));
    await s.about('later').start();
  });

  test('is not taken by a dry run for no difference', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, startRival } = await proxiedScene(world, onTestFinished);
    const worker = await startRival();
    const template = await s.templateOf(await s.start());
    await s.settle();
    await worker.kill();
    await setGpus(s, template, '64');
    proxy.intercept('GET podtemplates', (exchange) => exchange.refuse(500), { times: 2 });
    const dryRun = await start('--dry-run', '--dry-run-grace', '1s');
    await expect
      .poll(() => logOf(dryRun).filter(({ msg }) => msg === 'difference'))
      .toContainEqual(
        expect.objectContaining({ workload: `${s.namespace}/train`, found: expect.stringContaining('"64"') }),
      );
  });
});

describe.concurrent('what the server makes of an order', () => {
  test.for([
    ['adds a parameter', ({ spec }) => (spec.parameters = { ...spec.parameters, zone: 'b' })],
    ['changes a parameter', ({ spec }) => (spec.parameters = { limit: '60' })],
    ['changes the class', ({ spec }) => (spec.provisioningClassName = 'house-class')],
  ] as [string, (request: ProvisioningRequest) => unknown][])(
    'a webhook that %s gets one request, which an edit still replaces',
    async ([, mutate], { expect, onTestFinished }) => {
      const s = await world.scene({ config: { parameters: { limit: '600' } } });
      const webhook = await startWebhook(world.cluster, {
        resource: 'provisioningrequests',
        namespaces: [s.namespace],
        mutate,
      });
      onTestFinished(webhook.stop);
      await s.start();
      await s.settle();
      expect([s.created.length, webhook.calls()]).toEqual([1, 1]);
      await s.editConfig({ parameters: { limit: '900' } });
      await s.until('its replacement', () => s.created.length === 2);
      await s.answer('Provisioned');
      await s.checkIs('Ready');
      expect(s.created).toHaveLength(2);
    },
  );

  test('a webhook that adds to each template gets one request, and no endless repair', async ({
    expect,
    onTestFinished,
  }) => {
    const s = await world.scene();
    const mutate = ({ template }: PodTemplate) => {
      template.metadata = { ...template.metadata, labels: { team: 'vision' } };
      template.spec!.tolerations = [{ key: 'house', operator: 'Exists' }];
    };
    const webhook = await startWebhook(world.cluster, { resource: 'podtemplates', namespaces: [s.namespace], mutate });
    onTestFinished(webhook.stop);
    await s.start();
    await s.settle();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await s.settle();
    expect([s.created.length, s.status()?.state]).toEqual([1, 'Ready']);
    expect(webhook.calls()).toBeLessThanOrEqual(2);
  });

  test('a request that is deleted again and again is made more slowly, and the check says so', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    const isSlowed = () => /replaced \d+ times/.test(s.status()?.message ?? '');
    let deleted = 0;
    while (!isSlowed()) {
      expect(++deleted).toBeLessThan(20);
      await s.client.delete(REQUESTS, { namespace: s.namespace, name: s.requestName() });
      await s.until('another request, or a pause', () => s.created.length > deleted || isSlowed());
    }
    // The watch of requests may lag, and still show the one that was deleted.
    await s.until('the pause to end', () => s.created.length > deleted);
    await s.answer('Provisioned');
    expect((await s.checkIs('Ready')).retryCount ?? 0).toBe(0);
  });
});

describe.concurrent('what a tenant does to an order', () => {
  test('a deleted template is put back, and the request is kept', async ({ expect }) => {
    const s = await world.scene();
    const request = await s.start({ podSets: [podSet('head', 1), podSet('workers', 3, { [GPU]: '8' })] });
    const { metadata } = await s.templateOf(request, 1);
    await s.client.delete(kinds.TEMPLATES, metadata);
    await s.until('a new template', () => world.templates.created(s.namespace).length === 3);
    expect(gpusOf(await s.templateOf(request, 1))).toBe('8');
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    expect(uids(s.created)).toEqual(uids([request]));
  });

  test('an edited template is repaired, and the request is kept', async ({ expect }) => {
    const s = await world.scene();
    const request = await s.start();
    await setGpus(s, await s.templateOf(request), '8');
    await expect
      .poll(() => world.templates.history(s.namespace).map(({ object }) => gpusOf(object)))
      .toEqual(['1', '8', '1']);
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    expect(uids(s.created)).toEqual(uids([request]));
  });

  test.for(['deleted', 'provisioned'])(
    'an edited template whose request is %s while no worker runs gives way to a true order',
    async (fate, { expect, onTestFinished }) => {
      const { s, start } = await ownScene(world, onTestFinished);
      const worker = await start();
      const request = await s.start();
      const template = await s.templateOf(request);
      await worker.kill();
      await setGpus(s, template, '8');
      await (fate === 'deleted' ? s.client.delete(REQUESTS, request.metadata) : s.answer('Provisioned'));
      await start();
      await s.until('usher to act', () => s.created[1] ?? s.status()?.state === 'Ready');
      expect(s.status()?.state).toBe('Pending');
      const name = s.created[1]!.spec.podSets[0]!.podTemplateRef.name;
      expect(gpusOf(await s.client.get(kinds.TEMPLATES, { namespace: s.namespace, name }))).toBe('1');
    },
  );

  test.for([
    ['one small pod', 1, false],
    ['as many small pods', 64, false],
    ['one pod of our own template', 1, true],
  ] as const)(
    'our stamp on an older, provisioned request for %s admits nothing',
    async ([, count, ourTemplate], { expect }) => {
      const s = await world.scene();
      const metadata = (name: string) => ({
        namespace: s.namespace,
        name,
        labels: { 'kueue.x-k8s.io/managed': 'true' },
      });
      await s.client.create(kinds.TEMPLATES, {
        metadata: metadata('small'),
        template: podSet('main', 1, { cpu: '1' }).template,
      });
      const podTemplateRef = { name: ourTemplate ? `ppt-${s.requestName()}-main` : 'small' };
      const spec = { provisioningClassName: build.DEFAULT_CLASS, podSets: [{ count, podTemplateRef }] };
      await s.client.create(REQUESTS, { metadata: metadata('older'), spec });
      await s.answer('Provisioned', {}, 'older');
      const real = await s.start({ podSets: [podSet('main', 64)] });

      const copyStamp = (resource: kinds.Resource, from: kinds.KubeObject, name: string) => {
        const annotations = JSON.parse(JSON.stringify(from.metadata.annotations).replaceAll(from.metadata.name, name));
        return s.client.merge(resource, metadata(name), { metadata: { annotations } });
      };
      if (!ourTemplate) await copyStamp(kinds.TEMPLATES, await s.templateOf(real), 'small');
      await copyStamp(REQUESTS, real, 'older');
      await s.settle();
      expect(s.versions.flatMap(({ status }) => status?.admissionChecks?.[0]?.state ?? [])).not.toContain('Ready');
      expect(uids(s.requests)).toContain(real.metadata.uid);
      await s.answer('Provisioned');
      await s.checkIs('Ready');
      expect(s.consumes()).toBe(real.metadata.name);
    },
  );
});

describe.concurrent('a step that cannot order', () => {
  const hurried = steps.map((step) => ({ ...step, timeout: '2s' }));

  test('gives way at its deadline when its request is refused', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [hurried[0]!, steps[1]!] } });
    await refuse(s, 'provisioningrequests', { unless: "object.spec.provisioningClassName != 'reserved'" });
    await s.arrive();
    await s.atStep('queued');
    await s.checkSays(/^Step 2 of 2 .*after step 1 ended with Timeout/);
    expect(JSON.stringify(s.versions)).toContain('Error creating ProvisioningRequest');
  });

  test.for([
    ['every template is', 'podtemplates', 'false'],
    ['the next step’s template is', 'podtemplates', "!object.metadata.name.contains('step2')"],
    ['the next step’s request is', 'provisioningrequests', "object.spec.provisioningClassName != 'queued'"],
  ])('ends in Retry when %s refused', async ([, resource, unless], { expect }) => {
    const s = await world.scene({ plan: { steps: hurried } });
    await refuse(s, resource!, { unless });
    await s.arrive();
    expect((await s.untilTrue('Evicted')).message).toContain('Retrying after timeout');
    await s.swept();
  });

  test('ends in Retry when its flavor does not exist', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [hurried[0]!] } });
    await s.arrive({}, { flavor: s.check });
    expect((await s.untilTrue('Evicted')).message).toContain('Retrying after timeout');
  });
});

describe.concurrent('an order that has no use', () => {
  test('goes with its Workload, with no garbage collector', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await s.client.delete(kinds.WORKLOADS, s.ref);
    await s.swept();
    expect(s.created).toHaveLength(1);
  });

  test('is not tried again in a namespace that is being deleted, until one of that name is back', async ({
    expect,
  }) => {
    const s = await world.scene();
    const namespace = { name: s.namespace };
    const others = s.several(6);
    for (const each of [s, ...others]) await each.submit();
    await s.client.delete(kinds.NAMESPACES, namespace);
    const probe = { metadata: { namespace: s.namespace, name: 'probe' }, template: podSet().template };
    const isOpen = () =>
      s.client.create(kinds.TEMPLATES, probe, { query: { dryRun: 'All' } }).then(Boolean, () => false);
    await expect.poll(isOpen).toBe(false);
    await s.reserve();
    await s.checkSays(/^Error creating PodTemplate .*being terminated/);
    for (const each of others) await each.reserve();
    for (const each of others) await each.checkSays(/being (terminated|deleted)/);
    await s.settle();
    expect(s.calls.filter(({ verb }) => verb === 'create').map(({ what }) => what)).toEqual(['create podtemplates']);

    // As the namespace controller would, which takes it some seconds.
    await s.past(new Date().toISOString(), 1_000);
    for (const { ref } of [s, ...others]) await s.client.delete(kinds.WORKLOADS, ref);
    const { metadata } = (await s.client.get<kinds.KubeObject>(kinds.NAMESPACES, namespace))!;
    await s.client.update(kinds.NAMESPACES, { metadata, spec: { finalizers: [] } }, 'finalize');
    await s.add(build.namespace(s.namespace));
    await expect.poll(isOpen).toBe(true);
    await s.about('reborn').start();
  });

  test('is not made on a MultiKueue manager, and the check and doctor say why', async ({ expect }) => {
    const s = await world.scene();
    const checks = [s.check, await s.addCheck('dispatch', 'kueue.x-k8s.io/multikueue')];
    await s.add(build.clusterQueue(s.check, { checks }));
    await s.settle();
    await s.arrive({}, { checks, clusterQueue: s.check });
    await s.until('usher to act', () => s.created[0] ?? s.status()?.message);
    expect([s.created, s.templates, s.status()?.message]).toEqual([[], [], expect.stringContaining('MultiKueue')]);
    const { faults } = await doctor(['--kubeconfig', world.cluster.kubeconfig]);
    expect(faults.filter((fault) => fault.includes(`ClusterQueue ${s.check} `))).toContainEqual(
      expect.stringContaining('MultiKueue'),
    );
  });
});

describe.concurrent('a check that is required only on some flavors', () => {
  test('keeps its count of attempts while Kueue has dropped it', async ({ expect }) => {
    const s = await world.scene({ config: { retryStrategy: { ...NO_BACKOFF.retryStrategy, backoffLimitCount: 1 } } });
    await s.add(
      build.flavor(s.check),
      build.clusterQueue(s.check, { checks: [{ name: s.check, onFlavors: [s.check] }] }),
    );
    await s.settle();
    const reservation = { clusterQueue: s.check, flavor: s.check };
    await s.start({}, reservation);
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    await release(s.client, s.ref);
    await s.untilTrue('Requeued');
    await s.client.merge(kinds.WORKLOADS, s.ref, { status: { admissionChecks: null } }, { subresource: 'status' });
    await s.swept();
    await s.reserve(reservation);
    expect((await s.until('another request', () => s.created[1])).metadata.name).toBe(s.requestName(2));
    await s.answer('Failed', {}, s.requestName(2));
    await s.deactivated();
  });
});

describe.concurrent('a worker whose clock is wrong', () => {
  test.for([
    ['ahead', 600_000],
    ['behind', -600_000],
  ] as const)(
    'ten minutes %s, it keeps the server’s deadlines and times, and warns',
    async ([, clockAheadMs], { expect, onTestFinished }) => {
      const plan = {
        steps: [
          { config: 'reserved', timeout: '5m' },
          { config: 'queued', timeout: '2s' },
        ],
      };
      const { s, start } = await ownScene(world, onTestFinished, {
        plan,
        config: { retryStrategy: { backoffBaseSeconds: 2 } },
      });
      const worker = await start({ clockAheadMs });
      await s.start();
      await s.settle();
      expect([s.classes, s.condition('Evicted')]).toEqual([['reserved'], undefined]);
      await s.answer('Failed');
      const { creationTimestamp } = (await s.until('step 2', () => s.created[1])).metadata;
      const evictedAt = Date.parse((await s.untilTrue('Evicted')).lastTransitionTime);
      expect(evictedAt).toBeGreaterThan(Date.parse(creationTimestamp));
      expect(evictedAt).toBeLessThan(Date.now() + 2_000);
      await release(s.client, s.ref);
      await s.untilTrue('Requeued');
      expect(warningsOf(worker).filter((line) => /clock/i.test(line))).toHaveLength(1);
    },
  );
});
