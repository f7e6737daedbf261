/** The order is what the job's pods really need, on both providers, with moves made by hand and beside a real Kueue. */
import { randomUUID } from 'node:crypto';
import type { V1PodSpec } from '@kubernetes/client-node';
import { beforeAll, describe, expect, it } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { effectiveRequests } from '../../src/pods/requests.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { buildRelease } from '../compatibility/release.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import {
  DRA_GPU,
  FUSE,
  Orders,
  PROVIDERS,
  type OrderedPods,
  type PlanOptions,
  type Provider,
} from '../support/orders.ts';
import { refuse } from '../support/policy.ts';
import { Mirror } from '../support/record.ts';
import type { Scene } from '../support/scene.ts';
import { useWorld, type WorldOptions } from '../support/world.ts';

const { build } = sandbox;
const { GPU, podSet } = build;
const JOB_NAME = 'batch.kubernetes.io/job-name';
const ELASTIC = { 'kueue.x-k8s.io/elastic-job': 'true' };
const DEVICE_CLASS = 'gpu.example.com';

const object = (apiVersion: string, kind: string, metadata: { namespace?: string; name: string }, rest: object) => ({
  apiVersion,
  kind,
  metadata,
  ...rest,
});
const limitRange = ({ namespace }: Scene, defaultRequest: object) =>
  object(
    'v1',
    'LimitRange',
    { namespace, name: 'defaults' },
    { spec: { limits: [{ type: 'Container', defaultRequest }] } },
  );
const apartFrom = (matchLabels: Record<string, string>): Partial<V1PodSpec> => ({
  affinity: {
    podAntiAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: [
        { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels } },
      ],
    },
  },
});
/** No pool has this label, so the order stays open. */
const NOWHERE = { nodeSelector: { pool: 'none' } };
const UNLIKE = [podSet('leader', 1, { cpu: '4', memory: '1Gi' }), podSet('workers', 3, { cpu: '2', [GPU]: '1' })];

function expectToRepelItsKind({ spec, labels }: OrderedPods) {
  const [term] = spec.affinity!.podAntiAffinity!.requiredDuringSchedulingIgnoredDuringExecution!;
  expect(Object.keys(term!.labelSelector!.matchLabels!)).toHaveLength(1);
  expect(labels).toMatchObject(term!.labelSelector!.matchLabels!);
}

