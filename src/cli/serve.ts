/** The process of `usher run`: a worker, what it serves, and its end. */
import { setFlagsFromString } from 'node:v8';
import { pino, type LevelWithSilent } from 'pino';
import { startConsole, type ConsoleOptions } from '../observability/console/console.ts';
import { serveDryRun, type DryRunOptions } from '../observability/dry-run/run.ts';
import { publishHistory } from '../observability/history/history.ts';
import type { Retention } from '../observability/history/stream.ts';
import { listen, type Address } from '../http.ts';
import { metricsRoute } from '../observability/metrics/metrics.ts';
import { probeRoutes, serveRoutes } from '../observability/probes.ts';
import { Worker, type WorkerOptions } from '../sharding/worker.ts';

export interface RunOptions extends WorkerOptions, DryRunOptions, ConsoleOptions, Retention {
  readonly dryRun?: boolean;
  readonly http?: Address;
  readonly logLevel: LevelWithSilent;
}

export async function serve(options: RunOptions): Promise<void> {
  // By default V8 lets a heap grow to four times what is alive, and this one is mostly views that stay.
  setFlagsFromString('--heap-growing-percent=15');
  const log = pino({
    level: options.logLevel,
    base: { worker: options.workerId },
    formatters: { level: (level) => ({ level }) },
  });
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  if (options.dryRun) return serveDryRun(options, log, signalled);
  const worker = new Worker(options, log);
  const history = publishHistory(worker, options);
  const ended = Promise.race([signalled, worker.failure]);
  ended.catch(() => undefined);
  try {
    const routes = probeRoutes(worker);
    if (options.http) routes.set('/metrics', metricsRoute(worker, history));
    const http = options.http && (await listen(options.http, '--http', serveRoutes(routes)));
    const site = await startConsole(worker, options);
    const { lifecycle, controllerName } = options;
    log.info(
      { server: worker.client.connection.server, lifecycle, controllerName, http: http?.url, console: site?.url },
      'started',
    );
    await ended;
  } finally {
    await worker.stop();
  }
  log.info('stopped');
}
