/**
 * Orders each job of the file that USHER_TEST_JOBS names, under the plan that its operator would write, and has the
 * real kube-scheduler place its pods. The file is a JSON list of `PublishedJob`.
 */
import { readFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import type { PodSet } from '../../src/kueue/objects.ts';
import { HOSTNAME, amountsOf, type Amounts } from '../../tools/sandbox/fit.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { addClaimTemplate, addDevices } from '../support/devices.ts';
import { nodesOf, type PodAdditions } from '../support/gangs.ts';
import { QueueWorld, SITE, ZONE, stepAcross, type Step } from '../support/queues.ts';
import { addBoundClaim } from '../support/volumes.ts';

interface PublishedJob {
  readonly id: string;
  /** Of its Workload. */
  readonly podSets: PodSet[];
  /** What must exist: a topology-aware flavor with that level, a bound claim, claim templates, a PriorityClass. */
  readonly needs: { topology?: string; boundClaim?: string; claimTemplates?: string[]; priorityClass?: string };
  /** By pod set, what controllers and webhooks add to its pods. */
  readonly adds?: Record<string, PodAdditions>;
  /** Its nodes must share a domain. With `stated: 'required'`, the manifest itself says so. */
  readonly oneDomain?: { what: string; stated: string };
}

const { build } = sandbox;
const FILE = process.env.USHER_TEST_JOBS;
const jobs: PublishedJob[] = FILE ? JSON.parse(readFileSync(FILE, 'utf8')) : [];
const ACCELERATORS = [build.GPU, 'google.com/tpu'];
/** The template of this name is an NVLink channel, which works only in the job's namespace. */
const CHANNEL = 'channel';

const requestsOf = (containers: Pod['spec']['containers'] = []) =>
  amountsOf(...containers.map(({ resources }) => ({ ...resources?.limits, ...resources?.requests })));
const requestsOfPod = ({ containers, initContainers = [] }: Pod['spec']) =>
  requestsOf([...containers, ...initContainers]);
const most = (lists: Amounts[]): Amounts =>
  Object.fromEntries(lists.flatMap((list) => Object.entries(list)).sort(([, a], [, b]) => a - b));
const quantities = (amounts: Amounts) =>
  Object.fromEntries(
    Object.entries(amounts).map(([name, amount]) => [
      name,
      name === 'cpu' ? `${Math.round(amount * 1000)}m` : `${amount}`,
    ]),
  );
const isAccelerated = ({ template }: PodSet) => ACCELERATORS.some((name) => name in requestsOfPod(template.spec!));

/** Labels that meet the pod's selector and its node affinity. */
function labelsFor({ template: { spec } }: PodSet) {
  const [term] = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  const wanted = (term?.matchExpressions ?? []).filter(({ operator }) => ['In', 'Exists'].includes(operator));
  return { ...Object.fromEntries(wanted.map(({ key, values }) => [key, values?.[0] ?? ''])), ...spec?.nodeSelector };
}

/** The label that its manifest, its webhooks or its flavor keep its pods together by. Otherwise it is the zone. */
function domainKeyOf({ podSets, adds = {}, needs }: PublishedJob) {
  const affinities = [...podSets.map(({ template }) => template.spec), ...Object.values(adds)];
  const keys = [
    ...podSets.map(({ topologyRequest }) => topologyRequest?.required),
    ...affinities.map(
      (each) => each?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.[0]?.topologyKey,
    ),
    needs.topology,
  ];
  return keys.find((key) => key && key !== HOSTNAME) ?? ZONE;
}

/** What webhooks add to any of its accelerator pods. */
const addedTo = ({ podSets, adds }: PublishedJob) =>
  most(podSets.filter(isAccelerated).map(({ name }) => requestsOf(adds?.[name]?.initContainers)));

function stepFor(job: PublishedJob): Step {
  const { id, oneDomain, podSets, needs } = job;
  const added = addedTo(job);
  const claimed = (needs.claimTemplates ?? []).filter((name) => name !== CHANNEL);
  const per = podSets.some(({ topologyRequest }) => topologyRequest?.subGroupCount) ? 'Slice' : 'Job';
  return stepAcross(id, {
    sameDomain: oneDomain && oneDomain.stated !== 'required' ? { key: domainKeyOf(job), per } : undefined,
    add: Object.keys(added).length > 0 ? { resources: quantities(added) } : undefined,
    omit: needs.claimTemplates?.includes(CHANNEL) ? { deviceClasses: [CHANNEL] } : undefined,
    allow: claimed.length > 0 ? { deviceClasses: claimed } : undefined,
  });
}

/** Its nodes, each of which fits one accelerator pod exactly, and free nodes that it must not be held on. */
function poolsFor(job: PublishedJob) {
  const { podSets, adds, needs, oneDomain } = job;
  const workers = podSets.filter(isAccelerated);
  const count = workers.reduce((sum, podSet) => sum + podSet.count, 0);
  const bare = most(workers.map(({ template }) => requestsOfPod(template.spec!)));
  const whole = amountsOf(quantities(bare), quantities(addedTo(job)));
  const wanted = Object.assign({}, ...workers.map(labelsFor));
  const labelsIn = (domain: string) => ({
    ...(needs.topology && needs.topology !== HOSTNAME && { [needs.topology]: domain }),
    [domainKeyOf(job)]: domain,
    ...wanted,
    disks: 'reachable',
  });
  const pool = (max: number, amounts: Amounts, labels: Record<string, string>) => {
    const resources = { cpu: '0', memory: '0', ...quantities(amounts) };
    return { max, resources: { [build.GPU]: '0', ...resources }, labels };
  };
  const home = labelsIn('home');
  const without = (...keys: string[]) =>
    Object.fromEntries(Object.entries(home).filter(([key]) => !keys.includes(key)));
  const others = podSets.filter((podSet) => !isAccelerated(podSet));
  const forOthers = others.flatMap(({ name, count, template }) =>
    Array.from({ length: count }, () => [
      requestsOfPod(template.spec!),
      requestsOf(adds?.[name]?.initContainers),
    ]).flat(),
  );
  return {
    fit: pool(count, whole, home),
    ...(oneDomain && { short: pool(count - 1, whole, labelsIn('away')) }),
    ...(Object.keys(addedTo(job)).length > 0 && { bare: pool(1, bare, home) }),
    ...(Object.keys(wanted).length > 0 && { unselected: pool(1, whole, without(...Object.keys(wanted))) }),
    ...(needs.boundClaim && { diskless: pool(1, whole, without('disks')) }),
    ...(others.length > 0 && {
      cpu: pool(1, amountsOf(...forOthers.map(quantities)), Object.assign(labelsIn('home'), ...others.map(labelsFor))),
    }),
  };
}

describe.skipIf(!FILE)(`a published job${FILE ? '' : ' (skipped: set USHER_TEST_JOBS)'}`, () => {
  const site = new QueueWorld({ controllers: ['resource-claim-controller'] });

  /** Jobs share these by name, so each is made once. */
  const made = new Map<string, Promise<unknown>>();
  const once = (key: string, make: () => Promise<unknown>) => made.get(key) ?? made.set(key, make()).get(key);

  async function provide({ id, needs }: PublishedJob) {
    const { client, add } = site.world;
    const { topology, boundClaim, claimTemplates = [], priorityClass } = needs;
    if (topology) await add(build.topology(id, [...new Set([topology, HOSTNAME])]));
    await add(build.flavor(id, { nodeLabels: { [SITE]: id }, topologyName: topology && id }));
    if (priorityClass) await once(`class ${priorityClass}`, () => add(build.priorityClass(priorityClass, 500)));
    if (boundClaim) await once(`claim ${boundClaim}`, () => addBoundClaim(client, boundClaim, 'disks', ['reachable']));
    for (const name of claimTemplates) await once(`template ${name}`, () => addClaimTemplate(client, name));
  }

  test('is in the file', ({ expect }) => expect(jobs).not.toEqual([]));

  test.concurrent.for(jobs)(
    '$id is ordered faithfully, and starts on the nodes that were proved',
    async (job, { expect }) => {
      const { client } = site.world;
      const { id, podSets, needs, adds } = job;
      await provide(job);
      const pools = poolsFor(job);
      const q = await site.queue(id, { pools, steps: [stepFor(job)], flavor: id, managedResources: ACCELERATORS });
      const grown = await Promise.all(Object.entries(pools).map(([key, { max }]) => q.free(max, key)));
      const [fit] = grown as [string[]];
      for (const name of needs.claimTemplates ?? []) await addDevices(client, name, grown.flat());

      const gang = await q.workload(podSets, 'a', { delayedTopology: Boolean(needs.topology) });
      await gang.is('Ready');
      const workers = podSets.filter(isAccelerated);
      const accelerated = (pods: readonly Pod[]) =>
        pods.filter(({ spec }) => ACCELERATORS.some((name) => name in requestsOfPod(spec)));
      await gang.until('its placeholders', () => nodesOf(accelerated(gang.placeholders)).length === fit.length);
      expect(nodesOf(accelerated(gang.placeholders))).toEqual([...fit].sort());
      // The nodes fit exactly, so a placeholder cannot be larger than its pod. Nor may it be smaller.
      const real = workers.flatMap(({ name, count, template: { spec } }) => {
        const requests = amountsOf(...[requestsOfPod(spec!), requestsOf(adds?.[name]?.initContainers)].map(quantities));
        return Array.from({ length: count }, () => quantities(requests));
      });
      const byName = (a: Pod, b: Pod) => a.metadata.name.localeCompare(b.metadata.name);
      expect(
        accelerated(gang.placeholders)
          .sort(byName)
          .map(({ spec }) => quantities(requestsOfPod(spec))),
      ).toEqual(real);

      if (needs.topology) await sandbox.play(client, gang.ref, sandbox.placing);
      // Each job's webhook gives its pods label values that no other job has.
      const own = JSON.parse(JSON.stringify(adds ?? {}).replaceAll('"own"', JSON.stringify(id)));
      // Kueue adds the flavor's labels, which keep a launcher off other jobs' nodes.
      for (const { name } of podSets)
        await gang.start(name, { ...own[name], nodeSelector: { ...own[name]?.nodeSelector, [SITE]: id } });
      expect(nodesOf(accelerated(await gang.runs()))).toEqual([...fit].sort());
      await gang.has(0);
      expect(gang.states).toEqual(['Pending', 'Ready']);
    },
  );
});
