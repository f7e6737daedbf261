/** The job starts on what was proved, at no other gang's cost. The real kube-scheduler chooses the victims. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf } from '../../src/kueue/objects.ts';
import { HOSTNAME } from '../../tools/sandbox/fit.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { createAccount } from '../support/accounts.ts';
import { kubectl } from '../support/commands.ts';
import { addClaimTemplate, addDevices, claiming } from '../support/devices.ts';
import { Gang, ORDER_LABEL, nodesOf } from '../support/gangs.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { QueueWorld, ZONE, gpus, nextSecond, stepAcross, stepOn, wasPreempted } from '../support/queues.ts';
import { auditedCalls, isWrite } from '../support/record.ts';

const { build } = sandbox;
const FOLLOW_LABEL = 'kueue-usher.dev/follow';
const BUDGETS = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', plural: 'poddisruptionbudgets' };

const site = new QueueWorld({
  realKueue: HAS_KUEUE,
  auditLog: true,
  deviceClasses: ['dra'],
  controllers: ['job', 'garbagecollector', 'disruption', 'resource-claim-controller'],
});
const { queue, letGo, addPod, started, domainsOf } = site;

/** The nodes that the gang holds once it is Ready. */
async function proved(gang: Gang, size: number) {
  await gang.is('Ready');
  await gang.until('them to run', () => gang.placeholders.filter(({ status }) => status.startTime).length === size);
  return nodesOf(gang.placeholders);
}

async function budgetsOf({ placeholderNamespace: namespace, everPlaceholders: [pod] }: Gang) {
  const all = await site.world.client.list<kinds.KubeObject & { status: { expectedPods: number } }>(BUDGETS, {
    namespace,
  });
  return all.filter(({ metadata }) => metadata.labels?.[ORDER_LABEL] === pod!.metadata.labels![ORDER_LABEL]);
}

/** Given a choice of equal victims, kube-scheduler now and then preempts two for one pod. */
const startOn = (gang: Gang, podSet: string, node: string) =>
  gang.start(podSet, { count: 1, nodeSelector: { [HOSTNAME]: node } });

const sized = (count: number) => ({ resources: gpus(count) });
const setPodsReady = ({ ref }: Gang) =>
  sandbox.play(site.world.client, ref, (status) => sandbox.setCondition(status, 'PodsReady', true, 'Started'));

