/** Ready is proof: what counts as a machine, and as an autoscaler's last word. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Job, Pool } from '../../tools/sandbox/index.ts';
import { evictPod, setDevices } from '../../tools/sandbox/kubelet.ts';
import { nodesOf, type Gang } from '../support/gangs.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { QueueWorld, gpus, nextSecond, stepOn, type QueueOptions } from '../support/queues.ts';

const { build } = sandbox;
const SAFE_TO_EVICT = 'cluster-autoscaler.kubernetes.io/safe-to-evict';

const site = new QueueWorld({ realKueue: HAS_KUEUE, controllers: ['job', 'garbagecollector', 'ttl-after-finished'] });
const { queue, letGo, addPod, faults } = site;

/** Its first step is on that pool, and its second on one that always has nodes. */
function withFallback(name: string, first: Partial<Pool>, options?: QueueOptions) {
  const steps = [stepOn(`${name}-first`), stepOn(`${name}-next`)];
  return queue(name, { pools: { first, next: {} }, steps, ...options });
}

const leaveOn = (reason: string) => ({ onFailure: [{ reason, action: 'NextStep' as const }] });
const hasSaid = (gang: Gang, text: RegExp) =>
  gang.until(`its check to have said ${text}`, () => gang.checks.find(({ message }) => text.test(message)));

/** For asserting that nothing happens: a job that comes later goes all the way to running. */
async function afterBystander(name: string) {
  await (await (await queue(`${name}-bystander`)).job(1)).runs();
}

describe.concurrent('an autoscaler’s refusal', () => {
  test.for<[string, string, Partial<Pool>, (node: string) => Promise<unknown>]>([
    ['boots', 'booting', { bootMs: Infinity }, (node) => sandbox.setNodeReady(site.world.client, node, true)],
    ['installs its drivers', 'drivers', { lateDevices: true }, (node) => setDevices(site.world.client, node, gpus(1))],
  ])('does not count while a node of the order %s', async ([, name, pool, arrive], { expect }) => {
    const q = await withFallback(name, { ...pool, max: 1 }, leaveOn('NoCapacity'));
    const gang = await q.job(2);
    await gang.says(/max node group size reached/);
    await nextSecond();
    // This one is refused later, and has nothing on its way.
    const twin = await (await withFallback(`${name}-twin`, { max: 1 }, leaveOn('NoCapacity'))).job(2);
    await twin.runs();
    expect(gang.check?.message).toMatch(/^Step 1 of 2.*0 of 2 placed/);

    q.resize(2, 'first');
    const nodes = [`${name}-first-1`, `${name}-first-2`];
    await gang.until('a second node', () => site.world.nodes.get(undefined, nodes[1]!));
    await Promise.all(nodes.map(arrive));
    expect([nodesOf(await gang.runs()), q.made()]).toEqual([nodes, 2]);
  });

  test.for([
    ['cluster-autoscaler', 'NotTriggerScaleUp', 'NoCapacity'],
    ['cluster-autoscaler', 'FailedScaleUp', 'NoCapacity'],
    ['karpenter', 'FailedScheduling', 'NoCapacity'],
    ['karpenter', 'FailedScheduling', 'FailedScheduling'],
  ])('by %s, with the reason %s, ends the step under a rule on %s', async ([component, reason, rule], { expect }) => {
    const name = `${reason}-${rule!.slice(0, 2)}`.toLowerCase();
    const refusal = { component: component!, reason: reason!, message: 'the pool is sold out' };
    const gang = await (await withFallback(name, { max: 1, refusal }, leaveOn(rule!))).job(2);
    expect(nodesOf(await gang.runs())).toEqual([`${name}-next-1`, `${name}-next-2`]);
    expect(gang.check?.message).toMatch(new RegExp(`step 1 ended with ${rule} .*the pool is sold out`));
  });

  test.for(['NoCapacity', 'NotTriggerScaleUp'])(
    'that its next round takes back ends nothing, under a rule on %s',
    async (rule, { expect }) => {
      const name = `passing-${rule.toLowerCase()}`;
      const q = await withFallback(name, { max: 1 }, leaveOn(rule));
      const gang = await q.job(2);
      await gang.says(/1 of 2 placed.*max node group size reached/);
      q.resize(2, 'first');
      expect([nodesOf(await gang.runs()), q.made('next')]).toEqual([[`${name}-first-1`, `${name}-first-2`], 0]);
    },
  );

  test('in Karpenter’s words is cut down to the step’s NodePool', async ({ expect }) => {
    const unsuited = (pool: string) => `incompatible requirements, key pool, pool In [wordy] not in pool In [${pool}]`;
    const own = 'all available instance types exceed limits for nodepool (NodePool=wordy)';
    const message = `Failed to schedule pod, ${[unsuited('arm'), own, unsuited('batch')].join('; ')}`;
    const refusal = { component: 'karpenter', reason: 'FailedScheduling', message };
    const gang = await (await queue('wordy', { pool: { max: 0, refusal } })).job(1);
    const check = await gang.says(/exceed limits/);
    expect(check.message).toContain(own);
    expect(check.message).not.toContain('incompatible');
  });
});

