/**
 * Keeps gangs from standing in each other's way. A claim sets nodes aside for one job, for some seconds: other gangs
 * that could use those nodes withdraw their unbound placeholders, and some give up bound ones.
 * Every worker works the claims out from the same watches, and acts on them for its own gangs.
 */
import { isSinceLastEviction } from '../../../machines/rules/scope.ts';
import { isTrue, type Amounts, type WorkloadView } from '../../../machines/rules/view.ts';
import { matchesNode, type NodeTraits } from '../../kueue/pods/fit.ts';
import type { Gang, Placeholder, Shape } from './gang.ts';
import type { Nodes } from './nodes.ts';

interface Claim {
  /** `completes`: a gang that is ahead gets its last nodes. `handsOver`: a job that cannot preempt takes its own. */
  readonly purpose: 'completes' | 'handsOver';
  readonly gang: Gang;
  readonly nodes: ReadonlySet<string>;
  /** The uids of the bound placeholders that give way. */
  readonly givers: ReadonlySet<string>;
  /** On the monotonic clock. Before it, a giver is only kept from turning Ready. */
  readonly from: number;
  readonly until: number;
}

/** What the claims mean for one gang. */
export interface Standing {
  /** It makes no placeholder, and withdraws those that are unbound. */
  readonly withheld: boolean;
  /** Its bound placeholders that do not count, and those of them that are to go now. */
  readonly doubtful: ReadonlySet<string>;
  readonly giving: ReadonlySet<string>;
  /** For a job whose pods cannot preempt: its placeholders may go now, since no rival's would take their nodes. */
  readonly clear: boolean;
  /**
   * A job that has just started may have preempted one of this gang's placeholders and left one of its own, which goes
   * in a moment. To make the lost one again before that would order a node too many.
   */
  readonly awaitsLeftover: boolean;
}

/** Nodes that boot together are seldom Ready in the same instant. */
const SETTLE_MS = 1_000;
/** How long to wait for another worker to withdraw its gang's placeholders. */
export const WITHDRAW_MS = 3_000;
/** Longer than the scheduler's longest backoff. */
const CLAIM_MS = 15_000;
/** A gang that could not use the nodes that it was given waits this long before it is given more. */
const REST_MS = 120_000;

/** Whether the gang must make no placeholder for now. */
export function holdsBack({ withheld, awaitsLeftover }: Standing): boolean {
  return withheld || awaitsLeftover;
}

export function handOverGraceMs(gang: Gang): number {
  return 10_000 + 100 * gang.size;
}

function takeFrom(room: Map<string, number>, requests: Amounts): boolean {
  const amounts = Object.entries(requests);
  if (amounts.some(([name, amount]) => (room.get(name) ?? 0) < amount)) return false;
  for (const [name, amount] of amounts) room.set(name, (room.get(name) ?? 0) - amount);
  return true;
}

/** Sets a joining node aside for each of the gang's unbound placeholders. False, and none is taken, if there are too few. */
function takeJoining(gang: Gang, joining: Set<NodeTraits>): boolean {
  const taken = new Set<NodeTraits>();
  for (const { node, shape } of gang.live()) {
    if (node) continue;
    const found = [...joining].find((each) => !taken.has(each) && matchesNode(shape.spec, each));
    if (!found) return false;
    taken.add(found);
  }
  for (const node of taken) joining.delete(node);
  return true;
}

export class Claims {
  #claims: Claim[] = [];
  #contenders: Gang[] = [];
  #awaitsNodes = false;
  /** The gangs whose jobs have started, each with the time at which that was seen. */
  #started = new Map<Gang, number>();
  readonly #restsUntil = new WeakMap<Gang, number>();
  readonly #handedOver = new WeakSet<Gang>();

  constructor(
    private readonly nodes: Nodes,
    private readonly workloads: ReadonlyMap<string, WorkloadView>,
  ) {}

  /** Whether time alone can change them. */
  get active(): boolean {
    return this.#claims.length > 0 || this.#awaitsNodes;
  }

