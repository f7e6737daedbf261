export { concernsUsher, type Facts } from './facts.ts';
export type { Hold, WriteResult } from './holds.ts';
export { decide, type Decision } from './intents.ts';
export { LIFECYCLE_STATES, type LifecycleState } from './places.ts';
export type { Phase, Verdict } from './verdict.ts';
export type * from './view.ts';
export * from './worker.ts';
export * from './workload.ts';
export type * from './writes.ts';
