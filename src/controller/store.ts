/** Compact views of everything that usher reads, joined by Workload. A key is `namespace/name`. */
import { EventEmitter } from 'node:events';
import type { Catalog, CheckSettings, Lifecycle, View } from '../../machines/rules/view.ts';
import { keyOf, type KubeObject } from '../kube/resources.ts';
import { catalogOf, planSettings, type CatalogObjects, type Cluster } from '../kueue/catalog.ts';
import type { ProvisioningPlan, Turn, Workload } from '../kueue/objects.ts';
import { Owned, type OwnedListeners } from '../kueue/owned.ts';
import { fieldManagerFor } from '../kueue/ownership.ts';
import { PodShapes } from '../kueue/pod-shapes.ts';
import { sharedText } from '../kueue/sharing.ts';
import { templateView, workloadNameOf, type StampedTemplate, type StoredTemplate } from '../kueue/template-view.ts';
import { NONE, workloadView, type StoredWorkload } from '../kueue/workload-view.ts';
import type { Provider, StoredOrder } from '../providers/provider.ts';
import { createProviders, provesByPlacing, providersOf, type ProviderSettings } from '../providers/registry.ts';
import { ElasticJobs } from './elastic.ts';
import { Verifier, type Objects } from './verification.ts';

export interface StoredView extends View {
  readonly workload: StoredWorkload;
  readonly orders: readonly StoredOrder[];
  readonly templates: readonly StampedTemplate[];
}

export interface Identity extends ProviderSettings {
  readonly controllerName: string;
  readonly lifecycle: Lifecycle;
}

interface StoreEvents {
  /** The view of this Workload has changed, or the Workload is gone. */
  workload: [key: string];
  /** A check, config, plan, flavor or queue has changed. `changed` says whether that reaches the views. */
  catalog: [changed: boolean];
  /** A watch has not shown one of our writes in time. */
  overdue: [];
}

function isStamped(template: StoredTemplate): template is StampedTemplate {
  return template.stamp !== undefined;
}

export function isTurnOf({ uid, evictions }: StoredWorkload, turn: Turn): boolean {
  return turn.uid === uid && turn.evictions === evictions && turn.revokedAt === undefined;
}

export class Store extends EventEmitter<StoreEvents> {
  readonly workloads = new Map<string, StoredWorkload>();
  readonly templates: Owned<StoredTemplate>;
  readonly providers: readonly Provider[];
  readonly objects: CatalogObjects = {
    checks: new Map(),
    configs: new Map(),
    plans: new Map(),
    flavors: new Map(),
    topologies: new Map(),
    queues: new Map(),
  };
  readonly shapes = new PodShapes();
  readonly verifier = new Verifier();
  readonly fieldManager: string;
  canReadPlans = true;
  readonly #elastic: ElasticJobs;
  /** Kept apart from the catalog, so that a new turn reaches one actor and not the whole line. */
  #turns = new Map<string, (Turn & { plan: string })[]>();
  #catalog: Catalog = { checks: new Map(), flavors: new Map() };
  #catalogText = '';

