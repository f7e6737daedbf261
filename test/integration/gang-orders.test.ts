/** Every job can be ordered, in one domain where it needs that. The real kube-scheduler places the jobs' own pods. */
import { beforeAll, describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf, isConditionTrue } from '../../src/kueue/objects.ts';
import { HOSTNAME } from '../../tools/sandbox/fit.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { CLAIM_TEMPLATES, addClaimTemplate, addDevices, claiming } from '../support/devices.ts';
import { Gang, nodesOf } from '../support/gangs.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { QueueWorld, SITE, ZONE, deadlineIn, gpus, stepAcross, stepOn, wasPreempted } from '../support/queues.ts';
import type { JobOptions } from '../support/queues.ts';
import { addStorageClass, claimSpec, startProvisioner } from '../support/volumes.ts';

const { build } = sandbox;
const GKE_SCHEDULER = 'gke.io/optimize-utilization-scheduler';
const RACK = 'example.com/rack';
/** A pod that cannot preempt is unschedulable until usher has seen it and deleted its placeholder. */
const PATIENT = { ignoresPodsForMs: 2_000 };

const site = new QueueWorld({
  realKueue: HAS_KUEUE,
  deviceClasses: ['claims', 'omit-gpu', 'omit-link', 'unneeded', 'unallowed'],
  controllers: ['job', 'garbagecollector', 'resource-claim-controller', 'persistentvolume-binder', 'ephemeral-volume'],
  profiles: [
    { schedulerName: GKE_SCHEDULER },
    { schedulerName: 'gentle', plugins: { postFilter: { disabled: [{ name: 'DefaultPreemption' }] } } },
  ],
});
const { queue, letGo, explain, domainsOf, requestOf } = site;

beforeAll(async () => site.defer((await startProvisioner(site.world.client)).stop));

const inZones = (...values: string[]) => ({ sameDomain: { key: ZONE, values: values.length ? values : undefined } });
/** The zones that its orders have named, in turn. */
const zonesTried = (gang: Gang) => [
  ...new Set(gang.everPlaceholders.flatMap(({ spec }) => spec.nodeSelector?.[ZONE] ?? [])),
];
const createdAt = ({ metadata }: Pod) => Date.parse(metadata.creationTimestamp);

/** The nodes that the gang holds once it is Ready. Its queue must be `held`. */
async function proved(gang: Gang) {
  await gang.is('Ready');
  const size = gang.workload!.spec!.podSets!.reduce((sum, { count }) => sum + count, 0);
  await gang.has(size, size);
  return nodesOf(gang.placeholders);
}

