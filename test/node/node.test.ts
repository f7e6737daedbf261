/** The image and the chart under a real kubelet, with real containers. Kueue is real too if the tests have one. */
import { randomUUID } from 'node:crypto';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { ENDINGS } from '../../tools/sandbox/kubelet.ts';
import { kubectl, succeed } from '../support/commands.ts';
import { Gang, ORDER_LABEL, type NodeWorld } from '../support/gangs.ts';
import { CRDS, HAS_KUEUE } from '../support/kueue.ts';
import { CHART } from '../support/manifests.ts';
import { provide } from '../support/programs.ts';
import { Mirror } from '../support/record.ts';
import { NODE, startGuest } from './guest.ts';
import { IMAGES, buildImages } from './images.ts';

const { build } = sandbox;
const NAMESPACE = 'usher-system';
const SLOW_MS = 600_000;
const CONTROLLERS = `job garbagecollector namespace deployment replicaset statefulset disruption nodelifecycle
  serviceaccount root-ca-cert-publisher`.split(/\s+/);
/** Critical pods are the last that a kubelet evicts. */
const CRITICAL = 'system-cluster-critical';
const PLAN = { managedResources: [build.GPU], steps: [{ name: 'node', provider: 'Placeholders' }] };

const stops: (() => unknown)[] = [];
const world = { worker: { logs: [] } } as unknown as NodeWorld;
let guest: Awaited<ReturnType<typeof startGuest>>;
let releasedChart: string;

const run = (...args: string[]) => kubectl(world.cluster, args);
const helm = (...args: string[]) =>
  succeed('helm', [...args, '-n', NAMESPACE, '--kubeconfig', world.cluster.kubeconfig], {
    env: { KUBECACHEDIR: `${world.cluster.directory}/helm` },
  });
const until = (what: string, probe: () => unknown) => sandbox.waitFor(what, probe, { timeoutMs: SLOW_MS });
const node = () => world.nodes.get(undefined, NODE);
const gpus = () => Number(node()?.status?.allocatable?.[build.GPU]);
const setPlugin = (state: string) => guest.run(`echo ${state} >/gpus/next && mv /gpus/next /gpus/state`);

/** As `kubectl exec` would, but the API server cannot reach the guest. */
function inWorker(command: string) {
  const statuses = world.pods.in(NAMESPACE).flatMap(({ status }) => status.containerStatuses ?? []);
  const id = statuses.findLast(({ name, ready }) => name === 'usher' && ready)!.containerID!.split('//')[1];
  return guest.run(`ctr --namespace k8s.io task exec --exec-id ${randomUUID()} ${id} ${command}`);
}

/** The guest's name server learns each NATS pod's address from this, as the cluster's would from its Service. */
async function serveNames() {
  const pods = await sandbox.startMirror<sandbox.Pod>(world.client, kinds.PODS);
  let told = '';
  pods.onChange(() => {
    const hosts = [...pods.objects.values()].flatMap(({ metadata, spec, status }) =>
      spec.subdomain && status.podIP
        ? `${status.podIP} ${spec.hostname}.${spec.subdomain}.${metadata.namespace}.svc.cluster.local\\n`
        : [],
    );
    if (told !== (told = hosts.join(''))) void guest.run(`printf '${told}' >/hosts/pods; killall -HUP dnsmasq`);
  });
  return pods;
}

function devicePlugin() {
  const paths = ['/var/lib/kubelet/device-plugins', '/gpus', '/files'];
  const container = {
    name: 'plugin',
    image: IMAGES.current,
    command: ['node', '/files/device-plugin.mjs'],
    securityContext: { runAsUser: 0 },
    volumeMounts: paths.map((mountPath, index) => ({ name: `v${index}`, mountPath })),
  };
  const volumes = paths.map((path, index) => ({ name: `v${index}`, hostPath: { path } }));
  const spec = { nodeName: NODE, priorityClassName: CRITICAL, containers: [container], volumes };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { namespace: 'kube-system', name: 'device-plugin' }, spec };
}

