/** Jobs that share a plan: they order in turn, learn from each other's failures, and show in the plan's status. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { conditionOf } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { build, createAll, finish, preempt, release, setActive } from '../../tools/sandbox/index.ts';
import { kubectl, usher } from '../support/commands.ts';
import { ownScene, proxiedScene } from '../support/proxied.ts';
import { auditedCalls, isWrite } from '../support/record.ts';
import type { Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const { GPU, podSet } = build;
const world = useWorld();
const steps = [{ config: 'reserved' }, { config: 'queued' }];
const IN_LINE = /waiting for a turn/;

async function joinLine(job: Scene, priority?: number) {
  await job.arrive({ priority });
  await job.checkSays(IN_LINE);
  return job;
}

async function provision(job: Scene) {
  await job.answer('Provisioned');
  await job.checkIs('Ready');
}

async function explain({ ref }: Scene) {
  const { stdout } = await usher([
    'explain',
    ref.name,
    '-n',
    ref.namespace,
    '--kubeconfig',
    world.cluster.kubeconfig,
    '-o',
    'json',
  ]);
  return JSON.parse(stdout);
}

/** Its row of `kubectl get provisioningplans`, by heading. */
async function rowOf(s: Scene) {
  const [head, row] = (await kubectl(world.cluster, ['get', 'provisioningplans', s.check])).split('\n');
  const headings = [...head!.matchAll(/\S+( \S+)*/g)];
  return Object.fromEntries(
    headings.map((heading, at) => [heading[0], row!.slice(heading.index, headings[at + 1]?.index).trim()]),
  );
}

/** The most orders that were ever open at once. One etcd numbers every change, so its revisions give their order. */
function mostOpen(s: Scene) {
  const changes = [
    ...world.requests
      .history(s.namespace)
      .map(({ object: { metadata }, deleted }) => ({ metadata, name: metadata.name, gone: deleted })),
    ...world.workloads
      .history(s.namespace)
      .flatMap(({ object: { metadata, status } }) =>
        status?.admissionChecks?.[0]?.state === 'Ready'
          ? { metadata, name: s.about(metadata.name).requestName(), gone: true }
          : [],
      ),
  ].sort((a, b) => Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion));
  const open = new Set<string>();
  return Math.max(...changes.map(({ name, gone }) => (gone ? (open.delete(name), open.size) : open.add(name).size)));
}

