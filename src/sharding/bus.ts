/** What carries heartbeats: NATS, or for a lone worker, a loop back to itself. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { NatsConnection } from '@nats-io/transport-node';
import { UserError } from '../util/errors.ts';
import type { Faults } from '../util/faults.ts';
import { heartbeatSubject } from './heartbeat.ts';
import type { NatsSettings } from './nats-credentials.ts';
import { clearConnectionFaults, raiseConnectionFault, reportFaults } from './nats-faults.ts';
import { openLink, keepSubscribed } from './nats.ts';

export interface Bus {
  /** How many of its own heartbeats a worker must hear before it has surely heard every peer's. */
  readonly echoesToJoin: number;
  /** Rejects with a UserError when NATS will never accept this worker. */
  listen(receive: (text: string) => void): Promise<void>;
  publish(text: string): void;
  close(): Promise<void>;
}

export class LoopbackBus implements Bus {
  readonly echoesToJoin = 1;
  #receive?: (text: string) => void;

  async listen(receive: (text: string) => void): Promise<void> {
    this.#receive = receive;
  }

  publish(text: string): void {
    queueMicrotask(() => this.#receive?.(text));
  }

  async close(): Promise<void> {
    this.#receive = undefined;
  }
}

export class NatsBus implements Bus {
  readonly echoesToJoin = 4;
  readonly prefix: string;
  /** Resolves at the first connection, which may be long after the start. That one connection lasts. */
  readonly connected: Promise<NatsConnection>;
  #connection?: NatsConnection;
  #closed = false;

  constructor(settings: NatsSettings, workerId: string, faults: Faults) {
    this.prefix = settings.natsPrefix;
    this.connected = this.#connect(settings, workerId, faults);
    // listen() reports the failure.
    this.connected.catch(() => undefined);
  }

  async listen(receive: (text: string) => void): Promise<void> {
    keepSubscribed(await this.connected, heartbeatSubject(this.prefix), receive);
  }

  publish(text: string): void {
    if (this.#connection && !this.#connection.isClosed()) this.#connection.publish(heartbeatSubject(this.prefix), text);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.race([this.#connection?.flush().catch(() => undefined), sleep(500, undefined, { ref: false })]);
    await this.#connection?.close();
  }

  async #connect(settings: NatsSettings, workerId: string, faults: Faults): Promise<NatsConnection> {
    while (!this.#closed) {
      try {
        const link = await openLink(settings, `usher ${workerId}`);
        clearConnectionFaults(faults);
        void reportFaults(link, settings, faults);
        return (this.#connection = link.connection);
      } catch (error) {
        if (error instanceof UserError) throw error;
        raiseConnectionFault(faults, settings, error);
        await sleep(250);
      }
    }
    return new Promise(() => undefined);
  }
}
