/** What one worker has seen of one reservation's wait. Times are Kubernetes' own wherever it keeps one. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { nameOf } from '../../../machines/rules/steps.ts';
import { cut, domainsText, selectorText } from '../../../machines/rules/text.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { OrderView, View } from '../../../machines/rules/view.ts';
import type { StoredView } from '../../store/store.ts';
import { sharedShape } from '../../util/sharing.ts';
import { extendedResources, placedShare } from '../accelerators.ts';
import { domainOfOrder, nextDomainOf } from '../domains.ts';
import type { Change, Fields, Log } from './follower.ts';
import type { LeftDomain, OrderEntry, WaitRecord } from './records.ts';
import { Shares, iso } from './shares.ts';

type End = NonNullable<WaitRecord['end']>;

const MOST_DELAYS = 32;
/** A step with no timeout goes round its domains for ever. */
const MOST_LEFT_DOMAINS = 32;
const RESULTS = { Pending: 'NextStep', Ready: 'Ready', Retry: 'Retry', Rejected: 'Rejected' } as const;

/** The name of an order's step, also for an order of the first release, whose stamp has none. */
function stepNameOf({ terms, stamp }: OrderView, { catalog }: View): string {
  const step = catalog.checks.get(stamp.check)?.steps[stamp.step - 1];
  return terms.name ?? (step ? nameOf(step) : terms.className);
}

function arrivalOf({ awaited, check }: Verdict, now: number): number {
  return awaited?.arrivedAt ?? (check.state === 'Ready' ? check.since : now);
}

/** A move that was due, and did not happen since the machines came first, is taken back. */
function leftDomains(known: readonly LeftDomain[] = [], verdict: Verdict, now: number): LeftDomain[] | undefined {
  const { order, failure } = verdict;
  if (known.length === 0 && !failure) return undefined;
  const [domain = '', orderedAt] = [domainsText(order?.terms.domains), iso(order?.createdAt ?? now)];
  const own = known.find((each) => each.domain === domain && each.orderedAt === orderedAt);
  const left = known.filter((each) => each !== own);
  if (failure && nextDomainOf(verdict) !== undefined)
    left.push({ domain, orderedAt, endedAt: own?.endedAt ?? iso(now), reason: cut(failure.reason, 128) });
  return left.length > 0 ? left.slice(-MOST_LEFT_DOMAINS) : undefined;
}

export class WaitLog implements Log {
  readonly #reservedAt: number;
  readonly #workload: Pick<WaitRecord, 'evictions' | 'queue' | 'clusterQueue' | 'resources'>;
  #orders: readonly OrderEntry[] = [];
  readonly #placed = new Shares();
  #delays: WaitRecord['delays'];
  #arrivedAt?: number;
  #end?: End;

  constructor(view: StoredView, now: number) {
    const { evictions, queue, clusterQueue, conditions } = view.workload;
    this.#reservedAt = conditions.QuotaReserved?.since ?? now;
    this.#workload = sharedShape({ evictions, queue, clusterQueue, resources: extendedResources(view) });
  }

  get ended(): boolean {
    return this.#end !== undefined;
  }

