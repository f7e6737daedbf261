/** What the chart is made of. Each phase's file describes its states with these. */
import type { Facts } from '../rules/facts.ts';
import type { Verdict } from '../rules/verdict.ts';
import type { Write } from '../rules/writes.ts';
import type { Cause, LifecycleState } from './names.ts';

export type Condition = (facts: Facts) => boolean;
/** Gives the writes of one kind that are still to be made. */
export type Intent = (facts: Facts, state: LifecycleState) => Write[];

export interface Exit {
  readonly event: Cause;
  readonly when: Condition;
  readonly target: LifecycleState;
}

export interface State {
  readonly description: string;
  /** The first that holds is taken, and a parent's come before its children's. One that leads here ends the walk. */
  readonly exits: readonly Exit[];
  /** Made where no exit is taken. Every state also keeps usher's record current before them, and sweeps after them. */
  readonly writes?: readonly Intent[];
  /** Made after the sweep, so that there are never two orders to pay for. */
  readonly orders?: readonly Intent[];
  /** Which of a Workload's checks are the reason that it is here. */
  readonly isFor?: (verdict: Verdict) => boolean;
  /** For a phase. */
  readonly states?: Readonly<Record<string, State>>;
}

export function on(event: Cause, when: Condition, target: LifecycleState): Exit {
  return { event, when, target };
}

/** The inspector and `usher machine` show a condition's name. */
const named = (value: string, condition: Condition): Condition => Object.defineProperty(condition, 'name', { value });

export function and(a: Condition, b: Condition): Condition {
  return named(`${a.name} and ${b.name}`, (facts) => a(facts) && b(facts));
}

export function not(condition: Condition): Condition {
  return named(`not ${condition.name}`, (facts) => !condition(facts));
}
