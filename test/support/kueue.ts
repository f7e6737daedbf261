/** A stock Kueue, named by KUEUE_BIN, on loopback beside a local cluster. */
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { WORKLOADS } from '../../src/kube/resources.ts';
import { build, freePort, startChild, waitFor, type Child, type Cluster } from '../../tools/sandbox/index.ts';

export const KUEUE_BIN = process.env.KUEUE_BIN;
export const CRDS = process.env.USHER_TEST_CRDS;

/** Kueue needs its published CRDs. Put `KUEUE_NOTE` in the title of what is skipped. */
export const HAS_KUEUE = Boolean(KUEUE_BIN && CRDS);
export const KUEUE_NOTE = HAS_KUEUE ? '' : ' (skipped: set KUEUE_BIN and USHER_TEST_CRDS)';

const METRICS_CERTS = '/etc/kueue/metrics/certs';

function lendCertificate(cluster: Cluster, directory: string) {
  mkdirSync(directory, { recursive: true });
  for (const part of ['key', 'crt'])
    copyFileSync(join(cluster.directory, `apiserver.${part}`), join(directory, `tls.${part}`));
}

function webhookResource(kind: string) {
  return { apiVersion: 'admissionregistration.k8s.io/v1', kind, plural: `${kind.toLowerCase()}s` };
}

export async function removeWebhooks({ client }: Cluster) {
  for (const kind of ['Mutating', 'Validating'])
    await client.delete(webhookResource(`${kind}WebhookConfiguration`), { name: 'kueue' });
}

async function installWebhooks(cluster: Cluster, port: number) {
  const caBundle = readFileSync(join(cluster.directory, 'apiserver.crt')).toString('base64');
  for (const [kind, verb] of [
    ['MutatingWebhookConfiguration', 'mutate'],
    ['ValidatingWebhookConfiguration', 'validate'],
  ] as const) {
    const webhook = (group: string, version: string, name: string, resources: string[]) => ({
      name: `${verb}.${name}.kueue.x-k8s.io`,
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
      clientConfig: {
        caBundle,
        url: `https://127.0.0.1:${port}/${verb}-${group.replaceAll('.', '-')}-${version}-${name}`,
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
    const webhooks = [
      webhook(
        'kueue.x-k8s.io',
        'v1beta2',
        'workload',
        verb === 'mutate' ? ['workloads'] : ['workloads', 'workloads/status'],
      ),
      webhook('batch', 'v1', 'job', ['jobs']),
    ];
    await cluster.client.apply(webhookResource(kind), { metadata: { name: 'kueue' }, webhooks }, 'usher-test');
  }
}

/** It calls the API server as the user `kueue`, with the concurrency and rate limit that Kueue ships. */
export async function startKueue(cluster: Cluster, { qps = 300, burst = 500 } = {}): Promise<Child> {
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
      health: { healthProbeBindAddress: `127.0.0.1:${healthPort}` },
      metrics: { bindAddress: '0' },
      webhook: { host: '127.0.0.1', port, certDir },
      leaderElection: { leaderElect: false },
      internalCertManagement: { enable: false },
      featureGates: { VisibilityOnDemand: false },
      controller: { groupKindConcurrency },
      clientConnection: { qps, burst },
      integrations: { frameworks: ['batch/job'] },
    }),
  );
  const command = [KUEUE_BIN!, `--config=${config}`, '--zap-log-level=error'];
  const kueue = startChild('kueue', command, { ...process.env, KUBECONFIG: cluster.kubeconfigFor('kueue') });
  const guard = kueue.assertRunning;
  await waitFor('Kueue', async () => (await fetch(`http://127.0.0.1:${healthPort}/readyz`)).ok, { guard });
  await installWebhooks(cluster, port);
  // The API server takes a moment to pick a webhook up. This one refuses a reserved resource name.
  const invalid = build.workload('probe', { podSets: [build.podSet('main', 1, { pods: '1' })] });
  const probe = () => cluster.client.create(WORKLOADS, invalid, { query: { dryRun: 'All' } });
  await waitFor(
    'its webhook',
    () =>
      probe().then(
        () => false,
        (error) => /denied the request/.test(error.message),
      ),
    { guard },
  );
  return kueue;
}
