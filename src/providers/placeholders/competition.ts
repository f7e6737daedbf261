/**
 * Decides which gang gets which node of a pool. The gangs that can complete are given room in the order of their rank,
 * and the others keep what is left. It is a pure function, so every worker works out the same and acts for its own gangs.
 */
import { byRank } from '../../../machines/rules/plans/ranking.ts';
import { Allotment, groupsOf } from './allotment.ts';
import { Ledger, grouped, type Account } from './ledger.ts';
import { slotsIn, spaceOf } from './packing.ts';
import { NO_NAMES, NO_PINS, type Contender, type Fit, type Member, type Pool, type Standing } from './pool.ts';

/** A gang that has become whole mostly starts within this time, and then no pin can preempt its placeholders. */
const STARTS_WITHIN_MS = 15_000;

/** How many promised nodes have yet to appear. One that has come since may have been the promised one. */
function promisesOf(gang: Contender, ledger: Ledger): number {
  const fit = gang.promise && gang.members.find(({ node }) => !node)?.fit;
  if (!gang.promise || !fit) return 0;
  const { count, since } = gang.promise;
  const own = new Set(gang.members.map(({ node }) => node));
  const come = ledger.usableBy(fit).filter(({ machine }) => machine.createdAt >= since && !own.has(machine.name));
  return Math.max(0, count - come.reduce((sum, { machine }) => sum + slotsIn(spaceOf(machine.allocatable), fit), 0));
}

function canComplete(gang: Contender, ledger: Ledger, promises: number): boolean {
  if (gang.members.every(({ node }) => node) || ledger.wouldFit(groupsOf(gang), gang.shunned)) return true;
  if (promises === 0) return false;
  const awaiting = new Set(gang.members.filter(({ node }) => !node).slice(0, promises));
  return ledger.wouldFit(grouped(gang.members.filter((member) => !awaiting.has(member))), gang.shunned);
}

class Competition {
  readonly ledger: Ledger;
  /** The jobs whose pods are taking over nodes without preempting. */
  readonly #vacating: readonly Contender[];
  /** The nodes that are being cleared for a gang, each with that gang's job. */
  readonly #cleared = new Map<string, string>();
  /** By fit, the last job so far that still lacks room. */
  readonly #lastInLine = new Map<Fit, string>();
  /** Several gangs wait for room. The scheduler would give their placeholders any that comes free, before a new one. */
  readonly #isCrowded: boolean;

