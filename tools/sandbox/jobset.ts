/** The real JobSet controller on loopback, with the webhooks that its exclusive topology needs. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Resource } from '../../src/kube/resources.ts';
import { podSet } from './builders.ts';
import { startChild, type Child } from './child.ts';
import { installCrds, type Cluster } from './cluster.ts';
import { installWebhooks, isDenied, listenersFor } from './controller-webhooks.ts';
import { readCrds } from './crds.ts';
import { PODS } from './kinds.ts';
import { waitFor } from './wait.ts';

export const JOB_SETS: Resource = { apiVersion: 'jobset.x-k8s.io/v1alpha2', kind: 'JobSet', plural: 'jobsets' };
/** The label that names a pod's JobSet. */
export const JOB_SET_LABEL = 'jobset.sigs.k8s.io/jobset-name';

/** The program is JOBSET_BIN, and its CRD is in the directory JOBSET_CRDS. Start it before Kueue. */
export async function startJobSet(cluster: Cluster): Promise<Child> {
  const { JOBSET_BIN: bin, JOBSET_CRDS: crds } = process.env;
  if (!bin || !crds) throw new Error('Set JOBSET_BIN to JobSet’s controller, and JOBSET_CRDS to its CRD’s directory.');
  await installCrds(cluster.client, readCrds(crds));
  const { port, settings, isReady } = await listenersFor(cluster, 'jobset');
  const config = join(cluster.directory, 'jobset.json');
  writeFileSync(
    config,
    JSON.stringify({
      apiVersion: 'config.jobset.x-k8s.io/v1alpha1',
      kind: 'Configuration',
      ...settings,
    }),
  );
  const command = [bin, `--config=${config}`, '--zap-log-level=error'];
  const child = startChild('jobset', command, { ...process.env, KUBECONFIG: cluster.kubeconfigFor('control-plane') });
  const guard = child.assertRunning;
  await waitFor('JobSet', isReady, { guard });
  const objectSelector = { matchExpressions: [{ key: JOB_SET_LABEL, operator: 'Exists' }] };
  await installWebhooks(cluster, 'jobset', port, [
    { resource: JOB_SETS },
    { resource: PODS, validates: { operations: ['CREATE'] }, objectSelector },
  ]);
  // Its pods' names would be too long.
  const replicatedJobs = [{ name: 'x'.repeat(63), template: { spec: { template: podSet().template } } }];
  const invalid = { metadata: { namespace: 'default', name: 'probe' }, spec: { replicatedJobs } };
  await waitFor('its webhook', () => isDenied(cluster, JOB_SETS, invalid), { guard });
  return child;
}
