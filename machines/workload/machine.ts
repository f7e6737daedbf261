/** The chart as an XState machine. It does no I/O: the host sends it views, and provides the `flush` actor. */
import { assign, enqueueActions, fromPromise, setup } from 'xstate';
import { withRepeats } from '../rules/brakes.ts';
import { stillDeferred, withResults } from '../rules/deferrals.ts';
import { factsOf } from '../rules/facts.ts';
import { NO_MEMORY } from '../rules/results.ts';
import type { View } from '../rules/view.ts';
import { CHART, intentsOf, type Chart } from './chart.ts';
import { dueWrites } from './context.ts';
import type { FlushInput, FlushOutput, WorkloadContext, WorkloadEvent, WorkloadInput } from './context.ts';
import type { Cause, LifecycleState } from './names.ts';
import type { Exit, State } from './state.ts';

/** Timers overflow after 24 days, and a backoff may be longer. */
const LONGEST_SLEEP_MS = 3_600_000;
const NONE: readonly never[] = [];
const WHEN_REPLANNED = [
  { guard: 'nothingWanted', target: 'idle' },
  { guard: 'writeDue', target: 'writing' },
] as const;

/** For callers of earlier releases: how to read the views that they give, and what they expect in a settled context. */
export interface Adapter {
  readonly view: (view: View) => View;
  readonly context?: (context: WorkloadContext) => Partial<WorkloadContext>;
}

type PhaseOf<Name> = Name extends `${infer Phase}.${string}` ? Phase : never;
type Within<Phase extends string, Name = LifecycleState> = Name extends `${Phase}.${infer Child}` ? Child : never;
/** The names as XState nests them, so that `snapshot.matches` is typed. */
type StateTree = Record<Exclude<LifecycleState, `${string}.${string}`>, { description: string }> & {
  [Phase in PhaseOf<LifecycleState>]: { states: Record<Within<Phase>, { description: string }> };
};

function plan(chart: Chart, context: WorkloadContext, state: LifecycleState): WorkloadContext {
  const { facts, causes, isResuming } = context;
  const writes = chart.writesIn(state, facts);
  const deferrals = stillDeferred(context.deferrals, writes, facts.view);
  const next = Math.min(
    facts.deadline ?? Infinity,
    ...deferrals.map(({ until }) => (until > facts.now ? until : Infinity)),
  );
  return {
    ...context,
    state,
    causes: isResuming ? NONE : causes,
    isResuming: false,
    writes: writes.length > 0 ? writes : NONE,
    deferrals,
    wakeAt: next === Infinity ? undefined : next,
  };
}

function configOf(state: State, path: readonly string[]): object {
  const transitionOf = ({ when, target }: Exit): object => ({
    guard: Object.assign(({ context }: { context: WorkloadContext }) => when(context.facts), { type: when.name }),
    target: `#workload.lifecycle.${target}`,
  });
  const exitsOn = (event: Cause): object[] => state.exits.filter((exit) => exit.event === event).map(transitionOf);
  const own = {
    description: state.description,
    on: Object.fromEntries(state.exits.map(({ event }) => [event, exitsOn(event)])),
  };
  const children = Object.entries(state.states ?? {}).map(([name, child]) => [name, configOf(child, [...path, name])]);
  if (children.length > 0) return { ...own, initial: children[0]?.[0], states: Object.fromEntries(children) };
  const meta = { writes: intentsOf(state).map(({ name }) => name) };
  return { ...own, meta, entry: { type: 'followView', params: path.join('.') } };
}

// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- XState infers it from the config.
export function machineOf(chart: Chart, adapter: Adapter = { view: (view) => view }) {
  const lifecycle = configOf(chart.root, []) as { states: StateTree };
  const resuming = {
    description: 'The actor has just started, and walks the chart from its beginning.',
    always: 'queued',
  };
  return setup({
    types: {} as { context: WorkloadContext; events: WorkloadEvent | { type: Cause }; input: WorkloadInput },
    actors: {
      flush: fromPromise<FlushOutput, FlushInput>(() =>
        Promise.reject(new Error('expected a flush actor from workloadMachine.provide(), but none was provided')),
      ),
    },
    guards: {
      writeDue: ({ context }) => dueWrites(context).length > 0,
      nothingWanted: ({ context }) => context.writes?.length === 0,
      writeFailed: ({ context }) =>
        context.writes !== undefined && context.deferrals.some(({ result }) => result === 'failed'),
      viewBehind: ({ context }) =>
        context.writes !== undefined && context.deferrals.every(({ result }) => result !== 'failed'),
    },
    actions: {
      readView: assign(({ context, event }) => {
        const view = event.type === 'observed' ? adapter.view(event.view) : context.facts.view;
        const wakeAt = event.type === 'wake' ? undefined : context.wakeAt;
        return { facts: factsOf(view, context.now(), context), writes: undefined, causes: NONE, wakeAt };
      }),
      noteResults: assign(({ context }, { results, view }: FlushOutput) => ({
        deferrals: withResults(context.deferrals, results, adapter.view(view), context.now()),
        repeats: withRepeats(context.repeats, results, context.now()),
      })),
      /** Raises the event of the first exit that holds or, where none does, plans the state's writes. */
      followView: enqueueActions(({ context, enqueue }, entered: LifecycleState | undefined) => {
        const { facts, causes, wakeAt: before } = context;
        const state = entered ?? context.state;
        const exit = chart.exitFrom(state, facts, causes.length);
        if (exit) {
          enqueue.assign({ state, causes: [...causes, exit.event] });
          return enqueue.raise({ type: exit.event });
        }
        const planned = plan(chart, context, state);
        enqueue.assign(() => adapter.context?.(planned) ?? planned);
        if (planned.wakeAt === before) return;
        enqueue.cancel('wake');
        if (planned.wakeAt === undefined) return;
        enqueue.raise({ type: 'wake' }, { id: 'wake', delay: Math.min(planned.wakeAt - facts.now, LONGEST_SLEEP_MS) });
      }),
    },
  }).createMachine({
    id: 'workload',
    type: 'parallel',
    context: ({ input: { view, now } }) => ({
      now,
      facts: factsOf(adapter.view(view), now()),
      state: 'queued',
      causes: NONE,
      isResuming: true,
      writes: undefined,
      wakeAt: undefined,
      ...NO_MEMORY,
    }),
    on: {
      observed: { actions: ['readView', 'followView'] },
      wake: { actions: ['readView', 'followView'] },
    },
    states: {
      lifecycle: { ...lifecycle, initial: 'resuming', states: { resuming, ...lifecycle.states } },
      flush: {
        initial: 'idle',
        states: {
          idle: { description: 'No write is wanted.', always: { guard: 'writeDue', target: 'writing' } },
          writing: {
            description: 'A write is queued, or is in flight. No move of the lifecycle cancels it.',
            invoke: {
              id: 'flush',
              src: 'flush',
              input: ({ self }) => ({ latest: () => self.getSnapshot().context as WorkloadContext }),
              onDone: {
                target: 'awaitingView',
                actions: [{ type: 'noteResults', params: ({ event }) => event.output }, 'readView', 'followView'],
              },
            },
          },
          awaitingView: {
            description: 'The write is made, and the watch has yet to show it.',
            always: [...WHEN_REPLANNED, { guard: 'writeFailed', target: 'coolingOff' }],
          },
          coolingOff: {
            description: 'The write failed. It is planned again after a pause, or when an input changes.',
            always: [...WHEN_REPLANNED, { guard: 'viewBehind', target: 'awaitingView' }],
          },
        },
      },
    },
  });
}

export const workloadMachine = machineOf(CHART);
