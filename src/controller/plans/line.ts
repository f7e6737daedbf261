/** Who has an open order under a plan, and who waits for a turn. */
import { factsOf } from '../../../machines/rules/facts.ts';
import { isSinceLastEviction } from '../../../machines/rules/scope.ts';
import type { OrderView } from '../../../machines/rules/view.ts';
import { keyOf } from '../../kube/resources.ts';
import type { Store, StoredView } from '../store.ts';

/** One check of one Workload that has an open order, or would place one. */
export interface Applicant {
  readonly plan: string;
  readonly workload: string;
  readonly uid: string;
  readonly check: string;
  readonly evictions: number;
  readonly priority: number;
  readonly reservedAt: number;
  readonly createdAt: number;
  /** It has an order that counts against the cap, which may be left from an earlier reservation. */
  readonly open: boolean;
  readonly needsTurn: boolean;
  /** It needs a turn and has none, and this reservation has no open order. */
  readonly inLine: boolean;
  readonly refused: boolean;
}

export function idOf({ workload, check }: Pick<Applicant, 'workload' | 'check'>): string {
  return `${workload} ${check}`;
}

/** The highest priority first, then the oldest reservation. Kubernetes keeps whole seconds, so there are ties. */
export function inTurn(a: Applicant, b: Applicant): number {
  const byTime = a.reservedAt - b.reservedAt || a.createdAt - b.createdAt;
  return b.priority - a.priority || byTime || (idOf(a) < idOf(b) ? -1 : +(idOf(a) > idOf(b)));
}

export function isUnanswered({ arrivedAt, answer }: OrderView): boolean {
  return arrivedAt === undefined && answer.kind === 'waiting';
}

export function applicantsIn(view: StoredView, now: number, wanted: (plan: string) => boolean): Applicant[] {
  const { workload, catalog, orders } = view;
  const names = new Set([...workload.checks.map(({ name }) => name), ...orders.map(({ stamp }) => stamp.check)]);
  const checks = [...names].flatMap((check) => {
    const { plan, maxInFlight } = catalog.checks.get(check) ?? {};
    return plan !== undefined && wanted(plan) ? { check, plan, capped: maxInFlight !== undefined } : [];
  });
  if (checks.length === 0) return [];
  const { verdicts, admitted } = factsOf(view, now);
  return checks.flatMap(({ check, plan, capped }) => {
    const verdict = verdicts.find((each) => each.check.name === check);
    const state = workload.checks.find(({ name }) => name === check)?.state;
    const isOpen = (order: OrderView): boolean =>
      isUnanswered(order) || (verdict?.order === order && verdict.state === 'Ready');
    const isSettled = admitted || state === 'Ready';
    const openOrders = isSettled ? [] : orders.filter((order) => order.stamp.check === check && isOpen(order));
    const open = openOrders.length > 0;
    const needsTurn = verdict?.needsTurn === true;
    if (!open && !needsTurn) return [];
    const { uid, evictions, createdAt, priority = 0, conditions } = workload;
    const hasOrdered = openOrders.some((order) => isSinceLastEviction(order, workload));
    const inLine = capped && needsTurn && !hasOrdered && !view.turns?.includes(check);
    const reservedAt = conditions.QuotaReserved?.since ?? 0;
    const refused = verdict?.refused === true && !open;
    return {
      plan,
      workload: keyOf(workload),
      uid,
      check,
      evictions,
      priority,
      reservedAt,
      createdAt,
      open,
      needsTurn,
      inLine,
      refused,
    };
  });
}

/** Counted from 1. Undefined for a check that is not in line. `store` must hold every namespace's Workloads. */
export function placeInLine(store: Store, view: StoredView, check: string, now: number): number | undefined {
  const own = applicantsIn(view, now, () => true).find((each) => each.check === check && each.inLine);
  if (!own) return undefined;
  let place = 1;
  for (const workload of store.workloads.values()) {
    if ((workload.priority ?? 0) < own.priority || !workload.conditions.QuotaReserved?.status) continue;
    const others = applicantsIn(store.viewAround(workload), now, (plan) => plan === own.plan);
    place += others.filter((other) => other.inLine && inTurn(other, own) < 0).length;
  }
  return place;
}

/** Kept in order as Workloads change, so that the end of one order costs the same however long the line is. */
export class Line {
  readonly byId = new Map<string, Applicant>();
  readonly open = new Set<Applicant>();
  /** Those that are in line, in turn. */
  readonly waiting: Applicant[] = [];

  set(id: string, applicant: Applicant | undefined): void {
    const old = this.byId.get(id);
    if (old) this.open.delete(old);
    if (old?.inLine) this.waiting.splice(this.#indexOf(old), 1);
    if (!applicant) return void this.byId.delete(id);
    this.byId.set(id, applicant);
    if (applicant.open) this.open.add(applicant);
    if (applicant.inLine) this.waiting.splice(this.#indexOf(applicant), 0, applicant);
  }

  #indexOf(applicant: Applicant): number {
    let [low, high] = [0, this.waiting.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (inTurn(this.waiting[middle] ?? applicant, applicant) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
