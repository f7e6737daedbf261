/** How many pods of an order each node seems to have room for, from which a step chooses its domain. */
import type { Room } from '../../../machines/rules/view.ts';
import type { OrderedPodSet } from '../../pods/templates.ts';
import type { Nodes } from './nodes.ts';
import { slotsIn, spaceOf, take } from './packing.ts';
import { CLAIMED, takesOf } from './shape.ts';

/** `makesWay` says which orders' placeholders the job could displace. */
export function roomsFor(
  podSets: readonly OrderedPodSet[],
  nodes: Nodes,
  makesWay: (order: string) => boolean,
): Room[] {
  const needs = podSets.map(({ name, template: { spec = { containers: [] } } }) => {
    const { [CLAIMED]: _unknown, ...takes } = takesOf(spec);
    return { name, spec, takes, isApart: false };
  });
  return [...nodes.byName.values()].flatMap(({ name: node, labels = {}, allocatable }) => {
    const allowed = needs.filter((need) => nodes.allows(node, need) && slotsIn(spaceOf(allocatable), need) > 0);
    if (allowed.length === 0) return [];
    const space = spaceOf(allocatable);
    const others = [...nodes.occupantsOf(node).values()].filter(({ owner }) => !makesWay(owner));
    for (const { takes } of others) take(space, takes);
    return {
      labels,
      fits: Object.fromEntries(allowed.map((need) => [need.name, slotsIn(space, need)])),
      fitsEmpty: Object.fromEntries(allowed.map((need) => [need.name, slotsIn(spaceOf(allocatable), need)])),
      used: others.length > 0,
    };
  });
}
