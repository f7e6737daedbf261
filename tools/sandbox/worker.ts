/** A real `usher run` process. */
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { startChild, type Child, type Exit } from './child.ts';
import { PACKAGE_ROOT, USHER_BIN } from './paths.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { environmentWithout } from './tools.ts';
import { waitFor } from './wait.ts';

export interface WorkerOptions {
  readonly kubeconfig: string;
  readonly args?: readonly string[];
  readonly env?: NodeJS.ProcessEnv;
  /** Another release's `usher.js`. */
  readonly bin?: string;
  /** How far its wall clock is ahead, or behind if negative. */
  readonly clockAheadMs?: number;
}

export interface WorkerProcess extends Child {
  readonly httpUrl: string;
  /** Resolves when /readyz is 200; rejects, with the end of the log, if the process exits first. */
  readonly ready: () => Promise<void>;
  /** SIGTERM, even if it is paused; SIGKILL if that has not ended it in 30 s. */
  readonly stop: () => Promise<Exit>;
}

const WRONG_CLOCK = pathToFileURL(join(PACKAGE_ROOT, 'dist/tools/sandbox/wrong-clock.js')).href;

export async function startWorker(options: WorkerOptions): Promise<WorkerProcess> {
  const { kubeconfig, args = [], env, bin = USHER_BIN, clockAheadMs } = options;
  const node = [process.execPath, ...(clockAheadMs ? ['--import', `${WRONG_CLOCK}?aheadMs=${clockAheadMs}`] : [])];
  const address = `${LOOPBACK}:${await freePort()}`;
  const httpUrl = `http://${address}`;
  const command = [...node, bin, 'run', '--kubeconfig', kubeconfig, '--http', address, ...args];
  // The user's own settings would point it at their NATS, or at a context that this kubeconfig lacks.
  const child = startChild('usher run', command, { ...environmentWithout(/^(USHER_|KUBECONFIG$)/), ...env });
  const isReady = async (): Promise<boolean> => {
    const response = await fetch(`${httpUrl}/readyz`, { signal: AbortSignal.timeout(5_000) });
    await response.arrayBuffer();
    return response.ok;
  };
  return {
    ...child,
    httpUrl,
    ready: async () => void (await waitFor('a worker to be ready', isReady, { guard: child.assertRunning })),
    stop: () => {
      child.signal('SIGTERM');
      child.signal('SIGCONT');
      const timer = setTimeout(() => child.signal('SIGKILL'), 30_000);
      return child.exited.finally(() => clearTimeout(timer));
    },
  };
}
