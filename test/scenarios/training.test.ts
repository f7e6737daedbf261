/** Multi-node Jobs under the training plans of deploy/examples, with real Kueue and each real autoscaler. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, test, type ExpectStatic } from 'vitest';
import { parse } from 'yaml';
import { ADMISSION_CHECKS } from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pool } from '../../tools/sandbox/index.ts';
import { Gang, nodesOf } from '../support/gangs.ts';
import * as real from '../support/real-autoscalers.ts';

const { build, ZONE } = sandbox;
const LONG_MS = 360_000;
/** Long enough for either autoscaler to buy a node for a pod that waits. */
const RUN_MS = 12_000;
const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];
const [HOSTNAME, BLOCK] = ['kubernetes.io/hostname', 'example.com/block'];
const REQUIRED = 'kueue.x-k8s.io/podset-required-topology';
const UNCONSTRAINED = { 'kueue.x-k8s.io/podset-unconstrained-topology': 'true' };

const AUTOSCALERS = [
  { ...real.CLUSTER_AUTOSCALER, training: 'autoscaler-training', plain: 'spot-or-atomic' },
  { ...real.KARPENTER, training: 'karpenter-training', plain: 'spot-first' },
];

/** By default it is spot, and has room for more nodes than its test needs, so that one too many would show. */
type Offer = Partial<Pool> & { zone: number; type?: string; block?: string };

/** The zone with room changes from run to run. Each of the others has room for 0 to 3 nodes. */
const RUNS = Array.from({ length: 10 }, (_, run) => ({
  market: `run-${run}`,
  roomy: run % 3,
  offers: ZONES.map((_, zone) => ({ zone, max: zone === run % 3 ? 8 : (run + zone) % 4 })),
}));

/** The README's pools have no taint. The autoscaler may begin in a zone that is too small. */
const README_RUNS = ZONES.map((_, roomy) => ({
  market: `readme-${roomy}`,
  offers: ZONES.map((_, zone) => ({ zone, max: zone === roomy ? 8 : 2, taints: [] })),
}));

const MARKETS: Record<string, Offer[]> = {
  ...Object.fromEntries([...RUNS, ...README_RUNS].map(({ market, offers }) => [market, offers])),
  'no-spot': [
    { zone: 0, max: 1 },
    { zone: 0, type: 'on-demand', max: 3 },
    { zone: 1, type: 'on-demand' },
  ],
  'required-zone': [{ zone: 0 }, { zone: 1 }],
  'required-block': [
    { zone: 0, block: 'b1' },
    { zone: 0, block: 'b2' },
  ],
  unconstrained: [{ zone: 0, max: 2 }, { zone: 1 }],
  'host-network': [{ zone: 0, resources: { [build.GPU]: '4' } }],
  'bad-node': [{ zone: 0, bootMs: 10_000 }],
  swap: [{ zone: 0 }],
  meek: [{ zone: 0 }],
};

