/** Whether a pod fits a node, by selector, node affinity, taints, requests, and required affinity between pods. */
import type {
  V1NodeSelectorRequirement,
  V1NodeSelectorTerm,
  V1PodAffinityTerm,
  V1PodSpec,
  V1Taint,
  V1Toleration,
} from '@kubernetes/client-node';
import type { Strings } from '../../machines/rules/view.ts';
import type { Pod } from './kinds.ts';

export const HOSTNAME = 'kubernetes.io/hostname';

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

/** A sandbox node's name is its hostname. */
export function accepts(spec: V1PodSpec, labels: Strings, taints: readonly V1Taint[] = []): boolean {
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const matches = ({ matchExpressions = [], matchFields = [] }: V1NodeSelectorTerm): boolean =>
    matchExpressions.every((each) => meets(labels, each)) &&
    matchFields.every((each) => meets(labels, { ...each, key: HOSTNAME }));
  return (
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => labels[key] === value) &&
    (terms?.some(matches) ?? true) &&
    taints.every((taint) => spec.tolerations?.some((toleration) => tolerates(toleration, taint)))
  );
}

/** A pod, and the labels of the node that it has or will have. */
export interface Placed {
  readonly pod: Pod;
  readonly labels: Strings;
}

const termsOf = ({ spec }: Pod, kind: 'podAffinity' | 'podAntiAffinity'): V1PodAffinityTerm[] =>
  spec.affinity?.[kind]?.requiredDuringSchedulingIgnoredDuringExecution ?? [];

/** Of a namespace's labels, a selector sees only its name. */
function selects(owner: Pod, term: V1PodAffinityTerm, { metadata: { namespace = '', labels = {} } }: Pod): boolean {
  const matches = (selector: V1PodAffinityTerm['labelSelector'], found: Strings): boolean =>
    selector !== undefined &&
    Object.entries(selector.matchLabels ?? {}).every(([key, value]) => found[key] === value) &&
    (selector.matchExpressions ?? []).every((each) => meets(found, each));
  const { namespaceSelector, namespaces = namespaceSelector ? [] : [owner.metadata.namespace] } = term;
  const inScope =
    namespaces.includes(namespace) || matches(namespaceSelector, { 'kubernetes.io/metadata.name': namespace });
  return inScope && matches(term.labelSelector, labels);
}

/** Which nodes, by their labels, the pod's affinity and everyone's anti-affinity leave to it. */
export function allowedBeside(placed: readonly Placed[], pod: Pod): (labels: Strings) => boolean {
  const domainsOf = (term: V1PodAffinityTerm): string[] =>
    placed.flatMap((other) => (selects(pod, term, other.pod) ? (other.labels[term.topologyKey] ?? []) : []));
  const shunned = [
    ...termsOf(pod, 'podAntiAffinity').map((term) => ({ key: term.topologyKey, values: domainsOf(term) })),
    ...placed.flatMap((other) =>
      termsOf(other.pod, 'podAntiAffinity')
        .filter((term) => selects(other.pod, term, pod))
        .map(({ topologyKey: key }) => ({ key, values: [other.labels[key] ?? []].flat() })),
    ),
  ].map((each) => ({ ...each, operator: 'NotIn' }));
  const sought = termsOf(pod, 'podAffinity').map((term) => {
    const values = domainsOf(term);
    // The first pod of a group that attracts itself may go to any domain.
    const operator = values.length === 0 && selects(pod, term, pod) ? 'Exists' : 'In';
    return { key: term.topologyKey, operator, values };
  });
  return (labels) => [...shunned, ...sought].every((each) => meets(labels, each));
}
