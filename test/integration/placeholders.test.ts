/** Placeholders, with the real kube-scheduler and Job controller. Each test has a pool and a queue of its own. */
import { beforeAll, describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf, type ProvisioningPlan } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { CONSUME_ANNOTATION } from '../../src/providers/provisioning-request/order.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { nodesOf, type NodeWorld } from '../support/gangs.ts';
import { startProxy } from '../support/proxy.ts';
import { HOLD, QueueWorld, deadlineIn, nextSecond, stepOn, wasPreempted, type JobOptions } from '../support/queues.ts';
import { auditedCalls } from '../support/record.ts';

const { build } = sandbox;
const site = new QueueWorld({ requestCrd: false, auditLog: true });
const { queue, letGo, bindInPool, requestOf, explain, faults } = site;
let world: NodeWorld;
let autoscaler: sandbox.NodeAutoscaler;
beforeAll(() => void ({ world, autoscaler } = site));

/** A pod from outside Kueue that needs a whole node of the pool, and preempts for it. */
const intrude = (pool: string) =>
  site.addPod(`${pool}-intruder`, { priorityClassName: 'urgent', nodeSelector: { pool } });

describe.concurrent('placeholders', () => {
  test('keep a job suspended until all are bound, and then give their nodes to its pods', async ({ expect }) => {
    const q = await queue('part', { pool: { max: 3 } });
    const gang = await q.job(4);
    const { state } = await gang.says(/3 of 4 placed.*max node group size reached/);
    expect([state, gang.job?.spec.suspend]).toEqual(['Pending', true]);
    expect(await explain(gang)).toMatch(/part.*3 of 4 placed.*max node group size reached/);

    q.resize(10);
    const pods = await gang.runs();
    await gang.has(0);
    expect(nodesOf(pods)).toEqual(nodesOf(gang.everPlaceholders));
    expect(q.made()).toBe(4);
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });

  test('report their progress without a write for each', async ({ expect }) => {
    const q = await queue('quiet', { pool: { max: 0, resources: { [build.GPU]: '10' } }, held: true });
    const gang = await q.workload(40);
    await gang.has(40);
    for (let size = 1; size <= 4; size++) {
      q.resize(size);
      await q.grow(1);
      await gang.has(40, 10 * size);
    }
    await gang.is('Ready');
    const writes = auditedCalls(world.cluster).filter(
      ({ what, uri }) => what === 'patch workloads/status' && uri.includes(`/${gang.name}/`),
    );
    expect(writes.length).toBeGreaterThan(0);
    expect(writes.length).toBeLessThanOrEqual(40 / 3);
  });

  test('carry none of the job’s images, commands, secrets, volumes or labels', async ({ expect }) => {
    const q = await queue('bare', { held: true });
    const resources = { requests: { cpu: '2', [build.GPU]: '1' }, limits: { [build.GPU]: '1' } };
    const env = [{ name: 'KEY', valueFrom: { secretKeyRef: { name: 'private-key', key: 'key' } } }];
    const spec = {
      containers: [{ name: 'private-name', image: 'private-image', command: ['private-command'], env, resources }],
      initContainers: [{ name: 'fetch', image: 'private-init' }],
      imagePullSecrets: [{ name: 'private-pull' }],
      serviceAccountName: 'private-account',
      volumes: [{ name: 'private-volume', secret: { secretName: 'private-secret' } }],
    };
    const gang = await q.job(1, { spec });
    await gang.is('Ready');
    const [pod] = gang.placeholders;
    expect(JSON.stringify(pod)).not.toContain('private-');
    expect(Object.keys(pod!.metadata.labels!)).toEqual(['kueue-usher.dev/order']);
    expect(pod!.metadata.annotations).toMatchObject({
      'karpenter.sh/do-not-disrupt': 'true',
      'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
    });
    expect(pod!.spec).toMatchObject({
      containers: [{ resources: { requests: resources.requests } }],
      automountServiceAccountToken: false,
      priority: -5,
    });
    const created = auditedCalls(world.cluster).filter(({ what }) => what === 'create pods');
    expect(created.filter(({ namespace }) => namespace === 'default')).toEqual([]);
  });

  test.for<[string, string, (pod: Pod) => Promise<unknown>]>([
    ['is preempted', 'preempted', () => intrude('preempted')],
    [
      'expires',
      'expired',
      ({ metadata }) => {
        const status = { phase: 'Failed', reason: 'DeadlineExceeded' };
        return world.client.merge(kinds.PODS, metadata, { status }, { subresource: 'status' });
      },
    ],
    ['loses its node', 'lost', ({ spec }) => world.client.delete(kinds.NODES, { name: spec.nodeName })],
    [
      'is on a node that is no longer Ready',
      'unready',
      ({ spec }) => sandbox.setNodeReady(world.client, spec.nodeName!, false),
    ],
  ])('one that %s is made again, and the deadline stays', async ([, name, lose], { expect }) => {
    const q = await queue(name, { pool: { max: 0 }, held: true });
    const gang = await q.job(2);
    const deadline = deadlineIn((await gang.says(/until/)).message);
    q.resize(2);
    await gang.is('Ready');
    await gang.until('them to run', () => gang.placeholders.every(({ status }) => status.phase === 'Running'));
    await nextSecond();
    q.resize(0);
    await lose(gang.placeholders[0]!);

    await gang.until('a third', () => gang.everPlaceholders.length === 3);
    q.resize(3);
    await q.grow(1);
    await gang.until('it to be Ready again', () => gang.states.length === 4);
    expect(gang.states).toEqual(['Pending', 'Ready', 'Pending', 'Ready']);
    expect(new Set(gang.checks.flatMap(({ message }) => deadlineIn(message) ?? []))).toEqual(new Set([deadline]));
    expect(gang.placeholders).toHaveLength(2);
    expect(gang.job?.spec.suspend).toBe(true);
  });

  test.for(['priority', 'reservation'])(
    'of two gangs that split a pool, the one ahead by %s runs first',
    async (name, { expect }) => {
      const q = await queue(name, { pool: { max: 0 } });
      const first = await q.job(4, { runMs: 1_000 });
      await nextSecond();
      const spec = name === 'priority' ? { priorityClassName: 'urgent' } : {};
      const second = await q.job(4, { runMs: 1_000, spec }, 'b');
      const [ahead, behind] = name === 'priority' ? [second, first] : [first, second];
      await Promise.all([ahead.has(4), behind.has(4)]);

      // The scheduler would serve the older gang first. So the test binds three of each.
      await bindInPool(
        name,
        [behind, ahead].flatMap(({ placeholders }) => placeholders.slice(0, 3)),
      );

      await Promise.all([ahead.runs(), behind.runs()]);
      expect(ahead.startedAt).toBeLessThan(behind.startedAt);
      expect([ahead.states, behind.states]).toEqual([
        ['Pending', 'Ready'],
        ['Pending', 'Ready'],
      ]);
    },
  );

  test.for<[string, string, JobOptions['spec'], ReturnType<typeof build.priorityClass>[]]>([
    ['preempts', 'rival', {}, []],
    ['never preempts', 'polite', { priorityClassName: 'polite' }, [build.priorityClass('polite', 10, 'Never')]],
    ['has a priority below theirs', 'lowly', { priorityClassName: 'lowly' }, [build.priorityClass('lowly', -7)]],
  ])(
    'a job that %s starts on its nodes, and a waiting rival is not Ready on them',
    async ([, name, spec, classes], { expect }) => {
      await world.add(...classes);
      const q = await queue(name, { pool: { max: 2 }, held: true });
      const gang = await q.job(2, { spec });
      await gang.is('Ready');
      const own = nodesOf(gang.placeholders);
      const rival = await q.job(2, { spec }, 'b');
      await rival.says(/0 of 2 placed/);

      await letGo(gang);
      expect(nodesOf(await gang.runs())).toEqual(own);
      await gang.has(0);
      expect(rival.states).toEqual(['Pending']);
      q.resize(4);
      await rival.is('Ready');
      expect(nodesOf(rival.placeholders).filter((node) => own.includes(node))).toEqual([]);
    },
  );

  test('do not give way to a gang whose own nodes are about to be Ready', async ({ expect }) => {
    const q = await queue('joining', { pool: { max: 0 } });
    await world.add(build.node('joining-slow', { name: 'joining', bootMs: Infinity }));
    const ahead = await q.workload(1);
    await ahead.says(/0 of 1 placed; ./);
    await nextSecond();
    const behind = await q.workload(1, 'b');
    await behind.has(1);

    await bindInPool('joining', behind.placeholders);
    await behind.is('Ready');
    expect([behind.everPlaceholders.length, ahead.check?.state]).toEqual([1, 'Pending']);
  });

  test('that are left from an earlier reservation do not take their job to the front of the line', async ({
    expect,
  }) => {
    await world.add(build.placeholderNamespace('line'));
    const q = await queue('line', { pool: { max: 2 }, maxInFlight: 1, held: true, ownWorker: true });
    const proxy = await startProxy(world.cluster);
    site.defer(() => proxy.stop());
    const worker = await world.startWorker(q.flags, world.cluster.kubeconfigFor('usher', proxy.url));
    const turns = async () => {
      const plan = await world.client.get<ProvisioningPlan>(kinds.PLANS, { name: 'line' });
      return (plan?.status?.turns ?? []).map(({ workload }) => workload);
    };
    const preempted = await q.workload(2);
    await preempted.is('Ready');
    const holder = await q.workload(3, 'b');
    await holder.has(3);
    const next = await q.workload(1, 'c');
    await nextSecond();

    // Until its deletion lands, half a gang looks like an order that still waits.
    const held = proxy.hold('DELETE pods');
    await sandbox.preempt(world.client, preempted.ref);
    const deletion = await held;
    await world.client.delete(kinds.PODS, preempted.placeholders[0]!.metadata);
    await sandbox.release(world.client, preempted.ref);
    await sandbox.reserve(world.client, preempted.ref, { clusterQueue: 'line', checks: ['line', HOLD] });
    await sandbox.finish(world.client, holder.ref);
    await expect.poll(turns).not.toContain('default/line-b');
    expect(await turns()).not.toContain('default/line-a');
    await deletion.forward();
    await next.is('Ready');
    await worker.kill();
  });

  test('fall back before the deadline when a rule names the autoscaler’s reason', async ({ expect }) => {
    autoscaler.setPool({ name: 'roomy' });
    const onFailure = [{ reason: 'NotTriggerScaleUp', action: 'NextStep' as const }];
    const q = await queue('capped', { pool: { max: 1 }, steps: [stepOn('capped'), stepOn('roomy')], onFailure });
    const gang = await q.job(2);
    expect(nodesOf(await gang.runs())).toEqual(['roomy-1', 'roomy-2']);
    expect(gang.check?.message).toMatch(/step 1 ended with NotTriggerScaleUp .*max node group size reached/);
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });

  test('after admission none is put back, and explain says that other pods took the machines', async ({ expect }) => {
    const q = await queue('robbed', { pool: { max: 1 } });
    // The gate keeps the job's pod from its node until another pod has come between.
    const gang = await q.job(1, { spec: { schedulingGates: [{ name: 'example.com/slow' }] } });
    const { metadata } = await gang.until('its pod', () => gang.pods[0]);
    await intrude('robbed');
    await gang.until('the intruder', () => world.pods.get('default', 'robbed-intruder')?.spec.nodeName);
    await world.client.merge(kinds.PODS, metadata, { spec: { schedulingGates: null } });
    await gang.until('its pod to find no room', () => gang.pods[0]?.status.conditions?.[0]?.reason === 'Unschedulable');

    expect(await explain(gang)).toMatch(/1 of its 1 pods has no node.*other pods took them/);
    expect(gang.everPlaceholders).toHaveLength(1);
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });

  test('go when the job’s pods land on other free nodes', async ({ expect }) => {
    const q = await queue('elsewhere', { held: true });
    const gang = await q.job(2);
    await gang.is('Ready');
    await q.grow(2);
    await gang.until('the spare nodes', () =>
      ['3', '4'].every((n) => !world.nodes.get(undefined, `elsewhere-${n}`)!.spec.taints?.length),
    );
    await letGo(gang);
    expect(nodesOf(await gang.runs())).toEqual(['elsewhere-3', 'elsewhere-4']);
    await gang.has(0);
    expect(gang.everPlaceholders.filter(wasPreempted)).toEqual([]);
  });

  test('of half a gang are gone before the next step’s exist, whose selector and tolerations reach the pods', async ({
    expect,
  }) => {
    const tolerations = [{ key: 'costly', operator: 'Exists' as const }];
    autoscaler.setPool({ name: 'whole', taints: [{ key: 'costly', effect: 'NoSchedule' }] });
    const steps = [stepOn('half', { timeout: '6s' }), stepOn('whole', { tolerations })];
    const q = await queue('half', { pool: { max: 2 }, steps });
    await q.grow(2);
    const gang = await q.job(4);
    const pods = await gang.runs();

    const [half, whole] = ['half', 'whole'].map((pool) =>
      gang.placeholderHistory.filter(({ object }) => object.spec.nodeSelector?.pool === pool),
    );
    const gone = half!.filter(({ deleted }) => deleted).map(({ object }) => object);
    expect([gone.length, new Set(nodesOf(gone)).size]).toEqual([4, 2]);
    expect(Math.max(...gone.map(revisionOf))).toBeLessThan(revisionOf(whole![0]!.object));
    expect(nodesOf(pods)).toEqual(['whole-1', 'whole-2', 'whole-3', 'whole-4']);
    expect(pods[0]!.spec).toMatchObject({
      nodeSelector: { pool: 'whole' },
      tolerations: expect.arrayContaining(tolerations),
    });
    expect(gang.check?.message).toMatch(/^Step 2 of 2 \(whole\).*step 1 ended with Timeout/);
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });

  test.for(['pod', 'flavor'])(
    'a step that contradicts the %s’s selector is skipped, and says so',
    async (source, { expect }) => {
      const name = `picky-${source}`;
      const nodeSelector = { pool: name };
      await world.add(build.flavor(name, source === 'flavor' ? { nodeLabels: nodeSelector } : {}));
      const q = await queue(name, { flavor: name, steps: [stepOn('other'), stepOn(name)] });
      const gang = await q.job(1, { spec: source === 'pod' ? { nodeSelector } : {} });
      await gang.runs();
      expect(gang.check?.message).toMatch(/^Step 2 of 2.*after step 1 was skipped \(.*pool/);
      expect(gang.everPlaceholders.map(({ spec }) => spec.nodeSelector)).toEqual([nodeSelector]);
    },
  );

  test.for(['a worker runs', 'no worker runs'])(
    'go when their Workload is evicted, finished or deleted while %s',
    async (when, { expect }) => {
      const ownWorker = when === 'no worker runs';
      const name = ownWorker ? 'unwatched' : 'watched';
      if (ownWorker) await world.add(build.placeholderNamespace(name));
      const q = await queue(name, { pool: { max: 3 }, held: true, ownWorker });
      const worker = ownWorker ? await world.startWorker(q.flags) : undefined;
      const gangs = await Promise.all(['evicted', 'finished', 'deleted'].map((fate) => q.workload(2, fate)));
      await Promise.all(gangs.map((gang) => gang.has(2)));
      await worker?.kill();

      const [evicted, finished, deleted] = gangs.map(({ ref }) => ref);
      await sandbox.preempt(world.client, evicted!);
      await sandbox.finish(world.client, finished!);
      await world.client.delete(kinds.WORKLOADS, deleted!);
      const successor = ownWorker ? await world.startWorker(q.flags) : undefined;
      await expect.poll(() => gangs.flatMap((gang) => gang.placeholders)).toEqual([]);
      await successor?.kill();
    },
  );

  test('are exactly 200 when a worker is killed while it creates them', async ({ expect }) => {
    await world.add(build.placeholderNamespace('many'));
    const q = await queue('many', {
      pool: { max: 1, resources: { [build.GPU]: '200', pods: '250' } },
      held: true,
      ownWorker: true,
    });
    await q.grow(1);
    const worker = await world.startWorker([...q.flags, '--kube-qps', '20']);
    const gang = await q.workload(200);
    await gang.until('some', () => gang.placeholders.length >= 30);
    await worker.kill();
    expect(gang.placeholders.length).toBeLessThan(200);

    const successor = await world.startWorker(q.flags);
    await gang.is('Ready');
    await gang.has(200, 200);
    expect(gang.everPlaceholders).toHaveLength(200);
    await successor.kill();
  });

  test('that cannot be created say why on the check and in doctor, while the deadline runs', async ({ expect }) => {
    const name = 'unprepared';
    const steps = [stepOn(name, { timeout: '2s' }), stepOn(name)];
    const q = await queue(name, { steps, ownWorker: true });
    const flags = [...q.flags, '--placeholder-priority-class', name];
    const worker = await world.startWorker(flags);
    // A new Workload each time, since a refused one is tried less and less often.
    let count = 0;
    const reported = async (cause: RegExp) => {
      const refused = await q.workload(1, `${++count}`);
      await refused.says(cause);
      expect(await faults(flags)).toMatch(cause);
      return refused;
    };

    const gang = await reported(/PriorityClass.* "?unprepared/);
    // Each step's order has a name of its own.
    const refusals = () => new Set(gang.checks.flatMap(({ message }) => /Pod "\S+"/.exec(message)?.[0] ?? []));
    await gang.until('step 1 to time out', () => refusals().size === 2);
    await world.add(build.placeholderPriorityClass(name));
    await reported(/namespaces "unprepared" not found/);

    // The policy is asked before the quota.
    const webhook = await sandbox.startWebhook(world.cluster, {
      resource: 'pods',
      namespaces: [name],
      refuse: 'only signed images',
    });
    await world.add(build.placeholderNamespace(name));
    const quotas = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };
    const [quota, hard] = [{ namespace: name, name: 'no-pods' }, { pods: '0' }];
    await world.client.create(quotas, { metadata: quota, spec: { hard } });
    await world.client.merge(quotas, quota, { status: { hard, used: hard } }, { subresource: 'status' });
    await reported(/only signed images/);
    await webhook.stop();
    await reported(/exceeded quota: no-pods/);

    await world.client.delete(quotas, quota);
    expect((await gang.is('Ready')).message).toMatch(/^Step 2 of 2.*step 1 ended with Timeout/);
    await worker.kill();
  });

  test('that the worker may not create say so on the check and in doctor', async ({ expect }) => {
    const name = 'forbidden';
    await world.add(build.placeholderNamespace(name));
    const grant = async (role: string, verbs: string[], apiGroups: string[], resources: string[]) => {
      const apiVersion = 'rbac.authorization.k8s.io/v1';
      const metadata = { name: role };
      const roleRef = { kind: 'ClusterRole', name: role };
      await world.add(
        { apiVersion, kind: 'ClusterRole', metadata, rules: [{ verbs, apiGroups, resources }] },
        { apiVersion, kind: 'ClusterRoleBinding', metadata, roleRef, subjects: [{ kind: 'User', name: 'nobody' }] },
      );
    };
    await grant(
      'all-but-create',
      ['get', 'list', 'watch', 'patch', 'update', 'delete', 'deletecollection'],
      ['*'],
      ['*'],
    );
    await grant('create-others', ['create'], ['*'], ['podtemplates', 'provisioningrequests', 'events']);
    const q = await queue(name, { ownWorker: true });
    const kubeconfig = world.cluster.kubeconfigFor('nobody');
    const worker = await world.startWorker(q.flags, kubeconfig);
    const gang = await q.job(1);
    await gang.says(/Error creating Pod.*cannot create resource "pods"/);
    expect(await faults(q.flags, kubeconfig)).toMatch(/create.*pods|pods.*create/);

    await grant('create-pods', ['create'], [''], ['pods']);
    await gang.runs();
    await worker.kill();
  });

  test('that Kueue would gate make doctor say how to exempt their namespace', async ({ expect }) => {
    await world.add(build.placeholderNamespace('gated'));
    const q = await queue('gated', { ownWorker: true });
    const mutate = ({ metadata, spec }: Pod) => {
      metadata.labels = { ...metadata.labels, 'kueue.x-k8s.io/managed': 'true' };
      spec.schedulingGates = [{ name: 'kueue.x-k8s.io/admission' }];
    };
    const webhook = await sandbox.startWebhook(world.cluster, {
      resource: 'pods',
      namespaces: ['gated'],
      operations: ['CREATE'],
      mutate,
    });
    site.defer(webhook.stop);
    expect(await faults(q.flags)).toMatch(/gated.*managedJobsNamespaceSelector/);
  });

  test('go where the pod’s volume is', async ({ expect }) => {
    const zone = 'topology.kubernetes.io/zone';
    for (const name of ['west', 'east']) autoscaler.setPool({ name, labels: { [zone]: name, disks: 'true' } });
    await autoscaler.grow('west', 1);
    const storage = { storage: '1Gi' };
    const terms = [{ matchExpressions: [{ key: zone, operator: 'In', values: ['east'] }] }];
    const common = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
    await world.client.create(kinds.VOLUMES, {
      metadata: { name: 'data' },
      spec: {
        ...common,
        capacity: storage,
        local: { path: '/data' },
        nodeAffinity: { required: { nodeSelectorTerms: terms } },
      },
    });
    await world.client.create(kinds.CLAIMS, {
      metadata: { namespace: 'default', name: 'data', annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } },
      spec: { ...common, volumeName: 'data', resources: { requests: storage } },
    });
    const q = await queue('zonal', { steps: [stepOn('zonal', { nodeSelector: { disks: 'true' } })] });
    const gang = await q.job(1, {
      spec: { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] },
    });
    expect(nodesOf(await gang.runs())).toEqual(['east-1']);
    expect(nodesOf(gang.everPlaceholders)).toEqual(['east-1']);
  });

  test('are refused for more than 5,000 pods', async ({ expect }) => {
    const gang = await (await queue('huge', { pool: { max: 0 } })).workload(5_001);
    await gang.untilTrue('Evicted');
    expect(await explain(gang)).toMatch(/5001 pods, and an order holds at most 5000 placeholders; split the job/);
    expect(gang.everPlaceholders).toEqual([]);
  });

  let installing: ReturnType<typeof installRequestApi> | undefined;
  /** The cluster starts without the API. The first test that needs it records what usher said until then. */
  const withRequestApi = () => (installing ??= installRequestApi());
  async function installRequestApi() {
    const active = () => conditionOf(world.checks.get(undefined, 'early') ?? {}, 'Active');
    const served = await (await queue('apiless')).job(1);
    await queue('early', { steps: [{ config: 'atomic' }] });
    const before = await sandbox.waitFor('a verdict on the check', active);
    const [pods, diagnosis] = await Promise.all([served.runs(), faults()]);
    const crds = sandbox.COMPACT_CRDS.filter(({ spec }) => spec.names.kind === REQUESTS.kind);
    await sandbox.installCrds(world.client, crds);
    await sandbox.waitFor('the check to be active', () => active()?.status === 'True', { timeoutMs: 60_000 });
    return { pods, before, diagnosis };
  }

  test('need no ProvisioningRequest API, and a step that does says so until it is installed', async ({ expect }) => {
    const { pods, before, diagnosis } = await withRequestApi();
    expect(pods).toHaveLength(1);
    expect(before).toMatchObject({ status: 'False', message: expect.stringMatching(/ProvisioningRequest/i) });
    expect(diagnosis).toMatch(/ProvisioningRequest CRD/);
  });

  test('under readyWhen: Placed wait for a request’s nodes, past its booking, and order no more', async ({
    expect,
  }) => {
    await withRequestApi();
    const tolerations = [{ key: 'booked', operator: 'Exists' as const }];
    const steps = [stepOn('placed', { provider: undefined, config: 'atomic', readyWhen: 'Placed', tolerations })];
    const q = await queue('placed', { steps, pool: { taints: [{ key: 'booked', effect: 'NoSchedule' }] } });
    const gang = await q.job(2);
    const { metadata, pod: ordered } = await requestOf(gang);
    expect(ordered).toMatchObject({ nodeSelector: { pool: 'placed' }, tolerations });
    expect(gang.everPlaceholders).toEqual([]);

    await sandbox.answer(world.client, metadata, { type: 'Provisioned' });
    await gang.says(/0 of 2 placed/);
    await sandbox.answer(world.client, metadata, { type: 'BookingExpired' });
    await q.grow(1);
    await gang.says(/1 of 2 placed/);
    expect(gang.placeholders.map((pod) => pod.metadata.annotations?.[CONSUME_ANNOTATION])).toEqual([
      metadata.name,
      metadata.name,
    ]);
    expect([gang.job?.spec.suspend, q.made()]).toEqual([true, 1]);

    await q.grow(1);
    const [pod] = await gang.runs();
    expect(pod!.metadata.annotations).toMatchObject({ [CONSUME_ANNOTATION]: metadata.name });
    expect([gang.states, q.made()]).toEqual([['Pending', 'Ready'], 2]);
  });

  test('under readyWhen: Placed give way to the next step when the nodes never come', async ({ expect }) => {
    await withRequestApi();
    const never = stepOn('never', { provider: undefined, config: 'atomic', readyWhen: 'Placed', timeout: '6s' });
    const gang = await (await queue('instead', { steps: [never, stepOn('instead')] })).job(1);
    await sandbox.answer(world.client, (await requestOf(gang)).metadata, { type: 'Provisioned' });
    expect(nodesOf(await gang.runs())).toEqual(['instead-1']);
    expect(gang.everPlaceholders.map(({ spec }) => spec.nodeSelector?.pool)).toEqual(['never', 'instead']);
    expect(gang.check?.message).toMatch(/step 1 ended with Timeout/);
  });
});
