/** What a worker makes of its watches of placeholders, nodes and Workloads, with a simulated clock. */
import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { stampAnnotation } from '../../src/kueue/stamp.ts';
import { compete } from '../../src/providers/placeholders/competition.ts';
import { orderIdOf } from '../../src/providers/placeholders/gang.ts';
import { Store } from '../../src/store/store.ts';
import * as build from '../../tools/sandbox/builders.ts';

vi.mock(import('../../src/providers/placeholders/competition.ts'), { spy: true });
beforeEach(() => void vi.useFakeTimers({ now: Date.parse('2030-01-01T01:00:00Z') }));
afterEach(() => void vi.useRealTimers());

const seeded = { seed: Number(process.env.USHER_TEST_SEED ?? 20), numRuns: 60 };
const CONTROLLER = 'example.com/usher';
const LONG_AGO = '2030-01-01T00:00:00Z';
let revision = 0;
const metadataOf = (name: string, namespace?: string) => ({
  name,
  namespace,
  uid: name,
  resourceVersion: `${++revision}`,
  creationTimestamp: LONG_AGO,
});

interface Job {
  name: string;
  pool: string;
  count: number;
  gpus: number;
  priority: number;
}

/** The objects of a cluster, and the workers that watch them. */
class Cluster {
  readonly objects = { nodes: new Map(), workloads: new Map(), pods: new Map(), followedpods: new Map() };
  readonly #stores: Store[] = [];

  /** One that joins later lists the objects, in another order than they were made. */
  worker() {
    const store = new Store({ controllerName: CONTROLLER, lifecycle: 'kueue' }, Date.now);
    this.#stores.push(store);
    for (const [kind, objects] of Object.entries(this.objects).toReversed())
      for (const [key, object] of [...objects].toReversed()) this.#tell(store, kind, key, object);
    return (name: string) => store.provider('Placeholders').ordersOf(`default/${name}`)[0];
  }

  set(kind: keyof Cluster['objects'], key: string, object?: object) {
    if (object) this.objects[kind].set(key, object);
    else this.objects[kind].delete(key);
    for (const store of this.#stores) this.#tell(store, kind, key, object);
  }

  node(name: string, pool: string, gpus = 8, isReady = true) {
    const conditions = [{ type: 'Ready', status: isReady ? 'True' : 'False' }];
    const allocatable = { pods: '110', [build.GPU]: `${gpus}` };
    this.set('nodes', name, {
      metadata: { ...metadataOf(name), labels: { pool } },
      status: { conditions, allocatable },
    });
  }

  workload({ name, count, priority }: Job, state = 'Pending', types = ['QuotaReserved']) {
    const conditions = types.map((type) => ({
      type,
      status: 'True',
      reason: '',
      message: '',
      lastTransitionTime: LONG_AGO,
    }));
    const admissionChecks = [{ name: 'check', state, lastTransitionTime: LONG_AGO }];
    const spec = { priority, podSets: [build.podSet('main', count)] };
    this.set('workloads', `default/${name}`, {
      metadata: metadataOf(name, 'default'),
      spec,
      status: { conditions, admissionChecks },
    });
  }

  /** Gives its key. */
  placeholder({ name: workload, pool, count, gpus }: Job, index: number, nodeName?: string, more = {}) {
    const stamp = {
      workload,
      workloadUid: workload,
      check: 'check',
      evictions: 0,
      assignment: '',
      attempt: 1,
      step: 1,
      podSets: ['main'],
    };
    const name = `${orderIdOf(stamp)}-0-${index}`;
    const annotations = stampAnnotation(stamp, CONTROLLER, name, {
      namespace: 'default',
      counts: [count],
      preempts: true,
      outranks: true,
    });
    const metadata = { ...metadataOf(name), labels: { 'kueue-usher.dev/order': orderIdOf(stamp) }, annotations };
    const containers = [{ name: 'pause', resources: { requests: { [build.GPU]: `${gpus}` } } }];
    const status = nodeName
      ? { startTime: LONG_AGO, ...more }
      : { conditions: [{ type: 'PodScheduled', status: 'False', message: 'no room' }] };
    const key = `${build.PLACEHOLDER_NAMESPACE}/${name}`;
    this.set('pods', key, { metadata, spec: { nodeName, nodeSelector: { pool }, containers }, status });
    return key;
  }

  submit(job: Job) {
    this.workload(job);
    for (let index = 0; index < job.count; index++) this.placeholder(job, index);
    return job;
  }

  #tell(store: Store, kind: string, key: string, object?: object) {
    if (kind === 'workloads') return store.setWorkload(key, object as never);
    const { feeds, auxiliaryFeeds } = store.provider('Placeholders');
    const feed = [...feeds, ...auxiliaryFeeds!].find(({ name, resource }) => (name ?? resource.plural) === kind);
    feed!.set(key, object as never);
  }
}

