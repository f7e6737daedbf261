/** A worker's parts that need no server: its chart, its roster, its slots and its host. */
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { getNextSnapshot } from 'xstate';
import { workerMachine } from '../../machines/index.ts';
import { Flusher } from '../../src/controller/flusher.ts';
import { Host } from '../../src/controller/host.ts';
import { WriteQueue } from '../../src/controller/write-queue.ts';
import { Assignment, shardOf } from '../../src/sharding/assignment.ts';
import { yieldsTo } from '../../src/sharding/heartbeat.ts';
import { Roster } from '../../src/sharding/roster.ts';
import { Store } from '../../src/store/store.ts';
import { build, reserving } from '../../tools/sandbox/index.ts';

test.for([
  ['syncing', 'peers.known', 'syncing'],
  ['syncing', 'watches.healthy', 'joining'],
  ['joining', 'peers.known', 'joined'],
  ['joining', 'heartbeat.lost', 'blind'],
  ['joining', 'watches.failed', 'syncing'],
  ['joined', 'heartbeat.lost', 'blind'],
  ['joined', 'watches.failed', 'stale'],
  ['blind', 'peers.known', 'joined'],
  ['blind', 'watches.failed', 'stale'],
  ['stale', 'peers.known', 'stale'],
  ['stale', 'watches.healthy', 'joined'],
  ['joined', 'stop', 'leaving'],
  ['leaving', 'peers.known', 'leaving'],
])('a %s worker that hears %s is %s', ([value, type, next]) => {
  expect(getNextSnapshot(workerMachine, workerMachine.resolveState({ value }), { type }).value).toBe(next);
});

describe('shards', () => {
  test('the hashes never change, since workers of two releases must agree', () => {
    const assignment = new Assignment('a', ['a', 'b', 'c'], 16);
    expect([shardOf('default/train', 256), assignment.owned]).toMatchInlineSnapshot(`
      [
        26,
        [
          0,
          3,
          6,
          7,
          8,
          9,
        ],
      ]
    `);
  });

  test('a peer is judged by our own last echo, not by the clock', () => {
    const roster = new Roster();
    roster.hear({ id: 'b', instance: '1', state: 'joined' }, 0);
    roster.hear({ id: 'c', instance: '2', state: 'joining' }, 0);
    roster.expireAsOf(1_400);
    expect(roster.memberIds).toEqual(['b']);
    roster.forgive(60_000);
    roster.expireAsOf(62_000);
    expect(roster.memberIds).toEqual(['b']);
    roster.hear({ id: 'b', instance: '1', state: 'stale' }, 62_400);
    roster.expireAsOf(62_600);
    expect([roster.memberIds, roster.beats.length]).toEqual([[], 1]);
  });

  test('of two workers in conflict exactly one yields, and never the one that joined first', () => {
    const beats = [
      { joinedAt: 5, startedAt: 4 },
      { joinedAt: 6, startedAt: 1 },
      { startedAt: 0 },
      { startedAt: 2 },
      { startedAt: 2 },
    ];
    const all = beats.map((beat, index) => ({ ...beat, instance: String(index) }));
    all.forEach((a, i) => all.forEach((b, j) => i !== j && expect(yieldsTo(a, b)).toBe(i > j)));
  });
});

describe('slots', () => {
  function queue(slots: WriteQueue, ...names: string[]) {
    const granted: string[] = [];
    const tickets = new Map(
      names.map((name) => [name, { namespace: name[0]!, urgent: name.endsWith('!'), grant: () => granted.push(name) }]),
    );
    for (const ticket of tickets.values()) slots.enqueue(ticket);
    return { granted, tickets };
  }

  test('urgent work goes first, and a flood takes turns with other namespaces', () => {
    const slots = new WriteQueue(1, 1);
    const { granted, tickets } = queue(slots, 'a1', 'a2', 'a3', 'a4', 'a5', 'a6', 'b1', 'a7!');
    slots.promote(tickets.get('a5')!);
    slots.withdraw(tickets.get('a6')!);
    for (const name of granted) slots.release(tickets.get(name)!);
    expect(granted).toEqual(['a1', 'a7!', 'a5', 'a2', 'b1', 'a3', 'a4']);
  });

  test('a namespace whose calls hang leaves slots for the rest', () => {
    expect(queue(new WriteQueue(3, 2), 'a1', 'a2', 'a3', 'b1').granted).toEqual(['a1', 'a2', 'b1']);
  });
});

describe('the host', () => {
  function hosting(perform) {
    const logs: string[] = [];
    const store = new Store({ controllerName: 'c', lifecycle: 'self' });
    const host = new Host(
      store,
      new Flusher({ perform }, () => undefined),
      pino({}, { write: (line) => logs.push(line) }),
    );
    store.setCatalogObject('configs', 'prov', build.config('prov'));
    store.setCatalogObject('checks', 'prov', build.check('prov', { controllerName: 'c' }));
    host.assign(new Assignment('a', ['a'], 1), false);
    let version = 0;
    const put = (name: string, status = {}) => {
      const workload = { ...build.workload(name), status: {} };
      Object.assign(workload.metadata, { uid: name, resourceVersion: String(++version) });
      reserving({ checks: ['prov'] })(workload.status, workload);
      Object.assign(workload.status, status);
      store.setWorkload(`default/${name}`, workload);
    };
    return { host, logs, put };
  }

  test('an actor that throws is logged once, stops no other, and recovers when its input is mended', async () => {
    let broken = true;
    const seen: string[] = [];
    const { host, logs, put } = hosting(async ({ workload }, [write]) => {
      seen.push(workload.name);
      if (workload.name === 'bad' && broken) throw new Error('boom');
      return [{ write, result: 'done' }];
    });
    for (const [round, name] of ['bad', 'good', 'bad'].entries()) {
      put(name);
      await expect.poll(() => [seen.length, host.actor('default/bad')]).toEqual([round + 1, undefined]);
    }
    expect([logs.length, host.size]).toEqual([1, 1]);
    expect(logs[0]).toMatch(/default\/bad.*boom/);
    broken = false;
    put('bad');
    await expect.poll(() => host.actor('default/bad')?.getSnapshot().value.flush).toBe('awaitingView');
    host.stop();
  });

  test('under a backlog, a Workload that becomes urgent while it waits is planned afresh and goes next', async () => {
    const calls: { name: string; kind: string; finish: () => void }[] = [];
    const { host, put } = hosting(
      ({ workload: { name } }, [write]) =>
        new Promise((resolve) =>
          calls.push({ name, kind: write.kind, finish: () => resolve([{ write, result: 'done' }]) }),
        ),
    );
    for (let n = 0; n < 40; n++) put(`w${n}`);
    await expect.poll(() => [host.size, calls.length]).toEqual([40, 12]);
    put('w39', {
      admissionChecks: [{ name: 'prov', state: 'Retry', message: '', lastTransitionTime: '2026-01-01T00:00:00Z' }],
    });
    await expect.poll(() => [...host.contexts()].filter(({ state }) => state === 'retry.requested')).toHaveLength(1);
    calls[0]!.finish();
    await expect.poll(() => calls[12]).toMatchObject({ name: 'w39', kind: 'status' });
    host.stop();
  });
});
