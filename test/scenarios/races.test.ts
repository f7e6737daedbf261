/** One short story for each race. A held call is a paused worker; a lagging watch is an old view. */
import { describe, test } from 'vitest';
import { applyMove, admit, finish, preempt, release, reserving } from '../../tools/sandbox/index.ts';
import { proxiedScene } from '../support/proxied.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false });
const PATCH = 'PATCH workloads/status';

describe.concurrent('races', () => {
  test.for(['Provisioned', 'Failed'] as const)(
    'our answer to %s races an eviction, and is refused',
    async (type, { expect, onTestFinished }) => {
      const { s, proxy, start } = await proxiedScene(world, onTestFinished);
      await start('--lifecycle', 'kueue');
      await s.start();
      const held = proxy.hold(PATCH);
      await s.answer(type);
      const write = await held;
      await preempt(s.client, s.ref);
      await write.forward();
      expect(write.call.code).toBe(409);
      await s.swept();
      expect(new Set(s.versions.flatMap(({ status }) => status?.admissionChecks?.[0]?.state ?? []))).toEqual(
        new Set(['Pending']),
      );
    },
  );

  test('a write that gets 409 is planned again from a newer view, never resent', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    const held = proxy.hold(PATCH);
    await s.answer('Accepted', { message: 'ETA 1h' });
    const write = await held;
    await s.answer('Provisioned');
    await s.play((status) => (status.requeueState = { count: 1 }));
    await s.settle();
    expect(calls(PATCH), 'one write in flight').toHaveLength(1);
    await write.forward();
    await s.checkIs('Ready');
    await expect.poll(() => calls(PATCH).map(({ code }) => code)).toEqual([409, 200]);
    expect(JSON.stringify(s.versions)).not.toContain('ETA 1h');
  });

  test('Kueue puts back an older Pending, and the check turns Ready again', async ({ expect, onTestFinished }) => {
    const { s, start } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    await s.checkIs('Pending');
    const older = s.workload;
    await s.answer('Provisioned');
    await s.checkIs('Ready');
    await applyMove(s.client, older, () => undefined, false);
    await expect
      .poll(() => s.versions.slice(-3).map(({ status }) => status?.admissionChecks?.[0]?.state))
      .toEqual(['Ready', 'Pending', 'Ready']);
    expect(s.created).toHaveLength(1);
  });

  test("Kueue puts back an earlier reservation's Ready, and it is taken away", async ({ expect, onTestFinished }) => {
    const { s, start } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    await s.answer('Provisioned');
    const ready = await s.checkIs('Ready');
    await preempt(s.client, s.ref);
    await release(s.client, s.ref);
    await s.swept();
    await s.until('the next second', () => Date.now() >= Date.parse(ready.lastTransitionTime) + 1_000);
    await s.play((status, workload) => reserving()(Object.assign(status, { admissionChecks: [ready] }), workload));
    await s.until('a new request', () => s.created.length === 2);
    await expect.poll(() => s.status()).toMatchObject({ state: 'Pending', podSetUpdates: [] });
  });

  test('an old request looks current: provisioned, and with the right name', async ({ expect, onTestFinished }) => {
    const { s, start } = await proxiedScene(world, onTestFinished);
    const worker = await start();
    const old = await s.run();
    await worker.kill();
    await preempt(s.client, s.ref);
    await release(s.client, s.ref);
    await s.reserve();
    await start();
    await s.until('a new request', () => s.created.length === 2);
    expect([s.status()?.state, s.requests[0]?.metadata.name]).toEqual(['Pending', old.metadata.name]);
  });

  test('a paused worker wakes and deletes, after the name has passed to a wanted request', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, startRival } = await proxiedScene(world, onTestFinished);
    await start();
    await s.run();
    const held = proxy.hold('DELETE provisioningrequests');
    await preempt(s.client, s.ref);
    const deletion = await held;
    await startRival();
    await release(s.client, s.ref);
    await s.reserve();
    await s.until('a new request', () => s.created.length === 2);
    await deletion.forward();
    expect(deletion.call.code).toBe(409);
    await s.settle();
    expect([s.created.length, s.requests.length, s.templates.length]).toEqual([2, 1, 1]);
  });

  test('a worker with an old Workload sees a new request, and reads before it deletes', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, startRival, calls } = await proxiedScene(world, onTestFinished);
    await start();
    await s.run();
    await preempt(s.client, s.ref);
    await s.swept();
    await expect.poll(() => s.status()?.podSetUpdates).toEqual([]);
    proxy.lag('workloads');
    await startRival();
    const [reads, deletions] = [calls('GET workloads').length, calls('DELETE provisioningrequests').length];
    await release(s.client, s.ref);
    await s.reserve();
    await s.until('it to doubt', () => calls('GET workloads').length > reads);
    await s.settle();
    expect([calls('DELETE provisioningrequests').length, s.created.length, s.requests.length]).toEqual([
      deletions,
      2,
      1,
    ]);
  });

  test('a worker with an old config sees the replaced request, and leaves it', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, startRival, calls } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    proxy.lag('provisioningrequestconfigs');
    const rival = await startRival();
    const held = proxy.hold('GET workloads');
    await s.editConfig({ provisioningClassName: 'other' });
    await s.until('the replacement', () => s.requests[0]?.spec.provisioningClassName === 'other');
    await rival.kill();
    const lists = calls('LIST provisioningrequestconfigs').length;
    await (await held).forward();
    await s.until('it to doubt', () => calls('LIST provisioningrequestconfigs').length > lists);
    await s.answer('Accepted');
    await s.until('it to doubt again', () => calls('LIST provisioningrequestconfigs').length > lists + 1);
    expect([calls('DELETE provisioningrequests'), s.created.length]).toEqual([[], 2]);
  });

  test('a worker with an old Workload and an old config leaves the next reservation’s request', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, startRival, calls } = await proxiedScene(world, onTestFinished);
    await start();
    await s.start();
    await s.settle();
    const lag = (...plurals: string[]) => plurals.map((plural) => proxy.lag(plural));
    const inputs = lag('workloads', 'provisioningrequestconfigs');
    const objects = lag('podtemplates', 'provisioningrequests');
    await preempt(s.client, s.ref);
    await release(s.client, s.ref);
    await s.editConfig({ provisioningClassName: 'other' });
    await s.reserve();
    const rival = await startRival();
    const { metadata } = await s.atStep('other');
    await rival.kill();
    const reads = calls('GET workloads').length;
    for (const each of objects) each();
    await s.until('it to doubt', () => calls('GET workloads').length > reads);
    // A new answer makes it decide again, now that it has surely seen the request.
    await s.answer('Accepted');
    await s.until('it to doubt again', () => calls('GET workloads').length > reads + 1);
    for (const each of inputs) each();
    await s.settle();
    expect(s.requests.map((request) => request.metadata.uid)).toEqual([metadata.uid]);
  });

  test('a paused worker wakes before its read, and creates nothing', async ({ expect, onTestFinished }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    await start();
    const held = proxy.hold('GET workloads');
    await s.submit();
    await s.reserve();
    const read = await held;
    await preempt(s.client, s.ref);
    await read.forward();
    await s.settle();
    expect(s.writes).toEqual([]);
  });

  test('a worker whose template was slow orders nothing for a reservation that ended meanwhile', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    const worker = await start();
    const held = proxy.hold('POST podtemplates');
    await s.submit();
    await s.reserve();
    const creation = await held;
    await preempt(s.client, s.ref);
    await s.until('it to see that', () => worker.logs.some((line) => line.includes('"to":"eviction.')));
    await creation.forward();
    await s.until('the template to be swept', () => calls('DELETE podtemplates').length > 0);
    expect(s.created).toEqual([]);
  });

  test('a paused worker wakes after its read and creates, and the late request is swept', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start } = await proxiedScene(world, onTestFinished);
    await start();
    const held = proxy.hold('POST provisioningrequests');
    await s.submit();
    await s.reserve();
    const creation = await held;
    await finish(s.client, s.ref);
    await creation.forward();
    await expect.poll(() => [s.created.length, s.requests.length, s.templates.length]).toEqual([1, 0, 0]);
  });

  test('the watch of requests lags: AlreadyExists is verified, with no error and no event', async ({
    expect,
    onTestFinished,
  }) => {
    const { s, proxy, start, calls } = await proxiedScene(world, onTestFinished);
    await start();
    const catchUp = proxy.lag('provisioningrequests');
    await s.start();
    await s.until(
      'a second look',
      () => calls('GET provisioningrequests').length > 0 && calls('POST provisioningrequests').length > 1,
    );
    catchUp();
    await s.answer('Provisioned');
    await s.event('to Ready');
    expect([s.created.length, s.events.length, s.writes.filter((what) => what.startsWith('patch')).length]).toEqual([
      1, 2, 1,
    ]);
  });

  test('no actor starts until every kind has synced', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, startRival, calls } = await proxiedScene(world, onTestFinished);
    const first = await startRival();
    await s.start();
    await first.kill();
    const refusing = proxy.intercept('LIST provisioningrequests', (exchange) => exchange.refuse(503), {
      times: Infinity,
    });
    const started = start();
    await s.until('several lists', () => calls('LIST provisioningrequests').length >= 5);
    refusing.remove();
    await started;
    await s.settle();
    expect(calls('GET workloads')).toEqual([]);
  });

  test('two owners want the same, so one request is made and one Ready lands', async ({ expect, onTestFinished }) => {
    const { s, proxy, start, startRival } = await proxiedScene(world, onTestFinished);
    await Promise.all([start(), startRival()]);
    const held = proxy.hold(PATCH);
    await s.start();
    const catchUp = proxy.lag('workloads');
    await s.answer('Provisioned', { message: 'here' });
    const [write, ready] = [await held, await s.checkIs('Ready')];
    expect(write.call.body?.status).toEqual({
      admissionChecks: [{ ...ready, lastTransitionTime: expect.any(String) }],
    });
    await write.forward();
    catchUp();
    await admit(s.client, s.ref);
    await s.settle();
    expect([write.call.code, s.created.length, s.templates.length, s.events.length]).toEqual([409, 1, 1, 2]);
  });
});
