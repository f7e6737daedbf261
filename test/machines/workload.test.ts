import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LIFECYCLE_STATES, decide, workloadMachine } from '../../machines/index.ts';
import { isTrue } from '../../machines/rules/view.ts';
import { Model, SETTINGS } from './model.ts';
import { Rig } from './rig.ts';

type Move = (model: Model, rig: Rig) => unknown;

/** An actor finds free nodes only when it looks, so it is made to look. */
function setRooms(model: Model, rig: Rig, ...zones: string[]) {
  model.rooms = zones.map((zone) => ({ labels: { zone }, fits: { main: 2 }, used: false }));
  rig.observe();
}

/** With each, how often it is drawn. */
const MOVES: Record<string, [number, Move]> = {
  reserve: [8, (m) => m.reserve()],
  reserveOther: [1, (m) => m.reserve('second')],
  admit: [5, (m) => m.admit()],
  release: [4, (m) => m.release()],
  preempt: [1, (m) => m.evict()],
  evictWithoutReset: [1, (m) => m.evict('PodsReadyTimeout', false)],
  requeue: [1, (m) => m.set('Requeued', true)],
  deactivate: [1, (m) => m.edit({ active: false })],
  reactivate: [3, (m) => m.edit({ active: true })],
  finish: [1, (m) => m.workload.checks[0]?.state === 'Ready' && m.set('Finished', true)],
  provision: [6, (m) => m.answer('Provisioned')],
  provisionSecond: [2, (m) => m.answer('Provisioned', undefined, 1, { Pool: 'not valid' })],
  fail: [4, (m) => m.answer('Failed')],
  failOnQuota: [1, (m) => m.answer('Failed', 'Quota')],
  failAsBusy: [1, (m) => m.answer('Failed', 'Busy')],
  expire: [1, (m) => m.answer('BookingExpired')],
  revoke: [1, (m) => m.answer('CapacityRevoked')],
  deleteRequest: [1, (m) => m.remove(m.view.requests[0]?.uid)],
  refuse: [2, (m) => m.refuse()],
  place: [4, (m) => m.place(true)],
  losePlaceholder: [1, (m) => m.place(false)],
  stall: [2, (m) => m.place(false, { stalled: true })],
  runShort: [4, (m) => m.runShort()],
  needRepair: [1, (m) => m.needRepair()],
  freeNodes: [2, (m, rig) => setRooms(m, rig, 'b', 'c')],
  takeNodes: [1, (m, rig) => setRooms(m, rig)],
  giveTurn: [3, (m) => m.giveTurn()],
  takeTurn: [1, (m) => m.giveTurn(false)],
  limitWait: [1, (m) => m.limitWait(500_000)],
  skip: [1, (m) => m.command('skip')],
  extend: [1, (m) => m.command('extend')],
  retry: [1, (m) => m.command('retry')],
  theirsReady: [3, (m) => m.setCheck('theirs', 'Ready')],
  theirsRetry: [1, (m) => m.setCheck('theirs', 'Retry', { requeueAfterSeconds: 90 })],
  theirsRejected: [1, (m) => m.setCheck('theirs', 'Rejected')],
  switchMode: [1, (m) => (m.view = { ...m.view, lifecycle: m.view.lifecycle === 'self' ? 'kueue' : 'self' })],
  ...Object.fromEntries(
    Object.entries(SETTINGS).map(([name, settings]) => [name, [1, (m: Model) => m.configure('prov', settings)]]),
  ),
  second: [2, (_, rig) => rig.advance(1_000)],
  minute: [2, (_, rig) => rig.advance(105_000)],
  minutes: [4, (_, rig) => rig.advance(310_000)],
  write: [10, (_, rig) => rig.flush()],
  failedWrite: [2, (_, rig) => rig.flush('failed')],
  settle: [16, (_, rig) => rig.settle()],
};

const histories = fc.record({
  lifecycle: fc.constantFrom('self', 'self', 'kueue'),
  settings: fc.constantFrom('plain', 'plan', 'capped', 'placed', 'cooling', 'zones', 'zones', 'slices'),
  second: fc.boolean(),
  theirs: fc.boolean(),
  steps: fc.array(
    fc.record({
      move: fc.oneof(...Object.entries(MOVES).map(([name, [weight]]) => ({ weight, arbitrary: fc.constant(name) }))),
      missed: fc.constantFrom(false, false, false, true),
    }),
    { maxLength: 60, size: 'max' },
  ),
});

