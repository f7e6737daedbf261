/** Eviction, reset and requeueing, with every other party's moves played by hand. */
import { beforeAll, describe, test } from 'vitest';
import { timestamp } from '../../machines/rules/text.ts';
import * as kinds from '../../src/kube/resources.ts';
import { evicting, finish, preempt, release, reserving, setActive, setCondition } from '../../tools/sandbox/index.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const OTHER = 'example.com/other';
const RESET = 'Reset to Pending after eviction. Previously: ';

const backoff = (seconds: number) => ({ config: { retryStrategy: { backoffBaseSeconds: seconds } } });
const requeueAt = (s: Scene) => s.workload.status?.requeueState?.requeueAt;
const evictions = (s: Scene) => s.workload.status?.schedulingStats?.evictions;
const delayOf = (s: Scene) =>
  (Date.parse(requeueAt(s)!) - Date.parse(s.condition('Evicted')!.lastTransitionTime)) / 1000;
const statusWrites = (s: Scene) =>
  s.calls.filter(({ what, code }) => what === 'patch workloads/status' && code === 200).length;

function applyAs(s: Scene, manager: string, status: object) {
  return s.client.apply(kinds.WORKLOADS, { metadata: s.ref, status }, manager, { subresource: 'status' });
}

async function withOtherCheck(s: Scene) {
  const other = await s.addCheck('other', OTHER);
  await s.start({}, { checks: [s.check, other] });
  return other;
}

