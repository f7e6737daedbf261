/** Without NATS nobody hears of a death, so a worker adopts the Workloads of a peer whose work stays undone. */
import { decide } from '../../machines/rules/intents.ts';
import type { View } from '../../machines/rules/view.ts';
import type { Assignment } from './assignment.ts';

const PATIENCE_MS = 1_500;
/** Staggered by rank, so that the next in line acts before the rest do. */
const STAGGER_MS = 1_000;
/** However busy its owner looks, a Workload is adopted after this long. */
const LONGEST_PATIENCE_MS = 60_000;
const LONGEST_SLEEP_MS = 3_600_000;

export class Standby {
  readonly #watched = new Map<string, { work: string; timer: NodeJS.Timeout }>();
  readonly #adopted = new Set<string>();
  /** When each peer was last seen to finish some work. One that does is slow, and not dead. */
  readonly #finishedAt = new Map<string, number>();

  constructor(
    private readonly assignment: () => Assignment | undefined,
    private readonly lookAgain: (key: string) => void,
    private readonly now: () => number,
  ) {}

  /** Whether this worker should now host another's Workload. */
  adopts(key: string, view: View): boolean {
    if (this.#adopted.has(key)) return true;
    const now = this.now();
    const { writes, facts } = decide(view, now);
    const work = writes.map((write) => write.key).join();
    const before = this.#watched.get(key)?.work;
    if (work && before === work) return false;
    if (before && !work) this.#finishedAt.set(this.#peerOf(key), performance.now());
    this.forget(key);
    if (work) this.#awaitWork(key, work, performance.now());
    else if (facts.deadline !== undefined)
      this.#after(Math.min(facts.deadline - now, LONGEST_SLEEP_MS), key, '', () => this.lookAgain(key));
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
    this.#finishedAt.clear();
  }

  /** With our rank in it, since where we are next in line, only the owner can have done the work. */
  #peerOf(key: string): string {
    const assignment = this.assignment();
    return `${assignment?.rankOf(key)} ${assignment?.ownerOf(key)}`;
  }

  #awaitWork(key: string, work: string, since: number): void {
    const patience = PATIENCE_MS + STAGGER_MS * (this.assignment()?.rankOf(key) ?? 0);
    const quietSince = Math.max(since, this.#finishedAt.get(this.#peerOf(key)) ?? since);
    const left = Math.min(quietSince + patience, since + LONGEST_PATIENCE_MS) - performance.now();
    if (left > 0) return this.#after(left, key, work, () => this.#awaitWork(key, work, since));
    this.#adopted.add(key);
    this.lookAgain(key);
  }

  #after(milliseconds: number, key: string, work: string, then: () => void): void {
    const timer = setTimeout(() => {
      this.#watched.delete(key);
      then();
    }, milliseconds);
    this.#watched.set(key, { work, timer });
  }
}
