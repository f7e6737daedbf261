/** Follows a run as it goes, for its progress. The result rests on the history, not on this. */
import type { KubeClient } from '../../src/kube/client.ts';
import type { KubeObject, Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { isSettled } from './checker/checker.ts';
import { ClusterState } from './checker/cluster-state.ts';
import type { WorkloadState } from './checker/workload-state.ts';
import { RECORDED, changeOf } from './history.ts';
import { isMover } from './markets.ts';

export class Observer {
  readonly synced: Promise<unknown>;
  readonly #cluster = new ClusterState();
  readonly #watches: readonly Watch<KubeObject>[];

  constructor(client: KubeClient) {
    this.#watches = RECORDED.map((resource) => this.#follow(client, resource));
    this.synced = Promise.all(this.#watches.map(({ synced }) => synced));
  }

  get seen(): number {
    return this.#states.length;
  }

  get settled(): number {
    return this.#states.filter((state) => isSettled(state, this.#cluster)).length;
  }

  stop(): void {
    for (const watch of this.#watches) watch.stop();
  }

  /** The Jobs that cross flavors are waited for by their own script. */
  get #states(): WorkloadState[] {
    return [...this.#cluster.workloads.values()].filter(({ name }) => !isMover(name));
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
