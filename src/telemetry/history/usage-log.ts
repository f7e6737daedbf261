/** What one worker has seen of one run of a job, from its admission until it ends or is evicted. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { extendedResources, runningShare, type ServingStep } from '../accelerators.ts';
import type { Change, Fields, Log } from './follower.ts';
import type { UsageRecord } from './records.ts';
import { Shares, iso } from './shares.ts';

export class UsageLog implements Log {
  readonly #constants: Omit<Fields<UsageRecord>, 'running'>;
  readonly #admittedAt: number;
  readonly #running = new Shares();
  #hasBeenWhole = false;
  #seesPods = false;
  #endedAt?: number;

  constructor({ view, now }: Facts, serving: ServingStep, isTakenOver: boolean) {
    const { clusterQueue, conditions } = view.workload;
    this.#admittedAt = conditions.Admitted?.since ?? now;
    // An elastic job's earlier slice has finished, so this one accounts for all the pods.
    const resources = extendedResources({ ...view, growth: undefined });
    this.#constants = { type: 'usage', clusterQueue, resources, admittedAt: iso(this.#admittedAt), ...serving };
    if (view.occupancy && !isTakenOver) this.#running.add(this.#admittedAt, 0);
  }

  get ended(): boolean {
    return this.#endedAt !== undefined;
  }

  get fields(): Fields<UsageRecord> {
    const endedAt = this.#endedAt === undefined ? undefined : iso(this.#endedAt);
    return { endedAt, running: this.#running.records, ...this.#constants };
  }

  noteDeleted(at: number): void {
    this.#endedAt ??= at;
  }

  see({ view, now, admitted, evicted, finished }: Facts): Change {
    const { conditions, evictions } = view.workload;
    if (!admitted || evicted || finished || evictions !== this.#constants.evictions) {
      const ending = finished ? conditions.Finished : conditions.Evicted;
      // Kubernetes keeps whole seconds, which would cut off the last of the samples.
      const at = ending?.status ? Math.min(now, ending.since + (this.#seesPods ? 1_000 : 0)) : now;
      this.#endedAt = Math.max(at, this.#admittedAt);
      return 'major';
    }
    const share = runningShare(view);
    this.#seesPods = share !== undefined;
    if (!this.#running.add(now, share ?? 1)) return undefined;
    // A worker that dies must not leave a job on record as never having started.
    const isNews = share === 1 && !this.#hasBeenWhole;
    this.#hasBeenWhole ||= isNews;
    return isNews ? 'major' : 'minor';
  }
}