  constructor(private readonly pool: Pool) {
    this.ledger = new Ledger(pool);
    this.#isCrowded = pool.gangs.filter(({ members }) => members.some(({ isRefused }) => isRefused)).length > 1;
    this.#vacating = pool.gangs
      .filter(({ vacatesSince }) => vacatesSince !== undefined)
      .sort((a, b) => byRank(a.rank, b.rank));
    for (const gang of this.#vacating)
      for (const [fit] of groupsOf(gang)) for (const node of fit.nodes) this.#cleared.set(node, gang.rank.workload);
  }

  /** Call it for one gang after another. With `promises` undefined the gang cannot complete, and is given no more room. */
  standingOf(gang: Contender, promises: number | undefined): Standing {
    const groups = groupsOf(gang);
    const withheldFor = this.#withheldFor(gang);
    const allotment = new Allotment(this.ledger, gang);
    if (promises === undefined) allotment.keep();
    else allotment.complete(groups, promises);

    const unseated = gang.members.filter((member) => allotment.seats.get(member)?.room !== 'own');
    const overtaken = this.#overtaken(gang);
    const yielding = [...new Set([...unseated.filter(({ node }) => node), ...overtaken])];
    const isComing = [...allotment.seats.values()].some(({ room }) => room === 'coming');
    const waitsFor = withheldFor ?? this.#rivalOf(gang, allotment, unseated, promises !== undefined);
    const { pins, lapsesAt } = this.#settle(gang, allotment, withheldFor !== undefined);
    if (promises !== undefined) for (const { fit } of unseated) this.#lastInLine.set(fit, gang.rank.workload);

    const mustLeave = (member: Member): boolean => {
      const { isCleared, hasPin } = this.ledger.accounts.get(member.node ?? '') ?? {};
      return overtaken.includes(member) || isCleared === true || (hasPin === true && member.pinnedTo !== undefined);
    };
    const namesOf = (members: Member[]): ReadonlySet<string> =>
      members.length > 0 ? new Set(members.map(({ name }) => name)) : NO_NAMES;
    const isOnItsWay = promises === undefined && unseated.some(({ fit }) => this.ledger.hasComing(fit));
    const awaitsNodes = isComing || allotment.promised > 0 || isOnItsWay;
    const awaited = awaitsNodes ? [...new Set(unseated.map(({ fit }) => fit))] : [];
    const bootingSince = Math.max(...awaited.map((fit) => this.ledger.bootingSince(fit, gang.promise?.since)));
    return {
      canComplete: promises !== undefined,
      awaitsNodes,
      bootingSince: Number.isFinite(bootingSince) ? bootingSince : undefined,
      pins,
      yields: namesOf(yielding),
      leaves: namesOf(yielding.filter(mustLeave)),
      isWithheld: withheldFor !== undefined,
      waitsFor,
      lapsesAt,
    };
  }

  #withheldFor(gang: Contender): string | undefined {
    for (const [node, job] of this.#cleared) if (groupsOf(gang).some(([fit]) => fit.nodes.has(node))) return job;
    return undefined;
  }

  /** Its members that were bound to room which a starting job had just vacated. */
  #overtaken({ members }: Contender): Member[] {
    const cameTooSoon = ({ node, boundAt = 0 }: Member): boolean =>
      node !== undefined &&
      this.#vacating.some(
        (other) => boundAt >= (other.vacatesSince ?? 0) && groupsOf(other).some(([fit]) => fit.nodes.has(node)),
      );
    return this.#vacating.length > 0 ? members.filter(cameTooSoon) : [];
  }

  /** Naming the job just ahead, and not the first in line, keeps most messages as they are when the line moves. */
  #rivalOf(
    gang: Contender,
    { seats, promised }: Allotment,
    unseated: readonly Member[],
    isAble: boolean,
  ): string | undefined {
    const isOther = (job: string | undefined): boolean => job !== undefined && job !== gang.rank.workload;
    const accountOf = ({ node = '' }: Member): Account | undefined => this.ledger.accounts.get(node);
    const claimant = unseated.map((member) => accountOf(member)?.claimant).find(isOther);
    if (claimant !== undefined || !isAble) return claimant;
    const lacking = unseated.filter((member) => !seats.has(member));
    const fit = lacking.length > promised ? lacking[0]?.fit : undefined;
    if (fit) return this.#lastInLine.get(fit) ?? this.ledger.usableBy(fit).find(({ user }) => isOther(user))?.user;
    return [...seats.values()].find(({ room, account }) => room === 'busy' && isOther(account.user))?.account.user;
  }

  /** Enters the gang's seats in the ledger, and says how it gets those that it does not have. */
  #settle(gang: Contender, allotment: Allotment, isWithheld: boolean): Pick<Standing, 'pins' | 'lapsesAt'> {
    const { seats, isRepacked } = allotment;
    if (seats.size === 0) return { pins: NO_PINS };
    const pins = new Map<string, string>();
    let lapsesAt: number | undefined;
    const isWhole = seats.size === gang.members.length && [...seats.values()].every(({ room }) => room === 'own');
    const wholeAt = isWhole ? Math.max(...gang.members.map(({ boundAt = 0 }) => boundAt)) : undefined;
    // Left to itself, the scheduler would again put a small pod where a large one must go.
    const isSteered =
      isRepacked ||
      (groupsOf(gang).length > 1 && gang.members.some(({ isRefused, pinnedTo }) => isRefused || pinnedTo));
    // One that must let a gang ahead run first still has its room kept, and disturbs nobody for it yet.
    const isNext = seats.size + allotment.promised === gang.members.length;
    for (const [member, { account, room }] of seats) {
      const { name: node } = account.machine;
      account.user = gang.rank.workload;
      if (wholeAt !== undefined) account.wholeAt = Math.max(account.wholeAt ?? 0, wholeAt);
      if (room === 'own') continue;
      account.claimant = gang.rank.workload;
      if (isWithheld || !isNext) continue;

      // A pinned placeholder asks no autoscaler, so a gang that was turned away does not try one node after another.
      const isWorthAPin = (isSteered || this.#isCrowded) && (account.machine.isFresh || gang.shunned.size === 0);
      const mustMove = member.node !== undefined || member.pinnedTo === node || (isWorthAPin && !member.exists);
      const canPreempt = gang.canPreempt && account.wholeAt === undefined;
      const startsBy = (account.wholeAt ?? 0) + STARTS_WITHIN_MS;
      if (room === 'free' ? mustMove : room === 'held' && canPreempt) {
        pins.set(member.name, node);
        account.hasPin ||= member.exists && member.pinnedTo === node;
      } else if (room === 'held' && this.pool.now < startsBy) lapsesAt = Math.min(lapsesAt ?? Infinity, startsBy);
      else if (room === 'held') {
        account.isCleared = true;
        this.#cleared.set(node, gang.rank.workload);
        if (member.node) pins.set(member.name, node);
      }
    }
    return { pins: pins.size > 0 ? pins : NO_PINS, lapsesAt };
  }
}

/** By gang, for those that are not yet Ready. */
export function compete(pool: Pool): Map<string, Standing> {
  const competition = new Competition(pool);
  const waiting = pool.gangs.filter(({ settledAt }) => settledAt === undefined).sort((a, b) => byRank(a.rank, b.rank));
  const standings = new Map<string, Standing>();
  const lenders: Contender[] = [];
  for (const gang of waiting) {
    const promises = promisesOf(gang, competition.ledger);
    if (canComplete(gang, competition.ledger, promises)) standings.set(gang.id, competition.standingOf(gang, promises));
    else lenders.push(gang);
  }
  for (const gang of lenders) standings.set(gang.id, competition.standingOf(gang, undefined));
  return standings;
}
