/** What is wrong with a connection, a credential or a right at this moment, so that each is reported once. */
import { EventEmitter } from 'node:events';

export interface Fault {
  /** From a small fixed set, since it is a metric's label. */
  readonly topic: string;
  readonly cause: string;
}

interface FaultEvents {
  raised: [fault: Fault];
  cleared: [fault: Fault];
}

export class Faults extends EventEmitter<FaultEvents> {
  readonly #active = new Map<string, Fault>();

  get active(): Fault[] {
    return [...this.#active.values()];
  }

  /** A fault that is already active takes the newer cause, and is not announced again. */
  raise(topic: string, cause: string): void {
    const known = this.#active.has(topic);
    this.#active.set(topic, { topic, cause });
    if (!known) this.emit('raised', { topic, cause });
  }

  clear(topic: string): void {
    const fault = this.#active.get(topic);
    if (!fault) return;
    this.#active.delete(topic);
    this.emit('cleared', fault);
  }
}
