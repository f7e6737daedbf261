/** The real Karpenter with its kwok provider, which makes Node objects and no machines. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Draft } from '../../src/kube/client.ts';
import type { Resource } from '../../src/kube/resources.ts';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import { BOOT_MS, poolLabels, poolResources, type Pool } from './builders.ts';
import type { Child } from './child.ts';
import type { RealAutoscalerOptions } from './cluster-autoscaler.ts';
import { installCrds, type Cluster } from './cluster.ts';
import { readCrds } from './crds.ts';
import { labelHosts } from './hostnames.ts';
import { startIsolated } from './isolated.ts';
import { waitFor } from './wait.ts';

export const CAPACITY_TYPE = 'karpenter.sh/capacity-type';
export const ZONE = 'topology.kubernetes.io/zone';

const NODE_POOLS: Resource = { apiVersion: 'karpenter.sh/v1', kind: 'NodePool', plural: 'nodepools' };
const NODE_CLASSES: Resource = {
  apiVersion: 'karpenter.kwok.sh/v1alpha1',
  kind: 'KWOKNodeClass',
  plural: 'kwoknodeclasses',
};

const only = (key: string, value: string): object => ({ key, operator: 'In', values: [value] });

/** Each pool has an instance type of its own name, which is offered in the pool's zone alone. */
function instanceTypeOf(pool: Pool): object {
  const offerings = ['spot', 'on-demand'].map((type, index) => ({
    Price: 1 + index,
    Requirements: [only(CAPACITY_TYPE, type), only(ZONE, pool.labels?.[ZONE] ?? 'zone-a')],
  }));
  const resources = poolResources(pool);
  return { name: pool.name, offerings, resources, architecture: 'amd64', operatingSystems: ['linux'] };
}

function nodePoolOf(pool: Pool, emptySeconds: number): Draft {
  const { [CAPACITY_TYPE]: capacityType = 'on-demand', ...labels } = poolLabels(pool);
  const template = {
    metadata: { labels, annotations: { [BOOT_MS]: String(pool.bootMs ?? 0) } },
    spec: {
      nodeClassRef: { group: 'karpenter.kwok.sh', kind: NODE_CLASSES.kind, name: 'default' },
      requirements: [only(CAPACITY_TYPE, capacityType), only('node.kubernetes.io/instance-type', pool.name)],
      taints: pool.taints,
    },
  };
  // A kwok node reports only what was requested as its capacity, so devices are the one thing to count.
  const devices = Object.entries(poolResources(pool)).filter(([name]) => name.includes('/'));
  const { max = 1_000 } = pool;
  const limits = Object.fromEntries(devices.map(([name, each]) => [name, max * Number(each)]));
  const disruption = { consolidateAfter: `${emptySeconds}s`, budgets: [{ nodes: '100%' }] };
  return { metadata: { name: pool.name }, spec: { template, limits, disruption } };
}

/** The program is KARPENTER_BIN, and its CRDs are in the directory KARPENTER_CRDS. It needs the kubelet stand-in. */
export async function startKarpenter(cluster: Cluster, options: RealAutoscalerOptions): Promise<Child> {
  const { pools, emptySeconds = 0, args = [] } = options;
  const { KARPENTER_BIN: bin, KARPENTER_CRDS: crds } = process.env;
  if (!bin || !crds) throw new Error('Set KARPENTER_BIN to Karpenter’s kwok program, and KARPENTER_CRDS to its CRDs.');
  const { client } = cluster;
  await installCrds(client, readCrds(crds));
  await client.create(NODE_CLASSES, { metadata: { name: 'default' } });
  for (const pool of pools) await client.create(NODE_POOLS, nodePoolOf(pool, emptySeconds));
  const types = join(cluster.directory, 'instance-types.json');
  writeFileSync(types, JSON.stringify(pools.map(instanceTypeOf)));

  // Its metrics and health ports are always bound on every interface.
  const command = [bin, '--disable-leader-election', `--instance-types-file-path=${types}`, ...args];
  const env = { ...process.env, KUBECONFIG: cluster.kubeconfigFor('autoscaler') };
  const child = await startIsolated('karpenter', cluster, command, env);
  const hosts = await labelHosts(client, 'karpenter.sh/registered');
  void child.exited.then(hosts.stop);
  const isReady = async (): Promise<boolean> =>
    (await client.list<object>(NODE_POOLS)).every((pool) => isConditionTrue(pool, 'Ready'));
  await waitFor('Karpenter', isReady, { guard: child.assertRunning, everyMs: 500 });
  return child;
}
