/** Plans that cross flavors, lost nodes and their cost, with real pods: beside the stand-ins, and beside the real programs. */
import { afterAll, beforeAll, describe, test, type ExpectStatic } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { isConditionTrue, type PlanStep, type Workload } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { doctor, usher } from '../support/commands.ts';
import { Gang, nodesOf, startNodeWorld, type NodeWorld } from '../support/gangs.ts';
import { startProxy } from '../support/proxy.ts';
import * as real from '../support/real-autoscalers.ts';

const { build } = sandbox;
const TIERS = ['reserved', 'spot', 'on-demand'];
const PRICES = { reserved: 1, spot: 2, 'on-demand': 7 };
const [BOOT_MS, RECOVER_SECONDS, LONG_MS] = [1_000, 3, 90_000];

/** The tiers that have nodes in each test's market. A node that is taken is not replaced. */
const MARKETS = {
  falls: ['on-demand'],
  killed: ['on-demand'],
  group: ['on-demand'],
  split: ['on-demand'],
  full: ['reserved'],
  skips: ['on-demand'],
  loses: ['on-demand'],
  crashes: ['spot'],
  costs: ['spot', 'on-demand'],
};

const poolsFor = (prefixes: readonly string[]): sandbox.Pool[] =>
  prefixes
    .flatMap((prefix) =>
      Object.entries(MARKETS).flatMap(([market, tiers]) =>
        tiers.map((tier) => ({ market: `${prefix}-${market}`, tier })),
      ),
    )
    .map((labels, index) => ({ name: `p${index}`, labels, max: labels.tier === 'spot' ? 2 : 8, bootMs: BOOT_MS }));

function useStandIns(pools: sandbox.Pool[]) {
  const stops: (() => unknown)[] = [];
  const world = {} as NodeWorld;
  beforeAll(async () => {
    Object.assign(world, await startNodeWorld((stop) => stops.unshift(stop), {}));
    for (const start of [sandbox.startScheduler, sandbox.startJobReconciler])
      stops.unshift((await start(world.client)).stop);
    stops.unshift((await sandbox.startNodeAutoscaler(world.client, { pools })).stop);
  });
  afterAll(async () => {
    for (const stop of stops) await stop();
  });
  return world;
}

const flavorOf = ({ status }: Workload) => status?.admission?.podSetAssignments[0]?.flavors?.[build.GPU];
const changesOnly = <T>(list: T[]) => list.filter((each, index) => each !== list[index - 1]);

