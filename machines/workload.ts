/** The chart of one Workload. It does no I/O: the host provides the `flush` actor. */
import { assign, enqueueActions, fromPromise, setup } from 'xstate';
import { factsOf, type Facts } from './rules/facts.ts';
import { stillHeld, unheld, withResults, type Hold, type WriteResult } from './rules/holds.ts';
import { writesIn } from './rules/intents.ts';
import { LIFECYCLE_STATES, PLACES, placeOf, type LifecycleState, type PlaceGuard } from './rules/places.ts';
import type { View } from './rules/view.ts';
import type { Write } from './rules/writes.ts';

export interface WorkloadInput {
  readonly view: View;
  readonly now: () => number;
}

export interface WorkloadContext {
  readonly now: () => number;
  readonly facts: Facts;
  /** Where the latest view belongs, and where the chart is. They differ only within a step. */
  readonly place: LifecycleState;
  readonly state: LifecycleState | undefined;
  /** Undefined from a new view until the lifecycle has settled on it. */
  readonly writes: readonly Write[] | undefined;
  readonly holds: readonly Hold[];
  readonly wakeAt: number | undefined;
}

export type WorkloadEvent = { type: 'observed'; view: View } | { type: 'wake' };

export interface FlushInput {
  /** A function, so that the flush plans after it has got a slot and never sends an old body. */
  readonly latest: () => WorkloadContext;
}

export interface FlushOutput {
  readonly view: View;
  readonly results: readonly WriteResult[];
}

export function dueWrites({ writes = [], holds, facts }: WorkloadContext): Write[] {
  return unheld(writes, holds, facts.now);
}

/** Timers overflow after 24 days, and a backoff may be longer. */
const LONGEST_SLEEP_MS = 3_600_000;

function assess(view: View, now: number): Pick<WorkloadContext, 'facts' | 'place' | 'writes'> {
  const facts = factsOf(view, now);
  return { facts, place: placeOf(facts), writes: undefined };
}

type Guard = (args: { context: WorkloadContext }) => boolean;

const placeGuards = Object.fromEntries(
  LIFECYCLE_STATES.map((state): [PlaceGuard, Guard] => [PLACES[state].guard, ({ context }) => context.place === state]),
) as Record<PlaceGuard, Guard>;

interface Edge {
  guard: PlaceGuard;
  target: string;
}

function edgesTo(targets: readonly LifecycleState[]): Edge[] {
  return targets.map((target) => ({ guard: PLACES[target].guard, target: `#workload.lifecycle.${target}` }));
}

/** A state, with the moves that are expected from it. Any other goes through `resuming`. */
function state(
  name: LifecycleState,
  ...next: LifecycleState[]
): { entry: { type: 'enter'; params: LifecycleState }; always: Edge[] } {
  return { entry: { type: 'enter', params: name }, always: edgesTo(next) };
}

