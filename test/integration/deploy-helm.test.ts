/** The chart's whole life on a real API server, with its pods run as the chart describes them. */
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1ClusterRole, V1StatefulSet } from '@kubernetes/client-node';
import { beforeAll, expect, test } from 'vitest';
import { NAMESPACES, PLANS, PODS, WORKLOADS, type KubeObject } from '../../src/kube/resources.ts';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { kubectl, succeed } from '../support/commands.ts';
import { HAS_IPV6_NETWORK, ipv6Network, makeCertificate } from '../support/ipv6-network.ts';
import { CHART, DEPLOY } from '../support/manifests.ts';
import { NATS_PODS, loopbackNetwork, startPod } from '../support/pods.ts';
import { auditedCalls } from '../support/record.ts';
import { useWorld } from '../support/world.ts';

const { build } = sandbox;
const world = useWorld({
  scheduler: 'stand-in',
  lifecycle: false,
  planCrd: false,
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
const NAMESPACE = 'batch';
const PLACEHOLDERS = 'batch-placeholders';
const SETTINGS = [
  `--values=${join(DEPLOY, 'examples/helm/values.yaml')}`,
  `--set=placeholders.namespace=${PLACEHOLDERS},placeholders.priorityClassName=batch-placeholder`,
  '--set=nats.bundled.tlsSecret=tls,nats.bundled.passwordSecret=password,nats.bundled.persistence.enabled=true',
  '--set=priorityClassName=system-cluster-critical,nats.bundled.priorityClassName=system-cluster-critical',
  '--set=history.retention=30d,history.sizeMiB=512,shards=32,settingsViewers={researchers}',
];

const run = (...args: string[]) => kubectl(world.cluster, ['-n', NAMESPACE, ...args]);
const get = async <T>(name: string) => JSON.parse(await run('get', '-o', 'json', name)) as T;
const helm = (...args: string[]) =>
  succeed('helm', [...args, '-n', NAMESPACE, '--kubeconfig', world.cluster.kubeconfig], {
    env: { KUBECACHEDIR: join(world.cluster.directory, 'helm') },
  });
const placeholders = async () =>
  (await world.client.list<KubeObject>(PODS)).filter(({ metadata }) => metadata.namespace === PLACEHOLDERS);
const plan = () => world.client.get<KubeObject>(PLANS, { name: 'gpus' });

function submit(name: string, queue: string, count = 2) {
  return sandbox.createAll(world.client, build.workload(name, { queue, podSets: [build.podSet('main', count)] }));
}

async function admitted(name: string) {
  await expect.poll(() => isConditionTrue(world.workloads.get('default', name) ?? {}, 'Admitted')).toBe(true);
  return world.workloads.get('default', name)!.status!.admissionChecks![0]!.podSetUpdates![0];
}

/** The chart with a CRD that lacks its short name. */
function earlierChart() {
  const directory = join(world.cluster.directory, 'chart');
  cpSync(CHART, directory, { recursive: true });
  const crd = join(directory, 'files/provisioningplans.yaml');
  writeFileSync(crd, readFileSync(crd, 'utf8').replace(/^ +shortNames.*\n/m, ''));
  return directory;
}

beforeAll(async () => {
  const { client, cluster } = world;
  const parties = await Promise.all([
    sandbox.startControlPlane(cluster, { controllers: ['namespace', 'clusterrole-aggregation'] }),
    sandbox.startKubelet(client),
    sandbox.startNodeAutoscaler(client, { pools: [{ name: 'spot', max: 2 }] }),
    sandbox.startAutoscaler(client),
  ]);
  for (const { stop } of parties) world.onStop(stop);
  await sandbox.createAll(client, build.namespace(NAMESPACE));

  const tls = join(cluster.directory, 'tls');
  const names = HAS_IPV6_NETWORK ? NATS_PODS.map((pod) => `DNS:${pod}.usher-nats`) : ['IP:127.0.0.1'];
  await makeCertificate(tls, names);
  await run('create', 'secret', 'generic', 'tls', `--from-file=${tls}.crt,${tls}.key,ca.crt=${tls}.crt`);
  await run('create', 'secret', 'generic', 'password', '--from-literal=password=12e4');
});

test('the chart installs, admits on each provider, upgrades and uninstalls', { timeout: 300_000 }, async () => {
  await helm('install', 'usher', earlierChart(), ...SETTINGS);
  const network = await (HAS_IPV6_NETWORK ? ipv6Network : loopbackNetwork)(world, [...NATS_PODS, 'old', 'new']);
  const start = (pod: string) => startPod(world, network, NAMESPACE, pod);
  const nats = await Promise.all(NATS_PODS.map(start));
  expect(nats[0]!.logs.join('\n')).toContain('TLS required for client connections');
  expect((await get<V1StatefulSet>('sts/usher-nats')).spec).toMatchObject({
    template: { spec: { priorityClassName: 'system-cluster-critical' } },
    volumeClaimTemplates: [{ metadata: { name: 'data' } }],
  });
  const old = await start('old');
  await expect.poll(old.metrics).toMatch(/^usher_worker_state{state="joined"} 1$/m);

  // One admission on each provider, through the checks of the values.
  for (const check of ['atomic', 'gpus'])
    await sandbox.createAll(world.client, ...build.queues(check, { checks: [check] }));
  await Promise.all([submit('requested', 'atomic'), submit('placed', 'gpus')]);
  expect(Object.values((await admitted('requested'))!.annotations)).toContain('requested-atomic-1');
  expect(await admitted('placed')).toMatchObject({ nodeSelector: { pool: 'spot' } });
  await world.client.delete(WORKLOADS, { namespace: 'default', name: 'placed' });
  await expect.poll(placeholders).toEqual([]);

  // The stock roles gain reads, and nothing else.
  const rulesOf = async (role: string) => (await get<V1ClusterRole>(`clusterrole/${role}`)).rules ?? [];
  const ours = async (role: string) =>
    (await rulesOf(role)).filter(({ resources }) => /workloads|provisioningrequests|podtemplates/.test(`${resources}`));
  for (const role of ['view', 'admin']) await expect.poll(() => ours(role)).toEqual(await rulesOf('usher-viewer'));
  expect(new Set((await ours('admin')).flatMap(({ verbs }) => verbs))).toEqual(new Set(['get', 'list', 'watch']));

  // An order that is too big for the pool stays open through the upgrade, which changes the CRD and the plan.
  await submit('stuck', 'gpus', 3);
  await expect.poll(placeholders).toHaveLength(3);
  const uids = async () => (await placeholders()).map(({ metadata }) => metadata.uid);
  const before = await uids();
  await helm('upgrade', 'usher', CHART, ...SETTINGS, '--set=plans.gpus.maxInFlight=4');
  expect(await get('crd/provisioningplans.kueue-usher.dev')).toMatchObject({
    spec: { names: { shortNames: ['provplan'] } },
  });
  expect(await plan()).toMatchObject({ spec: { maxInFlight: 4 } });
  const current = await start('new');
  await expect.poll(current.metrics).toMatch(/^usher_workers 2$/m);
  old.signal('SIGTERM');
  expect(await old.exited).toMatchObject({ code: 0 });
  await submit('later', 'atomic');
  await admitted('later');
  expect(await uids()).toEqual(before);

  current.signal('SIGTERM');
  await current.exited;
  const calls = auditedCalls(world.cluster, `system:serviceaccount:${NAMESPACE}:usher`);
  expect(calls.filter(({ code }) => code === 403)).toEqual([]);
  expect(calls.map(({ what }) => what)).toContain('create pods');

  // With no worker left to sweep them, the placeholders go with their namespace.
  expect(await placeholders()).toHaveLength(3);
  await helm('uninstall', 'usher');
  await expect.poll(() => world.client.get(NAMESPACES, { name: PLACEHOLDERS }), { interval: 250 }).toBeUndefined();
  expect(await placeholders()).toEqual([]);
  const kinds = 'deploy,sts,svc,cm,sa,pdb,netpol,clusterrole,clusterrolebinding,priorityclass,crd,admissionchecks';
  expect(await run('get', kinds, '-o', 'name')).not.toMatch(/usher|batch-placeholder|\/gpus/);
});
