/** The kustomize manifests on a real API server, applied over those of the last release, and their pods run. */
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { connect as connectSocket } from 'node:net';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import type { V1ClusterRole, V1Deployment, V1Role } from '@kubernetes/client-node';
import { connect } from '@nats-io/transport-node';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { describePermission, examinePermissions, workerPermissions } from '../../src/commands/doctor/permissions.ts';
import { FLAVORS, WORKLOADS } from '../../src/kube/resources.ts';
import type { Crd } from '../../tools/sandbox/crds.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { doctor, faultsIn, kubectl } from '../support/commands.ts';
import { HAS_IPV6_NETWORK, ipv6Network } from '../support/ipv6-network.ts';
import { DEPLOY, parseManifests } from '../support/manifests.ts';
import { NATS_PODS, loopbackNetwork, startPod, type RunningPod } from '../support/pods.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  scheduler: 'stand-in',
  lifecycle: false,
  planCrd: false,
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
const NAMESPACE = 'usher-system';
/** As `openssl rand -hex` may give it. Bare, nats-server would read it as a number with a suffix. */
const PASSWORD = '12e4a7c90b1d4f6e8a3c5b7d9f012345';

const run = (...args: string[]) => kubectl(world.cluster, ['-n', NAMESPACE, ...args]);
const get = async <T>(...args: string[]) => JSON.parse(await run('get', '-o', 'json', ...args)) as T;
const apply = (...args: string[]) => kubectl(world.cluster, ['apply', '--warnings-as-errors', ...args]);
const createPassword = () => run('create', 'secret', 'generic', 'usher-nats', `--from-literal=password=${PASSWORD}`);
const removePassword = () => run('delete', 'secret', 'usher-nats', '--ignore-not-found');

/** No controller runs here, and Pod Security only warns about a template, so each one's pod is tried. */
function tryPod(spec: object) {
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'trial', namespace: NAMESPACE }, spec };
  return kubectl(world.cluster, ['create', '--dry-run=server', '-f', '-'], JSON.stringify(pod));
}

/** Stands in for the Prometheus Operator's, with an open schema. */
function operatorCrd(kind: string): Crd {
  const [group, plural] = ['monitoring.coreos.com', `${kind.toLowerCase()}s`];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = { group, names: { kind, plural }, scope: 'Namespaced', versions };
  return { metadata: { name: `${plural}.${group}` }, spec };
}

let upgrade: string;
beforeAll(async () => {
  await sandbox.installCrds(world.client, ['PodMonitor', 'PrometheusRule'].map(operatorCrd));
  await apply('-f', 'test/fixtures/released-manifests.yaml');
  upgrade = await apply('-k', DEPLOY);
});