  get fields(): Fields<WaitRecord> {
    return {
      type: 'wait',
      reservedAt: iso(this.#reservedAt),
      ...this.#workload,
      arrivedAt: this.#arrivedAt === undefined ? undefined : iso(this.#arrivedAt),
      end: this.#end,
      orders: [...this.#orders],
      placed: this.#placed.records,
      delays: this.#delays,
    };
  }

  noteDeleted(at: number): void {
    this.#finish('Deleted', at);
  }

  #finish(result: End['result'], at: number, reason: string = result): void {
    this.#end ??= { at: iso(Math.max(at, this.#reservedAt)), result, reason: cut(reason, 128) };
  }

  see(facts: Facts): Change {
    const { conditions, evictions } = facts.view.workload;
    const { QuotaReserved, Admitted, Evicted, Finished } = conditions;
    const same = facts.reserved && evictions === this.#workload.evictions && QuotaReserved?.since === this.#reservedAt;
    const change = same && facts.verdicts.length > 0 ? this.#follow(facts) : undefined;
    if (same && facts.admitted) this.#finish('Admitted', Admitted?.since ?? facts.now);
    else if (facts.finished && Finished?.status) this.#finish('Finished', Finished.since);
    else if (facts.finished) this.#finish('Deleted', facts.now);
    else if (facts.evicted && Evicted && !facts.active) this.#finish('Deactivated', Evicted.since);
    else if (facts.evicted && Evicted) this.#finish('Evicted', Evicted.since, Evicted.reason);
    else if (!same) this.#finish(facts.active ? 'Evicted' : 'Deactivated', facts.now);
    return change;
  }

  #follow(facts: Facts): Change {
    const { verdicts, now, admitted } = facts;
    const [orders, arrivedAt] = [this.#orders, this.#arrivedAt];
    for (const verdict of verdicts) this.#noteOrder(verdict, facts);
    const arrived = verdicts.every(({ state }) => state === 'Ready');
    const arrival = Math.max(this.#reservedAt, ...verdicts.map((verdict) => arrivalOf(verdict, now)));
    // At admission the job's pods take the machines from the order, and that is no loss.
    if (arrived) this.#arrivedAt ??= arrival;
    else if (!admitted) this.#arrivedAt = undefined;
    const sampled = this.#placed.add(this.#arrivedAt ?? now, this.#arrivedAt === undefined ? placedShare(facts) : 1);
    if (this.#noteDelay(facts) || this.#orders !== orders || this.#arrivedAt !== arrivedAt) return 'major';
    return sampled ? 'minor' : undefined;
  }

  #noteDelay({ verdicts, now }: Facts): boolean {
    const blocked = verdicts.some(({ obstructed }) => obstructed) ? 'Blocked' : undefined;
    const cause = blocked ?? (verdicts.some(({ lacksTurn }) => lacksTurn) ? 'InLine' : undefined);
    const { length = 0 } = this.#delays ?? {};
    if (cause === this.#delays?.at(-1)?.cause || length >= MOST_DELAYS) return false;
    const isFirstNews = length === 0 && this.#orders.length === 0;
    this.#delays = [...(this.#delays ?? []), { at: iso(isFirstNews ? this.#reservedAt : now), cause }];
    return true;
  }

  #noteOrder(verdict: Verdict, { view, now }: Facts): void {
    const { order, awaited, check } = verdict;
    if (!order) return;
    const state = verdict.transfer ? 'Pending' : verdict.state;
    // A step that leaves a domain goes on.
    const isMoving = nextDomainOf(verdict) !== undefined;
    const failure = isMoving ? undefined : verdict.failure;
    const isSame = (entry: OrderEntry): boolean => entry.check === check.name && entry.step === order.stamp.step;
    const known = this.#orders.find(isSame);
    // Once the check is written the verdict no longer holds the failure, and a Ready order's machines pass to the job.
    if (known?.result === state && !failure) return;
    const arrival = state === 'Ready' && {
      reason: verdict.outcome?.reason ?? verdict.awaited?.answer.reason ?? '',
      since: arrivalOf(verdict, now),
    };
    const ending = failure ?? arrival;
    const left = leftDomains(known?.leftDomains, verdict, now);
    const entry: OrderEntry = {
      check: check.name,
      plan: view.catalog.checks.get(check.name)?.plan,
      step: order.stamp.step,
      stepName: stepNameOf(order, view),
      pool: selectorText(order.terms.shaping?.nodeSelector) || undefined,
      price: view.catalog.checks.get(check.name)?.steps[order.stamp.step - 1]?.price,
      domain: isMoving ? undefined : domainOfOrder(order, awaited),
      leftDomains: left,
      orderedAt: (left && known?.orderedAt) ?? iso(order.createdAt),
      ...(ending && {
        endedAt: ending.since === undefined ? (known?.endedAt ?? iso(now)) : iso(ending.since),
        result: RESULTS[state],
        reason: cut(ending.reason, 128),
      }),
    };
    if (!known) this.#orders = this.#orders.concat(entry);
    else if (JSON.stringify(entry) !== JSON.stringify(known))
      this.#orders = this.#orders.map((each) => (each === known ? entry : each));
  }
}
