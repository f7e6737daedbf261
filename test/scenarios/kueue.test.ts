/** Beside a stock Kueue: its scheduler, core, webhooks, job reconciler and built-in provisioning controller. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, isConditionTrue } from '../../src/kueue/objects.ts';
import { build, setActive, type WorkerProcess } from '../../tools/sandbox/index.ts';
import { usher } from '../support/commands.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import type { Scene } from '../support/scene.ts';
import { viewJumpsOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';
import { stories } from './stories.ts';

const { GPU, podSet } = build;
const JOBS = { apiVersion: 'batch/v1', kind: 'Job', plural: 'jobs' };
const NODES = { apiVersion: 'v1', kind: 'Node', plural: 'nodes' };
const TOPOLOGIES = { apiVersion: kinds.WORKLOADS.apiVersion, kind: 'Topology', plural: 'topologies' };

function addQueue(s: Scene, flavors: Record<string, number>, admissionChecks: object[], more = {}) {
  const quotas = Object.entries(flavors).map(([name, nominalQuota]) => ({
    name,
    resources: [{ name: GPU, nominalQuota }],
  }));
  const queue = build.clusterQueue(s.check);
  queue.spec = {
    namespaceSelector: {},
    resourceGroups: [{ coveredResources: [GPU], flavors: quotas }],
    admissionChecksStrategy: { admissionChecks },
    ...more,
  };
  return s.add(queue, build.localQueue(s.check, { namespace: s.namespace }));
}

function submitUrgent(s: Scene) {
  const urgent = build.workload('urgent', { namespace: s.namespace, queue: s.check });
  return s.add({ ...urgent, spec: { ...(urgent.spec as object), priority: 100 } });
}

describe.skipIf(!HAS_KUEUE)(`beside Kueue${KUEUE_NOTE}`, () => {
  const world = useWorld({
    scheduler: 'kueue',
    lifecycle: false,
    kueue: { featureGates: { ConcurrentAdmission: true } },
  });

  describe.concurrent.each(['self', 'kueue'] as const)('--lifecycle %s', (lifecycle) => {
    const controllerName = `example.com/${lifecycle}`;
    let worker: WorkerProcess;
    afterAll(async () => expect(await viewJumpsOf(worker), 'passes through resuming').toBe(0));
    beforeAll(async () => {
      worker = world.worker = await world.startWorker(['--lifecycle', lifecycle, '--controller-name', controllerName]);
    });
    const { scene, requireChecks } = stories(world, lifecycle, controllerName);

    test('a Job is unsuspended with the annotations on its pods, after a retry', async ({ expect }) => {
      const nodeSelector = [{ key: 'pool', valueFromProvisioningClassDetail: 'Pool' }];
      const s = await scene({
        jobOwner: false,
        config: { podSetUpdates: { nodeSelector }, retryStrategy: { backoffBaseSeconds: 2 } },
      });
      const metadata = { ...s.ref, labels: { 'kueue.x-k8s.io/queue-name': s.check } };
      await s.client.create(JOBS, { metadata, spec: { parallelism: 2, completions: 2, template: podSet().template } });
      const job = { ...s.ref };
      s.ref.name = (await s.until('its Workload', () => world.workloads.in(s.namespace)[0])).metadata.name;
      await s.answer('Failed');
      await s.answer('Provisioned', { details: { Pool: 'p1' } }, s.requestName(2));
      const annotations = {
        'autoscaling.x-k8s.io/consume-provisioning-request': s.requestName(2),
        'autoscaling.x-k8s.io/provisioning-class-name': build.DEFAULT_CLASS,
      };
      await expect
        .poll(() => s.client.get(JOBS, job), { interval: 200 })
        .toMatchObject({
          spec: { suspend: false, template: { metadata: { annotations }, spec: { nodeSelector: { pool: 'p1' } } } },
        });
      expect(s.created.map(({ spec }) => spec.podSets[0]?.count)).toEqual([2, 2]);
    });

    test("the scheduler's preemption frees the request, and the victim starts afresh", async ({ expect }) => {
      const s = await scene({ queues: false, config: { retryStrategy: { backoffBaseSeconds: 1 } } });
      await addQueue(s, { default: 1 }, [{ name: s.check }], { preemption: { withinClusterQueue: 'LowerPriority' } });
      await s.start();
      await s.answer('Failed');
      await s.answer('Provisioned', {}, s.requestName(2));
      await s.untilTrue('Admitted');
      await submitUrgent(s);
      expect((await s.untilTrue('Evicted')).reason).toBe('Preempted');
      await expect.poll(() => s.requests.map(({ metadata }) => metadata.name)).toEqual([`urgent-${s.check}-1`]);
      await expect.poll(() => [s.consumes(), s.status()?.retryCount ?? 0]).toEqual([undefined, 0]);
      await setActive(s.client, { ...s.ref, name: 'urgent' }, false);
      await s.answer('Provisioned');
      await s.untilTrue('Admitted');
    });

    test('a check required only on one flavor lets a failed Workload be admitted on another', async ({ expect }) => {
      const s = await scene({ queues: false, config: { retryStrategy: { backoffBaseSeconds: 2 } } });
      await s.add(build.flavor(s.check));
      await addQueue(s, { default: 0, [s.check]: 1 }, [{ name: s.check, onFlavors: [s.check] }]);
      await s.start();
      const resourceGroups = [
        {
          coveredResources: [GPU],
          flavors: ['default', s.check].map((name) => ({
            name,
            resources: [{ name: GPU, nominalQuota: name === 'default' ? 1 : 0 }],
          })),
        },
      ];
      await s.client.merge(kinds.CLUSTER_QUEUES, { name: s.check }, { spec: { resourceGroups } });
      await s.answer('Failed');
      await s.untilTrue('Admitted');
      expect(s.workload.status?.admission?.podSetAssignments[0]?.flavors).toEqual({ [GPU]: 'default' });
      await s.swept();
      expect([s.status(), s.created.length]).toEqual([undefined, 1]);
    });

    test.runIf(lifecycle === 'self')(
      'a rejected Workload can be reactivated when Kueue has dropped the check that rejected',
      async () => {
        const s = await scene({ queues: false, config: { retryStrategy: { backoffLimitCount: 0 } } });
        await s.add(build.flavor(s.check));
        await addQueue(s, { default: 0, [s.check]: 1 }, [{ name: s.check, onFlavors: [s.check] }]);
        await s.start();
        await s.answer('Failed');
        await s.until(
          'the check to be dropped',
          () => s.workload.spec?.active === false && !s.status() && !s.condition('DeactivationTarget'),
        );
        await s.swept();
        await setActive(s.client, s.ref, true);
        await s.answer('Provisioned');
        await s.untilTrue('Admitted');
      },
    );

    test.runIf(lifecycle === 'self')(
      'jobs that are reactivated as soon as their rejection evicts them are all requeued',
      async ({ expect }) => {
        const s = await scene({ config: { retryStrategy: { backoffLimitCount: 0 } } });
        const fates = s.several(10).map(async (job) => {
          await job.start();
          await job.answer('Failed');
          await job.untilTrue('Evicted');
          await setActive(s.client, job.ref, true);
          const deactivatedAgain = () => job.workload.spec?.active === false && job.workload.metadata.generation! > 3;
          await job.until('its fate', () => job.classes.length === 2 || deactivatedAgain());
          return job.classes.length;
        });
        expect(await Promise.all(fates)).toEqual(Array(10).fill(2));
      },
    );

    test('a check required only on one flavor counts on when another job has had the quota', async ({ expect }) => {
      const s = await scene({
        queues: false,
        // Kueue takes a second or more to offer the freed quota to the other job.
        config: { retryStrategy: { backoffBaseSeconds: 5, backoffLimitCount: 1 } },
      });
      await s.add(build.flavor(s.check));
      await addQueue(s, { default: 0, [s.check]: 1 }, [{ name: s.check, onFlavors: [s.check] }]);
      await s.start();
      const other = s.about('other');
      await other.submit();
      await s.answer('Failed');
      await other.request();
      await s.until('the check to be dropped', () => !s.status());
      await setActive(s.client, other.ref, false);
      await s.until('another request', () => s.classes.length === 2);
      expect(s.created.at(-1)?.metadata.name).toBe(s.requestName(2));
      await s.answer('Failed', {}, s.requestName(2));
      await s.deactivated();
    });

    test.runIf(lifecycle === 'self')(
      'a rejected variant of a ConcurrentAdmission orders no more, though Kueue reactivates it',
      async ({ expect }) => {
        // Kueue names a variant after the part of its parent's name before the last dash, and needs one.
        const s = await scene({
          name: 'train-1a2b3',
          queues: false,
          jobOwner: false,
          config: { retryStrategy: { backoffLimitCount: 0 } },
        });
        const concurrentAdmissionPolicy = { migration: { mode: 'TryPreferredFlavors' } };
        await addQueue(s, { default: 1 }, [{ name: s.check }], { concurrentAdmissionPolicy });
        await s.settle();
        await s.submit();
        const request = await s.until('a request', () => s.requests[0]);
        const variant = s.about((await s.templateOf(request)).metadata.ownerReferences![0]!.name);
        await s.answer('Failed', {}, request.metadata.name);
        const isParked = () => (variant.status()?.requeueAfterSeconds ?? 0) >= 600;
        await variant.until('it to rest or order again', () => isParked() || s.created[1]);
        await s.settle();
        const { resourceVersion } = variant.workload.metadata;
        await s.settle();
        expect([s.created.length, s.requests.length, variant.workload.metadata.resourceVersion]).toEqual([
          1,
          0,
          resourceVersion,
        ]);
      },
    );

    test('a Job obeys usher-max-wait', async ({ expect }) => {
      const s = await scene({ jobOwner: false });
      const annotations = { 'provreq.kueue.x-k8s.io/usher-max-wait': '15s' };
      const metadata = { ...s.ref, annotations, labels: { 'kueue.x-k8s.io/queue-name': s.check } };
      await s.client.create(JOBS, { metadata, spec: { template: podSet().template } });
      const job = s.about((await s.until('its Workload', () => world.workloads.in(s.namespace)[0])).metadata.name);
      expect((await s.until('a request', () => s.created[0])).spec.parameters).toBeUndefined();
      await job.deactivated();
      await s.swept();
      expect(await s.client.get(JOBS, s.ref)).toMatchObject({ spec: { suspend: true } });
    });

    test('explain gives Kueue’s reason for a job that can never fit, and makes no promise', async ({ expect }) => {
      const s = await scene({ queues: false });
      await addQueue(s, { default: 1 }, [{ name: s.check }]);
      await s.submit({ podSets: [podSet('main', 8)] });
      await s.until(
        'Kueue’s reason',
        () => s.status() && s.condition('QuotaReserved')?.message.includes('maximum capacity'),
      );
      const flags = ['--kubeconfig', world.cluster.kubeconfig, '--controller-name', controllerName, '-o', 'json'];
      const { why, next } = JSON.parse((await usher(['explain', 'train', '-n', s.namespace, ...flags])).stdout);
      expect(why).toContain('maximum capacity');
      expect(next.what).not.toContain('when its turn comes');
    });

    test('a check added to the queue while the job runs orders nothing', async ({ expect }) => {
      const s = await scene();
      await s.run();
      const second = await s.addCheck('second', controllerName);
      await requireChecks(s, [s.check, second]);
      expect((await s.checkIs('Ready', second)).message).toBe('the provisioning request is not needed');
      expect(s.created).toHaveLength(1);
    });

    test('with a built-in marker check, a pool at zero nodes is provisioned and then placed', async ({ expect }) => {
      const s = await scene({ queues: false });
      const marker = await s.addCheck('marker', BUILT_IN_CONTROLLER_NAME, {
        managedResources: ['example.com/never-used'],
      });
      await s.client.create(TOPOLOGIES, {
        metadata: { name: s.check },
        spec: { levels: [{ nodeLabel: 'kubernetes.io/hostname' }] },
      });
      await s.add(build.flavor(s.check, { nodeLabels: { pool: s.check }, topologyName: s.check }));
      await addQueue(s, { [s.check]: 8 }, [{ name: s.check }, { name: marker }]);
      await s.start({ podSets: [{ ...podSet(), topologyRequest: { required: 'kubernetes.io/hostname' } }] });

      const labels = { pool: s.check, 'kubernetes.io/hostname': s.check };
      const capacity = { [GPU]: '8', pods: '10' };
      await s.client.create(NODES, {
        metadata: { name: s.check, labels },
        status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
      });
      await s.client.merge(NODES, { name: s.check }, { spec: { taints: null } });
      await s.answer('Provisioned');
      await s.untilTrue('Admitted');
      expect(s.workload.status?.admission?.podSetAssignments[0]?.topologyAssignment).toBeDefined();
      await s.settle();
      expect([s.created.length, s.requests.length]).toEqual([1, 1]);
    });
  });

  test.concurrent.for([
    ['self', 'kueue'],
    ['kueue', 'self'],
  ])('a backoff begun under %s ends under %s', async ([first, second], { expect }) => {
    const controllerName = `example.com/from-${first}`;
    const start = (mode: string) => world.startWorker(['--lifecycle', mode, '--controller-name', controllerName]);
    const worker = await start(first!);
    const s = await world.scene({ controllerName, config: { retryStrategy: { backoffBaseSeconds: 8 } } });
    await s.start();
    await s.answer('Failed');
    const due = Date.parse(await s.until('the backoff', () => s.workload.status?.requeueState?.requeueAt));
    await worker.stop();
    await start(second!);
    const request = await s.request(s.requestName(2));
    expect(Date.parse(request.metadata.creationTimestamp)).toBeGreaterThanOrEqual(due);
    await s.answer('Provisioned', {}, s.requestName(2));
    await s.untilTrue('Admitted');
    expect(
      s.versions
        .filter((version) => isConditionTrue(version, 'Evicted'))
        .every(({ status }) => status?.schedulingStats),
    ).toBe(true);
    expect(s.created).toHaveLength(2);
  });
});
