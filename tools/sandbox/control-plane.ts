/** The real kube-scheduler and kube-controller-manager beside a local cluster. Neither opens a port. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Server } from './child.ts';
import type { Cluster } from './cluster.ts';
import { startServer } from './tools.ts';

export type ControllerName = 'job' | 'garbagecollector' | 'resourcequota' | 'namespace' | 'podgc' | (string & {});

export interface ControlPlaneOptions {
  /** False leaves pods unbound. */
  readonly scheduler?: boolean;
  /** On by default, as in Kubernetes. It now and then overlooks a pod until it is nudged (kubernetes#141694). */
  readonly asyncPreemption?: boolean;
  /** Further profiles of the scheduler, as in a KubeSchedulerConfiguration. */
  readonly profiles?: readonly object[];
  /** By default `job` alone. With none, no controller manager runs. */
  readonly controllers?: readonly ControllerName[];
}

export interface ControlPlane {
  readonly assertRunning: () => void;
  readonly stop: () => Promise<void>;
}

const [QPS, BURST] = [300, 500];

function schedulerConfig({ directory }: Cluster, kubeconfig: string, profiles: readonly object[]): string {
  const path = join(directory, 'kube-scheduler.json');
  const config = {
    apiVersion: 'kubescheduler.config.k8s.io/v1',
    kind: 'KubeSchedulerConfiguration',
    clientConnection: { kubeconfig, qps: QPS, burst: BURST },
    profiles: [{ schedulerName: 'default-scheduler' }, ...profiles],
  };
  writeFileSync(path, JSON.stringify(config));
  return path;
}

/** Returns before they have listed anything; what is created meanwhile is handled a few seconds later. */
export async function startControlPlane(cluster: Cluster, options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const { scheduler = true, asyncPreemption = true, profiles = [], controllers = ['job'] } = options;
  const kubeconfig = cluster.kubeconfigFor('control-plane');
  const common = ['--secure-port=0', '--leader-elect=false'];
  const servers: Server[] = [];
  const stop = async (): Promise<void> => void (await Promise.all(servers.map((server) => server.kill())));
  try {
    if (scheduler) {
      const gates = `--feature-gates=SchedulerAsyncPreemption=${asyncPreemption}`;
      const args = [...common, gates, `--config=${schedulerConfig(cluster, kubeconfig, profiles)}`];
      servers.push(await startServer('kube-scheduler', args, cluster.directory));
    }
    if (controllers.length > 0) {
      const connection = [`--kubeconfig=${kubeconfig}`, `--kube-api-qps=${QPS}`, `--kube-api-burst=${BURST}`];
      const rootCa = `--root-ca-file=${join(cluster.directory, 'apiserver.crt')}`;
      const args = [...common, ...connection, rootCa, `--controllers=${controllers.join(',')}`];
      servers.push(await startServer('kube-controller-manager', args, cluster.directory));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  return { assertRunning: () => servers.forEach((server) => server.assertRunning()), stop };
}
