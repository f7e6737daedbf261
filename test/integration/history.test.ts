import { jetstreamManager } from '@nats-io/jetstream';
import { connect, type NatsConnection } from '@nats-io/transport-node';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { describeRecord } from '../../src/commands/explain/phrases.ts';
import type { Line } from '../../src/commands/report/report.ts';
import { PODS, WORKLOADS, type KubeObject } from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { MOST_WAITING, Publisher } from '../../src/telemetry/history/publisher.ts';
import type { WaitRecord } from '../../src/telemetry/history/records.ts';
import { HistoryStream, RECORDS_EACH, type Retention } from '../../src/telemetry/history/stream.ts';
import { Faults } from '../../src/util/faults.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import { kubectl, usher } from '../support/commands.ts';
import { NO_BACKOFF, type Scene } from '../support/scene.ts';
import { useWorld } from '../support/world.ts';

const world = useWorld({ lifecycle: false, scheduler: 'stand-in' });
const PREFIX = 'team.usher';
let nats: sandbox.Nats;
let connection: NatsConnection;
let stream: HistoryStream;

const flags = () => ['--nats', nats.urls[0]!, '--nats-prefix', PREFIX];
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

async function startWorker(id: string) {
  world.worker = await world.startWorker([...flags(), '--worker-id', id]);
  const { stop } = world.worker;
  onTestFinished(async () => void (await stop()));
}

beforeAll(async () => {
  nats = await sandbox.startNats();
  world.onStop(nats.stop);
  connection = await connect({ servers: nats.urls[0], maxReconnectAttempts: -1, reconnectTimeWait: 100 });
  world.onStop(() => connection.close());
  stream = new HistoryStream(connection, PREFIX);
});

test('keeps failures across a failover, even one that came while no worker ran, and a takeover adds nothing', async () => {
  await startWorker('first');
  const settled = await world.scene();
  const s = await world.scene({ config: NO_BACKOFF, plan: { steps: [{ config: 'reserved' }, { config: 'queued' }] } });
  await Promise.all([settled.run(), s.start()]);
  await s.answer('Failed', { reason: 'Stockout', message: 'sold out' });
  await s.checkSays(/Step 2/);
  await expect
    .poll(() => story(s))
    .toContain(`first: ${s.check}, attempt 1, step 1 (${s.check}-reserved) → NextStep (Stockout): sold out`);
  await expect.poll(() => story(settled)).toContain('first: ready.admitted');
  const before = await story(settled);

  await world.worker.kill();
  await s.answer('Failed', { reason: 'QuotaExceeded', message: 'over \u001b[31mquota' });
  await startWorker('second');
  await s.answer('Provisioned', {}, s.requestName(2));
  await expect.poll(() => story(s)).toContain('second: ready.admitted');
  expect(await story(settled)).toEqual(before);

  const [text, json] = await Promise.all([explain(s), explain(s, '-o', 'json')]);
  expect(text.stdout).toMatch(/second +prov-s\d+, attempt 1, step 2 \(\S+\) → Retry \(QuotaExceeded\): over quota\n/);
  expect(JSON.parse(json.stdout).history.filter(({ type }) => type === 'outcome')).toMatchObject([
    { v: 1, worker: 'first', attempt: 1, step: 1, className: 'reserved', result: 'NextStep' },
    { v: 1, worker: 'second', attempt: 1, step: 2, className: 'queued', result: 'Retry' },
    { v: 1, worker: 'second', attempt: 2, step: 1, request: s.requestName(2), result: 'Ready' },
  ]);
});

