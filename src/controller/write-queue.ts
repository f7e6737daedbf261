/** Who writes next: urgent work first, then one namespace after another. A Workload holds at most one ticket. */

export interface Ticket {
  readonly namespace: string;
  urgent: boolean;
  readonly grant: () => void;
}

type Lane = Map<string, Set<Ticket>>;

interface Running {
  readonly startedAt: number;
  /** Whether it counts against the shared limit. */
  shared: boolean;
}

/** A namespace whose writes take this long leaves the shared limit, so that however many are slow, the rest go on. */
const SLOW_MS = 500;
/** One whose writes take this long gets few at once, since each also holds a seat in the API server. */
const HUNG_MS = 5_000;
const WHILE_HUNG = 2;
/** Workers that cannot hear each other collide less often when each has few writes in flight. */
const WHILE_CONTESTED = 2;

export class WriteQueue {
  readonly #urgent: Lane = new Map();
  readonly #normal: Lane = new Map();
  readonly #running = new Map<string, Map<Ticket, Running>>();
  /** How long each slow namespace's last write took, while it has more to write. */
  readonly #tookMs = new Map<string, number>();
  #shared = 0;
  #waiting = 0;
  #timer?: NodeJS.Timeout;
  #onIdle?: () => void;

  constructor(
    private readonly size: number,
    private readonly perNamespace: number,
    private readonly isContested = (): boolean => false,
  ) {}

  get waiting(): number {
    return this.#waiting;
  }

  enqueue(ticket: Ticket): void {
    const lane = this.#laneOf(ticket);
    lane.set(ticket.namespace, (lane.get(ticket.namespace) ?? new Set<Ticket>()).add(ticket));
    this.#waiting += 1;
    this.#serve();
  }

  /** Runs `work` once it is granted a ticket. */
  async run<T>(namespace: string, work: () => Promise<T>): Promise<T> {
    const ticket = await new Promise<Ticket>((resolve) => {
      const waiting: Ticket = { namespace, urgent: false, grant: () => resolve(waiting) };
      this.enqueue(waiting);
    });
    return work().finally(() => this.release(ticket));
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

  /** Workers that cannot hear each other then take the same backlog in different orders. */
  shuffle(): void {
    for (const lane of [this.#urgent, this.#normal]) {
      for (const [namespace, tickets] of lane) {
        const drawn = [...tickets].map((ticket) => ({ ticket, lot: Math.random() })).sort((a, b) => a.lot - b.lot);
        lane.set(namespace, new Set(drawn.map(({ ticket }) => ticket)));
      }
    }
  }

  release(ticket: Ticket): void {
    const { namespace } = ticket;
    const tickets = this.#running.get(namespace);
    const running = tickets?.get(ticket);
    if (!tickets || !running) return;
    tickets.delete(ticket);
    if (tickets.size === 0) this.#running.delete(namespace);
    if (running.shared) this.#shared -= 1;
    const tookMs = performance.now() - running.startedAt;
    const hasMore = tickets.size > 0 || this.#urgent.has(namespace) || this.#normal.has(namespace);
    if (tookMs >= SLOW_MS && hasMore) this.#tookMs.set(namespace, tookMs);
    else this.#tookMs.delete(namespace);
    this.#serve();
    if (this.#running.size === 0) this.#onIdle?.();
  }

  /** Resolves once nothing is in flight. */
  idle(): Promise<void> {
    return new Promise((resolve) => (this.#running.size === 0 ? resolve() : (this.#onIdle = resolve)));
  }

  #laneOf(ticket: Ticket): Lane {
    return ticket.urgent ? this.#urgent : this.#normal;
  }

  #most(limit: number): number {
    return this.isContested() ? Math.min(limit, WHILE_CONTESTED) : limit;
  }

  #slownessOf(namespace: string, now: number): number {
    const [oldest] = this.#running.get(namespace)?.values() ?? [];
    return Math.max(now - (oldest?.startedAt ?? now), this.#tookMs.get(namespace) ?? 0);
  }

  #serve(): void {
    const now = performance.now();
    if (this.#shared >= this.#most(this.size)) this.#setSlowAside(now);
    while (this.#grantNext(this.#urgent, now) || this.#grantNext(this.#normal, now));
    if (this.#waiting === 0 || this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#serve();
    }, SLOW_MS / 4).unref();
  }

  #setSlowAside(now: number): void {
    for (const tickets of this.#running.values()) {
      for (const running of tickets.values()) {
        if (!running.shared || now - running.startedAt < SLOW_MS) continue;
        running.shared = false;
        this.#shared -= 1;
      }
    }
  }

  #grantNext(lane: Lane, now: number): boolean {
    if (this.#shared >= this.#most(this.size)) return false;
    for (const [namespace, tickets] of lane) {
      const [ticket] = tickets;
      const running = this.#running.get(namespace) ?? new Map<Ticket, Running>();
      const slowness = this.#slownessOf(namespace, now);
      // Its calls that do not hang still get through, beside those that do.
      const hung =
        slowness >= HUNG_MS ? [...running.values()].filter(({ startedAt }) => now - startedAt >= HUNG_MS).length : -1;
      const limit = hung < 0 ? this.perNamespace : Math.min(hung + WHILE_HUNG, this.perNamespace);
      if (!ticket || running.size >= this.#most(limit)) continue;
      this.withdraw(ticket);
      // To the back of the line.
      if (lane.delete(namespace)) lane.set(namespace, tickets);
      const shared = slowness < SLOW_MS;
      if (shared) this.#shared += 1;
      this.#running.set(namespace, running.set(ticket, { startedAt: now, shared }));
      ticket.grant();
      return true;
    }
    return false;
  }
}