describe('the manifests', () => {
  const REPLICAS = { '.': [3, 3], 'overlays/single': [1], 'overlays/existing-nats': [3], 'overlays/monitoring': [] };

  it('upgrade an installation of the last release in place', () => {
    for (const object of ['deployment.apps/usher', 'statefulset.apps/usher-nats'])
      expect(upgrade).toContain(`${object} configured`);
  });

  it.each(Object.entries(REPLICAS))(
    'deploy/%s applies, and its pods pass the restricted profile',
    async (target, replicas) => {
      const [list] = parseManifests(await apply('--dry-run=server', '-o', 'yaml', '-k', join(DEPLOY, target)));
      const owners = (list as { items?: V1Deployment[] }).items!.filter(({ spec }) => spec?.template);
      expect(owners.map(({ spec }) => spec!.replicas)).toEqual(replicas);
      for (const { spec } of owners) await tryPod(spec!.template.spec!);
    },
  );

  it('leave no kustomization untried', () => {
    const files = readdirSync(DEPLOY, { recursive: true, encoding: 'utf8' });
    const found = files.filter((path) => path.endsWith('kustomization.yaml')).map(dirname);
    // The last three are parts of the others.
    expect(found.sort()).toEqual([...Object.keys(REPLICAS), 'placeholders', 'base', 'crds', 'nats'].sort());
  });

  it('are held to a profile that does refuse', async () => {
    const { spec } = await get<V1Deployment>('deployment/usher');
    await expect(tryPod({ ...spec!.template.spec, securityContext: {} })).rejects.toThrow(/violates PodSecurity/);
  });

  it('include examples that the server accepts', async () => {
    const output = await apply('--dry-run=server', '-f', join(DEPLOY, 'examples'));
    expect(output).toContain('provisioningplan.kueue-usher.dev/gke-gpus created');
  });

  it('grant the rights that doctor reviews, and doctor asks for each only when a plan needs it', async () => {
    const options = { lifecycle: 'self', serviceAccount: `${NAMESPACE}/usher` } as const;
    const faults = async () => faultsIn(await examinePermissions(world.client, options));
    const addPlan = (name: string, spec: string) => {
      onTestFinished(async () => void (await run('delete', 'provplan', name)));
      const plan = `{ apiVersion: kueue-usher.dev/v1alpha1, kind: ProvisioningPlan, metadata: { name: ${name} }, spec: ${spec} }`;
      return kubectl(world.cluster, ['create', '-f', '-'], `---\n${plan}`);
    };
    // The last release's role, without its pods.
    await apply('-f', 'test/fixtures/released-manifests.yaml', '-l', '!app.kubernetes.io/name');
    await addPlan('plain', '{ steps: [{ config: any }] }');
    await expect
      .poll(faults)
      .toEqual([
        expect.stringMatching(/^warning .* list limitranges/),
        expect.stringMatching(/^warning .* Plans work, but show no status/),
      ]);
    await addPlan('spot', '{ maxInFlight: 1, steps: [{ provider: Placeholders }] }');
    expect((await faults()).slice(1)).toEqual([
      expect.stringMatching(/^error .* patch provisioningplans.kueue-usher.dev\/status.*: spot\.$/),
      expect.stringMatching(/^error .* create pods in usher-placeholders.*use placeholders: spot\.$/),
      expect.stringMatching(/^warning .* watch pods.*some kinds of job cannot be ordered/),
    ]);

    await apply('-k', DEPLOY);
    await apply('-k', join(DEPLOY, 'placeholders'));
    await expect.poll(faults).toEqual([]);
    const { items } = await get<{ items: (V1ClusterRole | V1Role)[] }>(
      'clusterrole/usher',
      'role/usher',
      '--namespace=usher-placeholders',
    );
    const granted = items.flatMap(({ metadata, rules }) =>
      rules!.flatMap(({ apiGroups, resources, verbs }) => {
        const where = metadata!.namespace ? ` in ${metadata!.namespace}` : '';
        const names = resources!.map((name) => (apiGroups![0] ? name.replace(/^\w+/, `$&.${apiGroups}`) : name));
        return names.flatMap((name) => verbs.map((verb) => `${verb} ${name}${where}`));
      }),
    );
    const reviewed = Object.values(workerPermissions(options)).flat();
    expect(granted.sort()).toEqual(reviewed.map(describePermission).sort());
  });
});