describe.concurrent('--lifecycle self', () => {
  test('a failure evicts at once, in one write that sets the backoff', async ({ expect }) => {
    const s = await world.scene(backoff(600));
    await s.start();
    await s.answer('Failed', { message: 'stock-out' });
    const message = `Evicted due to AdmissionCheck in Retry state: "${s.check}" (Retrying after failure: stock-out)`;
    expect(await s.untilTrue('Evicted')).toMatchObject({ reason: 'AdmissionCheck', message });
    expect(s.status()).toMatchObject({
      state: 'Pending',
      message: `${RESET}Retry`,
      retryCount: 1,
      requeueAfterSeconds: 600,
    });
    expect(delayOf(s)).toBe(600);
    expect(evictions(s)).toEqual([{ reason: 'AdmissionCheck', underlyingCause: '', count: 1 }]);
    await s.event(`Normal EvictedDueToAdmissionCheck: ${message}`);
    await s.event('from Pending to Retry with message: Retrying after failure: stock-out');
    await s.swept();
    await release(s.client, s.ref);
    await s.settle();
    expect([statusWrites(s), s.condition('Requeued')?.status]).toEqual([1, 'False']);
  });

  test("a Retry resets another controller's Ready check, and later writes leave that check to it", async ({
    expect,
  }) => {
    const s = await world.scene({ config: NO_BACKOFF });
    const other = await withOtherCheck(s);
    const podSetUpdates = [{ name: 'main', annotations: { from: 'other' } }];
    await s.setCheck({ name: other, state: 'Ready', retryCount: 2, podSetUpdates });
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    expect(s.status(other)).toMatchObject({
      state: 'Pending',
      message: `${RESET}Ready`,
      retryCount: 0,
      podSetUpdates: [],
    });
    await release(s.client, s.ref);
    await s.untilTrue('Requeued');
    expect([s.status(other)?.state, evictions(s)?.length, s.condition('Evicted')?.status]).toEqual([
      'Pending',
      1,
      'True',
    ]);
    await s.reserve({ checks: [s.check, other] });
    await s.setCheck({ name: other, state: 'Ready', podSetUpdates });
    await s.answer('Provisioned', {}, s.requestName(2));
    await s.checkIs('Ready');
    expect(s.status(other)).toMatchObject({ state: 'Ready', podSetUpdates });
  });

  test('what usher alone owns survives its next apply', async ({ expect }) => {
    const s = await world.scene(backoff(1));
    const other = await withOtherCheck(s);
    await s.setCheck({ name: other, state: 'Ready' });
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    await s.until('the backoff to end', () => statusWrites(s) === 2 && requeueAt(s) === undefined);
    expect([s.condition('Evicted')?.status, evictions(s)?.length, s.status()?.retryCount]).toEqual(['True', 1, 1]);
    expect(s.status(other)?.message).toBe(`${RESET}Ready`);
  });

  test("others' Retries evict, are listed in order, and the latest delay wins", async ({ expect }) => {
    const s = await world.scene();
    const [a, b] = [await s.addCheck('a', OTHER), await s.addCheck('b', OTHER)];
    await s.start({}, { checks: [s.check, b, a] });
    const since = timestamp(Date.now() - 100_000);
    await s.play((status) => {
      status.requeueState = { count: 4 };
      Object.assign(status.admissionChecks![1]!, {
        state: 'Retry',
        lastTransitionTime: since,
        requeueAfterSeconds: 900,
        retryCount: 2,
      });
      Object.assign(status.admissionChecks![2]!, { state: 'Retry', message: 'busy', requeueAfterSeconds: 30 });
    });
    expect((await s.untilTrue('Evicted')).message).toBe(
      `Evicted due to AdmissionChecks in Retry state: "${a}" (busy); "${b}"`,
    );
    expect(s.workload.status?.requeueState).toEqual({ count: 4, requeueAt: timestamp(Date.parse(since) + 900_000) });
    expect([s.check, a, b].map((name) => s.status(name)?.retryCount)).toEqual([undefined, 1, 3]);
    expect(s.status(b)?.requeueAfterSeconds).toBe(900);
  });

  test('a requeueAt is never shortened', async ({ expect }) => {
    const s = await world.scene(backoff(60));
    await s.start();
    const later = timestamp(Date.now() + 3_600_000);
    await applyAs(s, 'someone', { requeueState: { requeueAt: later } });
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    expect(requeueAt(s)).toBe(later);
  });

  test('an eviction ends placement and closes the preemption gates, in the same write', async ({ expect }) => {
    const s = await world.scene(backoff(2));
    await s.start();
    const preemptionGates = [{ name: 'gate', position: 'Open', lastTransitionTime: timestamp(0) }];
    await applyAs(s, 'someone', { unhealthyNodes: [{ name: 'n1' }], clusterName: 'east', preemptionGates });
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    const evicted = s.versions.find(({ status }) => status?.schedulingStats)!.status!;
    expect([evicted.unhealthyNodes, evicted.clusterName, evicted.preemptionGates?.[0]?.position]).toEqual([
      undefined,
      undefined,
      'Closed',
    ]);
    await s.until('the backoff to end', () => requeueAt(s) === undefined);

    const t = await world.scene();
    await t.start();
    await applyAs(t, 'someone', { nominatedClusterNames: ['east', 'west'] });
    await setActive(t.client, t.ref, false);
    await t.untilTrue('Evicted');
    expect(t.workload.status?.nominatedClusterNames).toBeUndefined();
  });

  test("anyone's eviction gets the reset, and no second eviction", async ({ expect }) => {
    const s = await world.scene();
    const other = await withOtherCheck(s);
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await s.play((status, workload) => {
      evicting({ reason: 'PodsReadyTimeout', reset: false })(status, workload);
      Object.assign(status.admissionChecks![1]!, {
        state: 'Retry',
        requeueAfterSeconds: 500,
        lastTransitionTime: timestamp(Date.now()),
      });
    });
    expect(await s.checkSays(`${RESET}Ready`)).toMatchObject({ state: 'Pending', podSetUpdates: [] });
    expect(s.status(other)).toMatchObject({ state: 'Pending', retryCount: 1 });
    expect([s.condition('Evicted')?.reason, evictions(s)?.length, Math.round(delayOf(s) / 10)]).toEqual([
      'PodsReadyTimeout',
      1,
      50,
    ]);
    await s.settle();
    expect(statusWrites(s)).toBe(2);
  });

  test("what survives Kueue's reset because usher applied it is removed", async ({ expect }) => {
    const s = await world.scene({ config: NO_BACKOFF });
    await s.start();
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    await release(s.client, s.ref);
    await s.reserve();
    await s.answer('Provisioned', {}, s.requestName(2));
    await s.checkIs('Ready');
    await preempt(s.client, s.ref);
    await expect.poll(() => s.status()).toMatchObject({ message: `${RESET}Ready`, retryCount: 0, podSetUpdates: [] });
  });

  test("a cleared retryCount that Kueue's scheduler puts back costs no attempt", async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await preempt(s.client, s.ref);
    await release(s.client, s.ref);
    await s.swept();
    await s.play((status, workload) => {
      status.admissionChecks![0]!.retryCount = 1;
      reserving()(status, workload);
    });
    await s.until('a new request', () => s.created.length === 2);
    expect(s.created[1]?.metadata.name).toBe(s.requestName(1));
    await expect.poll(() => s.status()?.retryCount).toBe(0);
  });

  test('four failures: four requests, delays of 60, 120 and 240 s, then Rejected', async ({ expect }) => {
    const s = await world.scene();
    await s.submit();
    const delays: number[] = [];
    for (const attempt of [1, 2, 3]) {
      await s.reserve();
      await s.answer('Failed', {}, s.requestName(attempt));
      await s.until('the eviction', () => s.status()?.retryCount === attempt);
      delays.push(delayOf(s));
      await release(s.client, s.ref);
      // In place of waiting.
      await s.client.merge(kinds.WORKLOADS, s.ref, { status: { requeueState: null } }, { subresource: 'status' });
      await s.until('the requeue', () => !requeueAt(s) && s.condition('Requeued')?.status === 'True');
    }
    await s.reserve();
    await s.answer('Failed', { message: 'no' }, s.requestName(4));
    await s.event('from Pending to Rejected with message: no');
    expect(delays).toEqual([60, 120, 240]);
    expect(s.created.map(({ metadata }) => metadata.name)).toEqual(
      [1, 2, 3, 4].map((attempt) => s.requestName(attempt)),
    );
    await expect.poll(() => evictions(s)?.map(({ count }) => count)).toEqual([3, 1]);
  });

  test('a backoff ends with one write, although Kueue has come to share the requeueAt', async ({ expect }) => {
    const s = await world.scene(backoff(3));
    await s.start();
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    const due = Date.parse(requeueAt(s)!);
    await release(s.client, s.ref);
    const requeued = await s.untilTrue('Requeued');
    expect(requeued).toMatchObject({ reason: 'BackoffFinished', message: 'The workload backoff was finished' });
    expect(Date.parse(requeued.lastTransitionTime)).toBeGreaterThanOrEqual(due);
    expect(s.workload.status?.requeueState).toBeUndefined();
  });

  test('a rejection deactivates, step by step', async ({ expect }) => {
    const s = await world.scene({ config: { retryStrategy: { backoffLimitCount: 0 } } });
    await s.start();
    await s.answer('Failed', { message: 'no' });
    const list = `AdmissionCheck in Rejected state: "${s.check}" (no)`;
    const message = `The workload is deactivated due to ${list}`;
    expect(await s.untilTrue('Evicted')).toMatchObject({ reason: 'DeactivatedDueToAdmissionCheck', message });
    expect(s.condition('DeactivationTarget'), 'a job that is reactivated now must not meet it').toBeUndefined();
    expect(s.versions.flatMap(({ status }) => status?.conditions ?? [])).toContainEqual(
      expect.objectContaining({ type: 'DeactivationTarget', status: 'True', reason: 'AdmissionCheck', message: list }),
    );
    expect([s.workload.spec?.active, s.status()?.message]).toEqual([false, `${RESET}Rejected`]);
    expect(evictions(s)).toEqual([{ reason: 'Deactivated', underlyingCause: 'AdmissionCheck', count: 1 }]);
    await s.event(`Warning AdmissionCheckRejected: Deactivated due to ${list}`);
    await s.event(`Normal EvictedDueToDeactivatedDueToAdmissionCheck: ${message}`);
    await s.swept();
  });

  test("anyone's DeactivationTarget deactivates", async ({ expect }) => {
    const s = await world.scene();
    await s.run();
    await s.play((status) =>
      setCondition(status, 'DeactivationTarget', true, 'MaximumExecutionTimeExceeded', 'too long'),
    );
    expect(await s.untilTrue('Evicted')).toMatchObject({
      reason: 'DeactivatedDueToMaximumExecutionTimeExceeded',
      message: 'The workload is deactivated due to too long',
    });
  });

  test("deactivation clears another manager's requeueState and every retryCount, in a call of its own", async ({
    expect,
  }) => {
    const s = await world.scene();
    const other = await withOtherCheck(s);
    await s.setCheck({ name: other, state: 'Pending', retryCount: 2 });
    await applyAs(s, 'someone', { requeueState: { count: 3, requeueAt: timestamp(Date.now() + 3_600_000) } });
    await setActive(s.client, s.ref, false);
    expect(await s.untilTrue('Evicted')).toMatchObject({
      reason: 'Deactivated',
      message: 'The workload is deactivated',
    });
    await s.until('the requeueState to go', () => !s.workload.status?.requeueState);
    expect(s.status(other)?.retryCount).toBeUndefined();
    expect(s.versions.find(({ status }) => status?.schedulingStats)?.status?.requeueState?.count).toBe(3);

    await release(s.client, s.ref);
    await setActive(s.client, s.ref, true);
    expect(await s.untilTrue('Requeued')).toMatchObject({
      reason: 'Reactivated',
      message: 'The workload was reactivated',
    });
  });

  test('a Workload that is deactivated during its backoff comes back without it', async ({ expect }) => {
    const s = await world.scene(backoff(600));
    await s.start();
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    await release(s.client, s.ref);
    await setActive(s.client, s.ref, false);
    await s.until('the requeueState to go', () => !s.workload.status?.requeueState);
    await setActive(s.client, s.ref, true);
    await s.untilTrue('Requeued');
    expect([s.status()?.retryCount, evictions(s)?.length]).toEqual([undefined, 1]);
  });

  test('a rejection during an eviction deactivates all the same', async ({ expect }) => {
    const s = await world.scene();
    const other = await withOtherCheck(s);
    await preempt(s.client, s.ref);
    await s.setCheck({ name: other, state: 'Rejected' });
    await s.until('deactivation', () => s.workload.spec?.active === false && !s.condition('DeactivationTarget'));
    expect([s.status(other)?.state, s.condition('Evicted')?.reason, evictions(s)?.length]).toEqual([
      'Pending',
      'Preempted',
      1,
    ]);
  });

  test('a Retry of ours that is left with no quota and no eviction has a way out', async ({ expect }) => {
    const s = await world.scene();
    await s.start();
    await release(s.client, s.ref);
    await s.setCheck({ name: s.check, state: 'Retry' });
    await s.event('from Retry to Pending');
    expect(s.condition('Evicted')).toBeUndefined();
  });

  test('none of it applies to a finished Workload', async ({ expect }) => {
    const s = await world.scene();
    const other = await withOtherCheck(s);
    await finish(s.client, s.ref);
    await s.setCheck({ name: other, state: 'Rejected' });
    await setActive(s.client, s.ref, false);
    await s.settle();
    expect(statusWrites(s)).toBe(0);
  });
});

