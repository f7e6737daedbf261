/** Who has an open order under a plan, and who waits for a turn. */
import { needsNoTurn, revocationOf } from '../cap.ts';
import { factsOf } from '../facts.ts';
import { isSinceLastEviction } from '../scope.ts';
import type { OrderView, View } from '../view.ts';
import { byRank, rankOf, type Rank } from './ranking.ts';

/** One check of one Workload that has an open order, or would place one. */
export interface Applicant extends Rank {
  readonly plan: string;
  readonly uid: string;
  readonly evictions: number;
  readonly step: number;
  /** It has an order that counts against the cap, which may be left from an earlier reservation. */
  readonly open: boolean;
  /** When that order was made, if it is of this reservation. */
  readonly orderedAt?: number;
  /** It needs a turn and has none, and this reservation has no open order. */
  readonly inLine: boolean;
  /** Its order is refused, or its last one has been deleted and will not go. */
  readonly refused: boolean;
}

export function idOf({ workload, check }: Pick<Applicant, 'workload' | 'check'>): string {
  return `${workload} ${check}`;
}

/** An order that is being deleted is not, since a finalizer can keep it for ever. */
export function isUnanswered({ arrivedAt, answer, deleting }: OrderView): boolean {
  return arrivedAt === undefined && answer.kind === 'waiting' && !deleting;
}

export function applicantsIn(view: View, now: number, wanted: (plan: string) => boolean): Applicant[] {
  const { workload, catalog } = view;
  const names = new Set([...workload.checks.map(({ name }) => name), ...view.orders.map(({ stamp }) => stamp.check)]);
  const checks = [...names].flatMap((check) => {
    const settings = catalog.checks.get(check);
    return settings?.plan !== undefined && wanted(settings.plan) ? { check, plan: settings.plan, settings } : [];
  });
  if (checks.length === 0) return [];
  const { verdicts, admitted, finished } = factsOf(view, now);
  return checks.flatMap(({ check, plan, settings }) => {
    const verdict = verdicts.find((each) => each.check.name === check);
    const orders = view.orders.filter(({ stamp }) => stamp.check === check);
    const hasTurn = view.turns?.includes(check) === true;
    const isListed = hasTurn || revocationOf(view, check) !== undefined;
    // A tenant can make any request, so one that has no right to be open must not hold up the line.
    const counts = (order: OrderView): boolean =>
      (isListed || needsNoTurn(order, settings)) &&
      (isUnanswered(order) || (verdict?.order === order && verdict.state === 'Ready'));
    const isSettled = admitted || workload.checks.some(({ name, state }) => name === check && state === 'Ready');
    const openOrders = isSettled ? [] : orders.filter(counts);
    const open = openOrders.length > 0;
    const needsTurn = verdict?.needsTurn === true;
    const isHeldUp = isListed && verdict?.obstructed === true && orders.some(({ deleting }) => deleting);
    if (!open && !needsTurn && !isHeldUp) return [];
    const own = finished ? undefined : openOrders.find((order) => isSinceLastEviction(order, workload));
    return {
      plan,
      uid: workload.uid,
      evictions: workload.evictions,
      step: verdict?.step ?? 1,
      open,
      orderedAt: own?.createdAt,
      inLine: settings.maxInFlight !== undefined && needsTurn && !own && !hasTurn,
      refused: (verdict?.refused === true || isHeldUp) && !open,
      ...rankOf(workload, check),
    };
  });
}

/** Kept in order as Workloads change, so that the end of one order costs the same however long the line is. */
export class Line {
  readonly byId = new Map<string, Applicant>();
  readonly open = new Set<Applicant>();
  /** Those that are in line, by rank. */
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

  has(uid: string): boolean {
    for (const applicant of this.byId.values()) if (applicant.uid === uid) return true;
    return false;
  }

  #indexOf(applicant: Applicant): number {
    let [low, high] = [0, this.waiting.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (byRank(this.waiting[middle] ?? applicant, applicant) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
