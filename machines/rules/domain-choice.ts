/** The choice of a step's domains: first where free nodes have room, then each of the others. */
import { listedValues } from './colocations.ts';
import { coolDownOf, isShortOfNodes } from './cool-downs.ts';
import { byValue, isWhole, roomsFor, search, takeRoom, type Choice } from './rooms.ts';
import { hasStepAfter } from './skips.ts';
import { domainName } from './text.ts';
import type { Colocation, DomainTry, Room } from './view.ts';

/** A cluster may show hundreds of racks, and each try takes a share of the step's time. */
const MOST_SHOWN = 4;
/** No autoscaler can make a second node of one name. */
const HOSTNAME = 'kubernetes.io/hostname';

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
    const isShort = (value: string): boolean => isShortOfNodes(scope, step, domainName(key, value));
    const warm = listed.filter((value) => !isCooling(value)).sort((a, b) => +isShort(a) - +isShort(b));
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
