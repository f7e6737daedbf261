/** The servers in containers, on the host's network and with their directory mounted, so that the same flags serve. */
import { existsSync } from 'node:fs';
import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import type { Server } from './child.ts';

const IMAGES = {
  etcd: 'registry.k8s.io/etcd:3.6.4-0',
  'kube-apiserver': 'registry.k8s.io/kube-apiserver:v1.34.1',
  'kube-controller-manager': 'registry.k8s.io/kube-controller-manager:v1.34.1',
  'kube-scheduler': 'registry.k8s.io/kube-scheduler:v1.34.1',
  'nats-server': 'nats:2.10-alpine',
} as const;

export type ServerName = keyof typeof IMAGES;

export async function engineAnswers(): Promise<boolean> {
  const sockets = [
    '/var/run/docker.sock',
    join(homedir(), '.docker/run/docker.sock'),
    join(process.env.XDG_RUNTIME_DIR ?? '/run', 'docker.sock'),
  ];
  // Loading testcontainers takes a second or two.
  if (!process.env.DOCKER_HOST && !sockets.some((path) => existsSync(path))) return false;
  try {
    // A development dependency: an installed package may not have it.
    const { getContainerRuntimeClient } = await import('testcontainers');
    await getContainerRuntimeClient();
    return true;
  } catch {
    return false;
  }
}

export async function startContainer(name: ServerName, args: readonly string[], directory: string): Promise<Server> {
  const { GenericContainer, Wait } = await import('testcontainers');
  const { uid, gid } = userInfo();
  console.error(`Starting ${IMAGES[name]}, which is pulled the first time`);
  const container = await new GenericContainer(IMAGES[name])
    .withNetworkMode('host')
    .withUser(`${uid}:${gid}`)
    .withBindMounts([{ source: directory, target: directory }])
    .withEntrypoint([name])
    .withCommand([...args])
    .withWaitStrategy(Wait.forLogMessage(/./))
    .start();
  let last = '';
  let ended = false;
  (await container.logs()).on('data', (chunk) => (last = String(chunk))).on('end', () => (ended = true));
  return {
    assertRunning: () => {
      if (ended) throw new Error(`${name} exited:\n${last}`);
    },
    kill: async () => void (await container.stop()),
  };
}
