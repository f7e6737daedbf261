/** Keeps every gang's order current. A change has only the pools that it touches worked out again. */
import { byRank, type Rank } from '../../../machines/rules/plans/ranking.ts';
import { WorkQueue } from '../../util/work-queue.ts';
import type { StoredOrder, Surroundings } from '../provider.ts';
import { Alarm } from './alarm.ts';
import { AutoscalerEvents } from './autoscaler-events.ts';
import { gangFactsOf, type GangFacts } from './facts.ts';
import type { Gang } from './gang.ts';
import { Gangs } from './gangs.ts';
import { JobPods } from './job-pods.ts';
import { statusOf } from './job-progress.ts';
import { Nodes } from './nodes.ts';
import { recordedNodes } from './occupancy.ts';
import { Orders } from './orders.ts';
import { Pools, type Selection } from './pools.ts';
import { ALONE, isSameProspect, prospectsOf } from './prospects.ts';
import type { PlaceholderSettings } from './settings.ts';
import type { Prospect } from './work.ts';

/** Pods change in bursts, which are read as one. */
const GATHER_MS = 15;
/** A large pool is worked out less often, so that it takes at most this share of the worker's time. */
const MOST_OF_THE_TIME = 0.2;
/** A gang is remembered for this long with no object, since its only placeholder may be on its way back. */
const EMPTY_MS = 5_000;
const NO_ORDERS: readonly StoredOrder[] = [];

export class Census {
  readonly nodes: Nodes;
  readonly gangs: Gangs;
  readonly jobPods: JobPods;
  readonly pools: Pools;
  readonly orders: Orders;
  readonly events = new AutoscalerEvents();
  /** Each with the time at which it lapses. */
  readonly #facts = new WeakMap<Gang, { readonly facts: GangFacts; readonly lapsesAt: number }>();
  readonly #alarms = new WorkQueue((gang: Gang) => this.notice(gang));
  readonly #changedGangs = new Set<Gang>();
  readonly #changedSelections = new Set<Selection>();
  #timer?: NodeJS.Timeout;
  #gatherMs = GATHER_MS;

