/** What usher works out about a pod, against what a real API server does with it. */
import type { V1LimitRange, V1PodSpec, V1PriorityClass, V1RuntimeClass } from '@kubernetes/client-node';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { digest } from '../../src/kueue/canonical.ts';
import { asCreated, type PodDefaults } from '../../src/pods/defaults.ts';
import { constraintsOf, fitOf, matchesNode } from '../../src/pods/fit.ts';
import { effectiveRequests } from '../../src/pods/requests.ts';
import { largest, omitted } from '../../src/pods/reshape.ts';
import { schedulingSpec } from '../../src/pods/scheduling-spec.ts';
import { placeholderSpec } from '../../src/providers/placeholders/pod.ts';
import { claimsOf } from '../../src/providers/placeholders/volumes.ts';
import { build, createAll, waitFor, type Cluster } from '../../tools/sandbox/index.ts';
import { borrowCluster } from '../support/cluster.ts';
import * as generate from '../support/pod-generators.ts';

const seed = Number(process.env.USHER_TEST_SEED ?? 14);
const seeded = { seed, numRuns: 200 };
const QUOTAS = { apiVersion: 'v1', kind: 'ResourceQuota', plural: 'resourcequotas' };
const NAMESPACES = ['a', 'b', 'c', 'd', 'e', 'f', 'g', 'h'];
const COUNTED = ['cpu', 'memory', 'ephemeral-storage', 'hugepages-2Mi', build.GPU, 'example.com/fuse'];
const NO_DEFAULTS: PodDefaults = { limitRanges: [], runtimeClasses: new Map(), priorityClasses: new Map() };
const OPTIONS = { orderId: 'o1', image: 'pause', priorityClass: 'usher-placeholder' };
const HOST = 'kubernetes.io/hostname';
const JOB_NAME = 'batch.kubernetes.io/job-name';

const pod = (more: Partial<V1PodSpec> = {}, requests: Record<string, string> = { cpu: '1' }): V1PodSpec => ({
  containers: [{ name: 'main', image: 'trainer', resources: { requests } }],
  ...more,
});
const standIn = (spec: V1PodSpec, more = {}) =>
  placeholderSpec([{ name: 'main', template: { metadata: { labels: generate.JOB_LABELS }, spec } }], 0, {
    ...OPTIONS,
    ...more,
  });
const required = <T>(terms: T) => ({ requiredDuringSchedulingIgnoredDuringExecution: terms });
const inZones = (...values: string[]) => ({
  nodeSelectorTerms: [{ matchExpressions: [{ key: 'zone', operator: 'In', values }] }],
});

function frozen<T>(value: T): T {
  if (typeof value === 'object' && value) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}
const pods = generate.pods.map(frozen);