describe('the default installation, started before its Secret exists', () => {
  let network: Awaited<ReturnType<typeof loopbackNetwork>>;
  let early: RunningPod;
  let workers: RunningPod[];

  beforeAll(async () => {
    network = await loopbackNetwork(world, [...NATS_PODS, 'usher-0', 'usher-1']);
    const start = (pod: string) => startPod(world, network, NAMESPACE, pod);
    await removePassword();
    early = await start('usher-0');
    await (await world.scene()).run();
    await createPassword();
    const nats = await Promise.all(NATS_PODS.map(start));
    // Its environment has no password. The kubelet reads the Secret again when it restarts the container.
    await sandbox.waitFor('the early worker to exit', () => !early.running());
    workers = await Promise.all(['usher-0', 'usher-1'].map(start));
    return () => Promise.all([...workers, ...nats].map((pod) => pod.kill()));
  });

  it('admits without NATS, and joins by a restart once NATS runs', async () => {
    expect(await early.exited).toMatchObject({ code: 1 });
    expect(early.logs.join('\n')).toContain('refused the credentials');
    for (const worker of workers) await expect.poll(worker.metrics).toMatch(/^usher_workers 2$/m);
  });

  it.each([0, 1, 2])('NATS node %i serves only a client with the password, and routes for it', async (node) => {
    const [servers, next] = [node, (node + 1) % 3].map((each) => `127.0.0.1:${network.portOf(NATS_PODS[each]!, 4222)}`);
    for (const credentials of [{}, { user: 'usher' }, { user: 'usher', pass: 'wrong' }])
      await expect(connect({ servers, ...credentials })).rejects.toThrow(/Authorization Violation/i);
    const [here, there] = await Promise.all(
      [servers, next].map((url) => connect({ servers: url, user: 'usher', pass: PASSWORD })),
    );
    here!.subscribe(`ping.${node}`, { callback: (_, message) => void message.respond('pong') });
    expect((await sandbox.waitFor('a route', () => there!.request(`ping.${node}`))).string()).toBe('pong');
    await Promise.all([here!.close(), there!.close()]);
  });

  it.each(NATS_PODS)('%s refuses a route without the password', async (pod) => {
    const answerTo = async (credentials: object) => {
      const socket = connectSocket(network.portOf(pod, 6222), '127.0.0.1');
      onTestFinished(() => void socket.destroy());
      await once(socket, 'data');
      socket.write(`CONNECT ${JSON.stringify({ name: 'new', cluster: 'usher', ...credentials })}\r\nPING\r\n`);
      for await (const line of createInterface({ input: socket })) if (/^(PONG|-ERR)/.test(line)) return line;
    };
    expect(await answerTo({})).toBe("-ERR 'Authorization Violation'");
    expect(await answerTo({ user: 'route', pass: 'wrong' })).toBe("-ERR 'Authorization Violation'");
    expect(await answerTo({ user: 'route', pass: PASSWORD })).toBe('PONG');
  });

  it('retries, admits and deactivates', async () => {
    const scene = await world.scene({ config: { retryStrategy: { backoffBaseSeconds: 1 } } });
    await scene.start();
    await scene.answer('Failed', { message: 'no capacity' });
    await scene.answer('Provisioned', {}, scene.requestName(2));
    await scene.untilTrue('Admitted');
    await scene.answer('CapacityRevoked', {}, scene.requestName(2));
    await scene.until('the deactivation', () => scene.workload.spec?.active === false);
    await scene.event('EvictedDueToDeactivated');
    await scene.swept();
  });

  it('updates a template whose flavor changed after a refused creation', async () => {
    const scene = await world.scene();
    const tooLong = 'provreq.kueue.x-k8s.io/note';
    await scene.submit({ annotations: { [tooLong]: 'x'.repeat(256) } });
    await scene.checkSays(/^Error creating ProvisioningRequest/);
    await world.client.merge(FLAVORS, { name: 'default' }, { spec: { nodeLabels: { pool: 'b' } } });
    await scene.until('the update', () => scene.templates[0]?.template.spec?.nodeSelector?.pool === 'b');
    await world.client.merge(WORKLOADS, scene.ref, { metadata: { annotations: { [tooLong]: null } } });
    await scene.answer('Provisioned');
    await scene.untilTrue('Admitted');
  });

  it('passes usher doctor, run as in a worker’s pod', async () => {
    await expect.poll(async () => (await doctor(['--strict'], workers[0]!.env)).faults, { interval: 500 }).toEqual([]);
  });
});

it.runIf(HAS_IPV6_NETWORK)('on an IPv6-only network, every pod turns ready, and workers join and admit', async () => {
  const names = [...NATS_PODS, 'usher-0', 'usher-1'];
  const network = await ipv6Network(world, names);
  await removePassword();
  await createPassword();
  const pods = await Promise.all(names.map((pod) => startPod(world, network, NAMESPACE, pod)));
  onTestFinished(async () => void (await Promise.all(pods.map((pod) => pod.kill()))));
  for (const worker of pods.slice(3)) await expect.poll(worker.metrics).toMatch(/^usher_workers 2$/m);
  await (await world.scene()).run();
});
