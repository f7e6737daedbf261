/** The writes to a Workload: answers, eviction, reset, deactivation and requeueing. */
import { answered, changesState, released, reset, stateChanged, tidied } from './check-updates.ts';
import { checksIn, hasWaitedTooLong, heldBackBy, isBackoffOver, type Facts } from './facts.ts';
import { cut, listChecks, maxWaitMessage } from './text.ts';
import type { Verdict } from './verdict.ts';
import type { CheckUpdate, EventNote, StatusChange, Write } from './writes.ts';

/** One key for every write to the Workload: after any of them, this resourceVersion is spent. */
export function workloadKey({ view }: Facts): string {
  return `workload/${view.workload.resourceVersion}`;
}

function statusWrite(facts: Facts, wanted: StatusChange, events: EventNote[] = [], moved: Verdict[] = []): Write[] {
  const { ownsRequeueAt, requeueAt } = facts.view.workload;
  // Kueue cannot remove a requeueAt that usher applied, and queues nothing while it is there.
  const expired = requeueAt !== undefined && isBackoffOver(facts) && (ownsRequeueAt || requeueAt > facts.now);
  const requeue = wanted.requeue ?? (expired ? null : undefined);
  const checks = wanted.checks ?? [];
  const lifecycle = wanted.condition !== undefined || requeue !== undefined;
  if (checks.length === 0 && !lifecycle) return [];
  const change: StatusChange = { ...wanted, requeue };
  return [
    {
      kind: 'status',
      key: workloadKey(facts),
      change,
      events: [...moved.map((verdict) => stateChanged(verdict.check, verdict.state, verdict.message)), ...events],
      outcomes: moved.flatMap((verdict) => verdict.outcome ?? []),
      confirm: moved.some((verdict) => verdict.check.state === 'Ready' || verdict.failure?.kind === 'timeout'),
      urgent: lifecycle || checks.some((update) => update.since === undefined),
    },
  ];
}

/** The latest delay among the checks in Retry, where it is still ahead and lengthens the present one. */
function requeueFor(facts: Facts, due: readonly Verdict[]): StatusChange['requeue'] {
  if (!facts.active || !facts.self) return undefined;
  const at = Math.max(
    0,
    ...checksIn(facts, 'Retry').map((check) => check.since + 1000 * (check.requeueAfterSeconds ?? -Infinity)),
  );
  const afterSeconds = Math.max(0, ...due.map((verdict) => verdict.requeueAfterSeconds ?? 0));
  const later = at > Math.max(facts.now, facts.view.workload.requeueAt ?? 0);
  if (!later && afterSeconds === 0) return undefined;
  return { at: later ? at : undefined, afterSeconds: afterSeconds || undefined };
}

/** `due` are checks of ours that are due a Retry. They count as already there, which saves a write. */
function evict(facts: Facts, reason: string, cause: string, message: string, due: Verdict[] = []): Write[] {
  const checks = facts.view.workload.checks.flatMap((check): CheckUpdate | [] => {
    const verdict = due.find((candidate) => candidate.check.name === check.name);
    if (verdict) return { ...reset(verdict.check, 'Retry', facts), requeueAfterSeconds: verdict.requeueAfterSeconds };
    return check.state === 'Pending' ? (tidied(check, facts) ?? []) : reset(check, check.state, facts);
  });
  // The cause is someone else's reason. Cut short, it must still end as a reason may.
  const underlyingCause = cut(cause, 316).replace(/[,:]+$/, '');
  const full = underlyingCause ? `${reason}DueTo${underlyingCause}` : reason;
  const change: StatusChange = {
    checks,
    condition: { type: 'Evicted', reason: full, message: cut(message) },
    eviction: { reason, underlyingCause },
    requeue: requeueFor(facts, due),
  };
  return statusWrite(facts, change, [{ type: 'Normal', reason: `EvictedDueTo${full}`, message }], due);
}

