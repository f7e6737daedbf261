/**
 * The two promises to users of a release: what they wrote against it works, and what it stored is taken over.
 * All releases share one cluster and one takeover.
 */
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from '@nats-io/transport-node';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { PLANS } from '../../src/kube/resources.ts';
import { isConditionTrue } from '../../src/kueue/objects.ts';
import { COMMAND_ANNOTATION, PROGRESS_ANNOTATION, readCommand, readProgress } from '../../src/kueue/progress.ts';
import { parseHeartbeat } from '../../src/sharding/heartbeat.ts';
import { HistoryStream } from '../../src/telemetry/history/stream.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { execute, usher } from '../support/commands.ts';
import { CHART, DEPLOY, parseManifests } from '../support/manifests.ts';
import { ownScene } from '../support/proxied.ts';
import { auditedCalls, isWrite } from '../support/record.ts';
import { Scene } from '../support/scene.ts';
import { logOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';
import { restore, type Stored } from './backup.ts';
import { effectsOf, overlayNames, rendered } from './manifests.ts';
import { FIXTURES, RELEASES, TSC, buildRelease, fixture, pathsOf, since, storeHistory } from './release.ts';
import { onCall } from './stories.ts';
import { consumerOutput, flagsOf, startServing } from './surface.ts';
import { isAddedToGang, replaceWorkerOfGangs } from './upgrade.ts';

const world = useWorld({ lifecycle: false });
const lost = (before: string[], now: string[]) => before.filter((name) => !now.includes(name));
let nats: sandbox.Nats;
let flags: string[];

beforeAll(async () => {
  [nats, flags] = await Promise.all([sandbox.startNats(), flagsOf(sandbox.USHER_BIN), ...RELEASES.map(buildRelease)]);
  world.onStop(nats.stop);
});

test('the programs written against the releases still type-check', async () => {
  expect(await execute(process.execPath, [TSC, '--project', FIXTURES, '--pretty', 'false'])).toMatchObject({
    code: 0,
    stdout: '',
  });
});

describe.for(RELEASES)('a program written against %s', (release) => {
  test('finds its exports and states, and gets the same decisions from the same views and events', async () => {
    expect(await consumerOutput(release, sandbox.PACKAGE_ROOT)).toMatchObject(fixture(release, 'consumer.json'));
  });

  test('finds every argument, flag and variable', () => {
    expect(lost(fixture(release, 'surface.json').flags, flags)).toEqual([]);
  });
});

// 9df1134 had no chart, and its image and one of its NetworkPolicies had other names.
describe.for(since('5151c54'))('an overlay written against %s', (release) => {
  const targets = ['.', 'overlays/single', 'overlays/existing-nats', 'overlays/monitoring', 'placeholders'];

  test.for(targets)('finds the names that it matches in deploy/%s', async (target) => {
    const [before, now] = await Promise.all([
      overlayNames(pathsOf(release).deploy, target),
      overlayNames(DEPLOY, target),
    ]);
    expect(before).not.toEqual([]);
    expect(lost(before, now)).toEqual([]);
  });
});

describe.for(since('5151c54'))('Helm values written against %s', (release) => {
  const chart = join(pathsOf(release).deploy, 'chart');
  const sets = parseManifests(readFileSync(join(FIXTURES, release, 'values.yaml'), 'utf8'));

  test.for(sets)('have the same effects: set %#', async (values) => {
    const [before, now] = await Promise.all([effectsOf(chart, values), rendered(CHART, values)]);
    expect(lost(before, now)).toEqual([]);
    const objects = (leaves: string[]) => leaves.filter((leaf) => leaf.includes(' .kind='));
    const turnedOff = lost(objects(await rendered(chart)), objects(await rendered(chart, values)));
    expect(turnedOff.filter((object) => now.includes(object))).toEqual([]);
    expect(before.length + turnedOff.length).toBeGreaterThan(0);
  });

  test('are enough with its defaults in place of today’s, as in `helm upgrade --reuse-values`', async ({
    onTestFinished,
  }) => {
    const { path, remove } = sandbox.scratchDirectory('usher-chart-');
    onTestFinished(remove);
    cpSync(CHART, path, { recursive: true });
    cpSync(join(chart, 'values.yaml'), join(path, 'values.yaml'));
    expect(await rendered(path)).toEqual(await rendered(CHART));
  });
});

describe('what was stored', () => {
  const keys = RELEASES.flatMap((release) => Object.keys(fixture(release, 'surface.json').states));
  const sceneOf = (key: string) => new Scene(world, key.split('/')[0]!, { name: key.split('/')[1] });
  const isTimeline = ({ type, namespace, name }) =>
    ['transition', 'outcome'].includes(type) && keys.includes(`${namespace}/${name}`);
  let serving: Awaited<ReturnType<typeof startServing>>;
  let atTakeover: Awaited<ReturnType<typeof takeOver>>;

  /** A wait is open in the report only once the new worker has recorded it, which it does at a later tick. */
  function recordedWaits() {
    const stored = RELEASES.flatMap((release) => Object.entries(fixture(release, 'surface.json').waits ?? {}));
    return sandbox.waitFor('the waits to be recorded', async () => {
      const waits = await serving.waits();
      return stored.every(([name, { stillWaiting }]) => waits[name]?.stillWaiting >= stillWaiting) && waits;
    });
  }

  async function takeOver() {
    const before = auditedCalls(world.cluster).length;
    serving = await startServing(world, nats, sandbox.USHER_BIN);
    world.worker = serving.worker;
    const states = await serving.states();
    await sceneOf(keys[0]!).settle();
    const [fields, columns, waits] = await Promise.all([serving.fields(keys), serving.columns(), recordedWaits()]);
    const history = (await Promise.all(keys.map((key) => serving.api(`/api/history?workload=${key}`)))).flat();
    // The first release wrote no status of a plan, and the bystander that settled is no part of the fixtures.
    const writes = auditedCalls(world.cluster)
      .slice(before)
      .filter((call) => isWrite(call) && call.what !== 'patch provisioningplans/status' && !/[/-]s\d+\//.test(call.uri))
      .filter((call) => !call.what.endsWith('accessreviews') && !isAddedToGang(call))
      .map(({ verb, uri }) => `${verb} ${uri}`);
    const plans = await world.client.list<Stored>(PLANS);
    return { writes, states, fields, columns, waits, history, plans, metrics: await serving.metrics() };
  }

  beforeAll(async () => {
    for (const release of RELEASES) {
      await restore(world.cluster, fixture(release, 'objects.json'));
      await storeHistory(release, nats.urls[0]!, fixture(release, 'history.json'));
    }
    atTakeover = await takeOver();
  });
  afterAll(() => serving?.worker.kill());

  test('is taken over with no write, and in the same states', () => {
    expect(atTakeover.writes).toEqual([]);
    expect(atTakeover.states).toEqual(
      Object.assign({}, ...RELEASES.map((release) => fixture(release, 'surface.json').states)),
    );
  });

  test('keeps its timelines, and the takeover adds nothing to them', () => {
    const inOrder = (records) => records.toSorted((a, b) => a.uid.localeCompare(b.uid));
    const stored = RELEASES.flatMap((release) => fixture(release, 'history.json')).filter(isTimeline);
    expect(inOrder(atTakeover.history)).toMatchObject(inOrder(stored));
  });

  test('has every record of its history read whole', async ({ onTestFinished }) => {
    const connection = await connect({ servers: [...nats.urls] });
    onTestFinished(() => connection.close());
    const stored = RELEASES.flatMap((release) => fixture(release, 'history.json'));
    const read: object[] = [];
    await new HistoryStream(connection, 'usher').scan((record) => read.push(record));
    expect(read.slice(0, stored.length)).toMatchObject(stored);
  });

  describe.for(RELEASES)('by %s', (release) => {
    const surface = fixture(release, 'surface.json');

    test('is served on the same routes, with every JSON field and metric', async () => {
      expect(lost(surface.routes, await serving.routes())).toEqual([]);
      expect(lost(surface.fields, atTakeover.fields)).toEqual([]);
      expect(lost(surface.metrics, atTakeover.metrics)).toEqual([]);
    });

    const waiting = Object.keys(surface.states).filter((key) => key.startsWith('waiting-'));
    test.concurrent.for(waiting.map((key) => [key.split('/')[0], key]))(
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

  describe.for(since('5151c54'))('by %s, beside its orders', (release) => {
    const surface = fixture(release, 'surface.json');
    const objects: Stored[] = fixture(release, 'objects.json');
    const story = (name: string) => sceneOf(`${name}-${release}/train`);

    test('is shown with each column in its place, and reported with the same figures', () => {
      for (const [table, headings] of Object.entries<string[]>(surface.columns))
        expect(atTakeover.columns[table]!.slice(0, headings.length), table).toEqual(headings);
      expect(atTakeover.waits).toMatchObject(surface.waits);
    });

    test('is read whole: progress, commands, heartbeats and the status of plans', () => {
      const records = objects.flatMap(({ metadata }) => metadata.annotations?.[PROGRESS_ANNOTATION] ?? []);
      expect(records.map((text) => readProgress({ [PROGRESS_ANNOTATION]: text }))).toMatchObject(
        records.map((text) => JSON.parse(text)),
      );
      const commands: string[] = fixture(release, 'commands.json');
      expect(commands.map((text) => readCommand({ [COMMAND_ANNOTATION]: text }))).toMatchObject(
        commands.map((text) => JSON.parse(text)),
      );
      const beats = fixture(release, 'heartbeats.json');
      expect(beats.map((beat) => parseHeartbeat(JSON.stringify(beat)))).toMatchObject(beats);
      const statuses = (plans) => Object.fromEntries(plans.map(({ metadata, status }) => [metadata.name, status]));
      expect(statuses(atTakeover.plans)).toMatchObject(statuses(objects.filter(({ kind }) => kind === PLANS.kind)));
    });

    test.concurrent('keeps a like job off the step that cools down', async ({ expect }) => {
      const request = await story('cooling').about('later').start();
      expect(request.spec.provisioningClassName).toBe('queued');
    });

    test.concurrent('passes its turn to the job in line', async ({ expect }) => {
      const s = story('line');
      expect(s.created).toHaveLength(1);
      await s.answer('Provisioned');
      await s.about('next').atStep('reserved');
    });

    test.concurrent('obeys that release’s commands, which read the replies', async ({ expect }) => {
      const { bin } = pathsOf(release);
      const s = story('gang');
      const deadline = () => Date.parse(/until (\S+Z)/.exec(s.status()!.message)![1]!);
      const before = deadline();
      await onCall(bin, s, 'extend', '2h');
      await expect.poll(deadline).toBe(before + 7_200_000);
      await onCall(bin, s, 'skip');
      await s.atStep('queued');
      await onCall(bin, story('backoff'), 'retry');
      await story('backoff').untilTrue('Requeued');
    });
  });
});

test.concurrent.for(RELEASES)(
  'a worker of %s and a new one share a fleet through a rolling upgrade, and its rollback',
  async (release, { expect, onTestFinished }) => {
    const { s, start } = await ownScene(world, onTestFinished, {
      plan: { steps: [{ config: 'reserved' }, { config: 'queued', timeout: '2h' }] },
    });
    const fleet = ['--nats', nats.urls[0]!, '--nats-prefix', `rolling-${release}`];
    const enter = (id: string, bin?: string) => start({ args: [...fleet, '--worker-id', id], bin });
    const agree = (...workers: sandbox.WorkerProcess[]) =>
      expect
        .poll(() =>
          workers.flatMap((worker) => logOf(worker).findLast(({ msg }) => msg === 'shards assigned')?.members),
        )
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

    const old = await enter('old', pathsOf(release).bin);
    await reachStep2(early);
    const next = await enter('new');
    await agree(old, next);
    await reachStep2(middle);
    const { workers, unowned } = JSON.parse((await usher(['shards', ...fleet, '-o', 'json'])).stdout);
    expect([unowned, workers.flatMap(({ shards }) => shards).length]).toEqual([[], 256]);
    expect(workers.map(({ actors }) => actors > 0)).toEqual([true, true]);

    expect((await old.stop()).code).toBe(0);
    await provision(early);
    await reachStep2(late);
    const back = await enter('back', pathsOf(release).bin);
    await agree(next, back);
    await next.stop();
    await provision([...middle, ...late]);
    expect(jobs.map(({ classes }) => classes)).toEqual(jobs.map(() => ['reserved', 'queued']));
    expect(world.workloads.history(s.namespace).filter(({ object }) => isConditionTrue(object, 'Evicted'))).toEqual([]);
  },
);

describe.for(since('5151c54'))('a waiting, a Ready and a just-admitted gang keep their placeholders', (release) => {
  const [old, today] = [pathsOf(release), { bin: sandbox.USHER_BIN, deploy: DEPLOY }];

  beforeAll(async () => {
    // That release nudges no scheduler, and with its role no worker can see that a pod needs it.
    const parties = [
      await sandbox.startControlPlane(world.cluster, { asyncPreemption: false }),
      await sandbox.startKubelet(world.client),
    ];
    return () => Promise.all(parties.map(({ stop }) => stop()));
  });

  // This one is first, since applying manifests removes no PriorityClass.
  test(`when only the image is new, with the role, CRD and PriorityClass of ${release}`, () =>
    replaceWorkerOfGangs(world, old, { ...today, deploy: old.deploy }));

  test(`in an upgrade from ${release}`, () => replaceWorkerOfGangs(world, old, today));

  // A rolling upgrade does this too, when a shard moves from a new worker to an old one.
  test(`in a rollback to ${release}`, () => replaceWorkerOfGangs(world, today, old));
});
