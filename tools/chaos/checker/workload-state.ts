/** One Workload and its objects, as they stand at some point of the history. */
import type { KubeObject } from '../../../src/kube/resources.ts';
import type { Workload } from '../../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../../src/providers/provisioning-request/api.ts';
import {
  checksOf,
  evictionsOf,
  isLive,
  isTrue,
  originOf,
  transitionTime,
  type Change,
  type OrderChange,
  type Pod,
} from '../objects.ts';

/** What was made for one step of one check, during one reservation. */
export interface Order {
  readonly check: string;
  readonly step: number;
  readonly round: number;
  /** The creationTimestamp of its first object or, if that was refused at first, the time of the refusal. */
  readonly startedAt: number;
  /** The last version of each request that it has had, deleted or not, by uid. */
  readonly requests: Map<string, ProvisioningRequest>;
  /** Those that exist and are not being deleted, by uid. */
  readonly placeholders: Map<string, Pod>;
  /** Whether it has had a request or a placeholder, and not templates alone. */
  hasBeenPlaced?: boolean;
  wasReady?: boolean;
  /** Whether the server refused a part of it before it was placed. */
  wasRefused?: boolean;
  /** When its reservation ended, its Workload was admitted, or the next step began. */
  closedAt?: number;
}

export interface Reservation {
  readonly round: number;
  /** As the Workload dates it, in whole seconds. */
  readonly timestamp: number;
  endedAt?: number;
  /** Whether a check has said that the server refused to create a part of its order. */
  wasRefused?: boolean;
  /** When a check first said that a part of a step's order was refused, by `check/step`. The deadline runs from then. */
  readonly refusedAt: Map<string, number>;
  /** The change that reserved it or, if Kueue listed a check only after that, the one that did. */
  listed: { readonly revision: number; readonly at: number };
}

export class WorkloadState {
  /** Its last version, even if it has been deleted. */
  workload?: Workload;
  deleted = false;
  /** What exists, by uid, late or not. */
  readonly requests = new Map<string, ProvisioningRequest>();
  readonly templates = new Map<string, KubeObject>();
  readonly placeholders = new Map<string, Pod>();
  readonly reservations: Reservation[] = [];
  readonly orders: Order[] = [];
  /** The uids of objects that were made after their order was closed. They belong to no order. */
  readonly late = new Set<string>();

  constructor(readonly name: string) {}

  /** The Workload, while it may use its quota. */
  get live(): Workload | undefined {
    return this.workload && !this.deleted && isLive(this.workload) ? this.workload : undefined;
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
    if (!this.live || !this.isCurrent(origin) || isTrue(this.live, 'Admitted')) return true;
    return this.ordersOf(origin.check).some(({ step }) => step > origin.step);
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
      ({ wasReady, requests, placeholders }) =>
        !wasReady && (placeholders.size > 0 || [...requests.keys()].some((uid) => this.requests.has(uid))),
    );
  }

  apply(change: Change): void {
    if (change.kind === 'Workload') this.#applyToWorkload(change.object, change);
    else if (change.kind !== 'ProvisioningPlan') this.#applyToOrder(change);
  }

  #existing(kind: OrderChange['kind']): Map<string, KubeObject> {
    return { ProvisioningRequest: this.requests, PodTemplate: this.templates, Pod: this.placeholders }[kind];
  }

  #applyToWorkload(workload: Workload, { deleted, at }: Change): void {
    const wasLive = this.live !== undefined;
    const gainsCheck = checksOf(workload).length > checksOf(this.workload).length;
    const revision = Number(workload.metadata.resourceVersion);
    this.workload = workload;
    this.deleted = deleted;
    const last = this.reservations.at(-1);
    if (last && !this.live) last.endedAt ??= at;
    if (this.live && !wasLive) {
      this.reservations.push({
        round: evictionsOf(workload),
        timestamp: transitionTime(workload, 'QuotaReserved'),
        refusedAt: new Map(),
        listed: { revision, at },
      });
    } else if (last && this.live && gainsCheck) last.listed = { revision, at };
    if (!this.live || isTrue(workload, 'Admitted')) for (const order of this.orders) order.closedAt ??= at;
    for (const { name, state, message } of checksOf(workload)) {
      if (last && this.live && wasLive && message.includes('Error creating')) last.wasRefused = true;
      const [refusal, step = '1'] = /Error creating \w+ "[^"]*?(?:-step(\d+))?"/.exec(message) ?? [];
      if (refusal && wasLive && !last?.refusedAt.has(`${name}/${step}`))
        last?.refusedAt.set(`${name}/${step}`, Math.floor(at / 1000) * 1000);
      const unplaced = this.ordersOf(name).find(({ hasBeenPlaced }) => !hasBeenPlaced);
      if (unplaced && message.includes('Error creating')) unplaced.wasRefused = true;
      const order = this.lastPlacedOrder(name);
      if (order && state === 'Ready') order.wasReady = true;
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
    else if (kind === 'Pod' && (deleted || deletionTimestamp)) order?.placeholders.delete(uid);
    else if (kind === 'Pod') order?.placeholders.set(uid, object);
  }

  #startOrder(object: KubeObject, at: number): void {
    const { check, step, round } = originOf(object);
    for (const earlier of this.ordersOf(check)) earlier.closedAt ??= at;
    const refusedAt = this.reservations.at(-1)?.refusedAt.get(`${check}/${step}`) ?? Infinity;
    const startedAt = Math.min(Date.parse(object.metadata.creationTimestamp), refusedAt);
    const wasRefused = refusedAt < Infinity;
    this.orders.push({ check, step, round, startedAt, wasRefused, requests: new Map(), placeholders: new Map() });
  }
}
