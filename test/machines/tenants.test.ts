/** What one job can and cannot do to the others of its plan, on a simulated clock. */
import { describe, expect, test } from 'vitest';
import type { CheckSettings, Lesson, Step } from '../../machines/index.ts';
import { coolingSteps, tidied, withLesson } from '../../machines/rules/plans/cool-downs.ts';
import { Line, applicantsIn, idOf, type Applicant } from '../../machines/rules/plans/line.ts';
import { nextTurns, type StoredTurns } from '../../machines/rules/plans/turns.ts';
import { withStepRecord } from '../../machines/rules/progress.ts';
import { NO_CAPACITY, timestamp } from '../../machines/rules/text.ts';
import { poolOf } from '../../src/kueue/catalog.ts';
import type { ProvisioningPlan } from '../../src/kueue/objects.ts';
import type { StoredView } from '../../src/store/store.ts';
import { TurnIndex } from '../../src/store/turn-index.ts';
import { admitting, build } from '../../tools/sandbox/index.ts';
import { emptyStore, putWorkload } from '../support/store.ts';
import { Model, SETTINGS, config, coolDownOf } from './model.ts';
import { Rig } from './rig.ts';

const timeout = { text: '5m', milliseconds: 300_000 };
const GANG: Partial<Step> = { providers: ['Placeholders'], readyWhen: 'Placed' };

async function started(settings: CheckSettings, prepare?: (model: Model) => unknown) {
  const model = new Model('self', { prov: settings }, true);
  prepare?.(model);
  model.reserve();
  const rig = new Rig(model);
  await rig.settle();
  return { model, rig };
}

const applicantOf = (model: Model) => applicantsIn(model.view as StoredView, model.now, () => true)[0];

describe('under a cap', () => {
  const capped = (more: Partial<Step> = {}): CheckSettings => ({
    ...SETTINGS.capped,
    steps: [{ config: config('a'), timeout, ...more }],
    cappedSince: 0,
  });

  const extend = (model: Model, second: number) => second % 30 === 1 && model.command('extend');

  test.for<[string, Partial<Step>, number, (model: Model, second: number) => unknown]>([
    ['extends its step', {}, 610, extend],
    ['extends a step of placeholders', GANG, 610, extend],
    ['deletes its request every 12 s', {}, 610, (m, second) => second % 12 === 0 && m.remove(m.view.requests[0]?.uid)],
    ['is on a step with no timeout', { timeout: undefined }, 86_400, () => undefined],
  ])('a job that %s gives its turn to one that waits', async ([, step, limit, misbehave]) => {
    const settings = capped(step);
    const { model, rig } = await started(settings);
    // The cap must hold by itself, as when each order is made by another worker.
    rig.hearsOfOrders = false;
    const line = new Line();
    const other: Applicant = { ...applicantOf(model)!, workload: 'other/train', uid: 'other', priority: -1 };
    line.set(idOf(other), other);
    let status: StoredTurns = {};
    let second = 0;
    while (status.turns?.[0]?.uid !== 'other' && second < 2 * limit) {
      line.set('default/train prov', applicantOf(model));
      const proven = new Set(model.view.orders!.length === 0 ? ['default/train prov'] : []);
      ({ status } = nextTurns(status, line, { most: 1, checks: ['prov'], ...settings }, model.now, proven));
      const index = new TurnIndex(new Map([['gpus', { status } as ProvisioningPlan]]));
      model.view = { ...model.view, ...index.of(model.workload as never, model.view.catalog) };
      misbehave(model, second);
      await rig.settle();
      const stride = limit - second > 3_600 ? 3_000 : 1;
      rig.advance(stride * 1000);
      second += stride;
    }
    expect([second - limit, rig.state, model.view.orders]).toEqual([4, 'provisioning.inLine', []]);
  });

  test.for([
    ['before', 'provisioning.waiting', 1_000, true],
    ['after', 'provisioning.inLine', -1_000, false],
  ] as const)('an order with no turn, made %s the cap was set, leaves its job %s', async ([, state, ahead, open]) => {
    const { model, rig } = await started({ ...capped(), maxInFlight: undefined });
    model.configure('prov', { ...capped(), cappedSince: model.now + ahead });
    expect(applicantOf(model)).toMatchObject({ open, inLine: !open });
    await rig.settle();
    expect([rig.state, model.view.orders!.length]).toEqual([state, +open]);
  });

  test('a Ready gang that loses a placeholder needs no turn to be Ready again', async () => {
    const { model, rig } = await started(capped(GANG), (m) => m.giveTurn());
    const states = [];
    for (const isWhole of [true, false, true]) {
      model.place(isWhole);
      await rig.settle();
      model.giveTurn(false);
      states.push(rig.state);
    }
    expect(states).toEqual(['ready.provisioned', 'provisioning.waiting', 'ready.provisioned']);
  });
});

