/** What a worker asks of a real API server while its Workloads wait. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { REQUESTS, TEMPLATES, WORKLOADS, groupOf } from '../../src/kube/resources.ts';
import { build, createAll, waitFor, type Cluster } from '../../tools/sandbox/index.ts';
import { scoped } from '../../tools/sandbox/scope.ts';
import { callsSince, quiet, tally } from './audit.ts';
import { CPU_SECONDS, WAITING, fleetMetric, startFleet } from './fleet.ts';
import { grouped, type Report, type Settings } from './report.ts';
import { NAMESPACES, copier, identityOf, specimen } from './specimen.ts';
import { startStage } from './stage.ts';

/** Three puts for each must stay under etcd's 128 to a transaction. */
const BATCH = 40;

/** Copies go straight into the cluster's etcd, as from a backup: the API server would take minutes to store them. */
async function restore({ client, etcdUrl }: Cluster, count: number) {
  const captured = await specimen();
  await createAll(client, ...NAMESPACES.map(build.namespace));
  const kinds = [
    { resource: WORKLOADS, copy: copier(captured, captured.workload) },
    { resource: TEMPLATES, copy: copier(captured, captured.template) },
    { resource: REQUESTS, copy: copier(captured, captured.request) },
  ];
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

export async function idle({ idle: count, idleSeconds }: Settings): Promise<Report> {
  await specimen();
  return scoped(async (defer) => {
    const { cluster } = await startStage(defer);
    await restore(cluster, count);
    const fleet = await startFleet(defer, { kubeconfig: cluster.kubeconfigFor('usher') });
    await fleet.settled(count);
    const offset = await quiet(cluster);
    const before = await fleetMetric(fleet, CPU_SECONDS);
    await sleep(1_000 * idleSeconds);
    const cpuSeconds = (await fleetMetric(fleet, CPU_SECONDS)) - before;
    assert.equal(await fleetMetric(fleet, WAITING), count, 'Every Workload must be waiting');
    const calls = callsSince(cluster, offset).filter(({ user }) => user === 'usher');
    const others = calls.filter(({ verb }) => verb !== 'watch').length;
    const line = {
      measure: `Calls in ${idleSeconds} s while ${grouped(count)} Workloads wait`,
      usher: `${calls.length - others} watches renewed`,
      result: `${others} others`,
      target: { text: 'only watches', met: others === 0 },
    };
    return { lines: [line], raw: { cpuSeconds, calls: tally(calls, ({ verb, resource }) => `${verb} ${resource}`) } };
  });
}
