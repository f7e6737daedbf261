export { concernsUsher, decide, workloadMachine } from './compat.ts';
export type { Decision, Facts, FlushInput, FlushOutput, Hold, Phase, Stage, Verdict, View } from './compat.ts';
export type { RequestCondition, RequestView, WorkloadContext, WorkloadEvent, WorkloadInput } from './compat.ts';
export type { Deferral, WriteResult } from './rules/results.ts';
export type * from './rules/view.ts';
export type * from './rules/writes.ts';
export * from './worker.ts';
export { dueWrites } from './workload/context.ts';
export { LIFECYCLE_STATES, type Cause, type LifecycleState } from './workload/names.ts';
