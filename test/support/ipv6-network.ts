/**
 * An IPv6-only pod network with no way out. Each pod has a network namespace, an address and its name of the cluster,
 * so nothing in the manifests is rewritten. A user namespace holds it all, which needs no root.
 */
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { connect } from 'node:tls';
import { Agent, fetch } from 'undici';
import * as sandbox from '../../tools/sandbox/index.ts';
import { succeed } from './commands.ts';
import type { PodNetwork } from './pods.ts';
import type { World } from './world.ts';

const UNSHARE = ['unshare', '--map-root-user', '--net', '--mount'];
const NODE_ADDRESS = 'fd00::1';
const BRIDGE = `ip link add name pods type bridge && ip address add ${NODE_ADDRESS}/64 dev pods nodad && ip link set dev pods up`;

/** Some systems forbid user namespaces, or have no IPv6. */
export const HAS_IPV6_NETWORK = spawnSync(UNSHARE[0]!, [...UNSHARE.slice(1), 'sh', '-c', BRIDGE]).status === 0;

/** Writes NAME.crt and NAME.key. The certificate is its own CA. */
export async function makeCertificate(name: string, altNames: string[]) {
  const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
  const names = ['-subj', '/CN=usher-test', '-addext', `subjectAltName=${altNames.join()}`];
  await succeed('openssl', ['req', '-x509', ...key, ...names, '-out', `${name}.crt`]);
}

export async function ipv6Network(world: World, pods: string[]): Promise<PodNetwork> {
  const directory = join(world.cluster.directory, 'ipv6');
  const account = join(directory, 'run/secrets/kubernetes.io/serviceaccount');
  mkdirSync(account, { recursive: true });
  await makeCertificate(join(directory, 'api'), [`IP:${NODE_ADDRESS}`]);
  writeFileSync(join(account, 'ca.crt'), readFileSync(join(directory, 'api.crt')));
  const addressOf = (pod: string) => `fd00::${10 + pods.indexOf(pod)}`;
  writeFileSync(join(directory, 'hosts'), pods.map((pod) => `${addressOf(pod)} ${pod}.usher-nats\n`).join(''));

  const { hostname: host, port } = new URL(world.cluster.server);
  const ca = readFileSync(join(world.cluster.directory, 'apiserver.crt'));
  const toApiServer = createServer((socket) => pipeline(socket, connect({ host, port: +port, ca }), socket, () => {}));
  await once(toApiServer.listen(join(directory, 'api.sock')), 'listening');
  world.onStop(() => void toApiServer.close());

  const script = `cd "$0" && ${BRIDGE} && mount --bind hosts /etc/hosts && mount --bind run /var/run && exec "$@"`;
  const gateway = [process.execPath, join(import.meta.dirname, '../fixtures/gateway.js'), NODE_ADDRESS];
  const node = sandbox.startChild('the node', [...UNSHARE, 'sh', '-c', script, directory, ...gateway]);
  world.onStop(node.kill);
  await sandbox.waitFor('the node', () => node.logs.includes('listening'), { guard: node.assertRunning });
  const onNode = ['nsenter', `--target=${node.pid}`, '--user', '--net', '--mount', '--preserve-credentials'];
  const dispatcher = new Agent({ connect: { socketPath: join(directory, 'probe.sock') } });
  world.onStop(() => dispatcher.destroy());

  return {
    translate: (_, text) => text,
    enter: (pod) => {
      const commands = [
        `ip link add name eth0 type veth peer name ${pod} netns ${node.pid}`,
        `ip address add ${addressOf(pod)}/64 dev eth0 nodad`,
        'ip link set dev eth0 up',
        `nsenter --target=${node.pid} --net ip link set dev ${pod} master pods up`,
        'exec "$@"',
      ];
      return [...onNode, 'unshare', '--net', 'sh', '-c', commands.join(' && '), pod];
    },
    credentials: (token) => {
      writeFileSync(join(account, 'token'), token);
      return { HOME: directory, KUBERNETES_SERVICE_HOST: NODE_ADDRESS, KUBERNETES_SERVICE_PORT: '443' };
    },
    // The gateway takes the pod's address from the URL. This connects only to its socket file.
    get: (pod, podPort, path) => fetch(`http://[${addressOf(pod)}]:${podPort}${path}`, { dispatcher }),
  };
}