test('a move between domains is in the timeline, the waits and the metrics, and is no failure of its step', async () => {
  const own = ['--nats', nats.urls[0]!, '--nats-prefix', 'zones'];
  const identity = ['--controller-name', 'example.com/zones'];
  const hire = async () => {
    const worker = await world.startWorker([...own, ...identity]);
    onTestFinished(worker.kill);
    return worker;
  };
  const sameDomain = { key: 'zone', values: ['a', 'b', 'c'] };
  const plan = { steps: [{ name: 'spot', config: 'reserved', sameDomain, timeout: '3h' }, { config: 'queued' }] };
  const [first, s] = await Promise.all([hire(), world.scene({ controllerName: identity[1], plan })]);
  const leave = async (from: string, reason: string, to: string) => {
    await s.checkSays(new RegExp(`in zone=${from}`));
    await s.answer('Failed', { reason, message: 'sold out' });
    await s.checkSays(new RegExp(`in zone=${to}`));
  };
  const { metadata } = await s.start();
  await s.past(metadata.creationTimestamp, 2_000);
  await leave('a', 'Stockout', 'b');
  await first.stop();
  const second = await hire();
  await leave('b', 'Quota', 'c');
  await s.answer('Provisioned');
  await s.untilTrue('Admitted');

  const report = async () => JSON.parse((await usher(['report', ...own, '-o', 'json'])).stdout);
  await expect.poll(async () => (await report()).total).toMatchObject({ jobs: 1, gotMachines: 1 });
  const by: Record<string, Line[]> = (await report()).by;
  const counts = (lines: Line[] = []) =>
    lines.map(({ name, gotMachines, failed }) => `${name} ${gotMachines}/${failed}`).sort();
  const step = `${s.check}/spot`;
  expect(counts(by.step)).toEqual([`${step} 1/0`]);
  expect(counts(by.reason)).toEqual(['Provisioned 1/0']);
  expect(counts(by.domain)).toEqual([`${step} in zone=a 0/1`, `${step} in zone=b 0/1`, `${step} in zone=c 1/0`]);
  const arrival = Date.parse(
    (await s.request()).status!.conditions!.find(({ type }) => type === 'Provisioned')!.lastTransitionTime,
  );
  expect(by.step![0]!.medianWaitSeconds).toBe((arrival - Date.parse(metadata.creationTimestamp)) / 1000);

  const timeline = async () => (await explain(s, ...identity, '--nats-prefix', 'zones')).stdout;
  await expect.poll(timeline).toMatch(/History.*ready\.admitted/s);
  expect(await timeline()).toMatch(
    /waiting: in zone=a\n.*step 1 leaves zone=a for zone=b\n.*\(spot\) in zone=a → NextDomain zone=b \(Stockout\): sold out\n.*in zone=b → NextDomain zone=c \(Quota\).*in zone=c → Ready/s,
  );

  const metrics = await (await fetch(`${second.httpUrl}/metrics`)).text();
  const labels = `plan="${s.check}",step="spot"`;
  expect(metrics.match(/^usher_(domain_moves_total|outcomes_total|step_duration_seconds_count).*/gm)).toEqual([
    'usher_outcomes_total{result="Ready",reason="Provisioned",class="reserved",step="1"} 1',
    `usher_step_duration_seconds_count{${labels},result="Ready"} 1`,
    `usher_domain_moves_total{${labels},domain="zone=b",reason="Quota"} 1`,
  ]);
  const seconds = Number(/^usher_step_duration_seconds_sum.* (\S+)$/m.exec(metrics)![1]);
  expect(seconds).toBeGreaterThanOrEqual((arrival - Date.parse(metadata.creationTimestamp)) / 1000 - 1);
});

test('a worker that is stopped sends the records that it was gathering', async () => {
  await startWorker('second');
  const s = await world.scene();
  await s.start();
  await expect.poll(() => story(s)).toContain('second: provisioning.waiting');
  const { onLine, signal, exited } = world.worker;
  onLine((line) => line.includes('"to":"ready.admitted"') && signal('SIGTERM'));
  await s.answer('Provisioned');
  await exited;
  expect(await story(s)).toContainEqual(expect.stringContaining('→ Ready'));
});

test('losing the stream loses only history', async () => {
  await startWorker('second');
  const s = await world.scene();
  await s.start();
  await expect.poll(() => story(s)).toContain('second: provisioning.waiting');
  await nats.stopNode(0, { wipe: true });
  await s.answer('Provisioned');
  await s.untilTrue('Admitted');
  expect(await explain(s)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('ready.admitted'),
    stderr: expect.stringMatching(/^usher: the history is left out\. Cannot reach NATS/),
  });

  await nats.startNode(0);
  await expect.poll(() => story(s)).toContain('second: ready.admitted');
  expect(await story(s)).not.toContain('second: provisioning.waiting');
});

