import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, describe, expect, test } from 'vitest';
import { LIFECYCLE_STATES as ALL_STATES, type LifecycleState } from '../../machines/index.ts';
import { explain } from '../../src/commands/explain/explain.ts';
import { printExplanation } from '../../src/commands/explain/print.ts';
import { Reader } from '../../src/commands/explain/reader.ts';
import { CONFIGS, PODS, WORKLOADS } from '../../src/kube/resources.ts';
import { DEFAULT_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { kubectl, usher } from '../support/commands.ts';
import { claiming } from '../support/devices.ts';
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
  await s.untilTrue('Evicted');
};

interface Case {
  options?: SceneOptions;
  /** With a worker running. */
  before?: (s: Scene) => Promise<unknown>;
  /** With none, so that even a state that lasts a moment stays. */
  after?: (s: Scene) => Promise<unknown>;
  says: RegExp[];
}

/** The others take flavors or real pods. */
const LIFECYCLE_STATES = ALL_STATES.filter((state) => !/^transfer|recovering/.test(state));

const CASES: Record<string, Case> = {
  queued: {
    after: async (s) => {
      await s.submit();
      await s.setCheck({ name: s.check, state: 'Pending' });
      await s.play((status) => sandbox.setCondition(status, 'QuotaReserved', false, 'Pending', 'insufficient quota'));
    },
    says: [/waiting for quota: insufficient quota/, /Attempt: +1 of 4/, /kubectl describe localqueue prov-/],
  },
  'provisioning.inLine': {
    options: { plan: { ...plan, maxInFlight: 1 } },
    before: async (s) => {
      await s.about('ahead').start();
      await s.arrive();
      await s.checkSays(/waiting for a turn/);
    },
    says: [/waiting for a turn: plan "prov-s\d+" allows 1 open/],
  },
  'provisioning.requesting': {
    after: (s) => s.submit().then(() => s.reserve()),
    says: [/usher places its order/],
  },
  'provisioning.blocked': {
    before: async (s) => {
      await s.client.delete(CONFIGS, { name: s.check });
      await s.arrive();
      await s.checkSays('the check is not active');
    },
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
    says: [/It has finished/, /deletes its orders/],
  },
};

