/** Keeps a worker from repeating a creation that cannot succeed, or that never lasts. */
import { domainsText } from '../../machines/rules/text.ts';
import type { WorkloadView } from '../../machines/rules/view.ts';
import type { CreateWrite } from '../../machines/rules/writes.ts';
import { formatDuration } from '../duration.ts';
import { Refusal } from '../providers/refusal.ts';

/** How often one step's order may be placed or mended before usher slows down. A gang loses pods in the normal course. */
const FREE_REPEATS = { anew: 5, upkeep: 30 };
const FIRST_PAUSE_MS = 10_000;
const LONGEST_PAUSE_MS = 300_000;
/** An order that has lasted this long starts the count again. */
const FORGET_MS = 900_000;
const MOST_REMEMBERED = 10_000;

function keyOf({ stamp, provider, mends, templatesOnly }: CreateWrite): string {
  return [
    stamp.workloadUid,
    stamp.check,
    stamp.evictions,
    stamp.attempt,
    stamp.step,
    domainsText(stamp.terms?.domains),
    provider,
    !mends,
    templatesOnly,
  ].join();
}

function remember<T>(map: Map<string, T>, key: string, value: T): void {
  map.delete(key);
  map.set(key, value);
  for (const oldest of map.keys()) if (map.size <= MOST_REMEMBERED || !map.delete(oldest)) break;
}

export class Brakes {
  readonly #repeats = new Map<string, { count: number; at: number }>();
  readonly #closed = new Map<string, { refusal: Refusal; at: number }>();

  /** Throws a Refusal when this write must not be sent now. */
  check(write: CreateWrite, workload: WorkloadView, name: string, now: number): void {
    const closed = this.#closed.get(workload.namespace);
    // A Workload that is newer than the refusal is in a new namespace of the same name.
    if (closed?.refusal.answer && workload.createdAt <= closed.at) {
      const { kind, answer } = closed.refusal;
      throw Object.assign(new Refusal(kind, name, `namespace ${workload.namespace} is being terminated`, answer), {
        retryAfterMs: LONGEST_PAUSE_MS,
      });
    }
    const { count = 0, at = 0 } = this.#repeats.get(keyOf(write)) ?? {};
    const excess = count - FREE_REPEATS[write.mends && !write.templatesOnly ? 'upkeep' : 'anew'];
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** excess, LONGEST_PAUSE_MS);
    if (excess < 0 || now >= at + pause) return;
    const reason = `the order was replaced ${count} times in a row, so usher slows down and waits ${formatDuration(pause)}; see what keeps deleting or changing it`;
    throw Object.assign(new Refusal(write.provider ?? 'order', name, reason), { retryAfterMs: at + pause - now });
  }

  noteDone(write: CreateWrite, now: number): void {
    const { count = 0, at = now } = this.#repeats.get(keyOf(write)) ?? {};
    remember(this.#repeats, keyOf(write), { count: now - at < FORGET_MS ? count + 1 : 1, at: now });
  }

  /** Whether the refusal says that nothing can be created in the Workload's namespace again. */
  noteRefusal(refusal: Refusal, { namespace }: WorkloadView, now: number): boolean {
    const { answer } = refusal;
    const isClosed =
      answer?.causes.includes('NamespaceTerminating') === true && answer.message.includes(` ${namespace} `);
    if (isClosed) remember(this.#closed, namespace, { refusal, at: now });
    return isClosed;
  }
}
