/** Tells a difference that lasts from a controller that is only a moment behind. */
import type { Logger } from 'pino';
import type { Difference } from './differences.ts';

/** The fields that say, in the log, what a difference is about. */
export type Subject = { workload: string; state?: string } | { check: string };

interface Entry {
  readonly since: number;
  reported?: Difference;
}

export class DifferenceLog {
  reported = 0;
  readonly #open = new Map<string, Map<string, Entry>>();

  constructor(
    private readonly graceMs: number,
    private readonly log: Logger,
  ) {}

  /** Those that were reported and have not ended. */
  get standing(): number {
    return [...this.#open.values()].flatMap((entries) => [...entries.values()]).filter(({ reported }) => reported)
      .length;
  }

  /** Takes all that now differs about a subject. True while some of it has yet to last long enough. */
  note(subject: Subject, differences: readonly Difference[], now: number): boolean {
    const key = 'check' in subject ? subject.check : subject.workload;
    const before = this.#open.get(key);
    const entries = new Map<string, Entry>();
    for (const difference of differences) {
      const entry = before?.get(difference.id) ?? { since: now };
      entries.set(difference.id, entry);
      if (entry.reported || now - entry.since < this.graceMs) continue;
      entry.reported = difference;
      this.reported += 1;
      this.log.warn({ ...subject, would: difference.would, found: difference.found }, 'difference');
    }
    for (const [id, { reported, since }] of before ?? []) {
      if (!reported || entries.has(id)) continue;
      this.log.info(
        { ...subject, would: reported.would, seconds: Math.round((now - since) / 1000) },
        'difference ended',
      );
    }
    if (entries.size > 0) this.#open.set(key, entries);
    else this.#open.delete(key);
    return [...entries.values()].some(({ reported }) => !reported);
  }
}
