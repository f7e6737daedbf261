/** A stock Kueue on loopback, beside a local cluster that has Kueue's published CRDs. */
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../src/errors.ts';
import { WORKLOADS } from '../../src/kube/resources.ts';
import { podSet, workload } from './builders.ts';
import { startChild, type Child } from './child.ts';
import type { Cluster } from './cluster.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { waitFor } from './wait.ts';
import { webhookConfigurations } from './webhook.ts';

export interface KueueOptions {
  /** Its program. By default, KUEUE_BIN. */
  readonly bin?: string;
  readonly featureGates?: Readonly<Record<string, boolean>>;
  /** This and `resources` are the fields of those names in Kueue's Configuration. */
  readonly waitForPodsReady?: object;
  readonly resources?: object;
  readonly qps?: number;
  readonly burst?: number;
}

const METRICS_CERTS = '/etc/kueue/metrics/certs';

function lendCertificate(cluster: Cluster, directory: string): void {
  mkdirSync(directory, { recursive: true });
  for (const part of ['key', 'crt'])
    copyFileSync(join(cluster.directory, `apiserver.${part}`), join(directory, `tls.${part}`));
}

/** While they are there and Kueue is not, no Workload can be written. */
export async function removeKueueWebhooks({ client }: Cluster): Promise<void> {
  for (const kind of ['Mutating', 'Validating'] as const)
    await client.delete(webhookConfigurations(kind), { name: 'kueue' });
}

async function installWebhooks(cluster: Cluster, port: number): Promise<void> {
  const caBundle = readFileSync(join(cluster.directory, 'apiserver.crt')).toString('base64');
  for (const [kind, verb] of [
    ['Mutating', 'mutate'],
    ['Validating', 'validate'],
  ] as const) {
    const webhook = (group: string, version: string, name: string, resources: string[]): object => ({
      name: `${verb}.${name}.kueue.x-k8s.io`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: {
        caBundle,
        url: `https://${LOOPBACK}:${port}/${verb}-${group.replaceAll('.', '-')}-${version}-${name}`,
      },
      rules: [
        {
          apiGroups: [group],
          apiVersions: [version],
          resources,
          operations: verb === 'mutate' ? ['CREATE'] : ['CREATE', 'UPDATE'],
        },
      ],
    });
    const workloads = verb === 'mutate' ? ['workloads'] : ['workloads', 'workloads/status'];
    const webhooks = [
      webhook('kueue.x-k8s.io', 'v1beta2', 'workload', workloads),
      webhook('batch', 'v1', 'job', ['jobs']),
    ];
    await cluster.client.apply(webhookConfigurations(kind), { metadata: { name: 'kueue' }, webhooks }, 'usher-sandbox');
  }
}

/** It calls the API server as the user `kueue`, by default with the concurrency and rate limit that Kueue ships. */
export async function startKueue(cluster: Cluster, options: KueueOptions = {}): Promise<Child> {
  const { bin = process.env.KUEUE_BIN, featureGates, waitForPodsReady, resources, qps = 300, burst = 500 } = options;
  if (!bin) throw new Error('Set KUEUE_BIN to the path of Kueue’s program.');
  const [port, healthPort] = [await freePort(), await freePort()];
  const certDir = join(cluster.directory, 'kueue-certs');
  lendCertificate(cluster, certDir);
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
      health: { healthProbeBindAddress: `${LOOPBACK}:${healthPort}` },
      metrics: { bindAddress: '0' },
      webhook: { host: LOOPBACK, port, certDir },
      leaderElection: { leaderElect: false },
      internalCertManagement: { enable: false },
      featureGates: { VisibilityOnDemand: false, ...featureGates },
      controller: { groupKindConcurrency },
      clientConnection: { qps, burst },
      integrations: { frameworks: ['batch/job'] },
      waitForPodsReady,
      resources,
    }),
  );
  const command = [bin, `--config=${config}`, '--zap-log-level=error'];
  const kueue = startChild('kueue', command, { ...process.env, KUBECONFIG: cluster.kubeconfigFor('kueue') });
  const guard = kueue.assertRunning;
  await waitFor('Kueue', async () => (await fetch(`http://${LOOPBACK}:${healthPort}/readyz`)).ok, { guard });
  await installWebhooks(cluster, port);
  // The API server takes a moment to pick a webhook up. This one refuses a reserved resource name.
  const invalid = workload('probe', { podSets: [podSet('main', 1, { pods: '1' })] });
  const isRefused = (): Promise<boolean> =>
    cluster.client.create(WORKLOADS, invalid, { query: { dryRun: 'All' } }).then(
      () => false,
      (error: unknown) => messageOf(error).includes('denied the request'),
    );
  await waitFor('its webhook', isRefused, { guard });
  return kueue;
}
