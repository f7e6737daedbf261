/** The verdict on a step that has no order yet, and on one that has just ended. */
import { pauseAfter } from './backoff.ts';
import { inLineMessage } from './cap.ts';
import {
  coolDownOf,
  failuresLike,
  hasStoppedBooting,
  lessonOf,
  nextCoolDownEnd,
  showsLackOfMachines,
} from './cool-downs.ts';
import { domainToRecord, domainsToOrder, type DomainMove } from './domains.ts';
import { serves } from './flavors.ts';
import { freeNodesToTake } from './free-nodes.ts';
import { createWrite, neededPodSets, obstacleTo, stampFor } from './orders.ts';
import { hasFreeNodes } from './rooms.ts';
import { deadlineOf, furthest, recordFor, recordOf, templatesAt, type Position, type Scope } from './scope.ts';
import { afterSkips, hasStepAfter } from './skips.ts';
import { transferOf } from './steering.ts';
import { BY_SKIP_TO, SKIPPED, SKIPPED_BY_HAND, actionFor, retryStrategyOf, withStep, type Failure } from './steps.ts';
import { cut, domainsText, leadingDomain, selectorText } from './text.ts';
import { transferTo } from './transfers.ts';
import { amended, at, hasTurn, inactive, notNeeded, verdict, type Verdict } from './verdict.ts';
import type { ObjectView, OrderView, Step } from './view.ts';
import type { Lesson, Outcome } from './writes.ts';

/** A step's first order, and all that goes with it. */
export interface OpenStep {
  readonly order: OrderView;
  readonly awaited?: OrderView;
  readonly objects: readonly ObjectView[];
}

export function outcomeOf(
  scope: Scope,
  { order, awaited }: OpenStep,
  result: Outcome['result'],
  { kind, reason }: Pick<Failure, 'reason'> & Partial<Failure>,
): Outcome {
  const { stamp, terms } = order;
  // Only new nodes show that a pool can grow.
  const isEvidence =
    result === 'Ready'
      ? (awaited?.answer.newestNodeAt ?? Infinity) >= order.createdAt
      : showsLackOfMachines(scope, awaited ?? order, { kind, reason });
  const domain = leadingDomain(terms.domains, awaited?.answer.shortIn);
  const anyCount = hasStoppedBooting(scope, awaited ?? order);
  const lesson = { result: result === 'Ready' ? 'served' : 'failed', reason, domain, anyCount } as const;
  return {
    result,
    reason,
    className: terms.className,
    step: stamp.step,
    requestedAt: order.createdAt,
    provider: order.provider,
    stepName: terms.name,
    pool: selectorText(terms.shaping?.nodeSelector) || undefined,
    domain: domainsText(awaited?.domains ?? terms.domains),
    arrivedAt: awaited?.arrivedAt,
    lesson: isEvidence ? lessonOf(scope.view, scope.settings, stamp.step, lesson) : undefined,
  };
}

/** The end that has been recorded for a step. It stands even if the machines have come. */
export function recordedEndOf(scope: Scope, step: number): Failure | undefined {
  const { reason, message = '' } = recordOf(scope, step)?.ended ?? {};
  if (reason === undefined || scope.settings.problem !== undefined) return undefined;
  return { kind: reason === 'Timeout' ? 'timeout' : 'failure', reason, message };
}

/** The end that the clock, or someone on call, has put to a step. */
export function interruptionOf(
  scope: Scope,
  step: number,
  deadline: number | undefined,
  cause = '',
): Failure | undefined {
  if (scope.settings.problem !== undefined) return undefined;
  const { skipped, skipTo } = recordOf(scope, step) ?? {};
  if (skipped) return { kind: 'skip', reason: SKIPPED_BY_HAND, message: skipTo ? BY_SKIP_TO : 'by `usher skip`' };
  if (deadline === undefined || scope.now < deadline) return undefined;
  const message = `no capacity within ${scope.settings.steps[step - 1]?.timeout?.text}${cause && `: ${cause}`}`;
  return { kind: 'timeout', reason: 'Timeout', message, since: deadline };
}

export function isRefused(scope: Scope, step: number): boolean {
  return scope.check.state === 'Pending' && (recordOf(scope, step)?.refused || scope.check.showsRefusal === true);
}

