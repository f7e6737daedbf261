/** Reads what a worker would know, once, with get and list alone. Only Workloads must be readable. */
import type { V1Node } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import { KubeClient } from '../../kube/client.ts';
import { asUserError, hasCode } from '../../kube/errors.ts';
import { readFeed, type Feed } from '../../kube/feed.ts';
import type { KubeconfigChoice } from '../../kube/kubeconfig.ts';
import { NODES, PODS, WORKLOADS, keyOf, qualifiedName, refOf, type Ref, type Resource } from '../../kube/resources.ts';
import type { Workload } from '../../kueue/objects.ts';
import type { Provider } from '../../providers/provider.ts';
import { catalogFeeds, namespacedFeeds } from '../../store/feeds.ts';
import { Store, type Identity, type StoredView } from '../../store/store.ts';
import { UserError, messageOf } from '../../util/errors.ts';
import { readAuxiliary } from '../auxiliary.ts';
import type { PodsReport } from './explanation.ts';
import type { Others } from './others.ts';
import { mayConcernUsher, partialView, providersFor, type ReadView } from './partial.ts';
import { nodesOf, podsReport, troubleOf, type Pod } from './pods.ts';
import { numberIn, survey } from './traffic.ts';

export interface ReadOptions extends KubeconfigChoice, Identity {
  readonly namespace?: string;
}

const READS_AT_ONCE = 16;
const WORKLOAD_KINDS = ['workload', 'workloads', 'wl', 'kwl', 'kueueworkload', 'kueueworkloads'];

export class Reader {
  readonly namespace: string;
  readonly client: KubeClient;
  readonly #store: Store;
  readonly #forbidden = new Set<Resource>();

  constructor(private readonly options: ReadOptions) {
    const { kubeconfig, context } = options;
    this.client = new KubeClient({ kubeconfig, context });
    this.namespace = options.namespace ?? this.client.connection.namespace;
    this.#store = new Store(options);
  }