describe.concurrent('one domain', () => {
  test('each value is tried in turn, a refused one is left early, and only that one cools down', async ({ expect }) => {
    const steps = [stepAcross('turn', { ...inZones('a', 'b', 'c'), coolDown: '1h' }), stepOn('nowhere')];
    const q = await queue('turn', { pools: { c: {}, b: {}, a: { max: 1 } }, steps });
    const gang = await q.job(3);
    const first = await gang.says(/^Step 1 of 2 \(turn\) in topology.kubernetes.io\/zone=a, until/);
    const pods = await gang.runs();

    expect([zonesTried(gang), domainsOf(pods)]).toEqual([['a', 'b'], ['b']]);
    expect([q.made('a'), q.made('b'), q.made('c')]).toEqual([1, 3, 0]);
    const deadlines = gang.checks.flatMap(({ message }) => deadlineIn(message) ?? []);
    expect(new Set(deadlines)).toEqual(new Set([deadlineIn(first.message)]));
    const [a, b] = ['a', 'b'].map((zone) =>
      gang.placeholderHistory.flatMap(({ object }) => (object.spec.nodeSelector?.[ZONE] === zone ? object : [])),
    );
    expect(Math.max(...a!.map(revisionOf))).toBeLessThan(revisionOf(b![0]!));
    expect(gang.states).toEqual(['Pending', 'Ready']);

    await expect.poll(async () => (await q.status())?.coolDowns).toMatchObject([{ step: 1, domain: `${ZONE}=a` }]);
    const next = await q.job(3, {}, 'b');
    await next.runs();
    expect(zonesTried(next)).toEqual(['b']);
  });

  test('the domains share the step’s timeout', async ({ expect }) => {
    const steps = [stepAcross('share', { ...inZones('a', 'b'), timeout: '25s' }), stepOn('share-rest')];
    const q = await queue('share', { pools: { a: { max: 0 }, b: { bootMs: Infinity }, rest: {} }, steps });
    const gang = await q.job(2);
    await gang.runs();
    expect(zonesTried(gang)).toEqual(['a', 'b']);
    expect(gang.check?.message).toMatch(/^Step 2 of 2.*step 1 ended with Timeout/);
    // A timeout of its own would keep the second zone for 25 s.
    const [second, rest] = [2, 4].map((index) => createdAt(gang.everPlaceholders[index]!));
    expect(rest! - second!).toBeLessThan(24_000);
    expect(rest! - createdAt(gang.everPlaceholders[0]!)).toBeGreaterThanOrEqual(23_000);
  });

  test('a fresh worker goes on from the stored domain, which explain and the history show', async ({ expect }) => {
    const { world } = site;
    const nats = await sandbox.startNats();
    site.defer(nats.stop);
    await world.add(build.placeholderNamespace('fresh'));
    const pools = { a: { max: 0 }, b: { bootMs: Infinity } };
    const q = await queue('fresh', { pools, steps: [stepAcross('fresh', inZones('a', 'b'))], ownWorker: true });
    const flags = [...q.flags, '--nats', nats.urls[0]!];
    const worker = await world.startWorker(flags);
    const gang = await q.job(2);
    await gang.until('nodes in the second zone', () => q.made('b') === 2);
    expect(await explain(gang, ...flags)).toContain(`Domain: ${ZONE}=b`);
    await worker.stop();

    // With the order gone, only the Workload says where it was.
    for (const { metadata } of gang.placeholders) await world.client.delete(kinds.PODS, metadata);
    q.resize(2, 'a');
    const successor = await world.startWorker(flags);
    await gang.until('a new order', () => gang.everPlaceholders.length === 6);
    const explained = async () => JSON.parse(await explain(gang, ...flags, '-o', 'json'));
    expect((await explained()).checks).toMatchObject([{ plan: { domain: `${ZONE}=b` } }]);
    for (const node of ['fresh-b-1', 'fresh-b-2']) await sandbox.setNodeReady(world.client, node, true);
    expect([domainsOf(await gang.runs()), q.made()]).toEqual([['b'], 2]);

    const outcomes = async () => (await explained()).history.filter(({ type }) => type === 'outcome');
    await expect.poll(outcomes).toMatchObject([
      { step: 1, domain: `${ZONE}=a`, result: 'NextDomain' },
      { step: 1, domain: `${ZONE}=b`, result: 'Ready' },
    ]);
    await successor.kill();
  });

  test('with no values, those that nodes show come first, and then the autoscaler chooses', async ({ expect }) => {
    const q = await queue('shown', { pools: { a: {}, b: { max: 1 } }, steps: [stepAcross('shown', inZones())] });
    await q.free(1, 'b');
    const gang = await q.job(3);
    const pods = await gang.runs();
    expect(zonesTried(gang)[0]).toBe('b');
    expect([domainsOf(pods), q.made('a')]).toEqual([['a'], 3]);
    expect(gang.updates()?.nodeSelector).toMatchObject({ [ZONE]: 'a' });
  });

  test('with no values and no nodes, the job is pinned where the autoscaler began', async ({ expect }) => {
    const q = await queue('blank', { pools: { x: {}, y: {} }, steps: [stepAcross('blank', inZones())] });
    const gang = await q.job(3);
    const pods = await gang.runs();
    expect([domainsOf(pods), q.made()]).toEqual([['x'], 3]);
    expect(pods.map(({ spec }) => spec.nodeSelector?.[ZONE])).toEqual(['x', 'x', 'x']);
  });

  test('a domain with room on free nodes comes before the listed order', async ({ expect }) => {
    const steps = [stepAcross('room', inZones('a', 'b', 'c'))];
    const q = await queue('room', { pools: { a: {}, b: {}, c: {} }, steps });
    const [, busy, free] = await Promise.all([q.free(1, 'a'), q.free(2, 'b'), q.free(2, 'c')]);
    const other = await q.job(1, { spec: { nodeSelector: { [ZONE]: 'b' } } }, 'other');
    expect(busy).toContain(nodesOf(await other.runs())[0]);
    const gang = await q.job(2);
    expect(nodesOf(await gang.runs())).toEqual(free);
    expect([zonesTried(gang), q.made()]).toEqual([['c'], 5]);
  });

  test('per: Slice gives each replica a domain, which its exclusive topology then finds', async ({ expect }) => {
    const steps = [stepAcross('slices', { sameDomain: { key: ZONE, per: 'Slice' } })];
    // The first zone could take both slices.
    const q = await queue('slices', { pools: { a: { max: 4 }, b: { max: 4 } }, steps, held: true });
    const topologyRequest = { subGroupIndexLabel: 'jobset.sigs.k8s.io/job-index', subGroupCount: 2 };
    const gang = await q.podSets([{ ...build.podSet('main', 4), topologyRequest }]);
    const nodes = await proved(gang);
    expect([q.made('a'), q.made('b')]).toEqual([2, 2]);
    expect(gang.updates()?.nodeSelector).toEqual({ [SITE]: 'slices' });

    await letGo(gang);
    for (const slice of ['0', '1']) {
      const rule = (...matchExpressions: object[]) => ({
        requiredDuringSchedulingIgnoredDuringExecution: [{ topologyKey: ZONE, labelSelector: { matchExpressions } }],
      });
      const affinity = {
        podAffinity: rule({ key: 'slice', operator: 'In', values: [slice] }),
        podAntiAffinity: rule(
          { key: 'slice', operator: 'Exists' },
          { key: 'slice', operator: 'NotIn', values: [slice] },
        ),
      };
      // As in a JobSet, a slice's first pod chooses the domain.
      await gang.start('main', { count: 1, labels: { slice }, affinity });
      await gang.running(2 * Number(slice) + 1);
      await gang.start('main', { count: 1, labels: { slice }, affinity });
    }
    expect([nodesOf(await gang.runs()), q.made()]).toEqual([nodes, 4]);
  });

  test('a request names one domain, and the next when it fails', async ({ expect }) => {
    const { client } = site.world;
    const steps = [stepAcross('asked', { ...inZones('a', 'b'), provider: undefined, config: 'atomic' })];
    const q = await queue('asked', { pools: { a: {}, b: {} }, steps });
    const gang = await q.job(2);
    const first = await requestOf(gang);
    expect(first.pod.nodeSelector).toEqual({ [SITE]: 'asked', [ZONE]: 'a' });
    await sandbox.answer(client, first.metadata, { type: 'Failed', reason: 'Stockout' });
    const second = await requestOf(gang, first);
    expect(second.pod.nodeSelector).toEqual({ [SITE]: 'asked', [ZONE]: 'b' });

    const [, nodes] = await Promise.all([q.free(1, 'a'), q.free(2, 'b')]);
    await sandbox.answer(client, second.metadata, { type: 'Provisioned' });
    expect(nodesOf(await gang.runs())).toEqual(nodes);
    expect([gang.updates()?.nodeSelector?.[ZONE], gang.states]).toEqual(['b', ['Pending', 'Ready']]);
  });
});

