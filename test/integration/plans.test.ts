/** ProvisioningPlans. In a scene, a step's class is the name that the test gives the step. */
import { describe, test } from 'vitest';
import { timestamp } from '../../machines/rules/text.ts';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import {
  PLAN_CRD_DIRECTORY,
  admit,
  build,
  installCrds,
  readCrds,
  release,
  setCondition,
} from '../../tools/sandbox/index.ts';
import { refuse } from '../support/policy.ts';
import { ownScene, proxiedScene } from '../support/proxied.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const steps = [{ config: 'reserved' }, { config: 'queued' }];
const hurried = [
  { config: 'reserved', timeout: '2s' },
  { config: 'queued', timeout: '2h' },
];

const active = (name: string) => conditionOf(world.checks.get(undefined, name) ?? {}, 'Active');

function mostAtOnce(s: Scene) {
  const live = new Set<string>();
  const sizes = world.requests.history(s.namespace).map(({ object: { metadata }, deleted }) => {
    live[deleted ? 'delete' : 'add'](metadata.uid);
    return live.size;
  });
  return Math.max(...sizes);
}

test('usher runs without the CRD, and notices when it is installed', async ({ expect, onTestFinished }) => {
  const crd = { name: kinds.qualifiedName(kinds.PLANS) };
  await world.client.delete(kinds.CRDS, crd);
  await expect.poll(() => world.client.get(kinds.CRDS, crd)).toBeUndefined();
  const { s, start } = await ownScene(world, onTestFinished);
  await start();
  await s.run();
  await s.add(build.check('early', { plan: 'early', controllerName: s.options.controllerName }));
  await expect
    .poll(() => active('early'))
    .toMatchObject({ status: 'False', message: 'ProvisioningPlan "early" not found' });
  await installCrds(s.client, readCrds(PLAN_CRD_DIRECTORY));
  await s.add(build.plan('early', { steps: [{ config: s.check }] }));
  await expect.poll(() => active('early')?.status).toBe('True');
});

