/** Runs a program that cannot be told to listen on loopback alone in a network namespace of its own. Linux only. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type NetConnectOpts, type Server } from 'node:net';
import { join } from 'node:path';
import { startChild, type Child } from './child.ts';
import type { Cluster } from './cluster.ts';
import { PACKAGE_ROOT } from './paths.ts';
import { LOOPBACK } from './ports.ts';

const INSIDE = join(PACKAGE_ROOT, 'dist/tools/sandbox/isolated-main.js');

export function forwarderTo(target: NetConnectOpts): Server {
  return createServer({ noDelay: true }, (client) => {
    const upstream = connect({ ...target, noDelay: true });
    client.on('error', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => client.destroy()).pipe(client);
  });
}

/** All that it can reach is the cluster's API server, at the usual address, through a Unix socket. */
export async function startIsolated(
  name: string,
  cluster: Cluster,
  command: readonly string[],
  env: NodeJS.ProcessEnv,
): Promise<Child> {
  const { port } = new URL(cluster.server);
  const path = join(cluster.directory, `${randomUUID().slice(0, 8)}.sock`);
  const outside = forwarderTo({ host: LOOPBACK, port: Number(port) });
  await once(outside.listen(path), 'listening');
  const unshare = ['unshare', '--map-root-user', '--net', 'sh', '-c', 'ip link set lo up && exec "$@"', name];
  const child = startChild(name, [...unshare, process.execPath, INSIDE, port, path, ...command], env);
  void child.exited.then(() => outside.close());
  return child;
}
