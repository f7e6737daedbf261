/** Changes to `status.admissionChecks`. */
import { hasLeftoverRetryCount, hasLeftoverUpdates, type Facts } from './facts.ts';
import { RESERVATION_LOST, resetMessage } from './text.ts';
import type { Verdict } from './verdict.ts';
import type { CheckState, CheckView } from './view.ts';
import type { CheckUpdate, EventNote } from './writes.ts';

export function changesState(verdict: Verdict): boolean {
  return verdict.state !== verdict.check.state;
}

export function stateChanged(check: CheckView, state: CheckState, message: string): EventNote {
  const change = `Admission check ${check.name} updated state from ${check.state} to ${state}`;
  return {
    type: 'Normal',
    reason: 'AdmissionCheckUpdated',
    message: message ? `${change} with message: ${message}` : change,
  };
}

/** Removes what survived Kueue's reset because usher had applied it. */
export function tidied(check: CheckView, facts: Facts): CheckUpdate | undefined {
  const updates = hasLeftoverUpdates(check, facts.view);
  const count = hasLeftoverRetryCount(check, facts.view);
  if (!updates && !count) return undefined;
  const { name, state, message, since } = check;
  return { name, state, message, since, podSetUpdates: updates ? [] : undefined, retryCount: count ? 0 : undefined };
}

/** Brings a check in line with its verdict, if it has one. */
export function answered(check: CheckView, facts: Facts): CheckUpdate | undefined {
  const tidy = tidied(check, facts);
  const verdict = facts.verdicts.find((candidate) => candidate.check.name === check.name);
  if (!verdict) return tidy;
  const { state, message, requeueAfterSeconds } = verdict;
  if (!changesState(verdict)) {
    return message === check.message ? tidy : { ...tidy, name: check.name, state, message, since: check.since };
  }
  const podSetUpdates = verdict.podSetUpdates ?? (check.hasPodSetUpdates ? [] : undefined);
  return { name: check.name, state, message, podSetUpdates, requeueAfterSeconds, retryCount: tidy?.retryCount };
}

/** The reset that goes with an eviction, for a check that is `previously` in some state but Pending. */
export function reset(check: CheckView, previously: CheckState, facts: Facts): CheckUpdate {
  const retryCount = previously === 'Retry' ? check.retryCount + 1 : check.retryCount > 0 ? 0 : undefined;
  return {
    name: check.name,
    state: 'Pending',
    message: resetMessage(previously),
    podSetUpdates: check.hasPodSetUpdates ? [] : undefined,
    retryCount: facts.self ? retryCount : undefined,
  };
}

/** What a check needs while the Workload is evicted or has no quota. */
export function released(check: CheckView, facts: Facts): CheckUpdate | undefined {
  if (check.state === 'Pending') return tidied(check, facts);
  const ours = facts.view.catalog.checks.has(check.name);
  if (facts.evicted)
    return facts.self || (ours && check.state === 'Ready') ? reset(check, check.state, facts) : undefined;
  // With no eviction to reset it, a Ready would admit without machines and a Retry would never be scheduled.
  if (!ours || check.state === 'Rejected') return undefined;
  const podSetUpdates = check.hasPodSetUpdates ? [] : undefined;
  return { name: check.name, state: 'Pending', message: RESERVATION_LOST, podSetUpdates };
}
