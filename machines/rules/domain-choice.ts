/** The choice of a step's domains: first where free nodes have room, then each of the others. */
import { listedValues } from './colocations.ts';
import { coolDownOf } from './cool-downs.ts';
import { countToOrder, neededPodSets, stampFor } from './orders.ts';
import { entryOf } from './progress.ts';
import type { Scope } from './scope.ts';
import { hasStepAfter } from './skips.ts';
import { domainName } from './text.ts';
import type { Colocation, DomainTry, Room, Step } from './view.ts';

/** A cluster may show hundreds of racks, and each try takes a share of the step's time. */
const MOST_SHOWN = 4;
/** usher does not see every pod, so a domain can seem to have room and have none. */
const MOST_TIMES_MISLED = 3;
/** No autoscaler can make a second node of one name. */
const HOSTNAME = 'kubernetes.io/hostname';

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

function roomsFor({ scope, step, number }: Choice): readonly Room[] {
  return scope.view.rooms?.(scope.view.workload.namespace, stampFor(scope, step, { step: number })) ?? [];
}

function byValue(rooms: readonly Room[], key: string): Map<string, Room[]> {
  const domains = new Map<string, Room[]>();
  for (const room of rooms) {
    const value = entryOf(room.labels, key);
    if (value !== undefined) (domains.get(value) ?? domains.set(value, []).get(value))?.push(room);
  }
  return domains;
}

/** Takes the room for one slice, if it is there. `taken` has the share of each node that earlier slices took. */
function takeRoom(choice: Choice, colocation: Colocation, rooms: readonly Room[], taken: Map<Room, number>): boolean {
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

const isWhole = (colocations: readonly Colocation[]): boolean =>
  colocations.every(({ values }) => !values.includes(null));

/** Domains whose free nodes hold the whole order. Failing that, several slices keep those that hold some of them. */
function search(choice: Choice, rooms: readonly Room[]): readonly Colocation[] {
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

/** What is left to try in this round, for a colocation that has found no room. Null lets the autoscaler choose. */
function untried(choice: Choice, colocation: Colocation, rooms: readonly Room[]): (string | null)[] {
  const { scope, step, number, past } = choice;
  const { key } = colocation;
  const isNew = (value: string | null): boolean => !past.left.includes(domainName(key, value));
  const emptied = byValue(
    rooms.map((room) => ({ ...room, fits: room.fitsEmpty ?? room.fits })),
    key,
  );
  // Once no domain has grown, the job's best chance is where nodes will come free.
  const wouldFit = (value: string): boolean =>
    past.round > 1 && takeRoom(choice, colocation, emptied.get(value) ?? [], new Map());
  const isLeaving = (value: string): boolean =>
    domainName(key, value) === choice.except && !(choice.mayStay && wouldFit(value));
  const isCooling = (value: string): boolean => coolDownOf(scope, step, domainName(key, value)) !== undefined;
  const listed = listedValues(scope.view, step, colocation);
  if (listed) {
    const warm = listed.filter((value) => !isCooling(value));
    const isLastResort = !hasStepAfter(scope, number) || warm.length < colocation.values.length;
    const line = [...warm, ...(isLastResort ? listed.filter(isCooling) : [])].filter(isNew);
    return line.sort((a, b) => +isLeaving(a) - +isLeaving(b) || +wouldFit(b) - +wouldFit(a));
  }
  if (!isNew(null)) return [];
  const podsIn = (inside: readonly Room[]): number =>
    inside.flatMap(({ fits }) => Object.values(fits)).reduce((a, b) => a + b, 0);
  const shown = [...byValue(key === HOSTNAME || colocation.values.length > 1 ? [] : rooms, key)]
    .sort(([a, inA], [b, inB]) => +wouldFit(b) - +wouldFit(a) || podsIn(inB) - podsIn(inA) || (a < b ? -1 : 1))
    .map(([value]) => value)
    .filter((value) => isNew(value) && !isCooling(value) && !isLeaving(value));
  return [...shown.slice(0, Math.max(0, MOST_SHOWN - past.left.length)), null];
}

/**
 * One free node would draw an open order back into a domain that it has left, or that cools down. After the first round
 * any may serve, since the cluster may have no other.
 */
function avoided(
  { scope, step, number, past }: Choice,
  key: string,
  rooms: readonly Room[],
): Pick<Colocation, 'avoids'> {
  const isSpent = (name: string): boolean =>
    past.left.includes(name) || (hasStepAfter(scope, number) && coolDownOf(scope, step, name) !== undefined);
  const avoids = [...byValue(rooms, key).keys()].filter((value) => isSpent(domainName(key, value))).sort();
  return past.round === 1 && avoids.length > 0 ? { avoids } : {};
}

/** Undefined when this round has nothing left. With `roomOnly`, also when no domain has room now. */
export function chooseDomains(choice: Choice, roomOnly = false): DomainTry | undefined {
  const [first] = choice.colocations;
  const rooms = roomsFor(choice);
  const found = search(choice, rooms);
  const hadRoom = isWhole(found);
  if (!first || (roomOnly && !hadRoom)) return undefined;
  // usher tries the values of one key one by one. Placeholders keep to one value of any other by their affinity.
  const taken = new Set(found.flatMap(({ key, values }) => (key === first.key ? values : [])));
  let remaining = 0;
  const colocations: Colocation[] = [];
  for (const colocation of found) {
    if (colocation.key !== first.key) {
      colocations.push(colocation);
      continue;
    }
    const line = untried(choice, colocation, rooms).filter((value) => value === null || !taken.has(value));
    const values: (string | null)[] = [];
    for (const roomy of colocation.values) {
      const value = roomy ?? (line[0] === null ? null : line.shift());
      if (value === undefined) return undefined;
      if (colocation.exclusive) taken.add(value);
      values.push(value);
    }
    remaining = values.includes(null) ? 0 : line.length;
    colocations.push({ ...colocation, values, ...(values.includes(null) && avoided(choice, first.key, rooms)) });
  }
  const { round, left, misled } = choice.past;
  return { round, left, misled, colocations, remaining, hadRoom };
}
