/** One check's share of a view, and how far its present attempt has come. */
import { entryOf, progressOf } from './progress.ts';
import { NO_MEMORY, type Memory } from './results.ts';
import { namesAt } from './steps.ts';
import { isTrue } from './view.ts';
import type { CheckSettings, CheckView, ObjectView, OrderView, Stamp, StepRecord, TemplateView } from './view.ts';
import type { View, WorkloadView } from './view.ts';

export interface Scope {
  readonly view: View;
  readonly check: CheckView;
  readonly settings: CheckSettings;
  readonly now: number;
  readonly memory: Memory;
  readonly admitted: boolean;
  /** Oldest first. */
  readonly orders: readonly OrderView[];
  readonly templates: readonly TemplateView[];
}

/** A step of the plan, and why the one before it ended. */
export type Position = Pick<Stamp, 'step' | 'previous'>;

export function scopeOf(view: View, check: CheckView, settings: CheckSettings, now: number, memory = NO_MEMORY): Scope {
  const isMine = (object: ObjectView): boolean => object.stamp.check === check.name;
  const orders = view.orders.filter(isMine).sort((a, b) => a.createdAt - b.createdAt || (a.name < b.name ? -1 : 1));
  const admitted = isTrue(view.workload, 'Admitted');
  return { view, check, settings, now, memory, admitted, orders, templates: view.templates.filter(isMine) };
}

/** A running job may be resized, so its objects last until the next eviction. */
export function isSinceLastEviction({ stamp }: Pick<ObjectView, 'stamp'>, workload: WorkloadView): boolean {
  return stamp.workloadUid === workload.uid && stamp.evictions === workload.evictions;
}

export function isOfReservation(object: ObjectView, workload: WorkloadView): boolean {
  return isSinceLastEviction(object, workload) && object.stamp.assignment === workload.assignment;
}

function isOfAttempt({ view: { workload }, check, settings }: Scope, mark: Stamp | StepRecord): boolean {
  return (
    mark.evictions === workload.evictions &&
    mark.assignment === workload.assignment &&
    mark.attempt === check.retryCount + 1 &&
    (settings.problem !== undefined || mark.step <= settings.steps.length)
  );
}

export function isCurrent(scope: Scope, { deleting, stamp }: ObjectView): boolean {
  return !deleting && stamp.workloadUid === scope.view.workload.uid && isOfAttempt(scope, stamp);
}

/** This attempt's record, if it has one and, where a `step` is given, if it is for that step. */
export function recordOf(scope: Scope, step?: number): StepRecord | undefined {
  const record = entryOf(progressOf(scope.view.workload).steps, scope.check.name);
  return record && isOfAttempt(scope, record) && record.step === (step ?? record.step) ? record : undefined;
}

/** The last step that `usher skip` has ended or passed over in this attempt. */
export function lastSkippedIn(scope: Scope): number | undefined {
  const { step, skipped, skipTo, lastSkipped } = recordOf(scope) ?? {};
  return skipped ? (skipTo === undefined ? step : skipTo - 1) : lastSkipped;
}

/** The record of a step as it stands, or a new one. */
export function recordFor(scope: Scope, { step, previous }: Position): StepRecord {
  const { evictions, assignment } = scope.view.workload;
  const attempt = scope.check.retryCount + 1;
  const fresh = { evictions, assignment, attempt, step, previous, lastSkipped: lastSkippedIn(scope) };
  return recordOf(scope, step) ?? { ...fresh, ...namesAt(scope.settings, step) };
}

/** The furthest step that this attempt has reached. */
export function furthest(scope: Scope): Position | undefined {
  let reached: Position | undefined = recordOf(scope);
  for (const object of [...scope.templates, ...scope.orders])
    if (isCurrent(scope, object) && object.stamp.step > (reached?.step ?? 0)) reached = object.stamp;
  return reached;
}

export function templatesAt(scope: Scope, step: number): TemplateView[] {
  return scope.templates.filter((template) => isCurrent(scope, template) && template.stamp.step === step);
}

/** `startedAt` is when the step's order was made, if there is one. */
export function deadlineOf(scope: Scope, step: number, startedAt = Infinity): number | undefined {
  const timeout = scope.settings.steps[step - 1]?.timeout;
  const record = recordOf(scope, step);
  const start = Math.min(startedAt, record?.since ?? Infinity);
  return timeout && start < Infinity ? start + timeout.milliseconds + (record?.extendedMs ?? 0) : undefined;
}

export function isSameStep(a: Stamp, b: Stamp): boolean {
  return (['workloadUid', 'evictions', 'assignment', 'attempt', 'step'] as const).every(
    (field) => a[field] === b[field],
  );
}
