/** The real kube-scheduler and kube-controller-manager beside a local cluster. Neither opens a port. */
import type { Server } from './child.ts';
import type { Cluster } from './cluster.ts';
import { startServer } from './tools.ts';

export type ControllerName = 'job' | 'garbagecollector' | 'resourcequota' | 'namespace' | 'podgc' | (string & {});

export interface ControlPlaneOptions {
  /** False leaves pods unbound. */
  readonly scheduler?: boolean;
  /** By default `job` alone. With none, no controller manager runs. */
  readonly controllers?: readonly ControllerName[];
}

export interface ControlPlane {
  readonly assertRunning: () => void;
  readonly stop: () => Promise<void>;
}

/** Returns before they have listed anything; what is created meanwhile is handled a few seconds later. */
export async function startControlPlane(cluster: Cluster, options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const { scheduler = true, controllers = ['job'] } = options;
  const common = [
    `--kubeconfig=${cluster.kubeconfigFor('control-plane')}`,
    '--secure-port=0',
    '--leader-elect=false',
    '--kube-api-qps=300',
    '--kube-api-burst=500',
  ];
  const servers: Server[] = [];
  const stop = async (): Promise<void> => void (await Promise.all(servers.map((server) => server.kill())));
  try {
    if (scheduler) servers.push(await startServer('kube-scheduler', common, cluster.directory));
    if (controllers.length > 0) {
      const args = [...common, `--controllers=${controllers.join(',')}`];
      servers.push(await startServer('kube-controller-manager', args, cluster.directory));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { assertRunning: () => servers.forEach((server) => server.assertRunning()), stop };
}
