/** Keeps a log of each Workload for a part of its life, and records it as it changes. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { CHART } from '../../../machines/workload/chart.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { keyOf } from '../../kube/resources.ts';
import type { Worker } from '../../sharding/worker.ts';
import { messageOf } from '../../util/errors.ts';
import { MOST_WAITING, type Publisher } from './publisher.ts';
import type { UsageRecord, WaitRecord } from './records.ts';
import { aboutWorkload, type About } from './signature.ts';

/** `major` should be recorded soon, and `minor` can wait. */
export type Change = 'major' | 'minor' | undefined;
export type Fields<Record> = Omit<Record, keyof About>;
export type Identity = Pick<About, 'namespace' | 'name' | 'uid'>;

export interface Log {
  readonly ended: boolean;
  readonly fields: Fields<WaitRecord> | Fields<UsageRecord>;
  see(facts: Facts): Change;
  noteDeleted(at: number): void;
}

/** Gives a log for a Workload that is in that part of its life. `justStarted` says that its actor is new. */
export type Begin = (state: LifecycleState, facts: Facts, justStarted: boolean) => Log | undefined;

interface Followed {
  readonly workload: Identity;
  readonly log: Log;
}

export class Follower {
  readonly #followed = new Map<string, Followed>();
  /** Those that are recorded at the next tick with room, and those that can wait for the next presence. */
  readonly #due = new Set<Followed>();
  readonly #later = new Set<Followed>();

  constructor(
    private readonly worker: Worker,
    private readonly publisher: Publisher,
    private readonly begin: Begin,
  ) {
    const { host } = worker;
    host.on('transition', ({ key, from, to, context: { facts } }) => this.#consider(key, to, facts, !from));
    host.on('step', (key, { facts }) => this.#see(key, facts));
    host.on('actor', (key, actor) => actor ?? this.#onStop(key));
  }

  /** Makes those with minor changes due, or with `all`, every one. */
  renew(all = false): void {
    for (const followed of all ? this.#followed.values() : this.#later) this.#due.add(followed);
    this.#later.clear();
  }

  recordDue(): void {
    for (const followed of this.#due) {
      // While NATS is away, ended logs would pile up here. The publisher drops and counts them.
      if (!this.#hasRoom() && this.#due.size <= this.#followed.size + MOST_WAITING) return;
      this.#record(followed);
    }
  }

  #consider(key: string, state: LifecycleState, facts: Facts, justStarted: boolean): void {
    const log = this.#followed.has(key) ? undefined : this.begin(state, facts, justStarted);
    if (!log) return;
    const { namespace, name, uid } = facts.view.workload;
    this.#followed.set(key, { workload: { namespace, name, uid }, log });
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
      if (!first) this.#consider(key, CHART.walk(facts), facts, false);
    } catch (error) {
      // XState would rethrow a subscriber's error outside any handler, and end the process.
      this.worker.log.error({ workload: key, cause: messageOf(error) }, 'cannot record for the report');
    }
  }

  #onStop(key: string): void {
    const followed = this.#followed.get(key);
    if (!followed) return;
    const { store, client } = this.worker;
    if (store.workloads.get(key)?.uid !== followed.workload.uid) followed.log.noteDeleted(client.now());
    this.#release(key, followed);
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

  #record(followed: Followed): void {
    const { workload, log } = followed;
    const handedOver = (!log.ended && this.#followed.get(keyOf(workload)) !== followed) || undefined;
    this.#due.delete(followed);
    this.publisher.add({ ...aboutWorkload(this.worker, workload), ...log.fields, handedOver });
  }
}
