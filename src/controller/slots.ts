/** Who writes next: urgent work first, then namespaces in turn. A Workload holds at most one ticket. */

export interface Ticket {
  readonly namespace: string;
  urgent: boolean;
  readonly grant: () => void;
}

type Lane = Map<string, Set<Ticket>>;

export class Slots {
  readonly #urgent: Lane = new Map();
  readonly #normal: Lane = new Map();
  readonly #inUse = new Map<string, number>();
  #free: number;
  #waiting = 0;
  #onIdle?: () => void;

  /** `perNamespace` is less than `size`, so that a webhook that hangs in one namespace cannot stop the rest. */
  constructor(
    private readonly size = 16,
    private readonly perNamespace = 12,
  ) {
    this.#free = size;
  }

  get waiting(): number {
    return this.#waiting;
  }

  enqueue(ticket: Ticket): void {
    const lane = this.#laneOf(ticket);
    lane.set(ticket.namespace, (lane.get(ticket.namespace) ?? new Set<Ticket>()).add(ticket));
    this.#waiting += 1;
    this.#serve();
  }

  /** False when the ticket was not waiting. */
  withdraw(ticket: Ticket): boolean {
    const lane = this.#laneOf(ticket);
    const tickets = lane.get(ticket.namespace);
    if (!tickets?.delete(ticket)) return false;
    if (tickets.size === 0) lane.delete(ticket.namespace);
    this.#waiting -= 1;
    return true;
  }

  promote(ticket: Ticket): void {
    if (ticket.urgent || !this.withdraw(ticket)) return;
    ticket.urgent = true;
    this.enqueue(ticket);
  }

  release({ namespace }: Ticket): void {
    const used = (this.#inUse.get(namespace) ?? 1) - 1;
    if (used > 0) this.#inUse.set(namespace, used);
    else this.#inUse.delete(namespace);
    this.#free += 1;
    this.#serve();
    if (this.#free === this.size) this.#onIdle?.();
  }

  /** Resolves once nothing is in flight. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.#free === this.size ? resolve() : (this.#onIdle = resolve)));
  }

  #laneOf(ticket: Ticket): Lane {
    return ticket.urgent ? this.#urgent : this.#normal;
  }

  #serve(): void {
    while (this.#free > 0) {
      const ticket = this.#next(this.#urgent) ?? this.#next(this.#normal);
      if (!ticket) return;
      this.#free -= 1;
      this.#inUse.set(ticket.namespace, (this.#inUse.get(ticket.namespace) ?? 0) + 1);
      ticket.grant();
    }
  }

  #next(lane: Lane): Ticket | undefined {
    for (const [namespace, tickets] of lane) {
      const [ticket] = tickets;
      if (!ticket || (this.#inUse.get(namespace) ?? 0) >= this.perNamespace) continue;
      this.withdraw(ticket);
      // To the back of the line.
      if (lane.delete(namespace)) lane.set(namespace, tickets);
      return ticket;
    }
    return undefined;
  }
}
