import { existsSync, readFileSync } from 'node:fs';
import { connect } from '@nats-io/transport-node';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { KubeClient } from '../../src/kube/client.ts';
import { WORKLOADS } from '../../src/kube/resources.ts';
import { isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';

const { build, createAll, waitFor } = sandbox;
const timeout = 180_000;

describe('the local cluster, with the compact CRDs', { timeout }, () => {
  let cluster: sandbox.Cluster;
  beforeAll(async () => void (cluster = await sandbox.startCluster({ auditLog: true })), timeout);
  afterAll(async () => {
    await cluster.stop();
    expect(existsSync(cluster.directory)).toBe(false);
  });

  it('schedules, preempts and releases as Kueue does, co-owning the checks', async () => {
    const { client } = cluster;
    const kueue = cluster.clientFor('kueue');
    const standIns = [await sandbox.startScheduler(kueue), await sandbox.startJobOwner(kueue)];
    onTestFinished(() => standIns.forEach((each) => each.stop()));
    const checks = ['gpus', { name: 'elsewhere', onFlavors: ['spot'] }];
    await createAll(client, build.workload('train'), ...build.queues('default', { checks }));
    const ref = { namespace: 'default', name: 'train' };
    const once = (test: (workload: Workload) => boolean) =>
      waitFor('the Workload', async () => [(await client.get<Workload>(WORKLOADS, ref))!].find(test));

    const reserved = await once((workload) => isConditionTrue(workload, 'QuotaReserved'));
    expect(reserved.status?.admissionChecks).toMatchObject([{ name: 'gpus', state: 'Pending' }]);
    const ready = { ...reserved.status!.admissionChecks![0], state: 'Ready', podSetUpdates: [{ name: 'main' }] };
    await client.apply(WORKLOADS, { metadata: ref, status: { admissionChecks: [ready] } }, 'other', {
      subresource: 'status',
    });
    await once((workload) => isConditionTrue(workload, 'Admitted'));

    await sandbox.preempt(client, ref);
    const again = await once((workload) => !isConditionTrue(workload, 'Evicted'));
    expect(again.status).toMatchObject({
      // Kueue's reset cannot remove what another manager applied.
      admissionChecks: [{ state: 'Pending', podSetUpdates: [{ name: 'main' }] }],
      schedulingStats: { evictions: [{ reason: 'Preempted', count: 1 }] },
    });
    const writes = () => readFileSync(cluster.auditLogPath, 'utf8').match(/"patch","user":\{"username":"kueue"/g);
    await expect.poll(writes).toHaveLength(4);
  });

  it('answers a request from a script', async () => {
    const { client } = cluster;
    const script: sandbox.Script = () => [
      { type: 'Accepted', message: 'ETA 1m' },
      { type: 'Provisioned', details: { Zone: 'b' }, afterMs: 50 },
    ];
    onTestFinished((await sandbox.startAutoscaler(client, { script })).stop);
    const metadata = { namespace: 'default', name: 'one' };
    const spec = { provisioningClassName: 'any', podSets: [{ count: 1, podTemplateRef: { name: 'pods' } }] };
    await client.create(REQUESTS, { metadata, spec });
    await waitFor('capacity', async () =>
      isConditionTrue((await client.get<ProvisioningRequest>(REQUESTS, metadata))!, 'Provisioned'),
    );
    const { status } = await sandbox.answer(client, metadata, { type: 'BookingExpired' });
    expect(status?.conditions?.map(({ type }) => type)).toEqual(['Accepted', 'Provisioned', 'BookingExpired']);
    expect(status?.provisioningClassDetails).toEqual({ Zone: 'b' });
  });

  it('enforces RBAC, and is reached through a relay only while that is whole', async () => {
    await expect(cluster.clientFor('nobody').list(WORKLOADS)).rejects.toMatchObject({ code: 403 });
    const relay = await sandbox.startRelay(cluster.server);
    onTestFinished(relay.stop);
    const client = new KubeClient({ kubeconfig: cluster.kubeconfigFor('usher', relay.url) });
    const list = (timeoutMs?: number) => client.send({ verb: 'list', resource: WORKLOADS, timeoutMs });
    for (const how of ['reset', 'stall'] as const) {
      await list();
      relay.cut(how);
      await expect(list(200)).rejects.toThrow();
      relay.mend();
    }
    await expect(list()).resolves.toMatchObject({ kind: 'WorkloadList' });
  });
});

it('routes between NATS nodes, also after one is wiped', { timeout }, async () => {
  const nats = await sandbox.startNats({ nodes: 3 });
  onTestFinished(nats.stop);
  await nats.stopNode(0, { wipe: true });
  await expect(connect({ servers: nats.urls[0] })).rejects.toThrow();
  await nats.startNode(0);
  const [first, last] = await Promise.all([connect({ servers: nats.urls[0] }), connect({ servers: nats.urls[2] })]);
  first.subscribe('ping', { callback: (_, message) => void message.respond('pong') });
  expect((await waitFor('a route', () => last.request('ping'))).string()).toBe('pong');
  await Promise.all([first.close(), last.close()]);
});
