/** Making a request and reading its answer, with the scheduler's moves played by hand. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import {
  admit,
  build,
  evicting,
  finish,
  finishing,
  preempt,
  release,
  releasing,
  reserve,
  reserving,
} from '../../tools/sandbox/index.ts';
import { refuse } from '../support/policy.ts';
import { useWorld } from '../support/world.ts';

const { GPU, podSet, DEFAULT_CLASS } = build;
const NOT_NEEDED = 'the provisioning request is not needed';
const world = useWorld();

const counts = (request) =>
  request.spec.podSets.map(({ count, podTemplateRef }) => [podTemplateRef.name.split('-').at(-1), count]);
const limitsOnly = (name: string, limits: Record<string, string>) =>
  podSet(name, 1, {}, { containers: [{ name: 'main', image: 'trainer', resources: { limits } }] });

describe.concurrent('which checks are ours', () => {
  const active = (name: string) => conditionOf(world.checks.get(undefined, name) ?? {}, 'Active');

  test('a check is active while its config exists, and says why when it is not', async ({ expect }) => {
    const s = await world.scene();
    await expect
      .poll(() => active(s.check))
      .toMatchObject({ status: 'True', reason: 'Active', message: 'The admission check is active' });
    await s.client.delete(kinds.CONFIGS, { name: s.check });
    await expect
      .poll(() => active(s.check))
      .toMatchObject({
        status: 'False',
        reason: 'BadParametersRef',
        message: `ProvisioningRequestConfig "${s.check}" not found`,
      });
    await s.client.merge(kinds.ADMISSION_CHECKS, { name: s.check }, { spec: { parameters: { kind: 'Secret' } } });
    await expect.poll(() => active(s.check)?.message).toContain('but got kind "Secret"');
    await s.client.merge(kinds.ADMISSION_CHECKS, { name: s.check }, { spec: { parameters: null } });
    await expect.poll(() => active(s.check)?.message).toContain('missing parameters reference');
  });

  test('observedGeneration follows a move to another valid config', async ({ expect }) => {
    const s = await world.scene();
    await expect.poll(() => active(s.check)?.observedGeneration).toBe(1);
    const { lastTransitionTime } = active(s.check)!;
    await s.add(build.config(`${s.check}-b`));
    await s.client.merge(kinds.ADMISSION_CHECKS, { name: s.check }, { spec: { parameters: { name: `${s.check}-b` } } });
    await expect
      .poll(() => active(s.check))
      .toMatchObject({ status: 'True', observedGeneration: 2, lastTransitionTime });
  });

  test("another controller's check and Workload are left alone", async ({ expect }) => {
    const s = await world.scene();
    const theirs = await s.addCheck('theirs', 'example.com/other');
    await s.submit();
    await s.reserve({ checks: [theirs] });
    await s.setCheck({ name: theirs, state: 'Retry' });
    await s.settle();
    expect(s.calls).toEqual([]);
    expect(active(theirs)).toBeUndefined();
  });

  test('a check that Kueue drops is not added back, and its request goes', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await s.answer('Accepted', { message: 'soon' });
    await s.checkSays('soon');
    await s.client.merge(kinds.WORKLOADS, s.ref, { status: { admissionChecks: null } }, { subresource: 'status' });
    await s.swept();
    await s.settle();
    expect(s.status()).toBeUndefined();
  });
});

describe.concurrent('making a request', () => {
  test('a check that is still listed after a move to a flavor that does not need it orders nothing', async ({
    expect,
  }) => {
    const s = await world.scene();
    await s.add(
      build.flavor(s.check),
      build.clusterQueue(s.check, { checks: [{ name: s.check, onFlavors: [s.check] }] }),
    );
    const moveTo = async (flavor: string) => {
      await preempt(s.client, s.ref);
      await release(s.client, s.ref);
      await s.reserve({ clusterQueue: s.check, flavor });
    };
    await s.start({}, { clusterQueue: s.check, flavor: s.check });
    await moveTo('default');
    await s.swept();
    await s.settle();
    expect(s.created).toHaveLength(1);
    await moveTo(s.check);
    await s.request();
  });

  test('an admission: objects, owners, events, and three writes', async ({ expect }) => {
    const s = await world.scene({ config: { parameters: { a: '1' } } });
    const request = await s.run({ podSets: [podSet('main', 4)] });
    const template = await s.templateOf(request);
    expect(request.spec).toEqual({
      provisioningClassName: DEFAULT_CLASS,
      parameters: { a: '1' },
      podSets: [{ count: 4, podTemplateRef: { name: `ppt-train-${s.check}-1-main` } }],
    });
    for (const { metadata } of [request, template])
      expect(metadata.labels).toEqual({ 'kueue.x-k8s.io/managed': 'true' });
    expect(template.metadata.ownerReferences).toMatchObject([{ kind: 'Workload', uid: s.workload.metadata.uid }]);
    expect(request.metadata.ownerReferences).toMatchObject([{ kind: 'PodTemplate', uid: template.metadata.uid }]);
    expect(s.status()?.podSetUpdates).toEqual([
      {
        name: 'main',
        annotations: {
          'autoscaling.x-k8s.io/consume-provisioning-request': s.requestName(),
          'autoscaling.x-k8s.io/provisioning-class-name': DEFAULT_CLASS,
        },
      },
    ]);
    await s.settle();
    expect(s.events).toEqual([
      `Normal ProvisioningRequestCreated: Created ProvisioningRequest: "${s.requestName()}"`,
      `Normal AdmissionCheckUpdated: Admission check ${s.check} updated state from Pending to Ready`,
    ]);
    expect(s.writes).toEqual(['create podtemplates', 'create provisioningrequests', 'patch workloads/status']);
    expect(s.calls.filter(({ verb }) => verb === 'get')).toHaveLength(1);
    expect(s.calls.find(({ verb }) => verb === 'patch')?.uri).toContain('force=true');
    expect(s.workload.metadata.managedFields).toContainEqual(
      expect.objectContaining({
        manager: 'kueue-usher/provisioning-request',
        operation: 'Apply',
        subresource: 'status',
      }),
    );
  });

  test.for(['unreserved', 'inactive', 'evicted', 'finished'])(
    'no request for a Workload that is %s',
    async (kind, { expect }) => {
      const s = await world.scene();
      await s.submit({ active: kind !== 'inactive' });
      await s.play((status, workload) => {
        reserving({ checks: [s.check] })(status, workload);
        ({ unreserved: releasing, evicted: evicting(), finished: finishing })[kind]?.(status, workload);
      });
      await s.settle();
      expect(s.created).toEqual([]);
    },
  );

  test("counts are the assignment's, and a count of 0 is skipped", async ({ expect }) => {
    const s = await world.scene();
    const podSets = [podSet('a', 8), podSet('b', 2), podSet('c', 0), podSet('d', 5)];
    await s.submit({ podSets });
    await s.play((status, workload) => {
      reserving({ checks: [s.check], counts: { a: 3, b: 0 } })(status, workload);
      delete status.admission!.podSetAssignments[3]!.count;
    });
    expect(counts(await s.request())).toEqual([
      ['a', 3],
      ['d', 5],
    ]);
  });

  test('managedResources keeps the pod sets that request or limit one, in any container', async ({ expect }) => {
    const s = await world.scene({ config: { managedResources: [GPU] } });
    const init = podSet(
      'init',
      1,
      { cpu: '1' },
      { initContainers: [{ name: 'i', image: 'i', resources: { limits: { [GPU]: '1' } } }] },
    );
    const request = await s.run({ podSets: [podSet('launcher', 1, { cpu: '1' }), podSet('workers', 3), init] });
    expect(counts(request)).toEqual([
      ['workers', 3],
      ['init', 1],
    ]);
    expect(s.status()?.podSetUpdates?.map(({ name }) => name)).toEqual(['workers', 'init']);
  });

  test('with no managed pod set the check is Ready and nothing is made', async ({ expect }) => {
    const s = await world.scene({ config: { managedResources: [GPU] } });
    await s.submit({ podSets: [podSet('main', 1, { cpu: '1' })] });
    await s.reserve();
    expect((await s.checkIs('Ready')).message).toBe(NOT_NEEDED);
    expect(s.created).toEqual([]);
  });

  test('merged pod sets add up, and each gets its update', async ({ expect }) => {
    const s = await world.scene({ config: { podSetMergePolicy: 'IdenticalPodTemplates' } });
    const podSets = [
      podSet('leader', 1, { cpu: '1' }),
      podSet('workers', 3, { cpu: '1000m' }),
      podSet('other', 1, { cpu: '1' }, { hostname: 'x' }),
    ];
    expect(counts(await s.run({ podSets }))).toEqual([
      ['leader', 4],
      ['other', 1],
    ]);
    expect(s.status()?.podSetUpdates?.map(({ name }) => name)).toEqual(['leader', 'workers', 'other']);
  });

  test('pod sets merge only if they will be scheduled alike', async ({ expect }) => {
    const s = await world.scene({ config: { podSetMergePolicy: 'IdenticalWorkloadSchedulingRequirements' } });
    await s.add(build.flavor(s.check, { nodeLabels: { pool: 'spot' } }));
    const podSets = [
      limitsOnly('one', { [GPU]: '1' }),
      limitsOnly('eight', { [GPU]: '8' }),
      podSet('alike', 2, { [GPU]: '1' }, { hostname: 'x' }),
      podSet('spot', 1),
    ];
    await s.submit({ podSets });
    await s.play((status, workload) => {
      reserving({ checks: [s.check], flavor: 'default' })(status, workload);
      status.admission!.podSetAssignments[3]!.flavors = { [GPU]: s.check };
    });
    expect(counts(await s.request())).toEqual([
      ['one', 3],
      ['eight', 1],
      ['spot', 1],
    ]);
  });

  test('pod sets with equal requests merge, whatever their limits', async ({ expect }) => {
    const s = await world.scene({ config: { podSetMergePolicy: 'IdenticalWorkloadSchedulingRequirements' } });
    const limited = (name: string, count: number, memory: string) => {
      const resources = { requests: { memory: '4Gi' }, limits: { memory } };
      return podSet(name, count, {}, { containers: [{ name: 'main', image: 'trainer', resources }] });
    };
    const request = await s.start({ podSets: [limited('head', 1, '16Gi'), limited('workers', 3, '8Gi')] });
    expect(counts(request)).toEqual([['head', 4]]);
  });

  test("a template is the whole pod template, with the flavor's labels and tolerations and limits as requests", async ({
    expect,
  }) => {
    const s = await world.scene();
    const tolerations = [
      { key: 'gpu', operator: 'Exists' },
      { key: 'spot', operator: 'Equal', value: 'yes' },
    ];
    await s.add(build.flavor(s.check, { nodeLabels: { pool: 'a100' }, tolerations }));
    const main = limitsOnly('main', { [GPU]: '8' });
    Object.assign(main.template.spec!, {
      nodeSelector: { zone: 'b' },
      tolerations: [tolerations[0]],
      priorityClassName: 'high',
    });
    main.template.metadata = { labels: { team: 'vision' } };
    const { template } = await s.templateOf(await s.start({ podSets: [main] }, { flavor: s.check }));
    expect(template.metadata?.labels).toEqual({ team: 'vision' });
    expect(template.spec).toMatchObject({
      nodeSelector: { zone: 'b', pool: 'a100' },
      tolerations,
      priorityClassName: 'high',
    });
    expect(template.spec?.containers[0]?.resources?.requests).toEqual({ [GPU]: '8' });
    expect(template.spec?.schedulingGates).toBeUndefined();
  });

  test('a pod set with a topology assignment is gated, and one that comes later replaces nothing', async ({
    expect,
  }) => {
    const s = await world.scene();
    const asked = { ...podSet('asked'), topologyRequest: { required: 'rack' } };
    await s.submit({ podSets: [podSet('implied'), asked, podSet('later')] });
    const slices = [{ domainCount: 1, valuesPerLevel: [{ universal: 'r1' }], podCounts: { universal: 1 } }];
    const place = (status, index: number) =>
      (status.admission.podSetAssignments[index].topologyAssignment = { levels: ['rack'], slices });
    await s.play((status, workload) => [
      reserving({ checks: [s.check] })(status, workload),
      place(status, 0),
      place(status, 1),
    ]);
    const request = await s.request();
    const [implied, explicit] = [(await s.templateOf(request, 0)).template, (await s.templateOf(request, 1)).template];
    for (const { spec } of [implied, explicit])
      expect(spec?.schedulingGates).toEqual([{ name: 'kueue.x-k8s.io/topology' }]);
    expect(implied.metadata?.annotations).toEqual({ 'kueue.x-k8s.io/podset-unconstrained-topology': 'true' });
    expect(explicit.metadata?.annotations).toBeUndefined();
    await s.play((status) => place(status, 2));
    await s.settle();
    expect(s.created).toHaveLength(1);
  });

  test("a node label that contradicts the pod's selector shows on the check until the flavor is mended", async ({
    expect,
  }) => {
    const s = await world.scene();
    await s.add(build.flavor(s.check, { nodeLabels: { pool: 'a' } }));
    await s.submit({ podSets: [podSet('main', 1, undefined, { nodeSelector: { pool: 'b' } })] });
    await s.reserve({ flavor: s.check });
    expect((await s.checkSays(/^Error creating PodTemplate/)).message).toContain('pool=a of ResourceFlavor');
    await s.client.merge(kinds.FLAVORS, { name: s.check }, { spec: { nodeLabels: { pool: 'b' } } });
    await s.request();
    await s.checkSays('');
  });

  test("an annotation wins over the config's parameter, in one request", async ({ expect }) => {
    const s = await world.scene({ config: { parameters: { maxRunDurationSeconds: '600', other: 'x' } } });
    const request = await s.start({
      annotations: { 'provreq.kueue.x-k8s.io/maxRunDurationSeconds': '60', unrelated: 'y' },
    });
    expect(request.spec.parameters).toEqual({ maxRunDurationSeconds: '60', other: 'x' });
    await s.editConfig({ parameters: { maxRunDurationSeconds: '900' } });
    await s.settle();
    expect(s.created).toHaveLength(1);
  });

  test('a name of 253 characters gets one request, and is admitted', async ({ expect }) => {
    const s = await world.scene({ name: `${'a'.repeat(237)}.${'b'.repeat(15)}` });
    await s.submit({ podSets: [podSet('x'.repeat(63)), podSet(`${'x'.repeat(62)}y`)] });
    await s.reserve();
    const { name } = (await s.until('a request', () => s.requests[0])).metadata;
    expect(name).toMatch(/^a+-[0-9a-f]{12}-1$/);
    await s.answer('Provisioned', {}, name);
    await s.checkIs('Ready');
    await s.event('to Ready');
    expect([s.consumes(), s.created.length, s.templates.length]).toEqual([name, 1, 2]);
  });

  test('two Workloads whose names run together get a request each', async ({ expect }) => {
    const s = await world.scene();
    await s.add(build.check(`x-${s.check}`, { config: s.check }));
    await s.submit();
    await s.submit({}, 'train-x');
    await Promise.all([
      s.reserve({ checks: [`x-${s.check}`] }),
      reserve(s.client, { ...s.ref, name: 'train-x' }, { checks: [s.check] }),
    ]);
    await s.until('two requests', () => s.requests.length === 2);
    await s.settle();
    const owners = await Promise.all(
      s.created.map(async (request) => (await s.templateOf(request)).metadata.ownerReferences?.[0]?.name),
    );
    expect(owners.sort()).toEqual(['train', 'train-x']);
  });

  test('objects that merely have our names are neither used nor touched', async ({ expect }) => {
    const s = await world.scene();
    const metadata = (name: string) => ({ namespace: s.namespace, name, labels: { 'kueue.x-k8s.io/managed': 'true' } });
    const squatter = `ppt-${s.requestName()}-main`;
    const template = await s.client.create(kinds.TEMPLATES, {
      metadata: metadata(squatter),
      template: podSet('main', 1, { [GPU]: '64' }).template,
    });
    const spec = { provisioningClassName: DEFAULT_CLASS, podSets: [{ count: 1, podTemplateRef: { name: squatter } }] };
    await s.client.create(REQUESTS, { metadata: metadata(s.requestName()), spec });
    const theirs = await s.answer('Provisioned');
    await s.submit();
    await s.reserve();
    const ours = await s.until('our request', () => s.requests[1]);
    expect(ours.metadata.name).toMatch(/-[0-9a-f]{12}-1$/);
    expect((await s.templateOf(ours)).template.spec?.containers[0]?.resources?.requests).toEqual({ [GPU]: '1' });
    expect(s.status()?.state).toBe('Pending');
    await finish(s.client, s.ref);
    await s.until('ours to go', () => s.requests.length + s.templates.length === 2);
    expect([s.templates[0]?.metadata, s.requests[0]?.metadata]).toEqual([template.metadata, theirs.metadata]);
  });

  test("a predecessor's request is replaced, not believed", async ({ expect }) => {
    const s = await world.scene();
    const old = await s.run();
    await s.client.delete(kinds.WORKLOADS, s.ref);
    await s.submit();
    await s.reserve();
    await s.until('a new request', () => s.created.length === 2);
    expect(s.requests.map(({ metadata }) => metadata.uid)).not.toContain(old.metadata.uid);
    expect(s.status()?.state).toBe('Pending');
  });

  test.for([
    ['provisioningrequests', 'ProvisioningRequest', 2_000],
    ['provisioningrequests', 'ProvisioningRequest', 40_000],
    ['podtemplates', 'PodTemplate', 20],
  ] as const)(
    'a policy that refuses %s (%s, %i characters) shows on the check until it is lifted',
    async ([plural, kind, length], { expect }) => {
      const s = await world.scene();
      const lift = await refuse(s, plural, { message: 'é'.repeat(length) });
      await s.submit();
      await s.reserve();
      const name = kind === 'PodTemplate' ? `ppt-${s.requestName()}-main` : s.requestName();
      const { message, state } = await s.checkSays(new RegExp(`^Error creating ${kind} "${name}": .*éé$`));
      expect(state).toBe('Pending');
      expect(Buffer.byteLength(message)).toBeLessThanOrEqual(32_768);
      await s.event(`Warning FailedCreate: ${message.slice(0, 300)}`);
      await s.until('more tries', () => s.writes.filter((what) => what === `create ${plural}`).length >= 3);
      await lift();
      await s.request();
      expect((await s.checkSays('')).retryCount).toBeUndefined();
      expect(s.events.filter((event) => event.includes('FailedCreate'))).toHaveLength(1);
    },
  );

  test("a template left by a refusal follows its flavor's edit", async ({ expect }) => {
    const s = await world.scene();
    await s.add(build.flavor(s.check, { nodeLabels: { pool: 'old' } }));
    const lift = await refuse(s, 'provisioningrequests');
    await s.submit();
    await s.reserve({ flavor: s.check });
    await s.checkSays(/^Error creating/);
    await s.client.merge(kinds.FLAVORS, { name: s.check }, { spec: { nodeLabels: { pool: 'new' } } });
    await expect.poll(() => s.templates[0]?.template.spec?.nodeSelector).toEqual({ pool: 'new' });
    await lift();
    await s.request();
  });
});

describe.concurrent('reading the answer', () => {
  test('Accepted is Pending, with the ETA if there is one, and no event', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    const { lastTransitionTime } = await s.checkIs('Pending');
    await s.answer('Accepted');
    await s.settle();
    expect(s.status()).toMatchObject({ state: 'Pending', message: '' });
    await s.answer('Accepted', { message: 'ETA 5m' });
    expect(await s.checkSays('ETA 5m')).toMatchObject({ state: 'Pending', lastTransitionTime });
    await s.settle();
    expect(s.events).toHaveLength(1);
  });

  test('Provisioned brings its message and the node selector in one write', async ({ expect }) => {
    const nodeSelector = ['Pool', 'Absent', 'constructor'].map((detail) => ({
      key: detail.toLowerCase(),
      valueFromProvisioningClassDetail: detail,
    }));
    const s = await world.scene({ config: { podSetUpdates: { nodeSelector } } });
    await s.start();
    await s.answer('Provisioned', { message: 'here', details: { Pool: 'p1' } });
    await s.event(`Admission check ${s.check} updated state from Pending to Ready with message: here`);
    await s.checkIs('Ready');
    const [first] = s.versions
      .flatMap(({ status }) => status?.admissionChecks ?? [])
      .filter(({ state }) => state === 'Ready');
    expect([first?.message, first?.podSetUpdates?.[0]?.nodeSelector]).toEqual(['here', { pool: 'p1' }]);
  });

  test('CapacityRevoked rejects a running job', async ({ expect }) => {
    const s = await world.scene();
    await s.run();
    await s.answer('CapacityRevoked', { message: 'time is up' });
    await s.event(`from Ready to Rejected with message: time is up`);
    expect((await s.untilTrue('Evicted')).reason).toBe('DeactivatedDueToAdmissionCheck');
  });

  test('BookingExpired is normal once admitted', async ({ expect }) => {
    const s = await world.scene();
    await s.run();
    await s.answer('BookingExpired');
    await s.settle();
    expect([s.status()?.state, s.requests.length, s.writes.length]).toEqual(['Ready', 1, 3]);
  });

  test.for([3, 0])(
    'BookingExpired before admission is a failure, with %i retries',
    async (backoffLimitCount, { expect }) => {
      const s = await world.scene({ config: { retryStrategy: { backoffLimitCount } } });
      await s.start();
      await s.answer('Provisioned');
      await s.checkIs('Ready');
      await s.answer('BookingExpired', { message: 'too slow' });
      await s.event(
        backoffLimitCount
          ? 'Ready to Retry with message: Retrying after booking expired: too slow'
          : 'Ready to Rejected with message: too slow',
      );
      await s.untilTrue('Evicted');
      expect(s.status()?.podSetUpdates ?? []).toEqual([]);
    },
  );

  test('Failed outranks Provisioned, even while the job runs', async ({ expect }) => {
    const s = await world.scene();
    await s.run();
    await s.answer('Failed', { message: 'template missing' });
    expect((await s.untilTrue('Evicted')).message).toContain('(Retrying after failure: template missing)');
  });

  test('a failure of 32,768 characters is cut, and retried', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await s.answer('Failed', { message: '🙂'.repeat(32_768) });
    const { message } = await s.untilTrue('Evicted');
    expect(Buffer.byteLength(message)).toBeGreaterThan(32_760);
    expect(message.endsWith('🙂')).toBe(true);
    expect((await s.event('to Retry')).endsWith('🙂')).toBe(true);
  });

  test('a refused patch gives no event', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    const lift = await refuse(s, 'workloads/status');
    await s.answer('Provisioned');
    await s.until(
      'refusals',
      () => s.calls.filter(({ what, code }) => what === 'patch workloads/status' && code === 422).length >= 2,
    );
    expect(s.events.join()).not.toContain('AdmissionCheckUpdated');
    await lift();
    await s.event('to Ready');
    expect(
      world.worker.logs.filter((line) => line.includes(`"${s.namespace}/train"`) && line.includes('a write failed')),
    ).toHaveLength(1);
  });

  test('refused events hold up no admission', async ({ expect }) => {
    const s = await world.scene();
    await refuse(s, 'events');
    await s.run();
    expect(s.events).toEqual([]);
  });
});

describe.concurrent('when things change', () => {
  test.for([
    ['evicted', preempt],
    ['finished', finish],
  ] as const)('%s: requests and templates go', async ([, move], { expect }) => {
    const s = await world.scene();
    await s.run();
    await move(s.client, s.ref);
    await s.swept();
    expect(s.created).toHaveLength(1);
  });

  test('a failure is never written to a Workload with no quota, and waits for the next reservation', async ({
    expect,
  }) => {
    const s = await world.scene();
    await s.start();
    await release(s.client, s.ref);
    await s.answer('Failed');
    await s.settle();
    expect([s.status()?.state, s.condition('Evicted')]).toEqual(['Pending', undefined]);
    await s.reserve();
    await s.untilTrue('Evicted');
  });

  test('a reservation that goes without an eviction keeps its request for the same assignment alone', async ({
    expect,
  }) => {
    const s = await world.scene();
    await s.start({ podSets: [podSet('main', 4)] });
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await release(s.client, s.ref);
    expect((await s.checkIs('Pending')).podSetUpdates).toEqual([]);
    await s.reserve();
    await s.checkIs('Ready');
    expect(s.created).toHaveLength(1);

    await release(s.client, s.ref);
    await s.checkIs('Pending');
    await s.reserve({ counts: { main: 2 } });
    await s.until('another request', () => s.created.length === 2);
    expect([counts(s.requests[0]), s.status()?.state]).toEqual([[['main', 2]], 'Pending']);
  });

  test('a spec edited between two reservations gets a new request', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await release(s.client, s.ref);
    await s.client.merge(kinds.WORKLOADS, s.ref, { spec: { podSets: [podSet('main', 1, { [GPU]: '8' })] } });
    await s.reserve();
    await s.until('another request', () => s.created.length === 2);
    await expect.poll(() => s.templates[0]?.template.spec?.containers[0]?.resources?.requests).toEqual({ [GPU]: '8' });
  });

  test("a Pending check's request is made again if it is deleted", async ({ expect }) => {
    const s = await world.scene();
    await s.client.delete(REQUESTS, (await s.start()).metadata);
    await expect.poll(() => s.created.map(({ metadata }) => metadata.name)).toEqual([s.requestName(), s.requestName()]);
  });

  test("a Pending check's request follows its class and parameters, under the same name", async ({ expect }) => {
    const s = await world.scene({ config: { parameters: { a: '1' } } });
    await s.start();
    const current = () =>
      s.requests.map(({ metadata, spec }) => [metadata.name, spec.provisioningClassName, spec.parameters]);
    await s.editConfig({ provisioningClassName: 'other' });
    await expect.poll(current).toEqual([[s.requestName(), 'other', { a: '1' }]]);
    await s.editConfig({ parameters: null });
    await expect.poll(current).toEqual([[s.requestName(), 'other', undefined]]);
    await s.client.merge(kinds.WORKLOADS, s.ref, { metadata: { annotations: { 'provreq.kueue.x-k8s.io/b': '2' } } });
    await expect.poll(current).toEqual([[s.requestName(), 'other', { b: '2' }]]);
    expect(s.created).toHaveLength(4);
  });

  test('while its config is missing a check orders nothing, and says so', async ({ expect }) => {
    const s = await world.scene();
    await s.client.delete(kinds.CONFIGS, { name: s.check });
    await s.settle();
    await s.arrive();
    await s.checkSays('the check is not active');
    expect(s.created).toEqual([]);
    await s.add(build.config(s.check));
    await s.request();
    await s.checkSays('');
  });

  test('no edit or deletion reaches a running job', async ({ expect }) => {
    const s = await world.scene({ config: { parameters: { a: '1' } } });
    await s.run({ podSets: [podSet('main', 2)] });
    await s.editConfig({
      parameters: { a: '2' },
      provisioningClassName: 'other',
      managedResources: ['example.com/tpu'],
    });
    await s.play((status) => (status.admission!.podSetAssignments[0]!.count = 1));
    await s.settle();
    await s.client.delete(kinds.CONFIGS, { name: s.check });
    await s.settle();
    await s.client.delete(kinds.ADMISSION_CHECKS, { name: s.check });
    await s.settle();
    expect([s.status()?.state, s.requests.length, s.templates.length, s.writes.length]).toEqual(['Ready', 1, 1, 3]);
  });

  test('a Ready check whose request is deleted stays Ready, and blocks no other', async ({ expect }) => {
    const s = await world.scene();
    const second = await s.addCheck('second');
    const first = await s.start({}, { checks: [s.check, second] });
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await s.client.delete(REQUESTS, first.metadata);
    await s.answer('Provisioned', {}, s.requestName(1, second));
    await s.checkIs('Ready', second);
    expect([s.status()?.state, s.consumes(), s.created.length]).toEqual(['Ready', s.requestName(), 2]);
  });

  test('a check with no config, or a refused one, blocks no other', async () => {
    const s = await world.scene();
    const refused = await s.addCheck('refused', undefined, { provisioningClassName: 'forbidden' });
    await s.add(build.check(`${s.check}-broken`));
    await refuse(s, 'provisioningrequests', { unless: "object.spec.provisioningClassName != 'forbidden'" });
    await s.start({}, { checks: [`${s.check}-broken`, refused, s.check] });
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await s.checkSays(/^Error creating/, refused);
    await s.checkSays('the check is not active', `${s.check}-broken`);
  });

  test('a check that is added while the job runs orders nothing', async ({ expect }) => {
    const s = await world.scene();
    const second = await s.addCheck('second');
    await s.run();
    await s.reserve({ checks: [s.check, second] });
    expect((await s.checkIs('Ready', second)).message).toBe(NOT_NEEDED);
    expect(s.created).toHaveLength(1);
  });

  test('a Pending check on an admitted Workload gives up its unanswered request', async () => {
    const s = await world.scene();
    await s.start();
    await admit(s.client, s.ref);
    await s.checkSays(NOT_NEEDED);
    await s.swept();
  });

  test('a request that is slow to go is waited for, and the check says so', async ({ expect }) => {
    const s = await world.scene();
    const { metadata } = await s.start();
    await s.client.merge(REQUESTS, metadata, { metadata: { finalizers: ['example.com/hold'] } });
    await s.editConfig({ provisioningClassName: 'other' });
    await s.checkSays(`waiting for ProvisioningRequest "${metadata.name}" to go`);
    await s.client.merge(REQUESTS, metadata, { metadata: { finalizers: null } });
    await expect.poll(() => s.requests[0]?.spec.provisioningClassName).toBe('other');
  });
});

describe.concurrent('bad objects', () => {
  test('an assignment that lacks a pod set', async () => {
    const s = await world.scene();
    await s.submit();
    await s.play((status, workload) => {
      reserving({ checks: [s.check] })(status, workload);
      status.admission!.podSetAssignments[0]!.name = 'other';
    });
    await s.checkSays(`the Workload's admission has no assignment for pod set "main"`);
    await s.settle();
    await s.reserve();
    await s.request();
    await s.checkSays('');
  });

  test('a missing ResourceFlavor', async () => {
    const s = await world.scene();
    await s.submit();
    await s.reserve({ flavor: s.check });
    await s.checkSays(`ResourceFlavor "${s.check}", assigned to pod set "main", does not exist`);
    await s.add(build.flavor(s.check));
    await s.request();
    await s.checkSays('');
  });

  test('a class detail that is no label value', async ({ expect }) => {
    const s = await world.scene({
      config: { podSetUpdates: { nodeSelector: [{ key: 'pool', valueFromProvisioningClassDetail: 'Pool' }] } },
    });
    await s.start();
    await s.answer('Provisioned', { details: { Pool: 'a/b c' } });
    expect((await s.checkSays(/class detail "Pool" .* is not a valid value for node label "pool"/)).state).toBe(
      'Pending',
    );
    await s.answer('Provisioned', { details: { Pool: 'abc' } });
    expect((await s.checkIs('Ready')).podSetUpdates?.[0]?.nodeSelector).toEqual({ pool: 'abc' });
  });

  test('a parameter that is too long', async () => {
    const s = await world.scene();
    await s.submit({ annotations: { 'provreq.kueue.x-k8s.io/note': 'x'.repeat(256) } });
    await s.reserve();
    await s.checkSays(/^Error creating ProvisioningRequest .*255/);
    await s.client.merge(kinds.WORKLOADS, s.ref, { metadata: { annotations: null } });
    await s.request();
  });
});
