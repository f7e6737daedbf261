/** The examples and the removal of docs/install.md, beside a real Kueue. */
import { describe, expect, it } from 'vitest';
import { examine } from '../../src/commands/doctor/examine.ts';
import { type KubeObject, CLUSTER_QUEUES } from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, DEFAULT_CONTROLLER_NAME, isConditionTrue } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { doctor, faultsIn, kubectl } from '../support/commands.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import type { Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

describe.runIf(HAS_KUEUE)(`beside Kueue${KUEUE_NOTE}`, () => {
  const world = useWorld({ scheduler: 'kueue' });
  const run = (...args: string[]) => kubectl(world.cluster, args);
  const setChecks = (queue: string, ...names: string[]) => {
    const admissionChecksStrategy = names.length > 0 ? { admissionChecks: names.map((name) => ({ name })) } : null;
    return world.client.merge(CLUSTER_QUEUES, { name: queue }, { spec: { admissionChecksStrategy } });
  };
  const findings = (removal: boolean) => {
    const identity = { controllerName: DEFAULT_CONTROLLER_NAME, lifecycle: 'self' } as const;
    const { kubeconfig } = world.cluster;
    return examine({ ...identity, kubeconfig, nats: [], natsPrefix: 'usher', patience: 1_000, removal });
  };

  async function intoBackoff(backoffBaseSeconds: number): Promise<Scene> {
    const scene = await world.scene({ config: { retryStrategy: { backoffBaseSeconds } } });
    await scene.start();
    await scene.answer('Failed');
    await scene.until('the backoff', () => scene.condition('Requeued')?.status === 'False');
    await scene.swept();
    return scene;
  }

  it('the examples admit a Workload through the GKE plan’s second step', async () => {
    const script: sandbox.Script = ({ metadata, spec }) =>
      metadata.name.startsWith('gke') && !spec.podSets[0]!.podTemplateRef.name.endsWith('-step2')
        ? { type: 'Failed', reason: 'CapacityIsNotFound' }
        : { type: 'Provisioned', details: { ResizeRequestName: 'resize-1' } };
    world.onStop((await sandbox.startAutoscaler(world.client, { namespace: 'default', script })).stop);
    await run('apply', '-f', 'deploy/examples');
    await setChecks('gke-gpus', 'gke-gpus', 'topology-marker');
    const { placeholderSetup, workload } = sandbox.build;
    await sandbox.createAll(world.client, ...placeholderSetup(), workload('gke', { queue: 'gke-gpus' }));
    await expect.poll(() => isConditionTrue(world.workloads.get('default', 'gke') ?? {}, 'Admitted')).toBe(true);

    const classOf = (name: string) => world.requests.get('default', name)?.spec.provisioningClassName;
    expect(classOf('gke-gke-gpus-1')).toBe('queued-provisioning.gke.io');
    expect(world.workloads.get('default', 'gke')?.status?.admissionChecks).toMatchObject([
      { podSetUpdates: [{ nodeSelector: { 'autoscaling.gke.io/provisioning-request': 'resize-1' } }] },
      { name: 'topology-marker', message: 'the provisioning request is not needed' },
    ]);
    expect(world.requests.in('default')).toHaveLength(1);
    expect(faultsIn(await findings(false))).toEqual([]);
    for (const { metadata } of await world.client.list<KubeObject>(CLUSTER_QUEUES)) await setChecks(metadata.name);
  });

  it('removal by the book hands a running, a waiting and a backing-off Workload to the built-in controller', async () => {
    const [running, waiting] = [await world.scene(), await world.scene()];
    const request = await running.run();
    await waiting.start();
    const backingOff = await intoBackoff(12);
    const before = await doctor(['--removal', '--kubeconfig', world.cluster.kubeconfig]);
    expect(before.code).toBe(1);
    expect(before.faults).toContain(
      `error removal: ClusterQueue ${running.check} still lists AdmissionCheck ${running.check}.`,
    );

    const builtIn = await running.addCheck('built-in', BUILT_IN_CONTROLLER_NAME);
    await expect.poll(() => isConditionTrue(world.checks.get(undefined, builtIn) ?? {}, 'Active')).toBe(true);
    for (const { check } of [waiting, backingOff]) await setChecks(check, builtIn);
    await setChecks(running.check);
    await expect.poll(async () => faultsIn(await findings(true)), { interval: 250 }).toEqual([]);
    expect(backingOff.workload.status?.requeueState?.requeueAt).toBeUndefined();
    await world.worker.stop();

    for (const scene of [waiting, backingOff]) {
      const ours = () => scene.requests.find(({ metadata }) => metadata.name!.includes(builtIn));
      await scene.answer('Provisioned', {}, (await scene.until('the built-in request', ours)).metadata.name);
      await scene.untilTrue('Admitted');
      expect(scene.requests).toHaveLength(1);
    }
    expect(running.versions.some((version) => isConditionTrue(version, 'Evicted'))).toBe(false);
    expect(running.requests.map(({ metadata }) => metadata.uid)).toEqual([request.metadata.uid]);
  });

  it('a removal in haste strands a Workload, which doctor finds and its cure frees', async () => {
    const worker = await world.startWorker();
    const scene = await intoBackoff(8);
    await worker.kill();
    await setChecks(scene.check);
    const key = `${scene.namespace}/train`;
    await expect
      .poll(async () => faultsIn(await findings(true)))
      .toEqual([`error removal: Only a worker can end the backoff of ${key}.`]);
    const stranded = await sandbox.waitFor(
      'the backoff to be overdue',
      async () => (await findings(false)).find(({ topic, cure }) => topic === 'backoff' && cure),
      { everyMs: 500 },
    );
    expect(stranded.message).toContain(`Kueue cannot remove the requeueAt that usher set on ${key}.`);
    expect(isConditionTrue(scene.workload, 'QuotaReserved')).toBe(false);

    const cure = stranded.cure!.split('kubectl ')[1]!.replace('NAMESPACE', scene.namespace).replace('NAME', 'train');
    await run(...cure.replaceAll("'", '').split(' '));
    await scene.untilTrue('Admitted');
  });
});
