/** What carries heartbeats: NATS, or for a lone worker, a loop back to itself. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { NatsConnection } from 'nats';
import type { Logger } from 'pino';
import { UserError, messageOf } from '../errors.ts';
import { heartbeatSubject } from './heartbeat.ts';
import { connectNats, describeServers, type NatsSettings } from './nats.ts';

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

  constructor(settings: NatsSettings, workerId: string, log: Logger) {
    this.prefix = settings.natsPrefix;
    this.connected = this.#connect(settings, workerId, log);
    // listen() reports the failure.
    this.connected.catch(() => undefined);
  }

  async listen(receive: (text: string) => void): Promise<void> {
    const connection = await this.connected;
    connection.subscribe(heartbeatSubject(this.prefix), {
      callback: (error, message) => error ?? receive(message.string()),
    });
  }

  publish(text: string): void {
    if (this.#connection && !this.#connection.isClosed()) this.#connection.publish(heartbeatSubject(this.prefix), text);
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.race([this.#connection?.flush().catch(() => undefined), sleep(500, undefined, { ref: false })]);
    await this.#connection?.close();
  }

  async #connect(settings: NatsSettings, workerId: string, log: Logger): Promise<NatsConnection> {
    for (let failures = 0; !this.#closed; failures++) {
      try {
        return (this.#connection = await connectNats(settings, `usher ${workerId}`));
      } catch (error) {
        if (error instanceof UserError) throw error;
        if (failures === 0)
          log.warn({ servers: describeServers(settings), cause: messageOf(error) }, 'cannot reach NATS; still trying');
        await sleep(250);
      }
    }
    return new Promise(() => undefined);
  }
}
