/** The watches that keep a worker's store current. */
import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.ts';
import type { Feed } from '../kube/feed.ts';
import type { KubeObject } from '../kube/resources.ts';
import { Watch } from '../kube/watch.ts';
import { messageOf } from '../util/errors.ts';
import { catalogFeeds, namespacedFeeds } from './feeds.ts';
import type { Store } from './store.ts';

/** A feed that is no longer wanted is dropped within this time. Dropping it at once would cost a list for each job. */
const LINGER_MS = 60_000;

export class Watches {
  /** Rejects with a UserError for a missing CRD or a refused permission. */
  readonly synced: Promise<unknown>;
  readonly #standing: readonly Watch<KubeObject>[];
  readonly #onDemand = new Map<Feed, Watch<KubeObject>>();
  readonly #dropping = setInterval(() => this.#dropUnwanted(), LINGER_MS).unref();
  #isStopped = false;

  constructor(
    private readonly client: KubeClient,
    store: Store,
    private readonly log: Logger,
  ) {
    const auxiliary = store.providers.flatMap(({ auxiliaryFeeds = [] }) => auxiliaryFeeds);
    const feeds = [...catalogFeeds(store), ...namespacedFeeds(store), ...auxiliary];
    const occasional = feeds.filter(({ isWanted }) => isWanted);
    const synced = (): Promise<unknown> => Promise.all(this.all.map((watch) => watch.synced));
    this.#standing = feeds.filter(({ isWanted }) => !isWanted).map((feed) => this.#watch(feed));
    this.synced = synced()
      .then(() => this.#startWanted(occasional))
      .then(synced);

    store.on('workload', () => this.#startWanted(occasional));
    // New settings are the likeliest sign that a CRD that they need has just been installed.
    store.on('catalog', (changed) => changed && this.all.forEach((each) => each.missing && each.probe()));
    store.on('overdue', () => this.probe());
  }

  get all(): readonly Watch<KubeObject>[] {
    return [...this.#standing, ...this.#onDemand.values()];
  }

  /** A worker does not stand down for a watch that it has only just started. */
  get healthy(): boolean {
    return this.#standing.every((watch) => watch.healthy);
  }

  probe(): void {
    for (const watch of this.all) watch.probe();
  }

  stop(): void {
    this.#isStopped = true;
    clearInterval(this.#dropping);
    for (const watch of this.all) watch.stop();
  }

  #startWanted(feeds: readonly Feed[]): void {
    for (const feed of feeds) {
      if (this.#isStopped || this.#onDemand.has(feed) || !feed.isWanted?.()) continue;
      const watch = this.#watch(feed);
      this.#onDemand.set(feed, watch);
      watch.synced.catch(() => this.#onDemand.delete(feed));
    }
  }

  #dropUnwanted(): void {
    for (const [feed, watch] of this.#onDemand) {
      if (feed.isWanted?.()) continue;
      watch.stop();
      this.#onDemand.delete(feed);
      for (const key of [...feed.keys()]) feed.set(key);
    }
  }

  #watch(feed: Feed): Watch<KubeObject> {
    const unreadable = new Set<string>();
    const set: Feed['set'] = (key, object) => {
      try {
        feed.set(key, object);
        unreadable.delete(key);
      } catch (error) {
        const fault = { kind: feed.resource.kind, key, cause: messageOf(error) };
        if (!unreadable.has(key)) this.log.error(fault, 'ignoring an object that cannot be read');
        unreadable.add(key);
        feed.set(key);
      }
    };
    return new Watch(this.client, { ...feed, onObject: set, onDelete: (key) => set(key) });
  }
}
