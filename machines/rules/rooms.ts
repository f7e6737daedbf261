/** Whether, and in which domains, the nodes that are there have room for an order. */
import { colocationsOf, listedValues } from './colocations.ts';
import { serves } from './flavors.ts';
import { countToOrder, neededPodSets, stampFor } from './orders.ts';
import { entryOf } from './progress.ts';
import type { Scope } from './scope.ts';
import { onlyPlaces } from './steps.ts';
import { domainName } from './text.ts';
import type { Colocation, DomainTry, Room, Step } from './view.ts';

/** usher does not see every pod, so a domain can seem to have room and have none. */
const MOST_TIMES_MISLED = 3;

export type Past = Pick<DomainTry, 'round' | 'left' | 'misled'>;
export const NO_PAST: Past = { round: 1, left: [], misled: [] };

export interface Choice {
  readonly scope: Scope;
  /** Counted from 1. */
  readonly number: number;
  readonly step: Step;
  /** With no values. */
  readonly colocations: readonly Colocation[];
  readonly past: Past;
  /** The domain that is being left, whatever room it seems to have. If this round still has it, it comes last. */
  readonly except?: string;
  /** That domain is only being left because it cannot grow, and may be chosen again if its nodes would hold the job. */
  readonly mayStay?: boolean;
}

export function roomsFor({ scope, step, number }: Choice): readonly Room[] {
  return scope.view.rooms?.(scope.view.workload.namespace, stampFor(scope, step, { step: number })) ?? [];
}

export function byValue(rooms: readonly Room[], key: string): Map<string, Room[]> {
  const domains = new Map<string, Room[]>();
  for (const room of rooms) {
    const value = entryOf(room.labels, key);
    if (value !== undefined) (domains.get(value) ?? domains.set(value, []).get(value))?.push(room);
  }
  return domains;
}

/** Takes the room for one slice, if it is there. `taken` has the share of each node that earlier slices took. */
export function takeRoom(
  choice: Choice,
  colocation: Colocation,
  rooms: readonly Room[],
  taken: Map<Room, number>,
): boolean {
  const { view } = choice.scope;
  const shares = new Map<Room, number>();
  for (const podSet of neededPodSets(view, choice.step.config)) {
    if (!colocation.podSets.includes(podSet.name)) continue;
    let left = Math.ceil(countToOrder(view, podSet) / colocation.values.length);
    for (const room of rooms) {
      const fits = entryOf(room.fits, podSet.name) ?? 0;
      const share = shares.get(room) ?? taken.get(room) ?? 0;
      const pods = Math.min(left, Math.floor(fits * (1 - share) + 1e-9));
      if (pods > 0) shares.set(room, share + pods / fits);
      left -= pods;
    }
    if (left > 0) return false;
  }
  for (const [room, share] of shares) taken.set(room, share);
  return true;
}

function valuesToSearch(
  { scope, step, past, except }: Choice,
  colocation: Colocation,
  shown: Iterable<string>,
): string[] {
  const isTrusted = (name: string): boolean =>
    name !== except && past.misled.filter((each) => each === name).length < MOST_TIMES_MISLED;
  const values = listedValues(scope.view, step, colocation) ?? [...shown].sort();
  return values.filter((value) => isTrusted(domainName(colocation.key, value)));
}

/** Gives each slice the first domain that has room for it, within those that wider colocations have got. */
function fill(choice: Choice, rooms: readonly Room[], given: readonly Colocation[]): Colocation[] {
  const filled = [...given];
  const taken = new Map<string, Map<Room, number>>();
  const owned = new Set<string>();
  for (const colocation of choice.colocations.slice(given.length)) {
    const { key, exclusive, podSets } = colocation;
    const around = filled.filter(
      (each) => each.values.length === 1 && each.podSets.some((one) => podSets.includes(one)),
    );
    const domains = byValue(
      rooms.filter(({ labels }) => around.every((each) => entryOf(labels, each.key) === each.values[0])),
      key,
    );
    const shares = taken.get(key) ?? new Map<Room, number>();
    taken.set(key, shares);
    const candidates = valuesToSearch(choice, colocation, domains.keys());
    const hasRoom = (value: string): boolean => {
      const inside = domains.get(value) ?? [];
      if (exclusive && (owned.has(value) || inside.some(({ used }) => used))) return false;
      return takeRoom(choice, colocation, inside, shares);
    };
    const values = colocation.values.map(() => {
      const value = candidates.find(hasRoom) ?? null;
      if (exclusive && value !== null) owned.add(value);
      return value;
    });
    filled.push({ ...colocation, values });
  }
  return filled;
}

export const isWhole = (colocations: readonly Colocation[]): boolean =>
  colocations.every(({ values }) => !values.includes(null));

/** Domains whose free nodes hold the whole order. Failing that, several slices keep those that hold some of them. */
export function search(choice: Choice, rooms: readonly Room[]): readonly Colocation[] {
  const [first] = choice.colocations;
  if (!first || first.exclusive || first.values.length > 1) return fill(choice, rooms, []);
  const domains = byValue(rooms, first.key);
  for (const value of valuesToSearch(choice, first, domains.keys())) {
    if (!takeRoom(choice, first, domains.get(value) ?? [], new Map())) continue;
    const filled = fill(choice, rooms, [{ ...first, values: [value] }]);
    if (isWhole(filled)) return filled;
  }
  return choice.colocations;
}

/** Whether the step could serve the whole job at once, on nodes that are paid for already. */
export function hasFreeNodes(scope: Scope, number: number): boolean {
  const { view, settings } = scope;
  const step = settings.steps[number - 1];
  if (!step || !onlyPlaces(step) || !serves(view, step)) return false;
  const choice = { scope, number, step, colocations: colocationsOf(view, step), past: NO_PAST };
  const rooms = roomsFor(choice);
  const all = { key: '', podSets: view.workload.podSets.map(({ name }) => name), values: [null] };
  return rooms.length > 0 && takeRoom(choice, all, rooms, new Map()) && isWhole(search(choice, rooms));
}
