/** Records for a report, with times in hours from a fixed start. The report is made at hour 100. */
import { JobWaits } from '../../src/commands/report/job-waits.ts';
import { reportOf, type Question } from '../../src/commands/report/report.ts';
import type { OrderEntry, StoredRecord, UsageRecord, WaitRecord } from '../../src/telemetry/history/records.ts';

const START = Date.UTC(2025, 2, 3);

export const at = (hour: number) => new Date(START + hour * 3_600_000).toISOString();

export function presence(run: string, from: number, until: number): StoredRecord {
  return { v: 1, type: 'presence', at: at(until), worker: 'w', run, startedAt: at(from), dropped: 0 };
}

export function wait(uid: string, gpus: number, reserved: number, more: Partial<WaitRecord> = {}): WaitRecord {
  const about = { v: 1, type: 'wait', worker: 'w', run: 'first', namespace: 'speech', name: uid, uid } as const;
  const empty = { evictions: 0, clusterQueue: 'h100', orders: [], placed: [] };
  const times = { at: more.end?.at ?? at(reserved), reservedAt: at(reserved) };
  return { ...about, ...empty, ...times, resources: { 'nvidia.com/gpu': gpus }, ...more };
}

export function order(step: 1 | 2, from: number, until?: number, result?: string, reason?: string): OrderEntry {
  const stepName = step === 1 ? 'spot' : 'on-demand';
  return {
    check: 'gpus',
    plan: 'gpus',
    step,
    stepName,
    orderedAt: at(from),
    endedAt: until ? at(until) : undefined,
    result,
    reason,
  };
}

export const end = (hour: number, result: 'Admitted' | 'Evicted') => ({ at: at(hour), result, reason: result });
const placed = (...samples: [number, number][]) => samples.map(([hour, share]) => ({ at: at(hour), share }));
const SMALL = { namespace: 'vision', clusterQueue: 'l4' };

/** A run of 8 GPUs on spot, at a price of 2. */
export function usage(uid: string, from: number, until?: number, more: Partial<UsageRecord> = {}): UsageRecord {
  const { reservedAt: admittedAt, orders: _orders, placed: _placed, ...about } = wait(uid, 8, from);
  const times = { admittedAt, at: at(until ?? from), endedAt: until === undefined ? undefined : at(until) };
  return {
    ...about,
    ...times,
    type: 'usage',
    plan: 'gpus',
    stepName: 'spot',
    price: 2,
    firstPrice: 2,
    running: [],
    ...more,
  };
}

export const WEEK: StoredRecord[] = [
  presence('first', 0, 100),
  // Its machines come after an hour, and another check keeps it waiting for one more.
  wait('quick', 8, 1, { at: at(1.5), orders: [order(1, 1)] }),
  wait('quick', 8, 1, {
    resources: { 'nvidia.com/gpu': 8, 'rdma/hca': 1 },
    arrivedAt: at(2),
    end: end(3, 'Admitted'),
    orders: [order(1, 1, 2, 'Ready', 'Placed')],
    placed: placed([1, 0], [2, 1]),
  }),
  // Half a gang times out. After an hour's backoff it falls back, and starts six hours after its first quota.
  wait('slow', 16, 30, {
    end: end(32, 'Evicted'),
    orders: [order(1, 30, 32, 'Retry', 'Timeout')],
    placed: placed([30, 0], [31, 0.5]),
  }),
  wait('slow', 16, 33, {
    evictions: 1,
    arrivedAt: at(36),
    end: end(36, 'Admitted'),
    orders: [order(1, 33, 34, 'NextStep', 'Stockout'), order(2, 34, 36, 'Ready', 'Placed')],
  }),
  // It is deleted during its backoff.
  wait('deleted', 4, 50, { ...SMALL, end: end(53, 'Evicted'), orders: [order(1, 50, 53, 'Retry', 'Stockout')] }),
  {
    v: 1,
    type: 'deleted',
    at: at(54),
    worker: 'w',
    run: 'first',
    namespace: 'vision',
    name: 'deleted',
    uid: 'deleted',
  },
  wait('waiting', 2, 90, { ...SMALL, orders: [order(1, 90)] }),
];

export function reportOn(records: readonly StoredRecord[], question: Partial<Question> = {}) {
  const jobWaits = new JobWaits();
  for (const record of records) jobWaits.add(record);
  return reportOf(
    jobWaits,
    { wholeSince: START, full: false },
    { from: START, until: Date.parse(at(100)), ...question },
  );
}