function scenarios(world: NodeWorld, lifecycle: string, isReal: boolean) {
  let nats: sandbox.Nats;
  const flags = () => ['--lifecycle', lifecycle, '--nats', nats.urls[0]!];
  const run = async (...args: string[]) => {
    const { stdout, stderr } = await usher([
      ...args,
      '--kubeconfig',
      world.cluster.kubeconfig,
      '--lifecycle',
      lifecycle,
    ]);
    return (stdout || stderr).replace(/\s+/g, ' ');
  };
  async function replaceWorker(kubeconfig?: string, more = flags()) {
    await world.worker.kill();
    world.worker = await world.startWorker(more, kubeconfig);
  }
  beforeAll(async () => {
    nats = await sandbox.startNats();
    await replaceWorker();
    return nats.stop;
  });

  /** A plan with a step for each tier, its check and its queue. A step with no nodes times out soon. */
  async function market(
    key: keyof typeof MARKETS,
    change: Record<string, Partial<PlanStep>> = {},
    editQueue = (_spec: never): unknown => undefined,
  ) {
    const name = `${lifecycle}-${key}`;
    const steps = TIERS.map((tier): PlanStep => {
      const timeout = MARKETS[key].includes(tier) ? '1h' : '3s';
      return {
        name: tier,
        provider: 'Placeholders',
        flavor: tier,
        timeout,
        price: PRICES[tier as never],
        ...change[tier],
      };
    });
    const [queue, local] = JSON.parse(JSON.stringify(build.queues(name, { flavors: TIERS, checks: [name] })));
    editQueue(queue!.spec as never);
    await world.add(
      build.plan(name, { steps, managedResources: [build.GPU] }),
      build.check(name, { plan: name }),
      queue!,
      local!,
    );
    const submit = async (pods = 2, options: Parameters<typeof build.job>[1] = {}, job = name) => {
      await world.add(
        build.job(job, { queue: name, pods, ...options, spec: { nodeSelector: { market: name }, ...options.spec } }),
      );
      return new Gang(world, job, name);
    };
    return { name, submit };
  }

  const tiersOf = (pods: sandbox.Pod[]) =>
    nodesOf(pods).map((node) => world.nodes.get(undefined, node)?.metadata.labels?.tier);

  /** Each placeholder was for the flavor that the job had quota on, in its first attempt, and had none of the steering. */
  function expectPath(gang: Gang, flavors: string[], expect: ExpectStatic) {
    expect(changesOnly(gang.versions.flatMap((workload) => flavorOf(workload) ?? []))).toEqual(flavors);
    const evictionsOf = ({ status }: Workload) =>
      (status?.schedulingStats?.evictions ?? []).reduce((sum, { count }) => sum + count, 0);
    const orders = gang.everPlaceholders.map(({ metadata, spec }) => {
      const { evictions, attempt } = JSON.parse(metadata.annotations!['kueue-usher.dev/stamp']!);
      const reserved = gang.versions.find(
        (each) => evictionsOf(each) === evictions && flavorOf(each) && !isConditionTrue(each, 'Evicted'),
      );
      expect([spec.nodeSelector?.tier, attempt]).toEqual([flavorOf(reserved!), 1]);
      return spec.nodeSelector?.tier;
    });
    expect(changesOnly(orders)).toEqual(flavors);
    expect(
      JSON.stringify([gang.job?.spec, [...gang.pods, ...gang.everPlaceholders].map(({ spec }) => spec)]),
    ).not.toContain('"key":"tier"');
  }

  describe.concurrent('with one worker', () => {
    test('a job goes from reserved to spot to on-demand, and its own affinity is kept', async ({ expect }) => {
      const terms = [`${lifecycle}-falls`, 'other'].map((own) => ({
        matchExpressions: [{ key: 'market', operator: 'In', values: [own] }],
      }));
      const affinity = {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } },
      };
      const gang = await (await market('falls')).submit(2, { spec: { affinity } });
      expect(tiersOf(await gang.runs(LONG_MS))).toEqual(['on-demand', 'on-demand']);
      expectPath(gang, TIERS, expect);
      expect(gang.job?.spec.template.spec?.affinity).toEqual(affinity);
      const { faults } = await doctor(['--removal', '--kubeconfig', world.cluster.kubeconfig]);
      expect(faults).toContainEqual(expect.stringContaining('still steered'));

      await sandbox.setActive(world.client, gang.ref, false);
      if (!isReal) await gang.untilTrue('Evicted');
      await gang.until('the steering to go', () => !gang.workload?.metadata.annotations?.['kueue-usher.dev/steering']);
      expect(gang.workload?.spec?.podSets).toEqual(gang.versions[0]?.spec?.podSets);
    });

    test('with no quota on the later flavors, explain says so, and the first is open again after its cool-down', async ({
      expect,
    }) => {
      const { name, submit } = await market('full', { reserved: { coolDown: '12s', timeout: '1h' } }, (spec: Queue) => {
        for (const { resources } of spec.resourceGroups[0]!.flavors.slice(1))
          for (const each of resources) each.nominalQuota = '0';
      });
      const gang = await submit(1, { spec: { nodeSelector: { market: `${name}-nowhere` } } });
      await gang.says(/Step 1 of 3/);
      expect(await run('skip', gang.ref.name)).toContain('the plan goes on');
      await gang.until(
        'its steering',
        () =>
          gang.workload?.metadata.annotations?.['kueue-usher.dev/steering'] &&
          isConditionTrue(gang.workload, 'Requeued'),
      );
      expect(await run('explain', gang.ref.name)).toMatch(
        /queued.*waiting for quota on the flavors of the steps that are left\. Moving to step 2 of 3 \(spot\).*every flavor is open to it again/,
      );
      await gang.says(/Step 1 of 3/);
      expectPath(gang, ['reserved'], expect);
      expect(gang.everPlaceholders).toHaveLength(2);
    });

    test('usher skip --to moves a job straight to that step’s flavor', async ({ expect }) => {
      const gang = await (await market('skips', { reserved: { timeout: '1h' } })).submit();
      await gang.says(/Step 1 of 3/);
      expect(await run('skip', `job/${gang.name}`, '--to', 'on-demand')).toContain(
        'moved it to step 3 of 3 (on-demand)',
      );
      await gang.runs(LONG_MS);
      expectPath(gang, ['reserved', 'on-demand'], expect);
    });

    test.runIf(isReal)('a pod group moves, with the same pods', async ({ expect }) => {
      const { name } = await market('group');
      const { template } = build.podSet('main', 1, undefined, { nodeSelector: { market: name } });
      const labels = { [build.QUEUE_LABEL]: name, 'kueue.x-k8s.io/pod-group-name': name };
      const annotations = { 'kueue.x-k8s.io/pod-group-total-count': '2' };
      const create = (index: number) =>
        world.client.create<sandbox.Pod>(kinds.PODS, {
          ...template,
          metadata: { namespace: 'default', name: `${name}-${index}`, labels, annotations },
        });
      const made = [await create(0), await create(1)];
      const gang = new Gang(world, name, name);
      const pods = () => made.map(({ metadata }) => world.pods.get('default', metadata.name)!);
      await gang.until('its pods to run', () => pods().every((pod) => pod?.status.phase === 'Running'), LONG_MS);
      expect(tiersOf(pods())).toEqual(['on-demand', 'on-demand']);
      expect(pods().map(({ metadata, spec }) => [metadata.uid, spec.affinity])).toEqual(
        made.map(({ metadata }) => [metadata.uid, undefined]),
      );
      expectPath(gang, TIERS, expect);
    });

    test.runIf(isReal)(
      'in a queue with two resource groups, only the accelerators’ flavor changes',
      async ({ expect }) => {
        const { submit } = await market('split', {}, (spec: Queue) => {
          const [{ flavors }] = spec.resourceGroups as [Queue['resourceGroups'][0]];
          const of = (name: string, wanted: boolean) => ({
            name,
            resources: flavors[0]!.resources.filter((each) => (each.name === build.GPU) === wanted),
          });
          spec.resourceGroups = [
            { coveredResources: ['cpu', 'memory'], flavors: [of('plain', false)] },
            { coveredResources: [build.GPU], flavors: TIERS.map((tier) => of(tier, true)) },
          ];
        });
        const gang = await submit(2, { resources: { [build.GPU]: '1', cpu: '1' } });
        await gang.runs(LONG_MS);
        expectPath(gang, TIERS, expect);
        expect(gang.workload?.status?.admission?.podSetAssignments[0]?.flavors?.cpu).toBe('plain');
      },
    );

    test('a pod that fails by itself is no loss, even when its node is then removed', async ({ expect }) => {
      const gang = await (await market('crashes', { spot: { recoverWithin: '1s' } })).submit();
      const [pod] = await gang.runs(LONG_MS);
      const record = () =>
        JSON.parse(gang.workload!.metadata.annotations!['kueue-usher.dev/progress']!).runs?.[gang.queue];
      await gang.until('its nodes to be recorded', () => record()?.nodes.length === 2);
      await world.client.merge(kinds.PODS, pod!.metadata, { status: { phase: 'Failed' } }, { subresource: 'status' });
      await gang.until('the node to be let go', () => record().nodes.length === 1);
      await sandbox.takeNode(world.client, pod!.spec.nodeName!);
      await gang.running(2, LONG_MS);
      await gang.until('its new node', () => record().nodes.length === 2);
      expect(record().losses).toEqual([0, 0]);
      expectPath(gang, ['reserved', 'spot'], expect);
    });

    test('the report’s costs are those of the pods’ own times', async ({ expect }) => {
      const { name, submit } = await market('costs');
      const small = await submit(2, { runMs: 25_000 }, `${name}-small`);
      await small.runs(LONG_MS);
      const large = await submit(3, { runMs: 15_000 }, `${name}-large`);
      await large.says(/Step 2 of 3/);
      await run('skip', `job/${large.name}`);
      for (const gang of [small, large])
        await gang.until('its end', () => isConditionTrue(gang.workload!, 'Finished'), LONG_MS);

      const hoursOf = (gang: Gang) =>
        gang.pods.reduce((sum, { metadata: { uid } }) => {
          const when = (phase: string) =>
            world.pods
              .history('default')
              .find(({ object }) => object.metadata.uid === uid && object.status.phase === phase)!.at;
          return sum + (when('Succeeded') - when('Running')) / 3_600_000;
        }, 0);
      const [spot, onDemand] = [hoursOf(small), hoursOf(large)];
      const wanted = { ranHours: spot + onDemand, cost: 2 * spot + 7 * onDemand, fallbackCost: spot + 6 * onDemand };
      const errorsOf = async () => {
        const { spending } = JSON.parse(
          (await usher(['report', '--nats', nats.urls[0]!, '--queue', name, '-o', 'json'])).stdout,
        );
        return Object.entries(wanted).map(([field, value]) => Math.abs(spending.total[field] / value - 1));
      };
      await expect
        .poll(async () => Math.max(...(await errorsOf())), { interval: 1_000, timeout: 10_000 })
        .toBeLessThan(0.02);
      if (isReal) console.log(`${name}: the report is off by`, await errorsOf());
    });
  });

  test('a four-node job that loses a spot node for good runs whole on on-demand, though its worker dies too', async ({
    expect,
  }) => {
    const { name, submit } = await market('loses', { spot: { timeout: '1h', recoverWithin: `${RECOVER_SECONDS}s` } });
    const pool = { name: 'fixed', labels: { market: name, tier: 'spot' } };
    await world.add(...[1, 2, 3, 4].map((index) => build.node(`${name}-${index}`, pool)));
    const gang = await submit(4);
    expect(tiersOf(await gang.runs(LONG_MS))).toEqual(Array(4).fill('spot'));
    await gang.until('its nodes to be recorded', () =>
      gang.workload!.metadata.annotations!['kueue-usher.dev/progress']!.includes(`${name}-2`),
    );
    await gang.has(0);
    await world.worker.kill();
    const lostAt = Date.now();
    await sandbox.takeNode(world.client, `${name}-2`);
    await replaceWorker();
    const isWhole = () =>
      tiersOf(gang.pods.filter(({ status }) => status.phase === 'Running')).join() ===
      Array(4).fill('on-demand').join();
    await gang.until('four pods on on-demand', isWhole, LONG_MS);
    if (isReal) console.log(`${name}: whole again after ${Date.now() - lostAt} ms`);
    expectPath(gang, TIERS, expect);
    const timeline = () => run('explain', gang.ref.name, '--nats', nats.urls[0]!);
    await expect.poll(timeline).toMatch(new RegExp(`ready.recovering: it has lost node ${name}-2.*transfer.leaving`));
  });

  test('a worker that is killed after each of its writes changes nothing', async ({ expect, onTestFinished }) => {
    const proxy = await startProxy(world.cluster);
    onTestFinished(proxy.stop);
    const restart = () => replaceWorker(world.cluster.kubeconfigFor('usher', proxy.url), ['--lifecycle', lifecycle]);
    const { name, submit } = await market('killed');
    await restart();
    let [deaths, restarting, isRunning] = [0, Promise.resolve(), false];
    for (const what of ['PATCH workloads', 'PATCH workloads/status', 'POST podtemplates', 'DELETE podtemplates'])
      proxy.intercept(
        what,
        async ({ call, forward }) => {
          // A check's progress would be written again by each new worker, and moves nothing.
          const counts =
            `${call.url}${call.sent}`.includes(name) && !/"Pending".*"message":"Step /.test(call.sent ?? '');
          if (!counts) return forward();
          await restarting;
          // A worker that is started now would outlive the test.
          if (isRunning) return forward();
          world.worker.signal('SIGSTOP');
          deaths += 1;
          restarting = forward({ lose: true }).then(restart);
        },
        { times: Infinity },
      );
    const gang = await submit();
    await gang.runs(LONG_MS);
    isRunning = true;
    await restarting;
    expect(deaths).toBeGreaterThanOrEqual(15);
    expectPath(gang, TIERS, expect);
  });
}

type Queue = {
  resourceGroups: {
    coveredResources: string[];
    flavors: { name: string; resources: { name: string; nominalQuota: string }[] }[];
  }[];
};

function withFlavors(world: NodeWorld) {
  beforeAll(() =>
    world.add(build.flavor('plain'), ...TIERS.map((tier) => build.flavor(tier, { nodeLabels: { tier } }))),
  );
  return world;
}

const LIMITS = { timeout: LONG_MS + 60_000 };

describe('beside the stand-ins', LIMITS, () => scenarios(withFlavors(useStandIns(poolsFor(['self']))), 'self', false));

for (const autoscaler of [real.CLUSTER_AUTOSCALER, real.KARPENTER]) {
  const { name, needs } = autoscaler;
  describe.skipIf(needs)(`beside Kueue and ${name}${real.skipNote(needs)}`, LIMITS, () => {
    const lifecycles = ['self', 'kueue'];
    const world = withFlavors(
      real.useAutoscaler(autoscaler, { pools: poolsFor(lifecycles), pods: true, emptySeconds: 3_600 }),
    );
    describe.for(lifecycles)('--lifecycle %s', (lifecycle) => scenarios(world, lifecycle, true));
  });
}
