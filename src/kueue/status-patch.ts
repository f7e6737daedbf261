/** The one builder of writes to a Workload's status. */
import { timestamp } from '../../machines/rules/text.ts';
import type { CheckUpdate, StatusChange } from '../../machines/rules/writes.ts';
import type { CheckStatus, RawCondition, WorkloadStatus } from './objects.ts';
import type { StoredWorkload } from './workload-view.ts';

function upsert<T extends object>(list: readonly T[] = [], item: T, isSame: (other: T) => boolean): T[] {
  return list.some(isSame) ? list.map((other) => (isSame(other) ? { ...other, ...item } : other)) : [...list, item];
}

function checkStatus({ since, ...update }: CheckUpdate, now: number): CheckStatus {
  const given = Object.entries(update).filter(([, value]) => value !== undefined);
  return { ...(Object.fromEntries(given) as typeof update), lastTransitionTime: timestamp(since ?? now) };
}

function changed(base: WorkloadStatus, change: StatusChange, workload: StoredWorkload, now: number): WorkloadStatus {
  const status = { ...base };
  const { checks = [], condition, eviction, requeue } = change;
  for (const update of checks) {
    status.admissionChecks = upsert(
      status.admissionChecks,
      checkStatus(update, now),
      ({ name }) => name === update.name,
    );
  }
  if (condition) {
    const raw: RawCondition = {
      ...condition,
      status: 'True',
      lastTransitionTime: timestamp(now),
      observedGeneration: workload.generation,
    };
    status.conditions = upsert(status.conditions, raw, ({ type }) => type === condition.type);
  }
  if (eviction) {
    const isSame = (entry: typeof eviction): boolean =>
      entry.reason === eviction.reason && entry.underlyingCause === eviction.underlyingCause;
    const count = (workload.evictionCounts.find(isSame)?.count ?? 0) + 1;
    status.schedulingStats = { evictions: upsert(status.schedulingStats?.evictions, { ...eviction, count }, isSame) };
  }
  if (requeue === null) delete status.requeueState;
  else if (requeue) {
    const after = requeue.afterSeconds === undefined ? 0 : now + requeue.afterSeconds * 1000;
    status.requeueState = { requeueAt: timestamp(Math.max(workload.requeueAt ?? 0, requeue.at ?? 0, after)) };
  }
  return status;
}

/** If the target outlived its eviction, a job that is reactivated at once would be deactivated again. */
function consumesTarget({ eviction }: StatusChange, workload: StoredWorkload): boolean {
  return eviction?.reason === 'Deactivated' && workload.conditions.DeactivationTarget !== undefined;
}

function withoutTarget(conditions?: RawCondition[]): RawCondition[] | undefined {
  return conditions?.filter(({ type }) => type !== 'DeactivationTarget');
}

/** An apply cannot remove a field that has another owner. */
export function needsMergePatch(change: StatusChange, workload: StoredWorkload): boolean {
  return (
    (change.eviction !== undefined && workload.hasPlacement) ||
    consumesTarget(change, workload) ||
    (change.requeue === null && !workload.canDropRequeueAt)
  );
}

/** The change, on top of all that we own already, since the server would drop what we left out. */
export function statusToApply(change: StatusChange, workload: StoredWorkload, now: number): WorkloadStatus {
  const applied = JSON.parse(workload.applied ?? '{}') as WorkloadStatus;
  const admissionChecks = applied.admissionChecks?.flatMap((own) =>
    workload.checks.flatMap(({ name, state, message, since }) =>
      name === own.name ? { ...own, state, message, lastTransitionTime: timestamp(since) } : [],
    ),
  );
  return changed({ ...applied, admissionChecks }, change, workload, now);
}

/** The same change as a merge patch. That replaces lists whole, so it is built on the `live` status. */
export function statusToMerge(
  change: StatusChange,
  workload: StoredWorkload,
  live: WorkloadStatus,
  now: number,
): object {
  const base = consumesTarget(change, workload) ? { ...live, conditions: withoutTarget(live.conditions) } : live;
  const { admissionChecks, conditions, schedulingStats, requeueState } = changed(base, change, workload, now);
  const expired = live.requeueState?.count === undefined ? null : { requeueAt: null };
  const patch = {
    admissionChecks,
    conditions,
    schedulingStats,
    requeueState: change.requeue === null ? expired : requeueState,
  };
  return change.eviction ? { ...patch, ...withoutPlacement(live, conditions ?? [], now) } : patch;
}

function withoutPlacement(live: WorkloadStatus, conditions: RawCondition[], now: number): object {
  const evicted = conditions.find(({ type }) => type === 'Evicted');
  const isBlocked = ({ type, status }: RawCondition): boolean =>
    type === 'BlockedOnPreemptionGates' && status === 'True';
  return {
    unhealthyNodes: null,
    clusterName: null,
    nominatedClusterNames: null,
    preemptionGates: live.preemptionGates?.map((gate) => ({
      ...gate,
      position: 'Closed',
      lastTransitionTime: timestamp(now),
    })),
    conditions: conditions.map((condition) =>
      isBlocked(condition) ? { ...evicted, type: condition.type, status: 'False' } : condition,
    ),
  };
}

export function statusToClear(live: WorkloadStatus): object {
  return {
    requeueState: null,
    conditions: withoutTarget(live.conditions),
    admissionChecks: live.admissionChecks?.map((check) => ({ ...check, retryCount: undefined })),
  };
}
