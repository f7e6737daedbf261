/** A real etcd and kube-apiserver on loopback. No controller runs, so nothing is garbage-collected. */
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { KubeClient } from '../../src/kube/client.ts';
import { CRDS, NAMESPACES } from '../../src/kube/resources.ts';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { scratchDirectory, type Server } from './child.ts';
import { COMPACT_CRDS, readCrds, resourceOf, type Crd } from './crds.ts';
import { Credentials, type User } from './credentials.ts';
import { PACKAGE_ROOT } from './paths.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { startServer } from './tools.ts';
import { waitFor } from './wait.ts';

export interface ClusterOptions {
  /** A directory of CRDs to install in place of the compact ones; false for none of Kueue's or the autoscaler's. */
  readonly crds?: string | false;
  /** False leaves out deploy/crds. */
  readonly planCrd?: boolean;
  /** False leaves out the ProvisioningRequest CRD, as on a cluster that runs Karpenter. */
  readonly requestCrd?: boolean;
  /** Gives each pod a token. That needs the controllers that make ServiceAccounts and publish the root certificate. */
  readonly serviceAccounts?: boolean;
  readonly auditLog?: boolean;
  readonly apiServerArgs?: readonly string[];
}

/** All that another process needs to use a cluster. */
export interface ClusterAddress {
  readonly directory: string;
  readonly server: string;
  readonly etcdUrl: string;
  /** Every user's token is derived from it. */
  readonly secret: string;
}

export interface Cluster extends ClusterAddress {
  /** The path of the admin's kubeconfig. */
  readonly kubeconfig: string;
  readonly client: KubeClient;
  /** JSON lines at the Metadata level, if `auditLog` was asked for. */
  readonly auditLogPath: string;
  readonly kubeconfigFor: (user: User | { token: string }, server?: string) => string;
  /** Closed with the cluster. */
  readonly clientFor: (user: User) => KubeClient;
  /** Kills it, awaits `whileDown`, and starts it again on the same port. */
  readonly restartApiServer: (whileDown?: () => Promise<unknown>, moreArgs?: readonly string[]) => Promise<void>;
  /** Kills it, awaits `whileDown`, which may copy or replace its data, and starts it again. */
  readonly restartEtcd: (whileDown: (dataDirectory: string) => Promise<unknown>) => Promise<void>;
  readonly stop: () => Promise<void>;
}

export const PLAN_CRD_DIRECTORY = join(PACKAGE_ROOT, 'deploy/crds');

/** Returns once each can be watched, which is a moment later than it is established. */
export async function installCrds(client: KubeClient, crds: readonly Crd[]): Promise<void> {
  await Promise.all(
    crds.map(async (crd) => {
      await client.create(CRDS, crd, { timeoutMs: 120_000 });
      await waitFor(crd.metadata.name ?? '', async () =>
        isConditionTrue((await client.get<object>(CRDS, crd.metadata)) ?? {}, 'Established'),
      );
      await served(client, crd);
    }),
  );
}

async function served(client: KubeClient, crd: Crd): Promise<void> {
  await waitFor(`a watch of ${crd.metadata.name}`, async () => {
    const body = await client.open({ verb: 'watch', resource: resourceOf(crd), query: { watch: true } });
    return body.on('error', () => undefined).destroy();
  });
}

async function isReady(client: KubeClient, path: string): Promise<boolean> {
  const { dispatcher, origin, headers } = await client.connection.session();
  const response = await dispatcher.request({ origin, headers, method: 'GET', path });
  await response.body.dump();
  return response.statusCode === 200 && (await client.get(NAMESPACES, { name: 'default' })) !== undefined;
}

function etcdArgs(directory: string, clientUrl: string, peerUrl: string): string[] {
  return [
    `--data-dir=${join(directory, 'etcd')}`,
    `--listen-client-urls=${clientUrl}`,
    `--advertise-client-urls=${clientUrl}`,
    `--listen-peer-urls=${peerUrl}`,
    `--initial-advertise-peer-urls=${peerUrl}`,
    `--initial-cluster=default=${peerUrl}`,
    '--unsafe-no-fsync',
    '--log-level=warn',
  ];
}

