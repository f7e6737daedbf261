/** A stock Kueue on loopback, beside a local cluster that has Kueue's published CRDs. */
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { WORKLOADS } from '../../src/kube/resources.ts';
import { QUEUE_LABEL, podSet, workload } from './builders.ts';
import { startChild, type Child } from './child.ts';
import type { Cluster } from './cluster.ts';
import { installWebhooks, isDenied, lendCertificate, listenersFor } from './controller-webhooks.ts';
import { JOB_SETS } from './jobset.ts';
import { JOBS, PODS } from './kinds.ts';
import { waitFor } from './wait.ts';
import { webhookConfigurations } from './webhook.ts';

export interface KueueOptions {
  /** Its program. By default, KUEUE_BIN. */
  readonly bin?: string;
  readonly featureGates?: Readonly<Record<string, boolean>>;
  /** This and `resources` are the fields of those names in Kueue's Configuration. */
  readonly waitForPodsReady?: object;
  readonly resources?: object;
  /** Turns its JobSet integration on, which needs `startJobSet` first. */
  readonly jobSets?: boolean;
  /** Turns its integration of plain pods on, for those in a queue. */
  readonly pods?: boolean;
  readonly qps?: number;
  readonly burst?: number;
}

const IN_A_QUEUE = { key: QUEUE_LABEL, operator: 'Exists' };
/** Kueue refuses to manage plain pods without this. */
const OUTSIDE_THE_SYSTEM = {
  key: 'kubernetes.io/metadata.name',
  operator: 'NotIn',
  values: ['kube-system', 'kueue-system'],
};
const METRICS_CERTS = '/etc/kueue/metrics/certs';

/** While they are there and Kueue is not, no Workload can be written. */
export async function removeKueueWebhooks({ client }: Cluster): Promise<void> {
  for (const kind of ['Mutating', 'Validating'] as const)
    await client.delete(webhookConfigurations(kind), { name: 'kueue' });
}

/** It calls the API server as the user `kueue`, by default with the concurrency and rate limit that Kueue ships. */
export async function startKueue(cluster: Cluster, options: KueueOptions = {}): Promise<Child> {
  const { bin = process.env.KUEUE_BIN, featureGates, waitForPodsReady, resources, qps = 300, burst = 500 } = options;
  if (!bin) throw new Error('Set KUEUE_BIN to the path of Kueue’s program.');
  const { port, settings, isReady } = await listenersFor(cluster, 'kueue');
  // Kueue reads this fixed directory even with its metrics off.
  if (!existsSync(join(METRICS_CERTS, 'tls.crt'))) lendCertificate(cluster, METRICS_CERTS);
  const config = join(cluster.directory, 'kueue.json');
  const groupKindConcurrency = {
    'Job.batch': 5,
    'Workload.kueue.x-k8s.io': 10,
    'LocalQueue.kueue.x-k8s.io': 5,
    'ClusterQueue.kueue.x-k8s.io': 5,
  };
  writeFileSync(
    config,
    JSON.stringify({
      apiVersion: 'config.kueue.x-k8s.io/v1beta2',
      kind: 'Configuration',
      ...settings,
      featureGates: { VisibilityOnDemand: false, ...featureGates },
      controller: { groupKindConcurrency },
      clientConnection: { qps, burst },
      integrations: {
        frameworks: [
          'batch/job',
          ...(options.jobSets ? ['jobset.x-k8s.io/jobset'] : []),
          ...(options.pods ? ['pod'] : []),
        ],
      },
      managedJobsNamespaceSelector: { matchExpressions: [OUTSIDE_THE_SYSTEM] },
      waitForPodsReady,
      resources,
    }),
  );
  const command = [bin, `--config=${config}`, '--zap-log-level=error'];
  const kueue = startChild('kueue', command, { ...process.env, KUBECONFIG: cluster.kubeconfigFor('kueue') });
  const guard = kueue.assertRunning;
  await waitFor('Kueue', isReady, { guard });
  await installWebhooks(cluster, 'kueue', port, [
    { resource: WORKLOADS, validates: { resources: ['workloads', 'workloads/status'] } },
    { resource: JOBS },
    ...(options.pods ? [{ resource: PODS, objectSelector: { matchExpressions: [IN_A_QUEUE] } }] : []),
    ...(options.jobSets ? [{ resource: JOB_SETS }] : []),
  ]);
  // The name of this resource is reserved.
  const invalid = workload('probe', { podSets: [podSet('main', 1, { pods: '1' })] });
  await waitFor('its webhook', () => isDenied(cluster, WORKLOADS, invalid), { guard });
  return kueue;
}
