/** Follows each Workload from its reservation until it is admitted or loses its quota, for `usher report`. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { CHART } from '../../../machines/workload/chart.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { keyOf } from '../../kube/resources.ts';
import type { Worker } from '../../sharding/worker.ts';
import type { StoredView } from '../../store/store.ts';
import { messageOf } from '../../util/errors.ts';
import { MOST_WAITING, type Publisher } from './publisher.ts';
import { PRESENCE_MS } from './records.ts';
import { aboutWorkload, byWorker, type About } from './signature.ts';
import { WaitLog } from './wait-log.ts';

interface Followed {
  readonly workload: Pick<About, 'namespace' | 'name' | 'uid'>;
  readonly log: WaitLog;
}

const TICK_MS = 1_000;
/** An open wait is recorded again this often, so that even the shortest retention does not lose it. */
const RENEW_MS = 12 * 3_600_000;
/** A worker that died may not have recorded an admission this recent. A repeat does no harm. */
const RECENT_MS = 30_000;

function isWaiting(state: LifecycleState, { verdicts, admitted, now, view }: Facts, justStarted: boolean): boolean {
  const ordered = verdicts.some(({ order }) => order);
  if (!admitted) return ordered || state.startsWith('provisioning.');
  return ordered && justStarted && now - (view.workload.conditions.Admitted?.since ?? 0) < RECENT_MS;
}

export class WaitRecorder {
  readonly #followed = new Map<string, Followed>();
  /** Those that are recorded at the next tick with room, and those that can wait for the next presence. */
  readonly #due = new Set<Followed>();
  readonly #later = new Set<Followed>();
  /** By key, those between two reservations. Only a record of their deletion can end their wait. */
  readonly #between = new Map<string, Followed['workload']>();
  readonly #startedAt: string;

  constructor(
    private readonly worker: Worker,
    private readonly publisher: Publisher,
  ) {
    this.#startedAt = byWorker(worker).at;
  }

  start(): void {
    const { host, membership } = this.worker;
    host.on('transition', ({ key, from, to, context: { facts } }) => this.#onTransition(key, to, facts, !from));
    host.on('step', (key, { facts }) => this.#see(key, facts));
    host.on('actor', (key, actor) => actor ?? this.#onStop(key));
    membership.once('assigned', () => this.#announce());
    membership.on('state', (state) => {
      if (state !== 'leaving') return;
      this.#announce(true);
      this.#recordDue();
    });
    // After a start or a takeover, the Workloads that have no actor yet come first.
    setInterval(() => host.backlog < MOST_WAITING && this.#recordDue(), TICK_MS).unref();
    setInterval(() => this.#announce(), PRESENCE_MS).unref();
    setInterval(() => this.#followed.forEach((each) => this.#due.add(each)), RENEW_MS).unref();
  }

  #onTransition(key: string, state: LifecycleState, facts: Facts, justStarted: boolean): void {
    const { namespace, name, uid, evictions } = facts.view.workload;
    if (evictions > 0 && !facts.admitted && !facts.finished) this.#between.set(key, { namespace, name, uid });
    else this.#between.delete(key);
    if (this.#followed.has(key) || !isWaiting(state, facts, justStarted)) return;
    this.#followed.set(key, {
      workload: { namespace, name, uid },
      log: new WaitLog(facts.view as StoredView, facts.now),
    });
    this.#see(key, facts, true);
  }

  #see(key: string, facts: Facts, first = false): void {
    const followed = this.#followed.get(key);
    if (!followed) return;
    try {
      const change = followed.log.see(facts);
      if (change || first) (change === 'minor' && !first ? this.#later : this.#due).add(followed);
      if (!followed.log.ended) return;
      this.#release(key, followed);
      // One view can hold both the end of a reservation and the next one.
      if (!first && !facts.admitted) this.#onTransition(key, CHART.walk(facts), facts, false);
    } catch (error) {
      // XState would rethrow a subscriber's error outside any handler, and end the process.
      this.worker.log.error({ workload: key, cause: messageOf(error) }, 'cannot record a wait');
    }
  }

  #onStop(key: string): void {
    const [followed, between] = [this.#followed.get(key), this.#between.get(key)];
    const isGone = this.worker.store.workloads.get(key)?.uid !== (followed?.workload ?? between)?.uid;
    this.#between.delete(key);
    if (followed && isGone) followed.log.finish('Deleted', this.worker.client.now());
    if (followed) this.#release(key, followed);
    else if (between && isGone) this.publisher.add({ ...aboutWorkload(this.worker, between), type: 'deleted' });
  }

  #release(key: string, followed: Followed): void {
    this.#followed.delete(key);
    this.#later.delete(followed);
    this.#due.add(followed);
    if (followed.log.ended && this.#hasRoom()) this.#record(followed);
  }

  /** A takeover makes thousands due at once, and they must not crowd out the timelines' records. */
  #hasRoom(): boolean {
    return this.publisher.backlog < MOST_WAITING / 2;
  }

  #recordDue(): void {
    for (const followed of this.#due) {
      // While NATS is away, ended waits would pile up here. The publisher drops and counts them.
      if (!this.#hasRoom() && this.#due.size <= this.#followed.size + MOST_WAITING) return;
      this.#record(followed);
    }
  }

  #record(followed: Followed): void {
    const { workload, log } = followed;
    const handedOver = (!log.ended && this.#followed.get(keyOf(workload)) !== followed) || undefined;
    this.#due.delete(followed);
    this.publisher.add({ type: 'wait', ...aboutWorkload(this.worker, workload), ...log.fields, handedOver });
  }

  #announce(stopped?: true): void {
    for (const followed of this.#later) this.#due.add(followed);
    this.#later.clear();
    const { dropped } = this.publisher;
    this.publisher.add({ ...byWorker(this.worker), type: 'presence', startedAt: this.#startedAt, stopped, dropped });
  }
}