  constructor(
    private readonly around: Surroundings,
    settings: PlaceholderSettings,
  ) {
    this.nodes = new Nodes(around.now, (name, itself) => this.#noticeNode(name, itself));
    this.pools = new Pools(this.nodes);
    this.orders = new Orders(around, this.nodes, settings);
    this.gangs = new Gangs(around, this.nodes, {
      changed: (gang) => this.notice(gang),
      removed: (gang) => this.#drop(gang),
    });
    this.jobPods = new JobPods(this.nodes, (key) => {
      this.gangs.of(key).forEach((gang) => this.notice(gang));
      if (key) around.changed(key);
    });
  }

  ordersOf(workloadKey: string): readonly StoredOrder[] {
    if (this.gangs.of(workloadKey).length === 0) return NO_ORDERS;
    for (const gang of this.gangs.of(workloadKey)) if (!this.orders.shown.has(gang)) this.#show(gang);
    return this.gangs.of(workloadKey).flatMap((gang) => this.orders.of(gang)?.order ?? []);
  }

  notice(gang: Gang | undefined): void {
    if (!gang || this.gangs.byId.get(gang.id) !== gang) return;
    this.#changedGangs.add(gang);
    this.#schedule();
  }

  /** A job that waits acts on its order at once, so it must not see one that was worked out while it did not wait. */
  noticeWorkload(key: string): void {
    const workload = this.around.workloads.get(key);
    this.jobPods.noticeWorkload(key, workload);
    for (const gang of this.gangs.of(key)) {
      const wasWaiting = this.#facts.get(gang)?.facts.job.status === 'waiting';
      if (!wasWaiting && statusOf(gang, workload) === 'waiting') this.orders.shown.delete(gang);
      this.notice(gang);
    }
  }

  /** For a gang that has no placeholder yet: whether room is being cleared in its pool, which it might take. */
  mustAskFirst(gang: Gang): boolean {
    this.pools.enrol(gang, gang.shapes);
    const isClearing = (other: Gang): boolean =>
      this.#facts.get(other)?.facts.contender.vacatesSince !== undefined ||
      this.orders.of(other)?.prospect.standing.isWithheld === true;
    const must = this.pools.ofGang(gang).some((selection) => [...this.pools.around(selection).gangs].some(isClearing));
    this.pools.enrol(gang, []);
    return must;
  }

  /** Whether that order is the job's own, or would give its nodes up to a job of this rank. */
  makesWayFor(order: string, rank: Rank): boolean {
    const gang = this.gangs.byId.get(order);
    const facts = gang && this.#facts.get(gang)?.facts;
    if (gang?.workloadKey === rank.workload) return true;
    if (!gang || facts?.job.status !== 'waiting') return false;
    return this.orders.of(gang)?.prospect.standing.canComplete === false || byRank(rank, facts.contender.rank) < 0;
  }

  /** Before a write for the gang, which must not rest on less than the watches have shown. */
  reviseFor(gang: Gang): void {
    if (this.#changedGangs.has(gang) || this.pools.ofGang(gang).some((each) => this.#changedSelections.has(each)))
      this.revise();
  }

  revise(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const [began, now] = [performance.now(), this.around.now()];
    const changed = new Set(this.#changedGangs);
    this.#changedGangs.clear();
    for (const gang of changed) this.#learn(gang, now);

    const prospects = new Map([...changed].map((gang) => [gang, ALONE]));
    for (const start of this.#changedSelections) {
      const extent = this.pools.around(start);
      for (const selection of extent.selections) this.#changedSelections.delete(selection);
      const gangs = [...extent.gangs];
      const facts = gangs.map((gang) => this.#facts.get(gang)?.facts ?? this.#learn(gang, now));
      const found = prospectsOf(
        facts,
        this.pools.machinesOf(extent, (reservation) => this.jobPods.jobOf(reservation)),
        now,
      );
      for (const [index, gang] of gangs.entries()) {
        const [prospect = ALONE, before] = [found[index], this.orders.of(gang)?.prospect];
        if (changed.has(gang) || !before || !isSameProspect(before, prospect)) prospects.set(gang, prospect);
      }
    }
    const news = [...prospects].filter(([gang, prospect]) => this.#publish(gang, prospect, now));
    this.#gatherMs = Math.max(GATHER_MS, (performance.now() - began) * (1 / MOST_OF_THE_TIME - 1));
    // A listener may ask for orders, and must not do so from inside that same question.
    queueMicrotask(() => news.forEach(([gang]) => this.around.changed(gang.workloadKey)));
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => this.revise(), this.#gatherMs).unref();
  }

  #noticeNode(name: string, itself: boolean): void {
    const touch = (): void => {
      for (const selection of this.pools.ofNode(name)) this.#touch(selection);
    };
    touch();
    if (!itself) return;
    this.pools.rematch(name);
    touch();
    const jobs = new Set<string | undefined>();
    for (const { owner, isPlaceholder } of this.nodes.occupantsOf(name).values())
      if (isPlaceholder) this.notice(this.gangs.byId.get(owner));
      else jobs.add(this.jobPods.jobOf(owner));
    for (const key of this.jobPods.workloadKeys()) {
      const workload = this.around.workloads.get(key);
      if (jobs.has(key) || (workload?.progress?.runs && recordedNodes(workload).includes(name)))
        this.around.changed(key);
    }
  }

  #touch(selection: Selection): void {
    this.#changedSelections.add(selection);
    this.#schedule();
  }

  /** A gang that only waits for the scheduler can be shown without its pool, which a new one then need not work out. */
  #show(gang: Gang): void {
    const isPlain =
      gang.pods.size + gang.expected.size === gang.size &&
      gang.live().every(({ node, pinnedTo }) => !node && !pinnedTo);
    const now = this.around.now();
    this.notice(gang);
    if (isPlain) {
      this.#learn(gang, now);
      if (this.#publish(gang, this.orders.of(gang)?.prospect ?? ALONE, now))
        queueMicrotask(() => this.around.changed(gang.workloadKey));
    } else this.revise();
    this.orders.shown.add(gang);
  }

  #learn(gang: Gang, now: number): GangFacts {
    const alarm = new Alarm(now);
    for (const [name, { until }] of gang.expected)
      if (alarm.hasPassed(until) && gang.expected.delete(name)) this.around.overdue();
    const before = this.pools.ofGang(gang);
    const facts = gangFactsOf(gang, this.around.workloads.get(gang.workloadKey), this, alarm);
    this.#facts.set(gang, { facts, lapsesAt: alarm.at });
    for (const selection of [...before, ...this.pools.ofGang(gang)]) this.#changedSelections.add(selection);
    return facts;
  }

  /** True when its order has changed. */
  #publish(gang: Gang, prospect: Prospect, now: number): boolean {
    const known = this.#facts.get(gang);
    if (!known) return false;
    const { facts, lapsesAt } = known;
    const alarm = new Alarm(now);
    for (const time of [lapsesAt, prospect.standing.lapsesAt ?? Infinity]) alarm.hasPassed(time);
    const wasWithheld = this.orders.of(gang)?.prospect.standing.isWithheld === true;
    const isHeldBack =
      wasWithheld || prospect.standing.isWithheld || (prospect.mayGetLeftover && facts.job.status === 'waiting');
    if (isHeldBack || facts.job.podSets.some(({ expected }) => expected)) gang.seenAt = now;
    if (gang.isEmpty && alarm.hasPassed(gang.seenAt + EMPTY_MS)) {
      this.gangs.remove(gang);
      return false;
    }
    const isNew = this.orders.publish(gang, facts, prospect, alarm);
    this.#alarms.reschedule(gang, alarm.at - now + 1);
    return isNew;
  }

  #drop(gang: Gang): void {
    this.#alarms.remove(gang);
    this.#changedGangs.delete(gang);
    this.#facts.delete(gang);
    for (const selection of this.pools.ofGang(gang)) this.#touch(selection);
    this.pools.enrol(gang, []);
    queueMicrotask(() => this.around.changed(gang.workloadKey));
  }
}