// The tests make Kueue's moves here, which a real one would undo.
describe.skipIf(HAS_KUEUE).concurrent('a job on a topology-aware flavor', () => {
  async function topologyAware(name: string) {
    const flavor = build.flavor(name, { nodeLabels: { [SITE]: name }, topologyName: name });
    await site.world.add(build.topology(name, [RACK, HOSTNAME]), flavor);
    return name;
  }

  test('stays under its deadline until it is admitted', async ({ expect }) => {
    const steps = [stepOn('stuck-a', { timeout: '10s' }), stepOn('stuck-b')];
    const pool = { labels: { [RACK]: 'r1' } };
    const q = await queue('stuck', { flavor: await topologyAware('stuck'), pool, pools: { a: {}, b: {} }, steps });
    await q.free(1, 'a');
    const gang = await q.workload(1, 'a', { delayedTopology: true });
    expect((await gang.is('Ready')).message).toMatch(/^Step 1 of 2/);
    await gang.says(/^Step 2 of 2.*step 1 ended with Timeout/);
    await gang.is('Ready');

    await sandbox.play(site.world.client, gang.ref, sandbox.placing);
    await gang.start();
    expect(nodesOf(await gang.runs())).toEqual(['stuck-b-1']);
  });

  test('is held in one domain of its required level, on nodes that Kueue knows and counts as free', async ({
    expect,
  }) => {
    const rack = (name: string) => ({ labels: { [RACK]: name }, max: 2 });
    const pools = { bare: {}, small: rack('r1'), whole: rack('r2') };
    const q = await queue('racked', { flavor: await topologyAware('racked'), pools });
    const [, , nodes] = await Promise.all([q.free(2, 'bare'), q.free(1, 'small'), q.free(2, 'whole')]);
    const podSets = [{ ...build.podSet('main', 2), topologyRequest: { required: RACK } }];
    const gang = await q.workload(podSets, 'a', { delayedTopology: true });
    expect(await proved(gang)).toEqual(nodes);
    for (const { metadata } of gang.placeholders)
      expect(metadata.annotations).toMatchObject({ 'kueue.x-k8s.io/podset-unconstrained-topology': 'true' });

    await sandbox.play(site.world.client, gang.ref, sandbox.placing);
    await gang.start();
    expect([nodesOf(await gang.runs()), q.made()]).toEqual([nodes, 5]);
  });

  test('takes no node that lacks the topology’s labels, even with no required level', async ({ expect }) => {
    const pools = { bare: {}, known: { labels: { [RACK]: 'r1' } } };
    const q = await queue('unracked', { flavor: await topologyAware('unracked'), pools });
    await q.free(1, 'bare');
    expect(await proved(await q.workload(1, 'a', { delayedTopology: true }))).toEqual(['unracked-known-1']);
    const faults = (await site.faults()).split('\n').filter((line) => line.includes('unracked'));
    expect(faults).toEqual([expect.stringContaining('but no marker check')]);
  });
});