  /** Every Workload that concerns usher, or that may. */
  async list(allNamespaces: boolean): Promise<ReadView[]> {
    const namespace = allNamespaces ? undefined : this.namespace;
    await this.#readWorkloads(namespace);
    const keys = [...this.#store.workloads.keys()].sort();
    await this.#readAround(keys, namespace);
    return keys.flatMap((key) => this.#view(key) ?? []).filter(mayConcernUsher);
  }

  /** `target` is `NAME`, `workload/NAME`, or an owner such as `job/train`. `others` are its owner's other Workloads. */
  async find(target: string): Promise<{ view: ReadView; others: string[] }> {
    const [key = '', ...others] = await this.#resolve(target);
    if (this.#store.workloads.has(key)) await this.#readAround([key], this.namespace);
    const view = this.#view(key);
    if (!view) throw this.#notFound(target);
    if (!mayConcernUsher(view)) throw this.#notOurs(view);
    return { view, others };
  }

  /** Undefined when they cannot be read. */
  async podsOf({ workload }: ReadView): Promise<PodsReport | undefined> {
    const pods = await this.client.list<Pod>(PODS, { namespace: workload.namespace }).catch(() => undefined);
    if (!pods) return undefined;
    const read = async (name: string): Promise<NonNullable<PodsReport['troubledNodes']>> => {
      const trouble = troubleOf(await this.client.get<V1Node>(NODES, { name }));
      return trouble ? [{ name, trouble }] : [];
    };
    const troubles = await pLimit(READS_AT_ONCE)
      .map(nodesOf(workload, pods), read)
      .catch(() => undefined);
    return { ...podsReport(workload, pods), troubledNodes: troubles?.flat() };
  }

  /** A line, and a contest for nodes, depend on every namespace. So the view is read again with them all, if it may be. */
  async amongOthers(view: ReadView, now: number): Promise<{ view: ReadView; others: Others }> {
    const whole = new Reader(this.options);
    const views = view.unread ? undefined : await whole.list(true).catch(() => undefined);
    const again = views?.find(({ workload }) => workload.uid === view.workload.uid);
    if (!again || views?.some(({ unread }) => unread)) return { view, others: { store: this.#store, seesAll: false } };
    const store = whole.#store;
    const lines = await survey(store, now);
    const numberInLine = (check: string): number | undefined => numberIn(lines, keyOf(again.workload), check);
    return { view: again, others: { store, seesAll: true, numberInLine } };
  }

  /** The Workload that `target` means, found with no right but to read Workloads. */
  async locate(target: string): Promise<Required<Ref>> {
    const [key = ''] = await this.#resolve(target);
    if (!this.#store.workloads.has(key)) throw this.#notFound(target);
    return refOf(key);
  }

  #notFound(target: string): UserError {
    return new UserError(
      `No Workload in namespace "${this.namespace}" is named or owned by "${target}"; see \`usher list\`, or give another namespace with -n.`,
    );
  }

  /** The keys that match: unfinished ones first, and then the newest. */
  async #resolve(target: string): Promise<string[]> {
    const { namespace } = this;
    const [name = '', group] = target.split('/').reverse();
    // As kubectl takes them: `job`, `jobs`, `Job`, `jobs.batch`.
    const kind = group?.toLowerCase().split('.')[0];
    const isWorkload = kind !== undefined && WORKLOAD_KINDS.includes(kind);
    if (kind === undefined || isWorkload) {
      const key = keyOf({ namespace, name });
      const workload = await this.client.get<Workload>(WORKLOADS, { namespace, name }).catch((error: unknown) => {
        throw this.#failure(error, WORKLOADS, namespace);
      });
      this.#store.setWorkload(key, workload);
      if (workload || isWorkload) return [key];
    }
    await this.#readWorkloads(namespace);
    const matches = (owner: string): boolean =>
      kind === undefined ? owner.endsWith(`/${name}`) : [owner, owner.replace('/', 's/')].includes(`${kind}/${name}`);
    return [...this.#store.workloads.values()]
      .filter(({ owners }) => owners.some(matches))
      .sort(
        (a, b) =>
          +(a.conditions.Finished?.status ?? 0) - +(b.conditions.Finished?.status ?? 0) || b.createdAt - a.createdAt,
      )
      .map(keyOf);
  }

  #view(key: string): ReadView | undefined {
    const view = this.#store.view(key);
    return view && partialView(this.#store, view, this.#forbidden);
  }

  async #readWorkloads(namespace?: string): Promise<void> {
    const feeds = namespacedFeeds(this.#store).filter(({ resource }) => resource === WORKLOADS);
    for (const feed of feeds)
      await readFeed(this.client, feed, namespace).catch((error: unknown) => {
        throw this.#failure(error, WORKLOADS, namespace);
      });
  }

  /** The settings, and then the orders of only those providers that these Workloads use, since some read a lot. */
  async #readAround(keys: readonly string[], namespace?: string): Promise<void> {
    const store = this.#store;
    const isOwn = (feed: Feed): boolean =>
      feed.resource !== WORKLOADS && !store.providers.some(({ feeds }) => feeds.includes(feed));
    await this.#read([...catalogFeeds(store), ...namespacedFeeds(store).filter(isOwn)], namespace);
    const views = keys.flatMap((key) => store.view(key) ?? []);
    const used = new Set(
      views.flatMap((view) => view.workload.checks.flatMap(({ name }) => providersFor(store, view, name))),
    );
    const feeds = [...used].flatMap((provider) => provider.feeds);
    await this.#read(feeds, namespace);
    const isReadable = (provider: Provider): boolean =>
      !provider.feeds.some(({ resource }) => this.#forbidden.has(resource));
    await readAuxiliary(this.client, [...used].filter(isReadable));
  }

  /** A refusal is only noted: the store would take it for a fault of the cluster's. Fails with the first feed's error. */
  async #read(feeds: readonly Feed[], namespace?: string): Promise<void> {
    const reads = feeds.map((feed) => readFeed(this.client, { ...feed, optional: false }, namespace));
    const results = await Promise.allSettled(reads);
    for (const [index, { resource, optional, onAvailability }] of feeds.entries()) {
      const result = results[index];
      if (result?.status !== 'rejected') continue;
      if (hasCode(result.reason, 403)) this.#forbidden.add(resource);
      else if (optional && hasCode(result.reason, 404)) onAvailability?.('missing');
      else throw this.#failure(result.reason, resource, namespace);
    }
  }

  #failure(error: unknown, resource: Resource, namespace?: string): UserError {
    const name = qualifiedName(resource);
    if (hasCode(error, 403)) {
      const scope = namespace ? `in namespace "${namespace}"` : 'across the cluster';
      return new UserError(`You may not read ${name} ${scope}; ask an administrator for get and list on it.`);
    }
    const { server } = this.client.connection;
    return (
      asUserError(error, resource) ??
      new UserError(
        `Cannot read ${name} from ${server} (${messageOf(error)}); check the connection, or choose another cluster with --context.`,
      )
    );
  }

  #notOurs({ workload }: StoredView): UserError {
    const { objects, identity } = this.#store;
    const checks = workload.checks.map(
      ({ name }) => `"${name}" (${objects.checks.get(name)?.spec?.controllerName ?? 'missing'})`,
    );
    const cause = checks.length > 0 ? `it lists only ${checks.join(', ')}` : 'it lists no admission check';
    const waiting = !workload.conditions.QuotaReserved?.status && !workload.conditions.Finished?.status;
    return new UserError(
      `Workload "${keyOf(workload)}" is not usher's${waiting ? ', or not until it has quota' : ''}: ${cause}; ` +
        `see \`kubectl describe workload\`, or give --controller-name if usher's is not ${identity.controllerName}.`,
    );
  }
}