  revise(gangs: readonly Gang[], now: number): void {
    const rankOf = (gang: Gang): [number, number] => {
      const workload = this.#workloadOf(gang);
      return [-(workload?.priority ?? 0), workload?.conditions.QuotaReserved?.since ?? 0];
    };
    this.#contenders = gangs
      .filter((gang) => this.#isContending(gang))
      .map((gang) => ({ gang, rank: rankOf(gang) }))
      .sort(
        (a, b) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1] || (a.gang.workloadKey < b.gang.workloadKey ? -1 : 1),
      )
      .map(({ gang }) => gang);
    const settling = this.#claims.filter(({ from }) => from > now);
    this.#claims = this.#claims.filter((claim) => claim.from <= now && this.#stillStands(claim, now));
    for (const gang of gangs) this.#claimHandOver(gang, now);
    this.#noteStarts(gangs, now);
    const joining = new Set(this.#contenders.length > 1 ? this.nodes.joining(now) : []);
    this.#awaitsNodes = joining.size > 0;
    for (const [index, gang] of this.#contenders.entries()) {
      // Nobody need give way to a gang whose nodes are about to open.
      if (takeJoining(gang, joining) || (this.#restsUntil.get(gang) ?? 0) > now) continue;
      const from = settling.find((claim) => claim.gang === gang)?.from ?? now + SETTLE_MS;
      const found = this.#completion(gang, index);
      if (found) this.#claims.push({ purpose: 'completes', gang, ...found, from, until: from + CLAIM_MS });
    }
  }

  standingOf(gang: Gang, now: number): Standing {
    const [doubtful, giving] = [new Set<string>(), new Set<string>()];
    let [withheld, clear] = [false, false];
    for (const claim of this.#claims) {
      if (claim.gang === gang) clear = claim.purpose === 'handsOver' && this.#haveWithdrawn(claim, now);
      if (!this.#isRival(gang, claim)) continue;
      withheld ||= claim.from <= now;
      const mayGive = claim.from <= now && (claim.purpose === 'handsOver' || this.#haveWithdrawn(claim, now));
      for (const { uid, node, boundSeen = 0 } of gang.live()) {
        const slippedIn = claim.purpose === 'handsOver' && claim.nodes.has(node ?? '') && boundSeen >= claim.from;
        if (!slippedIn && !claim.givers.has(uid)) continue;
        doubtful.add(uid);
        if (mayGive) giving.add(uid);
      }
    }
    return { withheld, doubtful, giving, clear, awaitsLeftover: this.#awaitsLeftover(gang, now) };
  }

  #noteStarts(gangs: readonly Gang[], now: number): void {
    const hasStarted = (gang: Gang): boolean => {
      const workload = this.#workloadOf(gang);
      return workload !== undefined && isTrue(workload, 'Admitted');
    };
    this.#started = new Map(gangs.filter(hasStarted).map((gang) => [gang, this.#started.get(gang) ?? now]));
  }

  #awaitsLeftover(gang: Gang, now: number): boolean {
    const { lostSeen } = gang;
    if (lostSeen === undefined || gang.pods.size >= gang.size || this.#started.has(gang)) return false;
    const couldUse = ({ node }: Placeholder): boolean =>
      [...gang.shapes].some((shape) => this.nodes.allows(node, shape));
    return [...this.#started].some(
      ([other, seen]) => seen <= lostSeen && now < seen + handOverGraceMs(other) && other.live().some(couldUse),
    );
  }

  #workloadOf(gang: Gang): WorkloadView | undefined {
    const workload = this.workloads.get(gang.workloadKey);
    const isLive = workload && isTrue(workload, 'QuotaReserved') && !isTrue(workload, 'Finished');
    return isLive && isSinceLastEviction(gang, workload) ? workload : undefined;
  }

  #isContending(gang: Gang): boolean {
    const workload = this.#workloadOf(gang);
    if (!workload || isTrue(workload, 'Admitted')) return false;
    return workload.checks.some(({ name, state }) => name === gang.stamp.check && state === 'Pending');
  }

  #isRival(gang: Gang, claim: Claim): boolean {
    if (gang === claim.gang || !this.#isContending(gang)) return false;
    const couldUse = (shape: Shape): boolean => [...claim.nodes].some((node) => this.nodes.allows(node, shape));
    return [...gang.shapes].some(couldUse);
  }

  #haveWithdrawn(claim: Claim, now: number): boolean {
    const hasUnbound = (gang: Gang): boolean => gang.live().some(({ node }) => !node) && this.#isRival(gang, claim);
    return now >= claim.from + WITHDRAW_MS || !this.#contenders.some(hasUnbound);
  }

  #stillStands({ purpose, gang, until }: Claim, now: number): boolean {
    const workload = this.#workloadOf(gang);
    if (purpose === 'handsOver') return now < until && workload !== undefined && !isTrue(workload, 'PodsReady');
    if (!this.#contenders.includes(gang) || gang.live().every(({ node }) => node)) return false;
    if (now >= until) this.#restsUntil.set(gang, now + REST_MS);
    return now < until;
  }

  #claimHandOver(gang: Gang, now: number): void {
    if (gang.particulars.preempts || this.#handedOver.has(gang)) return;
    const workload = this.#workloadOf(gang);
    if (!workload || !isTrue(workload, 'Admitted')) return;
    this.#handedOver.add(gang);
    const nodes = new Set(gang.live().flatMap(({ node }) => node ?? []));
    this.#claims.push({
      purpose: 'handsOver',
      gang,
      nodes,
      givers: new Set(),
      from: now,
      until: now + handOverGraceMs(gang),
    });
  }

  /** The placeholders of gangs behind this one that make room for all that it lacks, if there are enough. */
  #completion(gang: Gang, index: number): Pick<Claim, 'nodes' | 'givers'> | undefined {
    const own = gang.live();
    let lacking = own.filter(({ node }) => !node);
    const isStuck = own.length === gang.size && lacking.every(({ unscheduled }) => unscheduled && !unscheduled.gated);
    if (!isStuck || lacking.length === 0) return undefined;
    if (this.#claims.some((claim) => claim.gang === gang || this.#isRival(gang, claim))) return undefined;

    // From the back of the line, so that the last gang gives way first.
    const byNode = new Map<string, Placeholder[]>();
    for (const behind of this.#contenders.slice(index + 1).reverse())
      for (const pod of behind.live()) if (pod.node) byNode.set(pod.node, [...(byNode.get(pod.node) ?? []), pod]);
    const keepsApart = lacking.some(
      ({ shape: { spec } }) => spec.affinity?.podAntiAffinity ?? spec.topologySpreadConstraints,
    );
    const [nodes, givers] = [new Set<string>(), new Set<string>()];
    for (const [node, pods] of byNode) {
      if (keepsApart && own.some((pod) => pod.node === node)) continue;
      const room = new Map<string, number>();
      for (const [name, amount] of pods.flatMap(({ shape }) => Object.entries(shape.requests)))
        room.set(name, (room.get(name) ?? 0) + amount);
      lacking = lacking.filter(({ shape }) => {
        const fits =
          !(keepsApart && nodes.has(node)) && this.nodes.allows(node, shape) && takeFrom(room, shape.requests);
        if (fits) nodes.add(node);
        return !fits;
      });
      if (nodes.has(node)) for (const { uid } of pods) givers.add(uid);
      if (lacking.length === 0) return { nodes, givers };
    }
    return undefined;
  }
}
