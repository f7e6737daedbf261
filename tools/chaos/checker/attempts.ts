/** Rule 3: no eviction's reset is undone, and no attempt, step or backoff is skipped or repeated. */
import type { CheckStatus, Workload } from '../../../src/kueue/objects.ts';
import {
  checkIn,
  checksOf,
  conditionOf,
  evictionsOf,
  hasFailed,
  isLive,
  isOrderChange,
  isTrue,
  originOf,
  transitionTime,
  type Change,
  type OrderChange,
} from '../objects.ts';
import { backoffSeconds, stepsOf } from '../scripts.ts';
import { CLOCK_ERROR_MS, type ClusterState, type Problems } from './cluster-state.ts';
import { isPastDeadline } from './deadlines.ts';
import type { WorkloadState } from './workload-state.ts';

/** Kueue's reset cannot remove a count that usher applied. Until usher does, the reset's message stands for 0. */
function retriesOf(check?: CheckStatus): number {
  return /Previously: (Ready|Rejected)$/.test(check?.message ?? '') ? 0 : (check?.retryCount ?? 0);
}

const reserves = (before: Workload, after: Workload): boolean => isLive(after) && !isLive(before);

function lastStepFailed(state: WorkloadState, check: string): boolean {
  const order = state.ordersOf(check).find(({ step }) => step === stepsOf(check).length);
  return [...(order?.requests.values() ?? [])].some(hasFailed);
}

function* countsRetries(state: WorkloadState, before: Workload, after: Workload): Problems {
  const evicts = isTrue(after, 'Evicted') && !isTrue(before, 'Evicted');
  const retries = evicts && conditionOf(after, 'Evicted')?.reason === 'AdmissionCheck';
  const delays: number[] = [];
  for (const check of checksOf(after)) {
    const { name } = check;
    const wasPending = (checkIn(before, name)?.state ?? 'Pending') === 'Pending';
    const [had, count] = [retriesOf(checkIn(before, name)), retriesOf(check)];
    state.tolerates('old-count', count !== (check.retryCount ?? 0));
    const failed = retries && lastStepFailed(state, name);
    const expected = failed ? had + 1 : evicts && !wasPending ? 0 : had;
    if (failed) delays.push(backoffSeconds(had + 1));
    if (count !== expected && !(count === 0 && after.spec?.active === false))
      yield `the retryCount of check ${name} went from ${had} to ${count}, and should be ${expected}`;
  }
  const [was, is] = [before, after].map(({ status }) => status?.requeueState?.requeueAt);
  const seconds = (Date.parse(is ?? '') - transitionTime(after, 'Evicted')) / 1000;
  // Kueue's scheduler reserves from its own copy, which may still hold the backoff that has ended.
  const isBroughtBack = reserves(before, after) && is === state.lastRequeueAt;
  if (retries && delays.length === 0) yield 'it was evicted for a retry, though no request had failed';
  else if (retries && seconds !== Math.max(...delays))
    yield `its backoff is ${seconds || 0} s, and should be ${Math.max(...delays)} s`;
  else if (!retries && is !== undefined && is !== was && !state.tolerates('old-backoff', isBroughtBack))
    yield 'it was given a backoff with no retry';
}

function* waitsOutBackoff(before: Workload, after: Workload): Problems {
  if (!reserves(before, after) || conditionOf(before, 'Evicted')?.reason !== 'AdmissionCheck') return;
  const waited = (transitionTime(after, 'QuotaReserved') - transitionTime(before, 'Evicted')) / 1000;
  const due = backoffSeconds(Math.max(...checksOf(before).map(retriesOf)));
  if (waited < due) yield `it had quota again after ${waited} s of a backoff of ${due} s`;
}

function* keepsEvictions(before: Workload, after: Workload, at: number, cluster: ClusterState): Problems {
  const evicted = isTrue(after, 'Evicted');
  const evicts = evicted && !isTrue(before, 'Evicted');
  const evictions = evictionsOf(before) + (evicts ? 1 : 0);
  if (evictionsOf(after) !== evictions) yield `it counts ${evictionsOf(after)} evictions, and has had ${evictions}`;
  if (isTrue(before, 'Evicted') && !evicted && isTrue(before, 'QuotaReserved')) yield 'its eviction was undone';
  for (const { name, state } of evicted ? checksOf(after) : [])
    if (state !== 'Pending') yield `check ${name} is ${state} after the eviction's reset`;
  const dated = transitionTime(after, 'Evicted');
  // The date is cut to whole seconds, by a clock that is itself up to a second wrong.
  if (evicts && (dated > at + CLOCK_ERROR_MS || dated < cluster.knownBefore(at) - 2 * CLOCK_ERROR_MS))
    yield `its eviction is dated ${Math.round(Math.abs(dated - at) / 1000)} s from the API server's time`;
}

/** A step may end with nothing ordered only at its deadline, after a fault made the server refuse a part of its order. */
function mayPassOver(state: WorkloadState, check: string, step: number, at: number, cluster: ClusterState): boolean {
  const wasRefused = cluster.refusalOf(state, { check, step }) !== undefined;
  return state.tolerates('refused-order', wasRefused && isPastDeadline(state, { check, step }, at, cluster));
}

function* ordersInSequence(state: WorkloadState, change: OrderChange, cluster: ClusterState): Problems {
  const origin = originOf(change.object);
  if (change.kind === 'PodTemplate' || !state.creates(change) || !state.isCurrent(origin)) return;
  const { check, attempt, step } = origin;
  const { name } = change.object.metadata;
  const due = retriesOf(checkIn(state.workload, check)) + 1;
  if (attempt !== due) yield `${name} was made for attempt ${attempt}, and attempt ${due} was due`;
  const orders = state.ordersOf(check);
  const previous = orders.find((order) => order.step === step - 1);
  if (step > 1 && !previous?.hasBeenPlaced && !mayPassOver(state, check, step - 1, change.at, cluster))
    yield `${name} is for step ${step}, and nothing was ordered for step ${step - 1}`;
  // Its worker cannot have known yet that another had ended the step.
  const endedAt = orders.some((order) => order.step > step) ? state.orderOf(change.object)?.closedAt : undefined;
  if (state.tolerates('crossed-step', (endedAt ?? -Infinity) >= cluster.knownBefore(change.at))) return;
  // An order that went with its turn is made again.
  const madeAt = Math.max(
    ...orders.flatMap(({ requests }) =>
      [...requests.values()].map(({ metadata }) => Date.parse(metadata.creationTimestamp)),
    ),
  );
  if (state.requests.size === 0 && orders.every((order) => order.step <= step) && cluster.wasRevoked(state, madeAt))
    return;
  const made = orders.reduce((sum, { requests }) => sum + requests.size, 0);
  if (change.kind === 'ProvisioningRequest' && orders.some((order) => order.step >= step && order.requests.size > 0))
    yield `${name} is request ${made + 1} of this reservation, and is for step ${step}`;
}

export function* countsAttempts(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  const before = state.workload;
  if (!before || change.deleted) return;
  if (isOrderChange(change)) yield* ordersInSequence(state, change, cluster);
  if (change.kind !== 'Workload') return;
  yield* keepsEvictions(before, change.object, change.at, cluster);
  yield* countsRetries(state, before, change.object);
  yield* waitsOutBackoff(before, change.object);
}
