/** No job costs another its machines or its place. The real kube-scheduler places placeholders and pods. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { nodesOf, type Gang } from '../support/gangs.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { startProxy } from '../support/proxy.ts';
import { QueueWorld, ZONE, deadlineIn, gpus, nextSecond, stepAcross, stepOn } from '../support/queues.ts';

const { build } = sandbox;
const site = new QueueWorld({ realKueue: HAS_KUEUE });
const { queue, bindInPool, letGo } = site;

const messagesOf = ({ checks }: Gang) => checks.map(({ message }) => message).join('\n');

describe.concurrent('gangs that compete', () => {
  test('both run, though each holds half the nodes and their pods are unlike', async ({ expect }) => {
    const { client } = site.world;
    const q = await queue('halves', { pool: { max: 0 } });
    const sized = (cpu: string) => ({ resources: { cpu, ...gpus(8) }, runMs: 1_000 });
    const first = await q.job(4, sized('64'));
    await nextSecond();
    const second = await q.job(4, sized('60'), 'b');
    await Promise.all([first.has(4), second.has(4)]);
    await bindInPool(
      'halves',
      [second, first].flatMap(({ placeholders }) => placeholders.slice(0, 3)),
      { cpu: '96', ...gpus(8) },
    );

    await Promise.all([first.runs(), second.runs()]);
    expect(first.startedAt).toBeLessThan(second.startedAt);
    expect(messagesOf(second)).toContain(`it waits for job "${first.ref.name}"`);
    expect(await client.list(kinds.NODES, { labelSelector: 'pool=halves' })).toHaveLength(6);
  });

  test('a large job that is first gets the nodes that come free one by one', async ({ expect }) => {
    const q = await queue('singly', { pool: { max: 3 } });
    const running = await Promise.all(['x', 'y', 'z'].map((name) => q.job(1, {}, name)));
    await Promise.all(running.map((gang) => gang.runs()));
    const large = await q.job(3, { runMs: 1_000 }, 'large');
    await nextSecond();
    const later = await Promise.all(['a', 'b', 'c', 'd', 'e', 'f'].map((name) => q.job(1, { runMs: 500 }, name)));
    await Promise.all(later.map((gang) => gang.has(1)));

    for (const [index, { job }] of running.entries()) {
      await site.world.client.delete(sandbox.JOBS, job!.metadata);
      await site.world.client.delete(kinds.PODS, running[index]!.pods[0]!.metadata);
      await large.until('it to have that node', () => new Set(nodesOf(large.everPlaceholders)).size > index);
    }
    await Promise.all([large, ...later].map((gang) => gang.until('its start', () => gang.startedAt < Infinity)));
    expect(large.startedAt).toBeLessThan(Math.min(...later.map(({ startedAt }) => startedAt)));
    expect(messagesOf(large)).not.toMatch(/singly-[a-f]\b/);
  });

  test('a job that its pool cannot hold lends its nodes, keeps ordering, and runs once the pool grows', async ({
    expect,
  }) => {
    const q = await queue('lender', { pool: { max: 3 }, steps: [stepOn('lender', { timeout: undefined })] });
    const large = await q.job(4);
    await large.says(/3 of 4 placed/);
    await nextSecond();
    await (await q.job(1, { runMs: 500 }, 'b')).runs();
    await large.has(4, 3);
    q.resize(4);
    await large.runs();
    expect([large.states, q.made()]).toEqual([['Pending', 'Ready'], 4]);
  });

  test('a job lends its nodes while a pod that usher cannot see keeps it from completing', async ({ expect }) => {
    const q = await queue('unseen', { pool: { max: 3 } });
    const [taken] = await q.free(3);
    const other = await site.started(await site.addPod('unseen', { nodeName: taken }));
    const large = await q.job(3);
    await large.says(/2 of 3 placed/);
    await nextSecond();
    const small = await q.job(1, { runMs: 500 }, 'b');
    await small.runs(100_000);
    expect(small.everPlaceholders).toHaveLength(2);
    await site.world.client.delete(kinds.PODS, other.metadata);
    await large.runs();
    expect(large.states).toEqual(['Pending', 'Ready']);
  });

  test('a gang that makes way again and again trips no brake, and cools nothing down', async ({ expect }) => {
    const q = await queue('humble', {
      pool: { max: 1 },
      steps: [stepOn('humble', { coolDown: '1h' }), stepOn('nowhere')],
    });
    const gang = await q.job(2);
    for (const name of 'bcdefg') {
      await gang.has(2, 1);
      await (await q.job(1, { runMs: 200, spec: { priorityClassName: 'urgent' } }, name)).runs();
    }
    q.resize(2);
    await gang.runs();
    expect(gang.everPlaceholders.length).toBeGreaterThanOrEqual(8);
    expect(messagesOf(gang)).not.toMatch(/Error|delet/);
    expect((await q.status())?.coolDowns ?? []).toEqual([]);
  });

  test('a job waits in the zone that could hold it, and takes what a hopeless gang holds there', async ({ expect }) => {
    const steps = [stepAcross('parked', { timeout: undefined, sameDomain: { key: ZONE, values: ['b', 'a'] } })];
    const q = await queue('parked', { pools: { a: { max: 2 }, b: { max: 0 } }, steps });
    await q.free(2, 'a');
    const inA = { spec: { nodeSelector: { [ZONE]: 'a' } } };
    const running = await q.job(1, inA, 'running');
    const [pod] = await running.runs();
    await (await q.job(3, inA, 'hopeless')).has(3, 1);
    const gang = await q.job(2);
    await gang.says(/zone=a.*1 of 2 placed.*max node group size reached/);
    // A refusal counts after 15 s.
    const since = Date.now();
    await gang.until('the last zone’s refusal to count', () => Date.now() > since + 17_000);
    expect(gang.check?.message).toMatch(/zone=a/);

    await site.world.client.delete(sandbox.JOBS, running.job!.metadata);
    await site.world.client.delete(kinds.PODS, pod!.metadata);
    expect(site.domainsOf(await gang.runs())).toEqual(['a']);
  });

  test('a check names no job of another namespace', async ({ expect }) => {
    const { add, workloads } = site.world;
    const q = await queue('tenants', { pool: { max: 1 } });
    const [, local] = build.queues('tenants');
    await add(build.namespace('secretive'), { ...local!, metadata: { ...local!.metadata, namespace: 'secretive' } });
    const theirs = build.job('takeover', { queue: 'tenants', pods: 1 });
    await add({ ...theirs, metadata: { ...theirs.metadata, namespace: 'secretive' } });
    await sandbox.waitFor('it to start', () =>
      workloads.in('secretive').some((each) => sandbox.isTrue(each, 'PodsReady') || sandbox.isTrue(each, 'Admitted')),
    );
    const gang = await q.job(1);
    await gang.says(/waits for a job of another namespace/);
    expect(messagesOf(gang)).not.toMatch(/takeover|secretive/);
  });
});

describe.concurrent('a gang', () => {
  test('whose last placeholder binds just before its deadline is Ready, though the watch lags', async ({ expect }) => {
    const { add, cluster, startWorker } = site.world;
    await add(build.placeholderNamespace('lagging'));
    const steps = [stepOn('lagging', { timeout: '15s' }), stepOn('nowhere')];
    const q = await queue('lagging', { pool: { max: 0 }, steps, ownWorker: true, held: true });
    const proxy = await startProxy(cluster);
    site.defer(() => proxy.stop());
    const worker = await startWorker(q.flags, cluster.kubeconfigFor('usher', proxy.url));
    const gang = await q.job(2);
    const deadline = Date.parse(deadlineIn((await gang.says(/0 of 2 placed; ./)).message)!);
    const resume = proxy.lag('pods');
    q.resize(2);
    await q.grow(2);
    await gang.has(2, 2);
    expect(Date.now()).toBeLessThan(deadline);
    await gang.until('its deadline to have passed', () => Date.now() > deadline + 2_000);
    resume();

    expect((await gang.is('Ready')).message).toMatch(/^Step 1 of 2/);
    await letGo(gang);
    await gang.runs();
    expect(gang.everPlaceholders).toHaveLength(2);
    await worker.kill();
  });

  test('holds no accelerators that a LimitRange adds after Kueue has reserved quota', async ({ expect }) => {
    const { add, client, workloads, pods } = site.world;
    const namespace = 'limited';
    const steps = [stepOn('limited-first', { timeout: '5s' }), stepOn('limited')];
    await queue('limited', { pool: { resources: gpus(8) }, steps });
    const [, local] = build.queues('limited');
    await add(build.namespace(namespace), { ...local!, metadata: { ...local!.metadata, namespace } });
    const job = build.job('limited', { queue: 'limited', pods: 4, resources: { cpu: '1' } });
    await add({ ...job, metadata: { ...job.metadata, namespace } });
    const placeholders = () =>
      pods.history(build.PLACEHOLDER_NAMESPACE).filter(({ object }) => object.metadata.name.startsWith('job-limited'));
    await expect.poll(placeholders).not.toEqual([]);
    const limits = [{ type: 'Container', default: gpus(8), defaultRequest: gpus(8) }];
    await client.create(kinds.LIMIT_RANGES, { metadata: { namespace, name: 'gpus' }, spec: { limits } });

    await expect
      .poll(() => JSON.stringify(workloads.history(namespace)))
      .toMatch(/a LimitRange gives pod set \\"main\\" 32 of/);
    expect(placeholders().filter(({ object }) => JSON.stringify(object.spec.containers).includes(build.GPU))).toEqual(
      [],
    );
  });
});

describe.concurrent('nodes that are paid for already', () => {
  test('a pool that stops booting is found out once, and its free nodes serve all the same', async ({ expect }) => {
    const steps = [stepOn('dead-spot', { timeout: '1h', coolDown: '1h' }), stepOn('dead-rest')];
    const q = await queue('dead', { pools: { spot: {}, rest: {} }, steps });
    const [alive] = await q.free(1, 'spot');
    const holder = await q.job(1, {}, 'holder');
    await holder.runs();
    await nextSecond();
    site.autoscaler.setPool({ name: 'dead-spot', bootMs: Infinity });
    const first = await q.job(3);
    await first.says(/0 of 3 placed;.* pod triggered scale-up/);
    const overdueAt = Date.now() + 12_000;
    await sandbox.waitFor('its nodes to be overdue', () => Date.now() > overdueAt);
    const smaller = await q.job(1, {}, 'smaller');
    await smaller.says(/0 of 1 placed;.* pod triggered scale-up/);
    const hasty = [{ ...steps[0], timeout: '12s' }, steps[1]];
    await site.world.client.merge(kinds.PLANS, { name: 'dead' }, { spec: { steps: hasty } });

    await Promise.all([first.runs(), smaller.runs()]);
    expect(first.check?.message).toContain('step 1 ended with Timeout');
    expect(smaller.check?.message).toContain('step 1 was skipped (it is cooling down');

    await site.world.client.delete(sandbox.JOBS, holder.job!.metadata);
    await site.world.client.delete(kinds.PODS, holder.pods[0]!.metadata);
    await holder.until('its pod to go', () => holder.pods.length === 0);
    const made = q.made();
    expect(nodesOf(await (await q.job(1, {}, 'last')).runs())).toEqual([alive]);
    expect([q.made(), (await q.status())?.coolingDown]).toEqual([made, 'dead-spot']);
  });

  test('those of an earlier step that have come free meanwhile are taken, and none is bought', async ({ expect }) => {
    const steps = [stepOn('back-reserved', { timeout: '1s' }), stepOn('back-spot'), stepOn('back-rest')];
    const q = await queue('back', { pools: { reserved: { max: 0 }, spot: { max: 0 }, rest: {} }, steps });
    const gang = await q.job(2);
    await gang.says(/^Step 2 of 3/);
    const nodes = ['back-reserved-1', 'back-reserved-2'];
    await site.world.add(...nodes.map((name) => build.node(name, { name: 'back-reserved' })));
    await site.untilOpen(nodes);
    await site.world.client.merge(
      kinds.PLANS,
      { name: 'back' },
      { spec: { steps: steps.with(1, { ...steps[1]!, timeout: '1s' }) } },
    );

    expect([nodesOf(await gang.runs()), q.made()]).toEqual([nodes, 0]);
    expect(gang.check?.message).toMatch(/^Step 3 of 3 \(free nodes of back-reserved\)/);
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });
});
