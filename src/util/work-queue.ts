/** "Look at this key again, later", for every part of a worker. A key waits once, and is worked on once at a time. */
import { pauseAfter, type Backoff } from '../../machines/rules/backoff.ts';

/** Timers overflow after 24 days. Work that comes early must ask to come again. */
const LONGEST_SLEEP_MS = 3_600_000;

export interface Retries<Key> extends Backoff {
  /** Hears only of the first of several failures in a row. */
  readonly onFailure?: (key: Key, error: unknown) => void;
}

export class WorkQueue<Key> {
  readonly #waiting = new Map<Key, { readonly dueAt: number; readonly timer: NodeJS.Timeout }>();
  readonly #running = new Map<Key, Promise<void>>();
  readonly #failures = new Map<Key, number>();
  #stopped = false;

  /** Work that returns a promise is tried again when that rejects. */
  constructor(
    private readonly work: (key: Key) => unknown,
    private readonly retries: Retries<Key> = { first: 250, longest: 30_000 },
  ) {}

  has(key: Key): boolean {
    return this.#waiting.has(key);
  }

  /** A key that is due sooner keeps its time. */
  add(key: Key, afterMs = 0): void {
    const dueAt = performance.now() + afterMs;
    if (this.#stopped || dueAt >= (this.#waiting.get(key)?.dueAt ?? Infinity)) return;
    this.remove(key);
    const timer = setTimeout(() => this.#run(key), Math.min(afterMs, LONGEST_SLEEP_MS)).unref();
    this.#waiting.set(key, { dueAt, timer });
  }

  /** The same, but this time holds even if it is later. */
  reschedule(key: Key, afterMs: number): void {
    this.remove(key);
    this.add(key, afterMs);
  }

  remove(key: Key): void {
    clearTimeout(this.#waiting.get(key)?.timer);
    this.#waiting.delete(key);
  }

  /** Resolves once the work in progress has ended. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const key of this.#waiting.keys()) this.remove(key);
    await Promise.all(this.#running.values());
  }

  #run(key: Key): void {
    this.#waiting.delete(key);
    const earlier = this.#running.get(key);
    if (earlier) return void earlier.then(() => this.add(key));
    const result = this.work(key);
    if (!(result instanceof Promise)) return;
    const ended = result.then(
      () => void this.#failures.delete(key),
      (error: unknown) => this.#retry(key, error),
    );
    this.#running.set(
      key,
      ended.finally(() => this.#running.delete(key)),
    );
  }

  #retry(key: Key, error: unknown): void {
    const failures = (this.#failures.get(key) ?? 0) + 1;
    this.#failures.set(key, failures);
    if (failures === 1) this.retries.onFailure?.(key, error);
    this.add(key, pauseAfter(failures, this.retries));
  }
}
