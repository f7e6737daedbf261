/** What a recorded transfer asks for while the Workload has no quota, and so no verdict. */
import { entryOf, failuresOf, progressOf } from './progress.ts';
import type { Steering, Transfer, WorkloadView } from './view.ts';

const LONGEST_UNSTEER_MS = 30_000;

/** The transfer of this attempt. After a failed attempt, the plan starts again at its first step. */
export function transferOf(workload: WorkloadView, check: string): Transfer | undefined {
  const transfer = entryOf(progressOf(workload).transfers, check);
  return transfer?.attempt === failuresOf(workload, check) + 1 ? transfer : undefined;
}

export function transfersOf(workload: WorkloadView): Transfer[] {
  const { transfers } = progressOf(workload);
  return transfers && workload.active
    ? Object.keys(transfers).flatMap((check) => transferOf(workload, check) ?? [])
    : [];
}

export function endsReservation({ evictions, assignment }: Transfer, workload: WorkloadView): boolean {
  return evictions === workload.evictions && assignment === workload.assignment;
}

/** Every flavor is open again then, so that a job is never shut out of them all. */
export function isPauseOver({ until = Infinity }: Transfer, now: number): boolean {
  return until <= now;
}

export function wantedSteering(workload: WorkloadView, now: number): Steering | undefined {
  const wanted = transfersOf(workload).flatMap((transfer) => (!isPauseOver(transfer, now) && transfer.steering) || []);
  if (wanted.length === 0) return undefined;
  const podSets = workload.podSets
    .map(({ name }) => name)
    .filter((name) => wanted.some((each) => each.podSets.includes(name)));
  return { podSets, avoids: wanted.flatMap(({ avoids }) => avoids) };
}

export function isSteeringOutdated(workload: WorkloadView, now: number): boolean {
  const textOf = (steering?: Steering): string | undefined =>
    steering && JSON.stringify([steering.podSets, steering.avoids.map(({ key, values }) => [key, values])]);
  return textOf(wantedSteering(workload, now)) !== textOf(workload.steering);
}

/** After a failed attempt, when the Workload stops waiting for its steering to be taken out, in case that is refused. */
export function unsteerDeadlineOf(workload: WorkloadView): number | undefined {
  const { transfers = {}, failures } = workload.steering ? progressOf(workload) : {};
  const hasFailed = Object.entries(transfers).some(
    ([check, { attempt }]) => (entryOf(failures, check)?.count ?? 0) >= attempt,
  );
  return hasFailed ? (workload.requeueAt ?? Infinity) + LONGEST_UNSTEER_MS : undefined;
}

/** If it rejoined its queue now, Kueue could reserve the flavor that it has just left, or miss the plan's first. */
export function awaitsSteering(workload: WorkloadView, now: number): boolean {
  if (now < (unsteerDeadlineOf(workload) ?? 0)) return true;
  return wantedSteering(workload, now) !== undefined && isSteeringOutdated(workload, now);
}