function forAnyHistory(check: (model: Model, rig: Rig) => unknown, afterEachStep = (_model: Model, _rig: Rig) => {}) {
  const property = fc.asyncProperty(histories, async ({ lifecycle, settings, second, theirs, steps }) => {
    const model = new Model(
      lifecycle,
      { prov: SETTINGS[settings], ...(second && { second: SETTINGS.edited }) },
      theirs,
    );
    const rig = new Rig(model);
    for (const { move, missed } of steps) {
      await MOVES[move]![1](model, rig);
      if (!missed) rig.observe();
      afterEachStep(model, rig);
    }
    await check(model, rig);
    expect(rig.snapshot.status).toBe('active');
  });
  return fc.assert(property, { seed: 20_261_225, numRuns: 500 });
}

describe('after any history', () => {
  test('a fresh actor, given the last view, has the same state and wants the same writes, in every state', async () => {
    const reached = new Set();
    const essence = ({ snapshot: { value, context } }: Rig) => [
      value.lifecycle,
      context.writes,
      context.facts.deadline,
    ];
    const compare = (model: Model, running: Rig) => {
      // The running actor is sent nothing more, so its own timers must have kept it current.
      const { view } = running.snapshot.context.facts;
      const fresh = new Rig(model, workloadMachine, view);
      expect(essence(fresh)).toEqual(essence(running));
      const { state, writes } = decide(view, model.now);
      expect([state, writes]).toEqual([running.state, running.snapshot.context.writes]);
      reached.add(state);
    };
    // Once for each state that a history comes to, and at its end.
    let last: unknown;
    await forAnyHistory(compare, (model, rig) => {
      if (rig.state !== last) compare(model, rig);
      last = rig.state;
    });
    expect([...reached].sort()).toEqual([...LIFECYCLE_STATES].sort());
  });

  test('applying what an actor wants leaves it wanting nothing', () =>
    forAnyHistory(async (model) => {
      const fresh = new Rig(model);
      await fresh.settle();
      expect([fresh.snapshot.context.writes, fresh.snapshot.value.flush]).toEqual([[], 'idle']);
      if (isTrue(model.workload, 'Evicted')) expect([...model.view.orders!, ...model.view.templates]).toEqual([]);
    }));

  test('no step doubles a request, answers without quota, or is Ready without capacity or outside its domain', () =>
    forAnyHistory(
      () => undefined,
      ({ view, now, workload }) => {
        const checks = view.orders!.map(({ stamp, provider }) => `${stamp.check} ${provider}`);
        expect(new Set(checks).size).toBe(checks.length);
        const updates = decide(view, now).writes.flatMap((write) =>
          write.kind === 'status' ? (write.change.checks ?? []) : [],
        );
        for (const { name, state, podSetUpdates, since } of updates) {
          if (state === 'Pending' || since !== undefined) continue;
          expect([isTrue(workload, 'QuotaReserved'), isTrue(workload, 'Evicted')]).toEqual([true, false]);
          if (!podSetUpdates?.length) continue;
          const named = Object.values(podSetUpdates[0]!.annotations);
          const orders = view.orders!.filter((order) => order.stamp.check === name && named.includes(order.name));
          expect(orders.length).toBeGreaterThan(0);
          const zones = orders[0]!.terms.domains?.[0]?.values ?? [];
          expect(podSetUpdates[0]!.nodeSelector?.zone).toBe((zones.length === 1 && zones[0]) || undefined);
          for (const { stamp, arrivedAt } of isTrue(workload, 'Admitted') ? orders.slice(0, 1) : orders)
            expect([stamp.evictions, stamp.assignment, arrivedAt]).toEqual([
              workload.evictions,
              workload.assignment,
              expect.any(Number),
            ]);
        }
      },
    ));
});

