/** The writes to usher's record on the Workload. */
import { obey } from './commands.ts';
import type { Facts } from './facts.ts';
import { entryOf, progressOf, withStepRecord } from './progress.ts';
import { workloadKey } from './status-intents.ts';
import { endsReservation } from './steering.ts';
import type { CheckView, Progress, Transfer } from './view.ts';
import type { EventNote, Outcome, StatusChange, Write } from './writes.ts';

/** From here on, only `failures` counts the check's attempts. */
function withTransfer(progress: Progress, { name }: CheckView, transfer: Transfer): Progress {
  const failed = { count: transfer.attempt - 1, evictions: transfer.evictions - 1 };
  return {
    ...progress,
    transfers: { ...progress.transfers, [name]: transfer },
    transferred: [...new Set([...(progress.transferred ?? []), name])],
    failures: failed.count > 0 ? { ...progress.failures, [name]: failed } : progress.failures,
  };
}

/** A job that runs or is deactivated has no wait to remember. */
function withoutWait(progress: Progress, { view: { workload }, active, evicted }: Facts): Progress | undefined {
  const all = Object.entries(progress.transfers ?? {});
  const due = all.filter(([, transfer]) => active && (evicted || endsReservation(transfer, workload)));
  if (progress.waitingSince === undefined && !progress.failures && due.length === all.length) return undefined;
  const transfers = due.length > 0 ? Object.fromEntries(due) : undefined;
  return { ...progress, waitingSince: undefined, failures: undefined, transfers };
}

/** A running job can take minutes to stop, so a transfer's pause starts when the quota is released. */
function withPauseStarted(progress: Progress, { view: { workload } }: Facts): Progress | undefined {
  const [check, transfer] = Object.entries(progress.transfers ?? {}).find(([, { until }]) => until === undefined) ?? [];
  if (check === undefined || !transfer) return undefined;
  const until = (workload.conditions.QuotaReserved?.since ?? 0) + transfer.pauseMs;
  return { ...progress, transfers: { ...progress.transfers, [check]: { ...transfer, until } } };
}

function nextProgress(facts: Facts): Progress | undefined {
  const { view, active, reserved, admitted, verdicts } = facts;
  const { workload, catalog } = view;
  const progress = progressOf(workload);
  for (const { check, transfer, run } of verdicts) {
    if (transfer && transfer !== entryOf(progress.transfers, check.name))
      return withTransfer(progress, check, transfer);
    if (run && run !== entryOf(progress.runs, check.name))
      return { ...progress, runs: { ...progress.runs, [check.name]: run } };
  }
  if (!active || admitted) return withoutWait(progress, facts);
  if (!reserved) return withPauseStarted(progress, facts);
  if (workload.maxWait && progress.waitingSince === undefined && verdicts.some(({ state }) => state !== 'Ready'))
    return { ...progress, waitingSince: workload.conditions.QuotaReserved?.since };
  for (const { check, state, record, transfer } of verdicts) {
    if (record) return withStepRecord(workload, check.name, record);
    const countsItself = catalog.checks.get(check.name)?.onFlavors || progress.transferred?.includes(check.name);
    if (state !== 'Retry' || transfer || !countsItself) continue;
    if (entryOf(progress.failures, check.name)?.evictions === workload.evictions) continue;
    const failures = { count: check.retryCount + 1, evictions: workload.evictions };
    return { ...progress, failures: { ...progress.failures, [check.name]: failures } };
  }
  return undefined;
}

function progressWrite(
  facts: Facts,
  change: StatusChange,
  events: EventNote[] = [],
  outcomes: Outcome[] = [],
): Write[] {
  const key = `${workloadKey(facts)}/progress`;
  return [{ kind: 'status', key, change, events, outcomes, confirm: outcomes.length > 0, urgent: true }];
}

export function recordProgress(facts: Facts, state: string): Write[] {
  const { command } = facts.view.workload;
  if (command) {
    const { progress, reactivates, event } = obey(command, facts, state);
    return progressWrite(facts, { progress, command: { reactivates } }, [event]);
  }
  const progress = facts.finished ? undefined : nextProgress(facts);
  if (!progress) return [];
  // To record the next domain, or a transfer, is to end the present order.
  const outcomes = facts.verdicts.flatMap(({ check: { name }, record, transfer, outcome }) => {
    const leavesDomain = record && outcome?.result === 'NextDomain' && entryOf(progress.steps, name) === record;
    const leavesFlavor = transfer && entryOf(progress.transfers, name) === transfer;
    return ((leavesDomain || leavesFlavor) && outcome) || [];
  });
  return progressWrite(facts, { progress }, [], outcomes);
}
