/** Reads what a worker would know, once, with get and list alone. */
import { concernsUsher } from '../../../machines/rules/facts.ts';
import { UserError, messageOf } from '../../errors.ts';
import { KubeClient } from '../../kube/client.ts';
import { asUserError, hasCode } from '../../kube/errors.ts';
import type { KubeconfigChoice } from '../../kube/kubeconfig.ts';
import { PLANS, WORKLOADS, keyOf, qualifiedName, refOf, type Ref, type Resource } from '../../kube/resources.ts';
import { catalogFeeds, namespacedFeeds, readFeed, type Feed } from '../../controller/feeds.ts';
import type { Workload } from '../../kueue/objects.ts';
import { Store, type Identity, type StoredView } from '../../controller/store.ts';

export interface ReadOptions extends KubeconfigChoice, Identity {
  readonly namespace?: string;
}

const WORKLOAD_KINDS = ['workload', 'workloads', 'wl', 'kwl', 'kueueworkload', 'kueueworkloads'];

export class Reader {
  readonly namespace: string;
  readonly client: KubeClient;
  readonly #store: Store;

  constructor(options: ReadOptions) {
    const { kubeconfig, context } = options;
    this.client = new KubeClient({ kubeconfig, context });
    this.namespace = options.namespace ?? this.client.connection.namespace;
    this.#store = new Store(options);
  }

  /** Every Workload that concerns usher. */
  async list(allNamespaces: boolean): Promise<StoredView[]> {
    const store = this.#store;
    await this.#read(namespacedFeeds(store), allNamespaces ? undefined : this.namespace);
    await this.#readCatalog();
    return [...store.workloads.keys()]
      .sort()
      .flatMap((key) => store.view(key) ?? [])
      .filter(concernsUsher);
  }

  /** `target` is `NAME`, `workload/NAME`, or an owner such as `job/train`. `others` are its owner's other Workloads. */
  async find(target: string): Promise<{ view: StoredView; others: string[] }> {
    const store = this.#store;
    const [key, ...others] = await this.#resolve(target);
    await this.#readCatalog();
    await this.#read(
      namespacedFeeds(store).filter(({ resource }) => resource !== WORKLOADS),
      this.namespace,
    );
    const view = key && store.view(key);
    if (!view) throw this.#notFound(target);
    if (!concernsUsher(view)) throw this.#notOurs(view);
    return { view, others };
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
    await this.#read(
      namespacedFeeds(this.#store).filter(({ resource }) => resource === WORKLOADS),
      namespace,
    );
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

  /** A worker may do without plans, but here a refusal would make a good plan look missing. */
  async #readCatalog(): Promise<void> {
    const feeds = catalogFeeds(this.#store);
    await this.#read(feeds.filter(({ resource }) => resource !== PLANS));
    const checks = [...this.#store.objects.checks].filter(([name]) => this.#store.catalog.checks.has(name));
    const named = feeds.filter(
      ({ optional, resource }) =>
        optional && checks.some(([, check]) => check.spec?.parameters?.kind === resource.kind),
    );
    await this.#read(
      named.map((feed) => ({ ...feed, optional: false })),
      undefined,
      404,
    );
  }

  /** Fails with the first feed's error, whichever answer came first. */
  async #read(feeds: readonly Feed[], namespace?: string, ...tolerated: number[]): Promise<void> {
    const results = await Promise.allSettled(feeds.map((feed) => readFeed(this.client, feed, namespace)));
    for (const [index, { resource }] of feeds.entries()) {
      const result = results[index];
      if (result?.status === 'rejected' && !hasCode(result.reason, ...tolerated))
        throw this.#failure(result.reason, resource, namespace);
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
