/** Objects that usher makes, by their own key and by their Workload's. A key is `namespace/name`. */
import { isDeepStrictEqual } from 'node:util';
import { keyOf } from '../kube/resources.ts';
import { NONE } from '../kueue/workload-view.ts';
import { sharedText } from '../util/sharing.ts';
import { WorkQueue } from '../util/work-queue.ts';

interface Identified {
  readonly uid: string;
  readonly deleting: boolean;
}

/** A write of ours that the watch has yet to show. */
interface Expectation<T> {
  readonly isShownBy: (watched: T | undefined) => boolean;
  watched: T | undefined;
}

/** After this long the watch is believed again. */
const EXPECT_MS = 5_000;

export interface OwnedListeners {
  readonly changed: (workloadKey: string) => void;
  /** The watch has not shown a write in time, and may be dead. */
  readonly overdue: () => void;
}

export class Owned<T extends Identified> {
  readonly byKey = new Map<string, T>();
  readonly #byWorkload = new Map<string, readonly T[]>();
  readonly #expected = new Map<string, Expectation<T>>();
  readonly #overdue = new WorkQueue((key: string) => this.#giveUp(key));

  constructor(
    private readonly workloadOf: (object: T) => string,
    private readonly listeners: OwnedListeners,
  ) {}

  of(workloadKey: string): readonly T[] {
    return this.#byWorkload.get(workloadKey) ?? NONE;
  }

  workloadKeys(): Iterable<string> {
    return this.#byWorkload.keys();
  }

  /** What the watch shows. No object means that it was deleted. */
  set(key: string, object: T | undefined): void {
    const expectation = this.#expected.get(key);
    if (expectation && !expectation.isShownBy(object)) return void (expectation.watched = object);
    this.#overdue.remove(key);
    this.#expected.delete(key);
    // The watch mostly repeats what our write has shown already, which is no news for an actor.
    if (!expectation || !isDeepStrictEqual(object, this.byKey.get(key))) this.#show(key, object);
  }

  /** These two let the next write be planned at once, without a wait for the watch. */
  noteCreated(key: string, object: T): void {
    if (this.byKey.get(key)?.uid !== object.uid) this.#expect(key, object, (watched) => watched?.uid === object.uid);
  }

  noteDeleted(key: string, uid: string): void {
    const known = this.byKey.get(key);
    if (known?.uid !== uid || known.deleting) return;
    // If its creation is still to be shown, older objects of its name may come first.
    let seen = !this.#expected.has(key);
    this.#expect(key, undefined, (watched) => {
      seen ||= watched?.uid === uid;
      return seen && (watched?.uid !== uid || watched.deleting);
    });
  }

  #expect(key: string, object: T | undefined, isShownBy: Expectation<T>['isShownBy']): void {
    const earlier = this.#expected.get(key);
    this.#expected.set(key, { isShownBy, watched: earlier ? earlier.watched : this.byKey.get(key) });
    this.#overdue.reschedule(key, EXPECT_MS);
    this.#show(key, object);
  }

  #giveUp(key: string): void {
    const { watched } = this.#expected.get(key) ?? {};
    this.#expected.delete(key);
    this.listeners.overdue();
    this.#show(key, watched);
  }

  #show(key: string, object: T | undefined): void {
    const old = this.byKey.get(key);
    if (object) this.byKey.set(sharedText(key), object);
    else this.byKey.delete(key);
    const namespace = key.slice(0, key.indexOf('/'));
    const [from, to] = [old, object].map((one) => one && keyOf({ namespace, name: this.workloadOf(one) }));
    for (const workloadKey of new Set([from, to])) {
      if (workloadKey === undefined) continue;
      const objects = this.of(workloadKey)
        .filter((other) => other !== old)
        .concat(object && workloadKey === to ? [object] : []);
      if (objects.length > 0) this.#byWorkload.set(sharedText(workloadKey), objects);
      else this.#byWorkload.delete(workloadKey);
      this.listeners.changed(workloadKey);
    }
  }
}
