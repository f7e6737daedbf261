/** Short stories of one Workload. */
import type { CheckSettings } from '../../machines/index.ts';
import { Model, SETTINGS, config } from './model.ts';
import { Rig } from './rig.ts';

/** After each move the actor makes its writes, and sees each one's effect. */
type Move = (model: Model, rig: Rig) => unknown;

const reserve: Move = (m) => m.reserve();
const release: Move = (m) => m.release();
const admit: Move = (m) => m.admit();
const provision: Move = (m) => m.answer('Provisioned');
const fail: Move = (m) => m.answer('Failed');
const wait =
  (seconds: number): Move =>
  (_, rig) =>
    rig.advance(seconds * 1000);
const skip: Move = (m) => m.command('skip');
const extend: Move = (m) => m.command('extend');
const running = [reserve, provision, admit];
const place: Move = (m) => m.place(true);
const onTwoNodes: Move[] = [reserve, place, admit, (m) => m.runOn(['a', 'b'])];
const loseNode: Move = (m) => m.runOn(['a'], { lost: ['b'] });
const toSpot = [reserve, wait(300), release];

const lastStep = (backoffLimitCount: number): CheckSettings => {
  const retryStrategy = { backoffLimitCount, backoffBaseSeconds: 60, backoffMaxSeconds: 60 };
  return { plan: 'p', steps: [{ ...SETTINGS.plan.steps[0]!, config: config('a', { retryStrategy }) }], onFailure: [] };
};

export const STORIES: Record<string, [CheckSettings, ...Move[]]> = {
  'an admission': [SETTINGS.plain, ...running, (m) => m.set('Finished', true)],
  'a job that needs no machines': [SETTINGS.unneeded, reserve],
  'a retry': [SETTINGS.plain, reserve, fail, release, wait(60), ...running],
  'a backoff that someone lengthens': [
    SETTINGS.plain,
    (m) => m.edit({ requeueAt: m.now + 1_000 }),
    (m) => m.edit({ requeueAt: m.now + 2_000 }),
    wait(2),
  ],
  'a rejection, and a new start': [lastStep(0), reserve, fail, release, (m) => m.command('retry')],
  'a fallback after a failure, and after a skip': [SETTINGS.plan, reserve, fail, skip],
  'a fallback at a deadline that was extended': [SETTINGS.plan, reserve, extend, wait(300), wait(60)],
  'a last step that times out': [lastStep(1), reserve, wait(300), release, wait(60), reserve, wait(300)],
  'a last step that is skipped': [lastStep(1), reserve, skip, release, wait(60), reserve, skip],
  'a missing config': [SETTINGS.missing, reserve, (m) => m.configure('prov', SETTINGS.plain)],
  'a deleted request': [SETTINGS.plain, reserve, (m) => m.remove(m.view.requests[0]!.uid)],
  'a missing flavor, until the deadline': [
    SETTINGS.plan,
    (m) => m.edit({ podSets: [{ ...m.workload.podSets[0]!, flavors: ['gone'] }] }),
    reserve,
    wait(300),
  ],
  'a wait for a turn': [SETTINGS.capped, reserve, (m) => m.giveTurn()],
  'a wait for a turn that lasts too long': [SETTINGS.capped, reserve, (m) => m.limitWait(60_000), wait(60)],
  'a gang that loses a machine, and hands over': [
    SETTINGS.placed,
    reserve,
    (m) => m.place(true),
    (m) => m.place(false),
    (m) => m.place(true),
    admit,
    wait(10),
  ],
  'a gang whose pods are ready at once': [
    SETTINGS.placed,
    reserve,
    (m) => m.place(true),
    admit,
    (m) => m.set('PodsReady', true),
  ],
  'an order that fails under a running job': [SETTINGS.plain, ...running, fail],
  'revoked capacity': [SETTINGS.plain, ...running, (m) => m.answer('CapacityRevoked')],
  'a preemption': [SETTINGS.plain, ...running, (m) => m.evict(), release],
  'a reservation that goes without an eviction': [SETTINGS.plain, reserve, provision, release],
  'a deactivation during a backoff': [SETTINGS.plain, reserve, fail, release, (m) => m.edit({ active: false })],
  'another check asks for a retry before ours is Ready': [
    SETTINGS.plain,
    reserve,
    (m) => m.setCheck('theirs', 'Retry'),
  ],
  'another check asks for a retry after ours is Ready': [
    SETTINGS.plain,
    reserve,
    provision,
    (m) => m.setCheck('theirs', 'Retry'),
  ],
  'a move to the next flavor': [SETTINGS.flavors, ...toSpot, reserve, place, admit],
  'a next flavor that has no quota': [
    SETTINGS.flavors,
    (m) => (m.quota = ['reserved']),
    ...toSpot,
    reserve,
    wait(300),
    reserve,
  ],
  'a flavor that Kueue reserves from an old copy': [
    SETTINGS.flavors,
    ...toSpot,
    (m) => m.reserve('first', { stale: true }),
    release,
    wait(1),
    reserve,
  ],
  'a Ready that Kueue puts back during a move': [
    SETTINGS.flavors,
    reserve,
    wait(300),
    (m) => (m.release(), m.setCheck('prov', 'Ready')),
  ],
  'a lost node that is replaced in time': [
    SETTINGS.flavors,
    ...onTwoNodes,
    loseNode,
    (m) => m.runOn(['a', 'c'], { lost: ['b'] }),
  ],
  'a lost node that is not': [SETTINGS.flavors, ...onTwoNodes, loseNode, wait(60), release, reserve],
  'another check rejects it': [SETTINGS.plain, reserve, (m) => m.setCheck('theirs', 'Rejected')],
};

export async function tell(title: string, onView = (_model: Model) => {}) {
  const [settings, ...moves] = STORIES[title]!;
  const model = new Model('self', { prov: settings }, title.startsWith('another check'));
  const rig = new Rig(model);
  for (const move of moves) {
    move(model, rig);
    await rig.settle(onView);
  }
  return rig.story;
}
