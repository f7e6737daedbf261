/**
 * Vitest's global set-up: API servers that the test files borrow one at a time. Starting one costs seconds of CPU, and
 * emptying it through etcd costs almost nothing.
 */
import { truncateSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import type { TestProject } from 'vitest/node';
import { messageOf } from '../../src/util/errors.ts';
import { listen } from '../../src/util/http.ts';
import { startCluster, type Cluster, type ClusterOptions } from '../../tools/sandbox/cluster.ts';
import { LOOPBACK } from '../../tools/sandbox/ports.ts';

interface Entry {
  readonly key: string;
  readonly value: string;
  readonly mod_revision: string;
}

interface Pooled {
  readonly options: string;
  readonly cluster: Cluster;
  /** What etcd held when it was new, by key. */
  readonly fresh: Map<string, Entry>;
  isLent: boolean;
}

const base64 = (text: string) => Buffer.from(text).toString('base64');
const pathOf = (key: string) => Buffer.from(key, 'base64').toString();
/** The API server keeps these itself. */
const ITS_OWN = /^\/registry\/(leases\/kube-system\/apiserver-|masterleases|ranges|flowschemas|apiregistration)/;

async function etcd({ etcdUrl }: Cluster, call: string, request: object) {
  const response = await fetch(`${etcdUrl}/v3/kv/${call}`, { method: 'POST', body: JSON.stringify(request) });
  if (!response.ok) throw new Error(`etcd answered ${call} with ${await response.text()}`);
  return (await response.json()) as { kvs?: Entry[] };
}

async function contentsOf(cluster: Cluster, keys_only: boolean) {
  const { kvs = [] } = await etcd(cluster, 'range', {
    key: base64('/registry/'),
    range_end: base64('/registry0'),
    keys_only,
  });
  return new Map(kvs.filter(({ key }) => !ITS_OWN.test(pathOf(key))).map((entry) => [entry.key, entry]));
}

/** False for one whose CRDs have changed, since it would go on serving what it remembers of them. */
async function empty({ cluster, fresh }: Pooled) {
  const now = await contentsOf(cluster, true);
  const changed = [...new Set([...fresh.keys(), ...now.keys()])].filter(
    (key) => fresh.get(key)?.mod_revision !== now.get(key)?.mod_revision,
  );
  if (changed.some((key) => pathOf(key).includes('/customresourcedefinitions/'))) return false;
  const operations = changed.map((key) =>
    fresh.has(key) ? { request_put: { key, value: fresh.get(key)!.value } } : { request_delete_range: { key } },
  );
  // etcd takes at most 128 in a transaction.
  while (operations.length > 0) await etcd(cluster, 'txn', { success: operations.splice(0, 128) });
  return true;
}

export async function setup(project: TestProject) {
  const pool = new Set<Pooled>();

  async function lend(asked: ClusterOptions) {
    const options = JSON.stringify(asked);
    let pooled = [...pool].find((each) => each.options === options && !each.isLent);
    if (!pooled) {
      const cluster = await startCluster({ ...asked, auditLog: true });
      pool.add((pooled = { options, cluster, fresh: await contentsOf(cluster, false), isLent: true }));
    }
    pooled.isLent = true;
    const { directory, server, etcdUrl, secret, auditLogPath } = pooled.cluster;
    truncateSync(auditLogPath);
    return { directory, server, etcdUrl, secret };
  }

  async function takeBack({ server }: Cluster) {
    const pooled = [...pool].find(({ cluster }) => cluster.server === server)!;
    if (await empty(pooled)) pooled.isLent = false;
    else if (pool.delete(pooled)) await pooled.cluster.stop();
    return {};
  }

  const { url, close } = await listen({ host: LOOPBACK, port: 0 }, 'the pool', (request, response) => {
    void json(request)
      .then((body) => (request.url === '/lend' ? lend(body as ClusterOptions) : takeBack(body as Cluster)))
      .catch((error: unknown) => ({ error: messageOf(error) }))
      .then((answer) => response.end(JSON.stringify(answer)));
  });
  project.provide('clusterPool', url);
  return async () => {
    close();
    await Promise.all([...pool].map(({ cluster }) => cluster.stop()));
  };
}
