/**
 * Runs a release, stops it with jobs in every lasting state, and keeps what it stored and served as fixtures.
 * Add it to release.ts and stories.ts, and write its consumer.ts and values.yaml. Then, with USHER_TEST_BIN naming
 * the usher.js of a full build of it, and USHER_TEST_CRDS set:
 *   RELEASE=5151c54 npx vitest run --config test/compatibility/capture.config.ts
 */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jetstreamManager } from '@nats-io/jetstream';
import { connect, type NatsConnection } from '@nats-io/transport-node';
import { expect, test } from 'vitest';
import { COMMAND_ANNOTATION } from '../../src/kueue/progress.ts';
import { USHER_BIN, startNats } from '../../tools/sandbox/index.ts';
import { Scene } from '../support/scene.ts';
import { logOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';
import { backUp } from './backup.ts';
import { FIXTURES, buildRelease, type Release } from './release.ts';
import { STORIES } from './stories.ts';
import { consumerOutput, flagsOf, startServing } from './surface.ts';

const release = process.env.RELEASE as Release;
const world = useWorld({ lifecycle: false });

const write = (name: string, text: string) => writeFileSync(join(FIXTURES, release, name), `${text}\n`);
const keep = (name: string, value: unknown) => write(name, JSON.stringify(value, null, 1));
const keepLines = (name: string, values: unknown[]) =>
  write(name, `[\n${values.map((value) => JSON.stringify(value)).join(',\n')}\n]`);

async function historyIn(connection: NatsConnection) {
  const { streams } = await jetstreamManager(connection);
  const { state } = await streams.info('usher_history');
  const asked = Array.from({ length: state.last_seq }, (_, at) => streams.getMessage('usher_history', { seq: at + 1 }));
  return (await Promise.all(asked)).flatMap((message) => message?.json() ?? []);
}

/** Of a worker with a wrong clock, since only a fault fills every field. */
async function heartbeatOn(connection: NatsConnection, url: string) {
  const beats = connection.subscribe('faulty.heartbeat');
  const args = [
    '--nats',
    url,
    '--nats-prefix',
    'faulty',
    '--worker-id',
    'faulty',
    '--controller-name',
    'example.com/x',
  ];
  const worker = await world.startWorker(args, undefined, { clockAheadMs: 60_000 });
  for await (const message of beats) {
    const beat = message.json<{ faults?: unknown; state: string }>();
    if (beat.faults && beat.state === 'joined') return worker.kill().then(() => beat);
  }
}

test('capture', async () => {
  const { root } = await buildRelease(release);
  keep('consumer.json', await consumerOutput(release, root));
  const nats = await startNats();
  world.onStop(nats.stop);
  const connection = await connect({ servers: [...nats.urls] });
  world.onStop(() => connection.close());
  keepLines('heartbeats.json', [await heartbeatOn(connection, nats.urls[0]!)]);

  const serving = await startServing(world, nats, USHER_BIN);
  const scenes: Scene[] = [];
  for (const [name, [options, tell]] of Object.entries(STORIES[release])) {
    // The fixtures of all releases are restored into one cluster.
    scenes.push(await new Scene(world, `${name}-${release}`, options).create());
    await tell(scenes.at(-1)!);
  }
  await scenes.at(-1)!.swept();
  await expect.poll(() => historyIn(connection)).toContainEqual(expect.objectContaining({ to: 'finished' }));
  // A command is removed once it is obeyed, so no backup holds one.
  const versions = scenes.flatMap(({ namespace }) => world.workloads.history(namespace));
  const commands = versions.flatMap(({ object }) => object.metadata.annotations?.[COMMAND_ANNOTATION] ?? []);
  keep('commands.json', [...new Set(commands)]);

  const states = await serving.states();
  // A second worker comes and goes, so that the history has waits that were handed over.
  const peer = await world.startWorker(['--nats', nats.urls[0]!, '--worker-id', 'peer']);
  await expect.poll(() => historyIn(connection)).toContainEqual(expect.objectContaining({ handedOver: true }));
  await peer.stop();
  await expect.poll(() => logOf(serving.worker).findLast(({ members }) => members)?.members).toEqual(['serving']);
  keep('surface.json', {
    states,
    flags: await flagsOf(USHER_BIN),
    routes: await serving.routes(),
    fields: await serving.fields(Object.keys(states)),
    columns: await serving.columns(),
    waits: await serving.waits(),
    metrics: await serving.metrics(),
  });
  await serving.worker.stop();
  keepLines('objects.json', await backUp(world.cluster));
  keepLines('history.json', await historyIn(connection));
}, 600_000);
