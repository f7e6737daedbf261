/** How many pods fit in the room that a node has, and how a gang could be packed onto nodes. */
import { entryOf } from '../../../machines/rules/progress.ts';
import type { Amounts } from '../../../machines/rules/view.ts';
import { isDevice } from '../../pods/requests.ts';
import type { Fit } from './pool.ts';

/** What is left of each resource. It may be less than nothing. */
export type Space = Map<string, number>;

/** Begins the name of something that a node has one of, unless it says otherwise, such as a host port. */
export const ONE_TO_A_NODE = '#';
/** Bin packing has no quick exact answer, so the search gives up after this many steps beyond the obvious ones. */
const MOST_STEPS = 20_000;

export const spaceOf = (amounts: Amounts): Space => new Map(Object.entries(amounts));

const leftOf = (space: Space, name: string): number => space.get(name) ?? (name.startsWith(ONE_TO_A_NODE) ? 1 : 0);

/** A negative `count` gives room back. */
export function take(space: Space, takes: Amounts, count = 1): void {
  for (const name in takes) space.set(name, leftOf(space, name) - count * (takes[name] ?? 0));
}

/** How many such pods the space holds, with fractions. */
export function shareIn(space: Space, takes: Amounts): number {
  let share = Infinity;
  for (const name in takes) if (takes[name]) share = Math.min(share, leftOf(space, name) / takes[name]);
  return share;
}

export function slotsIn(space: Space, { takes, isApart }: Pick<Fit, 'takes' | 'isApart'>): number {
  // Thousandths of a core do not add up exactly.
  return Math.max(0, Math.min(Math.floor(shareIn(space, takes) + 1e-9), isApart ? 1 : Infinity));
}

const devicesIn = (amounts: Amounts): number =>
  Object.entries(amounts).reduce((sum, [name, amount]) => sum + (isDevice(name) ? amount : 0), 0);

/** The smaller first: by devices, then CPUs, then memory. */
export function bySize(a: Amounts, b: Amounts): number {
  const differenceIn = (name: string): number => (entryOf(a, name) ?? 0) - (entryOf(b, name) ?? 0);
  return devicesIn(a) - devicesIn(b) || differenceIn('cpu') || differenceIn('memory');
}

/** A node for each pod, or undefined if none was found. Pods that are alike must be neighbours in `fits`. */
export function pack(
  fits: readonly Fit[],
  given: readonly (readonly [node: string, space: Space])[],
): string[] | undefined {
  const nodes = given.map(([name, space]) => ({ name, space: new Map(space), hasApart: false }));
  const chosen: number[] = [];
  const occupy = (pod: number, count: 1 | -1): void => {
    const [fit, node] = [fits[pod], nodes[chosen[pod] ?? -1]];
    if (!fit || !node) return;
    take(node.space, fit.takes, count);
    if (fit.isApart) node.hasApart = count === 1;
  };
  let steps = MOST_STEPS + fits.length + new Set(fits).size * nodes.length;
  for (let at = 0, fit = fits[0]; fit; fit = fits[chosen.length]) {
    const node = nodes[at];
    if (steps-- === 0 || (!node && chosen.length === 0)) return undefined;
    if (!node) {
      occupy(chosen.length - 1, -1);
      at = (chosen.pop() ?? 0) + 1;
    } else if (fit.nodes.has(node.name) && !(fit.isApart && node.hasApart) && slotsIn(node.space, fit) > 0) {
      occupy(chosen.push(at) - 1, 1);
      // Pods that are alike can swap places, so one order of them is enough to try.
      if (fits[chosen.length] !== fit) at = 0;
    } else at += 1;
  }
  return chosen.map((index) => nodes[index]?.name ?? '');
}
