/** The steps of docs/kueue.md, beside a stock Kueue, while one job runs and another waits. */
import { describe, expect, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, isConditionTrue } from '../../src/kueue/objects.ts';
import { build, finish, preempt } from '../../tools/sandbox/index.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import type { Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

describe.skipIf(!HAS_KUEUE)(`moving from the built-in controller${KUEUE_NOTE}`, () => {
  const world = useWorld({ scheduler: 'kueue' });
  const names = (s: Scene) => s.requests.map(({ metadata }) => metadata.name).sort();
  const workload = (s: Scene, name: string) => world.workloads.get(s.namespace, name)!;

  async function swapTo(s: Scene, name: string) {
    await s.until('the check to be active', () => isConditionTrue(world.checks.get(undefined, name) ?? {}, 'Active'));
    await s.client.merge(
      kinds.CLUSTER_QUEUES,
      { name: s.check },
      { spec: { admissionChecksStrategy: { admissionChecks: [{ name }] } } },
    );
  }

  test("the queue's check is swapped for usher's, and back", async () => {
    const s = await world.scene({ controllerName: BUILT_IN_CONTROLLER_NAME });
    const ours = `${s.check}-usher`;
    await s.run();
    await s.submit({}, 'waits');
    await s.request(`waits-${s.check}-1`);

    await s.add(build.check(ours, { config: s.check }));
    await swapTo(s, ours);
    // The built-in controller deletes the requests of a check that has gone, also the running job's.
    await expect.poll(() => names(s)).toEqual([`waits-${ours}-1`]);
    expect((await s.checkIs('Ready', ours)).message).toBe('the provisioning request is not needed');
    await s.answer('Provisioned', {}, `waits-${ours}-1`);
    await s.until('admission', () => isConditionTrue(workload(s, 'waits'), 'Admitted'));
    await s.submit({}, 'later');
    await s.request(`later-${ours}-1`);

    await swapTo(s, s.check);
    // usher keeps a running job's request. The built-in controller orders again for each running job.
    await expect
      .poll(() => names(s))
      .toEqual([`later-${s.check}-1`, `train-${s.check}-1`, `waits-${s.check}-1`, `waits-${ours}-1`]);
    await s.answer('Provisioned', {}, `later-${s.check}-1`);
    await s.until('admission', () => isConditionTrue(workload(s, 'later'), 'Admitted'));
    expect(world.workloads.history(s.namespace).filter(({ object }) => isConditionTrue(object, 'Evicted'))).toEqual([]);
    await finish(s.client, { ...s.ref, name: 'waits' });
    await expect.poll(() => names(s)).not.toContain(`waits-${ours}-1`);
  });

  test("under the built-in controller's name, its requests are adopted", async () => {
    const scene = () => world.scene({ controllerName: BUILT_IN_CONTROLLER_NAME });
    const [running, waiting] = [await scene(), await scene()];
    const [, request] = [await running.run(), await waiting.start()];
    await waiting.until(
      'its template to be handed on',
      () => waiting.templates[0]?.metadata.ownerReferences?.[0]?.kind === 'ProvisioningRequest',
    );
    await world.stopKueue();
    await world.startWorker(['--controller-name', BUILT_IN_CONTROLLER_NAME]);

    await waiting.answer('Provisioned');
    await waiting.checkIs('Ready');
    expect([waiting.consumes(), waiting.requests[0]?.metadata.uid]).toEqual([
      request.metadata.name,
      request.metadata.uid,
    ]);
    expect([waiting.writes, running.writes]).toEqual([['patch workloads/status'], []]);
    await running.answer('CapacityRevoked');
    await running.untilTrue('Evicted');
    await preempt(waiting.client, waiting.ref);
    await Promise.all([running.swept(), waiting.swept()]);
  });
});
