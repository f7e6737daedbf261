/** Compact views of everything that usher reads, joined by Workload. A key is `namespace/name`. */
import { EventEmitter } from 'node:events';
import { bearsOn } from '../../machines/rules/cool-downs.ts';
import { asNumbered } from '../../machines/rules/numbering.ts';
import { isTrue } from '../../machines/rules/view.ts';
import type { Catalog, CheckSettings, CoolDown, Lifecycle, Step, View } from '../../machines/rules/view.ts';
import { keyOf, type KubeObject } from '../kube/resources.ts';
import { catalogOf, planSettings, type CatalogObjects, type Cluster } from '../kueue/catalog.ts';
import type { ProvisioningPlan, Workload } from '../kueue/objects.ts';
import { fieldManagerFor } from '../kueue/ownership.ts';
import { NONE, workloadView, type StoredWorkload } from '../kueue/workload-view.ts';
import { PodShapes } from '../pods/shapes.ts';
import type { OrderInputs } from '../pods/templates.ts';
import { Owned, type OwnedListeners } from '../providers/owned.ts';
import type { Provider, StoredOrder } from '../providers/provider.ts';
import { createProviders, provesByPlacing, providersOf, type ProviderSettings } from '../providers/registry.ts';
import { orderNamedBy } from '../providers/registry.ts';
import { templateView, workloadNameOf, type StampedTemplate, type StoredTemplate } from '../providers/template-view.ts';
import { sharedText } from '../util/sharing.ts';
import { ElasticJobs } from './elastic.ts';
import { TurnIndex } from './turn-index.ts';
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
  /** A check, config, plan, flavor or queue has changed. `changed` says whether that reaches every view. */
  catalog: [changed: boolean];
  /** A watch has not shown one of our writes in time. */
  overdue: [];
}

function isStamped(template: StoredTemplate): template is StampedTemplate {
  return template.stamp !== undefined;
}

/** Cool-downs come and go, and bear on few Workloads, so they are compared apart from the rest. */
function settingsText({ checks, flavors, otherChecks = new Map(), queues = new Map() }: Catalog): string {
  const withoutFailures = (key: string, value: unknown): unknown =>
    key === 'failures' && Array.isArray(value) ? undefined : value;
  return JSON.stringify([[...checks], [...flavors], [...otherChecks], [...queues]], withoutFailures);
}

/** The cool-downs that only one of two catalogs has. The catalogs are otherwise the same. */
function changedCoolDowns(before: Catalog, after: Catalog): { check: string; step: Step; failures: CoolDown[] }[] {
  const only = (these: readonly CoolDown[] = [], others: readonly CoolDown[] = []): CoolDown[] => {
    const known = new Set(others.map((each) => JSON.stringify(each)));
    return these.filter((each) => !known.has(JSON.stringify(each)));
  };
  return [...after.checks].flatMap(([check, { steps }]) =>
    steps.flatMap((step, index) => {
      const [was, is] = [before.checks.get(check)?.steps[index]?.coolDown?.failures, step.coolDown?.failures];
      const failures = [...only(was, is), ...only(is, was)];
      return failures.length > 0 ? { check, step, failures } : [];
    }),
  );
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
  readonly shapes = new PodShapes(orderNamedBy);
  readonly verifier = new Verifier((name) => this.provider(name));
  readonly fieldManager: string;
  canReadPlans = true;
  readonly #elastic: ElasticJobs;
  /** The keys of the Workloads that have quota and are not admitted, which are all that a cool-down can bear on. */
  readonly #waiting = new Set<string>();
  #turns = new TurnIndex();
  /** For a catalog that was made from fresher plans than the store's. */
  readonly #fresherTurns = new WeakMap<Catalog, TurnIndex>();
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
    if (view && isTrue(view, 'QuotaReserved') && !isTrue(view, 'Admitted')) this.#waiting.add(sharedText(key));
    else this.#waiting.delete(key);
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
    const text = settingsText(catalog);
    const changed = text !== this.#catalogText;
    const coolDowns = changed ? [] : changedCoolDowns(this.#catalog, catalog);
    if (changed || coolDowns.length > 0) [this.#catalog, this.#catalogText] = [catalog, text];
    for (const key of coolDowns.length > 0 ? this.#waiting : []) {
      const workload = this.workloads.get(key);
      if (!workload) continue;
      const job = { workload, growth: workload.slice && this.#elastic.growthOf(workload) };
      const isListed = (check: string): boolean => workload.checks.some(({ name }) => name === check);
      if (coolDowns.some(({ check, step, failures }) => isListed(check) && bearsOn(job, step, failures)))
        this.emit('workload', key);
    }
    this.emit('catalog', changed);
  }

  /** The catalog as it would be with fresher objects of some kinds. */
  catalogWith(fresher: Partial<CatalogObjects>): Catalog {
    const catalog = catalogOf({ ...this.objects, ...fresher }, this.identity.controllerName, this.#cluster());
    if (fresher.plans) this.#fresherTurns.set(catalog, new TurnIndex(fresher.plans));
    return catalog;
  }

  settingsOfPlan({ metadata }: ProvisioningPlan): CheckSettings {
    return planSettings(metadata.name, this.objects, this.#cluster());
  }

  viewOfWorkload(workload: Workload): StoredWorkload {
    return workloadView(workload, this.shapes.of(workload), this.fieldManager, orderNamedBy);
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
    const inputs = this.orderInputs({ workload, catalog, growth });
    const countsUnknown = this.#elastic.hasLostTrack(workload);
    const { orders, templates } = this.verifier.verify(workload, this.objectsOf(key), inputs, countsUnknown);
    const { turns, revokedTurns, turnHolders } = (this.#fresherTurns.get(catalog) ?? this.#turns).of(workload, catalog);
    const podsRunOn = workload.slice && this.#elastic.podsRunOn(workload);
    const podsLackedNodes = this.providers.some((provider) => provider.podsLackedNodes?.(workload));
    const [{ lifecycle }, rooms] = [this.identity, this.#rooms];
    return asNumbered({
      lifecycle,
      catalog,
      workload,
      orders,
      templates,
      turns,
      revokedTurns,
      turnHolders,
      growth,
      podsRunOn,
      rooms,
      podsLackedNodes,
      occupancy: this.providers.find(({ occupancyOf }) => occupancyOf)?.occupancyOf?.(workload),
    });
  }

  orderInputs({
    workload,
    catalog,
    growth,
  }: Pick<View, 'workload' | 'catalog' | 'growth'>): Omit<OrderInputs, 'stamp'> {
    return { flavors: catalog.flavors, defaults: this.shapes.defaultsIn(workload.namespace), growth };
  }

  /** One function for all views, which keeps 100,000 of them small. */
  readonly #rooms: View['rooms'] = (namespace, stamp) => {
    const workload = this.workloads.get(keyOf({ namespace, name: stamp.workload }));
    if (!workload) return NONE;
    const growth = workload.slice && this.#elastic.growthOf(workload);
    const inputs = { stamp, ...this.orderInputs({ workload, catalog: this.#catalog, growth }) };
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
    this.#turns = new TurnIndex(this.objects.plans);
    for (const key of this.#turns.changedSince(before)) this.emit('workload', key);
  }
}