function auditArgs(directory: string, log: string): string[] {
  const path = join(directory, 'audit-policy.json');
  const rules = [{ level: 'None', users: ['system:apiserver'] }, { level: 'Metadata' }];
  writeFileSync(
    path,
    JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'], rules }),
  );
  return [`--audit-policy-file=${path}`, `--audit-log-path=${log}`, '--audit-log-maxsize=10000'];
}

/** `stop` only closes its clients. */
export function connectCluster(address: ClusterAddress): Omit<Cluster, 'client' | 'restartApiServer' | 'restartEtcd'> {
  const { directory, server, secret } = address;
  const credentials = new Credentials(directory, secret);
  const clients: KubeClient[] = [];
  return {
    ...address,
    kubeconfig: credentials.kubeconfig('admin', server),
    auditLogPath: join(directory, 'audit.log'),
    kubeconfigFor: (user, url = server) => credentials.kubeconfig(user, url),
    clientFor: (user) => {
      const client = new KubeClient({ kubeconfig: credentials.kubeconfig(user, server), userAgent: 'usher-sandbox' });
      clients.push(client);
      return client;
    },
    stop: async () => void (await Promise.all(clients.map((client) => client.close()))),
  };
}

export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const crds = [
    ...(options.crds === false ? [] : options.crds ? readCrds(options.crds) : COMPACT_CRDS),
    ...(options.planCrd === false ? [] : readCrds(PLAN_CRD_DIRECTORY)),
  ].filter(({ spec }) => options.requestCrd !== false || spec.names.kind !== REQUESTS.kind);
  const { path: directory, remove } = scratchDirectory('usher-cluster-');
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const server = `https://${LOOPBACK}:${port}`;
  const etcdUrl = `http://${LOOPBACK}:${etcdPort}`;
  const connection = connectCluster({ directory, server, etcdUrl, secret: randomUUID() });
  const { kubeconfig, auditLogPath, secret } = connection;
  const apiServerArgs = [
    `--etcd-servers=${etcdUrl}`,
    `--bind-address=${LOOPBACK}`,
    `--advertise-address=${LOOPBACK}`,
    `--secure-port=${port}`,
    '--endpoint-reconciler-type=none',
    '--service-cluster-ip-range=10.0.0.0/24',
    '--authorization-mode=RBAC',
    ...(options.serviceAccounts ? [] : ['--disable-admission-plugins=ServiceAccount']),
    ...new Credentials(directory, secret).apiServerArgs(),
    ...(options.auditLog ? auditArgs(directory, auditLogPath) : []),
    ...(options.apiServerArgs ?? []),
  ];

  const servers: { etcd?: Server; api?: Server } = {};
  const guard = (): void => Object.values(servers).forEach((each) => each.assertRunning());
  const startEtcd = async (): Promise<void> => {
    servers.etcd = await startServer('etcd', etcdArgs(directory, etcdUrl, `http://${LOOPBACK}:${peerPort}`), directory);
  };
  const startApiServer = async (moreArgs: readonly string[] = []): Promise<void> => {
    // The roles are in etcd after the first start, and a busy server can take a minute to go through them again.
    const readyz = servers.api ? '/readyz?exclude=poststarthook/rbac/bootstrap-roles' : '/readyz';
    servers.api = await startServer('kube-apiserver', [...apiServerArgs, ...moreArgs], directory);
    // A new client each time, since the certificate may not be written yet.
    const probe = async (): Promise<boolean> => {
      const client = new KubeClient({ kubeconfig });
      return isReady(client, readyz).finally(() => client.close());
    };
    await waitFor('kube-apiserver', probe, { guard, everyMs: 250, timeoutMs: 180_000 });
  };
  const stop = async (): Promise<void> => {
    await connection.stop();
    await Promise.all(Object.values(servers).map((each) => each.kill()));
    await remove();
  };

  try {
    await startEtcd();
    await startApiServer();
    const client = connection.clientFor('admin');
    await installCrds(client, crds);
    return {
      ...connection,
      client,
      restartApiServer: async (whileDown, moreArgs) => {
        await servers.api?.kill();
        await whileDown?.();
        await startApiServer(moreArgs);
        await Promise.all(crds.map((crd) => served(client, crd)));
      },
      restartEtcd: async (whileDown) => {
        await servers.etcd?.kill();
        await whileDown(join(directory, 'etcd'));
        await startEtcd();
      },
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
