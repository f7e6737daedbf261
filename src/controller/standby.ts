/** Without NATS nobody hears of a death, so a worker adopts the Workloads of a peer whose work stays undone. */
import type { View } from '../../machines/rules/view.ts';
import { decide } from '../../machines/workload/chart.ts';
import type { Assignment } from './assignment.ts';

const PATIENCE_MS = 1_500;
/** Staggered by rank, so that the next in line acts before the rest do. */
const STAGGER_MS = 1_000;
/** However busy its owner looks, a Workload is adopted after this long. */
const LONGEST_PATIENCE_MS = 60_000;

export class Standby {
  /** The writes that each Workload is due, and since when. */
  readonly #undone = new Map<string, { readonly work: string; readonly since: number }>();
  readonly #adopted = new Set<string>();
  /** When each peer was last seen to finish some work. One that does is slow, and not dead. */
  readonly #finishedAt = new Map<string, number>();

  constructor(
    private readonly assignment: () => Assignment | undefined,
    private readonly lookAgain: (key: string, afterMs?: number) => void,
    private readonly now: () => number,
  ) {}

  /** Whether this worker should now host another's Workload. */
  adopts(key: string, view: View): boolean {
    if (this.#adopted.has(key)) return true;
    const [now, elapsed] = [this.now(), performance.now()];
    const { writes, facts } = decide(view, now);
    const work = writes.map((write) => write.key).join();
    const before = this.#undone.get(key);
    if (!work) {
      if (this.#undone.delete(key)) this.#finishedAt.set(this.#peerOf(key), elapsed);
      if (facts.deadline !== undefined) this.lookAgain(key, facts.deadline - now);
      return false;
    }
    const since = before?.work === work ? before.since : elapsed;
    this.#undone.set(key, { work, since });
    const patience = PATIENCE_MS + STAGGER_MS * (this.assignment()?.rankOf(key) ?? 0);
    const quietSince = Math.max(since, this.#finishedAt.get(this.#peerOf(key)) ?? since);
    const leftMs = Math.min(quietSince + patience, since + LONGEST_PATIENCE_MS) - elapsed;
    if (leftMs > 0) this.lookAgain(key, leftMs);
    else this.#adopted.add(key);
    return leftMs <= 0;
  }

  forget(key: string): void {
    this.#undone.delete(key);
    this.#adopted.delete(key);
  }

  /** Gives back all that was adopted. */
  end(): void {
    for (const key of this.#adopted) this.lookAgain(key);
    for (const known of [this.#undone, this.#adopted, this.#finishedAt]) known.clear();
  }

  /** With our rank in it, since where we are next in line, only the owner can have done the work. */
  #peerOf(key: string): string {
    const assignment = this.assignment();
    return `${assignment?.rankOf(key)} ${assignment?.ownerOf(key)}`;
  }
}
