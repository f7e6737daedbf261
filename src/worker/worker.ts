/** One worker: its parts, wired together. */
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { cut } from '../../machines/text.ts';
import { messageOf } from '../errors.ts';
import { KubeClient, type Verb } from '../kube/client.ts';
import type { KubeconfigChoice } from '../kube/kubeconfig.ts';
import { keyOf, type Resource } from '../kube/resources.ts';
import { Store, type Identity } from '../kueue/store.ts';
import { LoopbackBus, NatsBus, type Bus } from '../shards/bus.ts';
import { Membership } from '../shards/membership.ts';
import type { NatsSettings } from '../shards/nats.ts';
import { Activation } from './activation.ts';
import { Refusal } from './creation.ts';
import { Flusher } from './flusher.ts';
import { Host } from './host.ts';
import { Recorder } from './recorder.ts';
import { Watches } from './watches.ts';
import { Writer } from './writer.ts';

export interface WorkerOptions extends Identity, KubeconfigChoice, NatsSettings {
  readonly workerId: string;
  readonly shards: number;
  readonly kubeQps: number;
}

interface WorkerEvents {
  call: [verb: Verb, resource: Resource, code: number];
}

const EVENT_DRAIN_MS = 2_000;
const MOST_REMEMBERED_FAILURES = 10_000;

export class Worker extends EventEmitter<WorkerEvents> {
  readonly client: KubeClient;
  readonly store: Store;
  readonly watches: Watches;
  readonly recorder: Recorder;
  readonly writer: Writer;
  readonly flusher: Flusher;
  readonly host: Host;
  readonly membership: Membership;
  /** Absent without `--nats`. */
  readonly nats?: NatsBus;
  /** Never resolves. It rejects when the worker cannot go on: a missing CRD, a refused permission, a fleet that disagrees. */
  readonly failure: Promise<never>;
  readonly #bus: Bus;
  readonly #activation: Activation;
  #synced = false;

  constructor(
    readonly options: WorkerOptions,
    readonly log: Logger,
  ) {
    super();
    const { workerId, controllerName, lifecycle, shards, kubeconfig, context } = options;
    this.client = new KubeClient({
      kubeconfig,
      context,
      qps: options.kubeQps,
      onCall: (...call) => this.emit('call', ...call),
    });
    this.store = new Store({ controllerName, lifecycle });
    this.watches = new Watches(this.client, this.store, log);
    this.recorder = new Recorder(this.client, workerId, log);
    this.writer = new Writer(this.client, this.store, this.recorder);
    this.flusher = new Flusher(this.writer, () => this.watches.probe());
    this.host = new Host(this.store, this.flusher, log);
    this.#activation = new Activation(this.client, this.store, log);
    this.nats = options.nats.length > 0 ? new NatsBus(options, workerId, log) : undefined;
    this.#bus = this.nats ?? new LoopbackBus();
    this.membership = new Membership({
      id: workerId,
      shards,
      lifecycle,
      controllerName,
      bus: this.#bus,
      // No actor starts until every kind has synced, since it would take what is not yet listed for absent.
      watchesHealthy: () => this.#synced && this.watches.healthy,
      actors: () => this.host.size,
    });
    this.membership.on('assigned', (assignment, blind) => {
      log.info({ members: assignment.members, shards: assignment.owned.length, blind }, 'shards assigned');
      this.host.assign(assignment, blind);
      this.#activation.assign((name) => blind || assignment.owns(name));
    });
    this.failure = new Promise((_, reject) => {
      this.membership.on('refused', reject);
      this.watches.synced.then(() => (this.#synced = true), reject);
    });
    this.#narrate();
    this.membership.start();
  }

  /** A blind worker admits Workloads all the same, and a rollout must not wait for NATS. */
  get ready(): boolean {
    return this.membership.state === 'joined' || this.membership.state === 'blind';
  }

  /** Hands the shards over at once, and finishes the writes in flight. */
  async stop(): Promise<void> {
    this.membership.leave();
    this.host.stop();
    this.watches.stop();
    await Promise.all([this.flusher.slots.idle(), this.#activation.stop()]);
    await Promise.race([this.recorder.drain(), sleep(EVENT_DRAIN_MS, undefined, { ref: false })]);
    await Promise.all([this.#bus.close(), this.client.close()]);
  }

  #narrate(): void {
    const { log } = this;
    this.membership.on('state', (state) =>
      log[state === 'blind' || state === 'stale' ? 'warn' : 'info']({ state }, 'worker state'),
    );
    this.host.on('transition', ({ key, from, to }) =>
      log[from ? 'info' : 'debug']({ workload: key, from, to }, 'transition'),
    );

    // A write that keeps failing is logged once for each cause. A server's refusal can quote a pod's
    // environment, so a creation's cause goes only to the check, which is as private as the Workload.
    const causes = new Map<string, string>();
    this.writer.on('written', (_, view) => causes.delete(view.workload.uid));
    this.writer.on('failed', (write, { workload }, error) => {
      const cause =
        error instanceof Refusal ? 'the creation was refused; the check has the message' : cut(messageOf(error), 1_024);
      if (causes.get(workload.uid) === cause) return;
      if (causes.size >= MOST_REMEMBERED_FAILURES) causes.clear();
      causes.set(workload.uid, cause);
      log.warn({ workload: keyOf(workload), write: write.kind, cause }, 'a write failed; it will be planned again');
    });
  }
}