describe.concurrent('a placeholder', () => {
  test('that a kubelet rejects does not count, and the job avoids that node', async ({ expect }) => {
    const q = await queue('reject', { pools: { bad: { fault: 'DevicePluginDown', max: 1 }, good: { max: 0 } } });
    await q.free(1, 'bad');
    const gang = await q.job(1);
    await gang.says(/reject-bad-1.*UnexpectedAdmissionError/);
    await afterBystander('reject');
    expect(gang.states).toEqual(['Pending']);

    q.resize(1, 'good');
    expect(nodesOf(await gang.runs())).toEqual(['reject-good-1']);
    expect(nodesOf(gang.everPlaceholders)).toEqual(['reject-bad-1', 'reject-good-1']);
    expect(nodesOf(gang.pods)).toEqual(['reject-good-1']);
  });

  test('that its kubelet evicts takes Ready back, and is made again on another node', async ({ expect }) => {
    const gang = await (await queue('pressed', { held: true })).job(1);
    await gang.is('Ready');
    await evictPod(site.world.client, gang.placeholders[0]!);
    await hasSaid(gang, /pressed-1.*Evicted.*low on resource/);
    await letGo(gang);
    expect([nodesOf(await gang.runs()), gang.states]).toEqual([
      ['pressed-2'],
      ['Pending', 'Ready', 'Pending', 'Ready'],
    ]);
  });

  test('that one new node after another rejects ends the step', async ({ expect }) => {
    const q = await withFallback('rotten', { fault: 'DevicePluginDown' });
    const gang = await q.job(1);
    expect(nodesOf(await gang.runs())).toEqual(['rotten-next-1']);
    expect(gang.check?.message).toMatch(/step 1 ended with BadNodes .*rotten-first-\d.*UnexpectedAdmissionError/);
    expect([gang.states, q.made('first')]).toEqual([['Pending', 'Ready'], 3]);
  });

  test('that a late DaemonSet preempts on one new node after another ends the step', async ({ expect }) => {
    const q = await withFallback('daemon', {}, { held: true });
    const gang = await q.job(1, { resources: { cpu: '7', ...gpus(1) } });
    for (const node of ['daemon-first-1', 'daemon-first-2', 'daemon-first-3']) {
      const isThere = () => gang.placeholders.some(({ spec, status }) => spec.nodeName === node && status.startTime);
      await gang.until(`a placeholder on ${node}`, isThere);
      const spec = { priorityClassName: 'urgent', nodeSelector: { 'kubernetes.io/hostname': node } };
      await addPod(node, spec, { cpu: '2' });
      await hasSaid(gang, new RegExp(`${node}.*preempt`, 'i'));
    }
    await gang.says(/^Step 2 of 2.*step 1 ended with BadNodes/);
    await gang.is('Ready');
    await letGo(gang);
    expect([nodesOf(await gang.runs()), q.made('first')]).toEqual([['daemon-next-1'], 3]);
  });

  test('that is bound counts only once the kubelet has accepted it', async ({ expect }) => {
    const gang = await (await queue('silent', { pool: { fault: 'Silent' } })).job(1);
    await gang.has(1, 1);
    await afterBystander('silent');
    expect(gang.states).toEqual(['Pending']);

    const metadata = { annotations: { [build.FAULT]: null } };
    await site.world.client.merge(kinds.NODES, { name: 'silent-1' }, { metadata });
    expect(nodesOf(await gang.runs())).toEqual(['silent-1']);
  });

  test('whose image cannot be pulled counts', async ({ expect }) => {
    const gang = await (await queue('unpulled', { pool: { fault: 'RegistryDown' } })).job(2);
    expect(nodesOf(await gang.runs())).toEqual(['unpulled-1', 'unpulled-2']);
    expect(gang.everPlaceholders).toHaveLength(2);
    expect(gang.placeholderHistory.map(({ object }) => object.status.phase)).not.toContain('Running');
  });

  test('stops counting when its node loses one GPU of eight', async ({ expect }) => {
    const q = await queue('seven', { pool: { resources: gpus(8), max: 2 }, held: true });
    const gang = await q.job(2, { resources: gpus(8) });
    await gang.is('Ready');
    await setDevices(site.world.client, 'seven-1', gpus(8), gpus(7));
    expect((await gang.says(/1 of 2 placed.*seven-1/)).state).toBe('Pending');

    q.resize(3);
    await gang.is('Ready');
    await letGo(gang);
    expect(nodesOf(await gang.runs())).toEqual(['seven-2', 'seven-3']);
  });

  test('does not give way to a gang whose own node is installing its drivers', async ({ expect }) => {
    const q = await queue('patient', { pool: { lateDevices: true, max: 1 }, held: true });
    const ahead = await q.job(1);
    await site.untilOpen(['patient-1']);
    await nextSecond();
    const behind = await q.job(1, {}, 'b');
    await behind.has(1);
    await site.bindInPool('patient', behind.placeholders);
    await behind.is('Ready');
    expect([behind.everPlaceholders.length, ahead.check?.state]).toEqual([1, 'Pending']);

    await setDevices(site.world.client, 'patient-1', gpus(1));
    await ahead.is('Ready');
    expect(nodesOf(ahead.everPlaceholders)).toEqual(['patient-1']);
    // Their pods are alike, and so may swap nodes.
    await Promise.all([letGo(ahead), letGo(behind)]);
    const pods = await Promise.all([ahead.runs(), behind.runs()]);
    expect(nodesOf(pods.flat())).toEqual(['patient-1', 'patient-split-0']);
  });

  test('has no deadline of its own, and goes with a lease that only a living worker extends', async ({ expect }) => {
    const { client, add, startWorker, jobs } = site.world;
    await add(build.placeholderNamespace('lease'));
    const steps = [stepOn('lease', { timeout: undefined })];
    const q = await queue('lease', { pool: { max: 1 }, steps, ownWorker: true });
    const worker = await startWorker(q.flags);
    const gang = await q.job(2);
    await gang.says(/1 of 2 placed/);
    await gang.has(2, 1);
    expect(gang.placeholders.map(({ spec }) => spec.activeDeadlineSeconds)).toEqual([undefined, undefined]);
    const lease = (): Job | undefined => jobs.get('lease', 'usher-lease');
    await gang.until('the lease to be a finished Job', () => lease() && sandbox.isTrue(lease()!, 'Complete'));
    await worker.kill();

    // A shorter lease stands for the time that passes without a worker.
    const leave = (ttlSecondsAfterFinished: number) =>
      client.merge<Job>(sandbox.JOBS, lease()!.metadata, { spec: { ttlSecondsAfterFinished } });
    await leave(600);
    await expect.poll(() => lease()?.spec.ttlSecondsAfterFinished).toBe(600);
    const successor = await startWorker(q.flags);
    await expect.poll(() => lease()?.spec.ttlSecondsAfterFinished).toBeGreaterThanOrEqual(3_000);
    await successor.kill();
    expect(gang.everPlaceholders).toHaveLength(2);

    await leave(0);
    await gang.has(0);
    expect(site.world.pods.in('lease')).toEqual([]);

    q.resize(2);
    const last = await startWorker(q.flags);
    expect(nodesOf(await gang.runs())).toEqual(['lease-1', 'lease-2']);
    await last.kill();
  });

  test('can do without safe-to-evict where a policy forbids that, as doctor’s dry run finds', async ({ expect }) => {
    const { client, add, startWorker } = site.world;
    await add(build.placeholderNamespace('autopilot'));
    await sandbox.refuseWrites(client, {
      namespace: 'autopilot',
      resource: 'pods',
      message: 'no extended run time on spot',
      unless: `!has(object.metadata.annotations) || !('${SAFE_TO_EVICT}' in object.metadata.annotations)`,
    });
    const q = await queue('autopilot', { ownWorker: true });
    const flags = [...q.flags, '--placeholder-safe-to-evict-annotation', 'off'];
    expect(await faults(q.flags)).toContain('no extended run time on spot');
    expect(await faults(flags)).not.toMatch(/placeholder/i);

    const worker = await startWorker(flags);
    const gang = await q.job(1);
    await gang.runs();
    expect(gang.everPlaceholders[0]!.metadata.annotations).toMatchObject({ 'karpenter.sh/do-not-disrupt': 'true' });
    await worker.kill();
  });
});
