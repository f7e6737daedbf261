/** Whole stories, told in the same words to the stand-ins and to a real Kueue in each lifecycle mode. */
import { test } from 'vitest';
import type { Lifecycle } from '../../machines/index.ts';
import * as kinds from '../../src/kube/resources.ts';
import { build, finish, preempt, setActive } from '../../tools/sandbox/index.ts';
import { refuse } from '../support/policy.ts';
import { NO_BACKOFF, type Scene, type SceneOptions } from '../support/scene.ts';
import type { World } from '../support/world.ts';

const { podSet, GPU } = build;
const names = (s: Scene) => s.created.map(({ metadata }) => metadata.name);

export function stories(world: World, lifecycle: Lifecycle, controllerName?: string) {
  const scene = (options?: SceneOptions) => world.scene({ controllerName, ...options });
  const requireChecks = (s: Scene, checks: string[]) => {
    const admissionChecksStrategy = { admissionChecks: checks.map((name) => ({ name })) };
    return s.client.merge(kinds.CLUSTER_QUEUES, { name: s.check }, { spec: { admissionChecksStrategy } });
  };

  test('an admission, and the end of the job', async ({ expect }) => {
    const s = await scene();
    await s.run();
    expect(s.consumes()).toBe(s.requestName());
    await finish(s.client, s.ref);
    await s.swept();
    expect(names(s)).toEqual([s.requestName()]);
  });

  test('the backoff counts from the failure, and the second attempt is admitted', async ({ expect }) => {
    const s = await scene({ config: { retryStrategy: { backoffBaseSeconds: 3 } } });
    const first = await s.start();
    await s.until(
      'the request to be older than its backoff',
      () => Date.now() > Date.parse(first.metadata.creationTimestamp) + 4_000,
    );
    const failedAt = Math.floor(Date.now() / 1000) * 1000;
    await s.answer('Failed');
    const second = await s.request(s.requestName(2));
    expect(Date.parse(second.metadata.creationTimestamp)).toBeGreaterThanOrEqual(failedAt + 3_000);
    await s.answer('Provisioned', {}, s.requestName(2));
    await s.untilTrue('Admitted');
    expect(names(s)).toEqual([s.requestName(1), s.requestName(2)]);
    expect([s.consumes(), s.status()?.retryCount]).toEqual([s.requestName(2), 1]);
    expect(s.workload.status?.schedulingStats?.evictions?.map(({ count }) => count)).toEqual([1]);
  });

  test('attempts run out, one after another, and the Workload is deactivated', async ({ expect }) => {
    const s = await scene({
      config: { retryStrategy: { backoffBaseSeconds: 1, backoffMaxSeconds: 1, backoffLimitCount: 2 } },
    });
    await s.start();
    for (const attempt of [1, 2, 3]) await s.answer('Failed', {}, s.requestName(attempt));
    await s.until('deactivation', () => s.condition('Requeued')?.reason === 'DeactivatedDueToAdmissionCheck');
    await s.swept();
    expect(names(s)).toEqual([1, 2, 3].map((attempt) => s.requestName(attempt)));
    expect(s.workload.spec?.active).toBe(false);
  });

  test.runIf(lifecycle === 'self')(
    'a rejected Workload is reactivated with a fresh retry budget',
    async ({ expect }) => {
      const s = await scene({ config: { retryStrategy: { backoffBaseSeconds: 0, backoffLimitCount: 1 } } });
      await s.start();
      for (const attempt of [1, 2]) await s.answer('Failed', {}, s.requestName(attempt));
      await s.until(
        'deactivation',
        () => s.condition('Requeued')?.reason.startsWith('Deactivated') && !s.condition('DeactivationTarget'),
      );
      await s.swept();
      await setActive(s.client, s.ref, true);
      await s.answer('Failed');
      await s.answer('Provisioned', {}, s.requestName(2));
      await s.untilTrue('Admitted');
      expect(names(s)).toEqual([1, 2, 1, 2].map((attempt) => s.requestName(attempt)));
    },
  );

  test.runIf(lifecycle === 'self')('quota is given back during a backoff', async ({ expect }) => {
    const s = await scene({ config: { retryStrategy: { backoffBaseSeconds: 600 } } });
    await s.start();
    await s.answer('Failed');
    await s.until('the release', () => s.condition('Requeued')?.status === 'False');
    expect(s.workload.status?.admission).toBeUndefined();
    expect(
      Date.parse(s.workload.status!.requeueState!.requeueAt!) - Date.parse(s.condition('Evicted')!.lastTransitionTime),
    ).toBe(600_000);
  });

  test('an evicted job gets a new request, never its old one', async ({ expect }) => {
    const s = await scene();
    const old = await s.run();
    await preempt(s.client, s.ref);
    await s.until('a new request', () => s.created.length === 2);
    expect([s.status()?.state, s.requests[0]?.metadata.uid === old.metadata.uid]).toEqual(['Pending', false]);
    await s.answer('Provisioned');
    await s.until('admission', () => s.status()?.state === 'Ready' && s.condition('Admitted')?.status === 'True');
  });

  test('a user deactivates a running job, and brings it back', async ({ expect }) => {
    const s = await scene();
    await s.run();
    await setActive(s.client, s.ref, false);
    await s.until('the release', () => s.condition('Requeued')?.reason === 'Deactivated');
    await s.swept();
    await setActive(s.client, s.ref, true);
    await s.answer('Provisioned');
    await s.untilTrue('Admitted');
    expect(s.created).toHaveLength(2);
  });

  test('revoked capacity stops a running job', async ({ expect }) => {
    const s = await scene();
    await s.run();
    await s.answer('CapacityRevoked');
    expect((await s.untilTrue('Evicted')).reason).toBe('DeactivatedDueToAdmissionCheck');
    await s.swept();
  });

  test('a refused creation is admitted once the policy is lifted', async ({ expect }) => {
    const s = await scene();
    const lift = await refuse(s, 'provisioningrequests');
    await s.submit();
    await s.checkSays(/^Error creating ProvisioningRequest .*not here$/);
    await lift();
    await s.answer('Provisioned');
    await s.untilTrue('Admitted');
    expect(s.status()?.retryCount).toBeUndefined();
  });

  test('with two checks, one failure sends both round again', async ({ expect }) => {
    const s = await scene({ config: NO_BACKOFF });
    const second = await s.addCheck('second', controllerName);
    await requireChecks(s, [s.check, second]);
    await s.settle();
    await s.submit();
    await s.answer('Provisioned', {}, s.requestName(1, second));
    await s.checkIs('Ready', second);
    await s.answer('Failed');
    await s.until('two more requests', () => s.created.length === 4);
    await s.answer('Provisioned', {}, s.requestName(2));
    await s.answer('Provisioned', {}, s.requestName(1, second));
    await s.untilTrue('Admitted');
    expect([s.consumes(), s.consumes(second), s.requests.length]).toEqual([
      s.requestName(2),
      s.requestName(1, second),
      2,
    ]);
  });

  test('merged pod sets, a long name and an annotation get one request', async ({ expect }) => {
    const config = {
      podSetMergePolicy: 'IdenticalPodTemplates',
      managedResources: [GPU],
      parameters: { limit: '600' },
    } as const;
    const s = await scene({ name: 'w'.repeat(253), config });
    const podSets = [podSet('launcher', 1, { cpu: '1' }), podSet('leader', 1), podSet('workers', 3)];
    await s.submit({ podSets, annotations: { 'provreq.kueue.x-k8s.io/limit': '60' } });
    const request = await s.until('a request', () => s.requests[0]);
    await s.answer('Provisioned', {}, request.metadata.name);
    await s.untilTrue('Admitted');
    expect([request.spec.parameters, request.spec.podSets.map(({ count }) => count)]).toEqual([{ limit: '60' }, [4]]);
    expect([s.status()?.podSetUpdates?.map(({ name }) => name), s.created.length]).toEqual([['leader', 'workers'], 1]);
  });

  test('the longest failure message is retried', async () => {
    const s = await scene({ config: NO_BACKOFF });
    await s.start();
    await s.answer('Failed', { message: 'x'.repeat(32_768) });
    await s.request(s.requestName(2));
  });

  test('a plan falls back with its quota kept', async ({ expect }) => {
    const s = await scene({ plan: { steps: [{ config: 'reserved' }, { config: 'queued' }] } });
    await s.start();
    await s.answer('Failed');
    await s.until('the second step', () => s.requests[0]?.spec.provisioningClassName === 'queued');
    await s.answer('Provisioned');
    await s.untilTrue('Admitted');
    expect(s.condition('Evicted')).toBeUndefined();
  });

  return { scene, requireChecks };
}
