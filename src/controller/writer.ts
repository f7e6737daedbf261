/** Carries out what an actor wants. Each write is fenced by a resourceVersion, or decided again on a live read. */
import { EventEmitter } from 'node:events';
import type { Memory, WriteResult } from '../../machines/rules/results.ts';
import { isSinceLastEviction } from '../../machines/rules/scope.ts';
import type { Catalog } from '../../machines/rules/view.ts';
import type { CreateWrite, DeleteWrite, RepairWrite, Write } from '../../machines/rules/writes.ts';
import { decide, type Decision } from '../../machines/workload/chart.ts';
import { ApiError, hasCode } from '../kube/errors.ts';
import { orderNames } from '../providers/names.ts';
import { CannotOrder, RefusalError, ViewBehind } from '../providers/refusal.ts';
import type { LiveWorkload } from '../store/live.ts';
import type { StoredView } from '../store/store.ts';
import { messageOf } from '../util/errors.ts';
import { OrderWriter, type OrderWriterParts } from './order-writer.ts';
import type { WorkloadWriter } from './workload-writer.ts';

type ObjectWrite = CreateWrite | RepairWrite | DeleteWrite;
type WorkloadWrite = Exclude<Write, ObjectWrite>;

/** The object writes that rest on one live read of the Workload. */
interface Round {
  readonly live: LiveWorkload;
  readonly fresh: Set<string>;
  readonly memory: Memory;
  /** Set once the orders and the settings have been read live too. */
  catalog?: Catalog;
}

interface WriterEvents {
  /** This worker's call made the change. */
  written: [write: Write, view: StoredView];
  failed: [write: Write, view: StoredView, error: unknown];
}

/** A round that has taken longer than this reads the Workload again before it goes on to further writes. */
const ROUND_MS = 1_000;

export function isObjectWrite(write: Write): write is ObjectWrite {
  return write.kind === 'create' || write.kind === 'repair' || write.kind === 'delete';
}

/** An adopted template has no stamp, and is known only through its order. So it must go before that order does. */
function adoptedTemplatesFirst(writes: ObjectWrite[], { orders }: StoredView): ObjectWrite[] {
  const uids = orders.flatMap(({ adopted }) => adopted?.templates.map(({ uid }) => uid) ?? []);
  const isAdopted = (write: ObjectWrite): boolean => write.kind === 'delete' && uids.includes(write.uid);
  return [...writes.filter(isAdopted), ...writes.filter((write) => !isAdopted(write))];
}

export class Writer extends EventEmitter<WriterEvents> {
  readonly orders: OrderWriter;

  constructor(private readonly parts: OrderWriterParts & { readonly workloads: WorkloadWriter }) {
    super();
    this.orders = new OrderWriter(parts);
  }

  /** The write to the Workload if one is due, else the writes to its objects. Never rejects. */
  async perform(view: StoredView, due: readonly Write[], memory: Memory): Promise<WriteResult[]> {
    const [first] = due;
    if (!first) return [];
    if (!isObjectWrite(first))
      return [await this.#attempt(first, view, () => this.#writeWorkload(first, view, memory))];

    const results: WriteResult[] = [];
    const reading = this.#beginRound(view, memory);
    const startedAt = performance.now();
    for (let writes = adoptedTemplatesFirst(due.filter(isObjectWrite), view); writes.length > 0;) {
      for (const write of writes)
        results.push(await this.#attempt(write, view, async () => this.#writeObject(write, view, await reading)));
      if (results.some(({ result }) => result !== 'done') || performance.now() - startedAt > ROUND_MS) break;
      // A fallback takes several writes, each of which follows from the last. They need no further read.
      const isNew = ({ key }: Write): boolean =>
        !memory.deferrals.some((each) => each.key === key) && !results.some(({ write }) => write.key === key);
      const goesOn = results.some(
        ({ write }) => write.kind === 'delete' || (write.kind === 'create' && write.templatesOnly),
      );
      if (!goesOn) break;
      const decision = this.#decide(await reading);
      writes = decision.writes.filter(isObjectWrite).filter(isNew);
    }
    return results;
  }

  /** `run` gives true when it has created or mended an order. */
  async #attempt(write: Write, view: StoredView, run: () => Promise<unknown>): Promise<WriteResult> {
    try {
      const hasOrdered = (await run()) === true && write.kind === 'create';
      return { write, result: 'done', ordered: hasOrdered ? orderNames(write.stamp)[0] : undefined };
    } catch (error) {
      if (error instanceof ViewBehind || hasCode(error, 404, 409)) return { write, result: 'stale' };
      const failure = { write, result: 'failed' } as const;
      const message = messageOf(error);
      if (error instanceof CannotOrder)
        return { ...failure, refusal: { message, rulesOut: error.inDomain ? 'domain' : 'step' } };
      this.emit('failed', write, view, error);
      if (!(error instanceof RefusalError))
        return { ...failure, retryAfterMs: error instanceof ApiError ? error.retryAfterMs : undefined };
      return {
        ...failure,
        refusal: { message, rulesOut: error.closes(view.workload.namespace) ? 'namespace' : undefined },
      };
    }
  }

  /** This worker may have been paused for any time, so it decides again on the live Workload. */
  async #beginRound(view: StoredView, memory: Memory): Promise<Round> {
    const live = await this.parts.live.workload(view.workload);
    if (!live) throw new ViewBehind();
    return { live, fresh: new Set(), memory };
  }

