/** `usher skip`, `extend` and `retry`, run with only the rights of Kueue's batch-admin role; and a job's own limit on its wait. */
import { beforeAll, describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { admit, release, setActive } from '../../tools/sandbox/index.ts';
import { BATCH_ADMIN, createAccount } from '../support/accounts.ts';
import { usher } from '../support/commands.ts';
import { ownScene } from '../support/proxied.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const HOUR = 3_600_000;
const steps = ['reserved', 'queued', 'spot'].map((config) => ({ config }));
const longBackoff = { retryStrategy: { backoffBaseSeconds: 600 } };
let onCall: string;

beforeAll(async () => {
  onCall = (await createAccount(world.cluster, 'on-call', BATCH_ADMIN)).kubeconfig();
});

const run = (command: string, { ref }: Scene, ...args: string[]) =>
  usher([command, ref.name, ...args, '-n', ref.namespace, '--kubeconfig', onCall]);
const deadlineOf = (s: Scene) => Date.parse(/until (\S+Z)/.exec(s.status()?.message ?? '')?.[1] ?? '');

async function backOff(s: Scene, attempt = 1) {
  await s.answer('Failed', {}, s.requestName(attempt));
  await s.untilTrue('Evicted');
  await release(s.client, s.ref);
  await s.swept();
}

describe.concurrent('usher skip', () => {
  test('ends the present step once, also across a failover, and leaves an event', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, start } = await ownScene(world, onTestFinished, { plan: { steps } });
    const worker = await start();
    await s.start();
    expect(await run('skip', s)).toMatchObject({ code: 0, stdout: expect.stringMatching(/step 1/i) });
    await s.checkSays(/^Step 2 of 3 .*after step 1/);
    await expect.poll(() => s.events).toContainEqual(expect.stringMatching(/^\w+ \w*(Skip|Command)\w*:/));
    await worker.kill();
    await start();
    await s.settle();
    expect([s.classes, s.condition('Evicted')]).toEqual([['reserved', 'queued'], undefined]);
    expect(await run('skip', s)).toMatchObject({ code: 0, stdout: expect.stringMatching(/step 2/i) });
    await s.atStep('spot');
  });

  test('ends the attempt at the last step, and does not reach the next attempt', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [steps[0]!] }, config: NO_BACKOFF });
    await s.start();
    expect(await run('skip', s)).toMatchObject({ code: 0 });
    await s.untilTrue('Evicted');
    await release(s.client, s.ref);
    await s.untilTrue('Requeued');
    await s.reserve();
    await s.request(s.requestName(2));
    await s.settle();
    expect([s.requests.length, s.condition('Evicted')?.status]).toEqual([1, 'False']);
  });

  test.for([
    ['inserted before the skipped one', ['spot', 'reserved', 'queued', 'last']],
    ['inserted after it', ['reserved', 'spot', 'queued', 'last']],
    ['removed', ['queued', 'last']],
  ] as const)('leaves a job at its step, with its order, when a step is %s', async ([, edited], { expect }) => {
    const stepsOf = (names: readonly string[], prefix = '') => names.map((name) => ({ name, config: prefix + name }));
    const s = await world.scene({ plan: { steps: stepsOf(['reserved', 'queued', 'last', 'spot']) } });
    await s.start();
    await run('skip', s);
    const { metadata } = await s.atStep('queued');
    await s.editPlan({ steps: stepsOf(edited, `${s.check}-`) });
    expect((await s.about('next').start()).spec.provisioningClassName).toBe(edited[0]);
    await s.checkSays(/^Step 2 of 3 \(queued\), after step 1 was skipped/);
    const told = await usher([
      'explain',
      'train',
      '-n',
      s.namespace,
      '-o',
      'json',
      '--kubeconfig',
      world.cluster.kubeconfig,
    ]);
    expect(JSON.parse(told.stdout).checks[0].plan.steps.map(({ name }) => name)).toEqual([
      'reserved',
      'queued',
      'last',
    ]);
    expect((await s.request()).metadata.uid).toBe(metadata.uid);
    await s.answer('Failed');
    await s.atStep('last');
    expect(s.classes).toEqual(['reserved', 'queued', 'last']);
  });

  test('cools no step for the others', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [{ ...steps[0]!, coolDown: '1h' }, steps[1]!] } });
    await s.start();
    await run('skip', s);
    await s.atStep('queued');
    await s.settle();
    expect((await s.about('next').start()).spec.provisioningClassName).toBe('reserved');
  });
});

