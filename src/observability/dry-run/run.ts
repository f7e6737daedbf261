/** The process of `usher run --dry-run`. */
import type { Logger } from 'pino';
import { listen } from '../../http.ts';
import { serveRoutes, type Routes } from '../probes.ts';
import { DryRun, type DryRunOptions } from './dry-run.ts';

export type { DryRunOptions };

export async function serveDryRun(options: DryRunOptions, log: Logger, signalled: Promise<unknown>): Promise<void> {
  const dryRun = new DryRun(options, log);
  const ended = Promise.race([signalled, dryRun.failure]);
  ended.catch(() => undefined);
  try {
    const routes: Routes = new Map([
      ['/healthz', () => ({ status: 200, body: 'ok\n' })],
      ['/readyz', () => ({ status: dryRun.ready ? 200 : 503, body: 'dry run\n' })],
    ]);
    const http = options.http && (await listen(options.http, '--http', serveRoutes(routes)));
    const { lifecycle, controllerName } = options;
    log.info(
      { server: dryRun.client.connection.server, lifecycle, controllerName, http: http?.url },
      'dry run started',
    );
    await ended;
  } finally {
    await dryRun.stop();
  }
}
