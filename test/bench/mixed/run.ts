/** One contender plays one seed's jobs, in a cluster of its own. */
import { setTimeout as sleep } from 'node:timers/promises';
import { WORKLOADS } from '../../../src/kube/resources.ts';
import type { Workload } from '../../../src/kueue/objects.ts';
import * as sandbox from '../../../tools/sandbox/index.ts';
import { sum } from '../report.ts';
import { openCrds } from '../trace/cell.ts';
import { POOL, manifestOf, poolAndQueue, type MixedJob } from './jobs.ts';
import { startTraining } from './training.ts';

const { build } = sandbox;
/** A run is stuck when no job has finished for this long, beyond the longest job's time. */
const STUCK_S = 45;
/** Kueue counts in whole seconds. */
const BACKOFF = { backoffBaseSeconds: 1, backoffMaxSeconds: 4 };

export interface Contender {
  readonly withUsher: boolean;
  /** These two are for Kueue's `waitForPodsReady`. */
  readonly blockAdmission: boolean;
  readonly timeoutSeconds: number;
}

const USHER_OBJECTS = [
  ...build.placeholderSetup(),
  build.plan('machines', { steps: [{ provider: 'Placeholders', nodeSelector: { pool: POOL } }] }),
  build.check('machines', { plan: 'machines' }),
];

export type Run = Awaited<ReturnType<typeof run>>;

export async function run(defer: sandbox.Defer, contender: Contender, jobs: readonly MixedJob[]) {
  const { withUsher, blockAdmission, timeoutSeconds } = contender;
  const cluster = await sandbox.startCluster({ crds: false });
  defer(cluster.stop);
  const { client } = cluster;
  await sandbox.installCrds(client, openCrds({ requests: false }));
  defer((await sandbox.startKubelet(client)).stop);
  const controlPlane = await sandbox.startControlPlane(cluster);
  defer(controlPlane.stop);
  await sandbox.createAll(client, ...(withUsher ? USHER_OBJECTS : []), ...poolAndQueue(withUsher ? ['machines'] : []));

  const waitForPodsReady = { timeout: `${timeoutSeconds}s`, blockAdmission, requeuingStrategy: BACKOFF };
  const programs = [await sandbox.startKueue(cluster, { waitForPodsReady })];
  defer(() => Promise.all(programs.map((program) => program.kill())));
  if (withUsher) {
    const worker = await sandbox.startWorker({ kubeconfig: cluster.kubeconfigFor('usher') });
    programs.push(worker);
    await worker.ready();
  }
  const guard = () => [controlPlane, ...programs].forEach((program) => program.assertRunning());

  // The clock starts only once every party has shown that it is up.
  await sandbox.createAll(client, build.job('warm-up', { runMs: 0 }));
  const warmUp = () => client.get<sandbox.Job>(sandbox.JOBS, { namespace: 'default', name: 'warm-up' });
  await sandbox.waitFor('a first job to run', async () => (await warmUp())?.status.succeeded, { guard });

  const startedAt = performance.now();
  const now = () => (performance.now() - startedAt) / 1000;
  const training = await startTraining(defer, client, jobs, now);
  for (const job of jobs) {
    await sleep(Math.max(0, job.at - now()) * 1000);
    await sandbox.createAll(client, manifestOf(job));
  }
  const patience = STUCK_S + Math.max(...jobs.map(({ work }) => work));
  let latest = { done: 0, at: now() };
  const isOver = () => {
    if (training.done() > latest.done) latest = { done: training.done(), at: now() };
    return latest.done === jobs.length || now() - latest.at > patience;
  };
  await sandbox.waitFor('the jobs to finish', isOver, { guard, timeoutMs: Infinity });
  const result = { seconds: now(), jobs: training.results() };
  const evictions = (await client.list<Workload>(WORKLOADS)).flatMap(
    ({ status }) => status?.schedulingStats?.evictions ?? [],
  );
  return { ...contender, ...result, evictions: sum(evictions.map(({ count }) => count)) };
}