/** Retry or Rejected. */
function endAttempt(scope: Scope, position: Position, failure: Failure, open?: OpenStep): Verdict {
  const { check, settings } = scope;
  const attempt = check.retryCount + 1;
  const known = settings.problem === undefined;
  const stamped = known ? undefined : open?.order.terms.retryStrategy;
  const strategy = stamped ?? retryStrategyOf(settings, position.step);
  // A guessed limit must not end a job.
  const exhausted = attempt > strategy.backoffLimitCount && (known || stamped !== undefined);
  const rejected = exhausted || actionFor(failure, settings) === 'Reject';
  const message = withStep(settings, position, failure.message);
  const state = rejected ? 'Rejected' : 'Retry';
  const backoff = { first: strategy.backoffBaseSeconds, longest: strategy.backoffMaxSeconds };
  return verdict(scope, {
    ...at(position),
    state,
    message: rejected ? message : `Retrying after ${failure.kind}: ${message}`,
    requeueAfterSeconds: rejected ? undefined : pauseAfter(attempt, backoff),
    keep: open?.objects,
    order: open?.order,
    awaited: open?.awaited,
    failure,
    outcome: open && outcomeOf(scope, open, state, failure),
  });
}

/** The next step's templates are made before the old order is cancelled, so that a crash cannot restart the plan. */
export function fallBack(scope: Scope, position: Position, failure: Failure, open?: OpenStep): Verdict {
  const previous = { reason: cut(failure.reason, 128), message: cut(failure.message, 512) };
  const chosen = Math.min(recordOf(scope, position.step)?.skipTo ?? 0, scope.settings.steps.length);
  const next = amended(enterStep(scope, { step: Math.max(position.step + 1, chosen), previous }, open), { failure });
  if (!open || (next.state !== 'Pending' && !next.transfer)) return next;
  const { order, awaited } = open;
  if (next.transfer) return amended(next, { order, awaited, outcome: outcomeOf(scope, open, 'NextStep', failure) });
  if (scope.check.state !== 'Pending' || (furthest(scope)?.step ?? 0) <= position.step)
    return amended(next, { order, awaited });
  const outcome = outcomeOf(scope, open, 'NextStep', failure);
  return amended(next, { order, awaited, create: undefined, superseded: true, outcome });
}

export function endStep(scope: Scope, position: Position, failure: Failure, open?: OpenStep): Verdict {
  const { settings, admitted } = scope;
  // Running pods cannot move to another step's machines without an eviction.
  if (admitted || actionFor(failure, settings) !== 'NextStep') return endAttempt(scope, position, failure, open);
  if (hasStepAfter(scope, position.step)) return fallBack(scope, position, failure, open);
  const { terms } = open?.order.stamp ?? {};
  const mayHaveNextStep =
    settings.problem !== undefined && (terms ? !terms.retryStrategy : settings.plan !== undefined);
  if (!mayHaveNextStep) return endAttempt(scope, position, failure, open);
  return inactive(scope, at(position));
}

/** The record comes first, and the order goes because it is no longer in the recorded domain. */
export function leaveDomain(scope: Scope, { next, why }: DomainMove, open: OpenStep): Verdict {
  const { order, awaited, objects: keep } = open;
  return verdict(scope, {
    ...at(order.stamp),
    message: scope.check.message,
    keep,
    order,
    awaited,
    failure: why,
    outcome: outcomeOf(scope, open, 'NextDomain', why),
    record: { ...recordFor(scope, order.stamp), domain: next },
    needsTurn: true,
  });
}

function startOf(scope: Scope, step: number): number {
  return Math.min(...templatesAt(scope, step).map(({ createdAt = Infinity }) => createdAt));
}

/** Orders at a step or, while the last step's order is still `open`, makes the step's templates. */
export function enterStep(scope: Scope, from: Position, open?: OpenStep): Verdict {
  const landing = afterSkips(scope, from);
  const step = scope.settings.steps[landing.step - 1];
  if (step && !serves(scope.view, step)) return transferTo(scope, from, landing);
  if (step) {
    const lapsesAt = Math.min(landing.until ?? Infinity, nextCoolDownEnd(scope, step));
    const resumed = transferOf(scope.view.workload, scope.check.name)?.step === landing.step || undefined;
    return amended(prepare(scope, step, at(landing), open), { lapsesAt, resumed });
  }
  const message = `no step is left to try: ${landing.previous?.message}`;
  return endAttempt(scope, { step: landing.step - 1 }, { kind: 'failure', reason: SKIPPED, message }, open);
}

