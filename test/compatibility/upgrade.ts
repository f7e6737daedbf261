/** An upgrade or a rollback in place, with the real scheduler and Job controller, while placeholders hold nodes. */
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pod } from '../../tools/sandbox/index.ts';
import { kubectl } from '../support/commands.ts';
import { ownScene } from '../support/proxied.ts';
import { Mirror, auditedCalls, isWrite, type AuditedCall } from '../support/record.ts';
import type { World } from '../support/world.ts';

const { build } = sandbox;
const ACCOUNT = 'system:serviceaccount:usher-system:usher';
/** How long a release leaves an admitted job its placeholders, at the least. */
const HAND_OVER_MS = 10_000;

/** A gang that is taken over may get its budgets, and its namespace the lease. */
export function isAddedToGang({ namespace, what, uri }: AuditedCall) {
  const isLease = what === 'create jobs' || uri.includes('/jobs/usher-lease');
  return namespace === build.PLACEHOLDER_NAMESPACE && (isLease || what.endsWith(' poddisruptionbudgets'));
}

async function install({ cluster }: World, deploy: string) {
  for (const target of ['overlays/single', 'placeholders'])
    await kubectl(cluster, ['apply', '-k', join(deploy, target)]);
}

/** A worker's program, and the manifests that grant its rights. */
export interface Version {
  readonly bin: string;
  readonly deploy: string;
}

/** `from` makes the gangs, and `to` takes them over. */
export async function replaceWorkerOfGangs(world: World, from: Version, to: Version) {
  const { client, cluster } = world;
  const pool = `pool-${crypto.randomUUID().slice(0, 8)}`;
  const steps = [{ provider: 'Placeholders' as const, nodeSelector: { pool }, timeout: '1h' }];
  const { s, start } = await ownScene(world, onTestFinished, { plan: { steps } });
  const { namespace } = s;
  const pods = new Mirror<Pod>(client, sandbox.PODS);
  onTestFinished(() => pods.watch.stop());
  const about = (job: string) => s.about(sandbox.workloadNameOf(job));
  const isOf = (job: string) => (pod: Pod) =>
    pod.spec.nodeSelector?.pool === pool && pod.metadata.name.startsWith(`${about(job).ref.name}-`);
  const placeholders = (job: string) => pods.in(build.PLACEHOLDER_NAMESPACE).filter(isOf(job));
  const running = (some: Pod[]) => some.filter(({ status }) => status.phase === 'Running');
  // Each job has nodes of its own, since without budgets the scheduler may swap like placeholders.
  const node = (job: string, number: number) => build.node(`${pool}-${job}-${number}`, { name: pool, labels: { job } });
  const held = { admitted: 2, ready: 2, waiting: 1 };

  await install(world, from.deploy);
  const token = await kubectl(cluster, ['create', 'token', 'usher', '-n', 'usher-system']);
  const kubeconfig = cluster.kubeconfigFor({ token: token.trim() });
  await s.add(node('admitted', 1), node('admitted', 2), node('ready', 1), node('ready', 2), node('waiting', 1));
  const old = await start({ kubeconfig, bin: from.bin });
  // Kueue is played by hand at first, so that each job stays where the next worker is to find it.
  const reconciler = await sandbox.startJobReconciler(client, { namespace });
  onTestFinished(reconciler.stop);
  for (const [job, count] of Object.entries(held)) {
    await s.add(build.job(job, { namespace, queue: s.check, pods: 2, spec: { nodeSelector: { job } } }));
    await s.until(`the Workload of ${job}`, () => about(job).workload);
    await about(job).reserve();
    await about(job).checkSays(count === 2 ? /2 of 2 placed/ : /1 of 2 placed; .*nodes are available/);
    await expect.poll(() => running(placeholders(job))).toHaveLength(count);
  }
  reconciler.stop();
  await install(world, to.deploy);
  await old.stop();
  await sandbox.admit(client, about('admitted').ref);
  const admittedAt = Date.parse((await about('admitted').untilTrue('Admitted')).lastTransitionTime!);
  const jobs = Object.keys(held);
  const made = jobs.flatMap(placeholders);

  const before = auditedCalls(cluster, ACCOUNT).length;
  await start({ kubeconfig, bin: to.bin });
  await s.settle();
  // On a slow machine, the time for the admitted job's hand-over runs out meanwhile.
  const isDue = ({ verb, uri }: AuditedCall) =>
    verb.startsWith('delete') && uri.includes('job-admitted-') && Date.now() > admittedAt + HAND_OVER_MS;
  const writes = auditedCalls(cluster, ACCOUNT)
    .slice(before)
    .filter((call) => isWrite(call) && [namespace, build.PLACEHOLDER_NAMESPACE].includes(call.namespace!))
    .filter((call) => !isAddedToGang(call) && !isDue(call));
  expect(writes, 'writes at the takeover').toEqual([]);

  const podsOf = (job: string) => pods.in(namespace).filter(({ metadata }) => metadata.name.startsWith(`${job}-`));
  onTestFinished((await sandbox.startJobReconciler(client, { namespace })).stop);
  for (const job of jobs) {
    if (job === 'waiting') await s.add(node(job, 2));
    await about(job).checkIs('Ready');
    if (job !== 'admitted') await sandbox.admit(client, about(job).ref);
    await expect.poll(() => running(podsOf(job)), { message: `the pods of ${job}` }).toHaveLength(2);
    await expect.poll(() => placeholders(job), { message: `what is left of ${job}'s gang` }).toEqual([]);
  }
  const uids = (some: Pod[]) => some.map(({ metadata }) => `${metadata.name} ${metadata.uid}`).sort();
  const ever = jobs.flatMap((job) => pods.created(build.PLACEHOLDER_NAMESPACE).filter(isOf(job)));
  expect(uids(ever), 'every placeholder that there has been').toEqual(uids(made));
  expect(made).toHaveLength(6);
}