describe.concurrent('in turn', () => {
  test('the next turn goes to the highest priority, then the oldest reservation, in any namespace', async ({
    expect,
  }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.add(build.namespace(`${s.namespace}-b`));
    const request = await s.start();
    // Made first and named first, so that only its reservation puts it last.
    const newer = s.about('a-newer');
    await newer.submit();
    const older = await joinLine(s.about('z-older'));
    await older.past(older.condition('QuotaReserved')!.lastTransitionTime, 1_000);
    await newer.reserve();
    await newer.checkSays(IN_LINE);
    const urgent = await joinLine(s.about('urgent', `${s.namespace}-b`), 1000);
    await s.settle();
    expect(
      s.requests.map(({ metadata }) => metadata.uid),
      'an open order is not taken away',
    ).toEqual([request.metadata.uid]);

    const line = [s, urgent, older, newer];
    for (const [index, job] of line.entries()) {
      await job.request();
      expect(line.filter(({ classes }) => classes.length > 0)).toHaveLength(index + 1);
      await provision(job);
    }
  });

  test('explain gives the place in line, and moving up writes nothing', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.start();
    const [next, last] = [await joinLine(s.about('next'), 10), await joinLine(s.about('last'))];
    expect(await explain(last)).toMatchObject({ state: 'provisioning.inLine', checks: [{ plan: { placeInLine: 2 } }] });
    const { resourceVersion } = last.workload.metadata;
    await provision(s);
    await next.request();
    expect(await explain(last)).toMatchObject({ checks: [{ plan: { placeInLine: 1 } }] });
    expect([last.workload.metadata.resourceVersion, s.templates.length]).toEqual([resourceVersion, 2]);
  });

  test('a fallback keeps its turn, and waiting uses up no deadline', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.start();
    const urgent = await joinLine(s.about('urgent'), 1000);
    await s.answer('Failed');
    await s.atStep('queued');
    await s.editPlan({ steps: [{ config: `${s.check}-reserved`, timeout: '3s' }, { config: `${s.check}-queued` }] });
    await s.past(urgent.condition('QuotaReserved')!.lastTransitionTime, 5_000);
    expect([urgent.classes, urgent.status()?.message]).toEqual([[], expect.stringMatching(IN_LINE)]);

    await provision(s);
    await urgent.atStep('queued');
    const [first, second] = s.created.slice(2).map(({ metadata }) => Date.parse(metadata.creationTimestamp));
    expect([urgent.classes, mostOpen(s)]).toEqual([['reserved', 'queued'], 1]);
    expect(second! - first!).toBeGreaterThanOrEqual(2_000);
  });

  test('a job whose step fails while a config is away keeps its turn', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.start();
    const urgent = await joinLine(s.about('urgent'), 1000);
    const name = `${s.check}-queued`;
    await s.client.delete(kinds.CONFIGS, { name });
    await urgent.checkSays(/not active/);
    await s.answer('Failed');
    await s.past(new Date().toISOString(), 3_000);
    await createAll(s.client, build.config(name, { provisioningClassName: 'queued' }));
    await s.atStep('queued');
    await urgent.checkSays(IN_LINE);
    expect(urgent.classes).toEqual([]);
  });

  test.for([
    ['is evicted', (s) => preempt(s.client, s.ref)],
    ['finishes', (s) => finish(s.client, s.ref)],
    ['is deactivated', (s) => setActive(s.client, s.ref, false)],
    ['is deleted', (s) => s.client.delete(kinds.WORKLOADS, s.ref)],
    ['fails its last step', (s) => s.answer('Failed')],
  ] as [string, (s: Scene) => Promise<unknown>][])(
    'a job that %s passes its turn on, once its order is gone',
    async ([, end], { expect }) => {
      const s = await world.scene({ plan: { steps: [steps[0]!], maxInFlight: 1 } });
      await s.start();
      const next = await joinLine(s.about('next'));
      await end(s);
      await next.request();
      expect(mostOpen(s)).toBe(1);
    },
  );

  test('a job that leaves the line holds nobody up', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.start();
    const [leaver, next] = [await joinLine(s.about('leaver'), 10), await joinLine(s.about('next'))];
    await release(s.client, leaver.ref);
    await provision(s);
    await next.request();
    expect(leaver.classes).toEqual([]);
  });

  test('a cap that is set, raised or removed ends no order, and takes effect', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    const jobs = s.several(4);
    for (const job of jobs.slice(0, 2)) await job.start();
    await s.editPlan({ maxInFlight: 1 });
    await s.settle();
    await joinLine(jobs[2]!, 10);
    await joinLine(jobs[3]!);
    await s.editPlan({ maxInFlight: 3 });
    await jobs[2]!.request();
    await s.settle();
    expect([s.requests.length, s.created.length]).toEqual([3, 3]);
    await s.editPlan({ maxInFlight: null });
    await jobs[3]!.request();
  });

  test('the cap holds on three workers without NATS, while they are killed', async ({ expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished, { plan: { steps, maxInFlight: 2 } });
    const workers = await Promise.all([start(), start(), start()]);
    const jobs = s.several(8);
    await Promise.all(jobs.map((job) => job.arrive()));
    await s.until('two orders', () => s.requests.length >= 2);
    expect((await s.planStatus())?.turns, 'claimed where tenants cannot write').toHaveLength(2);
    for (const index of jobs.keys()) {
      const request = await s.until('the next order', () => s.created[index]);
      await s.answer('Provisioned', {}, request.metadata.name);
      if (index === 1 || index === 4) await workers.pop()!.kill();
    }
    for (const job of jobs) await job.checkIs('Ready');
    expect([mostOpen(s), s.created.length]).toEqual([2, jobs.length]);
  });
});

