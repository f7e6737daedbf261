/** Where a wait goes, and where a node's idle time does, from the placeholders and pods that come and go. */
import { Spells } from '../spells.ts';

/** In seconds. They add up to the wait. */
export interface Phases {
  /** For a job that has lost a node, this includes `recoverWithin` and the eviction. */
  readonly beforeOrder: number;
  readonly failedOrders: number;
  /** From the first placeholder of the order that served until its last was bound. */
  readonly lastOrder: number;
  readonly afterPlacing: number;
}

/** One job's orders, in the sequence in which they were made. */
export class Orders {
  readonly #byId = new Map<string, { madeAt: number; boundAt?: number }>();

  noteMade(id: string, now: number) {
    if (!this.#byId.has(id)) this.#byId.set(id, { madeAt: now });
  }

  noteBound(id: string, now: number) {
    this.#byId.get(id)!.boundAt = now;
  }

  /** Of a wait that began at `from` and ends now. */
  phasesSince(from: number, now: number): Phases {
    const orders = [...this.#byId.values()].filter(({ madeAt }) => madeAt >= from);
    const [firstAt = now, lastAt = now] = [orders[0]?.madeAt, orders.at(-1)?.madeAt];
    const placedAt = orders.at(-1)?.boundAt ?? now;
    return {
      beforeOrder: firstAt - from,
      failedOrders: lastAt - firstAt,
      lastOrder: placedAt - lastAt,
      afterPlacing: now - placedAt,
    };
  }
}

/** The pods and placeholders on one node. */
export class Tenancy {
  readonly #pods = new Set<string>();
  readonly #occupied = new Spells();
  #emptiedAt?: number;

  note(pod: string, isThere: boolean, now: number) {
    if (isThere) this.#pods.add(pod);
    else if (this.#pods.delete(pod)) this.#emptiedAt = now;
    this.#occupied.note(this.#pods.size > 0, now);
  }

  /** Of a node that was Ready from `from` until `until`: for how long anything was on it, and nothing at its end. */
  over(from: number, until: number) {
    this.#occupied.note(false, until);
    const emptyAtEnd = this.#pods.size > 0 ? 0 : Math.max(0, until - (this.#emptiedAt ?? from));
    return { occupied: this.#occupied.total, emptyAtEnd };
  }
}