describe.concurrent('the hand-over', () => {
  test('keeps the nodes of workers that start long after their driver, until the job ends', async ({ expect }) => {
    const q = await queue('staged');
    const gang = await q.podSets([build.podSet('driver', 1), build.podSet('workers', 3)]);
    const nodes = await proved(gang, 4);
    // The scheduler may well choose this node by itself.
    const ofWorker = gang.placeholders.find(({ metadata }) => metadata.name.endsWith('-1-0'))!.spec.nodeName!;
    await startOn(gang, 'driver', ofWorker);
    await gang.running(1);
    await gang.has(3, 3);
    // This is far longer than pods take to follow an admission.
    const admittedAt = Date.parse(conditionOf(gang.workload!, 'Admitted')!.lastTransitionTime);
    await gang.until('20 s to pass', () => Date.now() > admittedAt + 20_000);
    expect(nodesOf([...gang.pods, ...gang.placeholders])).toEqual(nodes);

    for (const node of nodesOf(gang.placeholders).slice(0, 2)) await startOn(gang, 'workers', node);
    await gang.running(3);
    await gang.has(1, 1);
    expect([nodesOf([...gang.pods, ...gang.placeholders]), q.made()]).toEqual([nodes, 4]);
    await sandbox.finish(site.world.client, gang.ref);
    await gang.has(0);
    await expect.poll(() => budgetsOf(gang)).toEqual([]);
  });

  test('pins the job to its zone, though another zone has a free node', async ({ expect }) => {
    const steps = [stepAcross('pinned', { sameDomain: { key: ZONE, values: ['a', 'b'] } })];
    const q = await queue('pinned', { pools: { a: {}, b: {} }, steps, held: true });
    const gang = await q.job(3);
    const nodes = await proved(gang, 3);
    await q.free(1, 'b');
    await letGo(gang);
    const pods = await gang.runs();
    expect([nodesOf(pods), domainsOf(pods), q.made()]).toEqual([nodes, ['a'], 4]);
  });

  test('gives a small pod its own node, and not that of a newer and larger placeholder', async ({ expect }) => {
    const q = await queue('beside', { pools: { small: sized(1), large: sized(8) }, held: true });
    const small = await q.podSets([build.podSet('main', 1, gpus(1))]);
    expect(await proved(small, 1)).toEqual(['beside-small-1']);
    await nextSecond();
    const large = await q.job(1, sized(8), 'b');
    await proved(large, 1);

    // usher cannot delay a job that another check lets go, so this pod waits for it: see docs/placeholders.md.
    await letGo(small);
    await expect.poll(() => budgetsOf(small)).toEqual([]);
    await small.start();
    expect(nodesOf(await small.runs())).toEqual(['beside-small-1']);
    expect([large.everPlaceholders.length, large.states]).toEqual([1, ['Pending', 'Ready']]);
    await letGo(large);
    expect([nodesOf(await large.runs()), q.made()]).toEqual([['beside-large-1'], 2]);
  });

  test('lets a node be drained, though a budget covers its placeholder', async ({ expect }) => {
    const q = await queue('drained', { pool: { max: 1 } });
    const gang = await q.job(2);
    await gang.until('one to run', () => gang.placeholders.some(({ status }) => status.phase === 'Running'));
    await expect.poll(() => budgetsOf(gang)).toMatchObject([{ status: { expectedPods: 2, disruptionsAllowed: 0 } }]);

    await kubectl(site.world.cluster, ['drain', 'drained-1', '--force', '--timeout=45s']);
    q.resize(3);
    expect(nodesOf(await gang.runs())).toEqual(['drained-2', 'drained-3']);
  });

  test('starts two small and two large pods on nodes of those sizes', async ({ expect }) => {
    const q = await queue('mixed', { pools: { small: { ...sized(2), max: 2 }, large: { ...sized(8), max: 0 } } });
    const gang = await q.podSets([build.podSet('small', 2, gpus(2)), build.podSet('large', 2, gpus(8))]);
    await gang.until('the small to run', () => gang.placeholders.filter(({ status }) => status.startTime).length === 2);
    // Of equal victims, the scheduler takes those that started last.
    await nextSecond();
    q.resize(2, 'large');
    const nodes = await proved(gang, 4);
    await gang.start('small');
    await gang.start('large');
    expect([nodesOf(await gang.runs()), q.made()]).toEqual([nodes, 4]);
  });

  /** Two nodes, each filled by a pod of the priority −10. */
  async function warm(name: string) {
    await site.world.add(build.priorityClass(name, -10));
    const q = await queue(name, { pool: { max: 2 } });
    const nodes = await q.free(2);
    const spec = { priorityClassName: name, nodeSelector: { pool: name } };
    const pods = await Promise.all(nodes.map(async (node) => started(await addPod(node, spec))));
    const survivors = () => pods.filter(({ metadata }) => site.world.pods.get('default', metadata.name));
    return { q, nodes, survivors };
  }

  test('takes nodes that balloon pods keep warm', async ({ expect }) => {
    const { q, nodes, survivors } = await warm('balloon');
    q.resize(4);
    const gang = await q.job(2);
    expect([nodesOf(await gang.runs()), nodesOf(gang.everPlaceholders)]).toEqual([nodes, nodes]);
    expect([survivors(), q.made()]).toEqual([[], 2]);
  });

  test.for<[string, string, number, 'Never'?]>([
    ['below it', 'below', -20],
    ['that never preempts', 'never', 10, 'Never'],
  ])('spares a running job of the priority −10 the order of a job %s', async ([, name, value, policy], { expect }) => {
    const { q, survivors } = await warm(name);
    await site.world.add(build.priorityClass(`${name}-job`, value, policy));
    const gang = await q.job(2, { spec: { priorityClassName: `${name}-job` } });
    await gang.says(/0 of 2 placed.*max node group size reached/);
    q.resize(4);
    expect(nodesOf(await gang.runs())).toEqual([`${name}-3`, `${name}-4`]);
    expect(survivors()).toHaveLength(2);
  });

  test('of two like gangs that another check lets go at once buys no node', async ({ expect }) => {
    const q = await queue('like', { pools: { small: sized(1), large: sized(8) }, held: true });
    const first = await q.job(2);
    const nodes = await proved(first, 2);
    await nextSecond();
    const second = await q.job(2, sized(1), 'b');
    nodes.push(...(await proved(second, 2)));

    await Promise.all([letGo(first), letGo(second)]);
    const pods = await Promise.all([first.runs(), second.runs()]);
    await Promise.all([first.has(0), second.has(0)]);
    expect([nodesOf(pods.flat()), q.made()]).toEqual([nodes.sort(), 4]);
  });

  test('of two unlike gangs that are proved at once buys no node', async ({ expect }) => {
    const pools = { small: sized(1), large: sized(8) };
    const q = await queue('unlike', { pool: { fault: 'Silent' }, pools });
    const covered = async (size: number, suffix: string) => {
      const gang = await q.job(2, sized(size), suffix);
      await gang.has(2, 2);
      await expect.poll(() => budgetsOf(gang)).toHaveLength(1);
      return gang;
    };
    const gangs = [await covered(1, 'a'), await covered(8, 'b')];
    const held = gangs.map((gang) => nodesOf(gang.placeholders));

    const metadata = { annotations: { [build.FAULT]: null } };
    await Promise.all(held.flat().map((name) => site.world.client.merge(kinds.NODES, { name }, { metadata })));
    const pods = await Promise.all(gangs.map((gang) => gang.runs()));
    await Promise.all(gangs.map((gang) => gang.has(0)));
    expect([pods.map(nodesOf), q.made()]).toEqual([held, 4]);
  });

  test('moves a waiting gang to the freed node when Kueue picks that gang’s', async ({ expect }) => {
    const q = await queue('swap', { held: true });
    const gang = await q.podSets([build.podSet()]);
    const own = await proved(gang, 1);
    const waiting = await q.job(1, {}, 'b');
    const [picked] = await proved(waiting, 1);

    await letGo(gang);
    // This is how Kueue places a pod on a topology.
    await startOn(gang, 'main', picked!);
    expect(nodesOf(await gang.runs())).toEqual([picked]);
    await waiting.until('it to move', () => nodesOf(waiting.placeholders).join() === own.join());
    await waiting.is('Ready');
    await letGo(waiting);
    expect([nodesOf(await waiting.runs()), q.made()]).toEqual([own, 2]);
  });

  test('of claimed devices deletes the placeholders, and keeps a rival from them', async ({ expect }) => {
    const { client } = site.world;
    const steps = [stepOn('dra', { allow: { deviceClasses: ['dra'] } })];
    const q = await queue('dra', { pool: { max: 2 }, steps, held: true });
    const nodes = await q.free(2);
    await addDevices(client, 'dra', nodes);
    await addClaimTemplate(client, 'dra');
    const podSets = [build.podSet('main', 2, {}, claiming('dra'))];
    const gang = await q.podSets(podSets);
    await proved(gang, 2);
    const rival = await q.podSets(podSets, 'b');
    await rival.says(/0 of 2 placed/);

    await letGo(gang);
    await gang.start('main', { count: 1 });
    await gang.running(1);
    expect(nodesOf([...gang.pods, ...gang.placeholders])).toEqual(nodes);
    await gang.start('main', { count: 1 });
    expect(nodesOf(await gang.runs())).toEqual(nodes);
    expect(gang.everPlaceholders.filter(wasPreempted)).toEqual([]);
    expect([nodesOf(rival.everPlaceholders), rival.states]).toEqual([[], ['Pending']]);
    await rival.has(2);
  });
});

