/** Plans as people really type them. */
import { describe, test } from 'vitest';
import * as sandbox from '../../tools/sandbox/index.ts';
import { doctor, kubectl } from '../support/commands.ts';
import { auditedCalls } from '../support/record.ts';
import { useWorld } from '../support/world.ts';

const { build } = sandbox;
const world = useWorld();
const DAY = 86_400_000;

/** What kubectl refuses, or else what doctor warns of. */
async function verdictOn(name: string, spec: string, ...flags: string[]) {
  const text = `apiVersion: kueue-usher.dev/v1alpha1\nkind: ProvisioningPlan\nmetadata: {name: ${name}}\nspec:\n${spec}`;
  const refusal = await kubectl(world.cluster, ['apply', ...flags, '-f', '-'], text).then(() => '', String);
  if (refusal) return refusal;
  await sandbox.createAll(
    world.client,
    build.check(name, { plan: name }),
    build.clusterQueue(name, { checks: [name] }),
  );
  const { findings } = await doctor(['--kubeconfig', world.cluster.kubeconfig]);
  const own = findings.filter(({ topic, message }) => topic === 'plans' && message.includes(` ${name} `));
  return own.map(({ message, cure }) => `${message} ${cure}`).join('\n');
}

const steps = (first: string) => `  steps:\n  - provider: Placeholders\n    ${first}\n  - provider: Placeholders\n`;
const SOUND = steps('timeout: 5m');

describe.concurrent.for([[[]], [['--server-side']]])('kubectl apply %j', ([flags]) => {
  const side = flags!.length > 0 ? 'server' : 'client';
  test.for([
    ['sound', `${SOUND}  managedResources: [nvidia.com/gpu]\n  onFailure: [{reason: Timeout, action: Retry}]`, /^$/],
    ['no-space', steps('timeout: 5m\n    nodeSelector: {pool:spot}'), /pool:spot/],
    ['empty-timeout', steps('timeout:'), /timeout/],
    ['lower-case', `${SOUND}  onFailure: [{reason: timeout, action: Retry}]`, /reason timeout.*Write Timeout\./],
    ['other-reason', `${SOUND}  onFailure: [{reason: TimedOut, action: Retry}]`, /reason TimedOut.*one of Timeout/],
    [
      'plural',
      `${SOUND}  managedResources: [nvidia.com/gpus]`,
      /nvidia.com\/gpus, which no queue.*cover .*nvidia.com\/gpu\./,
    ],
    ['no-days', steps('timeout: 0d'), /must be a duration of at least 1s/],
  ] as const)('%s', async ([name, spec, verdict], { expect }) => {
    expect(await verdictOn(`${name}-${side}`, spec, ...flags!)).toMatch(verdict);
  });
});

test('a timeout and usher-max-wait can be given in days', async ({ expect }) => {
  const s = await world.scene({ plan: { steps: [{ config: 'reserved', timeout: '1d12h', coolDown: '0.5d' }] } });
  const { metadata } = await s.start({ annotations: { 'provreq.kueue.x-k8s.io/usher-max-wait': '1d' } });
  const { message, state } = await s.checkSays(/until/);
  const deadline = Date.parse(/until (\S+Z)/.exec(message)![1]!);
  expect([state, deadline - Date.parse(metadata.creationTimestamp)]).toEqual(['Pending', 1.5 * DAY]);
});

test('a worker watches Events only once there is a gang', async ({ expect }) => {
  const reads = () => auditedCalls(world.cluster).filter(({ what }) => /^(list|watch) events/.test(what));
  await (await world.scene()).run();
  expect(reads()).toEqual([]);
  await sandbox.createAll(world.client, ...build.placeholderSetup());
  await (await world.scene({ plan: { steps: [{ provider: 'Placeholders' }] } })).arrive();
  await expect.poll(reads).not.toEqual([]);
});
