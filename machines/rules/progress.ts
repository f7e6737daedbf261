/** Reading and changing usher's record on a Workload. */
import type { Progress, StepRecord, WorkloadView } from './view.ts';

const FRESH: Progress = { deactivations: 0 };

export function progressOf({ progress, deactivations = 0 }: WorkloadView): Progress {
  if (progress?.deactivations === deactivations) return progress;
  return deactivations === 0 && !progress ? FRESH : { deactivations, reply: progress?.reply };
}

/** For a record that is keyed by users' names, which may be `constructor`. */
export function entryOf<T>(record: Readonly<Record<string, T>> | undefined, name: string): T | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}

export function withStepRecord(workload: WorkloadView, check: string, record: StepRecord): Progress {
  const progress = progressOf(workload);
  const current = Object.entries(progress.steps ?? {}).filter(([, { evictions }]) => evictions === workload.evictions);
  return { ...progress, steps: { ...Object.fromEntries(current), [check]: record } };
}

export function failuresOf(workload: WorkloadView, check: string): number {
  const failures = entryOf(progressOf(workload).failures, check);
  if (!failures) return 0;
  return workload.evictions > failures.evictions ? failures.count : failures.count - 1;
}

/** When `usher-max-wait` runs out. */
export function maxWaitEndOf(workload: WorkloadView): number | undefined {
  const { maxWait, conditions } = workload;
  if (!maxWait) return undefined;
  const reservedAt = conditions.QuotaReserved?.status ? conditions.QuotaReserved.since : undefined;
  const since = progressOf(workload).waitingSince ?? reservedAt;
  return since === undefined ? undefined : since + (maxWait.milliseconds ?? -Infinity);
}
