/** What a Workload's actor keeps, and how it takes in a view. None of it is ever stored. */
import type { Cause } from './rules/causes.ts';
import { stillDeferred, undeferred, type Deferral, type WriteResult } from './rules/deferrals.ts';
import { factsOf, type Facts } from './rules/facts.ts';
import { writesIn } from './rules/intents.ts';
import { stateOf, type LifecycleState } from './rules/states.ts';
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
  /** The events that the latest view has raised. */
  readonly causes?: readonly Cause[];
  /** Undefined from a new view until the lifecycle has settled on it. */
  readonly writes: readonly Write[] | undefined;
  /** The writes that are deferred. */
  readonly holds: readonly Deferral[];
  /** When the actor next looks at its view of its own accord. */
  readonly wakeAt: number | undefined;
  /** The deadline that the present state's delayed transition is set for. */
  readonly timerAt?: number;
}

export type WorkloadEvent = { type: 'observed'; view: View } | { type: 'wake' };

export interface FlushInput {
  /** A function, so that the flush plans when its turn to write has come, and never sends an old body. */
  readonly latest: () => WorkloadContext;
}

export interface FlushOutput {
  readonly view: View;
  readonly results: readonly WriteResult[];
}

const NONE: readonly never[] = [];

export function dueWrites({ writes = NONE, holds, facts }: WorkloadContext): Write[] {
  return undeferred(writes, holds, facts.now);
}

export function assess(view: View, now: number): Pick<WorkloadContext, 'facts' | 'place' | 'writes' | 'causes'> {
  const facts = factsOf(view, now);
  return { facts, place: stateOf(facts), writes: undefined, causes: NONE };
}

export function plan({
  facts,
  place,
  holds: before,
}: WorkloadContext): Pick<WorkloadContext, 'writes' | 'holds' | 'wakeAt'> {
  const writes = writesIn(place, facts);
  const holds = stillDeferred(before, writes, facts.view);
  const next = Math.min(
    facts.deadline ?? Infinity,
    ...holds.map(({ until }) => (until > facts.now ? until : Infinity)),
  );
  return { writes: writes.length > 0 ? writes : NONE, holds, wakeAt: next === Infinity ? undefined : next };
}
