/** The API server's time, learned from the `Date` header of its answers. */

/** The range in which the server's time minus `performance.now()` must lie. */
interface Bounds {
  readonly low: number;
  readonly high: number;
}

/** The estimate gives way when most of this many answers contradict it, so one odd header changes nothing. */
const VOTERS = 9;
/** How fast two healthy clocks can drift apart. Old bounds are widened at this rate. */
const DRIFT = 0.0001;
/** `Date.now()` has whole milliseconds. */
const ROUNDING_MS = 2;

const overlap = (a: Bounds, b: Bounds): boolean => a.low <= b.high && b.low <= a.high;
const narrow = (a: Bounds, b: Bounds): Bounds =>
  overlap(a, b) ? { low: Math.max(a.low, b.low), high: Math.min(a.high, b.high) } : a;

export class ServerClock {
  #bounds?: Bounds;
  #learnedAt = 0;
  readonly #recent: Bounds[] = [];

  /**
   * Milliseconds since 1970. The local clock is finer, so it is used for as long as the server agrees with it.
   * Otherwise this is the earliest that the server's time can be, so that no backoff or deadline ends too soon.
   */
  now(): number {
    const local = Date.now();
    const elapsed = performance.now();
    const bounds = this.#boundsAt(elapsed);
    if (!bounds) return local;
    const agrees = overlap(bounds, { low: local - elapsed - ROUNDING_MS, high: local - elapsed + ROUNDING_MS });
    return agrees ? local : Math.floor(elapsed + bounds.low);
  }

  /** The header has whole seconds, and was written between `sentAt` and `answeredAt`, both by `performance.now()`. */
  learn(header: string, sentAt: number, answeredAt: number): void {
    const second = Date.parse(header);
    if (Number.isNaN(second)) return;
    const sample = { low: second - answeredAt, high: second + 1_000 - sentAt };
    if (this.#recent.push(sample) > VOTERS) this.#recent.shift();
    const bounds = narrow(this.#boundsAt(answeredAt) ?? sample, sample);
    const against = this.#recent.filter((other) => !overlap(bounds, other));
    const median = against.sort((a, b) => a.low - b.low)[against.length >> 1];
    this.#bounds = median && against.length > this.#recent.length / 2 ? against.reduce(narrow, median) : bounds;
    this.#learnedAt = answeredAt;
  }

  #boundsAt(elapsed: number): Bounds | undefined {
    const drift = (elapsed - this.#learnedAt) * DRIFT;
    return this.#bounds && { low: this.#bounds.low - drift, high: this.#bounds.high + drift };
  }
}
