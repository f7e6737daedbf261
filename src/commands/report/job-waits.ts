/** Gathers the history's records, in any order and with any repeats, into the waits of jobs. */
import type {
  HistoryRecord,
  PresenceRecord,
  StoredRecord,
  UsageRecord,
  WaitRecord,
} from '../../telemetry/history/records.ts';
import { reservationsIn } from './first-release.ts';
import { mergeWaits, type Reservation, type Span } from './reservations.ts';

/** From a job's first reservation until it has machines or gives up, over all its steps, attempts and backoffs. */
export interface Wait extends Span {
  readonly result: 'arrived' | 'failed' | 'open' | 'unrecorded';
  readonly reservations: readonly Reservation[];
  readonly last: Reservation;
}

interface Job {
  /** By reservation, and then by the worker's run. */
  readonly waits: Map<string, Map<string, WaitRecord>>;
  readonly firstRelease: HistoryRecord[];
  /** When it was deactivated, finished or deleted. */
  readonly gaveUp: number[];
}

/** Kubernetes keeps whole seconds. */
const ROUNDING_MS = 1_000;

function isLater(record: StoredRecord, known?: StoredRecord): boolean {
  return !known || Date.parse(record.at) >= Date.parse(known.at);
}

/** Undefined when the job goes on to its next reservation. */
function endOf(
  last: Reservation,
  gaveUp: readonly number[],
  next: Reservation | undefined,
  now: number,
): Pick<Wait, 'result' | 'until'> | undefined {
  const { result, arrivedAt, from, until } = last;
  if (result !== 'Evicted' && arrivedAt !== undefined) return { result: 'arrived', until: arrivedAt };
  if (result === 'Open') return next ? undefined : { result: 'open', until };
  if (result === 'Unrecorded') return { result: 'unrecorded', until };
  if (result !== 'Evicted') return { result: result === 'Admitted' ? 'arrived' : 'failed', until };
  const quit = gaveUp.find((at) => at >= Math.max(from, until) && at < (next?.from ?? Infinity));
  if (quit !== undefined) return { result: 'failed', until: quit };
  if (next) return undefined;
  // The first release did not record a deletion.
  return last.resources ? { result: 'open', until: now } : { result: 'unrecorded', until };
}

export class JobWaits {
  readonly runs = new Map<string, PresenceRecord>();
  /** By job and reservation, and then by the worker's run. */
  readonly usage = new Map<string, Map<string, UsageRecord>>();
  /** The times of the oldest record, and of the first release's oldest and newest. */
  oldest = Infinity;
  firstRelease?: Span;
  readonly #jobs = new Map<string, Job>();

  add(record: StoredRecord): void {
    const at = Date.parse(record.at);
    this.oldest = Math.min(this.oldest, at);
    if (record.type === 'presence') {
      if (isLater(record, this.runs.get(record.run))) this.runs.set(record.run, record);
    } else if (record.type === 'usage') {
      const key = `${record.uid} ${record.evictions}`;
      const byRun = this.usage.get(key) ?? new Map<string, UsageRecord>();
      if (isLater(record, byRun.get(record.run))) this.usage.set(key, byRun.set(record.run, record));
    } else if (record.type === 'wait') {
      const { waits } = this.#job(record.uid);
      const key = `${record.evictions} ${record.reservedAt}`;
      const byRun = waits.get(key) ?? new Map<string, WaitRecord>();
      if (isLater(record, byRun.get(record.run))) waits.set(key, byRun.set(record.run, record));
    } else {
      if (
        record.type === 'deleted' ||
        (record.type === 'transition' && ['deactivated', 'finished'].includes(record.to))
      )
        this.#job(record.uid).gaveUp.push(at);
      if (record.type === 'deleted' || record.run !== undefined) return;
      this.#job(record.uid).firstRelease.push(record);
      const { from = at, until = at } = this.firstRelease ?? {};
      this.firstRelease = { from: Math.min(from, at), until: Math.max(until, at) };
    }
  }

  waits(now: number): Wait[] {
    const waits: Wait[] = [];
    for (const job of this.#jobs.values()) {
      const all = this.#reservations(job, now);
      let reservations: Reservation[] = [];
      for (const [index, last] of all.entries()) {
        reservations.push(last);
        const end = endOf(last, job.gaveUp, all[index + 1], now);
        if (!end) continue;
        waits.push({ ...end, from: reservations[0]?.from ?? last.from, reservations, last });
        reservations = [];
      }
    }
    return waits;
  }

  #reservations(job: Job, now: number): Reservation[] {
    const recorded = [...job.waits.values()].map((byRun) => mergeWaits([...byRun.values()], this.runs, now));
    const older: Reservation[] = [];
    for (const old of reservationsIn(job.firstRelease)) {
      // A wait that went on through an upgrade is in both, and only the older knows of the steps that failed before it.
      const index = recorded.findIndex(({ from, until }) => from <= old.from && old.from < until + ROUNDING_MS);
      const same = recorded[index];
      if (!same) older.push(old);
      else recorded[index] = { ...same, orders: [...old.orders.filter(({ arrived }) => !arrived), ...same.orders] };
    }
    return [...older, ...recorded].sort((a, b) => a.from - b.from || a.until - b.until);
  }

  #job(uid: string): Job {
    const job = this.#jobs.get(uid) ?? { waits: new Map(), firstRelease: [], gaveUp: [] };
    this.#jobs.set(uid, job);
    return job;
  }
}
