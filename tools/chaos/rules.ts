/** The four rules. Each function gives a sentence for every way in which its rule is broken. */
import { CONSUME_ANNOTATION } from '../../machines/rules/text.ts';
import {
  conditionOf,
  holds,
  type CheckStatus,
  type ProvisioningRequest,
  type Workload,
} from '../../src/kueue/objects.ts';
import type { Change } from './history.ts';
import type { Life } from './life.ts';
import { evictionsOf, isLive, originOf } from './objects.ts';
import { FIRST_STEP_CLASS, QUEUES, STEP_TIMEOUT_SECONDS, backoffSeconds, scriptOf } from './scripts.ts';

type Faults = Generator<string>;

const checksOf = ({ status }: Workload): CheckStatus[] => status?.admissionChecks ?? [];
const checkIn = (workload: Workload, name: string): CheckStatus | undefined =>
  checksOf(workload).find((check) => check.name === name);
const consumed = (check?: CheckStatus): string | undefined =>
  check?.podSetUpdates?.[0]?.annotations[CONSUME_ANNOTATION];
const hasFailed = (request: ProvisioningRequest): boolean =>
  holds(request, 'Failed') || holds(request, 'BookingExpired');
const isFirstStep = ({ spec }: ProvisioningRequest): boolean => spec.provisioningClassName === FIRST_STEP_CLASS;
const turned = (workload: Workload, type: string): number =>
  Date.parse(conditionOf(workload, type)?.lastTransitionTime ?? '');

/** A preemptor's reset cannot remove a count that usher applied. Until usher does, the reset's message stands for 0. */
function retriesOf(check?: CheckStatus): number {
  return check?.message.endsWith('Previously: Ready') ? 0 : (check?.retryCount ?? 0);
}

function endOf(workload: Workload): string {
  if (holds(workload, 'Finished')) return 'finished';
  if (workload.spec?.active !== false) return isLive(workload) && holds(workload, 'Admitted') ? 'running' : 'waiting';
  const { requeueState, admission } = workload.status ?? {};
  const remembers = requeueState ?? checksOf(workload).find(({ retryCount }) => retryCount);
  return admission || remembers || holds(workload, 'DeactivationTarget') ? 'half deactivated' : 'deactivated';
}

/** Rule 1, at rest. */
export function* endsAsScripted({ name, workload }: Life): Faults {
  const script = scriptOf(name);
  if (!script) return;
  if (!workload) return yield 'it does not exist';
  const evictions = script.rounds.length - (script.end === 'deactivated' ? 0 : 1);
  if (endOf(workload) !== script.end || evictionsOf(workload) !== evictions)
    yield `it is ${endOf(workload)} after ${evictionsOf(workload)} evictions, and should be ${script.end} after ${evictions}`;
}

/** Rule 2. Here and below, `life` stands as it did just before the change. */
export function* readyHasMachines(life: Life, { kind, object }: Change): Faults {
  if (kind !== 'Workload' || holds(object, 'Finished')) return;
  for (const check of checksOf(object).filter(({ state }) => state === 'Ready')) {
    const request = life
      .requestsOf(check.name)
      .find((each) => each.metadata.name === consumed(check) && life.requests.has(each.metadata.uid));
    if (!isLive(object) || !life.workload || !isLive(life.workload))
      yield `check ${check.name} is Ready without a reservation`;
    else if (scriptOf(life.name)?.queue !== 'unmanaged' && !(request && holds(request, 'Provisioned')))
      yield `check ${check.name} is Ready without a provisioned request of this reservation`;
  }
}

function* countsRetries(life: Life, before: Workload, after: Workload): Faults {
  const evicts = holds(after, 'Evicted') && !holds(before, 'Evicted');
  const retries = evicts && conditionOf(after, 'Evicted')?.reason === 'AdmissionCheck';
  const delays: number[] = [];
  for (const check of checksOf(after)) {
    const { name } = check;
    const { state = 'Pending' } = checkIn(before, name) ?? {};
    const [had, count] = [retriesOf(checkIn(before, name)), retriesOf(check)];
    const last = life.requestsOf(name).at(-1);
    const failed = retries && last !== undefined && hasFailed(last) && !isFirstStep(last);
    const expected = failed ? had + 1 : evicts && state !== 'Pending' ? 0 : had;
    if (failed) delays.push(backoffSeconds(had + 1));
    if (count !== expected && !(count === 0 && after.spec?.active === false))
      yield `the retryCount of check ${name} went from ${had} to ${count}, and should be ${expected}`;
  }
  const [was, is] = [before, after].map(({ status }) => status?.requeueState?.requeueAt);
  const seconds = (Date.parse(is ?? '') - turned(after, 'Evicted')) / 1000;
  if (retries && delays.length === 0) yield 'it was evicted for a retry, though no request had failed';
  else if (retries && seconds !== Math.max(...delays))
    yield `its backoff is ${seconds || 0} s, and should be ${Math.max(...delays)} s`;
  else if (!retries && is !== undefined && is !== was) yield 'it was given a backoff with no retry';
}

