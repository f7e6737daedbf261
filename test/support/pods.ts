/** The kubelet's part: runs a pod of the manifests as a local process, with its arguments, variables and files. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1ConfigMap, V1Deployment, V1PodSpec, V1Secret } from '@kubernetes/client-node';
import * as sandbox from '../../tools/sandbox/index.ts';
import { CLEAN_ENV, kubectl } from './commands.ts';
import { find, type Manifest } from './manifests.ts';
import type { World } from './world.ts';

/** Where pods run, and how the test reaches them. */
export interface PodNetwork {
  /** Rewrites the addresses in an argument, a variable or a file of this pod. */
  readonly translate: (pod: string, text: string) => string;
  /** What goes before the pod's command. */
  readonly enter: (pod: string) => string[];
  /** The variables that lead to the API server. */
  readonly credentials: (token: string) => NodeJS.ProcessEnv;
  readonly get: (pod: string, port: number, path: string) => Promise<{ ok: boolean; text: () => Promise<string> }>;
}

export interface RunningPod extends sandbox.Child {
  readonly env: NodeJS.ProcessEnv;
  readonly metrics: () => Promise<string>;
}

export const NATS_PODS = [0, 1, 2].map((index) => `usher-nats-${index}`);

/** Gives each port of each pod a free one on loopback. */
export async function loopbackNetwork({ cluster }: World, pods: string[]) {
  const ports = new Map<string, number>();
  for (const pod of pods)
    for (const port of [4222, 6222, 8080, 8222]) ports.set(`${pod}:${port}`, await sandbox.freePort());
  const portOf = (pod: string, port: number | string) => ports.get(`${pod}:${port}`)!;
  const network: PodNetwork = {
    translate: (pod, text) =>
      text
        .replace(/(usher-nats-\d)\.usher-nats:(\d+)/g, (_, host, port) => `127.0.0.1:${portOf(host, port)}`)
        .replace(/0\.0\.0\.0|\[::\]/g, '0.0.0.0')
        .replace(/(?<=0\.0\.0\.0:|port=)\d+/g, (port) => `${portOf(pod, port)}`)
        .replaceAll('0.0.0.0', '127.0.0.1'),
    enter: () => [],
    credentials: (token) => ({ KUBECONFIG: cluster.kubeconfigFor({ token }) }),
    get: (pod, port, path) => fetch(`http://127.0.0.1:${portOf(pod, port)}${path}`),
  };
  return { ...network, portOf };
}

function filesOf(objects: Manifest[], { configMap, secret }: NonNullable<V1PodSpec['volumes']>[number]) {
  if (configMap) return Object.entries(find<V1ConfigMap>(objects, 'ConfigMap', configMap.name!).data!);
  if (!secret) return [];
  const { data } = find<V1Secret>(objects, 'Secret', secret.secretName!);
  const items = secret.items ?? Object.keys(data!).map((key) => ({ key, path: key }));
  return items.map(({ key, path }) => [path, atob(data![key]!)] as const);
}

/** Starts a pod of the installation in `namespace`, as the API server now has it, and waits for its probes. */
export async function startPod(world: World, network: PodNetwork, namespace: string, pod: string): Promise<RunningPod> {
  const run = (...args: string[]) => kubectl(world.cluster, ['-n', namespace, ...args]);
  const objects: Manifest[] = JSON.parse(await run('get', 'deploy,sts,cm,secret', '-o', 'json')).items;
  const isNats = NATS_PODS.includes(pod);
  const owner = find<V1Deployment>(objects, isNats ? 'StatefulSet' : 'Deployment', isNats ? 'usher-nats' : 'usher');
  const { containers, volumes = [], serviceAccountName } = owner.spec!.template.spec!;
  const container = containers[0]!;
  const mounts = container.volumeMounts ?? [];

  const root = join(world.cluster.directory, namespace, pod);
  const translate = (text: string) =>
    network
      .translate(pod, text)
      .replace(/(?<=^|[="])\/[\w/.-]+/g, (path) =>
        mounts.some(({ mountPath }) => path.startsWith(mountPath)) ? join(root, path) : path,
      );
  for (const { name, mountPath } of mounts) {
    mkdirSync(join(root, mountPath), { recursive: true });
    // A mount with no volume is a claim's, which starts empty.
    const volume = volumes.find((each) => each.name === name) ?? { name };
    for (const [file, text] of filesOf(objects, volume))
      writeFileSync(join(root, mountPath, file), volume.configMap ? translate(text) : text);
  }

  const env: NodeJS.ProcessEnv = {};
  const expand = (text: string) => translate(text).replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole);
  for (const { name, value, valueFrom } of container.env!) {
    const reference = valueFrom?.secretKeyRef;
    if (!reference) env[name] = valueFrom ? pod : expand(value!);
    else if (
      !reference.optional ||
      objects.some(({ kind, metadata }) => kind === 'Secret' && metadata.name === reference.name)
    )
      env[name] = atob(find<V1Secret>(objects, 'Secret', reference.name!).data![reference.key]!);
  }
  if (serviceAccountName)
    Object.assign(env, network.credentials((await run('create', 'token', serviceAccountName)).trim()));

  const program = isNats ? [await sandbox.toolPath('nats-server')] : [process.execPath, sandbox.USHER_BIN];
  const command = [...network.enter(pod), ...program, ...container.args!.map(expand)];
  const child = sandbox.startChild(pod, command, { ...CLEAN_ENV, ...env });
  world.onStop(child.kill);
  for (const { httpGet } of [container.readinessProbe!, container.livenessProbe!]) {
    const { containerPort } = container.ports!.find(({ name }) => name === httpGet!.port)!;
    const passes = async () => (await network.get(pod, containerPort, httpGet!.path!)).ok;
    await sandbox.waitFor(`${httpGet!.path} of ${pod}`, passes, { guard: child.assertRunning, timeoutMs: 60_000 });
  }
  return { ...child, env, metrics: async () => (await network.get(pod, 8080, '/metrics')).text() };
}
