/** A worker's part in the console: it always answers inspectors, and with `--console` it serves the page. */
import type { WorkerState } from '../../machines/worker.ts';
import type { Worker } from '../sharding/worker.ts';
import { cachedHistory, rememberHistory } from '../telemetry/history/history.ts';
import type { Address, Listening } from '../util/http.ts';
import { localChannel, natsChannel } from './inspector/channel.ts';
import { serveInspectors } from './inspector/leases.ts';
import { inspectorRoutes } from './inspector/routes.ts';
import { consoleRoutes } from './routes.ts';
import { serveSite } from './site.ts';

export interface ConsoleOptions {
  readonly console?: Address;
  readonly inspectorUrl: URL;
}

const WARNINGS: Partial<Record<WorkerState, string>> = {
  syncing: 'This worker is still reading the cluster, so the list is not complete.',
  blind: 'This worker cannot reach NATS, so it shows its peers as it last heard them.',
  stale: 'This worker cannot watch the API server, so what it shows may be out of date.',
};

export async function startConsole(worker: Worker, options: ConsoleOptions): Promise<Listening | undefined> {
  const { nats, store, membership } = worker;
  const channel = nats ? natsChannel(nats.connected, nats.prefix) : localChannel();
  serveInspectors(worker, channel);
  if (!options.console) return undefined;
  return serveSite(options.console, '--console', {
    ...inspectorRoutes(channel, options.inspectorUrl),
    ...consoleRoutes({
      store,
      now: () => worker.client.now(),
      fleet: () => membership.fleet,
      warning: () => WARNINGS[membership.state],
      history: nats ? cachedHistory(nats.connected, nats.prefix) : rememberHistory(worker),
    }),
  });
}
