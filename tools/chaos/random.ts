import { hash } from 'node:crypto';

/** A seeded stream. Each part of a run has its own, so that timing cannot change what another draws. */
export class Random {
  #drawn = 0;

  constructor(
    private readonly seed: number,
    private readonly stream: string,
  ) {}

  between(least: number, most: number): number {
    const unit = hash('sha256', `${this.seed}/${this.stream}/${this.#drawn++}`, 'buffer').readUInt32BE() / 2 ** 32;
    return least + unit * (most - least);
  }

  pick<T>(items: readonly T[]): T {
    return items[Math.floor(this.between(0, items.length))] as T;
  }

  /** Deals every item once before any comes again. */
  *deck<T>(items: readonly T[]): Generator<T, never> {
    for (;;) {
      const keyed = items.map((item) => ({ item, key: this.between(0, 1) }));
      yield* keyed.sort((a, b) => a.key - b.key).map(({ item }) => item);
    }
  }
}
