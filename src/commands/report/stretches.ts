/** Divides a reservation so that each moment belongs to one line of a table, which then adds up to the total. */
import type { Stretch } from './figures.ts';
import type { Order, Reservation, Span } from './reservations.ts';

/** A stretch with no order is known by its `cause`. */
export interface Part<Of extends Order = Order> extends Stretch {
  readonly order?: Of;
  readonly cause: string;
}

/** Kubernetes keeps whole seconds, and an order takes a moment to make. So short a gap belongs to the order beside it. */
const SHORTEST_GAP_MS = 2_000;
const CAUSES = { InLine: '(in line)', Blocked: '(blocked)', none: '(no order)' };

/** Where two overlap, the moment belongs to the one that began first. What none covers has no `owner`. */
function divide<Owner extends Span>(whole: Span, owners: readonly Owner[]): (Span & { owner?: Owner })[] {
  const parts: (Span & { owner?: Owner })[] = [];
  const within = (time: number, from: number): number => Math.max(from, Math.min(time, whole.until));
  let reached = whole.from;
  const inOrder = owners.toSorted((a, b) => a.from - b.from);
  for (const owner of inOrder) {
    const start = within(owner.from, reached);
    const from = start - reached > SHORTEST_GAP_MS ? start : reached;
    if (from > reached) parts.push({ from: reached, until: from });
    const isLast = owner === inOrder.at(-1) && whole.until - owner.until <= SHORTEST_GAP_MS;
    reached = within(isLast ? whole.until : owner.until, from);
    parts.push({ from, until: reached, owner });
  }
  return reached < whole.until ? [...parts, { from: reached, until: whole.until }] : parts;
}

/** Machines that have arrived stand idle on their order's account until the job starts. */
export function partsOf<Of extends Order>(reservation: Reservation, orders: readonly Of[]): Part<Of>[] {
  const spans = orders.map((order) => ({
    order,
    from: order.from,
    until: order.arrived ? reservation.until : order.until,
  }));
  return divide(reservation, spans).flatMap(({ from, until, owner }): Part<Of>[] => {
    if (owner) return [{ reservation, from, until, order: owner.order, cause: '' }];
    const delays = reservation.delays?.filter((delay) => delay.from < until && delay.until > from) ?? [];
    return divide({ from, until }, delays).map((gap) => ({
      ...gap,
      reservation,
      cause: CAUSES[gap.owner?.cause ?? 'none'],
    }));
  });
}
