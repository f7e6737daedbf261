/** Reads from the API server itself, for what a Workload's resourceVersion cannot prove. */
import { isUnanswered } from '../../machines/rules/plans/line.ts';
import type { Turn } from '../../machines/rules/plans/status.ts';
import { providersOf } from '../../machines/rules/steps.ts';
import type { Catalog, OrderView, Stamp } from '../../machines/rules/view.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { readFeed } from '../kube/feed.ts';
import { CLUSTER_QUEUES, PLANS, TEMPLATES, WORKLOADS, refOf, type KubeObject } from '../kube/resources.ts';
import type { CatalogObjects } from '../kueue/catalog.ts';
import type { ClusterQueue, Workload } from '../kueue/objects.ts';
import { readStamp } from '../kueue/stamp.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import { sharedRuns } from '../util/shared-runs.ts';
import { CATALOG_KINDS } from './feeds.ts';
import { Store } from './store.ts';

export interface LiveWorkload {
  /** With its pod templates. */
  readonly object: Workload;
  readonly workload: StoredWorkload;
}

type Kind = keyof CatalogObjects;

/** Callers that come within this time of each other share one list. */
const SHARE_MS = 50;

export class LiveReads {
  readonly #lists = new Map<Kind, () => Promise<Map<string, KubeObject> | undefined>>();

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
  ) {}

  /** Undefined when the Workload is gone, or is another of the same name. */
  async workload(known: StoredWorkload): Promise<LiveWorkload | undefined> {
    const object = await this.client.get<Workload>(WORKLOADS, known);
    if (object?.metadata.uid !== known.uid) return undefined;
    const isSame = object.metadata.resourceVersion === known.resourceVersion;
    return { object, workload: isSame ? known : this.store.viewOfWorkload(object) };
  }

  async catalog(kinds: readonly Kind[] = ['checks', 'configs', 'plans', 'flavors']): Promise<Catalog> {
    const lists = await Promise.all(
      kinds.map(async (kind) => [kind, (await this.#list(kind)) ?? this.store.objects[kind]]),
    );
    return this.store.catalogWith(Object.fromEntries(lists) as Partial<CatalogObjects>);
  }

  async areCurrent(namespace: string, orders: readonly OrderView[]): Promise<boolean> {
    const checks = orders.map((order) => this.store.provider(order.provider).isCurrent(this.client, namespace, order));
    return (await Promise.all(checks)).every(Boolean);
  }

  /** Another worker may have granted the turn on a newer view than ours, so a turn ends only on live reads. */
  async isOver(turn: Turn): Promise<boolean> {
    const object = await this.client.get<Workload>(WORKLOADS, refOf(turn.workload));
    const workload = object?.metadata.uid === turn.uid ? this.store.viewOfWorkload(object) : undefined;
    const isReserved = workload?.evictions === turn.evictions;
    if (workload && isReserved) {
      if (workload.checks.some(({ name, state }) => name === turn.check && state === 'Ready')) return true;
      if (workload.resourceVersion !== this.store.workloads.get(turn.workload)?.resourceVersion) return false;
    }
    // An order that was answered too late to be Ready counts until it is swept.
    const isAbandoned = ({ stamp, deleting }: OrderView): boolean =>
      stamp.evictions === turn.evictions && !isReserved && !deleting;
    const isOpenUnderIt = (order: OrderView): boolean =>
      order.stamp.workloadUid === turn.uid &&
      order.stamp.check === turn.check &&
      (isUnanswered(order) || isAbandoned(order));
    // Absence from the store proves nothing, but presence spares the reads.
    return (
      !this.store.objectsOf(turn.workload).orders.some(isOpenUnderIt) &&
      !(await this.#ordersUnder(turn)).some(isOpenUnderIt)
    );
  }

  /**
   * Kueue drops a check that is required only `onFlavors` a moment after it has reserved other flavors, when the
   * check was left listed through a backoff. An order in that moment would buy machines that nobody uses.
   */
  async isAboutToBeDropped(
    { clusterQueue: name, evictions, podSets }: StoredWorkload,
    check: string,
  ): Promise<boolean> {
    if (evictions === 0 || !name) return false;
    const queue = await this.client.get<ClusterQueue>(CLUSTER_QUEUES, { name });
    const rule = queue?.spec?.admissionChecksStrategy?.admissionChecks?.find((each) => each.name === check);
    const [onFlavors, assigned] = [rule?.onFlavors ?? [], podSets.flatMap(({ flavors = [] }) => flavors)];
    return onFlavors.length > 0 && assigned.length > 0 && !assigned.some((flavor) => onFlavors.includes(flavor));
  }

  async #ordersUnder(turn: Turn): Promise<readonly OrderView[]> {
    const scratch = new Store(this.store.identity);
    const { namespace } = refOf(turn.workload);
    const { steps = [] } = this.store.catalog.checks.get(turn.check) ?? {};
    const reads = scratch.providers.map(async (provider) => {
      const [orders] = provider.feeds;
      if (steps.length > 0 && !steps.some((step) => providersOf(step).includes(provider.name))) return;
      if (!provider.selectorOf) return readFeed(this.client, orders, namespace);
      const stamps = await this.#stampsUnder(turn, provider.name);
      if (stamps.length > 0) await readFeed(this.client, { ...orders, labelSelector: provider.selectorOf(stamps) });
    });
    await Promise.all(reads);
    return scratch.objectsOf(turn.workload).orders;
  }

  /** A step's templates are made before its order, and swept after it. The order may since have changed its domain. */
  async #stampsUnder({ workload, uid, check }: Turn, provider: string): Promise<Stamp[]> {
    const { namespace } = refOf(workload);
    const templates = await this.client.list<KubeObject>(TEMPLATES, { namespace, metadataOnly: true });
    const stamps = templates.flatMap(({ metadata }) => readStamp(metadata, this.store.identity.controllerName) ?? []);
    return [...stamps, ...this.store.objectsOf(workload).orders.map(({ stamp }) => stamp)].filter(
      (stamp) => stamp.workloadUid === uid && stamp.check === check && stamp.terms?.providers.includes(provider),
    );
  }

  #list(kind: Kind): Promise<Map<string, KubeObject> | undefined> {
    const resource = CATALOG_KINDS[kind];
    const read = async (): Promise<Map<string, KubeObject> | undefined> => {
      try {
        return new Map((await this.client.list<KubeObject>(resource)).map((object) => [object.metadata.name, object]));
      } catch (error) {
        // Plans that cannot be read are not plans that are gone: the last known ones stand.
        if (resource === PLANS && hasCode(error, 403, 404)) return undefined;
        throw error;
      }
    };
    const list = this.#lists.get(kind) ?? sharedRuns(read, () => SHARE_MS);
    this.#lists.set(kind, list);
    return list();
  }
}
