/** The room that one gang is given in a ledger: where its placeholders stay, and where the others are to go. */
import { grouped, isComing, type Account, type Groups, type Ledger } from './ledger.ts';
import { pack, shareIn, slotsIn, take } from './packing.ts';
import type { Contender, Fit, Member } from './pool.ts';

/** `held` is by a gang behind, and `busy` with a job that is Ready or running. */
export type Room = 'own' | 'free' | 'coming' | 'held' | 'busy';

export interface Seat {
  readonly account: Account;
  readonly room: Room;
}

/** Whether a gang's own placeholder still fits its node, beside those of the gangs ahead. */
export function mayStay({ claimant, left }: Account, { takes }: Fit): boolean {
  return claimant === undefined || shareIn(left, takes) > 1 - 1e-9;
}

export class Allotment {
  readonly seats = new Map<Member, Seat>();
  /** Members that have no seat, and for which an autoscaler has promised a node. */
  promised = 0;
  /** The scheduler's own packing left no way to complete, so every member is steered to its seat. */
  isRepacked = false;
  readonly #apartOn = new Set<Account>();

  constructor(
    private readonly ledger: Ledger,
    private readonly gang: Contender,
  ) {}

  /** Seats the bound members whose room no gang ahead needs. */
  keep(): void {
    for (const member of this.gang.members) {
      const account = this.ledger.accounts.get(member.node ?? '');
      if (account && mayStay(account, member.fit)) this.#seat(member, account, 'own');
    }
  }

  /** Seats all that can be. `promises` members may count on nodes that do not exist yet. */
  complete(groups: Groups, promises: number): void {
    const unspent = groups.map(([fit]) =>
      this.ledger.unspentFor(fit).filter(({ machine }) => !this.gang.shunned.has(machine.name)),
    );
    this.keep();
    for (const [index, [fit, members]] of groups.entries())
      this.#find(
        fit,
        members.filter((member) => !this.seats.has(member)),
        unspent[index] ?? [],
        promises,
      );
    if (groups.length === 1 || this.seats.size + this.promised === this.gang.members.length) return;

    const greedy = [...this.seats];
    for (const [member] of greedy) this.#unseat(member);
    this.isRepacked = this.#repack(groups, new Set(unspent.flat()));
    if (!this.isRepacked) for (const [member, { account, room }] of greedy) this.#seat(member, account, room);
  }

  #roomFor(fit: Fit, account: Account): Room | undefined {
    if ((fit.isApart && this.#apartOn.has(account)) || slotsIn(account.eventual, fit) === 0) return undefined;
    if (slotsIn(account.free, fit) > 0) return isComing(account.machine, fit) ? 'coming' : 'free';
    return slotsIn(account.left, fit) > 0 ? 'held' : 'busy';
  }

  #find(fit: Fit, members: readonly Member[], accounts: readonly Account[], promises: number): void {
    // A member keeps the node that it is pinned to, or it would be made again at each change.
    const staysPinned = (member: Member): boolean => {
      const account = member.node ? undefined : accounts.find(({ machine }) => machine.name === member.pinnedTo);
      const room = account && this.#roomFor(fit, account);
      return (room === 'free' || room === 'held') && account !== undefined && this.#seat(member, account, room);
    };
    // The last in this list is seated first, so a member that is bound is the last to be moved.
    const wanting = members
      .filter((member) => !member.pinnedTo || !staysPinned(member))
      .sort((a, b) => +!a.node - +!b.node);
    const fill = (room: Room, candidates: readonly Account[] = accounts): void => {
      for (const account of candidates) {
        if (wanting.length === 0) return;
        for (let next = wanting.at(-1); next && this.#roomFor(fit, account) === room; next = wanting.at(-1)) {
          this.#seat(next, account, room);
          wanting.pop();
        }
      }
    };
    // usher does not see every pod, so room that the scheduler has refused is probably not there.
    const isDoubted = wanting.some(({ isRefused }) => isRefused);
    fill('free', isDoubted ? accounts.filter(({ machine }) => machine.isFresh) : accounts);
    fill('coming');
    while (this.promised < promises && wanting.pop()) this.promised += 1;
    fill('held');
    fill('free');
    fill('held');
    if (wanting.length > 0)
      fill(
        'busy',
        accounts.toSorted((a, b) => shareIn(b.left, fit.takes) - shareIn(a.left, fit.takes)),
      );
  }

  /** Packs the gang as if none of it were bound. */
  #repack(groups: Groups, usable: ReadonlySet<Account>): boolean {
    const accounts = [...this.ledger.accounts.values()].filter((account) => usable.has(account));
    const fits = groups.flatMap(([fit, members]) => members.map(() => fit));
    const nodes = pack(
      fits,
      accounts.map(({ machine, eventual }) => [machine.name, eventual]),
    );
    if (!nodes) return false;
    this.promised = 0;
    const moves: [Member, Account][] = [];
    for (const [, members] of groups) {
      const targets = nodes.splice(0, members.length).flatMap((node) => this.ledger.accounts.get(node) ?? []);
      const claim = (node?: string): Account | undefined => {
        const index = targets.findIndex(({ machine }) => machine.name === node);
        return index < 0 ? undefined : targets.splice(index, 1)[0];
      };
      const placed = members.map((member) => [member, claim(member.node ?? member.pinnedTo)] as const);
      for (const [member, kept] of placed) {
        const account = kept ?? targets.pop();
        if (kept && member.node && mayStay(kept, member.fit)) this.#seat(member, kept, 'own');
        else if (account) moves.push([member, account]);
      }
    }
    for (const [member, account] of moves) this.#seat(member, account, this.#roomFor(member.fit, account) ?? 'busy');
    return true;
  }

  #seat(member: Member, account: Account, room: Room): true {
    this.seats.set(member, { account, room });
    this.#book(member.fit, account, room, 1);
    return true;
  }

  #unseat(member: Member): void {
    const seat = this.seats.get(member);
    if (seat && this.seats.delete(member)) this.#book(member.fit, seat.account, seat.room, -1);
  }

  #book({ takes, isApart }: Fit, account: Account, room: Room, count: 1 | -1): void {
    for (const space of [account.left, account.eventual]) take(space, takes, count);
    if (room !== 'own') take(account.free, takes, count);
    if (isApart) this.#apartOn[count === 1 ? 'add' : 'delete'](account);
  }
}

const known = new WeakMap<Contender, Groups>();

/** Remembered, since most gangs do not change from one competition to the next. */
export function groupsOf(gang: Contender): Groups {
  const groups = known.get(gang) ?? grouped(gang.members);
  known.set(gang, groups);
  return groups;
}
