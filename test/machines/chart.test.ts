/** The chart decides: it does what the code before it did, from any state, and none of its edges can be spared. */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SimulatedClock, createActor, fromPromise } from 'xstate';
import { LIFECYCLE_STATES, decide, workloadMachine, type OrderView, type View } from '../../machines/index.ts';
import { factsOf } from '../../machines/rules/facts.ts';
import { CHART, Chart, LIFECYCLE } from '../../machines/workload/chart.ts';
import { machineOf } from '../../machines/workload/machine.ts';
import type { Exit, State } from '../../machines/workload/state.ts';
import { machinesBefore } from './before.ts';
import { SEEDED, histories, play } from './histories.ts';
import { Model, SETTINGS } from './model.ts';
import { Rig } from './rig.ts';
import { STORIES, tell } from './stories.ts';

const before = await machinesBefore();

const statesIn = (state: State, path: string[] = []): [string, State][] => [
  [path.join('.'), state],
  ...Object.entries(state.states ?? {}).flatMap(([name, child]) => statesIn(child, [...path, name])),
];
const STATES = statesIn(LIFECYCLE);
const EDGES = STATES.flatMap(([name, state]) =>
  state.exits.map((exit) => ({ title: `${name || 'any state'}: ${exit.event} > ${exit.target}`, state, exit })),
);

function without(state: State, owner: State, exit: Exit): State {
  const children = Object.entries(state.states ?? {}).map(([name, child]) => [name, without(child, owner, exit)]);
  const exits = state.exits.filter((each) => state !== owner || each !== exit);
  return { ...state, exits, states: Object.fromEntries(children) };
}

/** A view at some moment, and where it belongs by the code before. That had no flavors, so there a fresh walk judges. */
interface Sample {
  view: View;
  now: number;
  state: string;
}

/** One for each way in which the chart's conditions were seen to hold together. */
const samples = new Map<string, Sample>();
function sample({ view, now, rooms }: Model) {
  const facts = factsOf(view as never, now);
  const key = EDGES.map(({ exit }) => +exit.when(facts)).join('');
  const judge = view.catalog.queues ? decide : before.decide;
  if (!samples.has(key))
    samples.set(key, { view: { ...view, rooms: () => rooms }, now, state: judge(view, now).state });
}

const told = await Promise.all(Object.keys(STORIES).map(async (title) => [title, ...(await tell(title, sample))]));

/** The code before took such an order for open, which was a fault. domains.test.ts has the right result. */
function hasLeftItsDomainWithNoPlan({ view, workload }: Model) {
  const left = JSON.stringify(workload.progress?.steps?.prov?.domain?.colocations.map(({ values }) => values));
  const isElsewhere = ({ terms }: OrderView) => JSON.stringify(terms.domains?.map(({ values }) => values)) !== left;
  return view.catalog.checks.get('prov')!.problem !== undefined && left !== undefined && view.orders!.some(isElsewhere);
}

/** What an actor does in one history: its states at each step, and each write that it tries. */
async function record(history: Parameters<typeof play>[0], machine: typeof workloadMachine) {
  const steps: unknown[] = [];
  // The code before knew of neither flavors nor lost nodes.
  const isNew = history.settings === 'flavors';
  let [isComparable, isFaulty] = [!isNew, false];
  const note = (model: Model, { state, snapshot: { context, value } }: Rig) => {
    steps.push([state, value.flush, context.wakeAt, context.facts.verdicts.map(({ stage, phase }) => [stage, phase])]);
    isFaulty ||= hasLeftItsDomainWithNoPlan(model);
    isComparable &&= !isFaulty && state !== 'ready.recovering' && model.workload.progress?.runs === undefined;
    if (machine === workloadMachine && (isNew || !isFaulty)) sample(model);
  };
  const { sent } = await play(history, note, machine);
  return { steps, sent, isComparable };
}

const runs: Record<'now' | 'then', Awaited<ReturnType<typeof record>>>[] = [];
for (const history of fc.sample(histories, SEEDED)) {
  const now = await record(history, workloadMachine);
  if (now.isComparable) runs.push({ now, then: await record(history, before.workloadMachine) });
}

