/** Follows a run as it goes, for its progress. The result rests on the history, not on this. */
import type { KubeClient } from '../../src/kube/client.ts';
import type { KubeObject, Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { isSettled } from './checker/checker.ts';
import { ClusterState } from './checker/cluster-state.ts';
import { RECORDED, changeOf } from './history.ts';

export class Observer {
  readonly synced: Promise<unknown>;
  readonly #cluster = new ClusterState();
  readonly #watches: readonly Watch<KubeObject>[];

  constructor(client: KubeClient) {
    this.#watches = RECORDED.map((resource) => this.#follow(client, resource));
    this.synced = Promise.all(this.#watches.map(({ synced }) => synced));
  }

  get seen(): number {
    return this.#cluster.workloads.size;
  }

  get settled(): number {
    return [...this.#cluster.workloads.values()].filter((state) => isSettled(state, this.#cluster)).length;
  }

  stop(): void {
    for (const watch of this.#watches) watch.stop();
  }

  #follow(client: KubeClient, resource: Resource): Watch<KubeObject> {
    const known = new Map<string, KubeObject>();
    const forget = (key: string): void => {
      const last = known.get(key);
      if (last && known.delete(key)) this.#cluster.apply(changeOf(resource, last, true, Date.now()));
    };
    const onObject = (key: string, object: KubeObject): void => {
      if (known.get(key)?.metadata.uid !== object.metadata.uid) forget(key);
      known.set(key, object);
      this.#cluster.apply(changeOf(resource, object, false, Date.now()));
    };
    return new Watch(client, { resource, keys: () => known.keys(), onDelete: forget, onObject });
  }
}
