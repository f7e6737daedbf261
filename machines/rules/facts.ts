/** Everything that the chart's conditions and writes read, worked out once for each view. */
import { assessCheck } from './assess.ts';
import { failuresOf, maxWaitEndOf, progressOf } from './progress.ts';
import { NO_MEMORY, type Memory } from './results.ts';
import { scopeOf } from './scope.ts';
import { awaitsSteering, transfersOf, unsteerDeadlineOf } from './steering.ts';
import { resetMessage } from './text.ts';
import type { Verdict } from './verdict.ts';
import { isTrue, type CheckState, type CheckView, type View } from './view.ts';

export interface Facts {
  readonly view: View;
  readonly now: number;
  /** Whether usher, and not only Kueue's core, evicts and requeues. */
  readonly self: boolean;
  readonly finished: boolean;
  readonly active: boolean;
  readonly reserved: boolean;
  readonly admitted: boolean;
  readonly evicted: boolean;
  /** One for each check of ours, while the Workload may use its quota. */
  readonly verdicts: readonly Verdict[];
  /** The next moment at which the same view means something else. */
  readonly deadline?: number;
}

/** A reset clears this count, but Kueue's reset cannot when usher applied it. Only its message tells of that reset. */
export function hasLeftoverRetryCount(check: CheckView, view: View): boolean {
  // Kueue's scheduler can put back a count that usher has cleared, and it then owns the field.
  const isOursToClear = check.ownsRetryCount || (view.lifecycle === 'self' && view.catalog.checks.has(check.name));
  return (
    isOursToClear &&
    check.retryCount > 0 &&
    (check.message === resetMessage('Ready') || check.message === resetMessage('Rejected'))
  );
}

export function hasLeftoverUpdates(check: CheckView, view: View): boolean {
  return (
    check.state === 'Pending' &&
    check.hasPodSetUpdates &&
    (check.ownsPodSetUpdates || view.catalog.checks.has(check.name))
  );
}

/** The check with the count of retries that really holds, which Kueue may have kept too long, dropped, or raised for a transfer. */
export function withTrueCount(check: CheckView, view: View): CheckView {
  const isMisleading =
    hasLeftoverRetryCount(check, view) || progressOf(view.workload).transferred?.includes(check.name);
  const retryCount = Math.max(isMisleading ? 0 : check.retryCount, failuresOf(view.workload, check.name));
  return retryCount === check.retryCount ? check : { ...check, retryCount };
}

function verdictsOn(view: View, now: number, memory: Memory): Verdict[] {
  const verdicts = view.workload.checks.flatMap((check) => {
    const settings = view.catalog.checks.get(check.name);
    return settings ? assessCheck(scopeOf(view, withTrueCount(check, view), settings, now, memory)) : [];
  });
  // A slice has no spare capacity, which counts when 100,000 actors each hold one.
  return verdicts.slice();
}

export function factsOf(view: View, now: number, memory = NO_MEMORY): Facts {
  const { workload } = view;
  const admitted = isTrue(workload, 'Admitted');
  const reserved = isTrue(workload, 'QuotaReserved');
  const evicted = isTrue(workload, 'Evicted');
  // A Workload on its way out must not order machines, or race the garbage collector for them.
  const finished = isTrue(workload, 'Finished') || (workload.deleting && !admitted);
  const verdicts = reserved && workload.active && !evicted && !finished ? verdictsOn(view, now, memory) : [];
  const ahead = [
    workload.requeueAt,
    workload.command?.expiresAt,
    reserved || !workload.active ? undefined : maxWaitEndOf(workload),
    unsteerDeadlineOf(workload),
    ...transfersOf(workload).map(({ until }) => until),
    ...verdicts.flatMap(({ deadline, lapsesAt }) => [deadline, lapsesAt]),
  ].filter((time): time is number => time !== undefined && time > now && time < Infinity);
  const deadline = ahead.length > 0 ? Math.min(...ahead) : undefined;
  const self = view.lifecycle === 'self';
  return { view, now, self, finished, active: workload.active, reserved, admitted, evicted, verdicts, deadline };
}

/** `usher-max-wait` has run out between two attempts, when no check may be Rejected. */
export function hasWaitedTooLong({ view, now, self, reserved, active }: Facts): boolean {
  return self && active && !reserved && (maxWaitEndOf(view.workload) ?? Infinity) <= now;
}

export function isBackoffOver({ view: { workload }, now }: Facts): boolean {
  if (awaitsSteering(workload, now)) return false;
  return (workload.requeueAt ?? 0) <= now || progressOf(workload).backoffEnded === workload.evictions;
}

export function checksIn(facts: Facts, state: CheckState): CheckView[] {
  return facts.view.workload.checks.filter((check) => check.state === state);
}

/** The reason of `Requeued=False`, which keeps a Workload out of its queue. */
export function heldBackBy(view: View): string | undefined {
  const requeued = view.workload.conditions.Requeued;
  return requeued && !requeued.status ? requeued.reason : undefined;
}

/** Whether this Workload is usher's business at all. */
export function concernsUsher(view: View): boolean {
  const { workload, catalog } = view;
  if (workload.checks.some((check) => catalog.checks.has(check.name))) return true;
  if (view.orders.length > 0 || view.templates.length > 0) return true;
  const { waitingSince, failures, transfers } = progressOf(workload);
  if (waitingSince !== undefined || failures || transfers || workload.steering) return true;
  if (workload.ownsRequeueAt || workload.ownsDeactivationTarget) return true;
  if (workload.checks.some((check) => hasLeftoverRetryCount(check, view) || hasLeftoverUpdates(check, view)))
    return true;
  // Kueue drops a check that is required only on some flavors, so only the eviction still names it.
  const eviction = workload.conditions.Evicted?.message ?? '';
  return (
    view.lifecycle === 'self' &&
    heldBackBy(view) === 'DeactivatedDueToAdmissionCheck' &&
    [...catalog.checks.keys()].some((name) => eviction.includes(`"${name}"`))
  );
}