describe.concurrent('usher extend', () => {
  test('moves the deadline once for each call, and the order outlives the old one', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: [{ config: 'reserved', timeout: '1h' }, steps[1]!] } });
    const { metadata } = await s.start();
    await s.checkSays(/until/);
    const deadline = deadlineOf(s);
    expect(await run('extend', s, '2h')).toMatchObject({ code: 0, stdout: expect.stringMatching(/2h|until/) });
    await expect.poll(() => deadlineOf(s)).toBe(deadline + 2 * HOUR);
    await expect.poll(() => s.events).toContainEqual(expect.stringMatching(/^\w+ \w*(Exten|Command)\w*:/));
    expect(await run('extend', s, '1h')).toMatchObject({ code: 0 });
    await expect.poll(() => deadlineOf(s)).toBe(deadline + 3 * HOUR);

    // In place of waiting for an hour.
    await s.editPlan({
      steps: [
        { config: `${s.check}-reserved`, timeout: '1s' },
        { config: `${s.check}-queued`, timeout: '1h' },
      ],
    });
    await s.past(metadata.creationTimestamp, 2_000);
    await s.settle();
    expect(s.requests.map((request) => request.metadata.uid)).toEqual([metadata.uid]);

    await s.answer('Failed');
    const next = await s.atStep('queued');
    await s.checkSays(/^Step 2/);
    expect(
      deadlineOf(s) - Date.parse(next.metadata.creationTimestamp),
      'the next step gains nothing',
    ).toBeLessThanOrEqual(HOUR);
  });

  test.for(['2', 'soon', '0s'])('refuses the duration %s', async (duration, { expect }) => {
    const s = await world.scene();
    expect(await run('extend', s, duration)).toMatchObject({ code: 2, stderr: expect.stringContaining('duration') });
  });
});

describe.concurrent('usher retry', () => {
  test('ends one backoff now, and not the next', async ({ expect }) => {
    const s = await world.scene({ config: longBackoff });
    await s.start();
    await backOff(s);
    expect(await run('retry', s)).toMatchObject({ code: 0, stdout: expect.stringMatching(/backoff/i) });
    await s.untilTrue('Requeued');
    expect(s.workload.status?.requeueState?.requeueAt).toBeUndefined();
    await expect.poll(() => s.events).toContainEqual(expect.stringMatching(/^\w+ \w*(Retr|Command)\w*:/));
    await s.reserve();
    await backOff(s, 2);
    await s.settle();
    expect(s.condition('Requeued')?.status).toBe('False');
    expect(Date.parse(s.workload.status!.requeueState!.requeueAt!)).toBeGreaterThan(Date.now() + 600_000);
  });

  test('reactivates a rejected job once, with a fresh retry budget', async ({ expect }) => {
    const s = await world.scene({ config: { retryStrategy: { backoffLimitCount: 0 } } });
    await s.start();
    await backOff(s);
    expect(await run('retry', s)).toMatchObject({ code: 0, stdout: expect.stringMatching(/activ/i) });
    expect((await s.untilTrue('Requeued')).reason).toBe('Reactivated');
    await s.reserve();
    await backOff(s);
    await s.settle();
    expect([s.workload.spec?.active, s.created.length]).toEqual([false, 2]);
  });
});