describe.concurrent('no job costs another its turn', () => {
  const holders = async (s: Scene) => (await s.planStatus())?.turns?.map(({ workload }) => workload.split('/')[1]);
  const withFinalizer = (s: Scene, { metadata }: kinds.KubeObject) =>
    s.client.merge(REQUESTS, metadata, { metadata: { finalizers: ['example.com/never'] } });

  test('a job in line is told of a holder in its own namespace, and of no other', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
    await s.add(build.namespace(`${s.namespace}-b`));
    await s.start();
    const [neighbour, stranger] = [await joinLine(s.about('next')), await joinLine(s.about('far', `${s.namespace}-b`))];
    const message = `waiting for a turn: ProvisioningPlan "${s.check}" has maxInFlight 1`;
    expect([neighbour.status()?.message, stranger.status()?.message]).toEqual([
      `${message}; Workload "train" held one when this job joined the line`,
      message,
    ]);
  });

  test('a job that extends its step by a year loses its turn to one that waits, and orders again later', async ({
    expect,
  }) => {
    const s = await world.scene({ plan: { steps: [{ ...steps[0]!, timeout: '1h' }], maxInFlight: 1 } });
    const first = await s.start({ priority: 1000 });
    const { kubeconfig } = world.cluster;
    const extension = await usher(['extend', 'train', '8760h', '-n', s.namespace, '--kubeconfig', kubeconfig]);
    expect(extension.code).toBe(0);
    const next = await joinLine(s.about('next'));
    // In place of waiting for two hours.
    await s.editPlan({ steps: [{ config: `${s.check}-reserved`, timeout: '5s' }] });
    await next.request();
    await provision(next);
    await s.until('its second order', () => s.classes.length === 2);
    expect(s.versions.some(({ status }) => IN_LINE.test(status?.admissionChecks?.[0]?.message ?? ''))).toBe(true);
    expect((await s.request()).metadata.uid).not.toBe(first.metadata.uid);
    expect([mostOpen(s), s.condition('Evicted')?.status]).toEqual([1, undefined]);
  });

  test.for([
    ['is deleted', (s) => s.client.delete(kinds.WORKLOADS, s.ref)],
    ['finishes', (s) => finish(s.client, s.ref)],
    ['is evicted', (s) => preempt(s.client, s.ref)],
    ['deletes the request', (s) => s.client.delete(REQUESTS, { namespace: s.namespace, name: s.requestName() })],
  ] as [string, (s: Scene) => Promise<unknown>][])(
    'a finalizer on a request keeps no turn, once its job %s',
    async ([, end], { expect }) => {
      const s = await world.scene({ plan: { steps, maxInFlight: 1 } });
      await withFinalizer(s, await s.start({ priority: 1000 }));
      const next = await joinLine(s.about('next'));
      await end(s);
      await next.request();
      expect([await holders(s), (await s.request()).metadata.deletionTimestamp]).toEqual([
        ['next'],
        expect.any(String),
      ]);
    },
  );

  test('a copy of an order does not pass the line, whether or not it is served', async ({ expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished, { plan: { steps, maxInFlight: 1 } });
    const worker = await start();
    const request = await s.start();
    const template = await s.templateOf(request);
    const first = await joinLine(s.about('first'), 10);
    const [open, served] = [await joinLine(s.about('open')), await joinLine(s.about('served'))];
    const copyFor = async ({ ref, workload }: Scene) => {
      const copy = <T extends kinds.KubeObject>({ metadata: { name, namespace, labels, annotations }, ...rest }: T) => {
        const metadata = { name, namespace, labels, annotations, creationTimestamp: '2020-01-01T00:00:00Z' };
        const text = JSON.stringify({ ...rest, metadata }).replaceAll(s.workload.metadata.uid, workload.metadata.uid);
        return JSON.parse(text.replaceAll(/\btrain\b/g, ref.name));
      };
      await s.client.create(kinds.TEMPLATES, copy(template));
      return s.client.create(REQUESTS, copy(request));
    };
    await worker.kill();
    await copyFor(open);
    const kept = await copyFor(served);
    await served.answer('Provisioned');
    await open.request();
    await start();
    await s.until('the open copy to go', () => !world.requests.get(s.namespace, open.requestName()));
    await provision(s);
    await first.request();
    expect([await holders(s), open.status()?.state, served.status()?.state]).toEqual([['first'], 'Pending', 'Pending']);

    await s.editPlan({ maxInFlight: 3 });
    await served.checkIs('Ready');
    expect((await served.request()).metadata.uid, 'the copy lacked only a turn').toBe(kept.metadata.uid);
  });

  test('the end of a turn lists no placeholders, on a plan that has none', async ({ expect, onTestFinished }) => {
    const { s, start, proxy } = await proxiedScene(world, onTestFinished, { plan: { steps, maxInFlight: 1 } });
    await start();
    await s.start();
    const next = await joinLine(s.about('next'));
    const before = proxy.calls.length;
    await preempt(s.client, s.ref);
    await next.request();
    const lists = proxy.calls.slice(before).flatMap(({ what }) => (what.startsWith('LIST') ? what : []));
    expect(lists).toContain('LIST provisioningrequests');
    expect(lists).not.toContain('LIST pods');
  });
});

