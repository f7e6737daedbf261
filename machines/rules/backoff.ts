/** The pause before a retry, wherever one is made: it doubles with each failure, up to a limit. */
export interface Backoff {
  readonly first: number;
  readonly longest: number;
}

/** `failures` counts from 1. */
export function pauseAfter(failures: number, { first, longest }: Backoff): number {
  // 2^31 already passes any int32 maximum, and a larger power would end in 0 × Infinity.
  return Math.max(0, Math.min(first * 2 ** Math.min(failures - 1, 31), longest));
}
