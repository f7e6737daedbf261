/** The order that each gang last showed, with the work that it asks for. */
import { isDeepStrictEqual } from 'node:util';
import { isSameStep } from '../../../machines/rules/scope.ts';
import type { Answer } from '../../../machines/rules/view.ts';
import type { StoredOrder, Surroundings } from '../provider.ts';
import type { Alarm } from './alarm.ts';
import { answerOf, domainsOf } from './answer.ts';
import type { GangFacts } from './facts.ts';
import type { Gang } from './gang.ts';
import type { Nodes } from './nodes.ts';
import { orderOf } from './order.ts';
import type { PlaceholderSettings } from './settings.ts';
import { workFor, type Prospect, type Work } from './work.ts';

/** Each new message costs a write to the Workload, so progress is told less often the longer it takes. */
const PROGRESS_MS = { least: 1_000, most: 10_000 };

export interface Published {
  readonly order: StoredOrder;
  readonly work: Work;
  readonly prospect: Prospect;
  readonly firstAt: number;
  readonly toldAt: number;
}

export class Orders {
  /** False while the worker may not keep disruption budgets. */
  hasBudgets = true;
  /** The gangs whose orders have been asked for. Until then, what was published may be from half-read or lagging feeds. */
  readonly shown = new WeakSet<Gang>();
  readonly #published = new WeakMap<Gang, Published>();

  constructor(
    private readonly around: Surroundings,
    private readonly nodes: Nodes,
    private readonly settings: PlaceholderSettings,
  ) {}

  of(gang: Gang): Published | undefined {
    return this.#published.get(gang);
  }

  /** True when the order has changed. */
  publish(gang: Gang, facts: GangFacts, prospect: Prospect, alarm: Alarm): boolean {
    const before = this.of(gang);
    const work = workFor(gang, facts, prospect, { nodes: this.nodes, hasBudgets: this.hasBudgets }, alarm);
    const { placeholderNamespace: namespace, placeholderRefusalSeconds } = this.settings;
    const cluster = { nodes: this.nodes, roundMs: 1000 * Number(placeholderRefusalSeconds) };
    const answer = this.#paced(gang, answerOf(gang, facts, prospect, work, cluster, alarm), alarm);
    const domains = answer.kind === 'arrived' ? domainsOf(gang, facts.bound, this.nodes) : undefined;
    const latest = orderOf(gang, { facts, work, answer, domains, createdAt: this.#startOf(gang) }, namespace);
    const order = before && isDeepStrictEqual(before.order, latest) ? before.order : latest;
    const toldAt = before?.order.answer.message === answer.message ? before.toldAt : alarm.now;
    this.#published.set(gang, { order, work, prospect, firstAt: before?.firstAt ?? alarm.now, toldAt });
    return order !== before?.order;
  }

  /** Only the message waits. The rules act on the rest, so that is never out of date. */
  #paced(gang: Gang, latest: Answer, alarm: Alarm): Answer {
    const before = this.of(gang);
    if (!before || !this.shown.has(gang)) return latest;
    const { kind, message, placedShare } = before.order.answer;
    if (kind !== 'waiting' || latest.kind !== 'waiting' || message === latest.message) return latest;
    const pause = Math.min(Math.max((before.toldAt - before.firstAt) / 4, PROGRESS_MS.least), PROGRESS_MS.most);
    return alarm.hasPassed(before.toldAt + pause) ? latest : { ...latest, message, placedShare };
  }

  /** The step's templates outlast its placeholders, so the deadline does not move when those are made again. */
  #startOf(gang: Gang): number {
    const starts = this.around.templates
      .of(gang.workloadKey)
      .flatMap(
        ({ stamp, createdAt }) =>
          (stamp?.check === gang.stamp.check && isSameStep(stamp, gang.stamp) && createdAt) || [],
      );
    return Math.min(gang.createdAt, ...starts);
  }
}
