/** The scheduler overlooks a job's pod. Any other deletion would wake it, so this file has a cluster to itself. */
import { expect, test } from 'vitest';
import { PODS } from '../../src/kube/resources.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { nodesOf } from '../support/gangs.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { QueueWorld } from '../support/queues.ts';

const { build } = sandbox;
const site = new QueueWorld({ realKueue: HAS_KUEUE, asyncPreemption: true });

test('a pod starts on its node, though the scheduler has missed that its victims are gone', async () => {
  const { add, client, cluster, pods } = site.world;
  const q = await site.queue('missed');
  const gang = await q.podSets([build.podSet('main', 1)]);
  await gang.untilTrue('Admitted');
  const [nodes, onNode] = [nodesOf(gang.placeholders), { nodeSelector: { pool: 'missed' } }];
  await add(build.priorityClass('balloon', -10));
  const balloon = await site.started(
    await site.addPod('balloon', { ...onNode, priorityClassName: 'balloon' }, { cpu: '6' }),
  );

  // The scheduler is deaf to a pod while it evicts all victims but the last. The webhook makes that moment last.
  const namespaces = [build.PLACEHOLDER_NAMESPACE];
  const webhook = await sandbox.startWebhook(cluster, {
    resource: 'pods',
    operations: ['DELETE'],
    namespaces,
    user: 'control-plane',
    hang: true,
  });
  site.defer(webhook.stop);
  await gang.start('main', {
    initContainers: [{ name: 'fetch', image: 'none', resources: { requests: { cpu: '6' } } }],
  });
  await gang.until('the preemption to begin', () => webhook.calls() > 0 && gang.pods[0]?.status.nominatedNodeName);
  // Both victims leave meanwhile. The scheduler watches no pod that has ended, so evicting the last tells it nothing.
  await client.delete(PODS, gang.everPlaceholders[0]!.metadata);
  await client.merge(PODS, balloon.metadata, { status: { phase: 'Succeeded' } }, { subresource: 'status' });
  // Once it has placed a later pod, it has seen them leave.
  await site.started(await site.addPod('later', onNode, {}));
  await webhook.stop();

  expect([nodesOf(await gang.running(1)), q.made()]).toEqual([nodes, 1]);
  await expect.poll(() => pods.in(build.PLACEHOLDER_NAMESPACE)).toEqual([]);
  const made = pods.created(build.PLACEHOLDER_NAMESPACE).map(({ metadata }) => metadata.name);
  expect(made).toContain('usher-nudge');
});
