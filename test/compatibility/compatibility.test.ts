/** The two promises to users of the release: what they wrote against it works, and what it stored is taken over. */
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { execute, usher } from '../support/commands.ts';
import { ownScene } from '../support/proxied.ts';
import { auditedCalls, isWrite } from '../support/record.ts';
import { Scene } from '../support/scene.ts';
import { logOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';
import { restore } from './backup.ts';
import { FIXTURES, RELEASE, TSC, buildRelease, fixture, releasedHistory } from './release.ts';
import { consumerOutput, flagsOf, startServing } from './surface.ts';

const world = useWorld({ lifecycle: false });
const surface = fixture('surface.json');
const lost = (before: string[], now: string[]) => before.filter((name) => !now.includes(name));
let release: Awaited<ReturnType<typeof buildRelease>>;
let nats: sandbox.Nats;

beforeAll(async () => {
  [release, nats] = await Promise.all([buildRelease(), sandbox.startNats()]);
  world.onStop(nats.stop);
});

describe(`a program written against ${RELEASE}`, () => {
  test('still type-checks', async () => {
    expect(await execute(process.execPath, [TSC, '--project', FIXTURES, '--pretty', 'false'])).toMatchObject({
      code: 0,
      stdout: '',
    });
  });

  test('finds its exports and states, and gets the same decisions from the same views and events', async () => {
    expect(await consumerOutput(sandbox.PACKAGE_ROOT)).toMatchObject(fixture('consumer.json'));
  });

  test('finds every flag and variable', async () => {
    expect(lost(surface.flags, await flagsOf(sandbox.USHER_BIN))).toEqual([]);
  });
});

describe(`what ${RELEASE} stored`, () => {
  const history = fixture('history.json');
  const keys: string[] = Object.keys(surface.states);
  const sceneOf = (key: string) => new Scene(world, key.split('/')[0]!, { name: key.split('/')[1] });
  let serving: Awaited<ReturnType<typeof startServing>>;
  let atTakeover: { writes: string[]; states: object; fields: string[]; metrics: string[]; history: unknown[] };

  beforeAll(async () => {
    await restore(world.cluster, fixture('objects.json'));
    const { stream, close } = await releasedHistory(release.root, nats.urls[0]!);
    for (const [index, record] of history.entries()) await stream.append(record, `${index}`);
    await close();
    const before = auditedCalls(world.cluster).length;
    serving = await startServing(world, nats, sandbox.USHER_BIN);
    world.worker = serving.worker;
    const states = await serving.states();
    await sceneOf(keys[0]!).settle();
    const fields = await serving.fields(keys, 'waiting-step-2/train');
    const records = await Promise.all(keys.map((key) => serving.api(`/api/history?workload=${key}`)));
    // A plan's status is new, and the bystander that settled is no part of the fixtures.
    const writes = auditedCalls(world.cluster)
      .slice(before)
      .filter((call) => isWrite(call) && call.what !== 'patch provisioningplans/status' && !/[/-]s\d+\//.test(call.uri))
      .filter(({ what }) => !what.endsWith('accessreviews'))
      .map(({ verb, uri }) => `${verb} ${uri}`);
    atTakeover = { writes, states, fields, metrics: await serving.metrics(), history: records.flat() };
  });
  afterAll(() => serving?.worker.kill());

  test('is taken over with no write, and in the same states', () => {
    expect(atTakeover.writes).toEqual([]);
    expect(atTakeover.states).toEqual(surface.states);
  });

  test('keeps its history, and the takeover adds nothing to it', () => {
    const inOrder = (records) => records.toSorted((a, b) => a.uid.localeCompare(b.uid));
    expect(inOrder(atTakeover.history)).toMatchObject(inOrder(history));
  });

  test('is served on the same routes, with every JSON field and metric', async () => {
    expect(lost(surface.routes, await serving.routes())).toEqual([]);
    expect(lost(surface.fields, atTakeover.fields)).toEqual([]);
    expect(lost(surface.metrics, atTakeover.metrics)).toEqual([]);
  });

  test.concurrent.for(keys.filter((key) => key.startsWith('waiting-')).map((key) => [key.split('/')[0], key]))(
    'goes on to Ready on the request that it made: %s',
    async ([, key], { expect }) => {
      const s = sceneOf(key!);
      const { name } = s.requests[0]!.metadata;
      await s.answer('Provisioned', {}, name);
      await s.checkIs('Ready');
      expect([s.consumes(), s.created.length]).toEqual([name, 1]);
    },
  );
});

test(`a worker of ${RELEASE} and a new one share a fleet through a rolling upgrade, and its rollback`, async ({
  onTestFinished,
}) => {
  const { s, start } = await ownScene(world, onTestFinished, {
    plan: { steps: [{ config: 'reserved' }, { config: 'queued', timeout: '2h' }] },
  });
  const fleet = ['--nats', nats.urls[0]!, '--nats-prefix', 'rolling'];
  const join = (id: string, bin?: string) => start({ args: [...fleet, '--worker-id', id], bin });
  const agree = (...workers: sandbox.WorkerProcess[]) =>
    expect
      .poll(() => workers.flatMap((worker) => logOf(worker).findLast(({ msg }) => msg === 'shards assigned')?.members))
      .toHaveLength(workers.length ** 2);
  const jobs = s.several(18);
  const [early, middle, late] = [jobs.slice(0, 6), jobs.slice(6, 12), jobs.slice(12)];
  const reachStep2 = (some: Scene[]) =>
    Promise.all(
      some.map(async (job) => {
        await job.start();
        await job.answer('Failed');
        await job.checkSays(/^Step 2 of 2 .*until/);
      }),
    );
  const provision = (some: Scene[]) =>
    Promise.all(some.map((job) => job.answer('Provisioned').then(() => job.checkIs('Ready'))));

  const old = await join('old', release.bin);
  await reachStep2(early);
  const next = await join('new');
  await agree(old, next);
  await reachStep2(middle);
  const { workers, unowned } = JSON.parse((await usher(['shards', ...fleet, '-o', 'json'])).stdout);
  expect([unowned, workers.flatMap(({ shards }) => shards).length]).toEqual([[], 256]);
  expect(workers.map(({ actors }) => actors > 0)).toEqual([true, true]);

  expect((await old.stop()).code).toBe(0);
  await provision(early);
  await reachStep2(late);
  const back = await join('back', release.bin);
  await agree(next, back);
  await next.stop();
  await provision([...middle, ...late]);
  expect(jobs.map(({ classes }) => classes)).toEqual(jobs.map(() => ['reserved', 'queued']));
  expect(world.workloads.history(s.namespace).filter(({ object }) => isConditionTrue(object, 'Evicted'))).toEqual([]);
});