function* keepsToBackoff(before: Workload, after: Workload): Faults {
  if (!isLive(after) || isLive(before) || conditionOf(before, 'Evicted')?.reason !== 'AdmissionCheck') return;
  const waited = (turned(after, 'QuotaReserved') - turned(before, 'Evicted')) / 1000;
  const due = backoffSeconds(Math.max(...checksOf(before).map(retriesOf)));
  if (waited < due) yield `it had quota again after ${waited} s of a backoff of ${due} s`;
}

function* takesItsTurn(life: Life, workload: Workload, request: ProvisioningRequest): Faults {
  const { check, attempt } = originOf(request);
  const { name } = request.metadata;
  const due = retriesOf(checkIn(workload, check)) + 1;
  if (attempt !== due) yield `${name} was made for attempt ${attempt}, and attempt ${due} was due`;
  const made = life.requestsOf(check).length;
  const step = check === 'plan' && !isFirstStep(request) ? 2 : 1;
  if (made !== step - 1) yield `${name} is request ${made + 1} of this reservation, and is for step ${step}`;
}

/** Rule 3. */
export function* keepsCount(life: Life, { kind, object, deleted }: Change): Faults {
  const before = life.workload;
  if (!before || deleted) return;
  if (kind === 'ProvisioningRequest' && !life.requests.has(object.metadata.uid) && life.isCurrent(object))
    yield* takesItsTurn(life, before, object);
  if (kind !== 'Workload') return;
  const evicted = holds(object, 'Evicted');
  const evictions = evictionsOf(before) + (evicted && !holds(before, 'Evicted') ? 1 : 0);
  if (evictionsOf(object) !== evictions) yield `it counts ${evictionsOf(object)} evictions, and has had ${evictions}`;
  if (holds(before, 'Evicted') && !evicted && holds(before, 'QuotaReserved')) yield 'its eviction was undone';
  for (const { name, state } of evicted ? checksOf(object) : [])
    if (state !== 'Pending') yield `check ${name} is ${state} after the eviction's reset`;
  yield* countsRetries(life, before, object);
  yield* keepsToBackoff(before, object);
}

/** A plan's first step gives way when it has failed, or when the next step's template came after its deadline. */
function isWanted(life: Life, request: ProvisioningRequest): boolean {
  if (!life.ofReservation.has(request.metadata.uid) || !life.isCurrent(request)) return false;
  if (!isFirstStep(request)) return true;
  const deadline = Date.parse(request.metadata.creationTimestamp) + STEP_TIMEOUT_SECONDS * 1000;
  const timedOut = [...life.templates.values()].some(
    ({ metadata }) => metadata.name.endsWith('-step2') && Date.parse(metadata.creationTimestamp) >= deadline,
  );
  return !hasFailed(request) && (holds(request, 'Provisioned') || !timedOut);
}

/** Rule 4, for each change. */
export function* keepsWhatIsWanted(life: Life, { kind, object, deleted }: Change): Faults {
  if (!deleted) return;
  const { uid, name } = object.metadata;
  for (const request of life.requests.values()) {
    const itsOwn = request.metadata.uid === uid || request.metadata.ownerReferences?.some((owner) => owner.uid === uid);
    if (itsOwn && isWanted(life, request)) yield `${kind} ${name} was deleted while it was wanted`;
  }
}

/** Rule 4, at rest. */
export function* leavesNoOrphan(life: Life): Faults {
  const queue = scriptOf(life.name)?.queue;
  const checks = queue && queue !== 'unmanaged' ? QUEUES[queue] : [];
  const requests = [...life.requests.values()];
  const kept = checks.flatMap(
    (check) => requests.find((each) => originOf(each).check === check && life.isCurrent(each)) ?? [],
  );
  const needed = kept.flatMap(({ metadata }) => [metadata, ...(metadata.ownerReferences ?? [])].map(({ uid }) => uid));
  for (const { metadata } of [...requests, ...life.templates.values()])
    if (!needed.includes(metadata.uid)) yield `${metadata.name} is left over`;
}
