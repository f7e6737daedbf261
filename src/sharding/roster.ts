/** Which peers are alive. Times are this process's monotonic clock. */
import type { Heartbeat } from './heartbeat.ts';

const DEAD_AFTER_MS = 1_500;
/** Peers reconnect a little later than we do, and a cluster's routes later still. */
const GRACE_MS = 1_000;

interface Peer {
  beat: Heartbeat;
  heardAt: number;
  /** When it last said that it was fit to hold shards. */
  fitAt: number;
}

export class Roster {
  readonly #peers = new Map<string, Peer>();
  #heardUpTo = -Infinity;

  hear(beat: Heartbeat, now: number): void {
    if (beat.state === 'leaving') return void this.#peers.delete(beat.instance);
    // A restarted worker replaces its former self at once.
    for (const [instance, peer] of this.#peers)
      if (peer.beat.id === beat.id && instance !== beat.instance) this.#peers.delete(instance);
    const fit = beat.state === 'joined' || beat.state === 'blind';
    const fitAt = fit ? now : (this.#peers.get(beat.instance)?.fitAt ?? -Infinity);
    this.#peers.set(beat.instance, { beat, heardAt: now, fitAt });
  }

  /**
   * Our own heartbeat, sent at `sentAt`, has come back, so all that NATS had for us before then has been read.
   * Measuring silence up to that moment, and not up to now, keeps our own stalls from looking like others' deaths.
   */
  expireAsOf(sentAt: number): void {
    this.#heardUpTo = sentAt;
    for (const [instance, peer] of this.#peers) if (sentAt - peer.heardAt > DEAD_AFTER_MS) this.#peers.delete(instance);
  }

  /** After a time in which we could not hear the peers, their silence starts again from nothing. */
  forgive(now: number): void {
    for (const peer of this.#members()) peer.heardAt = peer.fitAt = now + GRACE_MS;
  }

  get memberIds(): string[] {
    return this.#members().map(({ beat }) => beat.id);
  }

  get beats(): Heartbeat[] {
    return [...this.#peers.values()].map(({ beat }) => beat);
  }

  #members(): Peer[] {
    return [...this.#peers.values()].filter(({ fitAt }) => fitAt > this.#heardUpTo - DEAD_AFTER_MS);
  }
}
