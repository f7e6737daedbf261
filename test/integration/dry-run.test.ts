import { createServer } from 'node:net';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ADMISSION_CHECKS, TEMPLATES } from '../../src/kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME as controllerName } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { readerOf, usher } from '../support/commands.ts';
import { HAS_KUEUE } from '../support/kueue.ts';
import { auditedCalls, isWrite } from '../support/record.ts';
import type { Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const { build } = sandbox;
const world = useWorld({ scheduler: HAS_KUEUE ? 'kueue' : 'stand-in', lifecycle: false });
let trial: sandbox.WorkerProcess;
let reader: string;
let natsConnections = 0;

const logged = (msg: string, from = trial) =>
  from.logs.flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : [])).filter((entry) => entry.msg === msg);
const about = (scene: Scene, msg = 'difference') =>
  logged(msg).filter(({ workload }) => workload === `${scene.namespace}/train`);

beforeAll(async () => {
  const nats = createServer((socket) => {
    natsConnections += 1;
    socket.destroy();
  });
  const port = await sandbox.freePort();
  nats.listen(port, '127.0.0.1');
  world.onStop(() => nats.close());
  reader = await readerOf(world.cluster);
  trial = await world.startWorker(['--dry-run', '--dry-run-grace', '3s', '--nats', `127.0.0.1:${port}`], reader);
});

describe.runIf(HAS_KUEUE).concurrent('beside the built-in controller (needs KUEUE_BIN)', () => {
  it('finds nothing in a retry and an admission, and only stale podSetUpdates after an eviction', async ({
    expect,
  }) => {
    const scene = await world.scene({ controllerName, config: { retryStrategy: { backoffBaseSeconds: 1 } } });
    await scene.start();
    await scene.answer('Failed', { message: 'no capacity' });
    await scene.answer('Provisioned', { message: 'here' }, scene.requestName(2));
    await scene.untilTrue('Admitted');
    // A difference planted later has lasted, so any of this Workload's would have too.
    const later = await world.scene({ controllerName });
    await later.run();
    await later.answer('CapacityRevoked');
    await later.until('the deactivation', () => later.workload.spec?.active === false);
    const marker = await world.scene({ controllerName });
    await marker.submit({}, 'x'.repeat(253));
    await expect
      .poll(() => logged('difference').some(({ workload }) => workload?.startsWith(`${marker.namespace}/x`)))
      .toBe(true);
    // On a slow machine the built-in controller may lag, but it must have caught up.
    const standing = (each: Scene) => {
      const ended = about(each, 'difference ended').map(({ would }) => would);
      return about(each).flatMap(({ would }) => (ended.includes(would) ? [] : would));
    };
    await expect.poll(() => standing(scene)).toEqual([]);
    await expect.poll(() => standing(later)).toEqual([`clear podSetUpdates of check ${later.check}`]);
  });

  it('reports pod sets that were merged though they need different machines', async ({ expect }) => {
    const scene = await world.scene({
      controllerName,
      config: { podSetMergePolicy: 'IdenticalWorkloadSchedulingRequirements' },
    });
    const limited = (name: string, gpus: string) => {
      const containers = [{ name: 'main', image: 'trainer', resources: { limits: { [build.GPU]: gpus } } }];
      return build.podSet(name, 1, {}, { containers });
    };
    await scene.start({ podSets: [limited('small', '1'), limited('large', '8')] });
    await expect
      .poll(() => about(scene))
      .toContainEqual(
        expect.objectContaining({
          would: 'request 1 × [{"nvidia.com/gpu":"1"}] and 1 × [{"nvidia.com/gpu":"8"}]',
          found: `${scene.requestName()} asks for 2 × [{"nvidia.com/gpu":"1"}]`,
        }),
      );
  });

  it('reports a merged pod set that is not told to consume the request', async ({ expect }) => {
    const scene = await world.scene({ controllerName, config: { podSetMergePolicy: 'IdenticalPodTemplates' } });
    await scene.run({ podSets: [build.podSet('leader', 1), build.podSet('workers', 3)] });
    await expect.poll(() => about(scene).map(({ found }) => found)).toContain('no podSetUpdate for workers');
  });

  it('reports a planted template, and the end of that difference', async ({ expect }) => {
    const scene = await world.scene({ controllerName });
    const metadata = { namespace: scene.namespace, name: `ppt-${scene.requestName()}-main` };
    const template = build.podSet('main', 1, { [build.GPU]: '64' }).template;
    template.spec!.containers[0]!.env = [{ name: 'TOKEN', value: 'hunter2' }];
    await world.client.create(TEMPLATES, { metadata, template });
    await scene.start();
    await expect
      .poll(() => about(scene).map(({ found }) => found))
      .toContain(`${scene.requestName()} asks for 1 × [{"nvidia.com/gpu":"64"}]`);
    await sandbox.finish(world.client, scene.ref);
    await expect
      .poll(() => about(scene, 'difference ended').map(({ would }) => would))
      .toContain('request 1 × [{"nvidia.com/gpu":"1"}]');
    expect(trial.logs.join()).not.toContain('hunter2');
  });
});

it('reports, once each, what a controller has left undone', async () => {
  const idle = 'example.com/idle';
  const scene = await world.scene({ controllerName: idle });
  const status = {};
  sandbox.setCondition(status, 'Active', true, 'Active');
  await world.client.merge(ADMISSION_CHECKS, { name: scene.check }, { status }, { subresource: 'status' });
  await scene.submit();
  await scene.checkIs('Pending');
  await scene.untilTrue('QuotaReserved');
  const other = await world.startWorker(['--dry-run', '--dry-run-grace', '1s', '--controller-name', idle], reader);
  onTestFinished(other.kill);
  await expect
    .poll(() =>
      logged('difference', other)
        .map(({ would }) => would)
        .sort(),
    )
    .toEqual([
      `create ProvisioningRequest ${scene.requestName()} of class ${build.DEFAULT_CLASS}`,
      'set Active=True for generation 1: The admission check is active',
    ]);
  expect(await other.stop()).toMatchObject({ code: 0 });
  expect(logged('dry run summary', other)).toMatchObject([{ workloads: 1, differences: 2, standing: 2 }]);
  expect(await world.client.list(REQUESTS, scene)).toEqual([]);
});

it('has run under the built-in name, made no write and joined no fleet', async () => {
  expect(await trial.stop()).toMatchObject({ code: 0 });
  expect(logged('dry run started')).toMatchObject([{ controllerName, lifecycle: 'kueue' }]);
  const calls = auditedCalls(world.cluster, 'nobody');
  expect(calls.map(({ what }) => what)).toContain('list workloads');
  // Nothing is installed here, so the placeholders' namespace and the right to read it are absent.
  const isRefused = ({ code, namespace }: (typeof calls)[number]) => code === 403 && namespace !== 'usher-placeholders';
  expect(calls.filter((call) => isWrite(call) || isRefused(call))).toEqual([]);
  expect(natsConnections).toBe(0);
});

it('refuses a grace that is no duration', async () => {
  const { code, stderr } = await usher(['run', '--dry-run', '--dry-run-grace', '10']);
  expect([code, stderr]).toEqual([2, expect.stringContaining('give a duration such as 30s')]);
});
