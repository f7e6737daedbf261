/** The `flush` actor of the Workload machine: it waits in the queue, then plans, then writes. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Write } from '../../machines/rules/writes.ts';
import { dueWrites, type FlushInput, type FlushOutput, type WorkloadContext } from '../../machines/workload/context.ts';
import type { StoredView } from '../store/store.ts';
import { WriteQueue, type Ticket } from './write-queue.ts';
import { isObjectWrite, type Writer } from './writer.ts';

/**
 * Kueue's core cannot remove a DeactivationTarget that usher applied, and would deactivate a job again that is
 * reactivated before usher has removed it. So the core gets this long to set its own.
 */
const LEAVE_TO_CORE_MS = 2_000;
const MOST_IN_FLIGHT = 16;
const MOST_IN_ONE_NAMESPACE = 12;
/** After this many collisions with an unheard worker, each write first waits for a random time up to `STAGGER_MS`. */
const COLLISIONS = 3;
const STAGGER_MS = 2_000;
const RIVAL_FORGOTTEN_MS = 60_000;

/** A Ready has a booking that runs out, and an eviction frees quota. New orders and clean-up can wait. */
function isUrgent(context: WorkloadContext): boolean {
  return dueWrites(context).some((write) =>
    write.kind === 'status' ? write.urgent : ['deactivate', 'steer'].includes(write.kind),
  );
}

function setsDeactivationTarget(write: Write): boolean {
  return write.kind === 'status' && write.change.condition?.type === 'DeactivationTarget';
}

/**
 * A write to the Workload that succeeded has used up this resourceVersion, so with a watch that lags, a second could
 * only conflict. It is still sent after three waits, in case the first changed nothing.
 */
function isSpent(write: Write, { deferrals }: WorkloadContext): boolean {
  const deferral = deferrals.find(({ key }) => key === write.key);
  return !isObjectWrite(write) && deferral?.result === 'done' && deferral.tries < 3;
}

export class Flusher {
  readonly queue = new WriteQueue(MOST_IN_FLIGHT, MOST_IN_ONE_NAMESPACE, () => this.#hasRival());
  readonly #tickets = new Map<string, Ticket>();
  #collisions = 0;
  #collidedAt = -Infinity;

  /** `onOverdue` hears that a write's effect has not reached the view in time. */
  constructor(
    private readonly writer: Pick<Writer, 'perform'>,
    private readonly onOverdue: () => void,
  ) {}

  async flush({ latest }: FlushInput, signal: AbortSignal): Promise<FlushOutput> {
    // The actor's snapshot is one step old until the transition that invoked this has ended.
    await Promise.resolve();
    const leftToCore = dueWrites(latest()).some(setsDeactivationTarget);
    if (leftToCore) await this.#leaveToCore(latest, signal);
    else if (this.#hasRival()) await sleep(Math.random() * STAGGER_MS, undefined, { signal });
    const ticket = await this.#ticketFor(latest(), signal);
    try {
      const context = latest();
      const view = context.facts.view as StoredView;
      const due = signal.aborted ? [] : dueWrites(context);
      const { deferrals } = context;
      if (deferrals.some(({ result, until }) => result !== 'failed' && until <= context.facts.now)) this.onOverdue();
      const [first] = due;
      if (!leftToCore && due.some(setsDeactivationTarget)) return { view, results: [] };
      if (first && isSpent(first, context)) return { view, results: [{ write: first, result: 'done' }] };
      return { view, results: await this.writer.perform(view, due, context) };
    } finally {
      this.queue.release(ticket);
    }
  }

  /** A Workload that waits in the queue may have become urgent. */
  reconsider(context: WorkloadContext): void {
    const ticket = this.#tickets.get(context.facts.view.workload.uid);
    if (ticket && isUrgent(context)) this.queue.promote(ticket);
  }

  /** A worker that we cannot hear has made an object that this one was making. */
  noteRival(): void {
    if (performance.now() - this.#collidedAt > RIVAL_FORGOTTEN_MS) this.#collisions = 0;
    this.#collidedAt = performance.now();
    if (++this.#collisions % (8 * COLLISIONS) === COLLISIONS) this.queue.shuffle();
  }

  /** A worker that has never heard NATS probably has peers that have not either, and need not collide to learn that. */
  expectRivals(areExpected: boolean): void {
    [this.#collisions, this.#collidedAt] = [areExpected ? COLLISIONS : 0, performance.now()];
  }

  #hasRival(): boolean {
    return this.#collisions >= COLLISIONS && performance.now() - this.#collidedAt < RIVAL_FORGOTTEN_MS;
  }

  async #leaveToCore(latest: FlushInput['latest'], signal: AbortSignal): Promise<void> {
    const end = performance.now() + LEAVE_TO_CORE_MS;
    while (performance.now() < end && dueWrites(latest()).some(setsDeactivationTarget))
      await sleep(50, undefined, { signal });
  }

  async #ticketFor(context: WorkloadContext, signal: AbortSignal): Promise<Ticket> {
    const { namespace, uid } = context.facts.view.workload;
    const ticket = await new Promise<Ticket>((resolve) => {
      const waiting: Ticket = { namespace, urgent: isUrgent(context), grant: () => resolve(waiting) };
      this.#tickets.set(uid, waiting);
      signal.addEventListener('abort', () => this.queue.withdraw(waiting) && this.#tickets.delete(uid));
      this.queue.enqueue(waiting);
    });
    this.#tickets.delete(uid);
    return ticket;
  }
}
