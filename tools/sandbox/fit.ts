/** Whether a pod fits a node, by selector, node affinity, taints and requests. Rules between pods are left out. */
import type { V1NodeSelectorRequirement, V1PodSpec, V1Taint, V1Toleration } from '@kubernetes/client-node';
import type { Strings } from '../../machines/rules/view.ts';

export type Amounts = Record<string, number>;

const SUFFIXES: Amounts = {
  m: 1e-3,
  k: 1e3,
  M: 1e6,
  G: 1e9,
  T: 1e12,
  Ki: 2 ** 10,
  Mi: 2 ** 20,
  Gi: 2 ** 30,
  Ti: 2 ** 40,
};

export function amountsOf(...lists: (Strings | undefined)[]): Amounts {
  const sums: Amounts = {};
  for (const [name, quantity] of lists.flatMap((list) => Object.entries(list ?? {})))
    sums[name] = (sums[name] ?? 0) + parseFloat(quantity) * (SUFFIXES[quantity.replace(/^[\d.]+/, '')] ?? 1);
  return sums;
}

export function requestsOf({ containers, overhead }: V1PodSpec): Amounts {
  const lists = containers.map(({ resources }) => ({ ...resources?.limits, ...resources?.requests }));
  return amountsOf({ pods: '1' }, overhead, ...lists);
}

export function hasRoom(free: Amounts, spec: V1PodSpec): boolean {
  return Object.entries(requestsOf(spec)).every(([name, amount]) => amount <= (free[name] ?? 0));
}

export function take(free: Amounts, spec: V1PodSpec): void {
  for (const [name, amount] of Object.entries(requestsOf(spec))) free[name] = (free[name] ?? 0) - amount;
}

function meets(labels: Strings, { key, operator, values = [] }: V1NodeSelectorRequirement): boolean {
  const value = labels[key];
  if (operator === 'Exists') return value !== undefined;
  if (operator === 'DoesNotExist') return value === undefined;
  return (value !== undefined && values.includes(value)) === (operator === 'In');
}

function tolerates({ key, operator, value, effect }: V1Toleration, taint: V1Taint): boolean {
  if ((effect && effect !== taint.effect) || (key && key !== taint.key)) return false;
  return operator === 'Exists' || (value ?? '') === (taint.value ?? '');
}

export function accepts(spec: V1PodSpec, labels: Strings, taints: readonly V1Taint[] = []): boolean {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => labels[key] === value) &&
    (terms?.some(({ matchExpressions = [] }) => matchExpressions.every((each) => meets(labels, each))) ?? true) &&
    taints.every((taint) => spec.tolerations?.some((toleration) => tolerates(toleration, taint)))
  );
}
