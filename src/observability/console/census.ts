/** Counts and searches every Workload in the fleet, from one store. Nothing is worked out until someone looks. */
import { concernsUsher, factsOf } from '../../../machines/rules/facts.ts';
import { placeOf, type LifecycleState } from '../../../machines/rules/places.ts';
import { isWithin } from '../explain/phrases.ts';
import type { Store } from '../../kueue/store.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { inSlices } from '../../slices.ts';

export interface Search {
  /** Words that must each be in the namespace and name, an owner, or the queue. */
  readonly text: string;
  readonly state?: string;
  readonly limit: number;
}

export interface Found {
  readonly counts: Partial<Record<LifecycleState, number>>;
  readonly matched: number;
  /** Newest first. */
  readonly keys: readonly string[];
}

interface Known {
  /** Absent for a Workload that is not usher's. */
  readonly state?: LifecycleState;
  readonly until?: number;
}

type Hit = readonly [key: string, workload: StoredWorkload];

function newestFirst([keyA, a]: Hit, [keyB, b]: Hit): number {
  return b.createdAt - a.createdAt || (keyA < keyB ? -1 : 1);
}

function mentions([key, { owners, queue }]: Hit, word: string): boolean {
  return key.includes(word) || queue?.includes(word) === true || owners.some((owner) => owner.includes(word));
}

export class Census {
  readonly #known = new Map<string, Known>();
  #turn: Promise<unknown> = Promise.resolve();

  constructor(private readonly store: Store) {
    store.on('workload', (key) => this.#known.delete(key));
    store.on('catalog', (changed) => changed && this.#known.clear());
  }

  /** Searches take turns, so that many of them hold the event loop no longer than one. */
  search(search: Search): Promise<Found> {
    const found = this.#turn.then(() => this.#scan(search));
    this.#turn = found.catch(() => undefined);
    return found;
  }

  async #scan({ text, state: filter, limit }: Search): Promise<Found> {
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    const now = Date.now();
    const counts: Found['counts'] = {};
    let matched = 0;
    let best: Hit[] = [];
    await inSlices(this.store.workloads, (hit) => {
      const state = this.#stateOf(hit[0], now);
      if (!state) return;
      counts[state] = (counts[state] ?? 0) + 1;
      if ((filter && !isWithin(state, filter)) || !words.every((word) => mentions(hit, word))) return;
      matched += 1;
      if (best.push(hit) >= 4 * limit) best = best.sort(newestFirst).slice(0, limit);
    });
    return {
      counts,
      matched,
      keys: best
        .sort(newestFirst)
        .slice(0, limit)
        .map(([key]) => key),
    };
  }

  #stateOf(key: string, now: number): LifecycleState | undefined {
    let known = this.#known.get(key);
    if (!known || (known.until ?? Infinity) <= now) this.#known.set(key, (known = this.#assess(key, now)));
    return known.state;
  }

  #assess(key: string, now: number): Known {
    try {
      const view = this.store.view(key);
      if (!view || !concernsUsher(view)) return {};
      const facts = factsOf(view, now);
      return { state: placeOf(facts), until: facts.deadline };
    } catch {
      // Its actor throws too, and its worker logs why. It must not hide the others.
      return {};
    }
  }
}
