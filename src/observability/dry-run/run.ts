/** The process of `usher run --dry-run`. */
import type { Logger } from 'pino';
import { listen } from '../../http.ts';
import { serveRoutes, type Routes } from '../probes.ts';
import { Trial, type TrialOptions } from './trial.ts';

export type { TrialOptions };

export async function runTrial(options: TrialOptions, log: Logger, signalled: Promise<unknown>): Promise<void> {
  const trial = new Trial(options, log);
  const ended = Promise.race([signalled, trial.failure]);
  ended.catch(() => undefined);
  try {
    const routes: Routes = new Map([
      ['/healthz', () => ({ status: 200, body: 'ok\n' })],
      ['/readyz', () => ({ status: trial.ready ? 200 : 503, body: 'dry run\n' })],
    ]);
    const http = options.http && (await listen(options.http, '--http', serveRoutes(routes)));
    const { lifecycle, controllerName } = options;
    log.info({ server: trial.client.connection.server, lifecycle, controllerName, http: http?.url }, 'dry run started');
    await ended;
  } finally {
    await trial.stop();
  }
}