describe('a worker whose watch of Workloads is behind its watch of pods', () => {
  it.for([
    { was: 'evicted and still admitted', state: 'Pending', types: ['QuotaReserved', 'Admitted', 'Evicted'] },
    { was: 'without quota', state: 'Pending', types: [] },
    { was: 'Ready', state: 'Ready', types: ['QuotaReserved'] },
  ])('shows a job that waits no order from when it was $was', ({ state, types }) => {
    const cluster = new Cluster();
    const behind = cluster.worker();
    const job = { name: 'job', pool: 'a', count: 2, gpus: 8, priority: 0 };
    cluster.workload(job, state, types);
    cluster.placeholder(job, 0);
    behind('job');
    vi.advanceTimersByTime(100);

    cluster.workload(job);
    expect(behind('job')).toMatchObject({ answer: { kind: 'waiting', placedShare: 0 }, upkeep: { grows: true } });
  });
});

describe('a fresh worker', () => {
  const pools = fc.constantFrom('a', 'b');
  const jobs = fc.record({
    pool: pools,
    count: fc.integer({ min: 1, max: 3 }),
    gpus: fc.constantFrom(1, 4, 8),
    priority: fc.nat(2),
  });
  const nodes = fc.record({ pool: pools, gpus: fc.constantFrom(4, 8) });
  const moves = fc.record({
    kind: fc.constantFrom('bind', 'bind', 'bind', 'remake', 'fail', 'mend', 'ready', 'drop'),
    job: fc.nat(),
    pod: fc.nat(),
    node: fc.nat(),
    pause: fc.constantFrom(0, 5, 100, 2_000),
  });
  const some = <T>(items: fc.Arbitrary<T>, maxLength: number) =>
    fc.array(items, { minLength: 2, maxLength, size: 'max' });

  /** `isDeaf` keeps Workloads' changes from the old worker's gangs. */
  const agreement = (isDeaf = false) =>
    fc.property(some(jobs, 6), some(nodes, 5), some(moves, 40), (givenJobs, givenNodes, story) => {
      vi.clearAllTimers();
      const cluster = new Cluster();
      const old = cluster.worker();
      for (const [index, { pool, gpus }] of givenNodes.entries()) cluster.node(`n${index}`, pool, gpus);
      const all = givenJobs.map((job, index) => cluster.submit({ ...job, name: `j${index}` }));
      for (const { name } of all) old(name);
      for (const move of story) {
        const [job, at] = [all[move.job % all.length]!, move.node % givenNodes.length];
        const [node, { pool, gpus }, index] = [`n${at}`, givenNodes[at]!, move.pod % job.count];
        const there = [...cluster.objects.pods.values()].filter(({ spec }) => spec.nodeName === node);
        const taken = there.reduce(
          (sum, { spec }) => sum + Number(spec.containers[0].resources.requests[build.GPU]),
          0,
        );
        const remake = () => cluster.set('pods', cluster.placeholder(job, index));
        if (move.kind === 'bind' && pool === job.pool && taken + job.gpus <= gpus)
          cluster.placeholder(job, index, (remake(), node));
        if (move.kind === 'remake') cluster.placeholder(job, index, void remake());
        if (move.kind === 'fail' || move.kind === 'mend') cluster.node(node, pool, gpus, move.kind === 'mend');
        if (move.kind === 'ready') cluster.workload(job, 'Ready');
        if (move.kind === 'drop' && isDeaf) cluster.objects.workloads.delete(`default/${job.name}`);
        else if (move.kind === 'drop') cluster.set('workloads', `default/${job.name}`);
        vi.advanceTimersByTime(move.pause);
      }
      const fresh = cluster.worker();
      vi.advanceTimersByTime(30_000);
      const decisionOf = (order: ReturnType<typeof old>) => [
        order?.answer,
        Boolean(order?.repair),
        Boolean(order?.upkeep),
      ];
      for (const { name } of all) expect(decisionOf(fresh(name))).toEqual(decisionOf(old(name)));
    });

  it('decides as one that has run all along', () => fc.assert(agreement(), seeded));
  it('differs from one that has missed a change', () =>
    expect(fc.check(agreement(true), { ...seeded, endOnFailure: true }).failed).toBe(true));
});

