/** The first release recorded no waits, so its reservations are read from its timelines. They have no queue or size. */
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import type { Order, Reservation } from './reservations.ts';

function resultOf(state: string): Reservation['result'] {
  if (state === 'ready.admitted') return 'Admitted';
  if (state === 'finished') return 'Finished';
  return /deactivat|rejecting|evicting/.test(state) ? 'Deactivated' : 'Evicted';
}

function after(last: Reservation, record: HistoryRecord): Reservation {
  const at = Date.parse(record.at);
  if (record.type === 'outcome') {
    // It is written after the transition that it causes, so it may follow the end.
    const { check, className, reason, result } = record;
    const from = last.orders.at(-1)?.until ?? last.from;
    const order: Order = { step: `${check}/${className}`, from, until: at, reason, arrived: result === 'Ready' };
    return last.orders.at(-1)?.arrived ? last : { ...last, orders: [...last.orders, order] };
  }
  if (last.result !== 'Unrecorded') return last;
  if (record.to.startsWith('provisioning.')) return { ...last, until: at, arrivedAt: undefined };
  const arrivedAt = record.to.startsWith('ready.') ? (last.arrivedAt ?? at) : last.arrivedAt;
  return {
    ...last,
    until: at,
    arrivedAt,
    result: record.to === 'ready.provisioned' ? 'Unrecorded' : resultOf(record.to),
  };
}

/** `timeline` is one Workload's. */
export function reservationsIn(timeline: readonly HistoryRecord[]): Reservation[] {
  const found: Reservation[] = [];
  for (const record of timeline.toSorted((a, b) => Date.parse(a.at) - Date.parse(b.at))) {
    const last = found.at(-1);
    const { uid, namespace } = record;
    const at = Date.parse(record.at);
    if (record.type === 'transition' && record.to.startsWith('provisioning.') && last?.result !== 'Unrecorded')
      found.push({ uid, namespace, from: at, until: at, result: 'Unrecorded', orders: [], placed: [] });
    else if (last) found[found.length - 1] = after(last, record);
  }
  return found;
}
