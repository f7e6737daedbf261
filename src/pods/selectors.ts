/** Selectors of nodes and of pods. */
import type { V1LabelSelector, V1NodeSelector, V1NodeSelectorTerm, V1PodSpec } from '@kubernetes/client-node';
import { allows, type Requirement } from '../../machines/rules/requirements.ts';

export type Labels = Readonly<Record<string, string>>;
export type { Requirement };

/** Joining selectors multiplies their terms, and tenants write them. */
const MOST_TERMS = 1000;

export const labelOf = (labels: Labels | undefined, key: string): string | undefined =>
  labels && Object.hasOwn(labels, key) ? labels[key] : undefined;

/** Without repeats, and in an order that depends only on the items. */
export function asSet<T>(items: readonly T[]): T[] {
  const byText = new Map(items.map((item) => [JSON.stringify(item), item]));
  return [...byText].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, item]) => item);
}

export const meets = (labels: Labels | undefined, requirements: readonly Requirement[] = []): boolean =>
  requirements.every((requirement) => allows(requirement, labelOf(labels, requirement.key)));

export function requirementsOf({ matchLabels, matchExpressions }: V1LabelSelector): Requirement[] {
  const equalities = Object.entries(matchLabels ?? {}).map(([key, value]) => ({
    key,
    operator: 'In',
    values: [value],
  }));
  return [...equalities, ...(matchExpressions ?? [])];
}

/** A pod's term of affinity or of spread. */
export interface PodSelection {
  labelSelector?: V1LabelSelector;
  matchLabelKeys?: string[];
  mismatchLabelKeys?: string[];
}

/** What `matchLabelKeys` and `mismatchLabelKeys` mean for a pod with these labels. A key that it lacks means nothing. */
export function keyRequirements(term: PodSelection, labels: Labels | undefined): Requirement[] {
  const compare = (keys: string[] | undefined, operator: string): Requirement[] =>
    (keys ?? []).flatMap((key) => {
      const value = labelOf(labels, key);
      return value === undefined ? [] : { key, operator, values: [value] };
    });
  return [...compare(term.matchLabelKeys, 'In'), ...compare(term.mismatchLabelKeys, 'NotIn')];
}

export const requiredNodes = (spec: V1PodSpec): V1NodeSelector | undefined =>
  spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution;

/** An empty term matches no node. */
export const termsOf = (selector: V1NodeSelector): V1NodeSelectorTerm[] =>
  (selector.nodeSelectorTerms ?? []).filter((term) => term.matchExpressions?.length || term.matchFields?.length);

/** False when no value of some key could meet all that is asked of it. */
function canBeMet(requirements: readonly Requirement[]): boolean {
  return requirements.every(({ key, operator, values = [] }) => {
    if (operator !== 'In' && operator !== 'DoesNotExist') return true;
    const ofKey = requirements.filter((other) => other.key === key);
    return (operator === 'In' ? values : [undefined]).some((value) => ofKey.every((other) => allows(other, value)));
  });
}

function bothTerms(a: V1NodeSelectorTerm, b: V1NodeSelectorTerm): V1NodeSelectorTerm {
  const term: V1NodeSelectorTerm = {};
  for (const field of ['matchExpressions', 'matchFields'] as const) {
    const requirements = [...(a[field] ?? []), ...(b[field] ?? [])];
    if (requirements.length > 0) term[field] = requirements;
  }
  return term;
}

/** One selector for the nodes that match all of these, and have `labels`. It has no term if there can be no such node. */
export function allOf(selectors: readonly V1NodeSelector[], labels: Labels | undefined): V1NodeSelector {
  const given = requirementsOf({ matchLabels: labels });
  let terms: V1NodeSelectorTerm[] = [{}];
  for (const choices of asSet(selectors.map(termsOf))) {
    if (terms.length * choices.length > MOST_TERMS) {
      throw new Error(`the node affinities together have more than ${MOST_TERMS} terms`);
    }
    terms = terms
      .flatMap((term) => choices.map((choice) => bothTerms(term, choice)))
      .filter((term) => canBeMet([...given, ...(term.matchExpressions ?? [])]) && canBeMet(term.matchFields ?? []));
  }
  return { nodeSelectorTerms: terms };
}

/** The keys of all the labels by which these pods select other pods. */
export function selectedKeysOf(specs: readonly V1PodSpec[]): Set<string> {
  const keysIn = ({ labelSelector = {}, matchLabelKeys = [], mismatchLabelKeys = [] }: PodSelection): string[] => [
    ...requirementsOf(labelSelector).map(({ key }) => key),
    ...matchLabelKeys,
    ...mismatchLabelKeys,
  ];
  return new Set(specs.flatMap(podSelectionsOf).flatMap(keysIn));
}

export const labelsAmong = (labels: Labels | undefined, keys: ReadonlySet<string>): Record<string, string> =>
  Object.fromEntries(Object.entries(labels ?? {}).filter(([key]) => keys.has(key)));

/** Every term by which a pod selects other pods, required or preferred. */
export function podSelectionsOf({ affinity, topologySpreadConstraints }: V1PodSpec): PodSelection[] {
  const terms = [affinity?.podAffinity, affinity?.podAntiAffinity].flatMap((rules) => [
    ...(rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
    ...(rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).flatMap((one) => one.podAffinityTerm ?? []),
  ]);
  return [...terms, ...(topologySpreadConstraints ?? [])];
}
