/** The route `/metrics`. */
import { Registry, collectDefaultMetrics } from 'prom-client';
import type { Reply } from '../probes.ts';
import type { Worker } from '../../sharding/worker.ts';
import { countCallsAndHandovers, readHealth } from './health.ts';
import { boundedLabels } from './labels.ts';
import { countOutcomes, workloadGauges } from './workloads.ts';

export function metricsRoute(worker: Worker, history?: { readonly dropped: number }): () => Promise<Reply> {
  const registry = new Registry();
  const labels = boundedLabels();
  collectDefaultMetrics({ register: registry });
  countOutcomes(worker, registry, labels);
  countCallsAndHandovers(worker, registry);
  readHealth(worker, registry, () => history?.dropped ?? 0);
  const refresh = workloadGauges(worker, registry, labels);

  // Scrapes that overlap share one pass over the actors.
  let pass: Promise<void> | undefined;
  return async () => {
    await (pass ??= refresh().finally(() => (pass = undefined)));
    return { status: 200, body: await registry.metrics(), contentType: registry.contentType };
  };
}
