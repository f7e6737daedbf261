/** Everything that the guards and the intents need, worked out once for each view. */
import { resetMessage } from './text.ts';
import { judge, type Phase, type Verdict } from './verdict.ts';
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

/** A reset clears this count, but Kueue's reset cannot when usher applied it. */
export function hasLeftoverRetryCount(check: CheckView): boolean {
  return (
    check.ownsRetryCount &&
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

function verdictsOn(view: View, now: number): Verdict[] {
  const verdicts = view.workload.checks.flatMap((check) => {
    const settings = view.catalog.checks.get(check.name);
    return settings
      ? judge(view, hasLeftoverRetryCount(check) ? { ...check, retryCount: 0 } : check, settings, now)
      : [];
  });
  // A slice has no spare capacity, which counts when 100,000 actors each hold one.
  return verdicts.slice();
}

export function factsOf(view: View, now: number): Facts {
  const { workload } = view;
  const admitted = isTrue(workload, 'Admitted');
  const reserved = isTrue(workload, 'QuotaReserved');
  const evicted = isTrue(workload, 'Evicted');
  // A Workload on its way out must not order machines, or race the garbage collector for them.
  const finished = isTrue(workload, 'Finished') || (workload.deleting && !admitted);
  const verdicts = reserved && workload.active && !evicted && !finished ? verdictsOn(view, now) : [];
  const ahead = [workload.requeueAt, ...verdicts.map((verdict) => verdict.deadline)].filter(
    (time): time is number => time !== undefined && time > now,
  );
  const deadline = ahead.length > 0 ? Math.min(...ahead) : undefined;
  const self = view.lifecycle === 'self';
  return { view, now, self, finished, active: workload.active, reserved, admitted, evicted, verdicts, deadline };
}

export function anyIn(facts: Facts, phase: Phase): boolean {
  return facts.verdicts.some((verdict) => verdict.phase === phase);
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
  if (view.requests.length > 0 || view.templates.length > 0) return true;
  if (workload.ownsRequeueAt || workload.ownsDeactivationTarget) return true;
  if (workload.checks.some((check) => hasLeftoverRetryCount(check) || hasLeftoverUpdates(check, view))) return true;
  // Kueue drops a check that is required only on some flavors, so only the eviction still names it.
  const eviction = workload.conditions.Evicted?.message ?? '';
  return (
    view.lifecycle === 'self' &&
    heldBackBy(view) === 'DeactivatedDueToAdmissionCheck' &&
    [...catalog.checks.keys()].some((name) => eviction.includes(`"${name}"`))
  );
}