/** Once a cool-down is over, one job tries again while the others keep away. */
function trialOf(scope: Scope, step: Step, number: number, domain: string | undefined): Lesson | undefined {
  const { view, settings } = scope;
  // With nowhere else to go, or room on free nodes, a job orders where others keep away.
  const isTrial = (domain !== undefined || hasStepAfter(scope, number)) && !coolDownOf(scope, step, domain);
  if (!isTrial || failuresLike(view, step, domain).length === 0 || hasFreeNodes(scope, number)) return undefined;
  return lessonOf(view, settings, number, { result: 'trying', reason: '', domain });
}

function prepare(scope: Scope, step: Step, position: Position, open?: OpenStep): Verdict {
  const { check, view } = scope;
  const number = position.step;
  // A step's own templates mark its progress. Until it has them, those of the step before do.
  const marks = templatesAt(scope, Math.min(number, furthest(scope)?.step ?? number));
  const keep = [...new Set([...(open?.objects ?? []), ...marks])];
  const base = { keep, ...position };
  // Kueue's webhook refuses new podSetUpdates on a Ready check, so it passes through Pending.
  if (check.state !== 'Pending') return verdict(scope, { ...base, needsTurn: true });
  const podSets = neededPodSets(view, step.config);
  if (podSets.length === 0) return notNeeded(scope);

  const lingering = scope.orders.find((order) => order.deleting);
  const obstacle =
    obstacleTo(podSets, view) ?? (lingering && `waiting for ${lingering.kind} "${lingering.name}" to go`);
  const refused = isRefused(scope, number);
  const record = recordOf(scope, number);
  // Only a step that was tried can time out: a worker that was away must not pass one over.
  const deadline = (obstacle || refused) && record ? deadlineOf(scope, number, startOf(scope, number)) : undefined;
  const waitsForTurn = !open && !hasTurn(scope);
  // Recording a domain starts the step's clock, which must not run while the job waits in line. It also replaces the
  // record that says why the last step ended, which is needed for as long as that step's order is open.
  const domain = obstacle || waitsForTurn || open ? undefined : domainToRecord(scope, number);
  const ended = domain && record?.ended?.inDomain ? undefined : recordedEndOf(scope, number);
  const cause = obstacle ?? 'its order was refused';
  const interruption = open ? undefined : (ended ?? interruptionOf(scope, number, deadline, cause));
  if (interruption) return endStep(scope, position, interruption);
  if (obstacle) {
    const wanted = !record && (step.timeout || number > 1) ? recordFor(scope, position) : undefined;
    return verdict(scope, { obstructed: true, ...base, message: obstacle, deadline, record: wanted });
  }

  const pursued = { ...base, message: check.message, needsTurn: true };
  const freeNodes = waitsForTurn || open || refused ? undefined : freeNodesToTake(scope, position);
  if (freeNodes) return verdict(scope, { record: { ...recordFor(scope, position), freeNodes }, ...pursued });
  if (domain) {
    const chosen = { ...recordFor(scope, position), domain, refused: undefined, ended: undefined };
    return verdict(scope, { record: chosen, ...pursued });
  }
  if (waitsForTurn && !refused) return verdict(scope, { lacksTurn: true, ...pursued, message: inLineMessage(scope) });
  // What is stale goes first, so that there are never two orders to pay for.
  const mustSweep = [...scope.orders, ...scope.templates].some((object) => !object.deleting && !keep.includes(object));
  const domains = open ? undefined : domainsToOrder(scope, number);
  const trial = open ? undefined : trialOf(scope, step, number, leadingDomain(domains));
  const create =
    mustSweep || waitsForTurn
      ? undefined
      : createWrite(view, step, stampFor(scope, step, position, domains), { templatesOnly: open !== undefined, trial });
  return verdict(scope, { create, deadline, refused, obstructed: refused, ...pursued });
}
