/** Gives the verdict on one check of ours, for a Workload that holds quota. */
import { awaitAnswer, failureOf, orderedStep, ready, repairOf } from './awaiting.ts';
import { withinCap } from './cap.ts';
import { isInDomain } from './domains.ts';
import { serves } from './flavors.ts';
import { unlessFreeNodesFail } from './free-nodes.ts';
import { afterLosses } from './losses.ts';
import { endStep, enterStep, outcomeOf, recordedEndOf } from './ordering.ts';
import { asksForStep, multiKueueObstacle } from './orders.ts';
import { maxWaitEndOf } from './progress.ts';
import { afterRefusal } from './refusals.ts';
import {
  deadlineOf,
  furthest,
  isCurrent,
  isOfReservation,
  isSinceLastEviction,
  recordFor,
  type Scope,
} from './scope.ts';
import { withStep } from './steps.ts';
import { NOT_NEEDED, maxWaitMessage } from './text.ts';
import { firstPosition, recordedTransfer } from './transfers.ts';
import { amended, at, inactive, notNeeded, unchanged, verdict, type Verdict } from './verdict.ts';
import { isTrue, type OrderView } from './view.ts';

/** Ten years. Kueue would bring a rejected variant back at once, and it leaves one that backs off alone. */
const PARKED_SECONDS = 315_360_000;
/** Machines that come at the last moment still give Kueue this long to place the job on them. */
const LEAST_TOPOLOGY_WAIT_MS = 30_000;

export function assessCheck(scope: Scope): Verdict {
  const { check, view, orders } = scope;
  const leaving = recordedTransfer(scope);
  if (leaving) return leaving;
  if (check.state === 'Pending' && scope.settings.isMarker)
    return verdict(scope, { state: 'Ready', message: NOT_NEEDED });
  if (check.state === 'Pending')
    return scope.admitted ? assessAdmitted(scope) : withinMaxWait(scope, afterRefusal(scope, pursue(scope)));
  if (check.state === 'Ready') return scope.admitted ? afterLosses(scope, assessReady(scope)) : assessReady(scope);
  const order = orders.find((each) => isFirstOfStep(each) && isSinceLastEviction(each, view.workload));
  return unchanged(scope, order);
}

function isFirstOfStep(order: OrderView): boolean {
  return order.provider === order.terms.providers[0];
}

/** The pods have nodes. If they are this order's, Kueue has put back an older check. */
function assessAdmitted(scope: Scope): Verdict {
  const used = scope.orders.find(
    (each) => isFirstOfStep(each) && isCurrent(scope, each) && each.arrivedAt !== undefined,
  );
  if (!used) return notNeeded(scope);
  const open = orderedStep(scope, used);
  const failure = failureOf(scope, open);
  return failure ? endStep(scope, used.stamp, failure, open) : ready(scope, open);
}

/** Missing settings end no order, since nothing says that it is no longer wanted. */
function openOrderOf(scope: Scope): OrderView | undefined {
  const { settings, view } = scope;
  return scope.orders.find((order) => {
    if (!isFirstOfStep(order) || !isCurrent(scope, order) || order.mismatched) return false;
    const step = settings.steps[order.stamp.step - 1];
    return (!step || (serves(view, step) && asksForStep(order, view, step))) && isInDomain(scope, order);
  });
}

function pursue(scope: Scope): Verdict {
  const { settings, view } = scope;
  const elsewhere = multiKueueObstacle(
    view,
    view.workload.checks.map(({ name }) => name),
  );
  if (elsewhere) return verdict(scope, { obstructed: true, message: elsewhere });
  const order = openOrderOf(scope);
  if (order) return withinCap(scope, order, unlessFreeNodesFail(scope, order, awaitAnswer(scope, order)));
  const reached = furthest(scope) ?? firstPosition(scope);
  if (settings.problem !== undefined) return inactive(scope, { step: reached.step });
  if (!view.workload.revived) return unlessFreeNodesFail(scope, undefined, enterStep(scope, at(reached)));
  const message = 'this variant was rejected and Kueue has reactivated it; it orders nothing more';
  return verdict(scope, { state: 'Retry', message, requeueAfterSeconds: PARKED_SECONDS });
}

function withinMaxWait(scope: Scope, pursued: Verdict): Verdict {
  const { workload } = scope.view;
  const end = maxWaitEndOf(workload);
  if (!workload.maxWait || end === undefined || pursued.state === 'Ready' || pursued.state === 'Rejected')
    return pursued;
  if (scope.now < end) return amended(pursued, { lapsesAt: Math.min(end, pursued.lapsesAt ?? Infinity) });
  const { keep, step, previous, order, awaited } = pursued;
  const message = maxWaitMessage(workload.maxWait);
  const failure = { kind: 'timeout', reason: 'MaxWait', message, since: Math.max(end, workload.createdAt) } as const;
  const outcome = order && outcomeOf(scope, { order, objects: keep }, 'Rejected', { reason: failure.reason });
  const details = { message, keep, step, previous, order, awaited, failure, outcome };
  return verdict(scope, { ...details, state: 'Rejected' });
}

