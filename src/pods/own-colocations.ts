/** The domains that a job itself asks its pods to share: by a required topology, or by pod affinity. */
import type { Colocation } from '../../machines/rules/view.ts';
import type { PodSource } from '../kueue/pod-source.ts';
import { keyRequirements, meets, requirementsOf } from './selectors.ts';

/** Each slice is a kind of pod of its own, and tenants write the count. */
export const MOST_SLICES = 256;

const together = (key: string, sources: readonly PodSource[]): Colocation => ({
  key,
  podSets: sources.map(({ name }) => name),
  values: [null],
});

function byTopology(source: PodSource, all: readonly PodSource[]): Colocation[] {
  const { required, podSetGroupName: group } = source.topologyRequest ?? {};
  if (!required) return [];
  return [together(required, group ? all.filter((each) => each.topologyRequest?.podSetGroupName === group) : [source])];
}

function bySlices({ name, count, topologyRequest = {} }: PodSource): Colocation[] {
  const { podSetSliceRequiredTopology: key, podSetSliceSize: size } = topologyRequest;
  const slices = size ? Math.floor(count / size) : 0;
  return key && slices > 0 && slices <= MOST_SLICES
    ? [{ key, podSets: [name], values: Array<null>(slices).fill(null) }]
    : [];
}

function byAffinity(source: PodSource, all: readonly PodSource[]): Colocation[] {
  const { metadata, spec } = source.template;
  return (spec?.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).flatMap((term) => {
    if (!term.labelSelector) return [];
    const demands = [...requirementsOf(term.labelSelector), ...keyRequirements(term, metadata?.labels)];
    const selected = all.filter(({ template }) => meets(template.metadata?.labels, demands));
    // Pods that each need to be near any one of several others may be in several domains.
    const isOneDomain = selected.includes(source) || (selected.length === 1 && selected[0]?.count === 1);
    const members = all.filter((each) => each === source || selected.includes(each));
    return isOneDomain ? together(term.topologyKey, members) : [];
  });
}

/** Whole ones come before slices, which lie inside them. */
export function ownColocations(sources: readonly PodSource[]): Colocation[] | undefined {
  let whole: Colocation[] = [];
  for (const next of sources.flatMap((source) => [...byTopology(source, sources), ...byAffinity(source, sources)])) {
    const joined = whole.filter(
      ({ key, podSets }) => key === next.key && podSets.some((one) => next.podSets.includes(one)),
    );
    const members = sources.filter(({ name }) => [next, ...joined].some(({ podSets }) => podSets.includes(name)));
    whole = [...whole.filter((each) => !joined.includes(each)), together(next.key, members)];
  }
  const all = [...whole, ...sources.flatMap(bySlices)];
  return all.length > 0 ? all : undefined;
}