let placeholders: Scene;
/** In the second of three zones, and leaving the first. */
let zoned: Scene;
let leaving: Scene;
/** Behind a job of its own namespace, and one of another. */
let inLine: Scene;
let claims: Scene;
const scenes = {} as Record<LifecycleState, Scene>;
const run = (...args: string[]) => usher([...args, '--kubeconfig', world.cluster.kubeconfig]);
const reader = (namespace: string, kubeconfig = world.cluster.kubeconfig) =>
  new Reader({ kubeconfig, namespace, controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' });

beforeAll(async () => {
  const each = (act: (state: LifecycleState) => unknown) => Promise.all(LIFECYCLE_STATES.map(act));
  await each(async (state) => (scenes[state] = await world.scene(CASES[state].options)));
  await each((state) => CASES[state].before?.(scenes[state]));
  await sandbox.createAll(world.client, ...sandbox.build.placeholderSetup());
  placeholders = await world.scene({
    plan: { steps: [{ name: 'spot', provider: 'Placeholders', nodeSelector: { pool: 'spot' }, timeout: '1h' }] },
  });
  await placeholders.arrive();
  await placeholders.checkSays(/0 of 1 placed/);
  const sameDomain = { key: 'example.com/zone', values: ['a', 'b', 'c'] };
  const inZones = { steps: [{ name: 'spot', config: 'reserved', sameDomain, timeout: '3h', coolDown: '1h' }] };
  [zoned, leaving] = [await world.scene({ plan: inZones }), await world.scene({ plan: inZones })];
  await Promise.all([zoned.start(), leaving.start()]);
  await fail(zoned);
  await zoned.checkSays(/zone=b/);
  await zoned.until('a cool-down', async () => (await zoned.planStatus())?.coolDowns?.length);
  inLine = await world.scene({ plan: { ...plan, maxInFlight: 2 } });
  await inLine.add(sandbox.build.namespace('rivals'));
  await Promise.all([inLine.about('ours').start(), inLine.about('secret', 'rivals').start()]);
  await inLine.arrive();
  await inLine.checkSays(/waiting for a turn/);
  claims = await world.scene({ config: { managedResources: [sandbox.build.GPU] } });
  await claims.arrive({ podSets: [sandbox.build.podSet('main', 1, {}, claiming('gpu'))] });
  await claims.checkIs('Ready');
  await world.worker.stop();
  await fail(leaving);
  await kubectl(world.cluster, ['apply', '-f', 'deploy/base/viewer-roles.yaml']);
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
    expect(head).toEqual(['NAMESPACE', 'NAME', 'STATE', 'FOR', 'ATTEMPT', 'STEP', 'AGE', 'WAIT']);
    expect(rows.map((row) => `${row[2]} ${row[4]}`).sort()).toEqual(['retry.backoff 2/4', 'retry.requested 1/4']);
  });

  test('sort by the total wait', async () => {
    const s = await world.scene();
    const [admitted, waiting] = s.several(2);
    await admitted!.arrive();
    await waiting!.arrive();
    await admitted!.play((status, { metadata }) => {
      sandbox.admitting(status, undefined as never);
      const condition = status.conditions!.find(({ type }) => type === 'Admitted')!;
      condition.lastTransitionTime = new Date(Date.parse(metadata.creationTimestamp) + 7_200_000).toISOString();
      status.accumulatedPastExecutionTimeSeconds = 1_800;
    });
    await s.about('a').arrive();
    const { stdout } = await run('list', '-n', s.namespace, '--sort-by', 'wait', '--no-headers');
    expect(stdout).toMatch(/^w1 .* 1h30m\n/);
    expect((await run('list', '-n', s.namespace, '--no-headers')).stdout).toMatch(/^a .*\nw1 .*\nw2 /);
  });

  test('name the step, the pool and the progress of an order', async () => {
    const { stdout } = await run('explain', 'train', '-n', placeholders.namespace);
    expect(stdout).toMatch(
      /Plan: .*step 1 of 1 \(spot\)\n +Pool: +pool=spot\n.*\n +Order: .*\n +Progress: +0 of 1 placed/,
    );
  });

  test('name the domain being tried, those that were left or cool down, and the next', async () => {
    const [text, json] = await Promise.all(
      [[], ['-o', 'json']].map((more) => run('explain', 'train', '-n', zoned.namespace, ...more)),
    );
    expect(text!.stdout).toMatch(/^Why: .* in example.com\/zone=b yet\.\nNext: .*usher tries example.com\/zone=c\.$/m);
    expect(text!.stdout).toMatch(/Domain: +\S+=b\n +Tried: +\S+=a\n +Cooling: +\S+=a after Stockout, ending in /);
    const { until } = (await zoned.planStatus())!.coolDowns![0]!;
    expect(JSON.parse(json!.stdout).checks[0].plan).toMatchObject({
      domain: 'example.com/zone=b',
      triedDomains: ['example.com/zone=a'],
      coolingDomains: [{ domain: 'example.com/zone=a', until, reason: 'Stockout' }],
    });
  });

  test('tell a move between domains from the end of a step', async () => {
    expect((await run('explain', 'train', '-n', leaving.namespace)).stdout).toMatch(
      /^Why: +Step 1 of plan \S+ leaves \S+=a for \S+=b: sold out\nNext: .*deadline and the quota are kept/m,
    );
  });

  test('name the jobs that hold the turns', async () => {
    const { why, checks } = JSON.parse((await run('explain', 'train', '-n', inLine.namespace, '-o', 'json')).stdout);
    expect(checks[0].waitsFor.workloads.sort()).toEqual(['rivals/secret', `${inLine.namespace}/ours`]);
    expect(why).toMatch(/number 1 in line\. It waits for .*rivals\/secret/);
  });

  test('say that nothing is ordered for a job’s device claims', async () => {
    expect((await run('explain', 'train', '-n', claims.namespace)).stdout).toMatch(
      /Why: +usher orders nothing for its devices: .*pod set "main" claims devices.*What you can do\n.*allow\.deviceClasses/s,
    );
  });

  test('explain a job whose queue is mistyped', async () => {
    const s = await world.scene();
    await s.submit({ queue: 'defualt' });
    await s.play((status) =>
      sandbox.setCondition(status, 'QuotaReserved', false, 'Inadmissible', "LocalQueue defualt doesn't exist"),
    );
    expect((await run('explain', 'train', '-n', s.namespace)).stdout).toMatch(
      /in no queue: LocalQueue defualt.*get localqueues/s,
    );
  });

  test('say that other pods took the machines of an admitted job', async () => {
    const s = await world.scene();
    const annotations = { 'kueue-usher.dev/order': 'train-abc' };
    await s.arrive();
    await s.setCheck({ name: s.check, state: 'Ready', podSetUpdates: [{ name: 'main', annotations }] });
    await sandbox.admit(s.client, s.ref);
    await s.add(sandbox.build.node('node-1', { name: 'gpus' }));
    await sandbox.setNodeReady(s.client, 'node-1', true);
    const message = '0/2 nodes are available: 2 Insufficient nvidia.com/gpu.';
    for (const [name, nodeName] of [['bound', 'node-1'], ['pending'], ['stranger']]) {
      const metadata = { namespace: s.namespace, name, annotations: name === 'stranger' ? {} : annotations };
      await s.client.create(PODS, { metadata, spec: { nodeName, containers: [{ name: 'main', image: 'trainer' }] } });
      const status = { conditions: [{ type: 'PodScheduled', status: nodeName ? 'True' : 'False', message }] };
      await s.client.merge(PODS, metadata, { status }, { subresource: 'status' });
    }
    const explanation = JSON.parse((await run('explain', 'train', '-n', s.namespace, '-o', 'json')).stdout);
    expect(explanation.pods).toEqual({ found: 2, ready: 0, withoutNode: 1, scheduler: message, troubledNodes: [] });
    expect(explanation.why).toMatch(/has no node\..*A guess: other pods took them.*no reservation.*2 Insufficient/);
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

describe('a researcher', () => {
  /** What `view` is made of, where a controller aggregates roles. */
  const VIEW = ['system:aggregate-to-view', 'usher-viewer'];

  /** This one may read the cluster's settings too. */
  const LEAD = 'system:serviceaccount:default:lead';
  const leadConfig = () => `${world.cluster.kubeconfig}-lead`;

  async function grant(user: string, roles: string[], namespace?: string) {
    const kind = namespace ? 'RoleBinding' : 'ClusterRoleBinding';
    const subjects = [{ kind: 'User', name: user }];
    for (const name of roles)
      await sandbox.createAll(world.client, {
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind,
        metadata: { namespace, name: `${user}-${name}` },
        roleRef: { kind: 'ClusterRole', name },
        subjects,
      });
  }

  async function textFor(user: string, s: Scene) {
    const { view } = await reader(
      s.namespace,
      user === LEAD ? leadConfig() : world.cluster.kubeconfigFor('nobody'),
    ).find('train');
    return printExplanation(explain(view, Date.now()), undefined, Date.now());
  }

  beforeAll(async () => {
    await kubectl(world.cluster, ['create', 'serviceaccount', 'lead']);
    const config = JSON.parse(readFileSync(world.cluster.kubeconfig, 'utf8'));
    config.users[0].user = { token: (await kubectl(world.cluster, ['create', 'token', 'lead'])).trim() };
    writeFileSync(leadConfig(), JSON.stringify(config));
    for (const { namespace } of [...Object.values(scenes), placeholders, zoned, inLine])
      for (const user of ['nobody', LEAD]) await grant(user, VIEW, namespace);
    await grant(LEAD, ['usher-settings-viewer']);
    await sandbox.waitFor('the roles', async () => (await textFor(LEAD, placeholders).catch(String)).includes('Plan:'));
  });

  // In the others, the stopped worker has yet to write what has happened.
  const UNWRITTEN = ['requesting', 'fallingBack', 'requested', 'rejecting'];
  test.for(LIFECYCLE_STATES)('with view in one namespace is told no falsehood about %s', async (state) => {
    const text = await textFor('nobody', scenes[state]);
    const unwritten = UNWRITTEN.includes(state.split('.')[1]!) || state === 'ready.provisioned';
    expect(text).toContain(unwritten ? 'is Pending' : `${state}`);
    expect(text).toMatch(/Left out: +You may not read admissionchecks/);
    expect(text).not.toMatch(/undefined|NaN|not found|cannot be read|permission|another controller/);
  });

  test('sees the step, its deadline and the autoscaler’s words, and lists the namespace', async () => {
    const s = scenes['provisioning.waiting'];
    expect(await textFor('nobody', s)).toMatch(
      /Why: .*Step 2 of 2.*\nNext: +In (1h5\dm|2h).*Autoscaler: .*no capacity/s,
    );
    const list = (...args: string[]) => usher(['list', ...args, '--kubeconfig', world.cluster.kubeconfigFor('nobody')]);
    const [own, all] = await Promise.all([list('-n', s.namespace), list('-A')]);
    expect(own.stdout).toMatch(/^train +provisioning\.waiting +\S+ +1 +2\/2 /m);
    expect(all).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('You may not read workloads.kueue.x-k8s.io across'),
    });
  });

  test('sees the domain and the deadline in the check’s message', async () => {
    expect(await textFor('nobody', zoned)).toMatch(
      /Why: .*\(spot\) in example.com\/zone=b, until .*\nNext: +In (2h5\dm|3h)/,
    );
  });

  test('is told no name from another namespace', async () => {
    const args = ['explain', 'train', '-n', inLine.namespace, '--kubeconfig'];
    const [text, json, viewer] = await Promise.all([
      usher([...args, leadConfig()]),
      usher([...args, leadConfig(), '-o', 'json']),
      usher([...args, world.cluster.kubeconfigFor('nobody')]),
    ]);
    expect(text.stdout).toMatch(new RegExp(`Waits for: +${inLine.namespace}/ours and 1 more\n`));
    expect(JSON.parse(json.stdout).checks[0].waitsFor).toEqual({ count: 2, workloads: [`${inLine.namespace}/ours`] });
    expect(viewer.stdout).toContain('waiting for a turn');
    expect(text.stdout + json.stdout + viewer.stdout).not.toMatch(/rivals|secret/);
  });

  test('is advised only commands that she may run', async () => {
    const s = await world.scene();
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: 'llm', uid: 'one' }];
    await s.arrive();
    await s.client.merge(WORKLOADS, s.ref, { metadata: { ownerReferences } });
    await s.setCheck({ name: s.check, state: 'Pending', message: 'Step 1 of 2 (spot): 0 of 1 placed' });
    const flags = ['-n', s.namespace, '-o', 'json', '--kubeconfig', world.cluster.kubeconfigFor('nobody')];
    const hers = async () => JSON.parse((await usher(['explain', 'llm', ...flags])).stdout).advice;
    await grant('nobody', VIEW, s.namespace);
    await expect.poll(hers).toEqual([{ text: expect.stringContaining('ask an administrator') }]);
    await grant('nobody', ['system:aggregate-to-edit'], s.namespace);
    await expect
      .poll(hers)
      .toEqual([{ text: expect.any(String), command: `kubectl delete job llm -n ${s.namespace}` }]);
  });

  test('who may read the settings but not the orders is given the check’s own words', async () => {
    const text = await textFor(LEAD, placeholders);
    expect(text).toMatch(/State: +provisioning\.waiting.*Why: .*0 of 1 placed.*Pool: +pool=spot/s);
    expect(text).toMatch(/Left out: +You may not read pods/);
    expect(await textFor(LEAD, scenes['provisioning.fallingBack'])).toMatch(/State: +provisioning\.fallingBack/);
  });
});