describe.concurrent('a command that cannot apply', () => {
  test.for([
    ['skip', 'running', []],
    ['skip', 'in its backoff', []],
    ['extend', 'running', ['2h']],
    ['extend', 'at a step with no timeout', ['2h']],
    ['retry', 'running', []],
    ['retry', 'at a step with no timeout', []],
  ] as const)('%s says why it leaves a job that is %s', async ([command, where, args], { expect }) => {
    const s = await world.scene({ plan: { steps: [steps[0]!] }, config: longBackoff });
    await (where === 'running' ? s.run() : s.start());
    if (where === 'in its backoff') await backOff(s);
    await s.settle();
    const before = [s.workload.status, s.requests];
    expect(await run(command, s, ...args)).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^usher: .{20,}\n$/),
    });
    await s.settle();
    expect([s.workload.status, s.requests]).toEqual(before);
  });

  test('names a job that does not exist', async ({ expect }) => {
    const s = await world.scene({ name: 'no-such-job' });
    expect(await run('skip', s)).toMatchObject({ code: 1, stderr: expect.stringContaining('no-such-job') });
  });

  test('does nothing for a caller who may only read', async ({ expect }) => {
    const rules = BATCH_ADMIN.map((rule) => ({ ...rule, verbs: ['get', 'list', 'watch'] }));
    const reader = await createAccount(world.cluster, 'reader', rules);
    const s = await world.scene({ plan: { steps } });
    await s.start();
    expect(await usher(['skip', 'train', '-n', s.namespace, '--kubeconfig', reader.kubeconfig()])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^usher: .*patch.*\n$/),
    });
    await s.settle();
    expect(s.classes).toEqual(['reserved']);
  });
});

describe.concurrent('usher-max-wait', () => {
  const ANNOTATION = 'provreq.kueue.x-k8s.io/usher-max-wait';
  const waiting = (limit: string) => ({ annotations: { [ANNOTATION]: limit } });
  const setLimit = (s: Scene, limit: string) => s.client.merge(kinds.WORKLOADS, s.ref, { metadata: waiting(limit) });
  const reservedAt = (s: Scene) => s.condition('QuotaReserved')!.lastTransitionTime;

  test('rejects a job that has had no machines for that long, and is never sent as a parameter', async ({ expect }) => {
    const s = await world.scene({ config: { parameters: { a: '1' } } });
    await s.arrive(waiting('3s'));
    const evicted = await s.untilTrue('Evicted');
    expect(evicted).toMatchObject({ reason: 'DeactivatedDueToAdmissionCheck', message: expect.stringMatching(/3s/) });
    expect(Date.parse(evicted.lastTransitionTime) - Date.parse(reservedAt(s))).toBeGreaterThanOrEqual(3_000);
    await s.swept();
    expect(s.created.map(({ spec }) => spec.parameters)).toEqual([{ a: '1' }]);
  });

  test('counts over steps and attempts, and its edit replaces no order', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: steps.slice(0, 2) }, config: NO_BACKOFF });
    await s.start(waiting('1h'));
    await setLimit(s, '2h');
    await s.settle();
    const began = reservedAt(s);
    await s.answer('Failed');
    await s.atStep('queued');
    await backOff(s);
    await s.untilTrue('Requeued');
    await s.past(began, 5_000);
    await s.reserve();
    await s.request(s.requestName(2));
    await setLimit(s, '5s');
    await s.until('the rejection', () => s.status()?.state === 'Rejected' || s.workload.spec?.active === false);
    const rejected = s.versions
      .flatMap(({ status }) => status?.admissionChecks ?? [])
      .find(({ state }) => state === 'Rejected');
    // A count from this attempt's reservation would end no sooner than this.
    expect(Date.parse(rejected!.lastTransitionTime)).toBeLessThan(Date.parse(reservedAt(s)) + 5_000);
    expect(s.classes).toEqual(['reserved', 'queued', 'reserved']);
  });

  test('covers a wait for a turn', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.about('ahead').start();
    await s.arrive(waiting('2s'));
    await s.deactivated();
    expect(s.classes).toEqual([]);
  });

  test('leaves a job that has its machines, and starts afresh after a reactivation', async ({ expect }) => {
    const s = await world.scene();
    await s.start(waiting('1h'));
    await s.past(reservedAt(s), 5_000);
    await setLimit(s, '5s');
    await s.untilTrue('Evicted');
    await release(s.client, s.ref);
    await s.swept();
    await setActive(s.client, s.ref, true);
    await s.untilTrue('Requeued');
    await s.reserve();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await admit(s.client, s.ref);
    await setLimit(s, '1s');
    await s.past(reservedAt(s), 2_000);
    await s.settle();
    expect([s.status()?.state, s.workload.spec?.active]).toEqual(['Ready', true]);
  });

  test('says on the check that a value is no duration', async ({ expect }) => {
    const s = await world.scene();
    await s.arrive(waiting('two hours'));
    expect((await s.checkSays(/usher-max-wait/)).message).toContain('two hours');
  });
});
