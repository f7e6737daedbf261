/** Seeded random histories of one Workload: the other parties' moves, time, and writes that succeed or fail. */
import fc from 'fast-check';
import { Model, SETTINGS } from './model.ts';
import { Rig } from './rig.ts';

type Move = (model: Model, rig: Rig) => unknown;

/** An actor finds free nodes only when it looks, so it is made to look. */
function setRooms(model: Model, rig: Rig, ...zones: string[]) {
  model.rooms = zones.map((zone) => ({ labels: { zone }, fits: { main: 2 }, used: false }));
  rig.observe();
}

/** Random moves seldom get a job all the way to running. */
async function start(model: Model, rig: Rig) {
  for (const move of [
    () => model.reserve(),
    () => model.place(true),
    () => model.admit(),
    () => model.runOn(['a', 'b']),
  ]) {
    move();
    await rig.settle();
  }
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
    Object.entries(SETTINGS).map(([name, settings]) => [
      name,
      [1, (m: Model) => (name !== 'flavors' || m.view.catalog.queues) && m.configure('prov', settings)],
    ]),
  ),
  second: [2, (_, rig) => rig.advance(1_000)],
  minute: [2, (_, rig) => rig.advance(105_000)],
  minutes: [4, (_, rig) => rig.advance(310_000)],
  write: [10, (_, rig) => rig.flush()],
  failedWrite: [2, (_, rig) => rig.flush('failed')],
  run: [2, async (m, rig) => m.view.catalog.queues && (await start(m, rig))],
  loseNode: [2, (m) => m.runOn(['a'], { lost: ['b'] })],
  recover: [1, (m) => m.runOn(['a', 'c'], { lost: ['b'] })],
  reserveFromOldCopy: [1, (m) => m.reserve('first', { stale: true })],
  settle: [16, (_, rig) => rig.settle()],
};

export const histories = fc.record({
  lifecycle: fc.constantFrom('self', 'self', 'kueue'),
  settings: fc.constantFrom(
    'plain',
    'plan',
    'capped',
    'placed',
    'cooling',
    'zones',
    'zones',
    'slices',
    'flavors',
    'flavors',
  ),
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

export const SEEDED = { seed: 20_261_225, numRuns: 600 };

type History = typeof histories extends fc.Arbitrary<infer Value> ? Value : never;

/** Few random ones get as far as a change of flavor. */
export const CROSSING: History = {
  lifecycle: 'self',
  settings: 'flavors',
  second: false,
  theirs: false,
  steps: 'reserve settle minutes minutes write write write write release write write'
    .split(' ')
    .map((move) => ({ move, missed: false })),
};

export async function play(
  { lifecycle, settings, second, theirs, steps }: History,
  afterEachStep: (model: Model, rig: Rig) => unknown,
  machine?: ConstructorParameters<typeof Rig>[1],
) {
  const model = new Model(lifecycle, { prov: SETTINGS[settings], ...(second && { second: SETTINGS.edited }) }, theirs);
  const rig = new Rig(model, machine);
  // A brake is not stored, and the code before the chart decided kept it outside the actor.
  rig.hearsOfOrders = false;
  for (const { move, missed } of steps) {
    await MOVES[move]![1](model, rig);
    if (!missed) rig.observe();
    afterEachStep(model, rig);
  }
  return rig;
}
