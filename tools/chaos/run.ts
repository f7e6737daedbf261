/** One run of `usher chaos`, from an empty cluster to a verdict. */
import { startCluster, startNats, waitFor, type Defer } from '../sandbox/index.ts';
import { check, type Judgement } from './checker.ts';
import { Crew, type Tenure } from './crew.ts';
import { injectFaults, type Injected, type Schedule } from './faults.ts';
import { KEEP_HISTORY, presentRevision, readHistory, type Change } from './history.ts';
import { startParties, submitLoad } from './load.ts';
import { Observer, type Wait } from './observer.ts';

export interface ChaosOptions extends Schedule {
  readonly workers: number;
}

export interface Outcome extends Judgement {
  readonly options: ChaosOptions;
  readonly startedAt: number;
  readonly endedAt: number;
  readonly submitted: readonly string[];
  readonly history: readonly Change[];
  readonly faults: readonly Injected[];
  readonly tenures: ReadonlyMap<string, readonly Tenure[]>;
  readonly waits: readonly Wait[];
  readonly crashes: readonly string[];
}

/** A worker holds a failed write back for up to 30 s, and the longest script has 8 s of backoffs after that. */
const SETTLE_MS = 120_000;
const PROGRESS_MS = 10_000;

export function hasPassed({ violations, crashes }: Outcome): boolean {
  return violations.length + crashes.length === 0;
}

export async function runChaos(options: ChaosOptions, defer: Defer, say: (line: string) => void): Promise<Outcome> {
  const { seed, duration, workers } = options;
  say(`seed ${seed}: starting etcd, kube-apiserver, three NATS nodes and ${workers} workers on loopback`);
  const cluster = await startCluster({ apiServerArgs: KEEP_HISTORY });
  defer(cluster.stop);
  const nats = await startNats({ nodes: 3 });
  defer(nats.stop);
  const since = await presentRevision(cluster.client);
  await startParties(cluster, seed, defer);
  const observer = new Observer(cluster.client);
  defer(() => observer.stop());
  const crew = new Crew(cluster, nats);
  defer(() => crew.killAll());
  await Promise.all([observer.synced, ...Array.from({ length: workers }, () => crew.hire())]);

  const startedAt = Date.now();
  const tell = (line: string): void => say(`${((Date.now() - startedAt) / 1000).toFixed(0).padStart(4)} s  ${line}`);
  const ticker = setInterval(
    () => tell(`${observer.atRest} of ${observer.seen} Workloads are at their end`),
    PROGRESS_MS,
  );
  defer(() => clearInterval(ticker));
  const faults: Injected[] = [];
  const [submitted] = await Promise.all([
    submitLoad(cluster.client, seed, duration),
    injectFaults({ cluster, nats, crew }, options, (fault) => {
      faults.push(fault);
      tell(`${fault.name}: ${fault.detail}`);
    }),
  ]);

  tell('no more faults; waiting for the Workloads to come to rest');
  const isOver = (): boolean => observer.atRest >= submitted.length || crew.members.length === 0;
  // The checker says what has not come to rest.
  await waitFor('rest', isOver, { timeoutMs: SETTLE_MS, everyMs: 250 }).catch(() => undefined);
  const endedAt = Date.now();
  clearInterval(ticker);
  observer.stop();
  await Promise.all([...crew.members].map((member) => crew.dismiss(member, 'stop')));
  tell('reading the history from the API server');
  const history = await readHistory(cluster, since);
  const { tenures, crashes } = crew;
  const record = { options, startedAt, endedAt, submitted, history, faults, tenures, waits: observer.waits, crashes };
  return { ...check(history, submitted), ...record };
}
