/** Drives the worker machine from heartbeats and the health of the watches, and says which shards are ours. */
import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { createActor } from 'xstate';
import type { Lifecycle } from '../../machines/rules/view.ts';
import { workerMachine, type WorkerEvent, type WorkerState } from '../../machines/worker.ts';
import { UserError } from '../errors.ts';
import { Assignment } from './assignment.ts';
import type { Bus } from './bus.ts';
import { BEAT_MS, conflictBetween, parseHeartbeat, yieldsTo, type Heartbeat } from './heartbeat.ts';
import { Roster } from './roster.ts';

export interface MembershipOptions {
  readonly id: string;
  readonly shards: number;
  readonly lifecycle: Lifecycle;
  readonly controllerName: string;
  readonly bus: Bus;
  readonly watchesHealthy: () => boolean;
  readonly actors: () => number;
}

interface MembershipEvents {
  state: [state: WorkerState];
  /** Also sent with the same assignment, when only `blind` has changed. */
  assigned: [assignment: Assignment, blind: boolean];
  refused: [error: unknown];
}

/** Counted in heartbeats, not in time, so that a stall of our own does not look like a lost NATS. */
const BLIND_AFTER_BEATS = 6;

export class Membership extends EventEmitter<MembershipEvents> {
  malformed = 0;
  assignment?: Assignment;
  readonly #actor = createActor(workerMachine).start();
  readonly #roster = new Roster();
  readonly #instance = randomUUID();
  readonly #startedAt = Date.now();
  readonly #sentAt = new Map<number, number>();
  #joinedAt?: number;
  #sequence = 0;
  #echoed = 0;
  #echoesInARow = 0;
  #unanswered = 0;
  #blind = false;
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
    this.#send({ type: this.options.watchesHealthy() ? 'watches.healthy' : 'watches.failed' });
    if (++this.#unanswered > BLIND_AFTER_BEATS) this.#send({ type: 'heartbeat.lost' });
    this.#beat();
  }

  #send(event: WorkerEvent): void {
    const before = this.state;
    this.#actor.send(event);
    if (this.state === before) return;
    if (before === 'stale') this.#roster.forgive(performance.now());
    if (this.state === 'joined' && this.#echoed > 0) this.#joinedAt ??= Date.now();
    this.emit('state', this.state);
    this.#reassign();
    this.#beat();
  }

  #heartbeat(): Heartbeat {
    const { id, shards, lifecycle, controllerName, actors } = this.options;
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
    };
  }

  #beat(): void {
    this.#sentAt.set(++this.#sequence, performance.now());
    this.#sentAt.delete(this.#sequence - 4 * BLIND_AFTER_BEATS);
    this.options.bus.publish(JSON.stringify(this.#heartbeat()));
  }

  #receive(text: string): void {
    const beat = parseHeartbeat(text);
    if (!beat) this.malformed += 1;
    else if (beat.instance === this.#instance) this.#onEcho(beat.sequence);
    else this.#onPeer(beat);
    this.#reassign();
  }

  #onEcho(sequence: number): void {
    const sentAt = this.#sentAt.get(sequence);
    if (sentAt === undefined || sequence <= this.#echoed) return;
    const interrupted = sequence > this.#echoed + 1 || this.#unanswered > BLIND_AFTER_BEATS;
    if (interrupted) this.#roster.forgive(performance.now());
    this.#echoesInARow = interrupted ? 1 : this.#echoesInARow + 1;
    this.#echoed = sequence;
    this.#unanswered = 0;
    if (this.state !== 'stale') this.#roster.judge(sentAt);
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
    const blind = this.state === 'blind';
    if (this.state !== 'joined' && !blind) return;
    const { id, shards } = this.options;
    const members = [id, ...this.#roster.memberIds].sort();
    // A blind worker keeps its shards. One that has never had any takes what no known peer has.
    const keep = blind || String(members) === String(this.assignment?.members);
    const assignment = (keep && this.assignment) || new Assignment(id, members, shards);
    if (assignment === this.assignment && blind === this.#blind) return;
    [this.assignment, this.#blind] = [assignment, blind];
    this.emit('assigned', assignment, blind);
  }
}