describe('against a real API server', () => {
  let cluster: Cluster;
  const defaults = new Map<string, PodDefaults>();
  const dryRun = { query: { dryRun: 'All' } };

  async function createdPod(namespace: string, spec: V1PodSpec, labels: Record<string, string> = generate.JOB_LABELS) {
    const draft = { metadata: { namespace, name: 'pod', labels }, spec };
    return (await cluster.client.create<{ spec: V1PodSpec }>(kinds.PODS, draft, dryRun)).spec;
  }

  async function storedTemplate(spec: V1PodSpec) {
    const draft = { metadata: { namespace: 'default', name: 'order' }, template: { spec } };
    return (await cluster.client.create<{ template: { spec: V1PodSpec } }>(kinds.TEMPLATES, draft, dryRun)).template
      .spec;
  }

  /** Kubernetes' own sum, which a quota of nothing gives in its refusal. The scheduler uses the same code. */
  async function countedByServer(spec: V1PodSpec) {
    const refusal = await createdPod('no-quota', spec).catch((error: Error) => error.message);
    if (typeof refusal !== 'string') return {};
    const [, requested = ''] = /exceeded quota: .*?requested: (\S+), used/.exec(refusal) ?? expect.fail(refusal);
    const requests = requested.split(',').map((each) => each.replace('requests.', '').split('='));
    return effectiveRequests(pod({}, Object.fromEntries(requests)));
  }

  beforeAll(async () => {
    cluster = await borrowCluster();
    const { client } = cluster;
    const sample = <T>(arbitrary: fc.Arbitrary<T>, index: number) => fc.sample(arbitrary, { seed, numRuns: 9 })[index]!;
    await createAll(client, ...build.placeholderSetup(), ...[...NAMESPACES, 'no-quota'].map(build.namespace));

    const runtimeClasses = new Map<string, V1RuntimeClass>();
    for (const [index, name] of generate.RUNTIME_NAMES.entries()) {
      const draft = { metadata: { name }, handler: name, ...sample(generate.runtimeClasses(name), index) };
      runtimeClasses.set(name, frozen(await client.create(kinds.RUNTIME_CLASSES, draft)));
    }
    const priorityClasses = new Map<string, V1PriorityClass>();
    for (const [index, name] of generate.PRIORITY_NAMES.entries()) {
      const draft = { metadata: { name }, globalDefault: name === 'usual', ...sample(generate.priorityClasses, index) };
      priorityClasses.set(name, frozen(await client.create(kinds.PRIORITY_CLASSES, draft)));
    }
    for (const [index, namespace] of NAMESPACES.entries()) {
      const limits = [{ type: 'Container', ...sample(generate.limitRangeItems, index) }];
      const draft = { metadata: { namespace, name: 'limits' }, spec: { limits } };
      const limitRanges = index === 0 ? [] : [frozen(await client.create<V1LimitRange>(kinds.LIMIT_RANGES, draft))];
      defaults.set(namespace, { limitRanges, runtimeClasses, priorityClasses });
    }

    const hard = Object.fromEntries(COUNTED.map((resource) => [`requests.${resource}`, '0']));
    const metadata = { namespace: 'no-quota', name: 'nothing' };
    await client.create(QUOTAS, { metadata, spec: { hard } });
    await client.merge(QUOTAS, metadata, { status: { hard, used: hard } }, { subresource: 'status' });
    await waitFor('admission to see them', async () => (await countedByServer(pod({}, { cpu: '1', memory: '1' }))).cpu);
  });
  afterAll(() => cluster?.stop());

  /** Runs `check` on generated pods, each with what the server makes of it. Those that it refuses are passed over. */
  const forRealPods = (check: (order: V1PodSpec, real: V1PodSpec, given: PodDefaults) => Promise<void>) =>
    fc.assert(
      fc.asyncProperty(pods, fc.constantFrom(...NAMESPACES), async (spec, namespace) => {
        const given = defaults.get(namespace)!;
        const order = () => frozen(asCreated(spec, given, generate.JOB_LABELS));
        const real = await createdPod(namespace, spec).catch((error: Error) => error.message);
        if (typeof real !== 'string') return check(order(), real, given);
        if (real.includes('conflict')) expect(order).toThrow(/RuntimeClass "\w+" conflicts with the nodeSelector/);
        else fc.pre(false);
      }),
      { ...seeded, maxSkipsPerRun: 1 },
    );

  it('orders the pod that the server would create, in a template that the server takes', () =>
    forRealPods(async (order, real, given) => {
      const stored = await storedTemplate(order);
      expect(fitOf(stored)).toEqual(fitOf(order));
      expect(effectiveRequests(stored)).toEqual(effectiveRequests(real));
      expect(constraintsOf(stored)).toEqual(constraintsOf(real));
      // A template's reader knows nothing of defaults, so these must be spelled out.
      const spelled = (spec: V1PodSpec) => ({
        priority: [spec.priorityClassName, spec.priority, spec.preemptionPolicy],
        placement: [spec.nodeSelector ?? {}, spec.overhead ?? {}],
        containers: [...(spec.initContainers ?? []), ...spec.containers].map(({ resources, ports }) => [
          resources?.requests ?? {},
          ports,
        ]),
      });
      expect(spelled(stored)).toEqual(spelled(real));
      expect(asCreated(order, given, generate.JOB_LABELS)).toEqual(order);
    }));

  it('adds up requests as Kubernetes does', () =>
    forRealPods(async (order, real) => {
      // A quota on cpu and memory wants every container to name both.
      const named = structuredClone({ ...real, affinity: undefined, topologySpreadConstraints: undefined });
      for (const { resources } of [...(named.initContainers ?? []), ...named.containers])
        resources!.requests = { cpu: '0', memory: '0', ...resources!.requests };
      const ours = Object.entries(effectiveRequests(order)).filter(([, amount]) => amount > 0);
      expect(Object.fromEntries(ours)).toEqual(await countedByServer(named));
    }));

  it('makes placeholders that pass the restricted level, take the same room and fit the same nodes', () =>
    forRealPods(async (order, real) => {
      const { spec, labels } = standIn(order);
      expect(standIn(schedulingSpec(order))).toEqual({ spec, labels });
      expect(JSON.stringify(spec)).not.toMatch(/private|"train/);
      const placeholder = await createdPod(build.PLACEHOLDER_NAMESPACE, spec, labels);
      expect(effectiveRequests(placeholder)).toEqual(effectiveRequests(real));
      expect(placeholder).toMatchObject({
        priority: -5,
        preemptionPolicy: 'Never',
        automountServiceAccountToken: false,
      });
      for (const node of fc.sample(generate.nodes, { seed, numRuns: 30 }))
        expect(matchesNode(placeholder, node)).toBe(matchesNode(real, node));
    }));

  it('takes the largest of unlike pods, and a pod with parts left out, as templates', () =>
    fc.assert(
      fc.asyncProperty(pods, pods, async (...specs) => {
        const orders = specs.map((spec) => asCreated(spec, NO_DEFAULTS, generate.JOB_LABELS));
        const mounted = structuredClone(orders[0]!);
        mounted.containers[0]!.volumeMounts = mounted.volumes?.map(({ name }) => ({ name, mountPath: `/${name}` }));
        const rest = await storedTemplate(omitted(frozen(mounted), { resources: [build.GPU], volumes: true }));
        const { [build.GPU]: _gpus, ...others } = effectiveRequests(mounted);
        expect([effectiveRequests(rest), rest.volumes]).toEqual([others, undefined]);
        const one = largestOrNothing(orders);
        if (one) expect(fitOf(await storedTemplate(one))).toEqual(fitOf(one));
      }),
      { ...seeded, numRuns: 100 },
    ));
});

function largestOrNothing(specs: V1PodSpec[]) {
  try {
    return largest(specs);
  } catch (error) {
    expect(String(error)).toMatch(/one selects nodes with|no node can match/);
    return undefined;
  }
}

describe('the pod as created', () => {
  const limitRange = (cpu: string) => ({ spec: { limits: [{ type: 'Container', defaultRequest: { cpu } }] } });

  it('leaves a plain pod as it is', () => {
    const { spec } = build.podSet().template;
    expect(asCreated(spec!, NO_DEFAULTS)).toStrictEqual(spec);
  });

  it('has room for the largest default when LimitRanges disagree', () => {
    const limitRanges = ['2', '8', '2500m'].map(limitRange);
    expect(effectiveRequests(asCreated(pod({}, {}), { ...NO_DEFAULTS, limitRanges }))).toEqual({ cpu: 8 });
  });

  it('is the same for scheduling when trimmed, and then holds nothing private', () => {
    const given = { ...NO_DEFAULTS, limitRanges: [limitRange('2')] };
    const property = fc.property(pods, (spec) => {
      const trimmed = schedulingSpec(spec);
      expect(JSON.stringify(trimmed)).not.toContain('private');
      expect(fitOf(asCreated(trimmed, given))).toEqual(fitOf(asCreated(spec, given)));
      expect(effectiveRequests(trimmed)).toEqual(effectiveRequests(spec));
      expect(claimsOf(trimmed)).toEqual(claimsOf(spec));
    });
    fc.assert(property, seeded);
  });

  it('does not compute an absurd quantity digit by digit', () => {
    expect(effectiveRequests(pod({}, { cpu: '1e-999999999', memory: '1e999999999' }))).toEqual({
      cpu: 0.001,
      memory: 1e37,
    });
  });
});

describe('the fit of a pod', () => {
  const [a, b] = [{ key: 'a', operator: 'Exists' }, { key: 'b' }];
  const limited = (cpu: string) => ({ name: 'main', resources: { requests: { cpu: '1' }, limits: { cpu } } });
  const init = (cpu: string, restartPolicy?: string) => ({
    name: 'init',
    resources: { requests: { cpu } },
    restartPolicy,
  });

  it.each<[string, V1PodSpec, V1PodSpec]>([
    ['the spelling of a quantity', pod({}, { cpu: '1000m', memory: '0' }), pod()],
    ['a limit beside a request', pod({ containers: [limited('2')] }), pod({ containers: [limited('4')] })],
    ['the order of tolerations', pod({ tolerations: [a, b] }), pod({ tolerations: [b, a] })],
    ['a volume that works anywhere', pod({ volumes: [{ name: 'scratch', emptyDir: {} }] }), pod()],
  ])('does not depend on %s', (_, one, other) => expect(digest(fitOf(one))).toBe(digest(fitOf(other))));

  it.each<[string, V1PodSpec, V1PodSpec]>([
    ['being a sidecar', pod({ initContainers: [init('2')] }), pod({ initContainers: [init('2', 'Always')] })],
    ['the pod’s own requests', pod({ resources: { requests: { cpu: '30' } } }), pod()],
    ['a toleration', pod({ tolerations: [a] }), pod({ tolerations: [b] })],
    ['node affinity', pod({ affinity: { nodeAffinity: required(inZones('a')) } }), pod()],
    ['a claimed volume', pod({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }] }), pod()],
    ['a claimed device', pod({ resourceClaims: [{ name: 'gpu', resourceClaimTemplateName: 'gpu' }] }), pod()],
  ])('depends on %s', (_, one, other) => expect(digest(fitOf(one))).not.toBe(digest(fitOf(other))));

  it.each<[string, Partial<V1PodSpec>, boolean]>([
    ['its taint is tolerated', {}, true],
    ['its taint is not tolerated', { tolerations: [{ key: 'gpu', value: 'h100' }] }, false],
    ['the toleration is of another effect', { tolerations: [{ operator: 'Exists', effect: 'NoExecute' }] }, false],
    ['it lacks a selected label', { nodeSelector: { pool: 'a' } }, false],
    ['it is in a required zone', { affinity: { nodeAffinity: required(inZones('a', 'b')) } }, true],
    ['it is in another zone', { affinity: { nodeAffinity: required(inZones('b')) } }, false],
    ['the only term is empty', { affinity: { nodeAffinity: required({ nodeSelectorTerms: [{}] }) } }, false],
  ])('allows a node or not, when %s', (_, more, allowed) => {
    const taints = [
      { key: 'gpu', value: 'a100', effect: 'NoSchedule' },
      { key: 'busy', effect: 'PreferNoSchedule' },
    ];
    const spec = pod({ tolerations: [{ key: 'gpu', operator: 'Exists' }], ...more });
    expect(matchesNode(spec, { name: 'one', labels: { zone: 'a' }, taints })).toBe(allowed);
  });
});

