/**
 * Runs the release, stops it with jobs in every lasting state, and keeps what it stored and served as fixtures.
 * With USHER_TEST_BIN naming that release's usher.js, and USHER_TEST_CRDS set:
 *   npx vitest run --config test/compatibility/capture.config.ts
 */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { USHER_BIN, build, finish, preempt, release, startNats } from '../../tools/sandbox/index.ts';
import { NO_BACKOFF, Scene, type SceneOptions } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';
import { backUp } from './backup.ts';
import { FIXTURES, buildRelease, releasedHistory } from './release.ts';
import { consumerOutput, flagsOf, startServing } from './surface.ts';

const { GPU, podSet } = build;
const world = useWorld({ lifecycle: false });

/** Deadlines and backoffs of decades, so that the fixtures stay in mid-flight. */
const plan = { steps: ['reserved', 'queued'].map((config) => ({ config, timeout: '876000h' })) };
const endless = { retryStrategy: { backoffBaseSeconds: 2_000_000_000, backoffMaxSeconds: 2_000_000_000 } };

async function fail(s: Scene) {
  await s.start();
  await s.answer('Failed', { reason: 'StockOut', message: 'none left' });
  await s.untilTrue('Evicted');
  await s.swept();
}

async function fallBack(s: Scene) {
  await s.start();
  await s.answer('Failed', { reason: 'StockOut', message: 'none left' });
  await s.checkSays(/^Step 2/);
}

/** By namespace. Those named `waiting-…` have an open request. */
const STORIES: Record<string, [SceneOptions, (s: Scene) => Promise<unknown>]> = {
  'waiting-silent': [
    { config: { parameters: { a: '1' } } },
    (s) => s.start({ annotations: { 'provreq.kueue.x-k8s.io/b': '2' } }),
  ],
  'waiting-step-1': [{ plan }, (s) => s.start()],
  'waiting-step-2': [
    { plan },
    async (s) => {
      await fallBack(s);
      await s.answer('Accepted', { message: 'ETA 1h' });
      await s.checkSays(/ETA 1h$/);
    },
  ],
  'waiting-attempt-2': [
    { config: NO_BACKOFF },
    async (s) => {
      await fail(s);
      await release(s.client, s.ref);
      await s.untilTrue('Requeued');
      await s.reserve();
      await s.request(s.requestName(2));
    },
  ],
  'waiting-merged': [
    { config: { podSetMergePolicy: 'IdenticalPodTemplates', managedResources: [GPU] } },
    async (s) => {
      await s.add(
        build.flavor('a100', { nodeLabels: { pool: 'a100' }, tolerations: [{ key: 'gpu', operator: 'Exists' }] }),
      );
      await s.start(
        { podSets: [podSet('launcher', 1, { cpu: '1' }), podSet('leader', 1), podSet('workers', 3)] },
        { flavor: 'a100' },
      );
    },
  ],
  // The next three would be ordered differently today.
  'waiting-unmerged': [
    { config: { podSetMergePolicy: 'IdenticalWorkloadSchedulingRequirements' } },
    (s) => {
      const limited = (name: string, memory: string) =>
        podSet(
          name,
          1,
          {},
          {
            containers: [
              { name: 'main', image: 'trainer', resources: { requests: { memory: '4Gi' }, limits: { memory } } },
            ],
          },
        );
      return s.start({ podSets: [limited('head', '16Gi'), limited('workers', '8Gi')] });
    },
  ],
  'waiting-limit-range': [
    {},
    async (s) => {
      const spec = { limits: [{ type: 'Container', defaultRequest: { cpu: '8' } }] };
      await s.add({
        apiVersion: 'v1',
        kind: 'LimitRange',
        metadata: { namespace: s.namespace, name: 'defaults' },
        spec,
      });
      await s.start();
    },
  ],
  'waiting-pod-resources': [
    { config: { managedResources: ['cpu'] } },
    (s) =>
      s.start({
        podSets: [
          podSet('head', 1, { cpu: '1' }),
          podSet('workers', 4, {}, { resources: { requests: { cpu: '30' } } }),
        ],
      }),
  ],
  'waiting-long-name': [
    { name: 'w'.repeat(253) },
    async (s) => {
      await s.arrive();
      await s.until('a request', () => s.requests[0]);
    },
  ],
  blocked: [
    {},
    async (s) => {
      await s.arrive({}, { flavor: 'gone' });
      await s.checkSays(/does not exist/);
    },
  ],
  provisioned: [
    { plan },
    async (s) => {
      await fallBack(s);
      await s.answer('Provisioned', { message: 'here' });
      await s.checkIs('Ready');
    },
  ],
  admitted: [{}, (s) => s.run()],
  draining: [{ config: endless }, fail],
  backoff: [
    { config: endless },
    async (s) => {
      await fail(s);
      await release(s.client, s.ref);
    },
  ],
  rejected: [
    { config: { retryStrategy: { backoffLimitCount: 0 } } },
    async (s) => {
      await fail(s);
      await release(s.client, s.ref);
    },
  ],
  preempted: [
    {},
    async (s) => {
      await s.run();
      await preempt(s.client, s.ref);
      await release(s.client, s.ref);
    },
  ],
  finished: [
    {},
    async (s) => {
      await s.run();
      await finish(s.client, s.ref);
    },
  ],
};

const keep = (name: string, value: unknown) =>
  writeFileSync(join(FIXTURES, name), `${JSON.stringify(value, null, 1)}\n`);

test('capture', async () => {
  const { root } = await buildRelease();
  const nats = await startNats();
  world.onStop(nats.stop);
  const serving = await startServing(world, nats, USHER_BIN);
  const scenes: Scene[] = [];
  for (const [namespace, [options, tell]] of Object.entries(STORIES)) {
    scenes.push(await new Scene(world, namespace, options).create());
    await tell(scenes.at(-1)!);
  }
  const last = scenes.at(-1)!;
  const { stream, close } = await releasedHistory(root, nats.urls[0]!);
  world.onStop(close);
  await last.swept();
  await expect
    .poll(() => stream.read(last.workload.metadata.uid))
    .toContainEqual(expect.objectContaining({ to: 'finished' }));

  const states = await serving.states();
  keep('surface.json', {
    states,
    flags: await flagsOf(USHER_BIN),
    routes: await serving.routes(),
    fields: await serving.fields(Object.keys(states), 'waiting-step-2/train'),
    metrics: await serving.metrics(),
  });
  await serving.worker.stop();
  keep('consumer.json', await consumerOutput(root));
  const lines = (name: string, values: unknown[]) =>
    writeFileSync(join(FIXTURES, name), `[\n${values.map((value) => JSON.stringify(value)).join(',\n')}\n]\n`);
  lines('objects.json', await backUp(world.cluster));
  lines('history.json', (await Promise.all(scenes.map(({ workload }) => stream.read(workload.metadata.uid)))).flat());
}, 600_000);
