/** The `flush` actor of the Workload machine: it waits for a slot, then plans, then writes. */
import { dueWrites, type FlushInput, type FlushOutput, type WorkloadContext } from '../../machines/workload.ts';
import type { Write } from '../../machines/rules/writes.ts';
import type { StoredView } from '../kueue/store.ts';
import { Slots, type Ticket } from './slots.ts';
import type { Writer } from './writer.ts';

/** A Ready has a booking that runs out, and an eviction frees quota. New requests and clean-up can wait. */
function isUrgent(context: WorkloadContext): boolean {
  return dueWrites(context).some((write) => (write.kind === 'status' ? write.urgent : write.kind === 'deactivate'));
}

/**
 * A write to the Workload that succeeded has used up this resourceVersion, so with a watch that lags, a second could
 * only conflict. It is still sent after three waits, in case the first changed nothing.
 */
function isSpent({ kind, key }: Write, { holds }: WorkloadContext): boolean {
  const hold = holds.find((each) => each.key === key);
  return kind !== 'create' && kind !== 'delete' && hold?.result === 'done' && hold.tries < 3;
}

export class Flusher {
  readonly slots = new Slots();
  readonly #tickets = new Map<string, Ticket>();

  /** `onOverdue` hears that a write's effect has not reached the view in time. */
  constructor(
    private readonly writer: Pick<Writer, 'perform'>,
    private readonly onOverdue: () => void,
  ) {}

  async flush({ latest }: FlushInput, signal: AbortSignal): Promise<FlushOutput> {
    // The actor's snapshot is one step old until the transition that invoked this has ended.
    await Promise.resolve();
    const { namespace, uid } = latest().facts.view.workload;
    const ticket = await new Promise<Ticket>((resolve) => {
      const waiting: Ticket = { namespace, urgent: isUrgent(latest()), grant: () => resolve(waiting) };
      this.#tickets.set(uid, waiting);
      signal.addEventListener('abort', () => this.slots.withdraw(waiting) && this.#tickets.delete(uid));
      this.slots.enqueue(waiting);
    });
    this.#tickets.delete(uid);
    try {
      const context = latest();
      const view = context.facts.view as StoredView;
      const due = signal.aborted ? [] : dueWrites(context);
      if (context.holds.some((hold) => hold.result !== 'failed' && hold.until <= context.facts.now)) this.onOverdue();
      const [first] = due;
      if (first && isSpent(first, context)) return { view, results: [{ write: first, result: 'done' }] };
      return { view, results: await this.writer.perform(view, due) };
    } finally {
      this.slots.release(ticket);
    }
  }

  /** A Workload that waits for a slot may have become urgent. */
  reconsider(context: WorkloadContext): void {
    const ticket = this.#tickets.get(context.facts.view.workload.uid);
    if (ticket && isUrgent(context)) this.slots.promote(ticket);
  }
}
