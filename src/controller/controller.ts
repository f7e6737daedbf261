/** The parts that watch Kubernetes, host the actors and make their writes, wired together. */
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import QuickLRU from 'quick-lru';
import { cut } from '../../machines/rules/text.ts';
import { KubeClient, type Verb } from '../kube/client.ts';
import type { KubeconfigChoice } from '../kube/kubeconfig.ts';
import { keyOf, type Resource } from '../kube/resources.ts';
import { RefusalError } from '../providers/refusal.ts';
import { LiveReads } from '../store/live.ts';
import { Store, type Identity } from '../store/store.ts';
import { Watches } from '../store/watches.ts';
import { messageOf } from '../util/errors.ts';
import { Activation } from './activation.ts';
import type { Assignment } from './assignment.ts';
import { Flusher } from './flusher.ts';
import { Host } from './host.ts';
import { Orphans } from './orphans.ts';
import { PlanKeeper } from './plans/keeper.ts';
import { Recorder } from './recorder.ts';
import { WorkloadWriter } from './workload-writer.ts';
import { Writer } from './writer.ts';

export interface ControllerOptions extends Identity, KubeconfigChoice {
  readonly workerId: string;
  readonly kubeQps: number;
}

interface ControllerEvents {
  call: [verb: Verb, resource: Resource, code: number];
}

const EVENT_DRAIN_MS = 2_000;
const TEND_EVERY_MS = 3_000;
const MOST_REMEMBERED_FAILURES = 10_000;

export class Controller extends EventEmitter<ControllerEvents> {
  readonly client: KubeClient;
  readonly store: Store;
  readonly watches: Watches;
  readonly recorder: Recorder;
  readonly writer: Writer;
  readonly flusher: Flusher;
  readonly host: Host;
  readonly #activation: Activation;
  readonly #plans: PlanKeeper;
  readonly #orphans: Orphans;
  readonly #tending = setInterval(() => this.#tend(), TEND_EVERY_MS).unref();
  #knowsNoPeer = false;

  constructor(
    options: ControllerOptions,
    readonly log: Logger,
  ) {
    super();
    const { workerId, kubeconfig, context } = options;
    this.client = new KubeClient({
      kubeconfig,
      context,
      qps: options.kubeQps,
      onCall: (...call) => this.emit('call', ...call),
    });
    const { client } = this;
    const store = (this.store = new Store(options, () => client.now()));
    this.watches = new Watches(client, store, log);
    const recorder = (this.recorder = new Recorder(client, workerId, log));
    const live = new LiveReads(client, store);
    const workloads = new WorkloadWriter(client, live, store.fieldManager);
    const plans = (this.#plans = new PlanKeeper(client, store, live));
    // Among workers that know each other, a collision only means that a shard is moving.
    const onRival = (): void => void (this.#knowsNoPeer && this.flusher.noteRival());
    this.writer = new Writer({ client, store, live, workloads, plans, recorder, onRival });
    this.flusher = new Flusher(this.writer, () => this.watches.probe());
    this.host = new Host(store, this.flusher, log, () => client.now());
    this.#activation = new Activation(client, store, live, log);
    this.#orphans = new Orphans(client, store, this.writer.orders, this.flusher.queue, log);
    this.#narrate();
  }

  /** With `peersUnknown`, a peer's death would go unheard, so this worker also looks after their work. */
  assign(assignment: Assignment, peersUnknown: boolean): void {
    const isMine = (key: string): boolean => peersUnknown || assignment.owns(key);
    this.#knowsNoPeer = assignment.members.length === 1;
    this.flusher.expectRivals(peersUnknown && this.#knowsNoPeer);
    this.host.assign(assignment, peersUnknown);
    for (const part of [this.#activation, this.#plans, this.#orphans]) part.assign(isMine);
  }

  /** Finishes the writes in flight. */
  async stop(): Promise<void> {
    clearInterval(this.#tending);
    for (const part of [this.host, this.watches, this.#plans, this.#orphans]) part.stop();
    await Promise.all([this.flusher.queue.idle(), this.#activation.stop()]);
    await Promise.race([this.recorder.drain(), sleep(EVENT_DRAIN_MS, undefined, { ref: false })]);
    await this.client.close();
  }

  #tend(): void {
    for (const provider of this.store.providers)
      provider.tend?.(this.client).catch((error: unknown) => {
        this.log.warn({ provider: provider.name, cause: messageOf(error) }, 'upkeep failed; it will be tried again');
      });
  }

  #narrate(): void {
    const { log } = this;
    this.host.on('transition', ({ key, from, to }) =>
      log[from ? 'info' : 'debug']({ workload: key, from, to }, 'transition'),
    );

    // A write that keeps failing is logged once for each cause. A server's refusal can quote a pod's
    // environment, so a creation's cause goes only to the check, which is as private as the Workload.
    const causes = new QuickLRU<string, string>({ maxSize: MOST_REMEMBERED_FAILURES });
    this.writer.on('written', (_, view) => causes.delete(view.workload.uid));
    this.writer.on('failed', (write, { workload }, error) => {
      const cause =
        error instanceof RefusalError
          ? 'the creation was refused; the check has the message'
          : cut(messageOf(error), 1_024);
      if (causes.get(workload.uid) === cause) return;
      causes.set(workload.uid, cause);
      log.warn({ workload: keyOf(workload), write: write.kind, cause }, 'a write failed; it will be planned again');
    });
  }
}
