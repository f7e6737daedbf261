import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { LIFECYCLE_STATES, type LifecycleState } from '../../machines/index.ts';
import { explain } from '../../src/observability/explain/explain.ts';
import { printExplanation } from '../../src/observability/explain/print.ts';
import { Reader } from '../../src/observability/explain/reader.ts';
import { CONFIGS, WORKLOADS } from '../../src/kube/resources.ts';
import { DEFAULT_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { usher } from '../support/commands.ts';
import type { Scene, SceneOptions } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld();
const HOSTILE = 'no \u0007\u001b[2Jcapacity\u009b\u202e\nin <b>zone</b>';
const plan = {
  steps: [
    { config: 'reserved', timeout: '1h' },
    { config: 'queued', timeout: '2h' },
  ],
};
const noRetries = { config: { retryStrategy: { backoffLimitCount: 0 } } };

const start = (s: Scene) => s.start();
const fail = (s: Scene) => s.answer('Failed', { reason: 'Stockout', message: 'sold out' });
const deactivate = (s: Scene) => sandbox.setActive(s.client, s.ref, false);
const evicted = async (s: Scene) => {
  await s.start();
  await fail(s);
  await s.holds('Evicted');
};

interface Case {
  options?: SceneOptions;
  /** With a worker running. */
  before?: (s: Scene) => Promise<unknown>;
  /** With none, so that even a state that lasts a moment stays. */
  after?: (s: Scene) => Promise<unknown>;
  says: RegExp[];
}

const CASES: Record<LifecycleState, Case> = {
  queued: {
    after: async (s) => {
      await s.submit();
      await s.setCheck({ name: s.check, state: 'Pending' });
      await s.play((status) => sandbox.setCondition(status, 'QuotaReserved', false, 'Pending', 'insufficient quota'));
    },
    says: [/waiting for quota: insufficient quota/, /Attempt: +1 of 4/, /kubectl describe localqueue prov-/],
  },
  'provisioning.requesting': {
    after: (s) => s.submit().then(() => s.reserve()),
    says: [/creates a ProvisioningRequest/],
  },
  'provisioning.blocked': {
    before: start,
    after: (s) => s.client.delete(CONFIGS, { name: s.check }),
    says: [/cannot go on: ProvisioningRequestConfig "prov-s\d+" not found/, /mend the check/],
  },
  'provisioning.waiting': {
    options: { plan },
    before: async (s) => {
      await s.start();
      await fail(s);
      await s.checkSays(/Step 2/);
      await s.answer('Accepted', { message: HOSTILE });
    },
    says: [
      /Next: +In (1h5\dm|2h), at 20.*step 2 times out and the Workload backs off/,
      /Plan: +prov-s\d+, step 2 of 2/,
      /Previous: +step 1 ended with Stockout: sold out/,
      /Autoscaler: +Provisioned=False \(CapacityIsNotFound\), .* ago: no capacity in <b>zone<\/b>\n/,
    ],
  },
  'provisioning.fallingBack': {
    options: { plan },
    before: start,
    after: fail,
    says: [/Step 1 of plan .* ended with Stockout: sold out/, /quota is kept/],
  },
  'ready.provisioned': {
    before: async (s) => {
      await s.start({}, { checks: [s.check, 'budget'] });
      await s.answer('Provisioned');
      await s.checkIs('Ready');
    },
    says: [/waits for another controller's check: "budget"/, /Check budget \(another controller/],
  },
  'ready.admitted': { before: (s) => s.run(), says: [/It is admitted/, /Autoscaler: +Provisioned/] },
  'retry.requested': {
    before: start,
    after: fail,
    says: [/asks for a retry: .*sold out/, /returns to its queue after 1m/],
  },
  'retry.backoff': {
    options: { config: { retryStrategy: { backoffBaseSeconds: 1_800 } } },
    before: evicted,
    after: (s) => sandbox.release(s.client, s.ref),
    says: [/backing off.*sold out/, /Next: +In (2\dm|30m).*for attempt 2 of 4/],
  },
  'eviction.rejecting': {
    options: noRetries,
    before: start,
    after: fail,
    says: [/rejects it: sold out/, /Attempt: +1 of 1/],
  },
  'eviction.deactivating': {
    before: start,
    after: (s) =>
      s.play((status) => sandbox.setCondition(status, 'DeactivationTarget', true, 'Overrun', 'ran too long')),
    says: [/marked for deactivation: ran too long/],
  },
  'eviction.evicting': { before: start, after: deactivate, says: [/inactive, and not yet evicted/] },
  'eviction.draining': { before: evicted, says: [/still holds quota: .*sold out/, /pods that will not stop/] },
  reset: {
    before: (s) => s.run(),
    after: (s) => sandbox.preempt(s.client, s.ref, { reset: false }),
    says: [/has ended: Preempted/],
  },
  deactivated: {
    options: noRetries,
    before: evicted,
    after: (s) => sandbox.release(s.client, s.ref),
    says: [
      /deactivated due to .*sold out/,
      /kubectl patch workload train -n s\d+ --type merge -p '\{"spec":\{"active":true\}\}'/,
    ],
  },
  finished: {
    before: (s) => s.run(),
    after: (s) => sandbox.finish(s.client, s.ref),
    says: [/It has finished/, /deletes its requests/],
  },
};

const scenes = {} as Record<LifecycleState, Scene>;
const run = (...args: string[]) => usher([...args, '--kubeconfig', world.cluster.kubeconfig]);
const reader = (namespace: string, kubeconfig = world.cluster.kubeconfig) =>
  new Reader({ kubeconfig, namespace, controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' });

beforeAll(async () => {
  const each = (act: (state: LifecycleState) => unknown) => Promise.all(LIFECYCLE_STATES.map(act));
  await each(async (state) => (scenes[state] = await world.scene(CASES[state].options)));
  await each((state) => CASES[state].before?.(scenes[state]));
  await world.worker.stop();
  await each((state) => CASES[state].after?.(scenes[state]));
});

test.for(LIFECYCLE_STATES)('explains %s with no worker running', async (state) => {
  const { view } = await reader(scenes[state].namespace).find('train');
  const explanation = explain(view, Date.now());
  expect(explanation.state).toBe(state);
  if (state === 'eviction.evicting') expect(explanation.since).toBeUndefined();
  else expect(explanation.since! >= explanation.createdAt).toBe(true);
  const text = printExplanation(explanation, undefined, Date.now());
  for (const pattern of CASES[state].says) expect(text).toMatch(pattern);
  expect(text).not.toMatch(/undefined|NaN/);
});

describe.concurrent('the commands', () => {
  test('strip control characters, and keep them escaped in JSON', async () => {
    const s = scenes['provisioning.waiting'];
    const [text, json] = await Promise.all([
      run('explain', 'train', '-n', s.namespace),
      run('explain', 'workload/train', '-n', s.namespace, '-o', 'json'),
    ]);
    expect(text.stdout).toMatch(/^State: +provisioning\.waiting, for /m);
    expect(text.stdout.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(json.stdout.replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
    const created = Date.parse((await s.request()).metadata.creationTimestamp);
    const deadline = new Date(created + 7_200_000).toISOString().replace('.000', '');
    expect(JSON.parse(json.stdout)).toMatchObject({
      state: 'provisioning.waiting',
      next: { at: deadline },
      checks: [
        {
          attempt: 1,
          attempts: 4,
          plan: { step: 2, deadline, previous: { reason: 'Stockout', message: 'sold out' } },
          request: { name: s.requestName(), className: 'queued', condition: { message: HOSTILE } },
        },
      ],
    });
  });

  test('list every namespace, or the states within one', async () => {
    const [all, some] = await Promise.all([run('list', '-A', '-o', 'json'), run('list', '-A', '--state', 'retry')]);
    const listed = JSON.parse(all.stdout).items.map(({ namespace, state }) => `${namespace} ${state}`);
    expect(listed).toEqual(
      expect.arrayContaining(LIFECYCLE_STATES.map((state) => `${scenes[state].namespace} ${state}`)),
    );
    const [head, ...rows] = some.stdout
      .trim()
      .split('\n')
      .map((line) => line.split(/ +/));
    expect(head).toEqual(['NAMESPACE', 'NAME', 'STATE', 'FOR', 'ATTEMPT', 'STEP', 'AGE']);
    expect(rows.map((row) => `${row[2]} ${row[4]}`).sort()).toEqual(['retry.backoff 2/4', 'retry.requested 1/4']);
  });

  test('take the namespace from the context', async () => {
    const config = JSON.parse(readFileSync(world.cluster.kubeconfig, 'utf8'));
    config.contexts[0].context.namespace = scenes.finished.namespace;
    const path = `${world.cluster.kubeconfig}-namespaced`;
    writeFileSync(path, JSON.stringify(config));
    expect((await usher(['list', '--no-headers', '--kubeconfig', path])).stdout).toMatch(/^train +finished [^\n]*\n$/);
  });

  test('name the namespace that lacks a name, in one sentence', async () => {
    expect(await run('explain', 'job/absent')).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringMatching(
        /^usher: No Workload in namespace "default" is named or owned by "job\/absent"; .* -n\.\n$/,
      ),
    });
  });
});

test('finds a Workload by its owner, and prefers one that has not finished', async () => {
  const s = await world.scene();
  const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'llm', uid: 'one' }];
  for (const name of ['job-llm-live', 'job-llm-done']) {
    const ref = { namespace: s.namespace, name };
    await s.submit({}, name);
    await s.client.merge(WORKLOADS, ref, { metadata: { ownerReferences } });
    await sandbox.reserve(s.client, ref, { checks: [s.check] });
  }
  await sandbox.finish(s.client, { namespace: s.namespace, name: 'job-llm-done' });
  for (const target of ['job/llm', 'jobs.batch/llm', 'Job/llm', 'llm']) {
    const { view, others } = await reader(s.namespace).find(target);
    expect([view.workload.name, others]).toEqual(['job-llm-live', [`${s.namespace}/job-llm-done`]]);
  }
  for (const target of ['rayjob/llm', 'workload/llm'])
    await expect(reader(s.namespace).find(target)).rejects.toThrow(/^No Workload/);
});

test('says whose a Workload is when it is not usher’s, and does not list it', async () => {
  const s = await world.scene({ controllerName: 'example.com/other' });
  await s.submit();
  await expect(reader(s.namespace).find('train')).rejects.toThrow(
    /not until it has quota: it lists no admission check/,
  );
  await s.reserve();
  await expect(reader(s.namespace).find('train')).rejects.toThrow(
    /is not usher's: it lists only "prov-s\d+" \(example.com\/other\).*--controller-name/,
  );
  expect(await reader(s.namespace).list(false)).toEqual([]);
});

test('names each missing permission, and needs no more than the role in the docs', async () => {
  const { namespace } = scenes['provisioning.waiting'];
  const kubeconfig = world.cluster.kubeconfigFor('nobody');
  const find = () =>
    reader(namespace, kubeconfig)
      .find('train')
      .then(({ view }) => explain(view, Date.now()).state, String);
  expect(await find()).toContain(`You may not read workloads.kueue.x-k8s.io in namespace "${namespace}"; ask`);

  const docs = readFileSync(new URL('../../docs/explain.md', import.meta.url), 'utf8');
  const role = parse(/```yaml\n(.*?)```/s.exec(docs)![1]!);
  const grant = (name: string, rules: object[]) => {
    const [apiVersion, metadata] = [role.apiVersion, { name }];
    const binding = { roleRef: { kind: role.kind, name }, subjects: [{ kind: 'User', name: 'nobody' }] };
    return sandbox.createAll(
      world.client,
      { ...role, metadata, rules },
      { apiVersion, kind: 'ClusterRoleBinding', metadata, ...binding },
    );
  };
  await grant(
    'most',
    role.rules.filter(({ resources }) => !resources.includes('provisioningplans')),
  );
  await expect.poll(find).toContain('You may not read provisioningplans.kueue-usher.dev across the cluster');
  await grant('all', role.rules);
  await expect.poll(find).toBe('provisioning.waiting');
});
