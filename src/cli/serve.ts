/** The process of `usher run`: a worker, what it serves, and its end. */
import { pino, type LevelWithSilent } from 'pino';
import { DryRun, type DryRunOptions } from '../commands/dry-run/dry-run.ts';
import { startConsole, type ConsoleOptions } from '../console/console.ts';
import { Worker, type WorkerOptions } from '../sharding/worker.ts';
import { publishHistory } from '../telemetry/history/history.ts';
import type { Retention } from '../telemetry/history/stream.ts';
import { metricsRoute } from '../telemetry/metrics/metrics.ts';
import { probeRoutes, serveRoutes } from '../telemetry/probes.ts';
import { listen, type Address } from '../util/http.ts';
import { tuneCollector } from './collector.ts';

export interface RunOptions extends WorkerOptions, DryRunOptions, ConsoleOptions, Retention {
  readonly dryRun?: boolean;
  readonly http?: Address;
  readonly logLevel: LevelWithSilent;
}

export async function serve(options: RunOptions): Promise<void> {
  const log = pino({
    level: options.logLevel,
    base: { worker: options.workerId },
    formatters: { level: (level) => ({ level }) },
  });
  const signalled = new Promise((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  const running = options.dryRun ? new DryRun(options, log) : new Worker(options, log);
  tuneCollector(running.watches.synced);
  const worker = running instanceof Worker ? running : undefined;
  const history = worker && publishHistory(worker, options);
  const ended = Promise.race([signalled, running.failure]);
  ended.catch(() => undefined);
  try {
    const routes = probeRoutes(running, () => worker?.membership.state ?? 'dry run');
    if (worker && options.http) routes.set('/metrics', metricsRoute(worker, history));
    const http = options.http && (await listen(options.http, '--http', serveRoutes(routes)));
    const site = worker && (await startConsole(worker, options));
    const [{ lifecycle, controllerName }, { server }] = [options, running.client.connection];
    const message = worker ? 'started' : 'dry run started';
    log.info({ server, lifecycle, controllerName, http: http?.url, console: site?.url }, message);
    await ended;
  } finally {
    await running.stop();
  }
  if (worker) log.info('stopped');
}
