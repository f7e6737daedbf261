/** What `usher init` makes of unlike clusters. test/scenarios/first-day.test.ts runs jobs on what it prints. */
import { beforeEach, expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { NODE_POOLS, ZONE } from '../../src/commands/init/pools.ts';
import { BUILT_IN_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { BATCH_ADMIN, createAccount } from '../support/accounts.ts';
import { borrowCluster } from '../support/cluster.ts';
import { doctor, kubectl, usher } from '../support/commands.ts';
import { auditedCalls, isWrite } from '../support/record.ts';

const { build, CAPACITY_TYPE } = sandbox;
let cluster: sandbox.Cluster;
beforeEach(async () => (cluster = await borrowCluster()).stop);

const add = (...objects: sandbox.build.Manifest[]) => sandbox.createAll(cluster.client, ...objects);
const run = (...args: string[]) => usher(['init', '--kubeconfig', cluster.kubeconfigFor('usher'), ...args]);

/** Applies the output as it is. */
async function init(...args: string[]) {
  const { stdout: text, stderr } = await run(...args);
  expect([stderr, auditedCalls(cluster).filter(isWrite)]).toEqual(['', []]);
  await kubectl(cluster, ['apply', '-f', '-'], text);
  const { faults } = await doctor(['--kubeconfig', cluster.kubeconfig]);
  const objects = parseAllDocuments(text).map((document) => document.toJS());
  const mistakes = faults.filter((fault) => /^\w+ (plans|flavors|topology)/.test(fault));
  return { text, mistakes, plan: objects[0], queue: objects.at(-1), kinds: objects.map(({ kind }) => kind) };
}

test('on Karpenter it takes the capacity types, zones and taints of the NodePools that have GPUs', async () => {
  const names = { kind: NODE_POOLS.kind, plural: NODE_POOLS.plural };
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = { group: 'karpenter.sh', scope: 'Cluster', names, versions };
  await sandbox.installCrds(cluster.client, [{ metadata: { name: 'nodepools.karpenter.sh' }, spec } as never]);
  const nodePool = (name: string, types: string[], zones: string[], keys: string[]) => {
    const requirements = Object.entries({ [CAPACITY_TYPE]: types, [ZONE]: zones });
    const taints = keys.map((key) => ({ key, effect: 'NoSchedule' }));
    const template = {
      spec: { taints, requirements: requirements.map(([key, values]) => ({ key, operator: 'In', values })) },
    };
    return cluster.client.create(NODE_POOLS, { metadata: { name }, spec: { template } });
  };
  await nodePool('gpus', ['on-demand', 'spot'], ['1', 'no'], [build.GPU]);
  await nodePool('finance', ['on-demand'], ['b'], [build.GPU, 'finance']);
  await nodePool('web', ['reserved'], ['c'], []);
  await add(build.flavor('default'), build.clusterQueue('research.example'));

  const { text, plan, mistakes } = await init();
  const tolerations = [{ key: build.GPU, operator: 'Exists' }];
  const stepOn = (name: string, values: string[]) => ({
    name,
    provider: 'Placeholders',
    nodeSelector: { [CAPACITY_TYPE]: name },
    tolerations,
    sameDomain: { key: ZONE, values },
  });
  const steps = [
    { ...stepOn('spot', ['1', 'no']), timeout: '10m', coolDown: '10m' },
    stepOn('on-demand', ['1', 'b', 'no']),
  ];
  expect([plan.metadata.name, plan.spec, mistakes]).toEqual([
    'research-example',
    { managedResources: [build.GPU], steps },
    [],
  ]);
  expect(text).toMatch(/^# The autoscaler is Karpenter.*^# Could not tell whether .* the taint finance/ms);
});

test.for([
  ['EKS', { 'eks.amazonaws.com/capacityType': 'SPOT' }, { 'eks.amazonaws.com/capacityType': 'ON_DEMAND' }],
  ['GKE', { 'cloud.google.com/gke-spot': 'true' }, undefined],
] as const)('on %s it tells the pools by their nodes', async ([, spot, onDemand]) => {
  await add(
    build.flavor('default'),
    build.clusterQueue('gpus'),
    build.node('a', { name: 'a', labels: { ...spot, [ZONE]: 'a' }, taints: [{ key: 'spot', effect: 'NoSchedule' }] }),
    build.node('b', { name: 'b', labels: { ...onDemand, [ZONE]: 'b' } }),
    build.node('web', { name: 'web', resources: { [build.GPU]: '0' } }),
  );
  const { text, plan, mistakes } = await init('gpus');
  const brief = plan.spec.steps.map(({ nodeSelector, tolerations, sameDomain }) => [
    nodeSelector,
    tolerations,
    sameDomain,
  ]);
  expect([brief, mistakes]).toEqual([
    [
      [spot, [{ key: 'spot', operator: 'Exists' }], { key: ZONE }],
      [onDemand, undefined, { key: ZONE }],
    ],
    [],
  ]);
  expect(text).toContain('Could not tell all the zones');
});

test('a queue with several flavors gets a step for each, and keeps all but the built-in check', async () => {
  const flavors = ['reserved', 'spot'];
  const queue = build.clusterQueue('gpus', { flavors, checks: ['budget', 'gpus'] });
  queue.metadata.labels = { team: 'research' };
  await add(
    ...flavors.map((tier) => build.flavor(tier, { nodeLabels: { tier }, topologyName: 'racks' })),
    build.check('budget', { controllerName: 'example.com/budget' }),
    build.check('gpus', { controllerName: BUILT_IN_CONTROLLER_NAME }),
    build.config('gpus'),
    queue,
  );
  const { plan, kinds, mistakes, queue: edited } = await init();
  expect([plan.spec.steps.map(({ flavor }) => flavor), kinds.length, mistakes]).toEqual([flavors, 5, []]);
  const admissionChecks = ['budget', 'gpus-2', 'topology-marker'].map((name) => ({ name }));
  expect(edited).toEqual({
    ...queue,
    spec: { ...(queue.spec as object), admissionChecksStrategy: { admissionChecks } },
  });
  expect(await run()).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining("already lists usher's check gpus-2"),
  });
});

test('it names the queues when it cannot choose, and what its caller may not read', async () => {
  expect((await run()).stderr).toMatch(/no ClusterQueue; make one/);
  await add(build.flavor('default'), build.clusterQueue('a'), build.clusterQueue('b'));
  expect((await run()).stderr).toBe('usher: The cluster has several ClusterQueues; name one of a, b.\n');
  expect((await run('c')).stderr).toBe('usher: There is no ClusterQueue "c"; name one of a, b.\n');
  const checks = { apiGroups: ['kueue.x-k8s.io'], resources: ['admissionchecks'], verbs: ['list'] };
  const account = await createAccount(cluster, 'lead', [...BATCH_ADMIN, checks]);
  const { stdout } = await run('a', '--kubeconfig', account.kubeconfig());
  expect(stdout).toMatch(/Could not tell anything from configmaps, nodepools, nodes, .*which you may not read/);
});
