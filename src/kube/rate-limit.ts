/** A token bucket that holds one second's worth. Background calls get only the tokens that nothing else waits for. */
export class RateLimit {
  #tokens: number;
  #filledAt = performance.now();
  #timer?: NodeJS.Timeout;
  readonly #waiting: (() => void)[] = [];
  readonly #background: (() => void)[] = [];

  constructor(private readonly perSecond: number) {
    this.#tokens = Math.max(1, perSecond);
  }

  take(background = false): Promise<void> {
    return new Promise((resolve) => {
      (background ? this.#background : this.#waiting).push(resolve);
      if (!this.#timer) this.#serve();
    });
  }

  #serve(): void {
    const now = performance.now();
    this.#tokens = Math.min(
      Math.max(1, this.perSecond),
      this.#tokens + ((now - this.#filledAt) * this.perSecond) / 1000,
    );
    this.#filledAt = now;
    this.#timer = undefined;
    while (this.#waiting.length + this.#background.length > 0) {
      if (this.#tokens < 1) {
        this.#timer = setTimeout(() => this.#serve(), ((1 - this.#tokens) * 1000) / this.perSecond);
        return;
      }
      this.#tokens -= 1;
      (this.#waiting.shift() ?? this.#background.shift())?.();
    }
  }
}
