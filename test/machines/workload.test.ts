import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { LIFECYCLE_STATES, decide, workloadMachine } from '../../machines/index.ts';
import { isTrue } from '../../machines/rules/view.ts';
import { CROSSING, SEEDED, histories, play } from './histories.ts';
import { Model, SETTINGS } from './model.ts';
import { Rig } from './rig.ts';

function forAnyHistory(check: (model: Model, rig: Rig) => unknown, afterEachStep = (_model: Model, _rig: Rig) => {}) {
  const property = fc.asyncProperty(histories, async (history) => {
    const rig = await play(history, afterEachStep);
    await check(rig.model, rig);
    expect(rig.snapshot.status).toBe('active');
  });
  return fc.assert(property, { ...SEEDED, examples: [[CROSSING]] });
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

  test('a refusal reaches the check and then the record, so that a fresh actor is blocked too', async () => {
    const model = new Model('self', { prov: SETTINGS.plan });
    model.reserve();
    const rig = new Rig(model);
    await rig.flush('failed', { refusal: { message: 'Error creating it' } });
    expect(rig.state).toBe('provisioning.blocked');
    await rig.settle();
    expect(rig.sent.slice(1)).toMatchObject([
      { change: { checks: [{ message: 'Error creating it' }] }, events: [{ reason: 'FailedCreate' }] },
      { change: { progress: { steps: { prov: { refused: true } } } }, events: [] },
    ]);
    expect(new Rig(model).state).toBe('provisioning.blocked');
    rig.advance(500);
    await rig.settle();
    expect([rig.state, model.workload.progress?.steps?.prov?.refused]).toEqual(['provisioning.waiting', undefined]);
  });

  test('Workloads that are refused together try again at different times', async () => {
    const pauses = ['a1', 'b2', 'c3', 'd4', 'e5'].map(async (uid) => {
      const model = new Model('self', { prov: SETTINGS.plain });
      model.edit({ uid });
      model.reserve();
      model.refuse();
      model.now += 60_000;
      const rig = new Rig(model);
      await rig.flush('failed', { refusal: { message: 'Error creating it' } });
      return Math.floor((rig.snapshot.context.wakeAt! - model.now) / 1000);
    });
    expect(new Set(await Promise.all(pauses)).size).toBeGreaterThan(3);
  });

  test('a job that a step can never order goes on at the next', async () => {
    const model = new Model('self', { prov: SETTINGS.plan });
    model.reserve();
    const rig = new Rig(model);
    await rig.flush('failed', { refusal: { message: 'no such class', rulesOut: 'step' } });
    await rig.settle();
    expect(model.view.requests.map(({ stamp }) => stamp)).toMatchObject([
      { step: 2, previous: { reason: 'CannotOrder', message: 'no such class' } },
    ]);
  });

  test('an order that keeps being deleted is made five times at once, and then after longer and longer pauses', async () => {
    const { model, rig } = await waiting();
    const loseOrder = () => (model.remove(model.view.requests[0]!.uid), rig.settle());
    for (let times = 1; times < 5; times++) await loseOrder();
    for (const seconds of [10, 20, 40]) {
      await loseOrder();
      rig.advance(seconds * 1000 - 1);
      await rig.settle();
      expect([rig.state, model.view.requests]).toEqual(['provisioning.blocked', []]);
      expect(model.workload.checks[0]!.message).toContain(`slows down and waits ${seconds}s`);
      rig.advance(1);
      await rig.settle();
      expect(rig.state).toBe('provisioning.waiting');
    }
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