beforeAll(async () => {
  const defer = (stop: () => unknown) => stops.unshift(stop);
  const scratch = sandbox.scratchDirectory('usher-node-');
  defer(scratch.remove);
  await provide('helm');
  const images = await buildImages(scratch.path);
  ({ releasedChart } = images);
  const cluster = await sandbox.startCluster({ crds: CRDS, planCrd: false, requestCrd: false, serviceAccounts: true });
  defer(cluster.stop);
  const { client } = cluster;
  Object.assign(world, { cluster, client, add: sandbox.createAll.bind(undefined, client) });
  const mirrored = { workloads: kinds.WORKLOADS, jobs: sandbox.JOBS, pods: kinds.PODS, nodes: kinds.NODES };
  for (const [name, resource] of Object.entries(mirrored)) {
    const mirror = new Mirror(client, resource);
    defer(() => mirror.watch.stop());
    Object.assign(world, { [name]: mirror });
  }
  defer((await sandbox.startControlPlane(cluster, { controllers: CONTROLLERS })).stop);
  if (HAS_KUEUE) defer((await sandbox.startKueue(cluster)).kill);
  else for (const start of [sandbox.startScheduler, sandbox.startJobReconciler]) defer((await start(client)).stop);
  guest = await startGuest(cluster, scratch.path, images.archive);
  defer(guest.stop);
  defer((await serveNames()).stop);

  await until('the node', () => sandbox.isTrue(node()!, 'Ready'));
  await world.add(devicePlugin(), build.namespace(NAMESPACE), build.flavor('default'));
  await world.add(build.check('hold', { controllerName: 'example.com/hold' }));
  const active = { type: 'Active', status: 'True', reason: 'Active', message: '' };
  const conditions = [{ ...active, lastTransitionTime: '2026-01-01T00:00:00Z' }];
  await client.merge(kinds.ADMISSION_CHECKS, { name: 'hold' }, { status: { conditions } }, { subresource: 'status' });
  await world.add(...build.queues('gpus', { checks: ['gpus'] }), ...build.queues('held', { checks: ['gpus', 'hold'] }));
  await run('-n', NAMESPACE, 'create', 'secret', 'generic', 'usher-nats', '--from-literal=password=secret');
  await until('its GPUs', () => gpus() === 8);
});

afterAll(async () => {
  for (const stop of stops) await stop();
});

afterEach(async ({ task }) => {
  if (task.result?.state === 'fail')
    console.log(await run('get', 'pods,events', '-A'), await guest.run('tail -n 20 /var/log/pods/*/*/*.log'));
  await run('delete', 'jobs', '--all');
  await setPlugin('healthy');
  await until('an empty node', () => gpus() === 8 && world.pods.in('default').length === 0);
});

async function install(chart: string, image: string) {
  const [repository, tag] = image.split(':');
  const values = {
    image: { repository, tag },
    replicas: 1,
    priorityClassName: CRITICAL,
    'nats.bundled.priorityClassName': CRITICAL,
    plans: { gpus: PLAN },
    checks: { gpus: { plan: 'gpus' } },
  };
  const settings = Object.entries(values).map(([name, value]) => `--set-json=${name}=${JSON.stringify(value)}`);
  await helm('upgrade', '--install', 'usher', chart, ...settings);
  for (const name of ['statefulset/usher-nats', 'deployment/usher'])
    await run('-n', NAMESPACE, 'rollout', 'status', name, '--timeout=10m');
}

async function uninstall() {
  await helm('uninstall', 'usher');
  await until('its pods to go', () => world.pods.in(NAMESPACE).length === 0);
  await until(
    'its namespace to go',
    async () => !(await world.client.get(kinds.NAMESPACES, { name: build.PLACEHOLDER_NAMESPACE })),
  );
}

/** Each pod ends with the names of the GPUs that it was given. In the queue `held`, the job waits for `letGo`. */
async function submit(name: string, pods: number, each: number, queue = 'gpus') {
  const limits = { [build.GPU]: `${each}` };
  const command = ['sh', '-c', 'echo $GPUS >/dev/termination-log'];
  const containers = [{ name: 'main', image: IMAGES.current, command, resources: { limits } }];
  await world.add(build.job(name, { queue, pods, spec: { containers } }));
  return new Gang(world, name, 'gpus');
}

const is = (gang: Gang, state: string) => gang.until(state, () => gang.check?.state === state, SLOW_MS);
const hasSaid = (gang: Gang, text: RegExp) =>
  gang.until(`${text}`, () => gang.checks.find(({ message }) => text.test(message)), SLOW_MS);
const hasRunning = (gang: Gang, count: number) =>
  gang.until(
    `${count} running placeholders`,
    () => gang.placeholders.filter(({ status }) => status.phase === 'Running').length === count,
    SLOW_MS,
  );
const failedPlaceholderOf = (gang: Gang) =>
  gang.placeholderHistory.find(({ object }) => object.status.phase === 'Failed')?.object.status;

function letGo(gang: Gang) {
  return sandbox.play(world.client, gang.ref, (status: NonNullable<Workload['status']>) => {
    status.admissionChecks!.find(({ name }) => name === 'hold')!.state = 'Ready';
  });
}

/** No pod of it has failed, and each had GPUs. Gives their names. */
async function succeeds(gang: Gang) {
  await gang.until('its end', () => isConditionTrue(gang.workload ?? {}, 'Finished'), SLOW_MS);
  expect(gang.pods.map(({ status }) => status.phase)).toEqual(Array(gang.job!.spec.parallelism).fill('Succeeded'));
  await expect.poll(() => gang.placeholders).toEqual([]);
  return gang.pods.flatMap(({ status }) => status.containerStatuses![0]!.state!.terminated!.message!.trim().split(','));
}

