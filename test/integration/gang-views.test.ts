/** What `explain` and `doctor` say of gangs. */
import { describe, test } from 'vitest';
import { PODS } from '../../src/kube/resources.ts';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import { DEFAULT_SETTINGS } from '../../src/providers/placeholders/settings.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { evictPod, setDevices } from '../../tools/sandbox/kubelet.ts';
import { createAccount } from '../support/accounts.ts';
import { kubectl, usher } from '../support/commands.ts';
import type { Gang } from '../support/gangs.ts';
import { QueueWorld, ZONE, gpus, nextSecond, stepAcross, stepOn } from '../support/queues.ts';

const { build } = sandbox;
const PLACEHOLDER_NAMESPACE = DEFAULT_SETTINGS.placeholderNamespace;
const site = new QueueWorld({});
const { queue, explain, faults } = site;

const withoutQuota = (gang: Gang) =>
  gang.until(
    'its eviction',
    () => isConditionTrue(gang.workload!, 'Evicted') && !isConditionTrue(gang.workload!, 'QuotaReserved'),
  );

describe.concurrent('explain', () => {
  test('names the field that a step cannot order, and the cure, also once the attempt is over', async ({ expect }) => {
    const q = await queue('unlisted', { retryStrategy: { backoffBaseSeconds: 3_600 } });
    const gang = await q.job(1, { spec: { schedulerName: 'gentle' } });
    await withoutQuota(gang);
    const text = await explain(gang);
    expect(text).toMatch(
      /retry\.backoff.*schedulerName of pod set "main".*allow\.schedulers.*What you can do Change the job as the message says/,
    );
    expect(text).not.toMatch(/API server|kubelet/);
  });

  test('names the nodes whose kubelets ended a step, and blames no API server', async ({ expect }) => {
    const pools = { bad: { fault: 'DevicePluginDown' as const }, none: { max: 0 } };
    const [going, ending] = await Promise.all([
      queue('broken', { pools, steps: [stepOn('broken-bad'), stepOn('broken-none')] }),
      queue('spent', { pool: pools.bad, retryStrategy: { backoffLimitCount: 0 } }),
    ]);
    const gangs = await Promise.all([going.job(1), ending.job(1)]);
    await Promise.all([gangs[0].says(/^Step 2/), withoutQuota(gangs[1])]);
    for (const text of await Promise.all(gangs.map((gang) => explain(gang)))) {
      expect(text).toMatch(/(broken-bad|spent)-1.*What you can do Ask an administrator to repair or remove the nodes/);
      expect(text).not.toMatch(/API server|Change the job|DaemonSet/);
    }
  });

  test('names a running job’s node that is deleted, also once its pod is gone', async ({ expect }) => {
    const q = await queue('vanishing');
    const gang = await q.job(2);
    const [pod] = await gang.runs();
    q.resize(1);
    await sandbox.takeNode(site.world.client, pod!.spec.nodeName!, { withPods: false });
    await gang.until('the loss', () => JSON.stringify(gang.workload!.metadata).includes(pod!.spec.nodeName!));
    await site.world.client.delete(PODS, pod!.metadata);
    await gang.until('a new pod', () =>
      gang.pods.some(({ status }) => status.conditions?.[0]?.reason === 'Unschedulable'),
    );
    const text = await explain(gang);
    expect(text).toContain(`Its node "${pod!.spec.nodeName}" has been deleted.`);
    expect(text).not.toContain('took them');
    expect(gang.states).toEqual(['Pending', 'Ready']);
  });

  test('names a running job’s node that has lost a GPU', async ({ expect }) => {
    const { client } = site.world;
    const gang = await (
      await queue('damaged', { pool: { max: 1, resources: gpus(8) } })
    ).job(1, { resources: gpus(8) });
    const [pod] = await gang.runs();
    await setDevices(client, 'damaged-1', gpus(8), gpus(7));
    await evictPod(client, pod!);
    await gang.until('a new pod', () =>
      gang.pods.some(({ status }) => status.conditions?.[0]?.reason === 'Unschedulable'),
    );
    expect(await explain(gang)).toMatch(
      /^(?!.*took them).*Its node "damaged-1" has only 7 of its 8 nvidia.com\/gpu left\./,
    );
  });

  test('blames no API server for a job that is too large to order', async ({ expect }) => {
    const gang = await (await queue('huge', { pool: { max: 0 } })).workload(5_001);
    await gang.until('its eviction', () => isConditionTrue(gang.workload!, 'Evicted'));
    expect(await explain(gang)).toMatch(/^(?!.*API server).*5,?000.*split the job.*What you can do Change the job as/);
  });

  test('names the gang that a job waits for, to a reader who may see that gang', async ({ expect }) => {
    const { client, cluster, add } = site.world;
    const q = await queue('shared', { pool: { max: 2 }, held: true });
    await q.free(2);
    await site.started(await site.addPod('shared-busy', { nodeSelector: { pool: 'shared' } }));
    const first = { namespace: 'rivals', name: 'secret' };
    await add(
      build.namespace('rivals'),
      build.workload('secret', { namespace: 'rivals', queue: 'none', podSets: [build.podSet('main', 2)] }),
    );
    await sandbox.reserve(client, first, { clusterQueue: 'shared', checks: ['shared'] });
    const message = () => site.world.workloads.get('rivals', 'secret')?.status?.admissionChecks?.[0]?.message;
    await expect.poll(message).toContain('1 of 2 placed');
    await nextSecond();
    const gang = await q.workload(1);
    await expect
      .poll(() => explain(gang))
      .toMatch(/Why: It has quota, and waits for rivals\/secret.*Waits for: rivals\/secret/);

    // This reader sees the settings, the nodes and the placeholders, but only its own namespace's Workloads.
    const settings = ['admissionchecks', 'provisioningplans', 'provisioningrequestconfigs', 'resourceflavors'];
    const rule = { apiGroups: ['*'], resources: [...settings, 'pods', 'nodes', 'events'], verbs: ['get', 'list'] };
    const account = await createAccount(cluster, 'tenant', [rule]);
    await kubectl(cluster, [
      'create',
      'rolebinding',
      'tenant',
      '--clusterrole=cluster-admin',
      `--user=${account.user}`,
    ]);
    const asTenant = async () =>
      (await usher(['explain', gang.name, '-o', 'json', '--kubeconfig', account.kubeconfig()])).stdout;
    await gang.says(/it waits for a job of another namespace/);
    await expect.poll(asTenant).toMatch(/^(?!.*(rivals|secret)).*provisioning\.waiting/s);
    expect(JSON.parse(await asTenant()).checks[0].waitsFor).toEqual({ count: 1, workloads: [] });
  });

  test('names a gang of the same namespace to a reader who may read only Workloads', async ({ expect }) => {
    const q = await queue('ours', { pool: { max: 2 } });
    await q.free(2);
    await site.started(await site.addPod('ours-busy', { nodeSelector: { pool: 'ours' } }));
    const first = await q.workload(2);
    await first.says(/1 of 2 placed/);
    await nextSecond();
    const gang = await q.workload(1, 'b');
    await gang.says(/it waits for/);
    const rule = { apiGroups: ['kueue.x-k8s.io'], resources: ['workloads'], verbs: ['get', 'list'] };
    const account = await createAccount(site.world.cluster, 'researcher', [rule]);
    expect(await explain(gang, '--kubeconfig', account.kubeconfig())).toContain(`Waits for: default/${first.name}`);
  });

  test('tells a gang that has withdrawn for another from one that no worker has ordered', async ({ expect }) => {
    const { world } = site;
    await world.add(build.placeholderNamespace('aside'));
    const q = await queue('aside', { pool: { max: 2 }, ownWorker: true });
    const worker = await world.startWorker(q.flags);
    await q.free(2);
    await site.started(await site.addPod('aside-busy', { nodeSelector: { pool: 'aside' } }));
    const first = await q.workload(2);
    await first.says(/1 of 2 placed/);
    await nextSecond();
    const gang = await q.workload(1, 'b');
    await gang.says(/it waits for/);
    // A gang withdraws only for seconds, so the test holds that state still.
    await worker.kill();
    for (const { metadata } of gang.placeholders) await world.client.delete(PODS, metadata);
    await q.workload(1, 'c');
    await expect
      .poll(() => explain(gang, ...q.flags))
      .toContain(`has withdrawn its placeholders for default/${first.name}`);
    const overdue = async () => /No worker has made .*/.exec(await faults([...q.flags, '--patience', '1s']))?.[0];
    await expect.poll(overdue).toContain('aside-c');
    expect(await overdue()).not.toContain('aside-b');
  });

  test('sees a whole gang as Ready, whether or not its reader may read budgets and jobs’ pods', async ({ expect }) => {
    const gang = await (await queue('whole', { held: true })).job(2);
    await gang.says(/2 of 2 placed/);
    const rules = [
      { apiGroups: ['kueue.x-k8s.io', 'kueue-usher.dev', 'node.k8s.io', 'scheduling.k8s.io'], resources: ['*'] },
      { apiGroups: [''], resources: ['nodes', 'podtemplates', 'limitranges', 'events'] },
    ].map((rule) => ({ ...rule, verbs: ['get', 'list'] }));
    const account = await createAccount(site.world.cluster, 'partial', rules);
    const grant = (...args: string[]) => kubectl(site.world.cluster, ['create', ...args, '-n', PLACEHOLDER_NAMESPACE]);
    await grant('role', 'partial', '--verb=list', '--resource=pods');
    await grant('rolebinding', 'partial', '--role=partial', `--user=${account.user}`);
    for (const flags of [[], ['--kubeconfig', account.kubeconfig()]])
      await expect
        .poll(() => explain(gang, ...flags))
        .toMatch(/^(?!.*Left out).*ready\.provisioned.*Order: placeholder gang .* Progress: 2 of 2 placed/);
  });
});

test('doctor names a gang that has held nodes for long without completing, and no other', async ({ expect }) => {
  const steps = [stepAcross('short', { sameDomain: { key: ZONE, values: ['a'] } })];
  const [short, empty] = await Promise.all([
    queue('short', { pools: { a: { max: 3 } }, steps }),
    queue('empty', { pool: { max: 0 } }),
  ]);
  const [gang] = await Promise.all([short.job(4), empty.job(1)]);
  await gang.says(/3 of 4 placed/);
  const hasty = () => faults(['--patience', '1s']);
  await expect
    .poll(hasty)
    .toMatch(/These gangs hold nodes.*default\/job-short-a\S* \(75% placed in \S+zone=a, ordered \S+ ago\)/);
  expect(await hasty()).not.toContain('empty-a');
  expect(await faults(['--patience', '1h'])).not.toContain('gangs');
  short.resize(4, 'a');
  await gang.runs();
  expect(await hasty()).not.toContain('short-a');
});
