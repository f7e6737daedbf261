/** The install guide's own commands, from a queue with no check to a running gang. */
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as sandbox from '../../tools/sandbox/index.ts';
import { succeed } from '../support/commands.ts';
import { Gang, nodesOf, startNodeWorld, type NodeWorld } from '../support/gangs.ts';
import * as real from '../support/real-autoscalers.ts';

const LONG_MS = 240_000;
const guide = readFileSync(join(sandbox.PACKAGE_ROOT, 'docs/install.md'), 'utf8');
const [section] = /^## A first job$.*?^## /ms.exec(guide)!;
const commands = [...section.matchAll(/^```sh\n(.*?)^```/gms)].flatMap(([, block]) => block!.trim().split('\n'));

/** Types the commands in a folder that has the checkout's `deploy`, and gives the plan that they wrote. */
async function followGuide(world: NodeWorld) {
  const folder = join(world.cluster.directory, 'newcomer');
  mkdirSync(folder);
  symlinkSync(join(sandbox.PACKAGE_ROOT, 'deploy'), join(folder, 'deploy'));
  const launcher = `#!/bin/sh\nexec '${process.execPath}' '${sandbox.USHER_BIN}' "$@"\n`;
  writeFileSync(join(folder, 'usher'), launcher, { mode: 0o755 });
  const PATH = [folder, dirname(await sandbox.toolPath('kubectl')), process.env.PATH].join(delimiter);
  const env = { PATH, KUBECONFIG: world.cluster.kubeconfig, KUBECACHEDIR: folder };
  const gang = new Gang(world, 'first', 'autoscaled');
  const output: string[] = [];
  for (const command of commands) {
    // A person takes a moment between two commands.
    if (command.startsWith('usher explain')) await gang.says(/Step 1/);
    if (command.startsWith('usher doctor'))
      await gang.until('the check', () => world.checks.get(undefined, 'autoscaled')?.status?.conditions);
    output.push(await succeed('sh', ['-ec', command], { cwd: folder, env }));
  }
  expect(output.join('')).not.toMatch(/^(warning|error) /m);
  const pods = await gang.runs(LONG_MS);
  expect([gang.states, nodesOf(pods)]).toEqual([['Pending', 'Ready'], nodesOf(gang.everPlaceholders.slice(-2))]);
  const labels = nodesOf(pods).map((name) => world.nodes.get(undefined, name)!.metadata.labels);
  return { labels, plan: readFileSync(join(folder, 'plan.yaml'), 'utf8') };
}

describe('beside the stand-ins, with no ProvisioningRequest API', () => {
  const stops: (() => unknown)[] = [];
  let world: NodeWorld;
  beforeAll(async () => {
    world = await startNodeWorld((stop) => stops.unshift(stop), { requestCrd: false });
    for (const start of [sandbox.startScheduler, sandbox.startJobReconciler])
      stops.unshift((await start(world.client)).stop);
    stops.unshift((await sandbox.startNodeAutoscaler(world.client, { pools: [{ name: 'gpus' }] })).stop);
  });
  afterAll(async () => {
    for (const stop of stops) await stop();
  });

  test('the guide leads to a running gang', async () => {
    expect((await followGuide(world)).plan).toContain('Could not tell which autoscaler runs');
  });
});

const poolsOf = ({ poolOf }: typeof real.KARPENTER) =>
  ['spot', 'on-demand'].flatMap((type) =>
    ['a', 'b'].map((zone) => {
      const { labels, ...rest } = poolOf(type);
      return { name: `${type}-${zone}`, bootMs: 1_000, ...rest, labels: { ...labels, [sandbox.ZONE]: zone } };
    }),
  );

describe.skipIf(real.KARPENTER.needs)(`on Karpenter${real.skipNote(real.KARPENTER.needs)}`, () => {
  const world = real.useAutoscaler(real.KARPENTER, { pools: poolsOf(real.KARPENTER), emptySeconds: 600 });

  test('the guide leads to a running gang, on spot in one zone', { timeout: LONG_MS }, async () => {
    const { labels, plan } = await followGuide(world);
    expect(plan).toMatch(/is Karpenter.*name: spot.*values: \[a, b\].*name: on-demand/s);
    const wanted = { [sandbox.CAPACITY_TYPE]: 'spot', [sandbox.ZONE]: 'a' };
    expect(labels).toMatchObject([wanted, wanted]);
  });
});

const { needs } = real.CLUSTER_AUTOSCALER;
describe.skipIf(needs)(`on cluster-autoscaler${real.skipNote(needs)}`, () => {
  const world = real.useAutoscaler(real.CLUSTER_AUTOSCALER, { pools: poolsOf(real.CLUSTER_AUTOSCALER) });

  test('the guide leads to a running gang, from pools with no nodes', { timeout: LONG_MS }, async () => {
    const { labels, plan } = await followGuide(world);
    expect(plan).toMatch(/is cluster-autoscaler.*Could not tell which pools there are/s);
    expect(labels).toMatchObject([{ pool: 'on-demand' }, { pool: 'on-demand' }]);
  });
});
