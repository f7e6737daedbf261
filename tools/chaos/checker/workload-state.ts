/** One Workload and its objects, as they stand at some point of the history. */
import type { KubeObject } from '../../../src/kube/resources.ts';
import type { Workload } from '../../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../../src/providers/provisioning-request/api.ts';
import {
  checksOf,
  evictionsOf,
  isLive,
  isOrderChange,
  isTrue,
  originOf,
  podCountOf,
  refusedStepIn,
  storedZoneOf,
  wasPreempted,
  zoneOf,
  transitionTime,
  type Change,
  type OrderChange,
  type Pod,
} from '../objects.ts';
import type { Tolerance } from './tolerances.ts';

/** What was made for one step of one check, during one reservation. Its zones follow each other within it. */
export interface Order {
  readonly check: string;
  readonly step: number;
  readonly round: number;
  /** The creationTimestamp of its first object. */
  readonly startedAt: number;
  /** When that object was stored. */
  readonly openedAt: number;
  /** The last version of each request that it has had, deleted or not, by uid. */
  readonly requests: Map<string, ProvisioningRequest>;
  /** Those that exist and are not being deleted, by uid. */
  readonly placeholders: Map<string, Pod>;
  /** When the scheduler last preempted a placeholder that held a node, by its name. */
  readonly preemptedAt: Map<string, number>;
  /** How many bound placeholders usher has deleted since the admission. */
  released: number;
  /** Until when some of its placeholders had no node. Infinity while that lasts. */
  lackedUntil: number;
  hasBeenWhole?: boolean;
  /** Whether its Workload was admitted after it had lost a placeholder. */
  startedShort?: boolean;
  /** When it last lost its budget. */
  uncoveredAt?: number;
  /** Whether it has had a request or a placeholder, and not templates alone. */
  hasBeenPlaced?: boolean;
  /** When its check first turned Ready. */
  readyAt?: number;
  /** When its reservation ended, its Workload was admitted, or the next step began. */
  closedAt?: number;
}

export interface Reservation {
  readonly round: number;
  /** As the Workload dates it, in whole seconds. */
  readonly timestamp: number;
  readonly beganAt: number;
  admittedAt?: number;
  endedAt?: number;
  /** Each time that a check has said that the server refused to create a part of a step's order. */
  readonly refusals: { readonly check: string; readonly step: number; readonly at: number }[];
  /** When each zone was last left for another. */
  readonly zonesLeftAt: Map<string, number>;
  /** The change that reserved it or, if Kueue listed a check only after that, the one that did. */
  listed: { readonly revision: number; readonly at: number };
}

export class WorkloadState {
  /** Its last version, even if it has been deleted. */
  workload?: Workload;
  deleted = false;
  /** The end of its last backoff, even if that has been cleared. */
  lastRequeueAt?: string;
  /** What exists, by uid, late or not. */
  readonly requests = new Map<string, ProvisioningRequest>();
  readonly templates = new Map<string, KubeObject>();
  readonly placeholders = new Map<string, Pod>();
  readonly budgets = new Map<string, KubeObject>();
  /** The last version of each pod that its Job has had, by uid. */
  readonly pods = new Map<string, Pod>();
  readonly reservations: Reservation[] = [];
  readonly orders: Order[] = [];
  /** The uids of objects that were made after their order was closed. They belong to no order. */
  readonly late = new Set<string>();
  /** How many of its placeholders were preempted while it was admitted, and how many while it waited. */
  readonly preemptions = { admitted: 0, waiting: 0 };
  readonly tolerated = new Set<Tolerance>();

  constructor(readonly name: string) {}

  /** Gives `applies` back, and notes the need. Rules ask last, when nothing else excuses a change. */
  tolerates(tolerance: Tolerance, applies: boolean): boolean {
    if (applies) this.tolerated.add(tolerance);
    return applies;
  }

  /** The Workload, while it may use its quota. */
  get live(): Workload | undefined {
    return this.workload && !this.deleted && isLive(this.workload) ? this.workload : undefined;
  }

  get isAdmitted(): boolean {
    return this.live !== undefined && isTrue(this.live, 'Admitted');
  }

