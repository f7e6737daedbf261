/** Puts a worker's faults in its log, and adds the one that no other part would notice: a wrong clock. */
import type { Logger } from 'pino';
import { formatDuration } from '../../machines/rules/text.ts';
import type { KubeClient } from '../kube/client.ts';

/** The gap between the two keeps a clock that is near the limit from filling the log. */
const WRONG_CLOCK_MS = 5_000;
const RIGHT_CLOCK_MS = 3_000;
const CHECK_CLOCK_EVERY_MS = 1_000;

function checkClock({ faults, clockOffsetMs }: KubeClient): void {
  const gap = Math.abs(clockOffsetMs);
  if (gap < RIGHT_CLOCK_MS) faults.clear('clock');
  if (gap < WRONG_CLOCK_MS) return;
  const how = `${formatDuration(gap)} ${clockOffsetMs < 0 ? 'ahead of' : 'behind'}`;
  faults.raise('clock', `this machine's clock is ${how} the API server's; usher goes by the API server's`);
}

/** Returns what stops it. */
export function logFaults(client: KubeClient, log: Logger): () => void {
  client.faults.on('raised', (fault) => log.warn(fault, 'fault'));
  client.faults.on('cleared', ({ topic }) => log.info({ topic }, 'fault healed'));
  const timer = setInterval(() => checkClock(client), CHECK_CLOCK_EVERY_MS).unref();
  return () => clearInterval(timer);
}
