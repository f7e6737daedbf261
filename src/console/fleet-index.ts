/** Counts, searches and sorts every Workload in the fleet, from one store. Nothing is worked out until someone looks. */
import pLimit from 'p-limit';
import { concernsUsher, factsOf } from '../../machines/rules/facts.ts';
import { CHART } from '../../machines/workload/chart.ts';
import type { LifecycleState } from '../../machines/workload/names.ts';
import { isWithin } from '../commands/explain/phrases.ts';
import { comparing, type Sort, type Sortable } from '../commands/explain/sorting.ts';
import { hasNoCheckYet, namesMissingQueue } from '../commands/explain/unqueued.ts';
import { totalWait } from '../commands/explain/wait.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import type { Store } from '../store/store.ts';
import { sinceOf } from '../telemetry/since.ts';
import { inSlices } from '../util/time-slices.ts';
import { STILL_WAITING, type Overview } from './api.ts';

export interface Search {
  /** Words that must each be in the namespace and name, an owner, or the queue. */
  readonly text: string;
  readonly state?: string;
  readonly sort: Sort;
  readonly page: number;
  readonly limit: number;
}

export interface Found extends Pick<Overview, 'counts' | 'waiting' | 'matched' | 'page'> {
  readonly keys: readonly string[];
}

interface Known {
  /** Absent for a Workload that is not usher's. */
  readonly state?: LifecycleState;
  readonly since?: number;
  /** When the same view means something else. */
  readonly until?: number;
  /** It may never be usher's, and a cluster can hold thousands such, so only a search finds it. */
  readonly onRequest?: boolean;
}

function mentions(key: string, { owners, queue }: StoredWorkload, word: string): boolean {
  return key.includes(word) || queue?.includes(word) === true || owners.some((owner) => owner.includes(word));
}

export class FleetIndex {
  readonly #known = new Map<string, Known>();
  readonly #oneAtATime = pLimit(1);

  constructor(
    private readonly store: Store,
    private readonly now: () => number = Date.now,
  ) {
    store.on('workload', (key) => this.#known.delete(key));
    store.on('catalog', (changed) => changed && this.#known.clear());
  }

  /** Searches run one after another, so that many of them block the event loop no longer than one. */
  search(search: Search): Promise<Found> {
    return this.#oneAtATime(() => this.#scan(search));
  }

  async #scan({ text, state: filter, sort, page: asked, limit }: Search): Promise<Found> {
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    const now = this.now();
    const compare = comparing(sort);
    const counts: Found['counts'] = {};
    let [waiting, matched] = [0, 0];
    let best: Sortable[] = [];
    await inSlices(this.store.workloads, ([key, workload]) => {
      if (!words.every((word) => mentions(key, workload, word))) return;
      const { state, since, onRequest } = this.#knownOf(key, now);
      if (!state || (onRequest && words.length === 0)) return;
      const wait = totalWait(workload, now);
      counts[state] = (counts[state] ?? 0) + 1;
      if (wait.waiting) waiting += 1;
      if (filter && !(filter === STILL_WAITING ? wait.waiting : isWithin(state, filter))) return;
      matched += 1;
      best.push({ key, createdAt: workload.createdAt, waitSeconds: wait.waitSeconds, since });
      // Only those up to the end of the page are kept, so that no one sort is long.
      if (best.length >= 4 * asked * limit) best = best.sort(compare).slice(0, asked * limit);
    });
    const page = Math.max(1, Math.min(asked, Math.ceil(matched / limit)));
    const shown = best.sort(compare).slice((page - 1) * limit, page * limit);
    return { counts, waiting, matched, page, keys: shown.map(({ key }) => key) };
  }

  #knownOf(key: string, now: number): Known {
    let known = this.#known.get(key);
    if (!known || (known.until ?? Infinity) <= now) this.#known.set(key, (known = this.#assess(key, now)));
    return known;
  }

  #assess(key: string, now: number): Known {
    try {
      const view = this.store.view(key);
      const ours = view !== undefined && concernsUsher(view);
      if (!view || !(ours || hasNoCheckYet(view.workload))) return {};
      const facts = factsOf(view, now);
      const state = CHART.walk(facts);
      const onRequest = !ours && !namesMissingQueue(view.workload);
      return { state, since: sinceOf(state, facts), until: facts.deadline, onRequest };
    } catch {
      // Its actor throws too, and its worker logs why. It must not hide the others.
      return {};
    }
  }
}