  #decide({ live, catalog, memory }: Round): Decision & { view: StoredView } {
    const view = this.parts.store.viewAround(live.workload, catalog);
    return { view, ...decide(view, this.parts.client.now(), memory) };
  }

  /** Before it undoes what a live reservation has, a worker makes sure that its other watches do not lag. */
  async #confirm(round: Round, view: StoredView, write: Write): Promise<void> {
    const { live, store } = this.parts;
    if (round.catalog) return;
    if (write.kind === 'delete' && write.outcome) {
      // The deletion has the order's version as a precondition, so only a deadline can be out of date.
      round.catalog = write.outcome.reason === 'Timeout' ? await live.catalog(['plans']) : store.catalog;
      return;
    }
    const [catalog, current] = await Promise.all([
      live.catalog(),
      live.areCurrent(view.workload.namespace, view.orders),
    ]);
    if (!current) throw new ViewBehind();
    round.catalog = catalog;
  }

  #endsWhatIsLive({ uid }: DeleteWrite, { view, facts }: Decision & { view: StoredView }): boolean {
    const order = view.orders.find((each) => each.uid === uid);
    const object = order ?? view.templates.find((each) => each.uid === uid);
    const isHandedOver = facts.admitted && order?.handOverMs !== undefined;
    return (
      !facts.evicted &&
      !facts.finished &&
      !isHandedOver &&
      object !== undefined &&
      isSinceLastEviction(object, view.workload)
    );
  }

  async #writeObject(planned: ObjectWrite, seen: StoredView, round: Round): Promise<unknown> {
    // An object that came after the live read may belong to a newer Workload than that read shows.
    const wasSeen = (uid: string): boolean => [...seen.orders, ...seen.templates].some((each) => each.uid === uid);
    if (planned.kind === 'delete' && !wasSeen(planned.uid)) throw new ViewBehind();
    let decision = this.#decide(round);
    if (planned.kind === 'delete' && this.#endsWhatIsLive(planned, decision)) {
      await this.#confirm(round, decision.view, planned);
      decision = this.#decide(round);
    }
    const { view, writes } = decision;
    const write = writes.find(({ key }) => key === planned.key);
    if (!write || !isObjectWrite(write)) throw new ViewBehind();
    if (write.kind === 'repair') return this.parts.store.provider(write.provider).repair?.(this.parts.client, write);
    if (write.kind === 'delete') await this.#updateCoolDowns(view, write.lesson ?? write.outcome?.lesson);
    const changed =
      write.kind === 'create'
        ? await this.orders.create(write, view, round.live.object, round.fresh)
        : await this.orders.delete(write, view.workload.namespace);
    if (changed) this.emit('written', write, view);
    return changed || (write.kind === 'create' && write.mends !== undefined);
  }

  async #updateCoolDowns({ workload }: StoredView, lesson: DeleteWrite['lesson']): Promise<void> {
    if (lesson) await this.parts.plans.updateCoolDowns(lesson, workload.uid).catch(() => undefined);
  }

  async #writeWorkload(write: WorkloadWrite, view: StoredView, memory: Memory): Promise<void> {
    const { workloads, recorder } = this.parts;
    const { workload } = view;
    if (write.kind === 'deactivate') await workloads.deactivate(workload);
    else if (write.kind === 'clear') await workloads.clearHistory(workload);
    else if (write.kind === 'steer') await workloads.steer(workload, write.steering);
    else {
      if (write.confirm) {
        const round = await this.#beginRound(view, memory);
        await this.#confirm(round, view, write);
        const text = JSON.stringify(write);
        if (!this.#decide(round).writes.some((again) => JSON.stringify(again) === text)) throw new ViewBehind();
      }
      await workloads.change(workload, write.change);
      for (const note of write.events) recorder.record(workload, note);
      for (const { lesson } of write.outcomes) void this.#updateCoolDowns(view, lesson);
    }
    this.emit('written', write, view);
  }
}
