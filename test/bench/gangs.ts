/** What the binding of one placeholder costs a worker, by the number of gangs that wait on its pool. */
import { setTimeout as sleep } from 'node:timers/promises';
import { WORKLOADS } from '../../src/kube/resources.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { PODS, build, type Pod } from '../../tools/sandbox/index.ts';
import { startLoop } from '../../tools/sandbox/stand-in.ts';
import { cpuOf, falseDeaths, profileAt, startFleet } from './fleet.ts';
import { atMost, grouped, progress, sum, times, type Report, type Settings } from './report.ts';
import { inLanes } from './stage.ts';

const SIZE = 8;
const WORKERS = 2;
/** At each length of the line, one gang is filled to warm the workers up, and then these are measured. */
const MEASURED = 8;
/** Each holds one gang. They are few, since what they cost would make a long line look cheap. */
const NODES = 2 * (1 + MEASURED);
/** Far enough apart that a worker cannot read two bindings as one. */
const GAP_MS = 200;
/** The workers are at rest this long after the last change. */
const SETTLE_MS = 1_000;
/** With that, longer than a worker puts off a check's new message. */
const REST_MS = 10_000;

const nameOf = (index: number) => `gang-${String(index).padStart(6, '0')}`;

/** The real scheduler would try all the waiting pods again at each change, and leave the workers no processor. */
function refuse({ client }: sandbox.Cluster, pod: Pod) {
  if (pod.spec.nodeName || pod.status.conditions?.length) return undefined;
  const message = `0/${NODES} nodes are available: ${NODES} Insufficient ${build.GPU}.`;
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message }];
  return client.merge<Pod>(PODS, pod.metadata, { status: { conditions } }, { subresource: 'status' });
}

async function measure(defer: sandbox.Defer, lengths: readonly number[], profile?: string) {
  const cluster = await sandbox.startCluster({ requestCrd: false });
  defer(cluster.stop);
  const { client } = cluster;
  const pool = { name: 'gpus', resources: { [build.GPU]: `${SIZE}` } };
  await sandbox.createAll(
    client,
    ...build.placeholderSetup(),
    ...Array.from({ length: NODES }, (_, index) => build.node(`node-${index}`, pool)),
    build.flavor('default'),
    build.plan('gpus', { steps: [{ provider: 'Placeholders', nodeSelector: { pool: 'gpus' } }] }),
    build.check('gpus', { plan: 'gpus' }),
  );
  defer((await sandbox.startKubelet(client)).stop);
  let changedAt = 0;
  const refused = new Set<string>();
  const scheduler = await startLoop<Pod>(client, PODS, {}, (pod) => {
    changedAt = performance.now();
    if (pod.status.conditions?.length) refused.add(pod.metadata.name);
    return refuse(cluster, pod);
  });
  defer(scheduler.stop);
  const workloads = await sandbox.startMirror<Workload>(client, WORKLOADS);
  defer(workloads.stop);
  workloads.onChange(() => (changedAt = performance.now()));
  const kubeconfig = cluster.kubeconfigFor('usher');
  let fleet = await startFleet(defer, { kubeconfig, size: WORKERS, profile: profileAt(profile, 'gangs') });
  await fleet.settled();
  const until = (what: string, probe: () => unknown) =>
    sandbox.waitFor(what, probe, { guard: fleet.guard, timeoutMs: 900_000 });
  /** In milliseconds, for each worker. */
  const read = () => ({ cpu: sum(fleet.members.map(cpuOf)) / WORKERS, at: performance.now() });
  /** Waits until nothing has changed for a while, and gives the share of a core that a worker took meanwhile. */
  const rest = async () => {
    let from = read();
    await until('the cluster to be quiet', () => {
      if (from.at < changedAt + SETTLE_MS) from = read();
      return performance.now() > from.at + REST_MS;
    });
    const to = read();
    return (to.cpu - from.cpu) / (to.at - from.at);
  };

  let [submitted, filled] = [0, 0];
  const submit = async (index: number) => {
    const workload = build.workload(nameOf(index), { podSets: [build.podSet('main', SIZE)] });
    // The priority fixes the order of the line.
    await sandbox.createAll(client, { ...workload, spec: { ...(workload.spec as object), priority: -index } });
    await sandbox.reserve(client, { namespace: 'default', name: nameOf(index) }, { checks: ['gpus'] });
  };
  /** The first gang in line gets its places one by one. */
  const fill = async () => {
    const [name, node] = [nameOf(filled), `node-${filled++}`];
    for (const pod of [...refused].filter((each) => each.startsWith(name))) {
      const ref = { namespace: build.PLACEHOLDER_NAMESPACE, name: pod };
      const body = JSON.stringify({ metadata: ref, target: { kind: 'Node', name: node } });
      await client.send({ verb: 'create', resource: PODS, ref, subresource: 'binding', body });
      await sleep(GAP_MS);
    }
    const check = () => workloads.objects.get(`default/${name}`)?.status?.admissionChecks?.[0];
    await until(`${name} to be Ready`, () => check()?.state === 'Ready');
  };

  const results = [];
  for (const waiting of lengths) {
    const more = Array.from({ length: filled + 1 + waiting - submitted }, () => submitted++);
    await inLanes(8, more, submit);
    await until(`${submitted} gangs`, () => refused.size >= submitted * SIZE);
    progress(`gangs: ${waiting} wait`);
    await fill();
    const atRest = await rest();
    const from = read();
    for (let gang = 0; gang < MEASURED; gang++) await fill();
    await rest();
    const to = read();
    const busy = { cpu: to.cpu - from.cpu, elapsed: to.at - from.at };
    const each = (busy.cpu - atRest * busy.elapsed) / (MEASURED * SIZE);
    progress(
      `gangs: ${each.toFixed(1)} ms for each binding with ${waiting}, and ${(100 * atRest).toFixed(1)}% at rest`,
    );
    results.push({ waiting, each, atRest, busy });
  }

  // New workers meet the whole line at once.
  const deaths = () => sum(fleet.members.map((member) => falseDeaths(member)));
  const before = deaths();
  await Promise.all(fleet.members.map((member) => member.stop()));
  fleet = await startFleet(defer, { kubeconfig, size: WORKERS });
  await fleet.settled(submitted);
  await rest();
  return { results, falseDeaths: before + deaths() };
}

export async function gangs({ gangs: count, profile }: Settings): Promise<Report> {
  const raw = await sandbox.scoped((defer) => measure(defer, [Math.round(count / 10), count], profile));
  const [few, many] = [raw.results[0]!, raw.results[1]!];
  if (few.each <= 0) throw new Error('A binding’s cost is lost in the noise; run it on a quieter machine.');
  const ratio = many.each / few.each;
  const percent = (share: number) => `${(100 * share).toFixed(1)}% of a core`;
  const lines = [
    {
      measure: `CPU for one placeholder’s binding, with ${grouped(many.waiting)} gangs of ${SIZE} on its pool`,
      usher: `${many.each.toFixed(1)} ms`,
      against: `${few.each.toFixed(1)} ms with ${grouped(few.waiting)}`,
      result: times(ratio),
      target: atMost(ratio, 10),
    },
    { measure: '… and at rest', usher: percent(many.atRest), against: percent(few.atRest) },
    {
      measure: '… workers taken for dead meanwhile, or after a restart of all',
      usher: `${raw.falseDeaths}`,
      target: { text: 'none', met: raw.falseDeaths === 0 },
    },
  ];
  return { lines, raw };
}
