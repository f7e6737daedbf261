/** One run of `usher chaos`, from an empty cluster to a result. */
import { startCluster, startNats, waitFor, type Defer } from '../sandbox/index.ts';
import { check, type CheckResult, type Recording } from './checker/checker.ts';
import { injectFaults, type Injected, type Schedule } from './faults/schedule.ts';
import { Fleet, type WorkerStatus } from './fleet.ts';
import { KEEP_HISTORY, presentRevision, readHistory } from './history.ts';
import { canRun, deactivate, drawJobs, submitJobs } from './jobs.ts';
import { startParties, submitLoad } from './load.ts';
import { isMover } from './markets.ts';
import { playMovers } from './movers.ts';
import { workloadOf } from './objects.ts';
import { Observer } from './observer.ts';
import { grantPermissions } from './permissions.ts';
import { startRevisionClock } from './revision-clock.ts';

export interface ChaosOptions extends Schedule {
  readonly workers: number;
  /** A real Kueue in place of the scheduler's stand-in: its program, and a directory with the CRDs that it needs. */
  readonly kueue?: { readonly bin: string; readonly crds: string };
}

export interface Outcome extends Recording, CheckResult {
  readonly options: ChaosOptions;
  readonly endedAt: number;
  readonly faults: readonly Injected[];
  readonly statuses: ReadonlyMap<string, readonly WorkerStatus[]>;
  readonly crashes: readonly string[];
}

/** How long no Workload may come to rest. A worker holds a failed write back for up to 30 s, and backoffs follow. */
const STUCK_MS = 90_000;
const PROGRESS_MS = 10_000;

export function hasPassed({ violations, crashes }: Outcome): boolean {
  return violations.length + crashes.length === 0;
}

/** False when the Workloads are stuck short of that count. The checker then says which. */
async function comeToRest(observer: Observer, fleet: Fleet, count: number): Promise<boolean> {
  for (let most = observer.settled; most < count; most = Math.max(most, observer.settled)) {
    const moves = (): boolean => observer.settled > most || fleet.members.length === 0;
    const moved = await waitFor('rest', moves, { timeoutMs: STUCK_MS, everyMs: 250 }).catch(() => false);
    if (!moved || fleet.members.length === 0) return false;
  }
  return true;
}

export async function runChaos(options: ChaosOptions, defer: Defer, say: (line: string) => void): Promise<Outcome> {
  const { seed, duration, workers, kueue } = options;
  const servers = `etcd, kube-apiserver, kube-scheduler, the Job controller, ${kueue ? 'Kueue, ' : ''}three NATS nodes`;
  say(`seed ${seed}: starting ${servers} and ${workers} workers on loopback`);
  const cluster = await startCluster({ crds: kueue?.crds, apiServerArgs: KEEP_HISTORY });
  defer(cluster.stop);
  const nats = await startNats({ nodes: 3 });
  defer(nats.stop);
  const clock = await startRevisionClock(cluster.etcdUrl);
  defer(clock.stop);
  const since = await presentRevision(cluster.client);
  const parties = await startParties(cluster, { seed, kueueBin: kueue?.bin }, defer);
  const { assertRunning, restartSchedulers, nodeAutoscaler } = parties;
  await grantPermissions(cluster.client);
  const observer = new Observer(cluster.client);
  defer(() => observer.stop());
  const fleet = new Fleet(cluster, nats);
  defer(() => fleet.killAll());
  await Promise.all([observer.synced, ...Array.from({ length: workers }, () => fleet.start())]);

  const startedAt = Date.now();
  const tell = (line: string): void => say(`${((Date.now() - startedAt) / 1000).toFixed(0).padStart(4)} s  ${line}`);
  const ticker = setInterval(
    () => tell(`${observer.settled} of ${observer.seen} Workloads are at their end`),
    PROGRESS_MS,
  );
  defer(() => clearInterval(ticker));
  const faults: Injected[] = [];
  const jobs = drawJobs(seed, duration);
  const moving = playMovers(cluster.client, nodeAutoscaler, duration, STUCK_MS);
  const [scripted] = await Promise.all([
    submitLoad(cluster.client, seed, duration),
    submitJobs(cluster.client, jobs),
    injectFaults({ cluster, nats, fleet, restartSchedulers }, options, (fault) => {
      faults.push(fault);
      tell(`${fault.name}: ${fault.detail}`);
    }),
  ]);

  tell('no more faults; waiting for the Workloads to come to rest');
  const submitted = [...scripted, ...jobs.map(({ name }) => name)];
  const movers = await moving;
  // The Jobs that can never fit stay in the way until all the others have run.
  const hopeless = jobs.filter((job) => !canRun(job));
  if (await comeToRest(observer, fleet, submitted.length - hopeless.length)) {
    await deactivate(cluster.client, hopeless);
    await comeToRest(observer, fleet, submitted.length);
  }
  assertRunning();
  const endedAt = Date.now();
  clearInterval(ticker);
  observer.stop();
  await Promise.all([...fleet.members].map((member) => fleet.end(member, 'stop')));
  tell('reading the history from the API server');
  const changes = await readHistory(cluster, since, clock);
  const history = changes.filter((change) => !isMover(workloadOf(change)));
  const moves = { movers, changes: changes.filter((change) => isMover(workloadOf(change))) };
  const { statuses, crashes } = fleet;
  const recording = { options, startedAt, endedAt, submitted, history, moves, faults, statuses, crashes };
  return { ...check(recording), ...recording };
}