function exactOrders(options: WorldOptions) {
  const hasKueue = options.scheduler === 'kueue';
  const world = useWorld(options);
  let pods: Mirror<sandbox.Pod>;
  let autoscaler: sandbox.NodeAutoscaler;

  beforeAll(async () => {
    const { client, cluster } = world;
    await sandbox.createAll(client, ...build.placeholderSetup());
    pods = new Mirror(client, kinds.PODS);
    world.onStop(() => pods.watch.stop());
    autoscaler = await sandbox.startNodeAutoscaler(client);
    world.onStop(autoscaler.stop);
    world.onStop((await sandbox.startKubelet(client)).stop);
    world.onStop((await sandbox.startControlPlane(cluster, { controllers: hasKueue ? ['job'] : [] })).stop);
  });

  async function setUp(provider: Provider, plan: PlanOptions = {}) {
    const scene = await world.scene({ queues: false, jobOwner: false });
    const orders = await new Orders(scene, provider, pods).create({ steps: [NOWHERE], ...plan });
    const submit = async (podSets: ReturnType<typeof podSet>[], more?: sandbox.Move) => {
      await scene.submit({ podSets });
      await orders.reserve('train', more);
    };
    const says = (text: RegExp, workload?: string) =>
      scene.until(
        `the check to say ${text}`,
        () => text.test(orders.status(workload)?.message ?? '') && orders.status(workload),
      );
    /** The last step has ended at once. The eviction's reset clears the check's message, so its history is read. */
    const endsWith = (text: RegExp, workload = scene.ref.name) => {
      const isIt = ({ object: { metadata, status } }: { object: Workload }) =>
        metadata.name === workload &&
        [...(status?.admissionChecks ?? []), ...(status?.conditions ?? [])].some(({ message }) =>
          text.test(message ?? ''),
        );
      return scene.until(`the step to end with ${text}`, () => world.workloads.history(scene.namespace).some(isIt));
    };
    return { scene, orders, submit, says, endsWith };
  }

  /** The Job `train`. Without Kueue, only the Workloads that Kueue would make for it. */
  function jobIn(orders: Orders, { annotations, spec }: { annotations?: typeof ELASTIC; spec?: Partial<V1PodSpec> }) {
    const { scene } = orders;
    const { client, namespace } = scene;
    const owner = { apiVersion: 'batch/v1', kind: 'Job', name: 'train', uid: randomUUID(), controller: true };
    const slices: string[] = [];

    async function submitByHand(count: number) {
      const name = `job-train-${slices.length + 1}`;
      const links = annotations && {
        'kueue.x-k8s.io/workload-slice-name': slices[0] ?? name,
        ...(slices.length > 0 && { 'kueue.x-k8s.io/workload-slice-replacement-for': `${namespace}/${slices.at(-1)}` }),
      };
      const podSets = [podSet('main', count, undefined, spec)];
      const workload = build.workload(name, {
        namespace,
        queue: scene.check,
        podSets,
        annotations: { ...annotations, ...links },
      });
      await scene.add({ ...workload, metadata: { ...workload.metadata, ownerReferences: [owner] } });
      await orders.reserve(name);
      // Kueue ends a slice as soon as the next has its quota, before that one is admitted.
      if (slices.length > 0) await finish(slices.at(-1)!, 'WorkloadSliceReplaced');
    }

    function submitToKueue(count: number) {
      if (slices.length > 0) return client.merge(sandbox.JOBS, scene.ref, { spec: { parallelism: count } });
      const job = build.job('train', { namespace, queue: scene.check, pods: count, annotations, spec });
      return scene.add({ ...job, spec: { ...job.spec!, completions: 100 } });
    }

    const finish = (name: string, reason: string) =>
      sandbox.play(client, { namespace, name }, (status) => sandbox.setCondition(status, 'Finished', true, reason));
    const running = () => pods.in(namespace).filter(({ status }) => status.phase === 'Running');

    return {
      /** Gives the name of the Workload for that many pods. */
      async ask(count: number) {
        await (hasKueue ? submitToKueue(count) : submitByHand(count));
        const isNew = ({ metadata }: kinds.KubeObject) => !slices.includes(metadata.name);
        const { metadata } = await scene.until('a Workload', () => world.workloads.in(namespace).find(isNew));
        slices.push(metadata.name);
        return metadata.name;
      },
      /** From a Ready check to running pods. */
      async runs(count: number) {
        const name = slices.at(-1)!;
        await scene.until(`${name} to be Ready`, () => orders.status(name)?.state === 'Ready');
        if (hasKueue) await scene.until(`${count} running pods`, () => running().length === count);
        else await sandbox.admit(client, { namespace, name });
      },
      /** Kueue changes the Workload's spec in place, and leaves the assignment's count as it was. */
      async shrink(count: number) {
        const name = slices.at(-1)!;
        if (hasKueue) await submitToKueue(count);
        else
          await client.merge(
            kinds.WORKLOADS,
            { namespace, name },
            { spec: { podSets: [podSet('main', count, undefined, spec)] } },
          );
        await scene.until(
          'fewer pods',
          () => world.workloads.get(namespace, name)?.spec?.podSets?.[0]?.count === count,
        );
      },
      end: () => finish(slices.at(-1)!, 'Succeeded'),
    };
  }

  /** Plays the autoscaler for a request. Placeholders get their nodes from the stand-in. */
  async function provide(orders: Orders, workload: string, pool: string, count: number) {
    if (orders.provider === 'Placeholders') return;
    await orders.withCounts([count], workload);
    await autoscaler.grow(pool, count);
    await sandbox.answer(world.client, orders.request(workload)!.metadata, { type: 'Provisioned' });
  }

  describe.concurrent.each(PROVIDERS)('with %s', (provider) => {
    const isRequest = provider === 'ProvisioningRequest';

    it('orders pods that make their requests in the pod’s own resources', async () => {
      const { orders, submit } = await setUp(provider, { managedResources: ['cpu', 'memory'] });
      await submit([podSet('main', 4, {}, { resources: { requests: { cpu: '30' } } })]);
      const [order] = await orders.withCounts([4]);
      expect(effectiveRequests(order!.spec)).toEqual({ cpu: 30 });
      expect(orders.status()?.state).toBe('Pending');
    });

    it('orders the default request of a LimitRange, which also counts for managedResources', async () => {
      const { scene, orders, submit } = await setUp(provider, { managedResources: ['cpu'] });
      await scene.add(limitRange(scene, { cpu: '8' }));
      await submit([podSet('main', 2)]);
      const [order] = await orders.withCounts([2]);
      expect(order!.spec.containers[0]!.resources?.requests).toEqual({ cpu: '8', [GPU]: '1' });
    });

    it('orders again when a LimitRange changes what the waiting pods will ask for', async () => {
      const { scene, orders, submit } = await setUp(provider);
      await submit([podSet('main', 2)]);
      await orders.withCounts([2]);
      await scene.add(limitRange(scene, { cpu: '8' }));
      const seen = () => orders.of().map(({ count, spec }) => [count, effectiveRequests(spec).cpu]);
      await scene.until('an order with CPUs', () => seen().join() === '2,8');
      expect(orders.status()?.retryCount ?? 0).toBe(0);
    });

    it('does not wave through a pod that claims a managed device', async () => {
      const { scene, orders, submit, endsWith } = await setUp(provider, { managedResources: [DRA_GPU] });
      const devices = { requests: [{ name: 'gpu', exactly: { deviceClassName: DEVICE_CLASS } }] };
      const metadata = { namespace: scene.namespace, name: 'gpu' };
      await scene.add(object('resource.k8s.io/v1', 'ResourceClaimTemplate', metadata, { spec: { spec: { devices } } }));
      const resourceClaims = [{ name: 'gpu', resourceClaimTemplateName: 'gpu' }];
      const containers = [{ name: 'main', image: 'trainer', resources: { claims: [{ name: 'gpu' }] } }];
      await submit([podSet('main', 2, {}, { resourceClaims, containers })], ({ admission }) => {
        const assigned = { flavors: { [DRA_GPU]: 'default' }, resourceUsage: { [DRA_GPU]: '2' } };
        Object.assign(admission!.podSetAssignments[0]!, assigned);
      });
      if (isRequest) expect((await orders.withCounts([2]))[0]!.spec.resourceClaims).toEqual(resourceClaims);
      else await endsWith(/cannot stand for resourceClaims.*allow\.deviceClasses/);
      await expect.poll(() => orders.status()?.state).toBe('Pending');
    });

    it('orders what a RuntimeClass adds, and says when that contradicts the pod', async () => {
      const { scene, orders, submit, says } = await setUp(provider);
      const name = scene.namespace;
      const scheduling = { nodeSelector: { runtime: 'kata' }, tolerations: [{ key: 'kata', operator: 'Exists' }] };
      const runtime = { handler: 'kata', overhead: { podFixed: { cpu: '250m' } }, scheduling };
      await scene.add(object('node.k8s.io/v1', 'RuntimeClass', { name }, runtime));
      await submit([podSet('main', 2, { cpu: '1' }, { runtimeClassName: name })]);
      await scene.until('the overhead', () => orders.of().some(({ spec }) => effectiveRequests(spec).cpu === 1.25));
      const [order] = await orders.withCounts([2]);
      expect(order!.spec.nodeSelector).toMatchObject(scheduling.nodeSelector);
      expect(order!.spec.tolerations).toContainEqual(scheduling.tolerations[0]);

      const contrary = { runtimeClassName: name, nodeSelector: { runtime: 'runc' } };
      await scene.submit({ podSets: [podSet('main', 1, { cpu: '1' }, contrary)] }, 'contrary');
      await orders.reserve('contrary');
      await says(/RuntimeClass "\w+" conflicts with the nodeSelector runtime=runc/, 'contrary');
      expect(orders.of('contrary')).toEqual([]);
    });

    it('keeps pods apart that select each other by a label of the Job controller', async () => {
      const { orders } = await setUp(provider);
      const workload = await jobIn(orders, { spec: apartFrom({ [JOB_NAME]: 'train' }) }).ask(2);
      const [order] = await orders.withCounts([2], workload);
      expectToRepelItsKind(order!);
    });

    it('orders the nodes that another admission check has chosen for the pods', async () => {
      const { scene, orders, submit } = await setUp(provider);
      const name = await scene.addCheck('zone', 'example.com/zones');
      if (hasKueue) {
        const active = {
          type: 'Active',
          status: 'True',
          reason: 'Active',
          message: '',
          lastTransitionTime: new Date(),
        };
        const status = { conditions: [active] };
        await scene.client.merge(kinds.ADMISSION_CHECKS, { name }, { status }, { subresource: 'status' });
        const admissionChecksStrategy = { admissionChecks: [{ name: orders.check }, { name }] };
        await scene.client.merge(kinds.CLUSTER_QUEUES, { name: scene.check }, { spec: { admissionChecksStrategy } });
      }
      await submit([podSet('main', 2)]);
      await orders.withCounts([2]);
      const podSetUpdates = [{ name: 'main', annotations: {}, nodeSelector: { zone: 'b' } }];
      await scene.setCheck({ name, state: 'Ready', podSetUpdates });
      await scene.until('an order in that zone', () => orders.of()[0]?.spec.nodeSelector?.zone === 'b');
      expect((await orders.withCounts([2]))[0]!.spec.nodeSelector).toEqual({ ...NOWHERE.nodeSelector, zone: 'b' });
    });

    it('keeps the workers apart under podSets: Largest, whichever pod set comes first', async () => {
      const { orders, submit } = await setUp(provider, { steps: [{ ...NOWHERE, podSets: 'Largest' }] });
      await submit([
        podSet('leader'),
        podSet('workers', 3, undefined, apartFrom({ 'kueue.x-k8s.io/podset': 'workers' })),
      ]);
      for (const order of await orders.withCounts(isRequest ? [4] : [1, 3])) expectToRepelItsKind(order);
    });

    it('leaves out what the step omits, even when a LimitRange would add it', async () => {
      const { scene, orders, submit } = await setUp(provider, {
        steps: [{ ...NOWHERE, omit: { resources: [FUSE, 'memory'], volumes: true } }],
      });
      await scene.add(limitRange(scene, { memory: '1Gi' }));
      const main = podSet(
        'main',
        2,
        { [GPU]: '1', [FUSE]: '1' },
        { volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'absent' } }] },
      );
      main.template.spec!.containers[0]!.volumeMounts = [{ name: 'data', mountPath: '/data' }];
      await submit([main]);
      const [order] = await orders.withCounts([2]);
      expect([effectiveRequests(order!.spec), order!.spec.volumes]).toEqual([{ [GPU]: 1 }, undefined]);
    });

    it('orders unlike pod sets as one under podSets: Largest, and updates them all', async () => {
      const pool = `largest-${provider.toLowerCase()}`;
      const { scene, orders, submit } = await setUp(provider, {
        steps: [{ podSets: 'Largest', nodeSelector: { pool } }],
      });
      await submit(UNLIKE);
      // Placeholders keep the names of their pod sets.
      for (const { spec } of await orders.withCounts(isRequest ? [4] : [1, 3]))
        expect(effectiveRequests(spec)).toEqual({ cpu: 4, memory: 2 ** 30, [GPU]: 1 });
      autoscaler.setPool({ name: pool });
      await provide(orders, 'train', pool, 4);
      await scene.until('Ready', () => orders.status()?.state === 'Ready');
      expect(orders.status()?.podSetUpdates).toMatchObject(
        UNLIKE.map(({ name }) => ({ name, nodeSelector: { pool } })),
      );
    });

    it('says why pod sets that select different nodes cannot be ordered as one', async () => {
      const { orders, submit, says } = await setUp(provider, { steps: [{ podSets: 'Largest' }] });
      await submit(['a', 'b'].map((zone) => podSet(zone, 1, undefined, { nodeSelector: { zone } })));
      await says(/one selects nodes with zone=a, and another zone=b/);
      expect(orders.of()).toEqual([]);
    });

    it('orders only the growth of an elastic job, on its first step, and keeps its machines until it ends', async () => {
      const [dead, pool] = ['dead', 'elastic'].map((name) => `${name}-${provider.toLowerCase()}`) as [string, string];
      const { scene, orders, says } = await setUp(provider, {
        steps: [{ nodeSelector: { pool: dead }, timeout: '2s' }, { nodeSelector: { pool } }],
      });
      autoscaler.setPool({ name: pool });
      const job = jobIn(orders, { annotations: ELASTIC });
      const first = await job.ask(2);
      await scene.until(
        'the second step',
        () => orders.of(first)[0]?.spec.nodeSelector?.pool === pool || orders.status(first)?.state === 'Ready',
      );
      await provide(orders, first, pool, 2);
      await job.runs(2);
      const { podSetUpdates } = orders.status(first)!;

      for (const [count, growth] of [
        [3, 1],
        [5, 2],
      ] as const) {
        const slice = await job.ask(count);
        await provide(orders, slice, pool, growth);
        await job.runs(count);
        expect(orders.status(slice)?.podSetUpdates).toEqual(podSetUpdates);
        const specs = isRequest
          ? orders.of(slice).flatMap(({ count, spec }) => Array(count).fill(spec))
          : orders.placeholders(slice).map(({ spec }) => spec);
        expect(specs.map(({ nodeSelector }) => nodeSelector)).toEqual(Array(growth).fill({ pool }));
        await says(/^Step 2 of 2/, slice);
      }
      // Without Kueue no pod takes a placeholder's node, so a later placeholder may find it free.
      if (hasKueue) expect(autoscaler.made(pool)).toBe(5);
      await scene.settle();
      if (isRequest) expect(scene.requests.map(({ spec }) => spec.podSets[0]!.count).sort()).toEqual([1, 2, 2]);
      await job.end();
      await scene.swept();
    });
  });

  describe.concurrent('on one provider', () => {
    const provider = 'ProvisioningRequest';

    it('says that placeholders cannot keep growth apart from the pods that run', async () => {
      const { orders, endsWith } = await setUp('Placeholders', { steps: [{ nodeSelector: { pool: 'apart' } }] });
      autoscaler.setPool({ name: 'apart' });
      const job = jobIn(orders, { annotations: ELASTIC, spec: apartFrom({ [JOB_NAME]: 'train' }) });
      await job.ask(2);
      await job.runs(2);
      const slice = await job.ask(3);
      await endsWith(/podAntiAffinity .* selects pods of the job that already run/, slice);
      expect(orders.placeholders(slice)).toEqual([]);
    });

    it('names podSets: Largest when a class refuses several pod sets', async () => {
      const { scene, orders, submit, says } = await setUp(provider);
      const unless = "request.resource.resource != 'provisioningrequests' || size(object.spec.podSets) == 1";
      await refuse(scene, 'provisioningrequests', { message: 'this class takes one pod set', unless });
      await submit(UNLIKE);
      await says(/this class takes one pod set.*podSets: Largest/);
      const steps = [{ config: orders.check, podSets: 'Largest' }];
      await scene.client.merge(kinds.PLANS, { name: orders.check }, { spec: { steps } });
      await orders.withCounts([4]);
    });

    it('merges pod sets unless a rule tells them apart by their labels', async () => {
      const { orders, submit } = await setUp(provider, {
        podSetMergePolicy: 'IdenticalWorkloadSchedulingRequirements',
      });
      const podSets = ['leader', 'workers'].map((role, index) => {
        const { template, ...rest } = podSet(role, index + 1, undefined, apartFrom({ role: 'workers' }));
        return { ...rest, template: { ...template, metadata: { labels: { role } } } };
      });
      await submit([...podSets, { ...podSets[1]!, name: 'more' }]);
      expect((await orders.withCounts([1, 4])).map(({ labels }) => labels?.role)).toEqual(['leader', 'workers']);
    });

    it('counts growth from the pods that run, after the job has shrunk and while it grows twice', async () => {
      const { scene, orders } = await setUp(provider, { steps: [{ nodeSelector: { pool: 'resized' } }] });
      autoscaler.setPool({ name: 'resized' });
      const job = jobIn(orders, { annotations: ELASTIC });
      const first = await job.ask(3);
      await provide(orders, first, 'resized', 3);
      await job.runs(3);
      const { uid } = orders.request(first)!.metadata;
      await job.shrink(2);
      const overtaken = await job.ask(3);
      await orders.withCounts([1], overtaken);
      await orders.withCounts([3], await job.ask(5));
      await scene.until('the overtaken order to go', () => !orders.request(overtaken));
      expect(orders.request(first)?.metadata.uid).toBe(uid);
    });

    it('does not fall back for growth, which the pods’ selector could not follow', async () => {
      const steps = ['kept', 'next'].map((pool) => ({ nodeSelector: { pool } }));
      const { scene, orders } = await setUp(provider, { steps });
      autoscaler.setPool({ name: 'kept' });
      const job = jobIn(orders, { annotations: ELASTIC });
      const first = await job.ask(2);
      await provide(orders, first, 'kept', 2);
      await job.runs(2);
      const slice = await job.ask(3);
      await orders.withCounts([1], slice);
      await sandbox.answer(world.client, orders.request(slice)!.metadata, { type: 'Failed', message: 'no stock' });
      // Under --lifecycle self, the Retry and the eviction are one write.
      const retries = ({ object }: { object: Workload }) =>
        object.metadata.name === slice &&
        (isConditionTrue(object, 'Evicted') || object.status?.admissionChecks?.[0]?.state === 'Retry');
      await scene.until('a Retry', () => world.workloads.history(scene.namespace).some(retries));
      await scene.settle();
      const pools = world.templates.created(scene.namespace).map(({ template }) => template.spec?.nodeSelector?.pool);
      expect(pools).not.toContain('next');
    });

    it('judges an order of release 9df1134 by that release’s rule, which knew no LimitRange', async () => {
      const controllerName = 'example.com/upgraded';
      const args = ['--controller-name', controllerName];
      const released = await world.startWorker(args, undefined, { bin: (await buildRelease()).bin });
      const scene = await world.scene({ controllerName });
      await scene.add(limitRange(scene, { cpu: '8' }));
      const request = await scene.start();
      const template = await scene.templateOf(request);
      expect(effectiveRequests(template.template.spec!)).toEqual({ [GPU]: 1 });
      await released.stop();

      const upgraded = await world.startWorker(args);
      await scene.answer('Accepted', { message: 'soon' });
      await scene.checkSays('soon');
      await scene.answer('Provisioned');
      await scene.checkIs('Ready');
      expect(scene.created.map(({ metadata }) => metadata.uid)).toEqual([request.metadata.uid]);
      expect(scene.templates).toEqual([template]);
      await upgraded.stop();
    });
  });
}

describe('orders, with Kueue’s moves made by hand', () => exactOrders({}));

describe.skipIf(!HAS_KUEUE)(`orders, beside a real Kueue${KUEUE_NOTE}`, () =>
  exactOrders({
    scheduler: 'kueue',
    lifecycle: 'kueue',
    kueue: { resources: { deviceClassMappings: [{ name: DRA_GPU, deviceClassNames: [DEVICE_CLASS] }] } },
  }),
);