describe('the largest of several pods', () => {
  it('has the most of each resource, and allows exactly the nodes that all of them do', () => {
    const someNodes = fc.array(generate.nodes, { minLength: 30, maxLength: 30 });
    const property = fc.property(fc.array(pods, { minLength: 1, maxLength: 3 }), someNodes, (specs, nodes) => {
      const one = largestOrNothing(specs);
      for (const node of nodes)
        expect(one !== undefined && matchesNode(one, node)).toBe(specs.every((spec) => matchesNode(spec, node)));
      if (!one) return;
      for (const resource of COUNTED) {
        const amountIn = (spec: V1PodSpec) => effectiveRequests(spec)[resource] ?? 0;
        expect(amountIn(one)).toBe(Math.max(...specs.map(amountIn)));
      }
      expect(fitOf(largest(specs.map(schedulingSpec)))).toEqual(fitOf(one));
    });
    fc.assert(property, seeded);
  });

  it('names the selectors that contradict each other', () => {
    const specs = ['a', 'b'].map((pool) => pod({ nodeSelector: { pool } }));
    expect(() => largest(specs)).toThrow('one selects nodes with pool=a, and another pool=b');
  });
});

describe('a placeholder', () => {
  const ORDER = { 'kueue-usher.dev/order': 'o1' };
  const term = (matchLabels: Record<string, string>, more = {}) => ({
    topologyKey: HOST,
    labelSelector: { matchLabels },
    ...more,
  });
  const apart = (...given: Parameters<typeof term>) => ({ affinity: { podAntiAffinity: required([term(...given)]) } });
  const together = (...given: Parameters<typeof term>) => ({ affinity: { podAffinity: required([term(...given)]) } });
  const spread = (labels: Record<string, string>, whenUnsatisfiable = 'DoNotSchedule') => ({
    topologySpreadConstraints: [{ ...term(labels), maxSkew: 1, whenUnsatisfiable }],
  });

  it.each<[string, Partial<V1PodSpec>]>([
    ['nodeName', { nodeName: 'one' }],
    ['schedulerName', { schedulerName: 'volcano' }],
    ['the gcePersistentDisk volume "data"', { volumes: [{ name: 'data', gcePersistentDisk: { pdName: 'data' } }] }],
    ['affinity.podAffinity', together({ app: 'cache' })],
    ['affinity.podAntiAffinity', apart({ app: 'cache' })],
    ['affinity.podAntiAffinity', apart({ app: 'train' }, { namespaces: ['other'] })],
    ['affinity.podAntiAffinity', apart({ app: 'train' }, { mismatchLabelKeys: [JOB_NAME] })],
    ['affinity.podAntiAffinity', apart({}, { matchLabelKeys: ['batch.kubernetes.io/job-completion-index'] })],
    ['topologySpreadConstraints', spread({ app: 'cache' })],
  ])('cannot stand for %s: %j', (field, more) => {
    expect(() => standIn(pod(more), { namespace: 'team' })).toThrow(`cannot stand for ${field} of pod set "main"`);
  });

  it.each<[Partial<V1PodSpec>, Partial<V1PodSpec>]>([
    [apart({ app: 'train' }), apart(ORDER)],
    [apart({ [JOB_NAME]: 'train' }, { namespaceSelector: {} }), apart(ORDER)],
    [apart({ app: 'train' }, { namespaces: ['team'] }), apart(ORDER)],
    [together({ app: 'train' }, { matchLabelKeys: [JOB_NAME] }), together(ORDER)],
    [together({ app: 'train' }), together(ORDER)],
    [{ ...together({ app: 'train' }), nodeSelector: { [HOST]: 'one' } }, { nodeSelector: { [HOST]: 'one' } }],
    [spread({ app: 'train' }), spread(ORDER)],
    [
      spread({}),
      { topologySpreadConstraints: [{ topologyKey: HOST, maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }] },
    ],
    [spread({ app: 'cache' }, 'ScheduleAnyway'), {}],
    [{ hostNetwork: true, schedulingGates: [{ name: 'gate' }] }, {}],
  ])('stands for %j', (more, carried) => {
    const plain = standIn(pod());
    expect(standIn(pod(more), { namespace: 'team' })).toEqual({ spec: { ...plain.spec, ...carried }, labels: ORDER });
  });

  it('has its pod set’s label, by which a rule tells the pod sets apart', () => {
    const podSets = ['leader', 'workers'].map((name) => ({
      name,
      template: { metadata: { labels: { role: name } }, spec: pod(apart({ role: 'workers' })) },
    }));
    const [leader, workers] = [0, 1].map((index) => placeholderSpec(podSets, index, OPTIONS));
    expect([leader!.labels, workers!.labels]).toEqual(
      ['0', '1'].map((index) => ({ ...ORDER, 'kueue-usher.dev/pod-set': index })),
    );
    const matchExpressions = [{ key: 'kueue-usher.dev/pod-set', operator: 'In', values: ['1'] }];
    expect(leader!.spec.affinity?.podAntiAffinity).toEqual(
      required([{ topologyKey: HOST, labelSelector: { matchLabels: ORDER, matchExpressions } }]),
    );
  });

  it('goes only where both the pod and its volumes can', () => {
    const spec = pod({ affinity: { nodeAffinity: required(inZones('a', 'b')) } });
    const placeholder = standIn(spec, { reaches: [inZones('b', 'c')] }).spec;
    expect(['a', 'b', 'c'].filter((zone) => matchesNode(placeholder, { name: 'one', labels: { zone } }))).toEqual([
      'b',
    ]);
    expect(() => standIn(spec, { reaches: [inZones('c')] })).toThrow('can reach all its PersistentVolumes');
  });
});