  get podsWithNodes(): number {
    return [...this.pods.values()].filter(({ spec }) => spec.nodeName).length;
  }

  /** Whether it is admitted, and some of its pods have yet to get a node. */
  get isStarting(): boolean {
    const { live } = this;
    if (!live || !this.isAdmitted || isTrue(live, 'PodsReady')) return false;
    return this.podsWithNodes < podCountOf(live);
  }

  /** Whether the Workload has the reservation that this was made for. */
  isCurrent({ round }: { round: number }): boolean {
    return this.live !== undefined && round === evictionsOf(this.live);
  }

  /** Of the present reservation, first step first. */
  ordersOf(check: string): Order[] {
    return this.orders.filter((order) => order.check === check && this.isCurrent(order));
  }

  /** The next step's templates come before this order goes, and capacity that arrives in between still counts. */
  lastPlacedOrder(check: string): Order | undefined {
    return this.ordersOf(check).findLast(({ hasBeenPlaced }) => hasBeenPlaced);
  }

  orderOf(object: KubeObject): Order | undefined {
    const { check, step, round } = originOf(object);
    return this.orders.find((order) => order.check === check && order.step === step && order.round === round);
  }

  creates({ kind, object, deleted }: OrderChange): boolean {
    return !deleted && !this.#existing(kind).has(object.metadata.uid);
  }

  /** Whether an object that is made now comes after its order was closed. */
  comesLate(object: KubeObject): boolean {
    const origin = originOf(object);
    if (!this.isCurrent(origin) || this.isAdmitted) return true;
    return this.isInAnotherZone(object) || this.ordersOf(origin.check).some(({ step }) => step > origin.step);
  }

  /** Whether it is a placeholder for a zone other than the one that the Workload stores. */
  isInAnotherZone(object: KubeObject): boolean {
    const zone = zoneOf((object as Partial<Pod>).spec);
    return zone !== undefined && zone !== storedZoneOf(this.workload, originOf(object).check);
  }

  /** Since when an object that comes late has not been wanted. */
  unwantedSince(object: KubeObject): number {
    const { check, step, round } = originOf(object);
    const reservation = this.reservations.find((each) => each.round === round);
    if (!reservation) return -Infinity;
    const next = this.orders.find((order) => order.check === check && order.round === round && order.step > step);
    const zone = zoneOf((object as Partial<Pod>).spec) ?? '';
    const leftAt = this.isInAnotherZone(object) ? reservation.zonesLeftAt.get(zone) : undefined;
    const ends = [reservation.endedAt, reservation.admittedAt, next?.openedAt, leftAt].flatMap((at) => at ?? []);
    return ends.length > 0 ? Math.min(...ends) : -Infinity;
  }

  /** A request whose creation crossed the start of the next step. Until that step has an order, its machines count. */
  crossingRequest(check: string): ProvisioningRequest | undefined {
    const placed = this.lastPlacedOrder(check)?.step ?? 0;
    return [...this.requests.values()].find((request) => {
      const origin = originOf(request);
      return (
        this.late.has(request.metadata.uid) && origin.check === check && this.isCurrent(origin) && origin.step >= placed
      );
    });
  }

  /** An order is open from its first request or placeholder until it has been Ready or they are gone. */
  get hasOpenOrder(): boolean {
    return this.orders.some(
      ({ readyAt, requests, placeholders }) =>
        readyAt === undefined && (placeholders.size > 0 || [...requests.keys()].some((uid) => this.requests.has(uid))),
    );
  }

  apply(change: Change): void {
    if (change.kind === 'Workload') this.#applyToWorkload(change.object, change);
    else if (change.kind === 'JobPod') this.pods.set(change.object.metadata.uid, change.object);
    else if (change.kind === 'PodDisruptionBudget') this.#applyToBudget(change);
    else if (isOrderChange(change)) this.#applyToOrder(change);
    for (const order of this.orders) this.#noteLack(order, change.at);
  }