describe.concurrent('--lifecycle kueue', () => {
  const controllerName = 'example.com/follower';
  beforeAll(async () => void (await world.startWorker(['--lifecycle', 'kueue', '--controller-name', controllerName])));

  test("a failure is a Retry on our check alone, and the next attempt follows the core's reset", async ({ expect }) => {
    const s = await world.scene({ controllerName });
    const other = await withOtherCheck(s);
    await s.setCheck({ name: other, state: 'Ready' });
    await s.answer('Failed', { message: 'stock-out' });
    expect(await s.checkIs('Retry')).toMatchObject({
      message: 'Retrying after failure: stock-out',
      requeueAfterSeconds: 60,
    });
    await s.settle();
    expect([s.condition('Evicted'), s.status(other)?.state, s.requests.length]).toEqual([undefined, 'Ready', 1]);

    await preempt(s.client, s.ref, { reason: 'AdmissionCheck' });
    await s.swept();
    await release(s.client, s.ref);
    await s.reserve({ checks: [s.check, other] });
    await s.answer('Failed', {}, s.requestName(2));
    await expect.poll(() => s.status()).toMatchObject({ state: 'Retry', requeueAfterSeconds: 120 });
    const owned = JSON.stringify(
      s.workload.metadata.managedFields?.filter(({ manager }) => manager === controllerName),
    );
    for (const field of ['retryCount', other, 'conditions', 'requeueState']) expect(owned).not.toContain(field);
  });

  test('a rejection and a deactivation are left to the core', async ({ expect }) => {
    const s = await world.scene({ controllerName, config: { retryStrategy: { backoffLimitCount: 0 } } });
    await s.start();
    await s.answer('Failed');
    await s.checkIs('Rejected');
    await s.settle();
    await setActive(s.client, s.ref, false);
    await s.settle();
    expect([statusWrites(s), s.condition('DeactivationTarget'), s.condition('Evicted')]).toEqual([
      1,
      undefined,
      undefined,
    ]);
  });

  test("our podSetUpdates go after the core's reset", async ({ expect }) => {
    const s = await world.scene({ controllerName });
    await s.run();
    await preempt(s.client, s.ref);
    await expect.poll(() => s.status()).toMatchObject({ message: `${RESET}Ready`, podSetUpdates: [] });
  });
});
