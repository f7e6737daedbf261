import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { V1ClusterRole, V1ConfigMap, V1Container, V1Deployment, V1Secret } from '@kubernetes/client-node';
import { connect } from '@nats-io/transport-node';
import { beforeAll, describe, expect, it } from 'vitest';
import { describePermission, workerPermissions } from '../../src/observability/doctor/permissions.ts';
import { FLAVORS, WORKLOADS } from '../../src/kube/resources.ts';
import type { Crd } from '../../tools/sandbox/crds.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { CLEAN_ENV, doctor, kubectl } from '../support/commands.ts';
import { auditedCalls } from '../support/record.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({
  scheduler: 'stand-in',
  lifecycle: false,
  planCrd: false,
  apiServerArgs: ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'],
});
const DEPLOY = join(sandbox.PACKAGE_ROOT, 'deploy');
const ACCOUNT = 'system:serviceaccount:usher-system:usher';
/** As `openssl rand -hex` may give it. Bare, nats-server would read it as a number with a suffix. */
const PASSWORD = '12e4a7c90b1d4f6e8a3c5b7d9f012345';

const run = (...args: string[]) => kubectl(world.cluster, ['-n', 'usher-system', ...args]);
const get = async <T>(...args: string[]) => JSON.parse(await run('get', '-o', 'json', ...args)) as T;
const podOf = async (name: string) => (await get<V1Deployment>(name)).spec!.template.spec!;

/** No controller runs here, and Pod Security only warns about a template, so each one's pod is tried. */
function tryPod(spec: object) {
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'trial', namespace: 'usher-system' }, spec };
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

describe('the manifests', () => {
  // In this order, the cluster ends with the default installation.
  const targets = ['overlays/single', 'overlays/existing-nats', '.', 'overlays/monitoring'];
  beforeAll(() => sandbox.installCrds(world.client, ['PodMonitor', 'PrometheusRule'].map(operatorCrd)));

  it.each(targets)('deploy/%s applies with no warning, and its pods pass the restricted profile', async (target) => {
    await run('apply', '--warnings-as-errors', '-k', join(DEPLOY, target));
    const { items } = await get<{ items: V1Deployment[] }>('deployments,statefulsets');
    const expected = { 'overlays/single': [1], 'overlays/existing-nats': [3] }[target] ?? [3, 3];
    expect(items.map(({ spec }) => spec!.replicas)).toEqual(expected);
    for (const { spec } of items) await tryPod(spec!.template.spec!);
  });

  it('leave no kustomization untried, and hold no Secret', async () => {
    const found = readdirSync(DEPLOY, { recursive: true, encoding: 'utf8' }).filter((path) =>
      path.endsWith('kustomization.yaml'),
    );
    // The other three are parts of these.
    expect(found.map(dirname).sort()).toEqual([...targets, 'base', 'crds', 'nats'].sort());
    expect(await run('get', 'secrets', '-o', 'name')).toBe('');
  });

  it('are held to a profile that does refuse', async () => {
    await expect(tryPod({ ...(await podOf('deployment/usher')), securityContext: {} })).rejects.toThrow(
      /violates PodSecurity/,
    );
  });

  it('include examples that the server accepts', async () => {
    const args = ['apply', '--warnings-as-errors', '--dry-run=server', '-f', join(DEPLOY, 'examples')];
    expect(await kubectl(world.cluster, args)).toContain('provisioningplan.kueue-usher.dev/gke-gpus created');
  });
});

