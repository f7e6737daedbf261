export { concernsUsher, type Facts } from './rules/facts.ts';
export type { Hold, WriteResult } from './rules/holds.ts';
export { decide, type Decision } from './rules/intents.ts';
export { LIFECYCLE_STATES, type LifecycleState } from './rules/places.ts';
export type { Phase, Verdict } from './rules/verdict.ts';
export type * from './rules/view.ts';
export * from './worker.ts';
export * from './workload.ts';
export type * from './rules/writes.ts';
