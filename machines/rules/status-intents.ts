/** The writes to a Workload's status that several states share. */
import { answered, changesState, reset, stateChanged, tidied } from './check-updates.ts';
import { checksIn, isBackoffOver, type Facts } from './facts.ts';
import { cut } from './text.ts';
import type { Verdict } from './verdict.ts';
import type { CheckUpdate, EventNote, StatusChange, Write } from './writes.ts';

/** One key for every write to the Workload: after any of them, this resourceVersion is spent. */
export function workloadKey({ view }: Facts): string {
  return `workload/${view.workload.resourceVersion}`;
}

export function statusWrite(
  facts: Facts,
  wanted: StatusChange,
  events: EventNote[] = [],
  moved: Verdict[] = [],
): Write[] {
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
export function requeueFor(facts: Facts, due: readonly Verdict[]): StatusChange['requeue'] {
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
export function evict(facts: Facts, reason: string, cause: string, message: string, due: Verdict[] = []): Write[] {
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
  const warnings = facts.verdicts.flatMap(({ check, message, warning }) =>
    warning && message !== check.message ? warning : [],
  );
  return statusWrite(facts, { checks }, warnings, facts.verdicts.filter(changesState));
}

export function requeue(facts: Facts, reason: string, message: string): Write[] {
  return facts.self ? statusWrite(facts, { condition: { type: 'Requeued', reason, message } }) : expireBackoff(facts);
}
