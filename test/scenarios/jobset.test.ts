/** Real JobSets, with real Kueue, on autoscalers that soon remove any node that stands empty. */
import { describe, test, type ExpectStatic } from 'vitest';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { Gang, nodesOf } from '../support/gangs.ts';
import * as real from '../support/real-autoscalers.ts';

const { build, JOB_SETS, JOB_SET_LABEL, ZONE } = sandbox;
const { JOBSET_BIN, JOBSET_CRDS } = process.env;
const LONG_MS = 240_000;
const EMPTY_SECONDS = 8;
const NODE_POOL = 'cloud.google.com/gke-nodepool';
const TPUS = { 'google.com/tpu': '4' };

const AUTOSCALERS = [
  { ...real.CLUSTER_AUTOSCALER, training: 'autoscaler-training' },
  { ...real.KARPENTER, training: 'karpenter-training' },
].map((each) => ({ ...each, needs: each.needs || (JOBSET_BIN && JOBSET_CRDS ? '' : 'JOBSET_BIN, JOBSET_CRDS') }));

function poolsWith(spot: Partial<sandbox.Pool>) {
  const spotPool = (market: string, max: number) => ({
    name: market,
    max,
    taints: spot.taints,
    labels: { ...spot.labels, market, [ZONE]: 'us-east-1a' },
  });
  return [
    // A slice is a pool of two nodes. The third is there to be bought by mistake.
    ...['slice-1', 'slice-2', 'slice-3'].map((name) => ({
      name,
      max: 2,
      resources: { ...TPUS, [build.GPU]: '0' },
      labels: { market: 'slices', [NODE_POOL]: name },
    })),
    spotPool('stages', 8),
    spotPool('rivals', 3),
    { name: 'cpus', resources: { [build.GPU]: '0' }, labels: { market: 'cpus' } },
  ].map((pool) => ({ bootMs: 2_000, ...pool }));
}

interface Part {
  readonly market: string;
  readonly replicas?: number;
  readonly pods?: number;
  readonly resources?: Record<string, string>;
  readonly runMs: number;
  /** The part that must be complete before this one starts. */
  readonly after?: string;
}

function jobSet(name: string, parts: Record<string, Part>, annotations?: Record<string, string>) {
  const replicatedJobs = Object.entries(parts).map(([part, { market, replicas = 1, after, ...options }]) => {
    const { spec } = build.job(part, { ...options, spec: { nodeSelector: { market } } });
    const dependsOn = after && [{ name: after, status: 'Complete' }];
    return { name: part, replicas, dependsOn, template: { spec: { ...spec, suspend: undefined, backoffLimit: 0 } } };
  });
  const metadata = { namespace: 'default', name, annotations, labels: { [build.QUEUE_LABEL]: name } };
  return { apiVersion: JOB_SETS.apiVersion, kind: JOB_SETS.kind, metadata, spec: { replicatedJobs } };
}

