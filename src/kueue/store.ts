/** Compact views of everything that usher reads, joined by Workload. A key is `namespace/name`. */
import { EventEmitter } from 'node:events';
import type { Catalog, Lifecycle, ObjectView, RequestView, View } from '../../machines/rules/view.ts';
import { keyOf, type KubeObject } from '../kube/resources.ts';
import { catalogOf, type CatalogObjects } from './catalog.ts';
import { adoptionStamp, requestView, templateView, type StoredRequest, type StoredTemplate } from './object-views.ts';
import type { ProvisioningRequest, Workload } from './objects.ts';
import { fieldManagerFor } from './ownership.ts';
import { sharedText } from './sharing.ts';
import { NONE, workloadView, type StoredWorkload } from './workload-view.ts';

export interface StoredView extends View {
  readonly workload: StoredWorkload;
}

export interface Identity {
  readonly controllerName: string;
  readonly lifecycle: Lifecycle;
}

function isStamped<T extends StoredRequest | StoredTemplate>(object: T): object is Extract<T, ObjectView> {
  return object.stamp !== undefined;
}

/** Requests or templates, by their own key and by their Workload's. */
class Owned<T extends StoredRequest | StoredTemplate> {
  readonly byKey = new Map<string, T>();
  readonly #byWorkload = new Map<string, readonly T[]>();

  constructor(private readonly onChange: (workloadKey: string) => void) {}

  of(workloadKey: string): readonly T[] {
    return this.#byWorkload.get(workloadKey) ?? NONE;
  }

  set(key: string, object: T | undefined): void {
    const old = this.byKey.get(key);
    if (object) this.byKey.set(sharedText(key), object);
    else this.byKey.delete(key);
    const [from, to] = [old, object].map(
      (one) =>
        one &&
        keyOf({ namespace: key.slice(0, key.indexOf('/')), name: one.stamp ? one.stamp.workload : one.owner.name }),
    );
    for (const workloadKey of new Set([from, to])) {
      if (workloadKey === undefined) continue;
      const objects = this.of(workloadKey)
        .filter((other) => other !== old)
        .concat(object && workloadKey === to ? [object] : []);
      if (objects.length > 0) this.#byWorkload.set(sharedText(workloadKey), objects);
      else this.#byWorkload.delete(workloadKey);
      this.onChange(workloadKey);
    }
  }
}

interface StoreEvents {
  /** The view of this Workload has changed, or the Workload is gone. */
  workload: [key: string];
  /** A check, config, plan or flavor has changed. `changed` says whether that reaches the views. */
  catalog: [changed: boolean];
}

export class Store extends EventEmitter<StoreEvents> {
  readonly workloads = new Map<string, StoredWorkload>();
  readonly requests = new Owned<StoredRequest>((key) => this.emit('workload', key));
  readonly templates = new Owned<StoredTemplate>((key) => this.emit('workload', key));
  readonly objects: CatalogObjects = { checks: new Map(), configs: new Map(), plans: new Map(), flavors: new Map() };
  readonly fieldManager: string;
  #catalog: Catalog = { checks: new Map(), flavors: new Map() };

  constructor(readonly identity: Identity) {
    super();
    this.fieldManager = fieldManagerFor(identity.controllerName);
  }

  get catalog(): Catalog {
    return this.#catalog;
  }

  /** In each of these, no object means that it was deleted. */
  setWorkload(key: string, workload?: Workload): void {
    const known = this.workloads.get(key);
    if (known?.resourceVersion === workload?.metadata.resourceVersion && known?.uid === workload?.metadata.uid) return;
    if (workload) this.workloads.set(sharedText(key), workloadView(workload, this.fieldManager));
    else this.workloads.delete(key);
    this.emit('workload', key);
  }

  setRequest(key: string, request?: ProvisioningRequest): void {
    this.requests.set(key, request && requestView(request, this.identity.controllerName));
  }

  setTemplate(key: string, template?: KubeObject): void {
    this.templates.set(key, template && templateView(template, this.identity.controllerName));
  }

  setCatalogObject(kind: keyof CatalogObjects, name: string, object?: KubeObject): void {
    const objects: Map<string, KubeObject> = this.objects[kind];
    if (object) objects.set(name, object);
    else objects.delete(name);
    const catalog = catalogOf(this.objects, this.identity.controllerName);
    const text = ({ checks, flavors }: Catalog): string => JSON.stringify([[...checks], [...flavors]]);
    const changed = text(catalog) !== text(this.#catalog);
    if (changed) this.#catalog = catalog;
    this.emit('catalog', changed);
  }

  view(key: string): StoredView | undefined {
    const workload = this.workloads.get(key);
    if (!workload) return undefined;
    const [requests, templates] = [this.requests.of(key), this.templates.of(key)];
    const { lifecycle } = this.identity;
    // The store's own lists will mostly do, which counts when 100,000 actors each hold a view.
    if (requests.every(isStamped) && templates.every(isStamped))
      return { lifecycle, catalog: this.#catalog, workload, requests, templates };
    return { lifecycle, catalog: this.#catalog, workload, ...this.#adopt(workload, key) };
  }

  /** Ours, and those of the built-in controller's that can be matched with the Workload. */
  #adopt(workload: StoredWorkload, key: string): Pick<View, 'requests' | 'templates'> {
    const requests: RequestView[] = [];
    const templates: ObjectView[] = this.templates.of(key).filter(isStamped);
    for (const request of this.requests.of(key)) {
      if (request.stamp) {
        requests.push(request);
        continue;
      }
      const stamp = adoptionStamp(request, workload, this.#catalog);
      if (!stamp) continue;
      requests.push({ ...request, stamp });
      for (const name of request.templates) {
        const template = this.templates.byKey.get(keyOf({ namespace: workload.namespace, name }));
        if (template && !template.stamp && [request.uid, workload.uid].includes(template.owner.uid))
          templates.push({ ...template, stamp });
      }
    }
    return { requests, templates };
  }
}
