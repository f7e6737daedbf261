/** The seam between the controller and every way of getting machines. */
import type { Catalog, OrderView, Occupancy, Room, Stamp, Step } from '../../machines/rules/view.ts';
import type { CreateWrite, DeleteWrite, EventNote, RepairWrite } from '../../machines/rules/writes.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Feed } from '../kube/feed.ts';
import type { Permission } from '../kube/permissions.ts';
import type { Lack } from '../kueue/catalog.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import type { PodShapes } from '../pods/shapes.ts';
import type { OrderedPodSet } from '../pods/templates.ts';
import type { Owned, OwnedListeners } from './owned.ts';
import type { StampedTemplate, StoredTemplate } from './template-view.ts';

export interface StoredOrder extends OrderView {
  /** For one that another controller made: its templates, which have no stamp of their own, and its counts. */
  readonly adopted?: { readonly templates: readonly StampedTemplate[]; readonly counts: readonly number[] };
}

/** The pods that an order with some stamp must ask for. */
export interface Wanted {
  readonly ordered: readonly OrderedPodSet[];
  /** By name, each with its `fitDigest`. */
  readonly podSets: ReadonlyMap<string, { readonly fit: string; readonly count: number }>;
  /** The `needsDigest` of them all. */
  readonly needs: string;
}

export interface Verification {
  readonly wanted: Wanted;
  readonly workload: StoredWorkload;
  /** An elastic job's earlier slice is gone, so any number of pods will do. */
  readonly countsUnknown: boolean;
}

/** What a provider may see of the worker's store, and how it says that something has changed. */
export interface Surroundings extends OwnedListeners {
  readonly controllerName: string;
  readonly workloads: ReadonlyMap<string, StoredWorkload>;
  readonly templates: Owned<StoredTemplate>;
  readonly shapes: PodShapes;
  readonly catalog: () => Catalog;
  /** The API server's time. */
  readonly now: () => number;
  readonly lackChanged: () => void;
}

export interface OrderJob {
  readonly client: KubeClient;
  readonly workload: StoredWorkload;
  readonly write: CreateWrite;
  /** One for each pod set, as its pods will be created. */
  readonly podSets: readonly OrderedPodSet[];
  readonly timeoutMs?: number;
}

/** The PodTemplates of a step, once they exist. */
export interface MadeTemplates {
  readonly list: readonly { readonly name: string; readonly uid: string; readonly count: number }[];
  /** Some were there before, so the order may be too. */
  readonly resumed: boolean;
}

export interface Created {
  readonly createdAt: number;
  readonly event: EventNote;
}

/** Creates the order, or mends it. Undefined when no new order was made by this call. */
export type CreateOrder = (templates: MadeTemplates) => Promise<Created | undefined>;

export interface ProviderFault {
  readonly level: 'warning' | 'error';
  readonly message: string;
  readonly cure: string;
}

export interface Examination {
  readonly client: KubeClient;
  /** The steps that use the provider, and the flavors on which they may. */
  readonly steps: readonly Step[];
  readonly flavors: readonly string[];
  /** What has waited since before this moment has waited too long. */
  readonly overdue: number;
}

export interface Diagnosis {
  readonly topic: string;
  readonly faults: readonly ProviderFault[];
  /** What to say when there is no fault. */
  readonly well: string;
}

export interface Provider {
  readonly name: string;
  /** The kind that holds its orders comes first. */
  readonly feeds: readonly [Feed, ...Feed[]];
  /** It can do without these, and someone who may not read them still sees its orders. */
  readonly auxiliaryFeeds?: readonly Feed[];
  /** The keys of the Workloads that it has orders for. */
  workloadKeys(): Iterable<string>;
  ordersOf(workloadKey: string): readonly StoredOrder[];
  /** Whether the order is for the pods that are wanted. A stamp proves nothing, since a tenant can copy one. */
  asksFor(order: StoredOrder, verification: Verification): boolean;
  /** For a provider whose orders depend on how other Workloads stand. */
  noticeWorkload?(workloadKey: string): void;
  /** For a provider that watches nodes: those that an order for these pod sets could use. */
  rooms?(workload: StoredWorkload, stamp: Stamp, podSets: readonly OrderedPodSet[]): readonly Room[];
  /** For one that follows jobs' pods: whether the scheduler had no machine for one, when this job was evicted. */
  podsLackedNodes?(workload: StoredWorkload): boolean;
  /** For the same: where an admitted job's pods are. Undefined if it does not follow them, or cannot see them. */
  occupancyOf?(workload: StoredWorkload): Occupancy | undefined;
  /** For one that reads its feeds in bursts: works out now what they have changed. */
  settle?(): void;
  /** For one that keeps all tenants' orders in one namespace: a label selector for the orders with these stamps. */
  selectorOf?(stamps: readonly Stamp[]): string;
  lack(): Lack | undefined;
  /** Throws a RefusalError or CannotOrder, before anything is made, for an order that it cannot take. */
  prepare(job: OrderJob): Promise<CreateOrder>;
  /** For a provider whose orders ask for it. */
  repair?(client: KubeClient, write: RepairWrite): Promise<void>;
  /** False when the order was already gone. */
  cancel(client: KubeClient, namespace: string, write: DeleteWrite): Promise<boolean>;
  /** Whether the API server has the order as the view does. */
  isCurrent(client: KubeClient, namespace: string, order: OrderView): Promise<boolean>;
  /** Every worker calls this every few seconds, for work that belongs to no one order. */
  tend?(client: KubeClient): Promise<void>;
  /** For `usher doctor`. It changes nothing. */
  examine(examination: Examination): Promise<Diagnosis | undefined>;
}

export interface ProviderFlag {
  readonly flags: string;
  readonly description: string;
  readonly fallback: string;
  readonly pattern: RegExp;
  readonly cure: string;
}

export interface ProviderPermissions {
  readonly provider: string;
  readonly permissions: readonly Permission[];
  /** Without these it still works, for fewer kinds of job and with fewer guarantees. */
  readonly improving?: readonly Permission[];
  /** How to grant them, if only workers whose plans use the provider need them. */
  readonly optIn?: string;
}
