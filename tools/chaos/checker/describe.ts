/** One line for each change, for the history that is printed with a violation. */
import type { Workload } from '../../../src/kueue/objects.ts';
import {
  checksOf,
  conditionOf,
  evictionsOf,
  isTrue,
  originOf,
  takenNodeOf,
  turnOf,
  turnsOf,
  wasPreempted,
  zoneOf,
  type Change,
  type Plan,
  type Pod,
} from '../objects.ts';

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

function podSummary(pod: Pod): string[] {
  const [zone, taken] = [zoneOf(pod.spec), takenNodeOf(pod)];
  return [
    ...(zone ? [`for the zone ${zone}`] : []),
    ...(taken ? [`takes ${taken}`] : []),
    pod.spec.nodeName ? `${pod.status?.phase} on ${pod.spec.nodeName}` : 'not bound',
    ...(wasPreempted(pod) ? ['preempted'] : []),
  ];
}

function turnsSummary(plan: Plan): string {
  return turnsOf(plan)
    .map((name) => [name, turnOf(plan, name)?.revokedFor].filter(Boolean).join(' revoked as '))
    .join(', ');
}

function summaryOf({ kind, object, deleted }: Change): string[] {
  if (deleted) return ['deleted'];
  if (kind === 'Workload') return workloadSummary(object);
  if (kind === 'ProvisioningPlan') return [`turns: ${turnsSummary(object) || 'none'}`];
  if (kind === 'JobPod') return podSummary(object);
  if (kind === 'PodDisruptionBudget') return ['exists'];
  const { round, step } = originOf(object);
  const origin = `after ${round} evictions, step ${step}`;
  if (kind === 'PodTemplate') return [origin];
  if (kind === 'Pod' || kind === 'Marker') return [origin, ...podSummary(object)];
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