describe('on a simulated clock', () => {
  async function waiting(settings = SETTINGS.plain) {
    const model = new Model('self', { prov: settings });
    model.reserve();
    const rig = new Rig(model);
    await rig.settle();
    return { model, rig };
  }

  test('a backoff of 40 days ends on time, with no event from outside', async () => {
    const days = 40 * 86_400;
    const retryStrategy = { backoffLimitCount: 1, backoffBaseSeconds: days, backoffMaxSeconds: days };
    const { model, rig } = await waiting({
      steps: [{ config: { ...SETTINGS.plain.steps[0]!.config, retryStrategy } }],
      onFailure: [],
    });
    model.answer('Failed');
    await rig.settle();
    model.release();
    await rig.settle();
    for (let hour = 1; hour < days / 3_600; hour++) rig.advance(3_600_000);
    rig.advance(3_599_999);
    expect(rig.snapshot.value).toEqual({ lifecycle: { retry: 'backoff' }, flush: 'idle' });
    rig.advance(1);
    expect(await rig.flush()).toMatchObject({ change: { requeue: null, condition: { reason: 'BackoffFinished' } } });
  });

  test("a step's deadline moves the chart to fallingBack", async () => {
    const { rig } = await waiting(SETTINGS.plan);
    rig.advance(299_999);
    expect(rig.state).toBe('provisioning.waiting');
    rig.advance(1);
    expect(rig.state).toBe('provisioning.fallingBack');
  });

  test('capacity that arrives during a fallback wins', async () => {
    const { model, rig } = await waiting(SETTINGS.plan);
    rig.advance(300_000);
    model.answer('Provisioned');
    await rig.settle();
    expect([rig.state, model.view.requests.map(({ stamp }) => stamp.step)]).toEqual(['ready.provisioned', [1]]);
  });

  test('an actor that takes over a running job wants nothing', async () => {
    const { model, rig } = await waiting();
    model.answer('Provisioned');
    await rig.settle();
    model.admit();
    expect(new Rig(model).snapshot.value).toEqual({ lifecycle: { ready: 'admitted' }, flush: 'idle' });
  });

  test('a failed write cools off, longer each time, and goes at once when an input changes', async () => {
    const model = new Model('self', { prov: SETTINGS.plain });
    model.reserve();
    const rig = new Rig(model);
    for (const wait of [250, 500, 1_000]) {
      await rig.flush('failed');
      rig.observe();
      rig.advance(wait - 1);
      expect(rig.snapshot.value.flush).toBe('coolingOff');
      rig.advance(1);
      expect(rig.snapshot.value.flush).toBe('writing');
    }
    await rig.flush('failed');
    model.configure('prov', SETTINGS.edited);
    rig.observe();
    expect(rig.snapshot.value.flush).toBe('writing');
  });

  test('what a late worker makes for an earlier step is swept, also once the job has no order left', async () => {
    const model = new Model('self', { prov: SETTINGS.plan });
    model.reserve();
    const rig = new Rig(model);
    await rig.settle();
    const late = model.view.templates;
    for (const answer of ['Failed', 'Provisioned']) {
      model.answer(answer);
      await rig.settle();
    }
    model.admit();
    model.remove(model.view.requests[0]!.uid);
    model.view = { ...model.view, templates: [...late, ...model.view.templates] };
    await rig.settle();
    expect(model.view.templates.map(({ stamp }) => stamp.step)).toEqual([2]);
  });

  test('a write is not repeated while its view is on the way, and a failed one holds no other', async () => {
    const model = new Model('self', { prov: SETTINGS.plain, second: SETTINGS.plain });
    model.reserve();
    const rig = new Rig(model);
    expect(await rig.flush('failed')).toMatchObject({ stamp: { check: 'prov' } });
    const before = model.view;
    expect(await rig.flush()).toMatchObject({ stamp: { check: 'second' } });
    expect(rig.snapshot.value.flush).toBe('coolingOff');
    rig.actor.send({
      type: 'observed',
      view: { ...before, catalog: { ...before.catalog, checks: new Map([['second', SETTINGS.plain]]) } },
    });
    rig.advance(4_999);
    expect(rig.snapshot.value.flush).toBe('awaitingView');
    rig.advance(1);
    expect(rig.snapshot.value.flush).toBe('writing');
  });

  test('a lifecycle move does not cancel a write in flight', async () => {
    const { model, rig } = await waiting();
    model.answer('Provisioned');
    rig.observe();
    const child = rig.snapshot.children.flush;
    model.evict();
    rig.observe();
    expect([rig.state, rig.snapshot.children.flush === child]).toEqual(['eviction.draining', true]);
  });
});