describe.concurrent('a job with', () => {
  const [container] = build.podSet().template.spec!.containers;
  const listening = (port: object) => ({ containers: [{ ...container!, ports: [{ containerPort: 8471, ...port }] }] });

  test.for<[string, string, JobOptions['spec']]>([
    ['a host port', 'port', listening({ hostPort: 8471 })],
    ['a port on the host’s network', 'network', { ...listening({}), hostNetwork: true }],
  ])('%s gets a node for each pod, apart from other jobs on that port only', async ([, name, spec], { expect }) => {
    const q = await queue(name, { pool: { resources: gpus(8) } });
    const gang = await q.job(2, { spec });
    const pods = await gang.runs();
    expect(nodesOf(pods)).toEqual([`${name}-1`, `${name}-2`]);
    expect(nodesOf(gang.everPlaceholders)).toEqual([`${name}-1`, `${name}-2`]);
    expect(JSON.stringify(gang.everPlaceholders.map((pod) => pod.spec))).not.toMatch(/hostPort|hostNetwork/);
    // A pod that its own placeholder repelled could wait for minutes after that has gone.
    const [apart] =
      gang.everPlaceholders[0]!.spec.affinity!.podAntiAffinity!.requiredDuringSchedulingIgnoredDuringExecution!;
    const key = 'kueue-usher.dev/follow';
    const own = { key, operator: 'NotIn', values: [pods[0]!.metadata.labels![key]] };
    expect(apart!.labelSelector!.matchExpressions).toContainEqual(own);

    const same = await q.job(1, { spec }, 'same');
    expect([nodesOf(await same.runs()), nodesOf(same.everPlaceholders)]).toEqual([[`${name}-3`], [`${name}-3`]]);
    const other = await q.job(3, { spec: listening({ hostPort: 9000 }) }, 'other');
    await other.runs();
    expect(q.made()).toBe(3);
  });

  test('device claims is held on nodes with those devices, by a copy that then goes', async ({ expect }) => {
    const { client } = site.world;
    const steps = [stepOn('claims', { allow: { deviceClasses: ['claims'] } })];
    const q = await queue('claims', { steps, managedResources: [build.GPU], held: true });
    const [, ...nodes] = await q.free(3);
    await addDevices(client, 'claims', nodes.slice(0, 1), 2);
    await addClaimTemplate(client, 'claims', { count: 2 });
    const gang = await q.podSets([build.podSet('main', 2, {}, claiming('claims'))]);
    // By default it makes no node for a pod with claims, and says nothing.
    expect((await gang.says(/1 of 2 placed.*Karpenter/)).state).toBe('Pending');

    await addDevices(client, 'claims', nodes.slice(1), 2);
    expect(await proved(gang)).toEqual(nodes);
    const name = gang.placeholders[0]!.spec.resourceClaims![0]!.resourceClaimTemplateName!;
    const copy = () => client.get(CLAIM_TEMPLATES, { namespace: gang.placeholderNamespace, name });
    const requests = [{ exactly: { deviceClassName: 'claims', count: 2 } }];
    expect(await copy()).toMatchObject({ spec: { spec: { devices: { requests } } } });

    await letGo(gang);
    await gang.start();
    expect(nodesOf(await gang.runs())).toEqual(nodes);
    await sandbox.finish(client, gang.ref);
    await expect.poll(copy).toBeUndefined();
  });

  // The test makes the reservation, which a real Kueue makes only with a mapping for the class.
  test.skipIf(HAS_KUEUE)('claims for more devices than Kueue has reserved gets no placeholder', async ({ expect }) => {
    const { client, add } = site.world;
    await queue('greedy', { steps: [stepOn('greedy', { allow: { deviceClasses: ['greedy'] } })] });
    await addClaimTemplate(client, 'greedy', { count: 2 });
    await add(build.workload('greedy', { queue: 'none', podSets: [build.podSet('main', 2, {}, claiming('greedy'))] }));
    await sandbox.play(client, { namespace: 'default', name: 'greedy' }, (status, workload) => {
      sandbox.reserving({ clusterQueue: 'greedy', checks: ['greedy'] })(status, workload);
      Object.assign(status.admission!.podSetAssignments[0]!, { resourceUsage: { cpu: '2', 'example.com/gpu': '2' } });
    });
    const gang = new Gang(site.world, 'greedy', 'greedy');
    await gang.untilTrue('Evicted');
    expect(conditionOf(gang.workload!, 'Evicted')?.message).toContain(
      'more devices than the 1 that Kueue has reserved',
    );
    expect(gang.everPlaceholders).toEqual([]);
  });

  // A stock Kueue gives such a job no quota.
  test.skipIf(HAS_KUEUE)('a claim for admin access never gets a placeholder with it', async ({ expect }) => {
    const { client, add, startWorker, mirror } = site.world;
    // Both namespaces would let it through.
    await add(build.placeholderNamespace('admin'));
    const labels = { 'resource.kubernetes.io/admin-access': 'true' };
    for (const name of ['default', 'admin']) await client.merge(kinds.NAMESPACES, { name }, { metadata: { labels } });
    const templates = await mirror(CLAIM_TEMPLATES);
    const steps = [stepOn('admin', { allow: { deviceClasses: ['admin'] } })];
    const q = await queue('admin', { steps, ownWorker: true, held: true });
    await addDevices(client, 'admin', await q.free(1));
    await addClaimTemplate(client, 'admin', { adminAccess: true });
    const worker = await startWorker(q.flags);
    const gang = await q.podSets([build.podSet('main', 1, {}, claiming('admin'))]);
    await gang.is('Ready');
    await expect.poll(() => templates.in('admin')).toHaveLength(1);
    expect(JSON.stringify(templates.history('admin'))).not.toContain('"adminAccess":true');
    await worker.kill();
  });

  test('a claim of an omitted class is ordered without it, once its template exists', async ({ expect }) => {
    const { client } = site.world;
    const steps = [stepOn('omit', { allow: { deviceClasses: ['omit-gpu'] }, omit: { deviceClasses: ['omit-link'] } })];
    const q = await queue('omit', { steps, held: true });
    const nodes = await q.free(1);
    await addDevices(client, 'omit-gpu', nodes);
    await addClaimTemplate(client, 'omit-link');
    // A stock Kueue gives no quota until the template exists.
    if (HAS_KUEUE) await addClaimTemplate(client, 'omit-gpu');
    const gang = await q.podSets([build.podSet('main', 1, {}, claiming('omit-link', 'omit-gpu'))]);
    if (!HAS_KUEUE) {
      expect((await gang.says(/omit-gpu/)).state).toBe('Pending');
      await addClaimTemplate(client, 'omit-gpu');
    }
    expect(await proved(gang)).toEqual(nodes);
    expect(gang.placeholders[0]!.spec.resourceClaims).toHaveLength(1);

    await addDevices(client, 'omit-link', nodes);
    await letGo(gang);
    await gang.start();
    expect([nodesOf(await gang.runs()), gang.states]).toEqual([nodes, ['Pending', 'Ready']]);
  });

  test('GPUs only through claims is told so, where the plan finds it needs nothing', async ({ expect }) => {
    const q = await queue('unneeded', { managedResources: [build.GPU] });
    await addClaimTemplate(site.world.client, 'unneeded');
    const gang = await q.podSets([build.podSet('main', 1, {}, claiming('unneeded'))]);
    expect((await gang.is('Ready')).message).toMatch(/claim.*allow\.deviceClasses/);
  });

  test('requests that a webhook adds is held on nodes with room for them', async ({ expect }) => {
    const nic = { 'example.com/nic': '1' };
    const steps = [stepAcross('added', { add: { resources: { cpu: '500m', ...nic } } })];
    const pools = { plain: {}, tight: { resources: { cpu: '2', ...nic } }, roomy: { resources: nic } };
    const q = await queue('added', { pools, steps });
    await Promise.all([q.free(1, 'plain'), q.free(1, 'tight')]);
    const gang = await q.podSets([build.podSet('main', 2, { cpu: '2', ...gpus(1) })]);
    const resources = { requests: { cpu: '500m', ...nic }, limits: nic };
    await gang.start('main', { initContainers: [{ name: 'nic', image: 'nic', restartPolicy: 'Always', resources }] });
    const nodes = ['added-roomy-1', 'added-roomy-2'];
    expect([nodesOf(await gang.runs()), nodesOf(gang.everPlaceholders), q.made()]).toEqual([nodes, nodes, 4]);
  });

  test('pod affinity by a label of its own is held in one domain, and pinned there', async ({ expect }) => {
    const q = await queue('clique', { pools: { a: { max: 1 }, b: { max: 2 } } });
    const [, nodes] = await Promise.all([q.free(1, 'a'), q.free(2, 'b')]);
    const podLabels = { team: 'clique' };
    const rule = [{ topologyKey: ZONE, labelSelector: { matchLabels: podLabels } }];
    const spec = { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: rule } } };
    const gang = await q.job(2, { podLabels, spec });
    expect([nodesOf(await gang.runs()), nodesOf(gang.everPlaceholders)]).toEqual([nodes, nodes]);
    expect(gang.updates()?.nodeSelector).toMatchObject({ [ZONE]: 'b' });
  });

  test.for([
    { name: 'gentle', schedulerName: 'gentle', allow: { schedulers: ['gentle'] }, preempts: false },
    { name: 'gke', schedulerName: GKE_SCHEDULER, allow: undefined, preempts: true },
  ])('the scheduler $schedulerName has it place the placeholders too', async (row, { expect }) => {
    const { name, schedulerName, allow, preempts } = row;
    const q = await queue(name, { pool: PATIENT, steps: [stepOn(name, { allow })] });
    const gang = await q.job(2, { spec: { schedulerName } });
    expect([nodesOf(await gang.runs()), q.made()]).toEqual([[`${name}-1`, `${name}-2`], 2]);
    await gang.has(0);
    expect(gang.everPlaceholders.map(({ spec }) => spec.schedulerName)).toEqual([schedulerName, schedulerName]);
    expect(gang.everPlaceholders.some(wasPreempted)).toBe(preempts);
  });

  /** Its storage class reaches the second zone only, and the first has a free node. */
  async function storedInB(name: string, step = {}) {
    await addStorageClass(site.world.client, name, ZONE, ['b']);
    const q = await queue(name, { pools: { a: {}, b: {} }, steps: [stepAcross(name, step)] });
    await q.free(1, 'a');
    return q;
  }
  const addClaim = (name: string) =>
    site.world.client.create(kinds.CLAIMS, { metadata: { namespace: 'default', name }, spec: claimSpec(name) });
  const mounting = (claimName: string) => ({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName } }] });

  test.for<[string, string, JobOptions['spec']]>([
    ['a claim that is not yet bound', 'unbound', mounting('unbound')],
    [
      'an ephemeral volume',
      'ephemeral',
      { volumes: [{ name: 'data', ephemeral: { volumeClaimTemplate: { spec: claimSpec('ephemeral') } } }] },
    ],
  ])('%s is held where its storage class can make one', async ([, name, spec], { expect }) => {
    const q = await storedInB(name);
    if (name === 'unbound') await addClaim(name);
    const gang = await q.job(1, { spec });
    const nodes = [`${name}-b-1`];
    expect([nodesOf(await gang.runs()), nodesOf(gang.everPlaceholders), q.made()]).toEqual([nodes, nodes, 2]);
  });

  /** Its Workload mounts a volume that only the StatefulSet's controller adds. */
  async function statefulSet(name: string, step?: object) {
    const q = await storedInB(name, step);
    const containers = [{ ...container!, volumeMounts: [{ name: 'data', mountPath: '/data' }] }];
    const podSet = build.podSet('main', 1, undefined, { containers, restartPolicy: 'Always' });
    const kind = { apiVersion: 'apps/v1', kind: 'StatefulSet' };
    const labels = { app: name };
    const { metadata } = await site.world.client.create(
      { ...kind, plural: 'statefulsets' },
      {
        metadata: { namespace: 'default', name: `${name}-a` },
        spec: {
          selector: { matchLabels: labels },
          template: { ...podSet.template, metadata: { labels } },
          volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: claimSpec(name) }],
        },
      },
    );
    const ownerReferences = [{ ...kind, name: metadata.name, uid: metadata.uid }];
    await addClaim(name);
    return { q, gang: await q.podSets([podSet], 'a', { ownerReferences }) };
  }

  test('a StatefulSet’s claim templates is held where their storage class can make a volume', async ({ expect }) => {
    const { gang } = await statefulSet('stateful');
    await gang.start('main', mounting('stateful'));
    expect([nodesOf(await gang.runs()), nodesOf(gang.everPlaceholders)]).toEqual([['stateful-b-1'], ['stateful-b-1']]);
  });

  test('a StatefulSet’s claim templates gets a request whose template the API server accepts', async ({ expect }) => {
    const { q, gang } = await statefulSet('requested', { provider: undefined, config: 'atomic' });
    const { metadata } = await requestOf(gang);
    const nodes = await q.free(1, 'b');
    await sandbox.answer(site.world.client, metadata, { type: 'Provisioned' });
    await gang.start('main', mounting('requested'));
    expect(nodesOf(await gang.runs())).toEqual(nodes);
  });

  test('a node affinity that excludes a step’s pool skips that step', async ({ expect }) => {
    const q = await queue('averse', { pools: { a: {}, b: {} }, steps: [stepOn('averse-a'), stepOn('averse-b')] });
    const nodeSelectorTerms = [{ matchExpressions: [{ key: 'pool', operator: 'NotIn', values: ['averse-a'] }] }];
    const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
    const gang = await q.job(1, { spec: { affinity } });
    expect(nodesOf(await gang.runs())).toEqual(['averse-b-1']);
    expect(gang.everPlaceholders).toHaveLength(1);
    expect(gang.check?.message).toMatch(/^Step 2 of 2.*after step 1 was skipped \(.*pool/);
  });

  test.for<[string, string, JobOptions['spec'], RegExp]>([
    ['a scheduler', 'unlisted', { schedulerName: 'gentle' }, /schedulerName of pod set "main": .*allow\.schedulers/],
    [
      'a device class',
      'unallowed',
      claiming('unallowed'),
      /resourceClaims.* of pod set "main": .*allow\.deviceClasses/,
    ],
  ])(
    '%s that a step does not allow leaves it at once, and cools nothing',
    async ([, name, spec, cause], { expect }) => {
      const { client } = site.world;
      const allow = { schedulers: ['gentle'], deviceClasses: [name] };
      const steps = [stepOn(`${name}-a`, { coolDown: '1h' }), stepOn(`${name}-b`, { allow })];
      const q = await queue(name, { pools: { a: {}, b: PATIENT }, steps, held: true });
      const nodes = await q.free(1, 'b');
      await addDevices(client, name, nodes);
      await addClaimTemplate(client, name);
      const gang = await q.podSets([build.podSet('main', 1, undefined, spec)]);
      const { message } = await gang.is('Ready');
      expect(message).toMatch(/^Step 2 of 2.*step 1 ended with CannotOrder \(a placeholder cannot stand for /);
      expect(message).toMatch(cause);
      expect(await explain(gang)).toMatch(cause);

      await letGo(gang);
      await gang.start();
      expect([nodesOf(await gang.runs()), gang.everPlaceholders.length]).toEqual([nodes, 1]);
      expect((await q.status())?.coolDowns ?? []).toEqual([]);
    },
  );

  test('a rule about other pods, which no step can order, fails its attempt at once', async ({ expect }) => {
    const rule = [{ labelSelector: { matchLabels: { app: 'cache' } }, topologyKey: HOSTNAME }];
    const spec = { affinity: { podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: rule } } };
    const gang = await (await queue('hopeless')).job(1, { spec });
    const cause = /cannot stand for .*podAffinity.* of pod set "main": ./;
    // The write that evicts it also resets its check.
    await gang.untilTrue('Evicted');
    expect(conditionOf(gang.workload!, 'Evicted')?.message).toMatch(cause);
    await gang.until('its quota to go', () => !isConditionTrue(gang.workload!, 'QuotaReserved'));
    expect(await explain(gang)).toMatch(cause);
    expect(gang.everPlaceholders).toEqual([]);
  });
});