export const workloadMachine = setup({
  types: {} as { context: WorkloadContext; events: WorkloadEvent; input: WorkloadInput },
  actors: {
    flush: fromPromise<FlushOutput, FlushInput>(() =>
      Promise.reject(new Error('expected a flush actor from workloadMachine.provide(), but none was provided')),
    ),
  },
  guards: {
    ...placeGuards,
    viewJumped: ({ context }) => context.state !== context.place,
    unplanned: ({ context }) => context.writes === undefined,
    writeDue: ({ context }) => dueWrites(context).length > 0,
    nothingWanted: ({ context }) => context.writes?.length === 0,
    writeFailed: ({ context }) =>
      context.writes !== undefined && context.holds.some((hold) => hold.result === 'failed'),
    viewBehind: ({ context }) =>
      context.writes !== undefined && context.holds.every((hold) => hold.result !== 'failed'),
  },
  actions: {
    enter: assign((_, name: LifecycleState) => ({ state: name })),
    plan: enqueueActions(({ context, enqueue }) => {
      const { facts } = context;
      const writes = context.state ? writesIn(context.state, facts) : [];
      const holds = stillHeld(context.holds, writes, facts.view);
      const next = Math.min(
        facts.deadline ?? Infinity,
        ...holds.map(({ until }) => (until > facts.now ? until : Infinity)),
      );
      const wakeAt = next === Infinity ? undefined : next;
      enqueue.assign({ writes, holds, wakeAt });
      if (wakeAt === context.wakeAt) return;
      enqueue.cancel('wake');
      if (wakeAt === undefined) return;
      enqueue.raise({ type: 'wake' }, { id: 'wake', delay: Math.min(wakeAt - facts.now, LONGEST_SLEEP_MS) });
    }),
  },
}).createMachine({
  id: 'workload',
  type: 'parallel',
  context: ({ input }) => ({
    ...assess(input.view, input.now()),
    now: input.now,
    state: undefined,
    holds: [],
    wakeAt: undefined,
  }),
  on: {
    observed: { actions: assign(({ context, event }) => assess(event.view, context.now())) },
    wake: { actions: assign(({ context }) => ({ ...assess(context.facts.view, context.now()), wakeAt: undefined })) },
  },
  states: {
    lifecycle: {
      initial: 'resuming',
      always: [
        { guard: 'viewJumped', target: '.resuming' },
        { guard: 'unplanned', actions: 'plan' },
      ],
      states: {
        resuming: { always: edgesTo(LIFECYCLE_STATES) },
        queued: state('queued', 'provisioning.requesting', 'ready.provisioned', 'eviction.evicting'),
        provisioning: {
          initial: 'requesting',
          states: {
            requesting: state('provisioning.requesting', 'provisioning.waiting', 'provisioning.blocked'),
            blocked: state('provisioning.blocked', 'provisioning.requesting', 'provisioning.waiting'),
            waiting: state(
              'provisioning.waiting',
              'ready.provisioned',
              'provisioning.fallingBack',
              'retry.requested',
              'eviction.rejecting',
            ),
            fallingBack: state('provisioning.fallingBack', 'provisioning.waiting', 'ready.provisioned'),
          },
        },
        ready: {
          initial: 'provisioned',
          states: {
            provisioned: state('ready.provisioned', 'ready.admitted', 'retry.requested'),
            admitted: state('ready.admitted', 'finished', 'reset', 'eviction.rejecting', 'eviction.evicting'),
          },
        },
        retry: {
          initial: 'requested',
          states: {
            requested: state('retry.requested', 'eviction.draining'),
            backoff: state('retry.backoff', 'queued'),
          },
        },
        eviction: {
          initial: 'rejecting',
          states: {
            rejecting: state('eviction.rejecting', 'eviction.deactivating'),
            deactivating: state('eviction.deactivating', 'eviction.evicting'),
            evicting: state('eviction.evicting', 'eviction.draining'),
            draining: state('eviction.draining', 'retry.backoff', 'queued', 'deactivated'),
          },
        },
        reset: state('reset', 'eviction.draining', 'queued'),
        deactivated: state('deactivated', 'queued'),
        // Not final: late objects are still swept.
        finished: state('finished'),
      },
    },
    flush: {
      initial: 'idle',
      states: {
        idle: { always: { guard: 'writeDue', target: 'writing' } },
        writing: {
          invoke: {
            id: 'flush',
            src: 'flush',
            input: ({ self }) => ({ latest: () => self.getSnapshot().context as WorkloadContext }),
            onDone: {
              target: 'awaitingView',
              actions: assign(({ context, event: { output } }) => ({
                ...assess(context.facts.view, context.now()),
                holds: withResults(context.holds, output.results, output.view, context.now()),
              })),
            },
          },
        },
        awaitingView: {
          always: [
            { guard: 'nothingWanted', target: 'idle' },
            { guard: 'writeDue', target: 'writing' },
            { guard: 'writeFailed', target: 'coolingOff' },
          ],
        },
        coolingOff: {
          always: [
            { guard: 'nothingWanted', target: 'idle' },
            { guard: 'writeDue', target: 'writing' },
            { guard: 'viewBehind', target: 'awaitingView' },
          ],
        },
      },
    },
  },
});
