/** An order's pod sets, divided among the domains that its pods must share. */
import type { V1PodAffinityTerm, V1PodSpec, V1PodTemplateSpec } from '@kubernetes/client-node';
import type { Colocation, Stamp } from '../../machines/rules/view.ts';
import { allOf, requiredNodes } from './selectors.ts';

/** A pod set, or one slice of it. An order has one kind of pod for each. */
export interface Part {
  /** A pod set's name has no dot, so a slice's is its own. */
  readonly name: string;
  readonly podSet: string;
  readonly slice: number;
  readonly slices: number;
}

/** Which slice of which colocation a pod is in, where usher has not chosen that slice's domain. */
const DOMAIN_LABEL_PREFIX = 'domain.kueue-usher.dev/';
/** The same, on slices that must not share a domain. */
const EXCLUSIVE_LABEL = 'kueue-usher.dev/slice';

export function partsOf({ podSets, terms }: Pick<Stamp, 'podSets' | 'terms'>): Part[] {
  return podSets.flatMap((podSet) => {
    const own = (terms?.domains ?? []).filter((each) => each.podSets.includes(podSet));
    const slices = Math.max(1, ...own.map(({ values }) => values.length));
    const nameOf = (slice: number): string => (slice === 0 ? podSet : `${podSet}.${slice}`);
    return Array.from({ length: slices }, (_, slice) => ({ name: nameOf(slice), podSet, slice, slices }));
  });
}

/** How many of a pod set's pods are in this part. */
export function countIn({ slice, slices }: Part, count: number): number {
  return Math.max(1, Math.floor((count + slices - 1 - slice) / slices));
}

/** The index of the colocation's value that holds for this part, if the colocation is about it. */
export function sliceIn({ podSets, values }: Colocation, { podSet, slice, slices }: Part): number | undefined {
  return podSets.includes(podSet) ? Math.floor((slice * values.length) / slices) : undefined;
}

/** It does nothing for a pod that could then run nowhere. */
function keepOut(spec: V1PodSpec, key: string, values: readonly string[]): void {
  const outside = { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'NotIn', values: [...values] }] }] };
  const nodes = allOf([requiredNodes(spec) ?? [], outside].flat(), spec.nodeSelector);
  if (nodes.nodeSelectorTerms.length > 0)
    ((spec.affinity ??= {}).nodeAffinity ??= {}).requiredDuringSchedulingIgnoredDuringExecution = nodes;
}

/** A chosen domain becomes a node selector. One that is left open becomes affinity among the order's own pods. */
export function inDomains(given: V1PodTemplateSpec, part: Part, domains: readonly Colocation[]): V1PodTemplateSpec {
  const template = structuredClone(given);
  const spec = (template.spec ??= { containers: [] });
  const label = (key: string, value: string): void => {
    template.metadata = { ...template.metadata, labels: { ...template.metadata?.labels, [key]: value } };
  };
  const require = (kind: 'podAffinity' | 'podAntiAffinity', term: V1PodAffinityTerm): void => {
    (((spec.affinity ??= {})[kind] ??= {}).requiredDuringSchedulingIgnoredDuringExecution ??= []).push(term);
  };
  const exclusiveSlices = domains.flatMap(({ exclusive, values }) => (exclusive ? values : []));
  for (const [index, colocation] of domains.entries()) {
    const slice = sliceIn(colocation, part);
    if (slice === undefined) continue;
    const { key: topologyKey, values, exclusive, avoids } = colocation;
    const [value, name] = [values[slice], `${index}-${slice}`];
    const keepsApart = exclusive && exclusiveSlices.length > 1 && exclusiveSlices.includes(null);
    if (keepsApart) label(EXCLUSIVE_LABEL, name);
    if (value) {
      spec.nodeSelector = { ...spec.nodeSelector, [topologyKey]: value };
      continue;
    }
    if (avoids?.length) keepOut(spec, topologyKey, avoids);
    label(DOMAIN_LABEL_PREFIX + index, name);
    require('podAffinity', { topologyKey, labelSelector: { matchLabels: { [DOMAIN_LABEL_PREFIX + index]: name } } });
    const matchExpressions = [
      { key: EXCLUSIVE_LABEL, operator: 'Exists' },
      { key: EXCLUSIVE_LABEL, operator: 'NotIn', values: [name] },
    ];
    if (keepsApart) require('podAntiAffinity', { topologyKey, labelSelector: { matchExpressions } });
  }
  return template;
}