for (const autoscaler of AUTOSCALERS) {
  const { name, needs, training, plain, poolOf } = autoscaler;

  describe.skipIf(needs)(`training with ${name}${real.skipNote(needs)}`, { timeout: LONG_MS + 60_000 }, () => {
    const pools = Object.entries(MARKETS)
      .flatMap(([market, offers]) => offers.map((offer) => ({ market, ...offer })))
      .map(({ market, zone, type = 'spot', block = `block-${zone}`, ...pool }, index) => {
        const { labels, taints } = poolOf(type);
        const own = { market, type, pool: type, [ZONE]: ZONES[zone]!, [BLOCK]: block };
        // Karpenter's node names are up to 60 characters longer than their pool's, and must fit the hostname label.
        return { name: `p${index}`, max: 8, bootMs: 2_000, taints, labels: { ...labels, ...own }, ...pool };
      });
    // The nodes of a zone that was left stay, and tempt the job's pods.
    const world = real.useAutoscaler(autoscaler, { pools, emptySeconds: 3_600 });

    beforeAll(async () => {
      const levels = [ZONE, BLOCK, HOSTNAME].map((nodeLabel) => ({ nodeLabel }));
      const topology = { apiVersion: 'kueue.x-k8s.io/v1beta2', kind: 'Topology', metadata: { name: 'blocks' } };
      await world.add({ ...topology, spec: { levels } }, ...real.readExample('topology-marker.yaml'));
    });

    const trainingPlan = (market: string) => real.exampleFor(market, `training-${name}.yaml`, training);

    /** What an operator changes in an example to make its flavor topology-aware. */
    function topologyAware(objects: ReturnType<typeof trainingPlan>, ...moreChecks: string[]) {
      const [flavor, queue] = ['ResourceFlavor', 'ClusterQueue'].map((is) => objects.find(({ kind }) => kind === is));
      flavor.spec = { topologyName: 'blocks', nodeLabels: { market: flavor.metadata.name } };
      const checks = ['topology-marker', ...moreChecks].map((check) => ({ name: check }));
      queue.spec.admissionChecksStrategy.admissionChecks.push(...checks);
      return objects;
    }

    async function submit(market: string, options: Parameters<typeof build.job>[1] = {}, job = market) {
      const spec = { nodeSelector: { market }, ...options.spec };
      await world.add(build.job(job, { queue: market, pods: 4, runMs: RUN_MS, ...options, spec }));
      return new Gang(world, job, market);
    }

    /** Its pods had a node each, all of them Ready and held before admission, and no node was bought after that. */
    async function expectWholeRun(gang: Gang, expect: ExpectStatic) {
      const used = nodesOf(await gang.runs(LONG_MS));
      await gang.untilTrue('Finished');
      const admittedAt = real.admittedAt(gang);
      const made = real.nodesMade(world, { market: gang.queue });
      const nodes = made.filter(({ name }) => used.includes(name));
      expect(nodes).toHaveLength(4);
      expect(nodes.filter(({ readyAt }) => readyAt > admittedAt)).toEqual([]);
      expect(made.filter(({ madeAt }) => madeAt > admittedAt)).toEqual([]);
      expect(gang.states).toEqual(['Pending', 'Ready']);
      await gang.has(0);
      return { made, nodes, valuesOf: (key: string) => [...new Set(nodes.map(({ labels }) => labels[key]))] };
    }

    test.concurrent('a four-node Job runs in the one zone that has room, ten times of ten', async ({ expect }) => {
      const runs = RUNS.map(async ({ market, roomy }) => {
        await world.add(...trainingPlan(market));
        const gang = await submit(market);
        const { made, nodes, valuesOf } = await expectWholeRun(gang, expect);
        expect(valuesOf(ZONE)).toEqual([ZONES[roomy]]);
        expect(made.filter(({ labels }) => labels[ZONE] === ZONES[roomy])).toEqual(nodes);
        expect(gang.check?.message).toContain(`Step 1 of 2 (spot) in ${ZONE}=${ZONES[roomy]}`);
      });
      const failures = (await Promise.allSettled(runs)).flatMap((run, index) =>
        run.status === 'rejected' ? `run ${index}: ${run.reason}` : [],
      );
      expect(failures).toEqual([]);
    });

    // Its pods are unschedulable until usher has deleted their placeholders.
    test.concurrent('a Job that cannot preempt buys no node twice', async ({ expect }) => {
      await world.add(build.priorityClass('meek', 10, 'Never'), ...trainingPlan('meek'));
      const gang = await submit('meek', { spec: { priorityClassName: 'meek' } });
      expect((await expectWholeRun(gang, expect)).made).toHaveLength(4);
    });

    test.concurrent.for(README_RUNS)(
      'the README’s plan keeps a Job in one zone: $market',
      async ({ market }, { expect }) => {
        const readme = readFileSync(join(sandbox.PACKAGE_ROOT, 'README.md'), 'utf8');
        const { spec } = parse(/```yaml\n(.*?)```/s.exec(readme)![1]!);
        await world.add(
          build.plan(market, spec),
          ...trainingPlan(market).filter(({ kind }) => kind !== 'ProvisioningPlan'),
        );
        const { valuesOf } = await expectWholeRun(await submit(market), expect);
        expect([valuesOf('type'), valuesOf(ZONE).length]).toEqual([['spot'], 1]);
      },
    );

    // On cluster-autoscaler the second step is a ProvisioningRequest.
    test.concurrent('with too few spot nodes in every zone, it runs in one zone on demand', async ({ expect }) => {
      await world.add(...trainingPlan('no-spot'));
      const gang = await submit('no-spot');
      const { valuesOf } = await expectWholeRun(gang, expect);
      expect([valuesOf('type'), valuesOf(ZONE)]).toEqual([['on-demand'], [ZONES[1]]]);
      expect(gang.job?.spec.template.spec?.nodeSelector).toMatchObject({ [ZONE]: ZONES[1] });
      expect(gang.checks.map(({ message }) => message)).toContainEqual(
        expect.stringContaining(`Step 2 of 2 (on-demand) in ${ZONE}=${ZONES[0]}`),
      );
    });

    test.concurrent(
      'a required topology level holds a Job together under a plan with no domain',
      async ({ expect }) => {
        await world.add(...topologyAware(real.exampleFor('required-zone', `plan-${name}.yaml`, plain)));
        const gang = await submit('required-zone', { podAnnotations: { [REQUIRED]: ZONE } });
        expect((await expectWholeRun(gang, expect)).valuesOf(ZONE)).toHaveLength(1);
        expect(gang.workload?.status?.admission?.podSetAssignments[0]).toHaveProperty('topologyAssignment');
      },
    );

    test.concurrent('a Job that requires one block gets one, within the plan’s zone', async ({ expect }) => {
      await world.add(...topologyAware(trainingPlan('required-block')));
      const gang = await submit('required-block', { podAnnotations: { [REQUIRED]: BLOCK } });
      expect((await expectWholeRun(gang, expect)).valuesOf(BLOCK)).toHaveLength(1);
      expect(gang.workload?.status?.admission?.podSetAssignments[0]).toHaveProperty('topologyAssignment');
    });

    test.concurrent('Kueue places an unconstrained Job in the zone that was proved', async ({ expect }) => {
      await world.add(...topologyAware(trainingPlan('unconstrained')));
      const gang = await submit('unconstrained', { podAnnotations: UNCONSTRAINED });
      const { made, valuesOf } = await expectWholeRun(gang, expect);
      expect(valuesOf(ZONE)).toEqual([ZONES[1]]);
      expect(made).toHaveLength(2 + 4);
      expect(gang.workload?.status?.admission?.podSetAssignments[0]).toHaveProperty('topologyAssignment');
    });

    test.concurrent(
      'a Job on the host’s network gets a node for each pod, though one would fit all',
      async ({ expect }) => {
        await world.add(...trainingPlan('host-network'));
        const [container] = build.podSet().template.spec!.containers;
        const containers = [{ ...container!, ports: [{ containerPort: 8471 }] }];
        const gang = await submit('host-network', { spec: { hostNetwork: true, containers } });
        expect((await expectWholeRun(gang, expect)).made).toHaveLength(4);
      },
    );

    test.concurrent('a node whose kubelet rejects placeholders is named, and another is made', async ({ expect }) => {
      await world.add(...trainingPlan('bad-node'));
      const gang = await submit('bad-node');
      const bad = await gang.until('a node', () => real.nodesMade(world, { market: 'bad-node' })[0], LONG_MS);
      const annotations = { [build.FAULT]: 'DevicePluginDown' };
      await world.client.merge(sandbox.NODES, { name: bad.name }, { metadata: { annotations } });
      const { made, nodes } = await expectWholeRun(gang, expect);
      expect(made.filter((node) => !nodes.includes(node)).map(({ name }) => name)).toEqual([bad.name]);
      const naming = gang.checks.map(({ message }) => message).filter((message) => message.includes(bad.name));
      expect(naming).toContainEqual(expect.stringContaining('UnexpectedAdmissionError'));
    });

    test.concurrent(
      'when Kueue picks a waiting gang’s node, that gang moves and none is bought',
      async ({ expect }) => {
        await world.add(
          build.check('approval', { controllerName: 'example.com/approval' }),
          ...topologyAware(trainingPlan('swap'), 'approval'),
        );
        const status = {};
        sandbox.setCondition(status, 'Active', true, 'Active');
        await world.client.merge(ADMISSION_CHECKS, { name: 'approval' }, { status }, { subresource: 'status' });
        const approve = ({ ref }: Gang) =>
          sandbox.play(world.client, ref, ({ admissionChecks }) => {
            admissionChecks!.find((check) => check.name === 'approval')!.state = 'Ready';
          });
        const options = { pods: 2, podAnnotations: UNCONSTRAINED, runMs: undefined };
        const gangs = await Promise.all(['swap-a', 'swap-b'].map((job) => submit('swap', options, job)));
        for (const gang of gangs) await gang.until('its nodes', () => gang.check?.state === 'Ready', LONG_MS);

        // Of equal nodes, Kueue picks the first by hostname.
        const made = real.nodesMade(world, { market: 'swap' });
        const [{ name: picked }] = made.toSorted((a, b) => (a.labels[HOSTNAME]! < b.labels[HOSTNAME]! ? -1 : 1)) as [
          (typeof made)[0],
        ];
        const waiting = gangs.find(({ placeholders }) => nodesOf(placeholders).includes(picked))!;
        const first = gangs.find((gang) => gang !== waiting)!;
        await approve(first);
        const taken = nodesOf(await first.runs());
        expect(taken).toContain(picked);

        const left = made.map(({ name }) => name).filter((node) => !taken.includes(node));
        await waiting.until('the other nodes', () => nodesOf(waiting.placeholders).join() === left.join());
        await approve(waiting);
        expect(nodesOf(await waiting.runs())).toEqual(left);
        expect(real.nodesMade(world, { market: 'swap' })).toHaveLength(4);
      },
    );
  });
}