describe.concurrent('following a job’s pods', () => {
  /** A pod with those labels that has started, and takes no room. */
  async function labelled(name: string, pool: string, labels: object, namespace = 'default') {
    return started(await addPod(name, { nodeSelector: { pool } }, {}, { namespace, labels }));
  }

  /** One real pod starts on a spare node. usher has then seen every pod that came before it. */
  async function startElsewhere(gang: Gang, q: { free: (count: number) => Promise<string[]> }) {
    const [spare] = await q.free(1);
    const before = gang.pods.length;
    await startOn(gang, 'main', spare!);
    await gang.running(before + 1);
  }

  /** For asserting that nothing happens: a job that comes later runs on spare nodes, and its placeholder goes. */
  async function afterBystander(name: string) {
    const q = await queue(`${name}-bystander`);
    const gang = await q.podSets([build.podSet()]);
    await proved(gang, 1);
    await startElsewhere(gang, q);
    await gang.has(0);
  }

  test('frees one placeholder for each pod that gets a node, wherever that is', async ({ expect }) => {
    const q = await queue('each');
    const gang = await q.podSets([build.podSet('main', 3)]);
    await proved(gang, 3);
    await startElsewhere(gang, q);
    await gang.has(2);
    // A pod with no node frees nothing.
    const { labels } = gang.pods[0]!.metadata;
    await addPod('each-unbound', { nodeSelector: { pool: 'nowhere' } }, {}, { labels });
    await afterBystander('each');
    expect(gang.placeholders).toHaveLength(2);
    expect(gang.everPlaceholders.filter(wasPreempted)).toEqual([]);
  });

  test('counts no pod of another namespace', async ({ expect }) => {
    await site.world.add(build.namespace('stranger'));
    const gang = await (await queue('forged')).podSets([build.podSet()]);
    const nodes = await proved(gang, 1);
    await gang.untilTrue('Admitted');
    const labels = { ...gang.updates()!.labels, 'kueue.x-k8s.io/podset': 'main' };
    expect(labels).toHaveProperty([FOLLOW_LABEL]);
    await labelled('forged', 'forged', labels, 'stranger');
    await afterBystander('forged');
    expect(nodesOf(gang.placeholders)).toEqual(nodes);

    await labelled('forged', 'forged', labels);
    await gang.has(0);
  });

  test('counts no pod of an earlier reservation', async ({ expect }) => {
    const q = await queue('earlier');
    const gang = await q.job(1, { spec: { schedulingGates: [{ name: 'example.com/slow' }] } });
    const old: Pod = await gang.until('its pod', () => gang.pods[0]);
    await sandbox.preempt(site.world.client, gang.ref);
    const fresh = await gang.until('its next pod', () =>
      gang.pods.find((pod) => pod.metadata.uid !== old.metadata.uid),
    );
    const nodes = await proved(gang, 1);
    const label = old.metadata.labels![FOLLOW_LABEL];
    expect([label, undefined]).not.toContain(fresh.metadata.labels![FOLLOW_LABEL]);

    await labelled('earlier', 'earlier', { [FOLLOW_LABEL]: label, 'kueue.x-k8s.io/podset': 'main' });
    await afterBystander('earlier');
    expect(nodesOf(gang.placeholders)).toEqual(nodes);
    await site.world.client.merge(kinds.PODS, fresh.metadata, { spec: { schedulingGates: null } });
    expect(nodesOf(await gang.runs())).toEqual(nodes);
  });

  test('gives way to PodsReady in a worker that may not watch pods', async ({ expect }) => {
    const { cluster, add, startWorker } = site.world;
    await add(build.placeholderNamespace('blind'));
    const verbs = ['*'];
    const groups = ['kueue.x-k8s.io', 'kueue-usher.dev', 'autoscaling.x-k8s.io', 'events.k8s.io', 'scheduling.k8s.io'];
    const account = await createAccount(cluster, 'blind', [
      { verbs, apiGroups: [...groups, 'node.k8s.io', 'apiextensions.k8s.io'], resources: ['*'] },
      { verbs, apiGroups: [''], resources: ['nodes', 'podtemplates', 'limitranges', 'events'] },
    ]);
    const inNamespace = (...args: string[]) => kubectl(cluster, ['-n', 'blind', 'create', ...args]);
    await inNamespace('role', 'all', '--verb=*', '--resource=*.*');
    await inNamespace('rolebinding', 'all', '--role=all', `--user=${account.user}`);
    const q = await queue('blind', { ownWorker: true, held: true });
    const worker = await startWorker(q.flags, account.kubeconfig());

    const gang = await q.job(2);
    await proved(gang, 2);
    const spare = await q.free(2);
    await letGo(gang);
    expect(nodesOf(await gang.runs())).toEqual(spare);
    await gang.has(0);
    await worker.kill();
  });

  test('gives way to PodsReady for pods that lack the label', async ({ expect }) => {
    const q = await queue('unlabelled');
    const gang = await q.podSets([build.podSet()]);
    const nodes = await proved(gang, 1);
    await gang.untilTrue('Admitted');
    const spare = await q.free(1);
    const pod = await started(await addPod('unlabelled', { nodeSelector: { pool: 'unlabelled' } }));
    expect([nodesOf([pod]), nodesOf(gang.placeholders)]).toEqual([spare, nodes]);
    await setPodsReady(gang);
    await gang.has(0);
  });

  // The test makes the slices, which a real Kueue makes only for an elastic Job.
  test.skipIf(HAS_KUEUE)(
    'gives an elastic job’s slices equal updates, so that it grows in its zone',
    async ({ expect }) => {
      const { client } = site.world;
      const steps = [stepAcross('elastic', { sameDomain: { key: ZONE, values: ['a', 'b'] } })];
      const q = await queue('elastic', { pools: { a: {}, b: {} }, steps });
      const { metadata: owner } = await client.create(sandbox.CONFIG_MAPS, {
        metadata: { namespace: 'default', name: 'elastic' },
      });
      const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: owner.name, uid: owner.uid }];
      const slice = async (name: string, count: number, more = {}) => {
        const annotations = { 'kueue.x-k8s.io/elastic-job': 'true', ...more };
        const workload = build.workload(name, {
          queue: 'elastic',
          podSets: [build.podSet('main', count)],
          annotations,
        });
        await site.world.add({ ...workload, metadata: { ...workload.metadata, ownerReferences } });
        return new Gang(site.world, name, 'elastic');
      };
      await q.free(1, 'b');
      const first = await slice('elastic-1', 1);
      await first.start();
      await first.runs();
      await q.free(2, 'a');

      const grown = await slice('elastic-2', 3, {
        'kueue.x-k8s.io/workload-slice-replacement-for': 'default/elastic-1',
      });
      const nodes = await proved(grown, 2);
      expect(grown.updates()).toEqual(first.updates());
      expect(grown.updates()).toMatchObject({
        nodeSelector: { [ZONE]: 'b' },
        labels: { [FOLLOW_LABEL]: expect.any(String) },
      });
      await startOn(grown, 'main', nodes[0]!);
      await grown.running(1);
      await grown.has(1);
      await grown.start('main', { count: 1 });
      expect([nodesOf(await grown.running(2)), q.made('b')]).toEqual([nodes, 3]);
    },
  );
});

test('usher has read only pods with its label outside its namespace, and changed no node', async ({ expect }) => {
  await (await (await queue('audited')).job(1)).runs();
  const calls = auditedCalls(site.world.cluster);
  const elsewhere = calls.filter(
    ({ what, namespace }) => / pods/.test(what) && namespace !== build.PLACEHOLDER_NAMESPACE,
  );
  expect(elsewhere).not.toEqual([]);
  // A watch learns the present resourceVersion from one object's metadata.
  const isNarrow = (uri: string) => uri.includes(`labelSelector=${FOLLOW_LABEL}`) || uri === '/api/v1/pods?limit=1';
  expect(elsewhere.filter(({ uri }) => !isNarrow(decodeURIComponent(uri)))).toEqual([]);
  expect(calls.filter((call) => isWrite(call) && / nodes/.test(call.what))).toEqual([]);
});