describe('one placeholder’s change', () => {
  /** How often the rules then read a gang's placeholders. */
  function readsWith(own: number, others: number, otherPool = 'b') {
    vi.clearAllTimers();
    const cluster = new Cluster();
    cluster.worker();
    for (const pool of ['a', 'b']) for (let index = 0; index < 8; index++) cluster.node(`${pool}${index}`, pool);
    const submit = (count: number, pool: string, stem: string) =>
      Array.from({ length: count }, (_, index) =>
        cluster.submit({ name: stem + index, pool, count: 2 + (index % 3), gpus: 2 ** (index % 4), priority: -index }),
      );
    const [first] = submit(own, 'a', 'own');
    submit(others, otherPool, 'other');
    vi.advanceTimersByTime(120_000);

    const spy = vi.mocked(compete);
    spy.mockClear();
    cluster.placeholder(first!, 0, 'a0');
    vi.advanceTimersByTime(5_000);
    let reads = 0;
    const counting = <T extends object>(target: T) =>
      new Proxy(target, { get: (...read) => (reads++, Reflect.get(...read)) });
    for (const [pool] of [...spy.mock.calls])
      compete({ ...pool, gangs: pool.gangs.map((gang) => ({ ...gang, members: gang.members.map(counting) })) });
    return reads;
  }

  it('costs the same however many gangs wait in other pools, which it would not if they were one pool', () => {
    const alone = readsWith(20, 0);
    expect(readsWith(20, 200)).toBe(alone);
    expect(readsWith(20, 200, 'a')).toBeGreaterThan(2 * alone);
  });

  it('costs at most in proportion to the gangs in its own', () => {
    expect(readsWith(400, 0)).toBeLessThanOrEqual(10.5 * readsWith(40, 0));
  });
});

describe('a placeholder that is lost', () => {
  const preempted = { conditions: [{ type: 'DisruptionTarget', status: 'True', reason: 'PreemptionByScheduler' }] };

  it.each([
    ['is no fault if it gave way', preempted, true],
    ['counts towards the brake if something deleted it', {}, false],
  ])('%s', (_, status, isBlameless) => {
    const cluster = new Cluster();
    const orderOf = cluster.worker();
    cluster.node('n0', 'a');
    const job = cluster.submit({ name: 'job', pool: 'a', count: 2, gpus: 8, priority: 0 });
    cluster.set('pods', cluster.placeholder(job, 0, 'n0', status));
    vi.advanceTimersByTime(2_000);
    expect(orderOf('job')).toMatchObject({ upkeep: { isBlameless }, answer: { kind: 'waiting', causes: undefined } });
  });
});

it('a job that keeps making pods that get no node holds an unlike job up only for a while', () => {
  const cluster = new Cluster();
  const orderOf = cluster.worker();
  const [greedy, next] = [4, 8].map((gpus, index) => {
    const job = cluster.submit({ name: `j${index}`, pool: 'a', count: 1, gpus, priority: 0 });
    cluster.node(`n${index}`, 'a');
    cluster.placeholder(job, 0, `n${index}`);
    return job.name;
  });
  const workload = structuredClone(cluster.objects.workloads.get(`default/${greedy}`));
  const labels = { 'kueue-usher.dev/follow': `${greedy}.0.0` };
  workload.metadata = metadataOf(greedy!, 'default');
  workload.status.conditions.push({ ...workload.status.conditions[0], type: 'Admitted' });
  Object.assign(workload.status.admissionChecks[0], { state: 'Ready', podSetUpdates: [{ name: 'main', labels }] });
  cluster.set('workloads', `default/${greedy}`, workload);

  const awaited = Array.from({ length: 60 }, () => {
    const metadata = { ...metadataOf('pod', 'default'), labels, creationTimestamp: new Date().toISOString() };
    cluster.set('followedpods', 'default/pod', { metadata, spec: { containers: [] } });
    vi.advanceTimersByTime(5_000);
    return orderOf(next!)?.answer.waitsFor;
  });
  expect([awaited[0], ...new Set(awaited.slice(24))]).toEqual([`default/${greedy}`, undefined]);
});
