/** Drives the worker machine from heartbeats and the health of the watches, and says which shards are ours. */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { createActor } from 'xstate';
import type { Lifecycle } from '../../machines/rules/view.ts';
import { workerMachine, type WorkerEvent, type WorkerState } from '../../machines/worker.ts';
import { UserError } from '../util/errors.ts';
import type { Fault } from '../util/faults.ts';
import { Assignment } from './assignment.ts';
import type { Bus } from './bus.ts';
import { BEAT_MS, conflictBetween, faultsToSend, parseHeartbeat, yieldsTo, type Heartbeat } from './heartbeat.ts';
import { Roster } from './roster.ts';

export interface MembershipOptions {
  readonly id: string;
  readonly shards: number;
  readonly lifecycle: Lifecycle;
  readonly controllerName: string;
  readonly bus: Bus;
  readonly watchesHealthy: () => boolean;
  readonly actors: () => number;
  readonly faults?: () => readonly Fault[];
  /** The API server's time, so that workers with different clocks agree on who came first. */
  readonly now?: () => number;
}

interface MembershipEvents {
  state: [state: WorkerState];
  /** `peersUnknown` is true while NATS cannot be heard. The event is also sent when only that has changed. */
  assigned: [assignment: Assignment, peersUnknown: boolean];
  refused: [error: unknown];
}

/** Counted in heartbeats, not in time, so that a stall of our own does not look like a lost NATS. */
const NATS_LOST_AFTER_BEATS = 6;

export class Membership extends EventEmitter<MembershipEvents> {
  malformed = 0;
  assignment?: Assignment;
  readonly #actor = createActor(workerMachine).start();
  readonly #roster = new Roster();
  readonly #instance = randomUUID();
  readonly #createdAt = performance.now();
  /** Our latest heartbeats by sequence number, to know them when NATS sends them back. */
  readonly #sent = new Map<number, { text: string; at: number }>();
  #startedAt = Date.now();
  #joinedAt?: number;
  #sequence = 0;
  #echoed = 0;
  #echoesInARow = 0;
  #unanswered = 0;
  #peersUnknown = false;
  #timer?: NodeJS.Timeout;

  constructor(private readonly options: MembershipOptions) {
    super();
  }

  get state(): WorkerState {
    return this.#actor.getSnapshot().value;
  }

  /** This worker first, then every peer that it hears. */
  get fleet(): Heartbeat[] {
    return [this.#heartbeat(), ...this.#roster.beats];
  }

  start(): void {
    this.options.bus.listen((text) => this.#receive(text)).catch((error: unknown) => this.emit('refused', error));
    this.#timer = setInterval(() => this.tick(), BEAT_MS);
    this.#beat();
  }

  /** Peers take the shards over as soon as they hear this. */
  leave(): void {
    clearInterval(this.#timer);
    this.#send({ type: 'stop' });
  }

  tick(): void {
    // The API server's time is learned while the watches sync.
    if (this.state === 'syncing') this.#startedAt = Math.round(this.#now() - (performance.now() - this.#createdAt));
    this.#send({ type: this.options.watchesHealthy() ? 'watches.healthy' : 'watches.failed' });
    if (++this.#unanswered > NATS_LOST_AFTER_BEATS) this.#send({ type: 'heartbeat.lost' });
    this.#beat();
  }

  #now(): number {
    return this.options.now?.() ?? Date.now();
  }

  #send(event: WorkerEvent): void {
    const before = this.state;
    this.#actor.send(event);
    if (this.state === before) return;
    if (before === 'stale') this.#roster.forgive(performance.now());
    if (this.state === 'joined' && this.#echoed > 0) this.#joinedAt ??= this.#now();
    this.emit('state', this.state);
    this.#reassign();
    this.#beat();
  }

  #heartbeat(): Heartbeat {
    const { id, shards, lifecycle, controllerName, actors, faults } = this.options;
    return {
      v: 1,
      id,
      instance: this.#instance,
      sequence: this.#sequence,
      state: this.state,
      startedAt: this.#startedAt,
      joinedAt: this.#joinedAt,
      shards,
      lifecycle,
      controllerName,
      owned: [...(this.assignment?.owned ?? [])],
      actors: actors(),
      faults: faultsToSend(faults?.() ?? []),
    };
  }

  #beat(): void {
    this.#sequence += 1;
    const text = JSON.stringify(this.#heartbeat());
    this.#sent.set(this.#sequence, { text, at: performance.now() });
    this.#sent.delete(this.#sequence - 4 * NATS_LOST_AFTER_BEATS);
    this.options.bus.publish(text);
  }

  #receive(text: string): void {
    // Our own latest heartbeat needs no parsing.
    if (text === this.#sent.get(this.#sequence)?.text) this.#onEcho(this.#sequence);
    else {
      const beat = parseHeartbeat(text);
      if (!beat) this.malformed += 1;
      else if (beat.instance === this.#instance) this.#onEcho(beat.sequence);
      else this.#onPeer(beat);
    }
    this.#reassign();
  }

  #onEcho(sequence: number): void {
    const sentAt = this.#sent.get(sequence)?.at;
    if (sentAt === undefined || sequence <= this.#echoed) return;
    const interrupted = sequence > this.#echoed + 1 || this.#unanswered > NATS_LOST_AFTER_BEATS;
    if (interrupted) this.#roster.forgive(performance.now());
    this.#echoesInARow = interrupted ? 1 : this.#echoesInARow + 1;
    this.#echoed = sequence;
    this.#unanswered = 0;
    if (this.state !== 'stale') this.#roster.expireAsOf(sentAt);
    if (this.#echoesInARow >= this.options.bus.echoesToJoin) this.#send({ type: 'peers.known' });
  }

  #onPeer(peer: Heartbeat): void {
    const own = this.#heartbeat();
    const conflict = conflictBetween(own, peer);
    if (conflict === undefined) this.#roster.hear(peer, performance.now());
    else if (peer.state !== 'leaving' && own.state !== 'leaving' && yieldsTo(own, peer))
      this.emit('refused', new UserError(conflict));
  }

  #reassign(): void {
    const peersUnknown = this.state === 'blind';
    if (this.state !== 'joined' && !peersUnknown) return;
    const { id, shards } = this.options;
    const members = [id, ...this.#roster.memberIds].sort();
    // A worker that cannot hear NATS keeps its shards. One that has never had any takes what no known peer has.
    const keep = peersUnknown || String(members) === String(this.assignment?.members);
    const assignment = (keep && this.assignment) || new Assignment(id, members, shards);
    if (assignment === this.assignment && peersUnknown === this.#peersUnknown) return;
    [this.assignment, this.#peersUnknown] = [assignment, peersUnknown];
    this.emit('assigned', assignment, peersUnknown);
  }
}