  constructor(
    readonly identity: Identity,
    now: () => number = Date.now,
  ) {
    super();
    const { controllerName } = identity;
    this.fieldManager = fieldManagerFor(controllerName);
    const listeners: OwnedListeners = {
      changed: (key) => this.emit('workload', key),
      overdue: () => this.emit('overdue'),
    };
    this.templates = new Owned<StoredTemplate>(workloadNameOf, listeners);
    this.#elastic = new ElasticJobs(this.workloads, (key) => this.templates.of(key));
    const { workloads, templates, shapes } = this;
    const [catalog, lackChanged] = [(): Catalog => this.#catalog, (): void => this.resolveCatalog()];
    this.providers = createProviders(
      { ...listeners, controllerName, workloads, templates, shapes, catalog, now, lackChanged },
      identity,
    );
  }

  get catalog(): Catalog {
    return this.#catalog;
  }

  provider(name: string | undefined): Provider {
    const provider = this.providers.find((each) => each.name === name);
    if (!provider) throw new Error(`expected the name of a provider, but got "${name}"`);
    return provider;
  }

  /** In each of these, no object means that it was deleted. */
  setWorkload(key: string, workload?: Workload): void {
    const known = this.workloads.get(key);
    if (known?.resourceVersion === workload?.metadata.resourceVersion && known?.uid === workload?.metadata.uid) return;
    const view = workload && this.viewOfWorkload(workload);
    if (view) this.workloads.set(sharedText(key), view);
    else this.workloads.delete(key);
    for (const provider of this.providers) provider.noticeWorkload?.(key);
    for (const changed of [key, ...this.#elastic.set(key, known, view)]) this.emit('workload', changed);
  }

  setTemplate(key: string, template?: KubeObject): void {
    this.templates.set(key, template && templateView(template, this.identity.controllerName));
  }

  setCatalogObject(kind: keyof CatalogObjects, name: string, object?: KubeObject): void {
    const objects: Map<string, KubeObject> = this.objects[kind];
    const known = objects.get(name)?.metadata;
    if (object) objects.set(name, object);
    else objects.delete(name);
    // A ClusterQueue's status changes with every Workload.
    const isSameSpec = known?.uid === object?.metadata.uid && known?.generation === object?.metadata.generation;
    if (kind === 'queues' && isSameSpec) return;
    if (kind === 'flavors' || kind === 'topologies') this.verifier.forget();
    if (kind === 'plans') this.#readTurns();
    this.resolveCatalog();
  }

  /** After a change to what the API server fills into pods, in one namespace or in all. */
  reshape(namespace?: string): void {
    this.shapes.forget(namespace);
    for (const [key, workload] of this.workloads) {
      if (workload.namespace !== (namespace ?? workload.namespace)) continue;
      const shape = this.shapes.again(workload.namespace, workload.shape.sources);
      this.workloads.set(key, { ...workload, shape, podSets: shape.podSets, colocations: shape.colocations });
      this.emit('workload', key);
    }
  }

  resolveCatalog(): void {
    const catalog = this.catalogWith({});
    const text = JSON.stringify([[...catalog.checks], [...catalog.flavors], [...(catalog.otherChecks ?? [])]]);
    const changed = text !== this.#catalogText;
    if (changed) [this.#catalog, this.#catalogText] = [catalog, text];
    this.emit('catalog', changed);
  }

  /** The catalog as it would be with fresher objects of some kinds. */
  catalogWith(fresher: Partial<CatalogObjects>): Catalog {
    return catalogOf({ ...this.objects, ...fresher }, this.identity.controllerName, this.#cluster());
  }

  settingsOfPlan({ metadata }: ProvisioningPlan): CheckSettings {
    return planSettings(metadata.name, this.objects, this.#cluster());
  }

  viewOfWorkload(workload: Workload): StoredWorkload {
    return workloadView(workload, this.fieldManager, this.shapes);
  }

  /** The keys under which there are orders or templates, whether or not there is a Workload. */
  keysWithObjects(): Set<string> {
    return new Set([this.templates, ...this.providers].flatMap((holder) => [...holder.workloadKeys()]));
  }

  objectsOf(key: string): Objects {
    // The store's own lists will mostly do, which counts when 100,000 actors each hold a view.
    let orders: readonly StoredOrder[] = NONE;
    for (const provider of this.providers) {
      const more = provider.ordersOf(key);
      if (more.length > 0) orders = orders.length > 0 ? [...orders, ...more] : more;
    }
    const templates = this.templates.of(key);
    if (templates.every(isStamped) && !orders.some(({ adopted }) => adopted)) return { orders, templates };
    return {
      orders,
      templates: [...templates.filter(isStamped), ...orders.flatMap((order) => order.adopted?.templates ?? [])],
    };
  }

  view(key: string): StoredView | undefined {
    const workload = this.workloads.get(key);
    return workload && this.viewAround(workload);
  }

  /** For a Workload that may be newer than the store's. */
  viewAround(workload: StoredWorkload, catalog: Catalog = this.#catalog): StoredView {
    const key = keyOf(workload);
    const growth = workload.slice && this.#elastic.growthOf(workload);
    const inputs = { flavors: catalog.flavors, defaults: this.shapes.defaultsIn(workload.namespace), growth };
    const countsUnknown = this.#elastic.hasLostTrack(workload);
    const { orders, templates } = this.verifier.verify(workload, this.objectsOf(key), inputs, countsUnknown);
    const turns = this.#turns
      .get(key)
      ?.filter((turn) => isTurnOf(workload, turn) && turn.plan === catalog.checks.get(turn.check)?.plan)
      .map(({ check }) => check);
    const podsRunOn = workload.slice && this.#elastic.podsRunOn(workload);
    const podsLackedNodes = this.providers.some((provider) => provider.podsLackedNodes?.(workload));
    const [{ lifecycle }, rooms] = [this.identity, this.#rooms];
    return {
      lifecycle,
      catalog,
      workload,
      orders,
      requests: NONE,
      templates,
      turns,
      growth,
      podsRunOn,
      rooms,
      podsLackedNodes,
    };
  }

  /** One function for all views, which keeps 100,000 of them small. */
  readonly #rooms: View['rooms'] = (namespace, stamp) => {
    const workload = this.workloads.get(keyOf({ namespace, name: stamp.workload }));
    if (!workload) return NONE;
    const growth = workload.slice && this.#elastic.growthOf(workload);
    const inputs = { stamp, flavors: this.#catalog.flavors, defaults: this.shapes.defaultsIn(namespace), growth };
    const podSets = this.verifier.podSetsOf(workload.shape, inputs) ?? [];
    return this.providers.flatMap((provider) => provider.rooms?.(workload, stamp, podSets) ?? []);
  };

  #cluster(): Cluster {
    const lackOf: Cluster['lackOf'] = (name) => {
      const provider = this.providers.find((each) => each.name === name);
      return provider ? provider.lack() : { message: `this version of usher has no provider "${name}"`, stops: 'plan' };
    };
    return { providersOf, provesByPlacing, lackOf, canReadPlans: this.canReadPlans };
  }

  #readTurns(): void {
    const before = this.#turns;
    this.#turns = new Map();
    for (const [plan, { status }] of this.objects.plans)
      for (const turn of status?.turns ?? [])
        this.#turns.set(turn.workload, [...(this.#turns.get(turn.workload) ?? []), { ...turn, plan }]);
    for (const key of new Set([...before.keys(), ...this.#turns.keys()]))
      if (JSON.stringify(before.get(key)) !== JSON.stringify(this.#turns.get(key))) this.emit('workload', key);
  }
}
