/** Kueue lists a check on a Workload only once it has found its queue, so one with a mistyped queue has none. */
import { isTrue, type WorkloadView } from '../../../machines/rules/view.ts';

export function hasNoCheckYet(workload: WorkloadView): boolean {
  return workload.checks.length === 0 && !isTrue(workload, 'QuotaReserved') && !isTrue(workload, 'Finished');
}

/** By Kueue's message, since its reason differs between releases. */
export function namesMissingQueue({ conditions: { QuotaReserved } }: WorkloadView): boolean {
  return QuotaReserved?.status === false && /^(Local|Cluster)Queue .*doesn't exist$/.test(QuotaReserved.message);
}