test('the report’s figures are those of a load whose times are known, through a failover and deletions', async () => {
  const own = ['--nats', nats.urls[0]!, '--nats-prefix', 'load'];
  const controllerName = 'example.com/load';
  const hire = () => world.startWorker([...own, '--controller-name', controllerName, '--history-retention', '30d']);
  const plan = {
    steps: [
      { name: 'spot', config: 'reserved' },
      { name: 'on-demand', config: 'queued' },
    ],
  };
  const config = { retryStrategy: { backoffLimitCount: 0 } };
  const [first, s] = await Promise.all([hire(), world.scene({ controllerName, plan, config, queues: false })]);
  const report = async (...args: string[]) => (await usher(['report', ...own, ...args])).stdout;
  const loadStream = new HistoryStream(connection, 'load');
  const recorded = async (enough: (wait: WaitRecord) => unknown) => {
    const names = new Set<string>();
    await loadStream.scan((record) => record.type === 'wait' && enough(record) && names.add(record.name));
    return names.size;
  };

  // Job N asks for 8 N GPUs, and got its quota N hours before `start`. The fifth is preempted as it waits.
  const start = Math.floor(Date.now() / 1000) * 1000;
  const ago = (hours: number) => new Date(start - hours * 3_600_000).toISOString();
  const backdating =
    (type: string, hours: number): sandbox.Move =>
    (status) => {
      status.conditions!.find((condition) => condition.type === type)!.lastTransitionTime = ago(hours);
    };
  const jobs = s.several(5);
  for (const [index, job] of jobs.entries()) {
    await job.submit({ podSets: [sandbox.build.podSet('main', index + 1, { [sandbox.build.GPU]: '8' })] });
    await job.play((status, workload) => {
      sandbox.reserving({ checks: [s.check], clusterQueue: 'h100' })(status, workload);
      backdating('QuotaReserved', index + 1)(status, workload);
    });
  }
  await expect.poll(() => recorded(({ orders }) => orders.length)).toBe(5);
  await first.kill();
  const second = await hire();
  onTestFinished(second.stop);

  // The machines of the first three come half an hour before `start`, for the third on its second step.
  for (const job of jobs.slice(2, 4)) {
    await job.answer('Failed', { reason: 'Stockout' });
    await job.atStep('queued');
  }
  for (const job of jobs.slice(0, 3)) {
    const { metadata } = await job.request();
    const conditions = [
      { type: 'Provisioned', status: 'True', reason: 'Provisioned', message: '', lastTransitionTime: ago(0.5) },
    ];
    await s.client.merge(REQUESTS, metadata, { status: { conditions } }, { subresource: 'status' });
  }
  await jobs[3]!.answer('Failed', { reason: 'QuotaExceeded' });
  await jobs[4]!.play((status, workload) => {
    sandbox.evicting()(status, workload);
    backdating('Evicted', 1)(status, workload);
  });
  const ends = await Promise.all(
    jobs.slice(0, 4).map((job, index) => job.untilTrue(index < 3 ? 'Admitted' : 'Evicted')),
  );
  await expect.poll(() => recorded(({ end }) => end)).toBe(5);
  // It has had no quota, so it is in no figure.
  await s.about('next').submit();
  await s.about('next').setCheck({ name: s.check, state: 'Pending' });
  const usual = await usher([
    'explain',
    'next',
    '-n',
    s.namespace,
    '--kubeconfig',
    world.cluster.kubeconfig,
    ...own,
    '--controller-name',
    controllerName,
  ]);
  expect(usual.stdout).toMatch(/^Usual wait: +1h30m from quota to machines, and 2h30m .* 3 recent jobs of any size/m);
  for (const job of [...jobs, s.about('next')]) await s.client.delete(WORKLOADS, job.ref);

  const late = ends.map(({ lastTransitionTime }) => (Date.parse(lastTransitionTime) - start) / 3_600_000);
  const secondsSinceStart = () => Math.ceil((Date.now() - start) / 1000);
  const sum = (amounts: number[]) => amounts.reduce((total, amount) => total + amount);
  const figures = {
    jobs: 5,
    gotMachines: 3,
    failed: 2,
    stillWaiting: 0,
    medianWaitSeconds: 5_400,
    p95WaitSeconds: 9_000,
    successRate: 0.6,
    medianFailedSeconds: expect.closeTo((4 + late[3]!) * 3_600, -1),
    // The preempted job waited until it was deleted.
    p95FailedSeconds: expect.toSatisfy((seconds) => seconds >= 5 * 3_600 && seconds <= 5 * 3_600 + secondsSinceStart()),
    quotaHeldHours: expect.closeTo(sum(late.map((hours, index) => 8 * (index + 1) * (index + 1 + hours))) + 40 * 4, 3),
    placedIdleHours: expect.closeTo(sum(late.slice(0, 3).map((hours, index) => 8 * (index + 1) * (0.5 + hours))), 3),
  };
  const json = async () => JSON.parse(await report('-o', 'json'));
  await expect.poll(async () => (await json()).total.stillWaiting).toBe(0);
  const { by, covered } = await json();
  expect(by.queue).toEqual([{ name: 'h100', ...figures }]);
  expect(covered).toMatchObject({ retentionSeconds: 30 * 86_400, gaps: [], unrecordedEnds: 0, withoutDetail: 0 });
  expect(Date.parse(covered.from)).toBeGreaterThan(start - 120_000);
  const counts = (lines: Line[]) => Object.fromEntries(lines.map((line) => [line.name, [line.jobs, line.gotMachines]]));
  // The reservations are dated hours before their orders.
  const unordered = { '(no order)': [5, 3] };
  expect(counts(by.step)).toEqual({ ...unordered, [`${s.check}/spot`]: [5, 2], [`${s.check}/on-demand`]: [2, 1] });
  expect(counts(by.reason)).toEqual({
    ...unordered,
    Provisioned: [3, 3],
    Stockout: [2, 1],
    QuotaExceeded: [1, 0],
    Preempted: [1, 0],
  });
  const [text, csv] = await Promise.all([report(), report('-o', 'csv')]);
  expect(text).toMatch(/^The history covers only .* of the 7d asked for.*\nh100 +5 +0 +1h30m +2h30m +60% /s);
  expect(csv).toContain('\nqueue,"h100",5,3,2,0,5400,9000,0.6,');
});

