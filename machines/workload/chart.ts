/** The lifecycle of one Workload. It alone decides which state a view means, and what is written there. */
import { factsOf, type Facts } from '../rules/facts.ts';
import { sweep } from '../rules/object-intents.ts';
import { recordProgress } from '../rules/progress-intents.ts';
import type { Memory } from '../rules/results.ts';
import type { Verdict } from '../rules/verdict.ts';
import type { View } from '../rules/view.ts';
import type { Write } from '../rules/writes.ts';
import { hasQuota, mustBackOff, needsSteering, staysDeactivated } from './conditions.ts';
import { DEACTIVATION, deactivated, eviction } from './eviction.ts';
import { CHECKS_OUTDATED } from './exits.ts';
import { LIFECYCLE_STATES, type LifecycleState } from './names.ts';
import { provisioning } from './provisioning.ts';
import { ready } from './ready.ts';
import { reset } from './reset.ts';
import { retry } from './retry.ts';
import { not, on, type Condition, type Exit, type Intent, type State } from './state.ts';
import { transfer } from './transfer.ts';

const hasFinished: Condition = ({ finished }) => finished;

export const LIFECYCLE: State = {
  description: 'What is going on with the Workload.',
  exits: [on('finished', hasFinished, 'finished'), ...DEACTIVATION],
  states: {
    queued: {
      description: 'It waits in its queue for quota.',
      exits: [
        on('quotaReserved', hasQuota, 'provisioning.requesting'),
        CHECKS_OUTDATED,
        on('deactivated', staysDeactivated, 'deactivated'),
        on('steeringOutdated', needsSteering, 'transfer.steering'),
        on('backoffStarted', mustBackOff, 'retry.backoff'),
      ],
    },
    provisioning,
    ready,
    transfer,
    retry,
    eviction,
    reset,
    deactivated,
    // It is not a final state, since objects that come late are still swept.
    finished: {
      description: 'The job has ended, and its orders go.',
      exits: [on('viewJumped', not(hasFinished), 'queued')],
    },
  },
};

export function intentsOf({ writes = [], orders = [] }: State): Intent[] {
  return [recordProgress, ...writes, sweep, ...orders];
}

/** A lifecycle, laid out so that it is quick to walk. */
export class Chart {
  readonly #states = new Map<string, Pick<State, 'exits' | 'isFor'> & { intents: readonly Intent[] }>();

  constructor(readonly root: State) {
    const add = (state: State, path: string[], inherited: readonly Exit[]): void => {
      const exits = [...inherited, ...state.exits];
      this.#states.set(path.join('.'), { exits, isFor: state.isFor, intents: intentsOf(state) });
      for (const [name, child] of Object.entries(state.states ?? {})) add(child, [...path, name], exits);
    };
    add(root, [], []);
  }

  /** Undefined where the Workload stays. `moves` counts those that these facts have led to so far. */
  exitFrom(state: LifecycleState, facts: Facts, moves: number): Exit | undefined {
    const exit = this.#states.get(state)?.exits.find(({ when }) => when(facts));
    if (!exit || exit.target === state) return undefined;
    if (moves < LIFECYCLE_STATES.length) return exit;
    throw new Error(`expected the chart to settle, but it goes in a circle through ${state}`);
  }

  /** Where an actor settles. A fresh one starts from `queued`. */
  walk(facts: Facts, from: LifecycleState = 'queued', moves = 0): LifecycleState {
    const exit = this.exitFrom(from, facts, moves);
    return exit ? this.walk(facts, exit.target, moves + 1) : from;
  }

  writesIn(state: LifecycleState, facts: Facts): Write[] {
    return this.#states.get(state)?.intents.flatMap((intent) => intent(facts, state)) ?? [];
  }

  /** Whether this check is a reason to be in that state. */
  isFor(state: LifecycleState, verdict: Verdict): boolean {
    return this.#states.get(state)?.isFor?.(verdict) === true;
  }
}

export const CHART = new Chart(LIFECYCLE);

export interface Decision {
  readonly state: LifecycleState;
  readonly facts: Facts;
  readonly writes: readonly Write[];
}

/** Where a fresh actor would settle, and what it would want, for callers that need no actor. */
export function decide(view: View, now: number, memory?: Memory): Decision {
  const facts = factsOf(view, now, memory);
  const state = CHART.walk(facts);
  return { state, facts, writes: CHART.writesIn(state, facts) };
}