for (const autoscaler of AUTOSCALERS) {
  const { needs, training } = autoscaler;
  const example = `training-${autoscaler.name}.yaml`;

  describe.skipIf(needs)(`a JobSet on ${autoscaler.name}${real.skipNote(needs)}`, { timeout: LONG_MS + 60_000 }, () => {
    const pools = poolsWith(autoscaler.poolOf('spot'));
    const world = real.useAutoscaler(autoscaler, { pools, emptySeconds: EMPTY_SECONDS, jobSets: true });

    /** Waits until that many pods of one part have started. */
    function started(gang: Gang, part: string, count: number) {
      const isOne = ({ metadata: { labels }, status }: Pod) =>
        labels?.[JOB_SET_LABEL] === gang.name &&
        labels['jobset.sigs.k8s.io/replicatedjob-name'] === part &&
        status.startTime;
      const pods = () => world.pods.in('default').filter(isOne);
      return gang.until(`the pods of ${part}`, () => pods().length === count && pods(), LONG_MS);
    }

    /** The pods got the very nodes that were Ready at admission, and the market never had another. */
    async function expectNoNodeLost(gang: Gang, pods: Pod[], expect: ExpectStatic) {
      await gang.untilTrue('Finished');
      const made = real.nodesMade(world, { market: gang.queue });
      expect(nodesOf(pods)).toEqual(made.map(({ name }) => name));
      expect(made.filter(({ readyAt }) => readyAt > real.admittedAt(gang))).toEqual([]);
      expect(gang.workload?.status?.conditions).toContainEqual(
        expect.objectContaining({ type: 'Finished', reason: 'Succeeded' }),
      );
      expect(gang.states).toEqual(['Pending', 'Ready']);
      await gang.has(0);
      return made;
    }

    /** Its workers wait for a first job that outlasts an empty node several times over. */
    async function submitStages(market: string) {
      await world.add(
        ...real.exampleFor(market, example, training),
        jobSet(market, {
          download: { market: 'cpus', resources: { cpu: '1' }, runMs: 5 * EMPTY_SECONDS * 1_000 },
          workers: { market, pods: 3, runMs: 5_000, after: 'download' },
        }),
      );
      return new Gang(world, market, market);
    }

    test.concurrent('runs two slices with exclusive topology, each in a pool of its own', async ({ expect }) => {
      const exclusive = { 'alpha.jobset.sigs.k8s.io/exclusive-topology': NODE_POOL };
      await world.add(
        ...real.exampleFor('slices', 'training-gke.yaml', 'gke-slices'),
        jobSet(
          'slices',
          { slice: { market: 'slices', replicas: 2, pods: 2, resources: TPUS, runMs: 20_000 } },
          exclusive,
        ),
      );
      const gang = new Gang(world, 'slices', 'slices');
      const pods = await started(gang, 'slice', 4);
      const made = await expectNoNodeLost(gang, pods, expect);
      const poolOf = ({ spec }: Pod) => made.find(({ name }) => name === spec.nodeName)!.labels[NODE_POOL];
      const poolsOf = (index: string) =>
        pods.filter(({ metadata }) => metadata.labels!['jobset.sigs.k8s.io/job-index'] === index).map(poolOf);
      const [first, second] = [poolsOf('0'), poolsOf('1')];
      expect([new Set(first).size, new Set(second).size]).toEqual([1, 1]);
      expect(first[0]).not.toBe(second[0]);
      // JobSet's webhook is what sends each follower after its leader.
      expect(pods.filter(({ spec }) => spec.nodeSelector?.[NODE_POOL])).toHaveLength(2);
    });

    test.concurrent('keeps its workers’ nodes from the autoscaler while a slow first job runs', async ({ expect }) => {
      const gang = await submitStages('stages');
      const made = await expectNoNodeLost(gang, await started(gang, 'workers', 3), expect);
      // This shows that the autoscaler would have taken them, had they stood empty.
      await gang.until('its empty nodes to go', () => made.every(({ name }) => !world.nodes.get(undefined, name)));
    });

    test.concurrent('keeps its workers’ nodes from a rival gang while a slow first job runs', async ({ expect }) => {
      const gang = await submitStages('rivals');
      await started(gang, 'download', 1);
      // Under a plan that has no other pool, the rival waits for these very nodes.
      const { tolerations } = real.readExample(example)[0].spec.steps[0];
      await world.add(
        build.plan('rival', { steps: [{ provider: 'Placeholders', tolerations }] }),
        build.check('rival', { plan: 'rival' }),
        ...build.queues('rival', { flavor: 'rivals', checks: ['rival'] }),
        build.job('rival', { queue: 'rival', pods: 3, spec: { nodeSelector: { market: 'rivals' } } }),
      );
      const rival = new Gang(world, 'rival', 'rival');
      await rival.says(/0 of 3 placed/);
      const workers = await started(gang, 'workers', 3);
      expect(rival.states).toEqual(['Pending']);
      await expectNoNodeLost(gang, workers, expect);
      expect(nodesOf(await rival.runs())).toEqual(nodesOf(workers));
    });
  });
}
