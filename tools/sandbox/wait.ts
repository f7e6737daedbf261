import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/util/errors.ts';

export interface WaitOptions {
  readonly timeoutMs?: number;
  readonly everyMs?: number;
  /** Throws when waiting has become pointless. */
  readonly guard?: () => void;
}

/** Polls until `probe` gives something truthy. A throw counts as "not yet". */
export async function waitFor<T>(
  what: string,
  probe: () => Promise<T> | T,
  { timeoutMs = 120_000, everyMs = 100, guard }: WaitOptions = {},
): Promise<Exclude<NonNullable<T>, false>> {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    guard?.();
    let cause = '';
    try {
      const value = await probe();
      if (value) return value as Exclude<NonNullable<T>, false>;
    } catch (error) {
      cause = ` (${messageOf(error)})`;
    }
    if (performance.now() > deadline) throw new Error(`Timed out waiting for ${what}${cause}`);
    await sleep(everyMs);
  }
}
