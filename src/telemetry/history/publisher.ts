/** Sends records to the stream, off the admission path. While NATS is away they wait, up to a limit. */
import { randomBytes } from 'node:crypto';
import { messageOf } from '../../util/errors.ts';
import type { Faults } from '../../util/faults.ts';
import { WorkQueue } from '../../util/work-queue.ts';
import type { StoredRecord } from './records.ts';
import type { HistoryStream } from './stream.ts';

export const MOST_WAITING = 5_000;
const BATCH = 100;
/** Records go in batches, and not while the write that follows a transition is being made. */
const GATHER_MS = 100;
const RETRY_MS = 1_000;

export class Publisher {
  dropped = 0;
  /** By message id, oldest first. */
  readonly #waiting = new Map<string, StoredRecord>();
  readonly #instance = randomBytes(6).toString('hex');
  readonly #queue = new WorkQueue(() => this.#send(), { first: RETRY_MS, longest: RETRY_MS });
  #sequence = 0;
  #gatherMs = GATHER_MS;
  #ensured = false;

  constructor(
    private readonly stream: Promise<HistoryStream>,
    private readonly faults: Faults,
  ) {}

  get backlog(): number {
    return this.#waiting.size;
  }

  add(record: StoredRecord): void {
    if (this.#waiting.size >= MOST_WAITING) return void (this.dropped += 1);
    this.#waiting.set(`${this.#instance}.${this.#sequence++}`, record);
    if (!this.#queue.has('history')) this.#queue.add('history', this.#gatherMs);
  }

  /** For a worker that is leaving: nothing more waits for a batch. */
  hurry(): void {
    this.#queue.add('history', (this.#gatherMs = 0));
  }

  async #send(): Promise<void> {
    try {
      while (this.#waiting.size > 0) await this.#sendBatch();
      this.faults.clear('history');
    } catch (error) {
      this.faults.raise(
        'history',
        `cannot record history (${messageOf(error)}); is JetStream up? Admission is not affected`,
      );
      // The stream may have been lost with its server.
      this.#ensured = false;
      throw error;
    }
  }

  async #sendBatch(): Promise<void> {
    const stream = await this.stream;
    if (!this.#ensured) await stream.ensure();
    this.#ensured = true;
    const sent: Promise<unknown>[] = [];
    for (const [id, record] of this.#waiting)
      if (sent.push(stream.append(record, id).then(() => this.#waiting.delete(id))) === BATCH) break;
    const failed = (await Promise.allSettled(sent)).find((result) => result.status === 'rejected');
    if (failed) throw failed.reason;
  }
}
