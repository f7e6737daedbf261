/** The writes to usher's record on the Workload. */
import { obey } from './commands.ts';
import type { Facts } from './facts.ts';
import { entryOf, progressOf, withStepRecord } from './progress.ts';
import { workloadKey } from './status-intents.ts';
import type { Progress } from './view.ts';
import type { EventNote, Outcome, StatusChange, Write } from './writes.ts';

function nextProgress({ view, active, admitted, verdicts }: Facts): Progress | undefined {
  const { workload, catalog } = view;
  const progress = progressOf(workload);
  if (!active || admitted) {
    const remembers = progress.waitingSince !== undefined || progress.failures;
    return remembers ? { ...progress, waitingSince: undefined, failures: undefined } : undefined;
  }
  if (workload.maxWait && progress.waitingSince === undefined && verdicts.some(({ state }) => state !== 'Ready'))
    return { ...progress, waitingSince: workload.conditions.QuotaReserved?.since };
  for (const { check, state, record } of verdicts) {
    if (record) return withStepRecord(workload, check.name, record);
    if (state !== 'Retry' || !catalog.checks.get(check.name)?.onFlavors) continue;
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
  // To record the next domain is to end the order in this one.
  const outcomes = facts.verdicts.flatMap(({ check, record, outcome }) =>
    record && outcome?.result === 'NextDomain' && entryOf(progress.steps, check.name) === record ? outcome : [],
  );
  return progressWrite(facts, { progress }, [], outcomes);
}
