/** One run of `usher chaos`, from an empty cluster to a result. */
import { startCluster, startNats, waitFor, type Defer } from '../sandbox/index.ts';
import { check, type CheckResult, type Recording } from './checker/checker.ts';
import { injectFaults, type Injected, type Schedule } from './faults/schedule.ts';
import { Fleet, type WorkerStatus } from './fleet.ts';
import { KEEP_HISTORY, presentRevision, readHistory } from './history.ts';
import { startParties, submitLoad } from './load.ts';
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

/** A worker holds a failed write back for up to 30 s, and the longest script has 8 s of backoffs after that. */
const SETTLE_MS = 120_000;
const PROGRESS_MS = 10_000;

export function hasPassed({ violations, crashes }: Outcome): boolean {
  return violations.length + crashes.length === 0;
}

export async function runChaos(options: ChaosOptions, defer: Defer, say: (line: string) => void): Promise<Outcome> {
  const { seed, duration, workers, kueue } = options;
  const servers = `etcd, kube-apiserver, kube-scheduler, ${kueue ? 'Kueue, ' : ''}three NATS nodes`;
  say(`seed ${seed}: starting ${servers} and ${workers} workers on loopback`);
  const cluster = await startCluster({ crds: kueue?.crds, apiServerArgs: KEEP_HISTORY });
  defer(cluster.stop);
  const nats = await startNats({ nodes: 3 });
  defer(nats.stop);
  const clock = await startRevisionClock(cluster.etcdUrl);
  defer(clock.stop);
  const since = await presentRevision(cluster.client);
  await grantPermissions(cluster.client);
  const { assertRunning, restartKueue } = await startParties(cluster, { seed, kueueBin: kueue?.bin }, defer);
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
  const [submitted] = await Promise.all([
    submitLoad(cluster.client, seed, duration),
    injectFaults({ cluster, nats, fleet, restartKueue }, options, (fault) => {
      faults.push(fault);
      tell(`${fault.name}: ${fault.detail}`);
    }),
  ]);

  tell('no more faults; waiting for the Workloads to come to rest');
  const isOver = (): boolean => observer.settled >= submitted.length || fleet.members.length === 0;
  // The checker says what has not come to rest.
  await waitFor('rest', isOver, { timeoutMs: SETTLE_MS, everyMs: 250 }).catch(() => undefined);
  assertRunning();
  const endedAt = Date.now();
  clearInterval(ticker);
  observer.stop();
  await Promise.all([...fleet.members].map((member) => fleet.end(member, 'stop')));
  tell('reading the history from the API server');
  const history = await readHistory(cluster, since, clock);
  const { statuses, crashes } = fleet;
  const recording = { options, startedAt, endedAt, submitted, history, faults, statuses, crashes };
  return { ...check(recording), ...recording };
}
