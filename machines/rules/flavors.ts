/** Whether a step serves a reservation's flavors, and how Kueue can be kept from the others. */
import { contradictionOf } from './contradictions.ts';
import { neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import type { Requirement } from './requirements.ts';
import type { Catalog, PodSetView, Steering, Step, View } from './view.ts';

/** The flavors of each resource group of one ClusterQueue. */
type Groups = readonly (readonly string[])[];

function groupsOf({ catalog, workload }: View): Groups {
  return catalog.queues?.get(workload.clusterQueue ?? '') ?? [];
}

/** The flavors among which Kueue chooses for the same resources. */
function groupOf(groups: Groups, flavor: string): readonly string[] | undefined {
  return groups.find((group) => group.includes(flavor));
}

/** Those that the step would order, less any that uses no resource of its flavor's group. */
function podSetsFor(view: View, { config, flavor = '' }: Step): PodSetView[] {
  const group = groupOf(groupsOf(view), flavor);
  return neededPodSets(view, config).filter(
    ({ flavors = [] }) => !group || flavors.some((name) => group.includes(name)),
  );
}

/** An elastic job's new pods join those that run, whatever their flavor. */
export function serves(view: View, step: Step): boolean {
  const { flavor } = step;
  if (flavor === undefined || view.growth) return true;
  return podSetsFor(view, step).every(({ flavors = [] }) => flavors.includes(flavor));
}

/** The view as it would be with a reservation that the step serves. */
export function viewOn(view: View, step: Step): View {
  if (step.flavor === undefined || serves(view, step)) return view;
  const [moved, flavors] = [podSetsFor(view, step), [step.flavor]];
  const podSets = view.workload.podSets.map((each) => (moved.includes(each) ? { ...each, flavors } : each));
  return { ...view, workload: { ...view.workload, podSets } };
}

/**
 * The rule that keeps Kueue from one flavor and leaves it `target`. Kueue applies a rule to every flavor that has the
 * label, in any group, so this takes the label that the fewest others share, and leaves each group a flavor.
 */
export function ruleAgainst(
  flavor: string,
  target: string,
  groups: Groups,
  { flavors }: Pick<Catalog, 'flavors'>,
): Requirement | undefined {
  const candidates = Object.entries(flavors.get(flavor)?.nodeLabels ?? {}).flatMap(([key, value]) => {
    const isHit = (name: string): boolean => entryOf(flavors.get(name)?.nodeLabels, key) === value;
    if (isHit(target) || groups.some((group) => group.every(isHit))) return [];
    return { key, value, hits: groups.flat().filter(isHit).length };
  });
  const [best] = candidates.sort((a, b) => a.hits - b.hits || (a.key < b.key ? -1 : 1));
  return best && { key: best.key, operator: 'NotIn', values: [best.value] };
}

/** Why the job cannot be moved to the step's flavor, if it is on another and cannot. */
export function flavorMisfitOf(view: View, step: Step): string | undefined {
  const { flavor } = step;
  if (flavor === undefined || serves(view, step)) return undefined;
  const [{ workload, catalog }, groups] = [view, groupsOf(view)];
  const [group, labels] = [groupOf(groups, flavor), catalog.flavors.get(flavor)?.nodeLabels];
  if (!group || !labels) return `ClusterQueue "${workload.clusterQueue}" has no flavor "${flavor}"`;
  if (workload.isCopy) return `it is on flavor "${flavor}", and Kueue’s copy of another Workload cannot be moved there`;
  const podSets = podSetsFor(view, step);
  const unassigned = podSets.map((podSet) => ({ ...podSet, flavors: [] }));
  const contradiction = contradictionOf(view, unassigned, labels);
  if (contradiction) return `its flavor's label ${contradiction}`;
  const present = podSets.flatMap(({ flavors = [] }) => flavors).filter((name) => group.includes(name));
  const stuck = present.find((name) => name !== flavor && !ruleAgainst(name, flavor, groups, catalog));
  return stuck && `no node label tells flavor "${stuck}" from "${flavor}"`;
}

/** Leaves open the flavors of `steps`, which are the step to go on at and those after it. */
export function steeringTo(view: View, steps: readonly Step[]): Steering | undefined {
  const [step] = steps;
  if (step?.flavor === undefined || view.workload.isCopy || view.growth) return undefined;
  const [target, groups] = [step.flavor, groupsOf(view)];
  const others = groupOf(groups, target)?.filter((name) => !steps.some(({ flavor }) => flavor === name)) ?? [];
  const avoids = others.flatMap((name) => ruleAgainst(name, target, groups, view.catalog) ?? []);
  const podSets = podSetsFor(view, step).map(({ name }) => name);
  return avoids.length > 0 && podSets.length > 0 ? { podSets, avoids } : undefined;
}