test('records how much of a gang was placed, also for a job that is deleted as it waits', async () => {
  const { build } = sandbox;
  await startWorker('first');
  await sandbox.createAll(world.client, ...build.placeholderSetup(), build.node('only', { name: 'spot' }));
  onTestFinished((await sandbox.startKubelet(world.client)).stop);
  const s = await world.scene({ plan: { steps: [{ name: 'spot', provider: 'Placeholders' }] } });
  await s.arrive({ podSets: [build.podSet('main', 4)] });
  await s.checkSays(/0 of 4 placed/);
  await expect.poll(() => kubectl(world.cluster, ['get', 'node', 'only'])).toMatch(/ Ready /);
  const [pod] = await world.client.list<KubeObject>(PODS, { namespace: 'usher-placeholders' });
  const binding = { metadata: pod!.metadata, kind: 'Binding', target: { name: 'only' } };
  await world.client.create(PODS, binding, { ref: pod!.metadata, subresource: 'binding' });
  await s.checkSays(/1 of 4 placed/);
  const metrics = await (await fetch(`${world.worker.httpUrl}/metrics`)).text();
  expect(metrics).toContain('usher_idle_accelerators{resource="nvidia.com/gpu",kind="placed"} 1\n');

  await s.client.delete(WORKLOADS, s.ref);
  const latest = async () => {
    let found: WaitRecord | undefined;
    await stream.scan((each) => each.type === 'wait' && each.namespace === s.namespace && (found = each));
    return found;
  };
  await expect.poll(latest).toMatchObject({ end: { result: 'Deleted' }, placed: [{ share: 0 }, { share: 0.25 }] });
});

test('changes the retention of an existing stream only when a flag gives one', async () => {
  const limits = async (retention?: Retention) => {
    await new HistoryStream(connection, 'kept', retention).ensure();
    const { config } = await (await jetstreamManager(connection)).streams.info('kept_history');
    return [config.max_age / 86_400e9, config.max_bytes / 2 ** 20];
  };
  expect(await limits()).toEqual([7, 256]);
  expect(await limits({ historyRetention: 90 * 86_400_000, historySize: 8 })).toEqual([90, 8]);
  expect(await limits()).toEqual([90, 8]);
});

test('keeps the latest records of each Workload, and skips what it cannot read', async () => {
  const uid = 'a.b.* >';
  await stream.ensure();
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