describe('the default installation, run as its pods would be', () => {
  const ports = new Map<string, number>();
  const natsUrl = (node: number) => `127.0.0.1:${ports.get(`usher-nats-${node}:4222`)}`;
  const workers: (sandbox.Child & { url: string; env: NodeJS.ProcessEnv })[] = [];
  let kubeconfig: string;

  /** The kubelet's part: a container's arguments and environment, with each pod's ports moved to loopback. */
  async function resolve(container: V1Container, pod: string) {
    const secrets = (await get<{ items: V1Secret[] }>('secrets')).items;
    const env: Record<string, string> = {};
    const expand = (text: string) =>
      text
        .replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole)
        .replace(/(usher-nats-\d)\.usher-nats:(\d+)/g, (_, host, port) => `127.0.0.1:${ports.get(`${host}:${port}`)}`)
        .replace(/(?<=0\.0\.0\.0:|port=)\d+/, (port) => `${ports.get(`${pod}:${port}`)}`)
        .replace('0.0.0.0', '127.0.0.1')
        .replace(/=\//, `=${join(world.cluster.directory, pod)}/`);
    for (const { name, value, valueFrom } of container.env!) {
      const reference = valueFrom?.secretKeyRef;
      const data = secrets.find(({ metadata }) => metadata!.name === reference?.name)?.data?.[reference!.key];
      if (!reference) env[name] = valueFrom ? pod : expand(value!);
      else if (data) env[name] = Buffer.from(data, 'base64').toString();
      else expect(reference.optional, `${pod} needs a Secret that is missing`).toBe(true);
    }
    return { args: container.args!.map(expand), env };
  }

  async function launch(command: string[], container: V1Container, pod: string, more = {}) {
    const { args, env } = await resolve(container, pod);
    const child = sandbox.startChild(pod, [...command, ...args], { ...CLEAN_ENV, ...env, ...more });
    world.onStop(child.kill);
    const probes = [container.readinessProbe!, container.livenessProbe!].map(({ httpGet }) => {
      const port = container.ports!.find(({ name }) => name === httpGet!.port)!.containerPort;
      return new URL(httpGet!.path!, `http://127.0.0.1:${ports.get(`${pod}:${port}`)}`);
    });
    for (const url of probes)
      await sandbox.waitFor(url.href, async () => (await fetch(url)).ok, { guard: child.assertRunning });
    return { ...child, url: probes[0]!.origin, env: { ...env, ...more } };
  }

  async function startWorker(index: number) {
    const [container] = (await podOf('deployment/usher')).containers;
    return launch([process.execPath, sandbox.USHER_BIN], container!, `usher-${index}`, { KUBECONFIG: kubeconfig });
  }

  async function startNatsNode(index: number) {
    const { containers, volumes } = await podOf('statefulset/usher-nats');
    const pod = `usher-nats-${index}`;
    const { data } = await get<V1ConfigMap>(`configmap/${volumes![0]!.configMap!.name}`);
    const directory = join(world.cluster.directory, pod, containers[0]!.volumeMounts![0]!.mountPath);
    mkdirSync(directory, { recursive: true });
    for (const [file, text] of Object.entries(data!)) writeFileSync(join(directory, file), text);
    return launch([await sandbox.toolPath('nats-server')], containers[0]!, pod);
  }

  beforeAll(async () => {
    for (const index of [0, 1, 2]) {
      ports.set(`usher-${index}:8080`, await sandbox.freePort());
      for (const port of [4222, 6222, 8222]) ports.set(`usher-nats-${index}:${port}`, await sandbox.freePort());
    }
    const { serviceAccountName } = await podOf('deployment/usher');
    kubeconfig = world.cluster.kubeconfigFor({ token: (await run('create', 'token', serviceAccountName!)).trim() });
  });

  it('admits before the Secret exists, and joins by a restart once it does', async () => {
    const early = await startWorker(0);
    await (await world.scene()).run();
    await run('create', 'secret', 'generic', 'usher-nats', `--from-literal=password=${PASSWORD}`);
    await Promise.all([0, 1, 2].map(startNatsNode));
    // Its environment has no password. The kubelet reads the Secret again when it restarts the container.
    expect(await early.exited).toMatchObject({ code: 1 });
    expect(early.logs.join('\n')).toContain('refused the credentials');
    workers.push(...(await Promise.all([0, 1, 2].map(startWorker))));
    const metrics = async ({ url }: { url: string }) => (await fetch(`${url}/metrics`)).text();
    for (const worker of workers) await expect.poll(() => metrics(worker)).toMatch(/^usher_workers 3$/m);
  });

  it.each([0, 1, 2])(
    'NATS node %i refuses a client without the credentials, and routes for one with them',
    async (node) => {
      const servers = natsUrl(node);
      for (const credentials of [{}, { user: 'usher' }, { user: 'usher', pass: 'wrong' }])
        await expect(connect({ servers, ...credentials })).rejects.toThrow(/Authorization Violation/);
      const [here, there] = await Promise.all(
        [servers, natsUrl((node + 1) % 3)].map((url) => connect({ servers: url, user: 'usher', pass: PASSWORD })),
      );
      here!.subscribe(`ping.${node}`, { callback: (_, message) => void message.respond('pong') });
      expect((await sandbox.waitFor('a route', () => there!.request(`ping.${node}`))).string()).toBe('pong');
      await Promise.all([here!.close(), there!.close()]);
    },
  );

  it('retries, admits and deactivates', async () => {
    const scene = await world.scene({ config: { retryStrategy: { backoffBaseSeconds: 1 } } });
    await scene.start();
    await scene.answer('Failed', { message: 'no capacity' });
    await scene.answer('Provisioned', {}, scene.requestName(2));
    await scene.holds('Admitted');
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
    await scene.holds('Admitted');
  });

  it('passes usher doctor, run as in a worker’s pod', async () => {
    await expect.poll(async () => (await doctor(['--strict'], workers[0]!.env)).faults, { interval: 500 }).toEqual([]);
  });

  it('serves every metric that an alert reads', async () => {
    const rule = await get<{ spec: { groups: { rules: { expr: string }[] }[] } }>('prometheusrule/usher');
    const names = rule.spec.groups[0]!.rules.flatMap(({ expr }) => expr.match(/usher_\w+/g) ?? []);
    const served = await (await fetch(`${workers[0]!.url}/metrics`)).text();
    expect(names).toHaveLength(4);
    for (const name of names) expect(served).toMatch(new RegExp(`^${name}[{ ]`, 'm'));
  });

  it('has used every verb that the role grants, and been refused none', async () => {
    // A watch is audited as complete when it ends.
    for (const worker of workers) worker.signal('SIGTERM');
    expect((await Promise.all(workers.map(({ exited }) => exited))).map(({ code }) => code)).toEqual([0, 0, 0]);
    const { rules } = await get<V1ClusterRole>('clusterrole/usher');
    const grants = rules!.flatMap(({ apiGroups, resources, verbs }) =>
      resources!.flatMap((resource) => verbs.map((verb) => ({ verb, resource, group: apiGroups!.join() }))),
    );
    const calls = () => auditedCalls(world.cluster, ACCOUNT).filter(({ what }) => !what.endsWith('accessreviews'));
    await expect
      .poll(() => [...new Set(calls().flatMap(({ what, code }) => (code < 300 ? what : [])))].sort())
      .toEqual(grants.map(({ verb, resource }) => `${verb} ${resource}`).sort());
    expect(calls().filter(({ code }) => code === 403)).toEqual([]);

    const qualified = grants.map(
      ({ verb, resource, group }) => `${verb} ${resource.replace(/^\w+/, group ? `$&.${group}` : '$&')}`,
    );
    const reviewed = [...workerPermissions('self').map(describePermission), 'list clusterqueues.kueue.x-k8s.io'];
    expect(reviewed.sort()).toEqual(qualified.sort());
  });
});
