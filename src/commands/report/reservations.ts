/** One reservation's wait, put together from what each worker that followed it recorded. */
import {
  PRESENCE_MS,
  type LeftDomain,
  type OrderEntry,
  type PresenceRecord,
  type WaitRecord,
} from '../../telemetry/history/records.ts';

export interface Span {
  readonly from: number;
  readonly until: number;
}

export interface Order extends Span {
  /** `plan/step`, or for a check with no plan, its config. */
  readonly step: string;
  /** Absent while it is open, and when its end was not recorded. */
  readonly reason?: string;
  readonly arrived: boolean;
  readonly price?: number;
  /** Its part in each domain that it tried. */
  readonly domains?: readonly DomainOrder[];
}

export interface DomainOrder extends Order {
  readonly domain: string;
}

export interface Reservation extends Span {
  readonly uid: string;
  readonly namespace: string;
  readonly queue?: string;
  readonly clusterQueue?: string;
  /** Absent in the first release's records. */
  readonly resources?: Readonly<Record<string, number>>;
  readonly arrivedAt?: number;
  /** `Unrecorded` when it ended while no worker followed it. */
  readonly result: NonNullable<WaitRecord['end']>['result'] | 'Open' | 'Unrecorded';
  readonly orders: readonly Order[];
  readonly placed: readonly Share[];
  /** What kept it from ordering. */
  readonly delays?: readonly (Span & { readonly cause?: 'InLine' | 'Blocked' })[];
}

export interface Share extends Span {
  readonly share: number;
}

export function stepLabel({ plan, stepName }: Pick<OrderEntry, 'plan' | 'stepName'>): string {
  return plan === undefined ? stepName : `${plan}/${stepName}`;
}

/** Each sample holds until the next, whoever took it, so two workers that saw the same thing add nothing. */
export function spansOf<Sample extends { at: string }>(samples: readonly Sample[], until: number): (Sample & Span)[] {
  const inOrder = samples.map((each) => ({ ...each, from: Date.parse(each.at) })).sort((a, b) => a.from - b.from);
  return inOrder.map((each, index) => ({ ...each, until: Math.min(inOrder[index + 1]?.from ?? until, until) }));
}

/** Until when some worker is known to have followed what these records are about. */
export function followedUntil(
  records: readonly Pick<WaitRecord, 'at' | 'run' | 'handedOver'>[],
  runs: ReadonlyMap<string, PresenceRecord>,
  now: number,
): number {
  const times = records.map(({ at, run, handedOver }) => {
    const presence = handedOver ? undefined : runs.get(run);
    return Math.max(Date.parse(at), presence ? presentUntil(presence, now) : 0);
  });
  return Math.max(...times);
}

/** The last moment at which a worker is known to have run. One whose next presence is not overdue still does. */
export function presentUntil({ at, stopped }: PresenceRecord, now: number): number {
  return !stopped && now - Date.parse(at) < 2 * PRESENCE_MS ? now : Date.parse(at);
}

const timeOf = (text?: string): number | undefined => (text === undefined ? undefined : Date.parse(text));

/** A worker that took over in a later domain knows nothing of the step's start, or of the domains before. */
function mergedEntry(known: OrderEntry, later: OrderEntry): OrderEntry {
  const entry = later.endedAt !== undefined || !known.endedAt ? later : known;
  const left = [...(known.leftDomains ?? []), ...(later.leftDomains ?? [])];
  if (left.length === 0 && known.domain === later.domain) return entry;
  const byOrder = new Map(left.map((each): [string, LeftDomain] => [`${each.orderedAt} ${each.domain}`, each]));
  const orderedAt = known.orderedAt < later.orderedAt ? known.orderedAt : later.orderedAt;
  return { ...entry, orderedAt, leftDomains: [...byOrder.values()] };
}

function domainOrders(order: Order, { domain, leftDomains = [] }: OrderEntry): DomainOrder[] {
  const left = leftDomains.map(({ domain, orderedAt, endedAt, reason }) => {
    return {
      step: order.step,
      domain,
      from: Date.parse(orderedAt),
      until: Date.parse(endedAt),
      reason,
      arrived: false,
    };
  });
  const from = Math.max(order.from, ...left.map(({ until }) => until));
  return domain === undefined ? left : [...left, { ...order, domain, from: Math.min(from, order.until) }];
}

function mergedOrders(records: readonly WaitRecord[], until: number, cutShortBy?: string): Order[] {
  const entries = new Map<string, OrderEntry>();
  for (const entry of records.flatMap(({ orders }) => orders)) {
    const key = `${entry.check} ${entry.step}`;
    const known = entries.get(key);
    entries.set(key, known ? mergedEntry(known, entry) : entry);
  }
  return [...entries.values()].map((entry) => {
    const { orderedAt, endedAt, result, reason, price } = entry;
    const order = {
      step: stepLabel(entry),
      price,
      from: Date.parse(orderedAt),
      until: Math.min(timeOf(endedAt) ?? until, until),
      reason: reason ?? cutShortBy,
      arrived: result === 'Ready',
    };
    return { domains: domainOrders(order, entry), ...order };
  });
}

function mergedPlacements(records: readonly WaitRecord[], until: number, arrivedAt?: string): Share[] {
  const samples = records.flatMap(({ placed }) => placed);
  if (arrivedAt === undefined) return spansOf(samples, until);
  // A worker may have sampled before it heard of the arrival.
  const before = samples.filter(({ at }) => Date.parse(at) < Date.parse(arrivedAt));
  return spansOf([...before, { at: arrivedAt, share: 1 }], until);
}

/** `records` has each worker's latest on one reservation. */
export function mergeWaits(
  records: readonly WaitRecord[],
  runs: ReadonlyMap<string, PresenceRecord>,
  now: number,
): Reservation {
  const inOrder = records.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at));
  // A worker that was paused sees the end late, so the first to record it is right.
  const last = inOrder.find(({ end }) => end) ?? inOrder.reduce((_, later) => later);
  const { uid, namespace, queue, clusterQueue, resources, reservedAt, end } = last;
  const until = timeOf(end?.at) ?? followedUntil(records, runs, now);
  return {
    uid,
    namespace,
    queue,
    clusterQueue,
    resources,
    from: Date.parse(reservedAt),
    until,
    arrivedAt: timeOf(last.arrivedAt),
    result: end?.result ?? (until >= now ? 'Open' : 'Unrecorded'),
    orders: mergedOrders(inOrder, until, end?.reason),
    placed: mergedPlacements(inOrder, until, last.arrivedAt),
    delays: spansOf(
      inOrder.flatMap(({ delays = [] }) => delays),
      until,
    ),
  };
}
