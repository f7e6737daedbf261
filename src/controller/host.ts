/** Runs one actor for each Workload that concerns usher and falls in this worker's shards. */
import { EventEmitter } from 'node:events';
import type { Logger } from 'pino';
import QuickLRU from 'quick-lru';
import { createActor, fromPromise, type Actor } from 'xstate';
import { concernsUsher } from '../../machines/rules/facts.ts';
import type { FlushInput, FlushOutput, WorkloadContext } from '../../machines/workload/context.ts';
import { workloadMachine } from '../../machines/workload/machine.ts';
import type { Cause, LifecycleState } from '../../machines/workload/names.ts';
import type { Store, StoredView } from '../store/store.ts';
import { messageOf } from '../util/errors.ts';
import { WorkQueue } from '../util/work-queue.ts';
import type { Assignment } from './assignment.ts';
import type { Flusher } from './flusher.ts';
import { parents, type Parent } from './parents.ts';
import { Standby } from './standby.ts';

export type WorkloadActor = Actor<typeof workloadMachine>;

/** An actor and its observer. It is a class, since closures for each of 100,000 actors would take more memory. */
class Hosted {
  state?: LifecycleState;

  constructor(
    readonly key: string,
    readonly uid: string,
    readonly actor: WorkloadActor,
    readonly parent: Parent,
    private readonly listeners: {
      snapshot(hosted: Hosted, context: WorkloadContext): void;
      crash(key: string, error: unknown): void;
    },
  ) {}

  next({ context }: { context: WorkloadContext }): void {
    this.listeners.snapshot(this, context);
  }

  error(error: unknown): void {
    this.listeners.crash(this.key, error);
  }
}

export interface Transition {
  readonly key: string;
  /** Absent when the actor has just started: the Workload is new, or was taken over. */
  readonly from?: LifecycleState;
  readonly to: LifecycleState;
  /** The chart's events that led here. */
  readonly causes: readonly Cause[];
  readonly context: WorkloadContext;
}

interface HostEvents {
  transition: [Transition];
  /** An actor has taken a step. If that changed its state, the transition has come first. */
  step: [key: string, context: WorkloadContext];
  /** An actor has started, or with no actor, has stopped. */
  actor: [key: string, actor?: WorkloadActor];
}

/** Heartbeats and watches run between slices. */
const SLICE_MS = 8;
const RECENT_KEYS = 4_096;
const RESTART_AFTER_MS = 30_000;