describe.concurrent('learning', () => {
  const cooling = (coolDown: string, more = {}) => ({
    plan: { steps: [{ ...steps[0]!, coolDown, ...more }, steps[1]!] },
  });
  const needing = (count: number, gpus: number, spec = {}) => ({
    podSets: [podSet('main', count, { [GPU]: `${gpus}` }, spec)],
  });
  const cooled = async (s: Scene) => s.until('a cool-down', async () => (await s.planStatus())?.coolDowns?.[0]);
  const firstClassOf = async (job: Scene, ...how: Parameters<Scene['start']>) =>
    (await job.start(...how)).spec.provisioningClassName;

  test('after a failure, only jobs that could fare no better skip the step, and they say so', async ({ expect }) => {
    const s = await world.scene(cooling('1h'));
    await s.add(build.flavor(s.check));
    const flavor = 'default';
    await s.start(needing(4, 2), { flavor });
    await s.answer('Failed', { reason: 'StockOut' });
    expect(await cooled(s)).toMatchObject({ step: 1, reason: 'StockOut' });
    await s.settle();

    const term = { matchExpressions: [{ key: 'zone', operator: 'In', values: ['b'] }] };
    const affinity = {
      nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [term] } },
    };
    const jobs = {
      same: needing(4, 2),
      'more-pods': needing(8, 2),
      'larger-pods': needing(4, 4),
      'fewer-pods': needing(3, 2),
      'smaller-pods': needing(4, 1),
      selector: needing(4, 2, { nodeSelector: { zone: 'b' } }),
      affinity: needing(4, 2, { affinity }),
      toleration: needing(4, 2, { tolerations: [{ key: 'spot', operator: 'Exists' }] }),
      flavor: needing(4, 2),
      parameter: { ...needing(4, 2), annotations: { 'provreq.kueue.x-k8s.io/ValidUntilSeconds': '1' } },
    };
    const skipped: string[] = [];
    for (const [name, job] of Object.entries(jobs)) {
      if ((await firstClassOf(s.about(name), job, { flavor: name === 'flavor' ? s.check : flavor })) === 'queued')
        skipped.push(name);
    }
    expect(skipped).toEqual(['same', 'more-pods', 'larger-pods']);
    await s.about('same').checkSays(/^Step 2 of 2 .*after step 1 was skipped \(.*StockOut/);
    expect((await rowOf(s))['COOLING DOWN']).toMatch(/1|reserved/);
  });

  test('a timeout cools a step too, and one that has no coolDown is never skipped', async ({ expect }) => {
    const [learning, plain] = [
      await world.scene(cooling('1h', { timeout: '1s' })),
      await world.scene({ plan: { steps } }),
    ];
    await Promise.all([learning.arrive(), plain.start()]);
    await plain.answer('Failed');
    expect(await cooled(learning)).toMatchObject({ reason: 'Timeout' });
    await plain.settle();
    expect([await firstClassOf(learning.about('next')), await firstClassOf(plain.about('next'))]).toEqual([
      'queued',
      'reserved',
    ]);
  });

  test.for(['Provisioned', 'Failed'] as const)(
    'when it is over one job tries the step again, and the rest learn from its %s',
    async (answer, { expect }) => {
      const s = await world.scene(cooling('5s'));
      await s.start();
      await s.answer('Failed');
      const { until } = await cooled(s);
      await s.past(until, 1_000);
      const jobs = s.several(3);
      const classes = await Promise.all(jobs.map((job) => firstClassOf(job)));
      expect(classes.toSorted()).toEqual(['queued', 'queued', 'reserved']);

      await jobs[classes.indexOf('reserved')]!.answer(answer);
      const ends = async () => (await s.planStatus())?.coolDowns?.map((each) => each.until > until) ?? [];
      await expect.poll(ends).toEqual(answer === 'Failed' ? [true] : []);
      if (answer === 'Failed') return;
      await s.settle();
      for (const name of ['after', 'later']) expect(await firstClassOf(s.about(name))).toBe('reserved');
    },
  );

  test('the last step is never skipped', async ({ expect }) => {
    const s = await world.scene({ plan: { steps: steps.map((step) => ({ ...step, coolDown: '1h' })) } });
    await s.start();
    await s.answer('Failed');
    await s.atStep('queued');
    await s.answer('Failed');
    await s.untilTrue('Evicted');
    await cooled(s);
    await s.settle();
    expect(await firstClassOf(s.about('next'))).toBe('queued');
  });

  test.for(['PodsReadyTimeout', 'Preempted'])(
    'an eviction for %s cools nothing, when no pod lacked a node',
    async (reason, { expect }) => {
      const s = await world.scene(cooling('1h'));
      await s.run();
      await preempt(s.client, s.ref, { reason });
      await s.swept();
      await s.settle();
      expect([(await s.planStatus())?.coolDowns, await firstClassOf(s.about('next'))]).toEqual([undefined, 'reserved']);
    },
  );

  test('a new worker knows what the last one learned', async ({ expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished, cooling('1h'));
    const worker = await start();
    await s.start();
    await s.answer('Failed');
    await cooled(s);
    await worker.kill();
    await start();
    expect(await firstClassOf(s.about('next'))).toBe('queued');
  });
});

