/** What a Workload's actor keeps, and what it exchanges with its host. None of it is ever stored. */
import { undeferred } from '../rules/deferrals.ts';
import type { Facts } from '../rules/facts.ts';
import type { Memory, WriteResult } from '../rules/results.ts';
import type { View } from '../rules/view.ts';
import type { Write } from '../rules/writes.ts';
import type { Cause, LifecycleState } from './names.ts';

export interface WorkloadInput {
  readonly view: View;
  readonly now: () => number;
}

export interface WorkloadContext extends Memory {
  readonly now: () => number;
  readonly facts: Facts;
  readonly state: LifecycleState;
  /** The events that the latest view has raised. */
  readonly causes: readonly Cause[];
  /** It has yet to settle for the first time. The events on the way there are no news, and are forgotten. */
  readonly isResuming: boolean;
  /** Undefined from a new view until the lifecycle has settled on it. */
  readonly writes: readonly Write[] | undefined;
  /** When the actor next looks at its view of its own accord: at a deadline, or when a deferral ends. */
  readonly wakeAt: number | undefined;
}

export type WorkloadEvent = { type: 'observed'; view: View } | { type: 'wake' };

export interface FlushInput {
  /** A function, so that the flush plans only once it may write, and never sends an old body. */
  readonly latest: () => WorkloadContext;
}

export interface FlushOutput {
  readonly view: View;
  readonly results: readonly WriteResult[];
}

export function dueWrites(
  context: Pick<WorkloadContext, 'writes' | 'deferrals'> & { facts: { now: number } },
): Write[] {
  return undeferred(context.writes ?? [], context.deferrals, context.facts.now);
}
