/** What a release is made to do before it is stopped, so that it leaves jobs in every lasting state. */
import { WORKLOADS } from '../../src/kube/resources.ts';
import { USHER_BIN, build, finish, preempt, release } from '../../tools/sandbox/index.ts';
import { succeed } from '../support/commands.ts';
import { NO_BACKOFF, type Scene, type SceneOptions } from '../support/scene.ts';
import type { Release } from './release.ts';

const { GPU, podSet } = build;

/** By the start of their namespace's name. Those named `waiting-…` have an open request. */
type Stories = Record<string, [SceneOptions, (s: Scene) => Promise<unknown>]>;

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

const FIRST: Stories = {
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
  // Later releases order the next three differently.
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

export function onCall(bin: string, { world, ref }: Scene, verb: string, ...args: string[]) {
  const target = ['-n', ref.namespace, '--kubeconfig', world.cluster.kubeconfig];
  return succeed(process.execPath, [bin, verb, ref.name, ...args, ...target]);
}

const [reserved, queued] = plan.steps;
const shaping = {
  nodeSelector: { pool: 'spot' },
  tolerations: [{ key: 'spot', operator: 'Exists' }],
  omit: { resources: ['example.com/fuse'], volumes: true },
};
const gang = { ...shaping, name: 'spot', provider: 'Placeholders', timeout: '876000h' } as const;
const unlike = { podSets: [podSet('head', 1, { cpu: '1' }), podSet('workers', 2)] };

const WITH_PLACEHOLDERS: Stories = {
  'waiting-shaped': [{ plan: { steps: [{ ...reserved, ...shaping, podSets: 'Largest' }] } }, (s) => s.start(unlike)],
  'waiting-extended': [
    { plan },
    async (s) => {
      await s.start();
      await onCall(USHER_BIN, s, 'extend', '2h');
    },
  ],
  'waiting-skipped': [
    { plan },
    async (s) => {
      await s.start();
      await onCall(USHER_BIN, s, 'skip');
      await s.atStep('queued');
    },
  ],
  // Kueue would forget this one's failures, and when it began to wait.
  retried: [
    { config: endless },
    async (s) => {
      await s.add(build.clusterQueue(s.check, { checks: [{ name: s.check, onFlavors: ['default'] }] }));
      await s.start({ annotations: { 'provreq.kueue.x-k8s.io/usher-max-wait': '876000h' } }, { clusterQueue: s.check });
      await s.answer('Failed');
      await s.untilTrue('Evicted');
      await release(s.client, s.ref);
      await onCall(USHER_BIN, s, 'retry');
      await s.untilTrue('Requeued');
    },
  ],
  refused: [
    { plan },
    async (s) => {
      await s.add(build.flavor('h100', { nodeLabels: { pool: 'h100' } }));
      await s.arrive(
        { podSets: [podSet('main', 1, undefined, { nodeSelector: { pool: 'other' } })] },
        { flavor: 'h100' },
      );
      await s.checkSays(/Error creating/);
    },
  ],
  cooling: [{ plan: { steps: [{ ...reserved, coolDown: '876000h' }, queued!] } }, fallBack],
  line: [
    { plan: { ...plan, maxInFlight: 1 } },
    async (s) => {
      await s.start();
      await s.about('next').arrive();
      await s.about('next').checkSays(/waiting for a turn/);
    },
  ],
  gang: [
    { plan: { steps: [{ ...gang, coolDown: '1h' }, queued!] } },
    async (s) => {
      await s.add(build.placeholderNamespace(), build.placeholderPriorityClass());
      await s.arrive(unlike);
      await s.checkSays(/0 of 3 placed/);
    },
  ],
  'waiting-after-gang': [
    { plan: { steps: [gang, queued!] } },
    async (s) => {
      await s.arrive();
      await s.checkSays(/0 of 1 placed/);
      await onCall(USHER_BIN, s, 'skip');
      await s.atStep('queued');
      await onCall(USHER_BIN, s, 'extend', '2h');
    },
  ],
  deleted: [
    { config: endless },
    async (s) => {
      await fail(s);
      await release(s.client, s.ref);
      await s.client.delete(WORKLOADS, s.ref);
    },
  ],
};

export const STORIES: Record<Release, Stories> = {
  '9df1134': FIRST,
  '5151c54': { ...WITH_PLACEHOLDERS, ...FIRST },
};
