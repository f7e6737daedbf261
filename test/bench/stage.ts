/** A real cluster with a queue for each contender, and a watch that times each Workload's steps. */
import { WORKLOADS, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import { BUILT_IN_CONTROLLER_NAME, isConditionTrue, type Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { build, createAll, startCluster } from '../../tools/sandbox/index.ts';
import type { Defer } from '../../tools/sandbox/scope.ts';
import { CRDS, startKueue } from '../support/kueue.ts';
import { CPU_SECONDS, sampleOf } from './fleet.ts';

/** Each names a queue and its check. They are of one length, so that the objects are of one size. */
export type Queue = 'usher' | 'kueue';
export type Stage = Awaited<ReturnType<typeof startStage>>;
export type Step = 'reserved' | 'requested' | 'provisioned' | 'ready' | 'admitted';

/** Four pods, each with 8 GPUs and 20 environment variables. */
export function trainingJob(name: string, queue: Queue, namespace = 'default') {
  const resources = { cpu: '96', memory: '1Ti', [build.GPU]: '8' };
  const container = {
    name: 'trainer',
    image: 'registry.example.com/research/trainer:2.4.1',
    command: ['torchrun', '--nproc-per-node=8', 'train.py'],
    env: Array.from({ length: 20 }, (_, n) => ({ name: `TRAINER_SETTING_${n}`, value: `value-of-setting-${n}` })),
    resources: { requests: resources, limits: resources },
  };
  const podSets = [build.podSet('main', 4, resources, { containers: [container] })];
  return build.workload(name, { namespace, queue, podSets });
}

export async function inLanes<T>(lanes: number, items: readonly T[], run: (item: T) => Promise<unknown>) {
  const left = items.values();
  const lane = async () => {
    for (const item of left) await run(item);
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}

/** With `kueue`, a stock Kueue runs beside it. */
export async function startStage(defer: Defer, kueue?: { qps?: number; burst?: number }) {
  const cluster = await startCluster({ crds: CRDS, auditLog: true });
  defer(cluster.stop);
  const { client } = cluster;
  await createAll(client, build.flavor('default'));
  const queues: Queue[] = kueue ? ['usher', 'kueue'] : ['usher'];
  for (const name of queues) {
    const controllerName = name === 'kueue' ? BUILT_IN_CONTROLLER_NAME : undefined;
    const objects = [build.config(name), build.check(name, { controllerName })];
    await createAll(client, ...objects, ...build.queues(name, { checks: [name] }));
  }
  const process = kueue && (await startKueue(cluster, kueue));
  if (process) defer(process.kill);

  /** When the watch first showed each step, by Workload. */
  const steps = new Map<string, Partial<Record<Step, number>>>();
  const mark = (name: string, reached: Partial<Record<Step, boolean>>) => {
    const at = performance.timeOrigin + performance.now();
    const fresh = Object.entries(reached).flatMap(([step, is]) => (is ? [[step, at]] : []));
    steps.set(name, { ...Object.fromEntries(fresh), ...steps.get(name) });
  };
  const follow = async <T extends KubeObject>(resource: Resource, see: (object: T) => void) => {
    const watch = new Watch<T>(client, { resource, onObject: (_, object) => see(object) });
    defer(() => watch.stop());
    await watch.synced;
  };
  await follow<Workload>(WORKLOADS, (workload) =>
    mark(workload.metadata.name, {
      reserved: isConditionTrue(workload, 'QuotaReserved'),
      ready: workload.status?.admissionChecks?.[0]?.state === 'Ready',
      admitted: isConditionTrue(workload, 'Admitted'),
    }),
  );
  await follow<ProvisioningRequest>(REQUESTS, (request) =>
    mark(request.metadata.name.replace(/-(usher|kueue)-1$/, ''), {
      requested: true,
      provisioned: isConditionTrue(request, 'Provisioned'),
    }),
  );

  let named = 0;
  return {
    cluster,
    steps,
    guard: () => process?.assertRunning(),
    names: (count: number) => Array.from({ length: count }, () => `train-${String(++named).padStart(7, '0')}`),
    submit: (name: string, queue: Queue) => client.create<Workload>(WORKLOADS, trainingJob(name, queue)),
    serverCpuSeconds: async () => {
      const { dispatcher, origin, headers } = await client.connection.session();
      const { body } = await dispatcher.request({ origin, headers, method: 'GET', path: '/metrics' });
      return sampleOf(await body.text(), CPU_SECONDS);
    },
  };
}
