import { afterAll, describe, expect, test } from 'vitest';
import { auditedCalls, isWrite } from '../support/record.ts';
import { viewJumpsOf } from '../support/workers.ts';
import { useWorld } from '../support/world.ts';
import { stories } from './stories.ts';

const world = useWorld({ scheduler: 'stand-in' });

describe.concurrent('with the stand-ins', () => {
  afterAll(async () => expect(await viewJumpsOf(world.worker), 'passes through resuming').toBe(0));
  stories(world, 'self');
});

test('a restart on all that those stories left, and on a waiting Workload, writes nothing', async () => {
  const waiting = await world.scene();
  await waiting.start();
  await waiting.answer('Accepted', { message: 'ETA 1h' });
  await waiting.checkSays('ETA 1h');
  await waiting.settle();
  expect(await world.worker.stop()).toEqual({ code: 0, signal: null });

  const before = auditedCalls(world.cluster).length;
  world.worker = await world.startWorker();
  const witness = await world.scene();
  await witness.run();
  const elsewhere = auditedCalls(world.cluster)
    .slice(before)
    .filter(({ uri }) => !uri.includes(witness.namespace));
  expect(elsewhere.filter((call) => isWrite(call) || call.verb === 'get')).toEqual([]);
});