export class Host extends EventEmitter<HostEvents> {
  readonly #hosted = new Map<string, Hosted>();
  readonly #machine: typeof workloadMachine;
  readonly #parents = parents();
  /** Changed Workloads go ahead of a backlog from a takeover or an edited config. */
  readonly #changed = new Set<string>();
  readonly #backlog = new Set<string>();
  /** Others' Workloads that changed lately: after a death, these are the ones with work to do. */
  readonly #recent = new QuickLRU<string, true>({ maxSize: RECENT_KEYS });
  readonly #later = new WorkQueue((key: string) => this.#touch(key, this.#changed));
  readonly #crashes = new Map<string, string>();
  readonly #standby = new Standby(
    () => this.#assignment,
    (key, afterMs) => this.#later.add(key, afterMs),
    () => this.now(),
  );
  readonly #listeners = {
    snapshot: (hosted: Hosted, context: WorkloadContext): void => this.#onSnapshot(hosted, context),
    crash: (key: string, error: unknown): void => this.#onCrash(key, error),
  };
  #assignment?: Assignment;
  #peersUnknown = false;
  #draining?: NodeJS.Immediate;

  constructor(
    private readonly store: Store,
    private readonly flusher: Flusher,
    private readonly log: Logger,
    /** The API server's time. */
    private readonly now: () => number = Date.now,
  ) {
    super();
    const flush = fromPromise<FlushOutput, FlushInput>(({ input, signal }) => flusher.flush(input, signal));
    this.#machine = workloadMachine.provide({ actors: { flush } });
    store.on('workload', (key) => this.#onChange(key));
    store.on(
      'catalog',
      (changed) => changed && this.#touchAll((key) => this.#peersUnknown || this.#assignment?.owns(key) === true),
    );
  }

  get size(): number {
    return this.#hosted.size;
  }

  /** Workloads that have yet to be shown to their actors. */
  get backlog(): number {
    return this.#changed.size + this.#backlog.size;
  }

  actor(key: string): WorkloadActor | undefined {
    return this.#hosted.get(key)?.actor;
  }

  *contexts(): Generator<WorkloadContext> {
    for (const { actor } of this.#hosted.values()) yield actor.getSnapshot().context;
  }

  assign(assignment: Assignment, peersUnknown: boolean): void {
    const [before, wereUnknown] = [this.#assignment, this.#peersUnknown];
    [this.#assignment, this.#peersUnknown] = [assignment, peersUnknown];
    if (!peersUnknown) this.#standby.end();
    const moved = (key: string): boolean => assignment.owns(key) !== (before?.owns(key) ?? false);
    const affected = (key: string): boolean => moved(key) || (peersUnknown && !wereUnknown && !assignment.owns(key));
    if (assignment === before && (wereUnknown || !peersUnknown)) return;
    for (const [key] of this.#recent.entriesDescending()) if (affected(key)) this.#touch(key, this.#changed);
    this.#touchAll(affected);
  }

  stop(): void {
    this.#assignment = undefined;
    this.#standby.end();
    clearImmediate(this.#draining);
    for (const key of this.#hosted.keys()) this.#stopActor(key);
  }

  #onChange(key: string): void {
    if (!this.#assignment) return;
    if (this.#peersUnknown || this.#assignment.owns(key)) this.#touch(key, this.#changed);
    if (!this.#hosted.has(key)) this.#recent.set(key, true);
  }

  #touchAll(filter: (key: string) => boolean): void {
    if (this.#assignment)
      for (const key of this.store.workloads.keys()) if (filter(key)) this.#touch(key, this.#backlog);
  }

  #touch(key: string, queue: Set<string>): void {
    if (!this.#assignment) return;
    queue.add(key);
    this.#draining ??= setImmediate(() => this.#drain());
  }

  #drain(): void {
    const end = performance.now() + SLICE_MS;
    for (const queue of [this.#changed, this.#backlog]) {
      for (const key of queue) {
        queue.delete(key);
        try {
          this.#sync(key);
        } catch (error) {
          this.#onCrash(key, error);
        }
        if (performance.now() > end) break;
      }
    }
    this.#draining = this.backlog > 0 ? setImmediate(() => this.#drain()) : undefined;
  }

  #sync(key: string): void {
    const view = this.store.view(key);
    if (!view || !concernsUsher(view)) {
      this.#standby.forget(key);
      this.#crashes.delete(key);
      return this.#stopActor(key);
    }
    if (!this.#assignment?.owns(key) && !(this.#peersUnknown && this.#standby.adopts(key, view)))
      return this.#stopActor(key);
    const hosted = this.#hosted.get(key);
    if (hosted?.uid === view.workload.uid) return hosted.actor.send({ type: 'observed', view });
    this.#stopActor(key);
    this.#startActor(key, view);
  }

  #startActor(key: string, view: StoredView): void {
    const parent = this.#parents.next().value;
    const actor = createActor(this.#machine, { id: key, parent, input: { view, now: this.now } });
    const hosted = new Hosted(key, view.workload.uid, actor, parent, this.#listeners);
    this.#hosted.set(key, hosted);
    actor.subscribe(hosted);
    actor.start();
    if (this.#hosted.has(key)) this.emit('actor', key, actor);
  }

  #stopActor(key: string): void {
    const hosted = this.#hosted.get(key);
    if (!hosted) return;
    this.#hosted.delete(key);
    hosted.parent.send({ type: 'stop', child: hosted.actor });
    this.emit('actor', key);
  }

  #onSnapshot(hosted: Hosted, context: WorkloadContext): void {
    const { key } = hosted;
    this.flusher.reconsider(context);
    const [from, to] = [hosted.state, context.state];
    hosted.state = to;
    try {
      if (from !== to) this.emit('transition', { key, from, to, causes: context.causes, context });
      this.emit('step', key, context);
    } catch (error) {
      // XState would rethrow a subscriber's error outside any handler, and end the process.
      this.log.error({ workload: key, cause: messageOf(error) }, 'a listener for transitions threw');
    }
  }

  /** A fresh actor takes over at the Workload's next change, or after a while. */
  #onCrash(key: string, error: unknown): void {
    this.#stopActor(key);
    const cause = messageOf(error);
    if (this.#crashes.get(key) !== cause)
      this.log.error({ workload: key, cause }, 'the actor threw; it will be started again');
    this.#crashes.set(key, cause);
    this.#later.add(key, RESTART_AFTER_MS);
  }
}