/** Kueue's scheduler sends no resourceVersion, so it can put back a Ready from an earlier reservation. */
function isLeftOver({ view: { workload }, check, orders, admitted }: Scope): boolean {
  if (admitted || check.consumes === undefined) return false;
  const named = orders.filter((order) => order.name === check.consumes);
  if (named.some((order) => isOfReservation(order, workload) && (check.placed || order.arrivedAt !== undefined)))
    return false;
  return named.length > 0 || check.since < (workload.conditions.QuotaReserved?.since ?? 0);
}

/** Once the job has started, an order that holds machines itself goes when the job's pods have had time to take them. */
function afterHandOver(scope: Scope, current: Verdict): Verdict {
  const { workload } = scope.view;
  const admittedAt = workload.conditions.Admitted?.since ?? 0;
  const podsReady = isTrue(workload, 'PodsReady');
  const endOf = ({ handOverMs = Infinity }: OrderView): number =>
    podsReady && handOverMs < Infinity ? -Infinity : admittedAt + handOverMs;
  const over = scope.orders.filter((order) => endOf(order) <= scope.now);
  const keep = current.keep.filter((object) => !over.some((order) => order === object));
  return amended(current, { keep, lapsesAt: Math.min(...scope.orders.map(endOf).filter((end) => end > scope.now)) });
}

/** Kueue tries for ever to place a job in its topology, so the step's deadline runs until it has. */
function untilPlacedInTopology(scope: Scope, { stamp, createdAt }: OrderView, current: Verdict): Verdict {
  const { topology, checks } = scope.view.workload;
  const isPlacing = topology === 'delayed' && scope.check.placed && checks.every(({ state }) => state === 'Ready');
  const stepDeadline = isPlacing ? deadlineOf(scope, stamp.step, createdAt) : undefined;
  if (stepDeadline === undefined) return current;
  const deadline = Math.max(stepDeadline, ...checks.map(({ since }) => since + LEAST_TOPOLOGY_WAIT_MS));
  if (scope.now < deadline) return amended(current, { deadline });
  const ended = { reason: 'Timeout', message: 'the machines came, but Kueue has not placed the job on them in time' };
  return amended(current, { record: { ...recordFor(scope, stamp), ended } });
}

/** With no order left to say which step served the job, the furthest did. A worker that woke late made the others. */
function withLastStepOnly(current: Verdict): Verdict {
  const last = Math.max(...current.keep.map(({ stamp }) => stamp.step));
  return amended(current, { keep: current.keep.filter(({ stamp }) => stamp.step === last) });
}

/** Only a provider's word moves a Ready check: no edit of the settings, and no deletion of a request, does. */
function assessReady(scope: Scope): Verdict {
  const { check, view, admitted } = scope;
  const takenBack = (): Verdict => amended(unchanged(scope), { state: 'Pending', message: '' });
  if (!check.hasPodSetUpdates && scope.orders.every(({ arrivedAt }) => arrivedAt === undefined))
    return verdict(scope, { state: 'Ready', message: check.message });
  if (isLeftOver(scope)) return takenBack();
  // An elastic job's updates name its first slice's order.
  const name = view.growth ? undefined : check.consumes;
  const order = scope.orders.find(
    (each) => isFirstOfStep(each) && isSinceLastEviction(each, view.workload) && each.name === (name ?? each.name),
  );
  const orderedNothing = view.growth !== undefined && scope.templates.length === 0;
  const mustHold = check.placed === true && !admitted && !orderedNothing;
  if (!order) {
    const current = withLastStepOnly(unchanged(scope));
    if (admitted) return afterHandOver(scope, current);
    return mustHold ? takenBack() : current;
  }
  const open = orderedStep(scope, order);
  const failure = failureOf(scope, open) ?? (admitted ? undefined : recordedEndOf(scope, order.stamp.step));
  if (failure) return endStep(scope, order.stamp, failure, open);
  if (mustHold && open.awaited?.answer.kind !== 'arrived') {
    // A deadline that has passed meanwhile is acted on once the check is Pending.
    const { awaited, objects: keep } = open;
    const message = withStep(scope.settings, order.stamp, awaited?.answer.message ?? '');
    return verdict(scope, { ...at(order.stamp), message, keep, order, awaited, needsTurn: true });
  }
  const { objects: keep, awaited } = open;
  const current = amended(unchanged(scope, order), { keep, awaited, repair: repairOf(awaited) });
  return admitted ? afterHandOver(scope, current) : untilPlacedInTopology(scope, order, current);
}
