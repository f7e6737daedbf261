import { connect, type NatsConnection } from '@nats-io/transport-node';
import { beforeAll, expect, test } from 'vitest';
import { describeRecord } from '../../src/observability/explain/phrases.ts';
import { MOST_WAITING, Publisher } from '../../src/observability/history/publisher.ts';
import { Faults } from '../../src/faults.ts';
import { HistoryStream, RECORDS_EACH } from '../../src/observability/history/stream.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { usher } from '../support/commands.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false, scheduler: 'stand-in' });
const PREFIX = 'team.usher';
let nats: sandbox.Nats;
let connection: NatsConnection;
let stream: HistoryStream;

const flags = () => ['--nats', nats.urls[0]!, '--nats-prefix', PREFIX];
const startWorker = async (id: string) => (world.worker = await world.startWorker([...flags(), '--worker-id', id]));
const story = async (s: Scene) =>
  (await stream.read(s.workload.metadata.uid)).map((record) => `${record.worker}: ${describeRecord(record)}`);
const explain = (s: Scene, ...args: string[]) =>
  usher(['explain', 'train', '-n', s.namespace, '--kubeconfig', world.cluster.kubeconfig, ...flags(), ...args]);
const record = (uid: string, to: string) =>
  ({
    v: 1,
    type: 'transition',
    at: new Date().toISOString(),
    worker: 'w',
    namespace: 'n',
    name: 'n',
    uid,
    to,
  }) as const;

beforeAll(async () => {
  nats = await sandbox.startNats();
  world.onStop(nats.stop);
  connection = await connect({ servers: nats.urls[0], maxReconnectAttempts: -1, reconnectTimeWait: 100 });
  world.onStop(() => connection.close());
  stream = new HistoryStream(connection, PREFIX);
  await startWorker('first');
});

test('keeps failures across a failover, even one that came while no worker ran, and a takeover adds nothing', async () => {
  const settled = await world.scene();
  const s = await world.scene({ config: NO_BACKOFF, plan: { steps: [{ config: 'reserved' }, { config: 'queued' }] } });
  await Promise.all([settled.run(), s.start()]);
  await s.answer('Failed', { reason: 'Stockout', message: 'sold out' });
  await s.checkSays(/Step 2/);
  await expect.poll(() => story(s)).toContain(`first: ${s.check}, attempt 1, step 1 → NextStep (Stockout): sold out`);
  await expect.poll(() => story(settled)).toContain('first: ready.admitted');
  const before = await story(settled);

  await world.worker.kill();
  await s.answer('Failed', { reason: 'QuotaExceeded', message: 'over \u001b[31mquota' });
  await startWorker('second');
  await s.answer('Provisioned', {}, s.requestName(2));
  await expect.poll(() => story(s)).toContain('second: ready.admitted');
  expect(await story(settled)).toEqual(before);

  const [text, json] = await Promise.all([explain(s), explain(s, '-o', 'json')]);
  expect(text.stdout).toMatch(/second +prov-s\d+, attempt 1, step 2 → Retry \(QuotaExceeded\): over quota\n/);
  expect(JSON.parse(json.stdout).history.filter(({ type }) => type === 'outcome')).toMatchObject([
    { v: 1, worker: 'first', attempt: 1, step: 1, className: 'reserved', result: 'NextStep' },
    { v: 1, worker: 'second', attempt: 1, step: 2, className: 'queued', result: 'Retry' },
    { v: 1, worker: 'second', attempt: 2, step: 1, request: s.requestName(2), result: 'Ready' },
  ]);
});

test('a worker that is stopped sends the records that it was gathering', async () => {
  const s = await world.scene();
  await s.start();
  await expect.poll(() => story(s)).toContain('second: provisioning.waiting');
  const { onLine, signal, exited } = world.worker;
  onLine((line) => line.includes('"to":"ready.admitted"') && signal('SIGTERM'));
  await s.answer('Provisioned');
  await exited;
  await startWorker('second');
  expect(await story(s)).toContainEqual(expect.stringContaining('→ Ready'));
});

test('losing the stream loses only history', async () => {
  const s = await world.scene();
  await s.start();
  await expect.poll(() => story(s)).toContain('second: provisioning.waiting');
  await nats.stopNode(0, { wipe: true });
  await s.answer('Provisioned');
  await s.holds('Admitted');
  expect(await explain(s)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('ready.admitted'),
    stderr: expect.stringMatching(/^usher: the history is left out\. Cannot reach NATS/),
  });

  await nats.startNode(0);
  await expect.poll(() => story(s)).toContain('second: ready.admitted');
  expect(await story(s)).not.toContain('second: provisioning.waiting');
});

test('keeps the latest records of each Workload, and skips what it cannot read', async () => {
  const uid = 'a.b.* >';
  await Promise.all(
    Array.from({ length: RECORDS_EACH }, (_, index) => stream.append(record(uid, `${index}`), `id${index}`)),
  );
  await stream.append(record(uid, 'a repeat'), 'id5');
  await stream.append({ ...record(uid, 'later format'), v: 2 as 1 }, 'later');
  expect((await stream.read(uid)).map(describeRecord)).toEqual(
    Array.from({ length: RECORDS_EACH - 1 }, (_, index) => `${index + 1}`),
  );
  expect(await stream.read('*')).toEqual([]);
  expect(await new HistoryStream(connection, 'team_usher').read(uid)).toEqual([]);
});

test('drops records past a limit while NATS has not been reached', () => {
  const publisher = new Publisher(new Promise(() => undefined), new Faults());
  for (let index = 0; index < MOST_WAITING + 7; index++) publisher.add(record('uid', 'queued'));
  expect(publisher.dropped).toBe(7);
});
