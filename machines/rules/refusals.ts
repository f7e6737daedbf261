/** What follows when an order cannot be created: the check gets the cause, and the Workload a record for later actors. */
import { brakeOn } from './brakes.ts';
import { entryOf, progressOf } from './progress.ts';
import { isSameStep, recordFor, type Scope } from './scope.ts';
import { CANNOT_ORDER } from './steps.ts';
import { cut } from './text.ts';
import { amended, type Verdict } from './verdict.ts';
import type { Stamp, View } from './view.ts';
import type { CreateWrite } from './writes.ts';

/** A step whose order has been refused for this long gives up its templates, which others may need under a quota. */
const KEEP_TEMPLATES_MS = 15_000;

export function afterRefusal(scope: Scope, verdict: Verdict): Verdict {
  const { create, lapsesAt = Infinity } = verdict;
  if (!create) return verdict;
  const { memory, now, check } = scope;
  const brake = brakeOn(create, memory.repeats, now);
  const refusal = memory.deferrals.find(({ key }) => key === create.key)?.refusal;
  const { message } = brake ?? refusal ?? {};
  if (message === undefined) return verdict;
  const { rulesOut } = refusal ?? {};
  const record = recordFor(scope, create.stamp);
  if (rulesOut === 'step' || rulesOut === 'domain') {
    const ended = { reason: CANNOT_ORDER, message: cut(message, 512), inDomain: rulesOut === 'domain' };
    return amended(verdict, { record: { ...record, ended } });
  }
  return amended(verdict, {
    message,
    obstructed: true,
    refused: true,
    warning: rulesOut === 'namespace' ? undefined : { type: 'Warning', reason: 'FailedCreate', message },
    // The record says that the check has the cause, so it comes second.
    record: record.refused || check.message !== message ? undefined : { ...record, refused: true },
    ...(brake && { create: undefined, lapsesAt: Math.min(lapsesAt, brake.until) }),
  });
}

/** For how long this step's order has been refused. Undefined until that is recorded. */
export function refusedMs({ workload }: View, stamp: Stamp, now: number): number | undefined {
  const record = entryOf(progressOf(workload).steps, stamp.check);
  return record?.refused && isSameStep({ ...stamp, ...record }, stamp) ? now - (record.since ?? now) : undefined;
}

/** Whether a refused creation takes back its templates. After step 1 they mark the plan's progress, until a record does. */
export function dropsTemplates(view: View, { stamp, mends }: CreateWrite, isPartial: boolean, now: number): boolean {
  const lasted = refusedMs(view, stamp, now);
  if (mends || (lasted === undefined && stamp.step > 1)) return false;
  return isPartial || (lasted ?? 0) > KEEP_TEMPLATES_MS;
}