describe.concurrent('a plan’s status', () => {
  const usable = async (s: Scene) => conditionOf({ status: await s.planStatus() }, 'Usable');

  test.for([
    [{ name: 'spot', provider: 'Placeholders' }, 'spot'],
    [{ provider: 'Placeholders' }, 'Placeholders'],
  ] as const)('shows the first step %j as %s', async ([step, shown], { expect }) => {
    const s = await world.scene({ plan: { steps } });
    expect((await rowOf(s))['FIRST STEP']).toBe(`${s.check}-reserved`);
    await s.editPlan({ steps: [step] });
    expect((await rowOf(s))['FIRST STEP']).toBe(shown);
  });

  test('says whether it is usable, and why not', async ({ expect }) => {
    const s = await world.scene({ plan: { steps } });
    await expect.poll(() => usable(s)).toMatchObject({ status: 'True', observedGeneration: 1 });
    await s.client.delete(kinds.CONFIGS, { name: `${s.check}-queued` });
    await expect.poll(() => usable(s)).toMatchObject({ status: 'False' });
    expect(await rowOf(s)).toMatchObject({
      USABLE: 'False',
      PROBLEM: expect.stringContaining(`"${s.check}-queued" not found`),
    });
    await s.editPlan({ steps: [{ config: `${s.check}-reserved` }] });
    await expect.poll(() => usable(s)).toMatchObject({ status: 'True', observedGeneration: 2 });
  });

  test('counts open orders and jobs in line', async ({ expect }) => {
    const s = await world.scene({ plan: { steps, maxInFlight: 2 } });
    const jobs = s.several(5);
    for (const job of jobs) await job.arrive();
    await expect.poll(() => s.planStatus()).toMatchObject({ openOrders: 2, inLine: 3 });
    expect(await rowOf(s)).toMatchObject({ USABLE: 'True', OPEN: '2', 'IN LINE': '3' });
    for (const job of jobs) await finish(s.client, job.ref);
    await expect.poll(() => s.planStatus()).toMatchObject({ openOrders: 0, inLine: 0 });
  });

  test('is written at a bounded rate, and not at all while nothing changes', async ({ expect }) => {
    const started = Date.now();
    const s = await world.scene({ plan: { steps } });
    const writes = () =>
      auditedCalls(world.cluster).filter((call) => isWrite(call) && call.uri.includes(`provisioningplans/${s.check}/`))
        .length;
    for (const job of s.several(20)) await job.start();
    await expect.poll(() => s.planStatus()).toMatchObject({ openOrders: 20 });
    await s.settle();
    const before = writes();
    expect(before).toBeLessThanOrEqual(2 + (Date.now() - started) / 1000);
    await s.settle();
    expect(writes()).toBe(before);
  });
});
