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
  readonly #active = new Map<string, { cause: string; sources: Set<unknown> }>();

  get active(): Fault[] {
    return [...this.#active].map(([topic, { cause }]) => ({ topic, cause }));
  }

  /**
   * A fault that is already active takes the newer cause, and is not announced again.
   * When several parts can see the same fault, each passes itself as `source`, and it lasts until all have cleared it.
   */
  raise(topic: string, cause: string, source?: unknown): void {
    const known = this.#active.get(topic);
    this.#active.set(topic, { cause, sources: (known?.sources ?? new Set()).add(source) });
    if (!known) this.emit('raised', { topic, cause });
  }

  clear(topic: string, source?: unknown): void {
    const fault = this.#active.get(topic);
    if (!fault?.sources.delete(source) || fault.sources.size > 0) return;
    this.#active.delete(topic);
    this.emit('cleared', { topic, cause: fault.cause });
  }
}
