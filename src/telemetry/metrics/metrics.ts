/** The route `/metrics`. */
import { Registry, collectDefaultMetrics } from 'prom-client';
import type { Worker } from '../../sharding/worker.ts';
import { sharedRuns } from '../../util/shared-runs.ts';
import type { Reply } from '../probes.ts';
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

  return sharedRuns(async () => {
    await refresh();
    return { status: 200, body: Buffer.from(await registry.metrics()), contentType: registry.contentType };
  });
}
