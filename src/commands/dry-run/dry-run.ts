/** `usher run --dry-run`: the watches and the rules of a worker, with no writer, no events and no NATS. */
import pLimit from 'p-limit';
import type { Logger } from 'pino';
import { concernsUsher } from '../../../machines/rules/facts.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import { decide } from '../../../machines/workload/chart.ts';
import { KubeClient } from '../../kube/client.ts';
import { logFaults } from '../../sharding/fault-log.ts';
import type { WorkerOptions } from '../../sharding/worker.ts';
import { Store, type StoredView } from '../../store/store.ts';
import { Watches } from '../../store/watches.ts';
import { messageOf } from '../../util/errors.ts';
import { WorkQueue } from '../../util/work-queue.ts';
import { compareContents } from './contents.ts';
import { DifferenceLog } from './difference-log.ts';
import { differencesIn, differencesOfCheck, type Difference } from './differences.ts';

export interface DryRunOptions extends WorkerOptions {
  /** In milliseconds. */
  readonly dryRunGrace: number;
}

interface Comparison {
  /** What it rested on, beside the request. */
  readonly basis: string;
  readonly differences: readonly Difference[];
}

const TICK_MS = 250;
const READ_AGAIN_MS = 2_000;
const MOST_COMPARISONS = 4;

export class DryRun {
  readonly client: KubeClient;
  /** Never resolves. It rejects for a missing CRD or a refused permission. */
  readonly failure: Promise<never>;
  readonly watches: Watches;
  readonly #store: Store;
  readonly #differences: DifferenceLog;
  /** Workloads to look at on the next tick. */
  readonly #due = new Set<string>();
  /** For each Workload that concerns usher, the last comparison of each request, by uid. */
  readonly #contents = new Map<string, Map<string, Comparison>>();
  #checks = new Set<string>();
  readonly #comparing = pLimit(MOST_COMPARISONS);
  readonly #readAgain = new WorkQueue((key: string) => this.#due.add(key));
  #compared = 0;
  #seen = 0;
  #timer?: NodeJS.Timeout;

  constructor(
    options: DryRunOptions,
    private readonly log: Logger,
  ) {
    const { kubeconfig, context, kubeQps: qps } = options;
    this.client = new KubeClient({ kubeconfig, context, qps });
    this.#store = new Store(options);
    logFaults(this.client, log);
    this.#differences = new DifferenceLog(options.dryRunGrace, log);
    this.#store.on('workload', (key) => this.#due.add(key));
    this.#store.on('catalog', (changed) => {
      if (changed) for (const key of this.#store.workloads.keys()) this.#due.add(key);
    });
    this.watches = new Watches(this.client, this.#store, log);
    this.failure = new Promise((_, reject) => void this.watches.synced.then(() => this.#begin(), reject));
    if (options.nats.length > 0) log.info('a dry run joins no fleet, so --nats is not used');
  }

  get ready(): boolean {
    return this.#timer !== undefined && this.watches.healthy;
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    this.watches.stop();
    const { reported: differences, standing } = this.#differences;
    if (this.#timer)
      this.log.info({ workloads: this.#seen, comparisons: this.#compared, differences, standing }, 'dry run summary');
    this.#timer = undefined;
    await this.client.close();
  }

  #begin(): void {
    const checks = [...this.#store.catalog.checks.keys()];
    if (checks.length > 0) this.log.info({ checks }, 'comparing; nothing will be written');
    else
      this.log.warn(
        { controllerName: this.#store.identity.controllerName },
        'no AdmissionCheck has this controllerName, so there is nothing to compare',
      );
    this.#timer = setInterval(() => this.#tick(), TICK_MS);
  }

  #tick(): void {
    // What looks undone through a broken watch may have been done.
    if (!this.watches.healthy) return;
    const now = this.client.now();
    const { catalog, objects } = this.#store;
    for (const name of new Set([...this.#checks, ...catalog.checks.keys()])) {
      const [check, settings] = [objects.checks.get(name), catalog.checks.get(name)];
      this.#differences.note({ check: name }, check && settings ? differencesOfCheck(check, settings) : [], now);
    }
    this.#checks = new Set(catalog.checks.keys());
    for (const key of [...this.#due]) {
      this.#due.delete(key);
      try {
        this.#look(key, now);
      } catch (error) {
        this.log.error({ workload: key, cause: messageOf(error) }, 'cannot compare');
      }
    }
  }

  #look(key: string, now: number): void {
    const view = this.#store.view(key);
    if (!view || !concernsUsher(view)) {
      this.#contents.delete(key);
      return void this.#differences.note({ workload: key }, [], now);
    }
    const { state, writes, facts } = decide(view, now);
    const differences = writes.flatMap((write) => differencesIn(write, view));
    const before = this.#contents.get(key);
    const contents = new Map<string, Comparison>();
    if (!before) this.#seen += 1;
    this.#contents.set(key, contents);
    for (const verdict of facts.verdicts) {
      if (!verdict.order) continue;
      const { uid } = verdict.order;
      const basis = `${view.workload.assignment}/${verdict.check.state}`;
      // The last comparison stands until a new one is in.
      const last = before?.get(uid);
      if (last) contents.set(uid, last);
      differences.push(...(last?.differences ?? []));
      if (last?.basis !== basis) this.#compare(key, view, verdict, { uid, basis });
    }
    const ripening = this.#differences.note({ workload: key, state }, differences, now);
    if (ripening || facts.deadline !== undefined) this.#due.add(key);
  }

  #compare(key: string, view: StoredView, verdict: Verdict, { uid, basis }: { uid: string; basis: string }): void {
    if (this.#comparing.pendingCount > 0 || this.#readAgain.has(key)) return void this.#due.add(key);
    void this.#comparing(() => compareContents(this.client, this.#store, view, verdict))
      .catch((error: unknown) => {
        // A read that failed is no proof that the two agree. It stands as a difference until a later one succeeds.
        const found = `it cannot be read: ${messageOf(error)}`;
        const unread = { id: `unread/${uid}`, would: `compare ${verdict.order?.name}`, found };
        this.#contents.get(key)?.set(uid, { basis: '', differences: [unread] });
        this.#readAgain.add(key, READ_AGAIN_MS);
        return undefined;
      })
      .then((differences) => {
        this.#due.add(key);
        if (!differences) return;
        this.#compared += 1;
        this.#contents.get(key)?.set(uid, { basis, differences });
      });
  }
}
