/** Hands out a plan's turns. They are stored in its status, which tenants cannot write, by compare-and-swap. */
import { timestamp } from '../../../machines/rules/text.ts';
import type { OrderView } from '../../../machines/rules/view.ts';
import type { KubeClient } from '../../kube/client.ts';
import { WORKLOADS, refOf } from '../../kube/resources.ts';
import type { Turn, Workload } from '../../kueue/objects.ts';
import type { LiveReads } from '../live.ts';
import type { Store } from '../store.ts';
import { idOf, inTurn, isUnanswered, type Applicant, type Line } from './line.ts';

/** A job whose order is refused may try for this long while others wait, and then waits this long itself. */
const REFUSED_TURN_MS = 3_000;
const REFUSED_REST_MS = 30_000;
/** A revoked turn counts for this long, in case its order was already on its way. */
const REVOKED_MS = 3_000;

export interface NextTurns {
  readonly turns: Turn[];
  /** Time alone may change them. */
  readonly unsettled: boolean;
}

export class Turns {
  readonly #restsUntil = new Map<string, number>();

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly live: LiveReads,
  ) {}

  async next(held: readonly Turn[], line: Line, most: number): Promise<NextTurns> {
    const now = this.client.now();
    for (const [id, until] of this.#restsUntil) if (until <= now) this.#restsUntil.delete(id);
    const mayHave = (applicant: Applicant): boolean => !applicant.refused || !this.#restsUntil.has(idOf(applicant));
    const othersWait = line.waiting.some((applicant) => !applicant.refused);
    let unsettled = this.#restsUntil.size > 0;
    const holderOf = (turn: Turn): Applicant | undefined => {
      const found = line.byId.get(idOf(turn));
      return found?.uid === turn.uid && (found.open || found.evictions === turn.evictions) ? found : undefined;
    };
    const kept = held.map(async (turn): Promise<Turn[]> => {
      const applicant = holderOf(turn);
      if (applicant && !applicant.refused) return [{ ...turn, revokedAt: undefined }];
      if (applicant && turn.revokedAt === undefined) {
        unsettled ||= othersWait;
        const isUp = othersWait && now >= Date.parse(turn.since) + REFUSED_TURN_MS;
        return [isUp ? { ...turn, revokedAt: timestamp(now) } : turn];
      }
      const isEarly = applicant && now < Date.parse(turn.revokedAt ?? '') + REVOKED_MS;
      // A watch that was behind can catch up during the live reads, and show the holder only then.
      if (isEarly || !(await this.#isOver(turn)) || (!applicant && holderOf(turn))) {
        unsettled = true;
        return [turn];
      }
      if (applicant) this.#restsUntil.set(idOf(turn), now + REFUSED_REST_MS);
      return [];
    });
    const turns = (await Promise.all(kept)).flat();

    const holders = new Set(turns.map(idOf));
    const grant = ({ workload, uid, check, evictions }: Applicant): void => {
      holders.add(idOf({ workload, check }));
      turns.push({ workload, uid, check, evictions, since: timestamp(this.client.now()) });
    };
    // Orders that were open before the cap are not taken away. They count against it, and get turns first.
    const turnless = (): Applicant[] => [...line.open].filter((applicant) => !holders.has(idOf(applicant)));
    if (turns.length < most)
      turnless()
        .filter(({ needsTurn, inLine }) => needsTurn && !inLine)
        .sort(inTurn)
        .slice(0, most - turns.length)
        .forEach(grant);
    const room = turns.length < most ? most - turnless().length : 0;
    for (const applicant of line.waiting) {
      if (turns.length >= room) break;
      if (!holders.has(idOf(applicant)) && mayHave(applicant)) grant(applicant);
    }
    return { turns, unsettled };
  }

  /** Another worker may have granted the turn on a newer view than ours, so a turn ends only on live reads. */
  async #isOver(turn: Turn): Promise<boolean> {
    const ref = refOf(turn.workload);
    const object = await this.client.get<Workload>(WORKLOADS, ref);
    const workload = object?.metadata.uid === turn.uid ? this.store.viewOfWorkload(object) : undefined;
    if (workload?.evictions === turn.evictions) {
      if (workload.checks.some(({ name, state }) => name === turn.check && state === 'Ready')) return true;
      if (workload.resourceVersion !== this.store.workloads.get(turn.workload)?.resourceVersion) return false;
    }
    const orders = await this.live.orders(ref);
    // An order that was answered too late to be Ready counts until it is swept.
    const isAbandoned = ({ stamp }: OrderView): boolean =>
      stamp.evictions === turn.evictions && workload?.evictions !== turn.evictions;
    return !orders
      .filter(({ stamp }) => stamp.workloadUid === turn.uid && stamp.check === turn.check)
      .some((order) => isUnanswered(order) || isAbandoned(order));
  }
}
