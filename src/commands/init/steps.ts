/** The steps that `usher init` proposes, each with its reasons. */
import { ruleAgainst } from '../../../machines/rules/flavors.ts';
import { selectorText } from '../../../machines/rules/text.ts';
import type { FlavorView, Strings } from '../../../machines/rules/view.ts';
import { flavorGroupsOf } from '../../kueue/catalog.ts';
import { some } from '../../util/terminal.ts';
import { Commented } from './commented.ts';
import { ZONE, capacityTypesOf, isSpotTaint, poolsWith, valuesOf, within, type Pool } from './pools.ts';
import type { Survey } from './survey.ts';

/** Where one step orders. */
interface Target {
  readonly name: string;
  readonly why: string;
  readonly flavor?: string;
  readonly selector?: Strings;
  readonly pools: readonly Pool[];
}

export interface Proposal {
  readonly steps: readonly Commented<object>[];
  /** Each follows "Could not tell". */
  readonly unknowns: readonly string[];
}

const MOST_STEPS = 8;

export const asLabel = (name: string): string => name.replaceAll('.', '-').slice(0, 56).replace(/-+$/, '');
const sourcesOf = (pools: readonly Pool[]): string => some(pools.map(({ source }) => source));

/** The flavors among which Kueue chooses for these resources, or else those of the queue's first group. */
export function flavorsFor({ queue, flavors }: Survey, resources: readonly string[]): FlavorView[] {
  const groups = queue.spec?.resourceGroups ?? [];
  const group = groups.find(({ coveredResources }) => resources.some((name) => coveredResources.includes(name)));
  return ((group ?? groups[0])?.flavors ?? []).map(({ name }) => {
    const {
      nodeLabels = {},
      tolerations = [],
      topologyName,
    } = flavors.find(({ metadata }) => metadata.name === name)?.spec ?? {};
    return { name, nodeLabels, tolerations, topologyAware: topologyName !== undefined };
  });
}

function byCapacityType(pools: readonly Pool[]): Target[] {
  return capacityTypesOf(pools).map(({ name, selector }) => {
    const own = within(pools, selector);
    const why = selector
      ? `${selectorText(selector)} is offered by ${sourcesOf(own)}.`
      : 'No label was seen that marks the other nodes, so this step takes any.';
    // With no selector, spot nodes are kept out only by their taints.
    return { name, why, selector, pools: selector ? own : own.filter(({ taints }) => !taints.some(isSpotTaint)) };
  });
}

function targetsOf(survey: Survey, resources: readonly string[], unknowns: string[]): Target[] {
  const flavors = flavorsFor(survey, resources);
  const all = poolsWith(resources, survey.nodePools, survey.nodes);
  const catalog = { flavors: new Map(flavors.map((flavor) => [flavor.name, flavor])) };
  const canBeLeft = (flavor: FlavorView, index: number): boolean =>
    flavors.slice(index + 1).every(({ name }) => ruleAgainst(flavor.name, name, flavorGroupsOf(survey.queue), catalog));
  if (flavors.length > 1 && flavors.length <= MOST_STEPS && flavors.every(canBeLeft))
    return flavors.map(({ name, nodeLabels }, index) => ({
      name: asLabel(name),
      why: `Flavor ${index + 1} of the queue's ${flavors.length}. A job uses its quota while it is at this step.`,
      flavor: name,
      pools: within(all, nodeLabels),
    }));

  const pools = flavors.length > 1 ? all : within(all, flavors[0]?.nodeLabels);
  const fixed = new Set(flavors.flatMap(({ nodeLabels }) => Object.keys(nodeLabels)));
  const typed = byCapacityType(pools);
  const isOpen = typed.every(({ selector = {} }) => Object.keys(selector).every((key) => !fixed.has(key)));
  if (flavors.length > 1)
    unknowns.push(
      `how to move a job between the queue's flavors: that takes at most ${MOST_STEPS}, each with a node label of its own.`,
    );
  else if (pools.length === 0)
    unknowns.push(
      'which pools there are: none has such a node now. To try spot first, add a step with its nodeSelector and a timeout.',
    );
  else if (typed.length === 0) unknowns.push('which pools are spot: no label says so.');
  if (typed.length > 0 && isOpen) return typed;
  return [{ name: 'any', why: 'One step, on whichever nodes the job and its flavor allow.', pools }];
}

/** Any other taint may keep a pool for someone else. */
function tolerationsFor(
  { pools }: Target,
  resources: readonly string[],
  unknowns: string[],
): Commented<object> | undefined {
  const taints = pools.flatMap((pool) => pool.taints).filter(({ effect }) => effect !== 'PreferNoSchedule');
  const isOpenToAll = (taint: (typeof taints)[number]): boolean => isSpotTaint(taint) || resources.includes(taint.key);
  for (const { key } of taints.filter((taint) => !isOpenToAll(taint)))
    unknowns.push(
      `whether this queue's jobs may use nodes with the taint ${key}. Only a job or a flavor that tolerates it does.`,
    );
  const keys = [...new Set(taints.filter(isOpenToAll).map(({ key }) => key))].sort();
  if (keys.length === 0) return undefined;
  return new Commented(
    keys.map((key) => ({ key, operator: 'Exists' })),
    'Its nodes have these taints.',
  );
}

/** Pods that must share a label never run on nodes that lack it. */
function zonesFor({ pools }: Target, unknowns: string[]): Commented<object> | undefined {
  if (pools.length === 0 || !pools.every(({ labels, isDeclared }) => isDeclared || labels.has(ZONE))) {
    unknowns.push(`whether every node has the label ${ZONE}. If so, add sameDomain to keep a job in one zone.`);
    return undefined;
  }
  const why = "Training is slow across zones, so a job's nodes are all in one.";
  const values = valuesOf(pools, ZONE);
  if (pools.every(({ labels, isDeclared }) => isDeclared && labels.has(ZONE)))
    return new Commented({ key: ZONE, values }, why, 'The NodePools list these.');
  const seen = values.length > 0 ? ` (${some(values)} were seen)` : '';
  unknowns.push(`all the zones of the pools${seen}. Listed in sameDomain.values, they are tried one by one.`);
  return new Commented({ key: ZONE }, why);
}

export function proposeSteps(survey: Survey, resources: readonly string[]): Proposal {
  const unknowns: string[] = [];
  const targets = targetsOf(survey, resources, unknowns);
  const steps = targets.map((target, index) => {
    const { name, why, flavor, selector } = target;
    const isLast = index === targets.length - 1;
    const step = {
      name,
      provider: 'Placeholders',
      flavor,
      nodeSelector: selector,
      tolerations: tolerationsFor(target, resources, unknowns),
      sameDomain: resources.length > 0 ? zonesFor(target, unknowns) : undefined,
      ...(!isLast && {
        timeout: new Commented(
          '10m',
          'A guess. Leave time for the autoscaler to act, and for a node to boot, in each zone.',
        ),
        coolDown: new Commented('10m', 'After a stock-out, jobs that are no smaller skip this step for so long.'),
      }),
    };
    return new Commented(
      step,
      why,
      isLast && 'The last step has no timeout, so a job waits here for as long as it takes.',
    );
  });
  return { steps, unknowns: [...new Set(unknowns)] };
}
