/** Follows a run as it goes, for its progress and its waiting times. The verdict rests on the history, not on this. */
import type { KubeClient } from '../../src/kube/client.ts';
import type { KubeObject, Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { holds } from '../../src/kueue/objects.ts';
import { isAtRest } from './checker.ts';
import { RECORDED, changeOf, workloadOf, type Change } from './history.ts';
import { Life } from './life.ts';
import { evictionsOf, isLive, originOf } from './objects.ts';

/** A time for which a Workload waited on usher alone. */
export interface Wait {
  readonly kind: 'quota to request' | 'capacity to Ready';
  readonly workload: string;
  readonly from: number;
  readonly to: number;
}

type Moment = 'reserved' | 'requested' | 'provisioned' | 'ready';

export class Observer {
  readonly synced: Promise<unknown>;
  readonly #lives = new Map<string, Life>();
  readonly #watches: readonly Watch<KubeObject>[];
  /** When each moment was first seen, by Workload, reservation and check. */
  readonly #moments = new Map<string, { workload: string } & Partial<Record<Moment, number>>>();

  constructor(client: KubeClient) {
    this.#watches = RECORDED.map((resource) => this.#follow(client, resource));
    this.synced = Promise.all(this.#watches.map(({ synced }) => synced));
  }

  get seen(): number {
    return this.#lives.size;
  }

  get atRest(): number {
    return [...this.#lives.values()].filter(isAtRest).length;
  }

  get waits(): Wait[] {
    return [...this.#moments.values()].flatMap(({ workload, reserved, requested, provisioned, ready }) => {
      const wait = (kind: Wait['kind'], from?: number, to?: number): Wait[] =>
        from && to ? [{ kind, workload, from, to: Math.max(from, to) }] : [];
      return [...wait('quota to request', reserved, requested), ...wait('capacity to Ready', provisioned, ready)];
    });
  }

  stop(): void {
    for (const watch of this.#watches) watch.stop();
  }

  #follow(client: KubeClient, resource: Resource): Watch<KubeObject> {
    const known = new Map<string, KubeObject>();
    const forget = (key: string): void => {
      const last = known.get(key);
      if (last && known.delete(key)) this.#see(changeOf(resource, last, true));
    };
    const onObject = (key: string, object: KubeObject): void => {
      if (known.get(key)?.metadata.uid !== object.metadata.uid) forget(key);
      known.set(key, object);
      this.#see(changeOf(resource, object, false));
    };
    return new Watch(client, { resource, keys: () => known.keys(), onDelete: forget, onObject });
  }

  #see(change: Change): void {
    const workload = workloadOf(change);
    const life = this.#lives.get(workload) ?? new Life(workload);
    this.#lives.set(workload, life);
    life.apply(change);
    const mark = (round: number, check: string, moment: Moment): void => {
      const key = `${workload}/${round}/${check}`;
      this.#moments.set(key, { workload, [moment]: Date.now(), ...this.#moments.get(key) });
    };
    const { kind, object } = change;
    if (kind === 'ProvisioningRequest') {
      const { round, check } = originOf(object);
      mark(round, check, holds(object, 'Provisioned') ? 'provisioned' : 'requested');
    } else if (kind === 'Workload' && isLive(object)) {
      for (const { name, state } of object.status?.admissionChecks ?? [])
        mark(evictionsOf(object), name, state === 'Ready' ? 'ready' : 'reserved');
    }
  }
}
