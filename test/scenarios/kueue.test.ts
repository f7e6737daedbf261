/** Beside a stock Kueue: its scheduler, core, webhooks, job reconciler and built-in provisioning controller. */
import { beforeAll, describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, holds } from '../../src/kueue/objects.ts';
import { build, setActive } from '../../tools/sandbox/index.ts';
import { HAS_KUEUE, KUEUE_NOTE } from '../support/kueue.ts';
import type { Scene } from '../support/scene.ts';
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
  const world = useWorld({ scheduler: 'kueue', lifecycle: false });

  describe.concurrent.each(['self', 'kueue'] as const)('--lifecycle %s', (lifecycle) => {
    const controllerName = `example.com/${lifecycle}`;
    beforeAll(async () => {
      world.worker = await world.startWorker(['--lifecycle', lifecycle, '--controller-name', controllerName]);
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
      await s.holds('Admitted');
      await submitUrgent(s);
      expect((await s.holds('Evicted')).reason).toBe('Preempted');
      await expect.poll(() => s.requests.map(({ metadata }) => metadata.name)).toEqual([`urgent-${s.check}-1`]);
      await expect.poll(() => [s.consumes(), s.status()?.retryCount ?? 0]).toEqual([undefined, 0]);
      await setActive(s.client, { ...s.ref, name: 'urgent' }, false);
      await s.answer('Provisioned');
      await s.holds('Admitted');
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
      await s.holds('Admitted');
      expect(s.workload.status?.admission?.podSetAssignments[0]?.flavors).toEqual({ [GPU]: 'default' });
      await s.swept();
      expect([s.status(), s.created.length]).toEqual([undefined, 1]);
    });

    test.runIf(lifecycle === 'self')('F10 holds when Kueue has dropped the check that rejected', async () => {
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
      await s.holds('Admitted');
    });

    test('F12: a check added to the queue while the job runs orders nothing', async ({ expect }) => {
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
      await s.holds('Admitted');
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
    await s.holds('Admitted');
    expect(
      s.versions.filter((version) => holds(version, 'Evicted')).every(({ status }) => status?.schedulingStats),
    ).toBe(true);
    expect(s.created).toHaveLength(2);
  });
});
