/** The real cluster-autoscaler on loopback, with its kwok provider, which makes Node objects and no machines. */
import { GPU, createAll, node, type Pool } from './builders.ts';
import { startChild, type Child } from './child.ts';
import type { Cluster } from './cluster.ts';
import { HOSTNAME, labelHosts } from './hostnames.ts';
import { CONFIG_MAPS } from './kinds.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { waitFor } from './wait.ts';

export interface RealAutoscalerOptions {
  readonly pools: readonly Pool[];
  /** How long a node must be empty before it may be removed. */
  readonly emptySeconds?: number;
  readonly args?: readonly string[];
}

const namespace = 'kube-system';
/** Not the label `pool`, which several pools may be given alike. */
const GROUP = 'node.kubernetes.io/instance-type';

function templateOf(pool: Pool): object {
  const { metadata, ...rest } = node(pool.name, pool);
  // Every node of the pool is a copy of this one.
  const labels = { ...metadata.labels, [HOSTNAME]: undefined, [GROUP]: pool.name };
  const annotations = { ...metadata.annotations, 'cluster-autoscaler.kwok.nodegroup/max-count': `${pool.max ?? 200}` };
  return { ...rest, metadata: { ...metadata, labels, annotations } };
}

async function configure({ client }: Cluster, pools: readonly Pool[]): Promise<void> {
  const name = 'kwok-provider-templates';
  const config = {
    apiVersion: 'v1alpha1',
    readNodesFrom: 'configmap',
    configmap: { name },
    nodegroups: { fromNodeLabelKey: GROUP },
    nodes: { skipTaint: true },
  };
  const templates = { apiVersion: 'v1', kind: 'List', items: pools.map(templateOf) };
  await client.create(CONFIG_MAPS, { metadata: { namespace, name }, data: { templates: JSON.stringify(templates) } });
  await client.create(CONFIG_MAPS, {
    metadata: { namespace, name: 'kwok-provider-config' },
    data: { config: JSON.stringify(config) },
  });
  // It does nothing until one node is Ready. No pod tolerates this one.
  const taints = [{ key: 'CriticalAddonsOnly', effect: 'NoSchedule' }];
  const system = node('system', { name: 'system', taints, resources: { [GPU]: '0' } });
  await createAll(client, { ...system, metadata: { name: 'system' } });
}

/** The program is AUTOSCALER_BIN. It needs the kubelet stand-in, and the ProvisioningRequest CRD. */
export async function startClusterAutoscaler(cluster: Cluster, options: RealAutoscalerOptions): Promise<Child> {
  const { pools, emptySeconds = 600, args = [] } = options;
  const bin = process.env.AUTOSCALER_BIN;
  if (!bin) throw new Error('Set AUTOSCALER_BIN to the path of cluster-autoscaler, built with its kwok provider.');
  await configure(cluster, pools);
  const kubeconfig = cluster.kubeconfigFor('autoscaler');
  const command = [
    bin,
    `--kubeconfig=${kubeconfig}`,
    `--address=${LOOPBACK}:${await freePort()}`,
    '--cloud-provider=kwok',
    '--leader-elect=false',
    '--enable-provisioning-requests',
    '--scan-interval=1s',
    '--kube-client-qps=100',
    '--kube-client-burst=200',
    // Nodes that never boot would otherwise halt it for every pool.
    '--ok-total-unready-count=1000',
    '--scale-down-delay-after-add=0s',
    `--scale-down-unneeded-time=${emptySeconds}s`,
    // This is twice as long in its defaults too.
    `--scale-down-unready-time=${2 * emptySeconds}s`,
    ...args,
  ];
  const env = { ...process.env, KUBECONFIG: kubeconfig, KWOK_PROVIDER_MODE: 'local', POD_NAMESPACE: namespace };
  const hosts = await labelHosts(cluster.client, GROUP);
  const child = startChild('cluster-autoscaler', command, env);
  void child.exited.then(hosts.stop);
  const isRunning = async (): Promise<boolean | undefined> => {
    const ref = { namespace, name: 'cluster-autoscaler-status' };
    const report = await cluster.client.get<{ data?: { status?: string } }>(CONFIG_MAPS, ref);
    return report?.data?.status?.includes('autoscalerStatus: Running');
  };
  await waitFor('cluster-autoscaler', isRunning, { guard: child.assertRunning, everyMs: 500 });
  return child;
}