describe('the chart', () => {
  beforeAll(() => install(CHART, IMAGES.current));
  afterAll(uninstall);

  test('its worker passes doctor on the pod’s own credentials, with NATS', async () => {
    const { passed, findings } = JSON.parse(await inWorker('usher doctor -o json'));
    expect(findings).toContainEqual(expect.objectContaining({ topic: 'nats', level: 'ok' }));
    expect(passed, JSON.stringify(findings)).toBe(true);
  });

  test('a job’s pods take over the GPUs that its placeholders hold', async () => {
    const gang = await submit('hand-over', 2, 4, 'held');
    await hasRunning(gang, 2);
    await is(gang, 'Ready');
    await letGo(gang);
    expect(await succeeds(gang)).toHaveLength(8);
    expect(gang.everPlaceholders).toHaveLength(2);
  });

  test('with the device plugin down, a job waits until it is back', async () => {
    await setPlugin('down');
    const gang = await submit('down', 1, 8);
    await hasSaid(gang, /0 of 1 placed.*(Insufficient nvidia.com\/gpu|UnexpectedAdmissionError)/);
    await expect.poll(gpus).toBe(0);
    expect([gang.states, gang.pods]).toEqual([['Pending'], []]);
    await setPlugin('healthy');
    expect(await succeeds(gang)).toHaveLength(8);
    // The Node's count lags, so the first is mostly rejected. The second waits for the marker, and goes with it.
    expect(gang.everPlaceholders).toHaveLength(failedPlaceholderOf(gang) ? 3 : 1);
  });

  test('a node that shows GPUs and can give none proves nothing', async () => {
    await setPlugin('failing');
    const gang = await submit('failing', 1, 8);
    await hasSaid(gang, /node "guest" rejected its placeholder \(UnexpectedAdmissionError.*the driver is gone/);
    expect(failedPlaceholderOf(gang)).toMatchObject({ ...ENDINGS.rejected, startTime: expect.any(String) });
    expect([gpus(), gang.states, gang.pods]).toEqual([8, ['Pending'], []]);
  });

  test('a GPU that turns unhealthy takes Ready back', async () => {
    const gang = await submit('unhealthy', 1, 8, 'held');
    await is(gang, 'Ready');
    await setPlugin('one-unhealthy');
    await hasSaid(gang, /node "guest" has only 7 of nvidia.com\/gpu left/);
    expect([gang.check?.state, node()?.status?.capacity?.[build.GPU]]).toEqual(['Pending', '8']);
    await letGo(gang);
    await setPlugin('healthy');
    expect(await succeeds(gang)).toHaveLength(8);
  });

  test('a placeholder that the kubelet evicts takes Ready back, and is made again', async () => {
    const gang = await submit('evicted', 1, 8, 'held');
    await hasRunning(gang, 1);
    await is(gang, 'Ready');
    const limit = await guest.run('sysctl -n kernel.threads-max && sysctl -qw kernel.threads-max=4000');
    await is(gang, 'Pending');
    await guest.run(`sysctl -qw kernel.threads-max=${limit}`);
    await hasSaid(gang, /node "guest" .*Evicted.*low on resource: pids/);
    const { conditions, ...status } = ENDINGS.evicted;
    const condition = expect.objectContaining(conditions[0]);
    expect(failedPlaceholderOf(gang)).toMatchObject({ ...status, conditions: expect.arrayContaining([condition]) });
    await letGo(gang);
    expect(await succeeds(gang)).toHaveLength(8);
  });

  test('a drain is not held up by a placeholder’s budget, and the job waits for the node', async () => {
    const gang = await submit('drained', 2, 4, 'held');
    await hasRunning(gang, 2);
    await expect.poll(() => run('get', 'pdb', '-n', build.PLACEHOLDER_NAMESPACE, '-o', 'name')).toContain('drained');
    // usher's own pods have no other node to go to.
    await run('drain', NODE, `--pod-selector=${ORDER_LABEL}`, '--force', '--timeout=2m');
    await hasSaid(gang, /0 of 2 placed.*unschedulable/);
    await letGo(gang);
    expect([gang.check?.state, gang.pods]).toEqual(['Pending', []]);
    await run('uncordon', NODE);
    expect(await succeeds(gang)).toHaveLength(8);
  });
});

describe('the released chart', () => {
  beforeAll(() => install(releasedChart, IMAGES.released));
  afterAll(uninstall);

  test('upgrades while a job waits, which keeps its placeholders and its history', async () => {
    const gang = await submit('upgraded', 2, 4, 'held');
    await hasRunning(gang, 2);
    await is(gang, 'Ready');
    const history = async () =>
      JSON.parse(await inWorker('usher explain job/upgraded -n default -o json')).history as { to?: string }[];
    await expect.poll(history).toContainEqual(expect.objectContaining({ to: 'ready.provisioned' }));
    const uids = () => world.pods.in(NAMESPACE).map(({ metadata }) => metadata.uid);
    const [before, old] = [await history(), uids()];

    await install(CHART, IMAGES.current);
    await expect.poll(() => uids().filter((uid) => old.includes(uid))).toEqual([]);
    expect((await history()).slice(0, before.length)).toMatchObject(before);
    await letGo(gang);
    expect(await succeeds(gang)).toHaveLength(8);
    expect([gang.states, gang.everPlaceholders.length]).toEqual([['Pending', 'Ready'], 2]);
  });
});