describe.concurrent('a plan', () => {
  test.for([
    ['no steps', { steps: [] }],
    ['nine steps', { steps: Array(9).fill({ config: 'a' }) }],
    ['no config', { steps: [{ timeout: '5m' }] }],
    ['a bad config name', { steps: [{ config: 'Not A Name' }] }],
    ...['5', '2w', '-5m', '0s', '5 m', 300].map((timeout) => [
      `timeout ${timeout}`,
      { steps: [{ config: 'a', timeout }] },
    ]),
    ['an unknown action', { steps, onFailure: [{ reason: 'X', action: 'Ignore' }] }],
    ['a rule with no reason', { steps, onFailure: [{ action: 'Retry' }] }],
  ])('is refused with %s', async ([, spec], { expect }) => {
    await expect(world.client.create(kinds.PLANS, { metadata: { name: 'bad' }, spec })).rejects.toMatchObject({
      code: 422,
    });
  });

  const withStep = (step: object) => ({ steps: [{ config: 'a', ...step }] });
  test.for([
    ['maxInFlight', { steps, maxInFlight: 0 }],
    ['maxInFlight', { steps, maxInFlight: 'many' }],
    ['maxInFlight', { steps, maxInFlight: 1.5 }],
    ['managedResources', { steps, managedResources: ['not a resource'] }],
    ['backoffLimitCount', { steps, retryStrategy: { backoffLimitCount: -1 } }],
    ['backoffBaseSeconds', { steps, retryStrategy: { backoffBaseSeconds: '1m' } }],
    ['backoffMaxSeconds', { steps, retryStrategy: { backoffMaxSeconds: -1 } }],
    ['name', withStep({ name: 'Spot Pool' })],
    ['provider', withStep({ provider: 'Karpenter' })],
    ['readyWhen', withStep({ readyWhen: 'Soon' })],
    ['readyWhen', withStep({ provider: 'Placeholders', readyWhen: 'Provisioned' })],
    ['nodeSelector', withStep({ nodeSelector: { pool: 'a b' } })],
    ['nodeSelector', withStep({ nodeSelector: { 'a b': 'spot' } })],
    ['tolerations', withStep({ tolerations: [{ key: 'gpu', operator: 'Exists', value: 'yes' }] })],
    ['tolerations', withStep({ tolerations: [{ key: 'gpu', effect: 'Never' }] })],
    ['omit.resources', withStep({ omit: { resources: ['not a resource'] } })],
    ['omit.volumes', withStep({ omit: { volumes: 'all' } })],
    ['podSets', withStep({ podSets: 'Smallest' })],
    ...['10', '1w', '0s', '-1m', 600].map((coolDown) => ['coolDown', withStep({ coolDown })]),
  ] as [string, object][])('is refused, by name, for a bad %s: %j', async ([field, spec], { expect }) => {
    await expect(world.client.create(kinds.PLANS, { metadata: { name: 'bad' }, spec })).rejects.toMatchObject({
      code: 422,
      message: expect.stringMatching(new RegExp(`spec\\S*\\.${field}\\b`)),
    });
  });

  test('falls back after a failure, with quota kept and one request at a time', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [steps[0]!, hurried[1]!] } });
    await s.start();
    await s.checkSays(`Step 1 of 2 (${s.check}-reserved)`);
    await s.answer('Failed', { reason: 'StockOut', message: 'none left' });
    const request = await s.atStep('queued');
    const until = timestamp(Date.parse(request.metadata.creationTimestamp) + 7_200_000);
    const message = `Step 2 of 2 (${s.check}-queued), until ${until}, after step 1 ended with StockOut (none left)`;
    await s.checkSays(message);
    await s.event(`Normal ProvisioningStepStarted: Admission check ${s.check}: ${message}`);
    await s.answer('Provisioned');
    const { podSetUpdates } = await s.checkIs('Ready');
    expect(podSetUpdates?.[0]?.annotations['autoscaling.x-k8s.io/provisioning-class-name']).toBe('queued');
    await expect
      .poll(() => s.templates.map(({ metadata }) => metadata.name))
      .toEqual([request.spec.podSets[0]?.podTemplateRef.name]);
    expect([s.classes, mostAtOnce(s), s.condition('Evicted')]).toEqual([['reserved', 'queued'], 1, undefined]);
  });

  test("times a step out from its request's creation", async ({ expect }) => {
    const s = await world.scene({ plan: { steps: hurried } });
    await s.start();
    await s.checkSays(/after step 1 ended with Timeout \(no capacity within 2s\)$/);
    const [first, second] = s.created.map(({ metadata }) => Date.parse(metadata.creationTimestamp));
    expect(second! - first!).toBeGreaterThanOrEqual(2_000);
  });

  test('falls back from a lost booking, taking its Ready back first', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    await s.start();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await s.answer('BookingExpired');
    await s.atStep('queued');
    expect([s.status()?.state, s.consumes(), s.condition('Evicted')]).toEqual(['Pending', undefined, undefined]);
  });

  test("ends by the last step's retryStrategy, and starts again at the first step", async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [steps[0]!, { config: 'queued', timeout: '1s' }] } });
    await s.editConfig({ retryStrategy: { backoffLimitCount: 1, backoffBaseSeconds: 1 } }, `${s.check}-queued`);
    await s.start();
    await s.answer('Failed');
    expect((await s.untilTrue('Evicted')).message).toMatch(
      /Retrying after timeout: Step 2 of 2 .*: no capacity within 1s/,
    );
    expect(s.status()?.requeueAfterSeconds).toBe(1);
    await release(s.client, s.ref);
    await s.untilTrue('Requeued');
    await s.reserve();
    await s.answer('Failed', {}, s.requestName(2));
    await s.event('to Rejected with message: Step 2 of 2');
    expect(s.classes).toEqual(['reserved', 'queued', 'reserved', 'queued']);
  });

  test.for([
    ['QuotaExceeded', 'to Rejected'],
    ['Busy', 'to Retry'],
    ['Timeout', 'to Retry with message: Retrying after timeout'],
    ['Twice', 'Step 2 of 2'],
  ])('follows the first rule that matches %s', async ([reason, outcome], { expect }) => {
    const actions = [
      ['QuotaExceeded', 'Reject'],
      ['Busy', 'Retry'],
      ['Timeout', 'Retry'],
      ['Twice', 'NextStep'],
      ['Twice', 'Reject'],
    ] as const;
    const onFailure = actions.map(([reason, action]) => ({ reason, action }));
    const s = await world.scene({ plan: { steps: reason === 'Timeout' ? hurried : steps, onFailure } });
    await s.start();
    if (reason !== 'Timeout') await s.answer('Failed', { reason });
    await s.event(outcome!);
    await expect.poll(() => s.classes).toEqual(reason === 'Twice' ? ['reserved', 'queued'] : ['reserved']);
  });

  const onQuota = [{ reason: 'QuotaExceeded', action: 'NextStep' as const }];

  test('follows a rule for the reason of Provisioned=False, and waits through any other', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, onFailure: onQuota } });
    await s.start();
    await s.answer('Accepted', { reason: 'ResourcePoolExhausted', message: 'none yet' });
    await s.checkSays(/^Step 1 of 2 .*none yet$/);
    await s.answer('Accepted', { reason: 'QuotaExceeded', message: 'over quota' });
    await s.checkSays(/after step 1 ended with QuotaExceeded \(over quota\)/);
    await expect.poll(() => s.classes).toEqual(['reserved', 'queued']);
  });

  test('shows the cause of Accepted=False, and follows a rule for its reason', async () => {
    const s = await world.scene({ plan: { steps, onFailure: onQuota } });
    const { metadata } = await s.start();
    const decline = (reason: string, message: string) => {
      const status = {};
      setCondition(status, 'Accepted', false, reason, message);
      return s.client.merge(REQUESTS, metadata, { status }, { subresource: 'status' });
    };
    await decline('NoNodePool', 'no pool has this shape');
    await s.checkSays(/^Step 1 of 2 .*no pool has this shape/);
    await decline('QuotaExceeded', 'over quota');
    await s.atStep('queued');
  });

  test('that names a missing config makes the check inactive, and says which', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    await s.client.delete(kinds.CONFIGS, { name: `${s.check}-queued` });
    const message = `step 2 of ProvisioningPlan "${s.check}": ProvisioningRequestConfig "${s.check}-queued" not found`;
    await expect.poll(() => active(s.check)).toMatchObject({ status: 'False', reason: 'BadParametersRef', message });
    await s.arrive();
    await s.checkSays('the check is not active');
  });

  test('never touches a Ready check when it is edited or deleted', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    await s.start();
    await s.answer('Failed');
    await s.atStep('queued');
    await s.answer('Provisioned');
    const ready = await s.checkIs('Ready');
    await s.client.merge(
      kinds.PLANS,
      { name: s.check },
      { spec: { steps: [{ config: `${s.check}-reserved`, timeout: '1s' }] } },
    );
    await s.settle();
    await admit(s.client, s.ref);
    await s.client.delete(kinds.PLANS, { name: s.check });
    await s.settle();
    expect([s.status(), s.classes, s.requests.length]).toEqual([ready, ['reserved', 'queued'], 1]);
  });

  test('stays at a step whose request is deleted or refused', async ({ expect }) => {
    const s = await world.scene({ plan: { steps }, config: NO_BACKOFF });
    await s.start();
    const lift = await refuse(s, 'provisioningrequests');
    await s.answer('Failed');
    await s.checkSays(/^Error creating ProvisioningRequest/);
    await lift();
    await s.client.delete(REQUESTS, (await s.atStep('queued')).metadata);
    await expect.poll(() => s.classes).toEqual(['reserved', 'queued', 'queued']);
  });

  test('lets capacity that arrives before the deletion win', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished, { plan: { steps: hurried } });
    await start();
    const held = proxy.hold('DELETE provisioningrequests');
    await s.start();
    const deletion = await held;
    await s.answer('Provisioned');
    await deletion.forward();
    await s.checkIs('Ready');
    await expect.poll(() => s.templates).toHaveLength(1);
    expect([deletion.call.code, s.classes]).toEqual([409, ['reserved']]);
  });

  test("lets capacity that the watch has yet to show win over the last step's timeout", async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished, { plan: { steps: [hurried[0]!] } });
    await start();
    const held = proxy.hold('GET provisioningrequests');
    await s.start();
    const read = await held;
    const catchUp = proxy.lag('provisioningrequests');
    await s.answer('Provisioned');
    await read.forward();
    await s.until('its answer', () => calls('GET provisioningrequests')[0]?.code);
    catchUp();
    await s.checkIs('Ready');
    expect(s.condition('Evicted')).toBeUndefined();
  });

  const between = ['POST podtemplates', 'DELETE provisioningrequests', 'POST provisioningrequests'];
  test.for(
    between.flatMap((what) => [
      ['before', what],
      ['after', what],
    ]),
  )(
    'neither restarts nor runs late when its worker is killed %s %s',
    async ([when, what], { expect, onTestFinished }) => {
      const { s, proxy, start, startRival } = await proxiedScene(world, onTestFinished, {
        plan: { steps: [steps[0]!, hurried[1]!] },
      });
      const worker = await start();
      await s.start();
      const held = proxy.hold(what!);
      await s.answer('Failed', { reason: 'StockOut' });
      const call = await held;
      if (when === 'after') await call.forward({ lose: true }).then(worker.kill);
      else await worker.kill();
      await startRival();
      const { metadata } = await s.atStep('queued');
      await s.checkSays(
        new RegExp(
          `until ${timestamp(Date.parse(metadata.creationTimestamp) + 7_200_000)}, after step 1 ended with StockOut`,
        ),
      );
      expect([s.classes, mostAtOnce(s)]).toEqual([['reserved', 'queued'], 1]);
    },
  );
});
