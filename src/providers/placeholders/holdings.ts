/** Which of a gang's placeholders keep room for which of its pod sets. */
import { entryOf } from '../../../machines/rules/progress.ts';
import { partIn, type Gang } from './gang.ts';
import type { PodSetProgress } from './job-progress.ts';
import type { Nodes } from './nodes.ts';
import type { Placeholder } from './placeholder.ts';
import type { Shape } from './shape.ts';

export interface Holding {
  readonly podSet: PodSetProgress;
  /** Those of the least use come last. */
  readonly held: readonly Placeholder[];
}

function canStandFor({ node = '', shape: { takes } }: Placeholder, shape: Shape, nodes: Nodes): boolean {
  const isAsLarge = Object.entries(shape.takes).every(([name, amount]) => amount <= (entryOf(takes, name) ?? 0));
  return isAsLarge && nodes.allows(node, shape);
}

/** A pod may preempt a placeholder of another pod set. Its own then stands in for that one. */
export function holdingsOf(
  gang: Gang,
  podSets: readonly PodSetProgress[],
  bound: readonly Placeholder[],
  nodes: Nodes,
): Holding[] {
  // One that shares its node with a pod of the job has the least use: the watch may have yet to show that it is gone.
  const taken = new Set(podSets.flatMap((podSet) => podSet.nodes));
  const isShared = ({ node = '' }: Placeholder): boolean => taken.has(node);
  const byUse = (a: Placeholder, b: Placeholder): number => +isShared(a) - +isShared(b);
  const isMadeFor = ({ parts }: PodSetProgress, { name }: Placeholder): boolean => parts.includes(partIn(name));
  const byName = bound.toSorted((a, b) => (a.name < b.name ? -1 : 1));
  const own = podSets.map((podSet) => ({
    podSet,
    held: byName.filter((pod) => isMadeFor(podSet, pod)).sort(byUse),
  }));
  const spare = own.flatMap((holding) => surplusOf(holding, holding.podSet.lacking - holding.podSet.nominated));
  const lent = new Set<Placeholder>();
  return own
    .map(({ podSet, held }) => {
      const shapes = podSet.parts.flatMap((part) => gang.shapes[part] ?? []);
      const short = podSet.lacking - held.filter((pod) => !isShared(pod)).length;
      const suits = (pod: Placeholder): boolean =>
        !isMadeFor(podSet, pod) && !lent.has(pod) && shapes.some((shape) => canStandFor(pod, shape, nodes));
      const borrowed = short > 0 ? spare.filter(suits).sort(byUse).slice(0, short) : [];
      for (const pod of borrowed) lent.add(pod);
      return { podSet, held, borrowed };
    })
    .map(({ podSet, held, borrowed }) => ({
      podSet,
      held: [...held.filter((pod) => !lent.has(pod)), ...borrowed].sort(byUse),
    }));
}

/** The placeholders beyond `keep`. */
export function surplusOf({ podSet, held }: Holding, keep = podSet.lacking): Placeholder[] {
  return held.slice(Math.max(0, keep));
}
