/** An empty cluster for one test file. */
import { inject } from 'vitest';
import { connectCluster, startCluster, type Cluster, type ClusterOptions } from '../../tools/sandbox/cluster.ts';

export interface Borrowing extends ClusterOptions {
  /** A shared one cannot be restarted. */
  readonly restarts?: boolean;
}

async function askPool(path: string, request: object) {
  const response = await fetch(`${inject('clusterPool')}${path}`, { method: 'POST', body: JSON.stringify(request) });
  const answer = await response.json();
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** It has an audit log. Stop all that writes to it before its `stop`, which gives it back. */
export async function borrowCluster({ restarts, crds, planCrd, requestCrd, apiServerArgs }: Borrowing = {}) {
  const options = { crds, planCrd, requestCrd, apiServerArgs };
  if (restarts) return startCluster({ ...options, auditLog: true });
  const connection = connectCluster(await askPool('/lend', options));
  const stop = async () => {
    await connection.stop();
    await askPool('/return', { server: connection.server });
  };
  return { ...connection, client: connection.clientFor('admin'), stop } as Cluster;
}
