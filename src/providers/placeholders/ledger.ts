/** The account of a pool's nodes, in which gangs are given room one after another. */
import { pack, slotsIn, spaceOf, take, bySize, type Space } from './packing.ts';
import type { Contender, Fit, Machine, Member, Pool } from './pool.ts';

export interface Account {
  readonly machine: Machine;
  /** What no pod takes now, and no gang ahead is about to. */
  readonly free: Space;
  /** The same, once the gangs behind have given way. */
  readonly left: Space;
  /** The same, once the jobs that are Ready or running have ended too. */
  readonly eventual: Space;
  /** The last job that was given room here, or that runs here. */
  user?: string;
  /** The last gang that was given room here which it does not have yet. */
  claimant?: string;
  /** When a gang with a placeholder here last became whole. The scheduler might preempt that one for a pin. */
  wholeAt?: number;
  /** A placeholder that is pinned here exists. */
  hasPin?: boolean;
  /** The gangs behind must get out of the way by themselves. */
  isCleared?: boolean;
}

/** A gang's members by their fit, the largest first. */
export type Groups = readonly (readonly [Fit, readonly Member[]])[];

export function grouped(members: readonly Member[]): Groups {
  const groups = new Map<Fit, Member[]>();
  for (const member of members) (groups.get(member.fit) ?? groups.set(member.fit, []).get(member.fit))?.push(member);
  return [...groups].sort(([a], [b]) => bySize(b.takes, a.takes));
}

export function isComing({ isOpen, awaited }: Machine, { takes }: Fit): boolean {
  return !isOpen || awaited.some((device) => takes[device]);
}

function memo<Key, Value>(known: Map<Key, Value>, key: Key, make: () => Value): Value {
  if (!known.has(key)) known.set(key, make());
  return known.get(key) as Value;
}

export class Ledger {
  /** The smallest node first, so that large ones stay whole. */
  readonly accounts = new Map<string, Account>();
  readonly #usable = new Map<Fit, Account[]>();
  readonly #unspent = new Map<Fit, Account[]>();
  readonly #slots = new Map<Fit, number>();
  readonly #slotsIfRefused = new Map<Fit, number>();
  /** What seemed free on each quiet node, before any gang was given room. */
  readonly #unused = new Map<Account, Space>();
  readonly #hasComing = new Map<Fit, boolean>();
  readonly #boots = new Map<Fit, { lastUpAt: number; firstSince: number }>();
  readonly #fitIds = new Map<Fit, number>();
  readonly #packings = new Map<string, boolean>();

  constructor({ machines, gangs }: Pool) {
    for (const machine of machines.toSorted(
      (a, b) => bySize(a.allocatable, b.allocatable) || (a.name < b.name ? -1 : 1),
    )) {
      const [left, eventual] = [spaceOf(machine.allocatable), spaceOf(machine.allocatable)];
      for (const { takes } of machine.running) take(left, takes);
      const user = machine.running.flatMap(({ job }) => job ?? []).sort()[0];
      this.accounts.set(machine.name, { machine, free: new Map(left), left, eventual, user });
    }
    for (const gang of gangs) for (const member of gang.members) if (member.node) this.#noteBound(gang, member);
    for (const account of this.accounts.values())
      if (account.machine.isQuiet) this.#unused.set(account, new Map(account.free));
  }

  usableBy(fit: Fit): Account[] {
    return memo(this.#usable, fit, () =>
      [...this.accounts.values()].filter(({ machine }) => fit.nodes.has(machine.name)),
    );
  }

  /** Those that the gangs ahead have not used up. Call it before a gang is given room, since it forgets the others. */
  unspentFor(fit: Fit): Account[] {
    const before = this.#unspent.get(fit) ?? this.usableBy(fit);
    if (before.length === 0) return before;
    const unspent = before.filter(({ eventual }) => slotsIn(eventual, fit) > 0);
    this.#unspent.set(fit, unspent);
    return unspent;
  }

  hasComing(fit: Fit): boolean {
    const helps = ({ machine }: Account): boolean =>
      isComing(machine, fit) && slotsIn(spaceOf(machine.allocatable), fit) > 0;
    return memo(this.#hasComing, fit, () => this.usableBy(fit).some(helps));
  }

  /** When the first node was made, or promised, that is newer than every one that has come up. Else Infinity. */
  bootingSince(fit: Fit, promisedAt = Infinity): number {
    const { lastUpAt, firstSince } = memo(this.#boots, fit, () => {
      const machines = this.usableBy(fit).map(({ machine }) => machine);
      const lastUpAt = machines.reduce(
        (last, each) => (isComing(each, fit) ? last : Math.max(last, each.createdAt)),
        0,
      );
      const later = machines.map(({ createdAt }) => createdAt).filter((createdAt) => createdAt > lastUpAt);
      return { lastUpAt, firstSince: Math.min(...later) };
    });
    return Math.min(firstSince, promisedAt > lastUpAt ? promisedAt : Infinity);
  }

  /** Whether the nodes would hold these pods, were they empty. */
  wouldFit(groups: Groups, shunned: ReadonlySet<string>): boolean {
    const spacesIn = (accounts: Iterable<Account>): (readonly [string, Space])[] =>
      [...accounts].flatMap(({ machine: { name, allocatable } }) =>
        shunned.has(name) ? [] : [[name, spaceOf(allocatable)] as const],
      );
    if (groups.some(([fit, members]) => this.#slotsFor(fit, members, shunned) < members.length)) return false;
    if (groups.length <= 1) return true;
    const asked = groups.map(([fit, members]) => [memo(this.#fitIds, fit, () => this.#fitIds.size), members.length]);
    const fits = (): Fit[] => groups.flatMap(([fit, members]) => members.map(() => fit));
    return memo(
      this.#packings,
      `${asked.join()}/${[...shunned].join()}`,
      () => pack(fits(), spacesIn(this.accounts.values())) !== undefined,
    );
  }

  /** How many such pods the empty nodes would hold, less the room that the scheduler has long refused to one of them. */
  #slotsFor(fit: Fit, members: readonly Member[], shunned: ReadonlySet<string>): number {
    const isRefused = members.some((member) => member.isRefused);
    const slotsOn = (account: Account): number => {
      const space = spaceOf(account.machine.allocatable);
      const unused = isRefused && !isComing(account.machine, fit) ? this.#unused.get(account) : undefined;
      if (unused) take(space, fit.takes, slotsIn(unused, { takes: fit.takes, isApart: false }));
      return shunned.has(account.machine.name) ? 0 : slotsIn(space, fit);
    };
    const count = (): number => this.usableBy(fit).reduce((sum, account) => sum + slotsOn(account), 0);
    return shunned.size > 0 ? count() : memo(isRefused ? this.#slotsIfRefused : this.#slots, fit, count);
  }

  #noteBound({ settledAt, rank }: Contender, { node = '', fit }: Member): void {
    const account = this.accounts.get(node);
    if (!account) return;
    take(account.free, fit.takes);
    if (settledAt === undefined) return;
    take(account.left, fit.takes);
    if (settledAt > -Infinity) account.wholeAt = Math.max(account.wholeAt ?? 0, settledAt);
    if (account.user === undefined || rank.workload < account.user) account.user = rank.workload;
  }
}