/** Where an actor settles that starts on one view, and is then given another. */
function settled(machine: ReturnType<typeof machineOf>, first: Sample, second: Sample) {
  let { now } = first;
  const flush = fromPromise(() => new Promise<never>(() => undefined));
  const input = { view: first.view as never, now: () => now };
  const actor = createActor(machine.provide({ actors: { flush } }), { input, clock: new SimulatedClock() });
  actor.subscribe({ error: () => undefined });
  actor.start();
  ({ now } = second);
  actor.send({ type: 'observed', view: second.view as never });
  const { status, context } = actor.getSnapshot();
  return status === 'active' ? context.state : 'nowhere';
}

const SAMPLES = [...samples.values()];
const STARTS = LIFECYCLE_STATES.map((name) => SAMPLES.find(({ state }) => state === name)!);

test('on random histories, it has the same states and sends the same writes as the code before it', () => {
  // Stamps and records have since gained the names of steps, and the last that was skipped.
  const withoutNames = (run: object) =>
    JSON.stringify(run, function (key, value) {
      return key === 'earlier' || key === 'lastSkipped' || (key === 'name' && 'attempt' in this) ? undefined : value;
    });
  for (const { now, then } of runs) expect(JSON.parse(withoutNames(now))).toEqual(JSON.parse(withoutNames(then)));
  expect(runs.length).toBeGreaterThan(450);
  const kinds = new Set(runs.flatMap(({ now }) => now.sent.map(({ kind }) => kind)));
  expect([...kinds].sort()).toEqual(['clear', 'create', 'deactivate', 'delete', 'repair', 'status']);
});

test.for(LIFECYCLE_STATES)('from %s, any view leads to where it belongs', (name) => {
  const [machine, start] = [machineOf(CHART), STARTS[LIFECYCLE_STATES.indexOf(name)]!];
  expect(SAMPLES.map((sample) => settled(machine, start, sample))).toEqual(SAMPLES.map(({ state }) => state));
});

describe('an actor settles in a wrong state without the edge', () => {
  const facts = SAMPLES.map(({ view, now }) => factsOf(view as never, now));

  test.for(EDGES.map((edge) => [edge.title, edge] as const))('%s', ([, { state, exit }]) => {
    const chart = new Chart(without(LIFECYCLE, state, exit));
    const goesWrong = (from: Sample, index: number) => {
      try {
        return chart.walk(facts[index]!, from.state as never) !== SAMPLES[index]!.state;
      } catch {
        return true;
      }
    };
    const machine = machineOf(chart);
    const moves = STARTS.flatMap((from) =>
      SAMPLES.flatMap((to, index) => (goesWrong(from, index) ? { from, to } : [])),
    );
    const witness = moves.find(({ from, to }) => settled(machine, from, to) !== to.state);
    expect(witness, 'a move that needs it').toBeDefined();
    expect(settled(machineOf(CHART), witness!.from, witness!.to)).toBe(witness!.to.state);
  });
});

test('each story moves the chart by its causes, with no jump', async () => {
  expect(told.flat().filter((line) => line.includes('viewJumped'))).toEqual([]);
  const text = told.map((lines) => lines.join('\n  '));
  await expect(`${text.join('\n\n')}\n`).toMatchFileSnapshot('chart-stories.txt');
});

test('a move whose cause the view does not show is a jump, and a fresh actor has no causes', () => {
  const model = new Model('self', { prov: SETTINGS.plain });
  model.set('Finished', true);
  const rig = new Rig(model);
  expect([rig.state, rig.snapshot.context.causes]).toEqual(['finished', []]);
  model.set('Finished', false);
  model.reserve();
  rig.observe();
  expect([rig.state, rig.snapshot.context.causes]).toEqual([
    'provisioning.requesting',
    ['viewJumped', 'quotaReserved'],
  ]);
});

test('the machine has each state, with a description and its writes', () => {
  const leaves = STATES.flatMap(([name, { states }]) => (states ? [] : name));
  expect(leaves.sort()).toEqual([...LIFECYCLE_STATES].sort());
  const nodes = leaves.map((name) => workloadMachine.getStateNodeById(`#workload.lifecycle.${name}`));
  expect(nodes.filter((node) => !node.description || !node.meta.writes.includes('sweep'))).toEqual([]);
});
