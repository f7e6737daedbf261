/** The chart tells each story with its own edges, and none of them can be spared. */
import { describe, expect, test } from 'vitest';
import { createMachine, type AnyStateNode } from 'xstate';
import { LIFECYCLE_STATES, workloadMachine, type CheckSettings } from '../../machines/index.ts';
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

const lastStep = (backoffLimitCount: number): CheckSettings => {
  const retryStrategy = { backoffLimitCount, backoffBaseSeconds: 60, backoffMaxSeconds: 60 };
  return { plan: 'p', steps: [{ ...SETTINGS.plan.steps[0]!, config: config('a', { retryStrategy }) }], onFailure: [] };
};

const STORIES: Record<string, [CheckSettings, ...Move[]]> = {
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
  'another check rejects it': [SETTINGS.plain, reserve, (m) => m.setCheck('theirs', 'Rejected')],
};

async function tell(title: string, machine = workloadMachine) {
  const [settings, ...moves] = STORIES[title]!;
  const model = new Model('self', { prov: settings }, title.startsWith('another check'));
  const rig = new Rig(model, machine);
  for (const move of moves) {
    move(model, rig);
    await rig.settle();
  }
  return rig.story;
}

const tellAll = () => Promise.all(Object.keys(STORIES).map((title) => tell(title)));

test('each story moves the chart by its causes, and never through resuming', async () => {
  const stories = await tellAll();
  expect(stories.flat().filter((line) => line.includes('resuming'))).toEqual([]);
  const text = Object.keys(STORIES).map((title, index) => [title, ...stories[index]!].join('\n  '));
  await expect(`${text.join('\n\n')}\n`).toMatchFileSnapshot('chart-stories.txt');
});

test('a view that no edge leads to goes through resuming', async () => {
  const model = new Model('self', { prov: SETTINGS.plain });
  model.set('Finished', true);
  const rig = new Rig(model);
  model.set('Finished', false);
  model.reserve();
  rig.observe();
  expect([rig.story, rig.state, rig.snapshot.context.causes]).toEqual([
    ['viewJumped > resuming'],
    'provisioning.requesting',
    ['viewJumped'],
  ]);
});

describe('the lifecycle', () => {
  const nodesOf = (node: AnyStateNode): AnyStateNode[] => [node, ...Object.values(node.states).flatMap(nodesOf)];
  const nodes = nodesOf(workloadMachine.states.lifecycle!);

  test('has a description for each state, and names its writes', () => {
    const leaves = LIFECYCLE_STATES.map((state) => nodes.find(({ id }) => id === `workload.lifecycle.${state}`));
    expect(leaves.filter((node) => !node?.description || !node.meta.writes.includes('sweep'))).toEqual([]);
  });

  test('has no edge that can be taken out without changing a story', async () => {
    const copy = (value) =>
      Array.isArray(value)
        ? value.map(copy)
        : typeof value === 'object' && value
          ? Object.fromEntries(Object.entries(value).map(([key, child]) => [key, copy(child)]))
          : value;
    const edges = nodes.flatMap(({ path, config }) =>
      (['on', 'after'] as const).flatMap((kind) =>
        Object.entries(config[kind] ?? {}).flatMap(([event, targets]) =>
          [targets].flat().map((_, index) => ({ path, kind, event, index })),
        ),
      ),
    );
    const told = await tellAll();
    const spare: string[] = [];
    // The test above needs `viewJumped`.
    for (const { path, kind, event, index } of edges.filter((edge) => edge.event !== 'viewJumped')) {
      const config = copy(workloadMachine.config);
      const transitions = path.reduce((parent, key) => parent.states[key], config)[kind];
      transitions[event] = [transitions[event]].flat().toSpliced(index, 1);
      if (transitions[event].length === 0) Reflect.deleteProperty(transitions, event);
      const without = createMachine(config, workloadMachine.implementations);
      let isMissed = false;
      for (const [at, title] of Object.keys(STORIES).entries())
        if (told[at]!.join().includes(`${event} >`))
          isMissed ||= String(await tell(title, without)) !== String(told[at]);
      if (!isMissed) spare.push(`${path.join('.')}: ${event} ${index}`);
    }
    expect(edges.length).toBeGreaterThan(40);
    expect(spare).toEqual([]);
  });
});
