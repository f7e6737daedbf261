/** One worker: a controller that acts on the shards that its membership of the fleet gives it. */
import type { Logger } from 'pino';
import { Controller, type ControllerOptions } from '../controller/controller.ts';
import { LoopbackBus, NatsBus, type Bus } from './bus.ts';
import { logFaults } from './fault-log.ts';
import { Membership } from './membership.ts';
import type { NatsSettings } from './nats-credentials.ts';

export interface WorkerOptions extends ControllerOptions, NatsSettings {
  readonly shards: number;
}

export class Worker extends Controller {
  readonly membership: Membership;
  /** Absent without `--nats`. */
  readonly nats?: NatsBus;
  /** Never resolves. It rejects when the worker cannot go on: a missing CRD, a refused permission, a fleet that disagrees. */
  readonly failure: Promise<never>;
  readonly #bus: Bus;
  readonly #stopLoggingFaults: () => void;
  #synced = false;

  constructor(
    readonly options: WorkerOptions,
    log: Logger,
  ) {
    super(options, log);
    const { workerId, controllerName, lifecycle, shards } = options;
    this.#stopLoggingFaults = logFaults(this.client, log);
    this.nats = options.nats.length > 0 ? new NatsBus(options, workerId, this.client.faults) : undefined;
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
      faults: () => this.client.faults.active,
      now: () => this.client.now(),
    });
    this.membership.on('assigned', (assignment, peersUnknown) => {
      log.info(
        { members: assignment.members, shards: assignment.owned.length, blind: peersUnknown },
        'shards assigned',
      );
      this.assign(assignment, peersUnknown);
    });
    this.membership.on('state', (state) =>
      log[state === 'blind' || state === 'stale' ? 'warn' : 'info']({ state }, 'worker state'),
    );
    this.failure = new Promise((_, reject) => {
      this.membership.on('refused', reject);
      this.watches.synced.then(() => (this.#synced = true), reject);
    });
    this.membership.start();
  }

  /** A worker that cannot reach NATS admits Workloads all the same, and a rollout must not wait for NATS. */
  get ready(): boolean {
    return this.membership.state === 'joined' || this.membership.state === 'blind';
  }

  /** Hands the shards over at once, and finishes the writes in flight. */
  override async stop(): Promise<void> {
    this.membership.leave();
    this.#stopLoggingFaults();
    await super.stop();
    await this.#bus.close();
  }
}
