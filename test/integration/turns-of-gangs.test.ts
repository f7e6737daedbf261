/** Turns and the topology marker in a cluster that has only placeholders, with the real kube-scheduler. */
import { describe, test } from 'vitest';
import * as kinds from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, conditionOf } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { kubectl } from '../support/commands.ts';
import { startProxy } from '../support/proxy.ts';
import { QueueWorld } from '../support/queues.ts';

const { build } = sandbox;
const site = new QueueWorld({ requestCrd: false });

describe.concurrent('with maxInFlight 1', () => {
  test('a Ready job that loses a placeholder while another orders is mended, and both run', async ({ expect }) => {
    const q = await site.queue('mend', { pool: { max: 2 }, maxInFlight: 1, held: true });
    const first = await q.job(2);
    await first.is('Ready');
    const second = await q.job(2, {}, 'b');
    await second.has(2);
    const lost = first.placeholders[0]!.metadata;
    await site.world.client.delete(kinds.PODS, lost);
    await first.until('a new placeholder', () => first.everPlaceholders.length > 2);
    await first.has(2, 2);
    await first.is('Ready');
    await site.letGo(first);
    await first.runs();
    expect((await q.status())?.turns?.map(({ uid }) => uid)).toEqual([second.workload!.metadata.uid]);

    q.resize(4);
    await second.is('Ready');
    await site.letGo(second);
    await second.runs();
  });

  test('a turn that ends once its gang is swept lists no other placeholders', async ({ expect }) => {
    const { world } = site;
    const q = await site.queue('swept', { pool: { max: 0 }, maxInFlight: 1, ownWorker: true });
    await world.add(build.placeholderNamespace('swept'));
    const proxy = await startProxy(world.cluster);
    site.defer(() => proxy.stop());
    await world.startWorker(q.flags, world.cluster.kubeconfigFor('usher', proxy.url));
    const first = await q.workload(2);
    await first.has(2);
    const second = await q.workload(1, 'b');
    await second.says(/waiting for a turn/);

    const before = proxy.calls.length;
    const held = proxy.hold('LIST podtemplates');
    await sandbox.preempt(world.client, first.ref);
    const read = await held;
    const templates = () => world.client.list<kinds.KubeObject>(kinds.TEMPLATES, { namespace: 'default' });
    await first.until(
      'its sweep',
      async () => !(await templates()).some(({ metadata }) => /swept/.test(metadata.name)),
    );
    await read.forward();
    await second.has(1);
    const lists = proxy.calls.slice(before).filter(({ what }) => what === 'LIST pods');
    expect(lists.filter(({ url }) => !url.searchParams.get('labelSelector'))).toEqual([]);
  });
});

test('the topology marker is Active and Ready, and no other check of the built-in controller is', async ({
  expect,
}) => {
  const { world } = site;
  await world.add(build.config('built-in'), build.check('built-in', { controllerName: BUILT_IN_CONTROLLER_NAME }));
  await kubectl(world.cluster, ['apply', '-f', 'deploy/examples/topology-marker.yaml']);
  const active = (name: string) => conditionOf(world.checks.get(undefined, name) ?? {}, 'Active')?.status;
  await expect.poll(() => active('topology-marker')).toBe('True');

  const q = await site.queue('marked');
  const gang = await q.workload(1, 'a', { checks: ['built-in', 'marked', 'topology-marker'] });
  const states = () => Object.fromEntries(gang.workload!.status!.admissionChecks!.map((c) => [c.name, c.state]));
  await expect.poll(states).toEqual({ 'built-in': 'Pending', marked: 'Ready', 'topology-marker': 'Ready' });
  expect([active('built-in'), gang.everPlaceholders.length]).toEqual([undefined, 1]);
});
