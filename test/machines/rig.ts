/** A Workload's actor on a simulated clock, whose flushes end when a test says so. */
import { SimulatedClock, createActor, fromPromise } from 'xstate';
import {
  dueWrites,
  workloadMachine,
  type FlushInput,
  type FlushOutput,
  type Write,
  type WriteResult,
} from '../../machines/index.ts';
import type { Model } from './model.ts';

export class Rig {
  readonly actor;
  /** Each event that has moved the lifecycle, and where to. */
  readonly story: string[] = [];
  /** Each write that it has tried. */
  readonly sent: Write[] = [];
  /** Whether the actor hears which of its writes made an order, and so may brake. */
  hearsOfOrders = true;
  readonly #clock = new SimulatedClock();
  #flush?: { input: FlushInput; resolve: (output: FlushOutput) => void };

  constructor(
    readonly model: Model,
    machine = workloadMachine,
    view = model.view,
  ) {
    const flush = fromPromise<FlushOutput, FlushInput>(
      ({ input }) => new Promise((resolve) => (this.#flush = { input, resolve })),
    );
    this.actor = createActor(machine.provide({ actors: { flush } }), {
      clock: this.#clock,
      input: { view, now: () => model.now },
      inspect: (event) => {
        if (event.type !== '@xstate.microstep') return;
        for (const { source, target, eventType } of event._transitions) {
          if (source.path[0] !== 'lifecycle' || !eventType) continue;
          this.story.push(`${eventType} > ${target?.[0]?.path.slice(1).join('.')}`);
        }
      },
    }).start();
    // The walk of a fresh actor is no part of its story.
    this.story.length = 0;
  }

  get snapshot() {
    return this.actor.getSnapshot();
  }

  get state() {
    return this.snapshot.context.state;
  }

  observe() {
    this.actor.send({ type: 'observed', view: this.model.view });
  }

  advance(milliseconds: number) {
    this.model.now += milliseconds;
    this.#clock.increment(milliseconds);
  }

  /** Ends the flush in progress, if there is one. As on a real server, a write from an old view changes nothing. */
  async flush(result: WriteResult['result'] = 'done', more: Partial<WriteResult> = {}) {
    const flush = this.#flush;
    if (!flush) return undefined;
    this.#flush = undefined;
    const context = flush.input.latest();
    const [write] = dueWrites({ ...context, deferrals: context.holds });
    if (write) this.sent.push(write);
    const isOrder = write?.kind === 'create' && !write.templatesOnly && this.hearsOfOrders;
    const { view } = context.facts;
    const outcome = view === this.model.view ? result : 'stale';
    if (write && outcome === 'done') this.model.apply(write);
    const ordered = isOrder && outcome === 'done' ? 'train' : undefined;
    flush.resolve({ view, results: write ? [{ write, result: outcome, ordered, ...more }] : [] });
    for (let hops = 0; hops < 3; hops++) await Promise.resolve();
    return write;
  }

  /** Observes and writes until nothing is due. */
  async settle(onView = (_model: Model) => {}) {
    for (let writes = 0; writes < 50; writes++) {
      this.observe();
      onView(this.model);
      if (!this.#flush) return;
      await this.flush();
    }
    throw new Error('the actor never stops writing');
  }
}
