/** A share that changes over time, in a bounded number of samples. */
type Sample = readonly [at: number, share: number];

const MOST_SAMPLES = 120;

export const iso = (time: number): string => new Date(time).toISOString();

/** Halves the samples. Each pair becomes its mean over time, so the hours that they add up to stay the same. */
export function thinned(samples: readonly Sample[]): Sample[] {
  return samples.flatMap((sample, index): Sample[] => {
    const [second, third] = [samples[index + 1], samples[index + 2]];
    if (index % 2 === 1) return second ? [] : [sample];
    if (!second || !third) return [sample];
    const area = sample[1] * (second[0] - sample[0]) + second[1] * (third[0] - second[0]);
    return [[sample[0], area / (third[0] - sample[0] || 1)]];
  });
}

export class Shares {
  #samples: Sample[] = [];

  get records(): { at: string; share: number }[] {
    return this.#samples.map(([at, share]) => ({ at: iso(at), share }));
  }

  /** False if the share has not changed. */
  add(at: number, share: number): boolean {
    const [lastAt = at, lastShare] = this.#samples.at(-1) ?? [];
    if (share === lastShare) return false;
    // A push would leave spare capacity, which counts when 100,000 logs each hold one sample.
    this.#samples = this.#samples.concat([[Math.max(at, lastAt), share]]);
    if (this.#samples.length > MOST_SAMPLES) this.#samples = thinned(this.#samples);
    return true;
  }
}