export function expireBackoff(facts: Facts): Write[] {
  return statusWrite(facts, {});
}

export function answerChecks(facts: Facts): Write[] {
  const checks = facts.view.workload.checks.flatMap((check) => answered(check, facts) ?? []);
  return statusWrite(facts, { checks }, [], facts.verdicts.filter(changesState));
}

export function evictForRetry(facts: Facts): Write[] {
  if (!facts.self) return answerChecks(facts);
  const due = facts.verdicts.filter((verdict) => verdict.state === 'Retry' && changesState(verdict));
  const retrying = [...checksIn(facts, 'Retry'), ...due.map(({ check, message }) => ({ name: check.name, message }))];
  return evict(facts, 'AdmissionCheck', '', `Evicted due to ${listChecks('Retry', retrying)}`, due);
}

export function targetForDeactivation(facts: Facts): Write[] {
  const due = facts.verdicts.some((verdict) => verdict.state === 'Rejected' && changesState(verdict));
  if (due || !facts.self) return answerChecks(facts);
  const { maxWait } = facts.view.workload;
  const message =
    maxWait && hasWaitedTooLong(facts) ? maxWaitMessage(maxWait) : listChecks('Rejected', checksIn(facts, 'Rejected'));
  return statusWrite(
    facts,
    { condition: { type: 'DeactivationTarget', reason: 'AdmissionCheck', message: cut(message) } },
    [{ type: 'Warning', reason: 'AdmissionCheckRejected', message: `Deactivated due to ${message}` }],
  );
}

export function deactivate(facts: Facts): Write[] {
  return facts.self ? [{ kind: 'deactivate', key: workloadKey(facts) }] : expireBackoff(facts);
}

export function evictAsDeactivated(facts: Facts): Write[] {
  if (!facts.self) return expireBackoff(facts);
  const target = facts.view.workload.conditions.DeactivationTarget;
  return target?.status
    ? evict(facts, 'Deactivated', target.reason, `The workload is deactivated due to ${target.message}`)
    : evict(facts, 'Deactivated', '', 'The workload is deactivated');
}

export function resetChecks(facts: Facts): Write[] {
  const checks: CheckUpdate[] = [];
  const events: EventNote[] = [];
  for (const check of facts.view.workload.checks) {
    const update = released(check, facts);
    if (!update) continue;
    checks.push(update);
    if (!facts.evicted && update.state !== check.state) events.push(stateChanged(check, update.state, update.message));
  }
  return statusWrite(facts, { checks, requeue: facts.evicted ? requeueFor(facts, []) : undefined }, events);
}

/** A deactivated Workload forgets its failures, so that it comes back with a fresh retry budget. */
export function clearHistory(facts: Facts): Write[] {
  const { hasRequeueState, checks, conditions, ownsDeactivationTarget } = facts.view.workload;
  const remembered =
    hasRequeueState || conditions.DeactivationTarget !== undefined || checks.some((check) => check.retryCount > 0);
  // After a switch to `kueue`, the core still cannot remove a target that usher applied.
  const wanted = !facts.active && (facts.self ? remembered : ownsDeactivationTarget);
  return wanted ? [{ kind: 'clear', key: workloadKey(facts) }] : expireBackoff(facts);
}

function requeue(facts: Facts, reason: string, message: string): Write[] {
  return facts.self ? statusWrite(facts, { condition: { type: 'Requeued', reason, message } }) : expireBackoff(facts);
}

export function requeueAfterBackoff(facts: Facts): Write[] {
  const over = heldBackBy(facts.view) === 'AdmissionCheck' && isBackoffOver(facts);
  return over ? requeue(facts, 'BackoffFinished', 'The workload backoff was finished') : expireBackoff(facts);
}

export function requeueIfReactivated(facts: Facts): Write[] {
  return facts.active ? requeue(facts, 'Reactivated', 'The workload was reactivated') : clearHistory(facts);
}
