/** A Workload's total wait: the time since its creation, less the time for which it has been admitted. */
import { isTrue } from '../../../machines/rules/view.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';

export interface TotalWait {
  readonly waitSeconds: number;
  /** Whether it still grows. */
  readonly waiting: boolean;
}

function endOfWait(workload: StoredWorkload): number | undefined {
  const { Admitted, Finished, Evicted } = workload.conditions;
  if (isTrue(workload, 'Admitted')) return Admitted?.since;
  if (isTrue(workload, 'Finished')) return Finished?.since;
  // Kubernetes keeps no time for a deactivation but that of the eviction which follows it.
  return workload.active ? undefined : (Evicted?.since ?? workload.createdAt);
}

export function totalWait(workload: StoredWorkload, now: number): TotalWait {
  const end = endOfWait(workload);
  const seconds = Math.round(((end ?? now) - workload.createdAt) / 1000) - (workload.ranSeconds ?? 0);
  return { waitSeconds: Math.max(0, seconds), waiting: end === undefined };
}