  #noteLack(order: Order, at: number): void {
    const bound = [...order.placeholders.values()].filter(({ spec }) => spec.nodeName).length;
    const isWhole = this.workload !== undefined && bound >= podCountOf(this.workload);
    order.hasBeenWhole ||= isWhole;
    order.lackedUntil = isWhole || order.closedAt !== undefined ? Math.min(order.lackedUntil, at) : Infinity;
  }

  #applyToBudget({ object, deleted, at }: Change): void {
    if (!deleted) return void this.budgets.set(object.metadata.uid, object);
    this.budgets.delete(object.metadata.uid);
    const order = this.orders.at(-1);
    if (order) order.uncoveredAt = at;
  }

  #existing(kind: OrderChange['kind']): Map<string, KubeObject> {
    return { ProvisioningRequest: this.requests, PodTemplate: this.templates, Pod: this.placeholders }[kind];
  }

  #applyToWorkload(workload: Workload, { deleted, at }: Change): void {
    const wasLive = this.live !== undefined;
    const gainsCheck = checksOf(workload).length > checksOf(this.workload).length;
    const revision = Number(workload.metadata.resourceVersion);
    const before = this.workload;
    this.workload = workload;
    this.deleted = deleted;
    this.lastRequeueAt = workload.status?.requeueState?.requeueAt ?? this.lastRequeueAt;
    const last = this.reservations.at(-1);
    if (last && !this.live) last.endedAt ??= at;
    if (this.live && !wasLive) {
      this.reservations.push({
        round: evictionsOf(workload),
        timestamp: transitionTime(workload, 'QuotaReserved'),
        beganAt: at,
        refusals: [],
        zonesLeftAt: new Map(),
        listed: { revision, at },
      });
    } else if (last && this.live && gainsCheck) last.listed = { revision, at };
    if (!this.live || isTrue(workload, 'Admitted')) for (const order of this.orders) order.closedAt ??= at;
    if (!last || !this.live || !wasLive) return;
    if (isTrue(workload, 'Admitted')) {
      last.admittedAt ??= at;
      for (const order of this.orders.filter((each) => each.readyAt !== undefined && this.isCurrent(each)))
        order.startedShort ??= order.placeholders.size < podCountOf(workload);
    }
    for (const check of checksOf(workload)) {
      const step = refusedStepIn(check);
      if (step !== undefined) last.refusals.push({ check: check.name, step, at });
      const zone = storedZoneOf(before, check.name);
      if (zone !== undefined && zone !== storedZoneOf(workload, check.name)) last.zonesLeftAt.set(zone, at);
      const order = this.lastPlacedOrder(check.name);
      if (order && check.state === 'Ready') order.readyAt ??= at;
    }
  }

  #applyToOrder(change: OrderChange): void {
    const { kind, object, deleted, at } = change;
    const { uid, deletionTimestamp } = object.metadata;
    if (this.creates(change)) {
      if (this.comesLate(object)) this.late.add(uid);
      else if (!this.orderOf(object)) this.#startOrder(object, at);
    }
    if (deleted) this.#existing(kind).delete(uid);
    else this.#existing(kind).set(uid, object);
    const order = this.late.has(uid) ? undefined : this.orderOf(object);
    if (order && kind !== 'PodTemplate') order.hasBeenPlaced = true;
    if (kind === 'ProvisioningRequest') order?.requests.set(uid, object);
    else if (kind === 'Pod' && (deleted || deletionTimestamp)) this.#lose(order, object, at);
    else if (kind === 'Pod') order?.placeholders.set(uid, object);
  }

  #lose(order: Order | undefined, placeholder: Pod, at: number): void {
    if (!order?.placeholders.delete(placeholder.metadata.uid) || !placeholder.spec.nodeName) return;
    if (wasPreempted(placeholder)) {
      order.preemptedAt.set(placeholder.metadata.name, at);
      this.preemptions[this.isAdmitted ? 'admitted' : 'waiting'] += 1;
    } else if (this.isAdmitted) order.released += 1;
  }

  #startOrder(object: KubeObject, at: number): void {
    const { check, step, round } = originOf(object);
    for (const earlier of this.ordersOf(check)) earlier.closedAt ??= at;
    const startedAt = Date.parse(object.metadata.creationTimestamp);
    this.orders.push({
      check,
      step,
      round,
      startedAt,
      openedAt: at,
      requests: new Map(),
      placeholders: new Map(),
      preemptedAt: new Map(),
      released: 0,
      lackedUntil: Infinity,
    });
  }
}
