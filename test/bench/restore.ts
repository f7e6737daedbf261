/** Copies of the specimen go straight into the cluster's etcd, as from a backup: the API server would take minutes. */
import assert from 'node:assert/strict';
import { groupOf, type Resource } from '../../src/kube/resources.ts';
import { build, createAll, waitFor, type Cluster } from '../../tools/sandbox/index.ts';
import { NAMESPACES, copier, identityOf, specimen } from './specimen.ts';

/** Three puts for each must stay under etcd's 128 to a transaction. */
const BATCH = 40;

export async function restore({ client, etcdUrl }: Cluster, count: number, parts: [Resource, object][]) {
  const captured = await specimen();
  await createAll(client, ...NAMESPACES.map(build.namespace));
  const kinds = parts.map(([resource, part]) => ({ resource, copy: copier(captured, part) }));
  const base64 = (text: string) => Buffer.from(text).toString('base64');
  for (let from = 0; from < count; from += BATCH) {
    const identities = Array.from({ length: Math.min(BATCH, count - from) }, (_, at) => identityOf(from + at));
    const success = identities.flatMap((identity) =>
      kinds.map(({ resource, copy }) => {
        const value = copy({ ...identity, resourceVersion: '' });
        const { namespace, name } = JSON.parse(value).metadata;
        const key = ['/registry', groupOf(resource), resource.plural, namespace, name].filter(Boolean).join('/');
        return { requestPut: { key: base64(key), value: base64(value) } };
      }),
    );
    const response = await fetch(`${etcdUrl}/v3/kv/txn`, { method: 'POST', body: JSON.stringify({ success }) });
    assert(response.ok, await response.text());
  }
  for (const { resource } of kinds) {
    const listed = async () => (await client.list(resource, { metadataOnly: true })).length === count;
    await waitFor(`${count} ${resource.plural}`, listed);
  }
}
