/** The actions, guards and delays that the Workload's chart names. */
import { assign, enqueueActions, fromPromise, setup, type AnyStateMachine, type AnyStateNode } from 'xstate';
import { causeOf, type Cause } from './rules/causes.ts';
import { withResults } from './rules/deferrals.ts';
import type { LifecycleState } from './rules/states.ts';
import { assess, dueWrites, plan } from './workload-context.ts';
import type { FlushInput, FlushOutput, WorkloadContext, WorkloadEvent, WorkloadInput } from './workload-context.ts';

/** Timers overflow after 24 days, and a backoff may be longer. */
const LONGEST_SLEEP_MS = 3_600_000;
/** No view holds more events than this, so a longer walk has lost its way. */
const MOST_CAUSES = 8;

type Arguments = { context: WorkloadContext };

/** With no deadline XState takes the delayed transition at once, where `hasDeadline` stops it. That spares a timer. */
function untilDeadline({ context: { facts } }: Arguments): number {
  return (facts.deadline && Math.min(facts.deadline - facts.now, LONGEST_SLEEP_MS)) as number;
}

function nodeOf(machine: unknown, state: LifecycleState): AnyStateNode {
  return (machine as AnyStateMachine).getStateNodeById(`#workload.lifecycle.${state}`);
}

function hasEdge(node: AnyStateNode | undefined, cause: Cause): boolean {
  return node !== undefined && (node.transitions.has(cause) || hasEdge(node.parent, cause));
}

const belongsIn = ({ context }: Arguments, state: LifecycleState): boolean => context.place === state;

export const workloadSetup = setup({
  types: {} as {
    context: WorkloadContext;
    events: WorkloadEvent | { type: Cause | 'deadlineMoved' };
    input: WorkloadInput;
  },
  actors: {
    flush: fromPromise<FlushOutput, FlushInput>(() =>
      Promise.reject(new Error('expected a flush actor from workloadMachine.provide(), but none was provided')),
    ),
  },
  delays: { stepDeadline: untilDeadline, maxWait: untilDeadline, backoff: untilDeadline, handOver: untilDeadline },
  guards: {
    belongsIn,
    hasDeadline: ({ context }) => context.timerAt !== undefined,
    hasNextStep: (args) => belongsIn(args, 'provisioning.fallingBack'),
    hasAttemptsLeft: (args) => belongsIn(args, 'retry.requested'),
    mustBackOff: (args) => belongsIn(args, 'retry.backoff'),
    isInactive: (args) => belongsIn(args, 'deactivated'),
    isEvicted: ({ context }) => context.facts.evicted,
    writeDue: ({ context }) => dueWrites(context).length > 0,
    nothingWanted: ({ context }) => context.writes?.length === 0,
    writeFailed: ({ context }) =>
      context.writes !== undefined && context.holds.some(({ result }) => result === 'failed'),
    viewBehind: ({ context }) =>
      context.writes !== undefined && context.holds.every(({ result }) => result !== 'failed'),
  },
  actions: {
    readView: assign(({ context, event }) =>
      assess(event.type === 'observed' ? event.view : context.facts.view, context.now()),
    ),
    forgetWake: assign({ wakeAt: undefined }),
    noteResults: assign(({ context }, { results, view }: FlushOutput) => ({
      holds: withResults(context.holds, results, view, context.now()),
    })),
    enter: assign(({ context }, state: LifecycleState) => ({ state, timerAt: context.facts.deadline })),

    /** Raises the next event on the way to where the view belongs or, once there, plans that state's writes. */
    followView: enqueueActions(({ context, enqueue, self }) => {
      const { state, place, facts, causes = [] } = context;
      if (!state) return;
      const node = nodeOf(self.src, state);
      if (state !== place) {
        const found = causeOf(state, place, facts);
        const cause = causes.length < MOST_CAUSES && hasEdge(node, found) ? found : 'viewJumped';
        enqueue.assign({ causes: [...causes, cause] });
        return enqueue.raise({ type: cause });
      }
      const hasTimer = node.transitions.has('deadlineMoved');
      if (hasTimer && context.timerAt !== facts.deadline) return enqueue.raise({ type: 'deadlineMoved' });
      const planned = plan(context);
      enqueue.assign(planned);
      const { wakeAt } = planned;
      if (wakeAt === context.wakeAt && (wakeAt === undefined || causes.length === 0)) return;
      enqueue.cancel('wake');
      if (wakeAt === undefined || (hasTimer && wakeAt === facts.deadline)) return;
      enqueue.raise({ type: 'wake' }, { id: 'wake', delay: Math.min(wakeAt - facts.now, LONGEST_SLEEP_MS) });
    }),
  },
});
