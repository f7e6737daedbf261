/** The watches that keep a worker's store current. */
import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.ts';
import type { Feed } from '../kube/feed.ts';
import type { KubeObject } from '../kube/resources.ts';
import { Watch } from '../kube/watch.ts';
import { messageOf } from '../util/errors.ts';
import { catalogFeeds, namespacedFeeds } from './feeds.ts';
import type { Store } from './store.ts';

export class Watches {
  readonly all: readonly Watch<KubeObject>[];
  /** Rejects with a UserError for a missing CRD or a refused permission. */
  readonly synced: Promise<unknown>;

  constructor(client: KubeClient, store: Store, log: Logger) {
    const watch = (feed: Feed): Watch<KubeObject> => {
      const unreadable = new Set<string>();
      const set: Feed['set'] = (key, object) => {
        try {
          feed.set(key, object);
          unreadable.delete(key);
        } catch (error) {
          if (!unreadable.has(key))
            log.error(
              { kind: feed.resource.kind, key, cause: messageOf(error) },
              'ignoring an object that cannot be read',
            );
          unreadable.add(key);
          feed.set(key);
        }
      };
      return new Watch(client, { ...feed, onObject: set, onDelete: (key) => set(key) });
    };
    const auxiliary = store.providers.flatMap(({ auxiliaryFeeds = [] }) => auxiliaryFeeds);
    this.all = [...catalogFeeds(store), ...namespacedFeeds(store), ...auxiliary].map(watch);
    this.synced = Promise.all(this.all.map(({ synced }) => synced));

    // New settings are the likeliest sign that a CRD that they need has just been installed.
    store.on('catalog', (changed) => changed && this.all.forEach((each) => each.missing && each.probe()));
    store.on('overdue', () => this.probe());
  }

  get healthy(): boolean {
    return this.all.every((watch) => watch.healthy);
  }

  probe(): void {
    for (const watch of this.all) watch.probe();
  }

  stop(): void {
    for (const watch of this.all) watch.stop();
  }
}