describe('a step cools down', () => {
  type Move = (model: Model, rig: Rig) => unknown;
  const cooling = (more: Partial<Step>): CheckSettings => ({
    plan: 'gpus',
    steps: [{ config: config('a'), timeout, coolDown: coolDownOf('a'), ...more }, { config: config('b') }],
    onFailure: [],
  });
  const record = (model: Model, fields: object) => {
    const written = { evictions: 0, assignment: 'first', attempt: 1, step: 1, ...fields };
    model.edit({ progress: withStepRecord(model.workload, 'prov', written) });
  };
  const evictedForPods =
    (podsLackedNodes: boolean): Move =>
    async (model, rig) => {
      model.answer('Provisioned');
      model.setCheck('theirs', 'Ready');
      await rig.settle();
      model.admit();
      model.view = { ...model.view, podsLackedNodes };
      model.evict('PodsReadyTimeout');
    };
  const waits =
    (answer: object): Move =>
    (model, rig) => (model.place(false, answer), rig.advance(300_000));
  const causes = [{ reason: NO_CAPACITY, message: '' }];

  test.for<[string, string[], Partial<Step>, Move]>([
    ['its request fails', ['StockOut'], {}, (m) => m.answer('Failed', 'StockOut')],
    ['its request times out', ['Timeout'], {}, (_, rig) => rig.advance(300_000)],
    ['its gang times out', ['Timeout'], GANG, waits({ causes })],
    ['its pods find no node', ['PodsReadyTimeout'], {}, evictedForPods(true)],
    ['its pods have nodes and never start', [], {}, evictedForPods(false)],
    ['its gang has waited for another', [], GANG, waits({ causes, waitsFor: 'default/ahead' })],
    ['its placeholders are refused', [], GANG, (m, rig) => (record(m, { refused: true }), waits({})(m, rig))],
    ['a tenant records a failure', [], {}, (m) => record(m, { ended: { reason: 'StockOut', message: '' } })],
    ['a tenant records a timeout', [], {}, (m) => record(m, { ended: { reason: 'Timeout', message: '' } })],
    ['a tenant backdates the step', [], {}, (m) => record(m, { since: m.now - 300_000 })],
    ['someone skips it', [], {}, (m) => m.command('skip')],
  ])('when %s, for the reasons %j', async ([, reasons, step, move]) => {
    const { model, rig } = await started(cooling(step));
    const [order] = model.view.orders!;
    await move(model, rig);
    await rig.settle();
    expect(model.view.orders!.map(({ uid }) => uid)).not.toContain(order!.uid);
    const { failures } = model.view.catalog.checks.get('prov')!.steps[0]!.coolDown!;
    expect(failures.map(({ reason }) => reason)).toEqual(reasons);
  });
});

describe('the cool-downs of a plan', () => {
  const NOW = 1_000_000_000_000;
  const spec = { steps: [{ name: 'spot', config: 'gpus', coolDown: '10m' }, { config: 'gpus' }] };
  const pool = poolOf(spec.steps[0]!);
  const steps = [{ config: config('a'), coolDown: coolDownOf(pool) }];
  const demand = [{ constraints: '', count: 2, requests: {} }];
  const lesson = (result: Lesson['result'], domain?: string): Lesson => {
    return { plan: 'gpus', step: 1, pool, domain, demand, result, reason: 'Timeout', milliseconds: 600_000 };
  };

  test('are kept, tried and ended for each domain', () => {
    let known = withLesson([], lesson('failed', 'zone=a'), 'one', NOW)!;
    known = withLesson(known, lesson('failed', 'zone=b'), 'one', NOW + 300_000)!;
    expect(coolingSteps(spec.steps, known, NOW + 300_000)).toMatch(/^spot.*zone=a.*zone=b/);
    const later = NOW + 600_000;
    expect(withLesson(known, lesson('trying', 'zone=b'), 'two', later)).toBeUndefined();
    known = withLesson(known, lesson('trying', 'zone=a'), 'two', later)!;
    known = withLesson(known, lesson('served', 'zone=a'), 'two', later)!;
    expect(known).toEqual([expect.objectContaining({ domain: 'zone=b', until: timestamp(NOW + 900_000) })]);
  });

  test.for([1_000, 10_000])('are at rest when a trial succeeds %i ms after its job has left the line', (lateMs) => {
    const tried = NOW + 600_000;
    const failed = withLesson([], lesson('failed'), 'one', NOW)!;
    const claimed = withLesson(failed, lesson('trying'), 'two', tried)!;
    const { coolDowns } = tidied([pool], steps, claimed, tried + lateMs, () => false);
    expect(coolDowns.map(({ triedBy }) => triedBy)).toEqual([lateMs < 5_000 ? 'two' : undefined]);
    const served = withLesson(coolDowns, lesson('served'), 'two', tried + lateMs)!;
    expect(tidied([pool], steps, served, tried + lateMs, () => false)).toEqual({ coolDowns: [], changesAt: Infinity });
  });

  test('have only the jobs that they bear on judged again, and a turn only its holder', () => {
    const store = emptyStore();
    const setStatus = (status: object) =>
      store.setCatalogObject('plans', 'gpus', { ...build.plan('gpus', spec), status } as never);
    setStatus({});
    store.setCatalogObject('checks', 'gpus', build.check('gpus', { plan: 'gpus' }) as never);
    putWorkload(store, 'team/waits', NOW);
    putWorkload(store, 'team/runs', NOW, admitting);
    const touched: unknown[] = [];
    store.on('workload', (key) => touched.push(key)).on('catalog', (all) => all && touched.push('all'));
    const touchedBy = (status: object) => (setStatus(status), touched.splice(0));

    const { count, needs } = store.workloads.get('team/waits')!.podSets[0]!;
    const failure = (pods: number) => ({
      ...{ step: 1, pool, until: timestamp(NOW), reason: 'Timeout' },
      demand: [{ constraints: needs?.constraints ?? '', count: pods, requests: {} }],
    });
    expect(touchedBy({ coolDowns: [failure(count + 1)] })).toEqual([]);
    expect(touchedBy({ coolDowns: [failure(count + 1), failure(count)] })).toEqual(['team/waits']);
    expect(store.view('team/waits')!.catalog.checks.get('gpus')!.steps[0]!.coolDown!.failures).toHaveLength(2);
    expect(touchedBy({})).toEqual(['team/waits']);
    const turn = { workload: 'team/other', uid: 'other', check: 'gpus', evictions: 0, since: timestamp(NOW) };
    expect(touchedBy({ turns: [turn], openOrders: 1 })).toEqual(['team/other']);
  });
});
