/** Stopping what was started, last first. */
import { UserError } from '../../src/util/errors.ts';

export type Defer = (stop: () => unknown) => void;

/** Runs `body`, then stops what it deferred. */
export async function scoped<T>(body: (defer: Defer) => Promise<T>): Promise<T> {
  const stops: (() => unknown)[] = [];
  try {
    return await body((stop) => void stops.unshift(stop));
  } finally {
    for (const stop of stops) await stop();
  }
}

export class Interrupted extends UserError {}

/** Like `scoped`, but Ctrl-C ends it with `Interrupted`. What `body` was still starting dies with this process. */
export function untilInterrupted<T>(body: (defer: Defer) => Promise<T>): Promise<T> {
  const signalled = new Promise<never>((_, reject) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
      process.on(signal, () => reject(new Interrupted('Interrupted; nothing is left running.')));
  });
  return scoped((defer) => Promise.race([body(defer), signalled]));
}
