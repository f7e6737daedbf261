/** What `usher skip`, `usher extend` and `usher retry` do. Effect and reply are one write, so each takes effect once. */
import { heldBackBy, isBackoffOver, type Facts } from './facts.ts';
import { progressOf, withStepRecord } from './progress.ts';
import { recordFor, scopeOf, type Scope } from './scope.ts';
import { hasStepAfter, misfitOf, pinnedStep } from './skips.ts';
import { nameOf, retryStrategyOf } from './steps.ts';
import { timestamp } from './text.ts';
import { awaitsAnswer, type Verdict } from './verdict.ts';
import type { Command, Progress } from './view.ts';
import type { EventNote } from './writes.ts';

/** With no `progress`, nothing is done, and the message says why. */
interface Effect {
  readonly message: string;
  readonly progress?: Progress;
  readonly reactivates?: boolean;
}

function skipTo(scope: Scope, waiting: Verdict, to: string): Effect {
  const { view, check, settings } = scope;
  const names = settings.steps.map(nameOf);
  // A step may be named like a number, and several may have no name of their own.
  const named = names.flatMap((name, index) => (name === to ? index + 1 : []));
  if (named.length > 1) return { message: `steps ${named.join(' and ')} are each named "${to}"; give a number` };
  const number = named[0] ?? Number(to);
  const step = settings.steps[number - 1];
  if (!step) return { message: `its plan has no step "${to}"; it has ${names.join(', ')}` };
  const subject = `step ${number} of ${names.length} (${nameOf(step)})`;
  if (number <= waiting.step) return { message: `it is at step ${waiting.step}, and ${subject} does not come later` };
  const misfit = pinnedStep(scope) ? 'its new pods must join those that run' : misfitOf(view, step);
  if (misfit) return { message: `${subject} cannot serve it: ${misfit}` };
  const record = { ...recordFor(scope, waiting), skipped: true, skipTo: number };
  return { message: `moved it to ${subject}`, progress: withStepRecord(view.workload, check.name, record) };
}

function changeStep({ verb, by, to }: Command, facts: Facts, state: string): Effect {
  const { view, now } = facts;
  const waiting = facts.verdicts.find(
    (verdict) => verdict.obstructed || awaitsAnswer(verdict) || (to !== undefined && verdict.lacksTurn),
  );
  const settings = waiting && view.catalog.checks.get(waiting.check.name);
  if (!waiting || !settings) return { message: `it is not waiting at a step: its state is ${state}` };
  const { check, deadline } = waiting;
  const step = settings.steps[waiting.step - 1];
  if (!step) return { message: `check "${check.name}" is not active: ${settings.problem}` };
  const scope = scopeOf(view, check, settings, now);
  if (verb === 'skip' && to !== undefined) return skipTo(scope, waiting, to);
  const record = recordFor(scope, waiting);
  const subject = `step ${waiting.step} of ${settings.steps.length} (${nameOf(step)})`;
  if (verb === 'skip') {
    const isLastAttempt = check.retryCount >= retryStrategyOf(settings, waiting.step).backoffLimitCount;
    const atTheEnd = isLastAttempt ? 'that was its last attempt, so it is rejected' : 'it backs off, and tries again';
    const message = `ended ${subject}; ${hasStepAfter(scope, waiting.step) ? 'the plan goes on' : atTheEnd}`;
    return { message, progress: withStepRecord(view.workload, check.name, { ...record, skipped: true }) };
  }
  if (deadline === undefined || !by) return { message: `${subject} has no deadline to extend` };
  const extendedMs = (record.extendedMs ?? 0) + by.milliseconds;
  return {
    message: `gave ${subject} ${by.text} more, until ${timestamp(deadline + by.milliseconds)}`,
    progress: withStepRecord(view.workload, check.name, { ...record, extendedMs }),
  };
}

function retry(facts: Facts, state: string): Effect {
  const { workload } = facts.view;
  const progress = progressOf(workload);
  if (!facts.self)
    return { message: 'under --lifecycle kueue, only Kueue ends a backoff, and it reactivates no rejected job' };
  if (!facts.active) {
    const isSettled = facts.evicted && !workload.conditions.DeactivationTarget?.status;
    if (!isSettled) return { message: 'it is still being deactivated; try again in a moment' };
    const { deactivations } = progress;
    return { message: 'reactivated it, with a fresh retry budget', progress: { deactivations }, reactivates: true };
  }
  const isOurs = workload.ownsRequeueAt || heldBackBy(facts.view) === 'AdmissionCheck';
  if (!facts.evicted || !isOurs || isBackoffOver(facts))
    return { message: `it is neither backing off after a check's Retry nor deactivated: its state is ${state}` };
  return { message: 'ended its backoff', progress: { ...progress, backoffEnded: workload.evictions } };
}

function effectOf(command: Command, facts: Facts, state: string): Effect {
  if (facts.now >= command.expiresAt) return { message: 'no worker saw the command in time' };
  if (facts.finished) return { message: 'it has finished' };
  return command.verb === 'retry' ? retry(facts, state) : changeStep(command, facts, state);
}

const EVENT_REASONS = { skip: 'StepSkipped', extend: 'StepExtended', retry: 'RetriedByHand' } as const;

/** `state` is only quoted, in a reply that says why nothing was done. */
export function obey(
  command: Command,
  facts: Facts,
  state: string,
): { progress: Progress; reactivates: boolean; event: EventNote } {
  const { message, progress, reactivates = false } = effectOf(command, facts, state);
  const reply = { id: command.id, done: progress !== undefined, message };
  return {
    progress: { ...(progress ?? progressOf(facts.view.workload)), reply },
    reactivates,
    event: progress
      ? { type: 'Normal', reason: EVENT_REASONS[command.verb], message: `usher ${command.verb} ${message}` }
      : { type: 'Warning', reason: 'CommandRefused', message: `usher ${command.verb} did nothing: ${message}` },
  };
}
