/** Without NATS nobody hears of a death, so a worker adopts any Workload whose work stays undone. */
import { decide } from '../../machines/rules/intents.ts';
import type { View } from '../../machines/rules/view.ts';

const PATIENCE_MS = 1_500;
/** Staggered by rank, so that the next in line acts before the rest do. */
const STAGGER_MS = 1_000;
const LONGEST_SLEEP_MS = 3_600_000;

export class Standby {
  readonly #watched = new Map<string, { work: string; timer: NodeJS.Timeout }>();
  readonly #adopted = new Set<string>();

  constructor(
    private readonly rankOf: (key: string) => number,
    private readonly lookAgain: (key: string) => void,
  ) {}

  /** Whether this worker should now host another's Workload. */
  adopts(key: string, view: View): boolean {
    if (this.#adopted.has(key)) return true;
    const now = Date.now();
    const { writes, facts } = decide(view, now);
    const work = writes.map((write) => write.key).join();
    if (work && this.#watched.get(key)?.work === work) return false;
    this.forget(key);
    if (!work && facts.deadline === undefined) return false;
    const wait = work
      ? PATIENCE_MS + STAGGER_MS * this.rankOf(key)
      : Math.min((facts.deadline ?? now) - now, LONGEST_SLEEP_MS);
    const timer = setTimeout(() => {
      this.#watched.delete(key);
      if (work) this.#adopted.add(key);
      this.lookAgain(key);
    }, wait);
    this.#watched.set(key, { work, timer });
    return false;
  }

  forget(key: string): void {
    clearTimeout(this.#watched.get(key)?.timer);
    this.#watched.delete(key);
    this.#adopted.delete(key);
  }

  /** Gives back all that was adopted. */
  end(): void {
    for (const { timer } of this.#watched.values()) clearTimeout(timer);
    for (const key of this.#adopted) this.lookAgain(key);
    this.#watched.clear();
    this.#adopted.clear();
  }
}
