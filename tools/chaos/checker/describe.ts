/** One line for each change, for the history that is printed with a violation. */
import type { Workload } from '../../../src/kueue/objects.ts';
import { checksOf, conditionOf, evictionsOf, isBound, isTrue, originOf, turnsOf, type Change } from '../objects.ts';

function workloadSummary(workload: Workload): string[] {
  const requeueAt = workload.status?.requeueState?.requeueAt;
  const conditions = ['QuotaReserved', 'Admitted', 'PodsReady', 'Finished', 'DeactivationTarget'];
  return [
    ...conditions.filter((type) => isTrue(workload, type)),
    ...(isTrue(workload, 'Evicted') ? [`Evicted (${conditionOf(workload, 'Evicted')?.reason})`] : []),
    ...(workload.spec?.active === false ? ['inactive'] : []),
    ...(requeueAt ? [`requeueAt ${requeueAt}`] : []),
    ...checksOf(workload).map(({ name, state, retryCount = 0 }) => `${name}: ${state}, ${retryCount} retries`),
    `${evictionsOf(workload)} evictions`,
  ];
}

function summaryOf({ kind, object, deleted }: Change): string[] {
  if (deleted) return ['deleted'];
  if (kind === 'Workload') return workloadSummary(object);
  if (kind === 'ProvisioningPlan') return [`turns: ${turnsOf(object).join(', ') || 'none'}`];
  const { round, step } = originOf(object);
  const origin = `after ${round} evictions, step ${step}`;
  if (kind === 'PodTemplate') return [origin];
  if (kind === 'Pod') return [origin, isBound(object) ? `on ${object.spec.nodeName}` : 'not bound'];
  return [origin, ...(object.status?.conditions ?? []).flatMap(({ type, status }) => (status === 'True' ? type : []))];
}

export function describeChange(change: Change, startedAt: number): string {
  const { resourceVersion, name } = change.object.metadata;
  const time = ((change.at - startedAt) / 1000).toFixed(2);
  const checks = change.kind === 'Workload' ? checksOf(change.object) : [];
  const messages = checks.flatMap(({ message }) => (message ? JSON.stringify(message.slice(0, 200)) : []));
  const parts = [...summaryOf(change), `at ${time} s`, ...messages];
  return `${resourceVersion.padStart(7)}  ${change.kind} ${name}: ${parts.join('; ')}`;
}
