/** The cool-downs in a plan's status. */
import { faresNoBetter } from '../../../machines/rules/cool-downs.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import type { Lesson } from '../../../machines/rules/writes.ts';
import { poolOf } from '../../kueue/catalog.ts';
import type { PlanCoolDown, ProvisioningPlan } from '../../kueue/objects.ts';

const MOST_COOL_DOWNS = 64;
/** A cool-down that is over still lets only one job try the step. After this long with none, it is forgotten. */
const FORGET_MS = 3_600_000;

const isOver = ({ until }: PlanCoolDown, now: number): boolean => Date.parse(until) <= now;

/** Undefined when a job wants to try a step again, and another has got there first. */
export function withLesson(
  known: readonly PlanCoolDown[],
  lesson: Lesson,
  uid: string,
  now: number,
): readonly PlanCoolDown[] | undefined {
  const { step, pool, demand, result, reason, milliseconds } = lesson;
  // Rounded up, since Kubernetes keeps whole seconds.
  const until = timestamp(now + milliseconds + 999);
  const bears = (failure: PlanCoolDown): boolean => failure.pool === pool && faresNoBetter(demand, failure.demand);
  if (result === 'served') return known.filter(({ triedBy }) => triedBy !== uid);
  if (result === 'trying') {
    if (known.some((failure) => bears(failure) && !isOver(failure, now) && failure.triedBy !== uid)) return undefined;
    return known.map((failure) =>
      bears(failure) && isOver(failure, now) ? { ...failure, until, triedBy: uid } : failure,
    );
  }
  // Orders that were open together fail together, and the first has said all that the others would.
  if (known.some((failure) => bears(failure) && !isOver(failure, now) && failure.triedBy === undefined)) return known;
  const others = known
    .filter((failure) => failure.pool !== pool || !faresNoBetter(failure.demand, demand))
    // This job may be larger than the one that first failed, so smaller ones get a try of their own.
    .map((failure) => (failure.triedBy === uid ? { ...failure, until: timestamp(now), triedBy: undefined } : failure));
  return [...others, { step, pool, until, reason, demand }].slice(-MOST_COOL_DOWNS);
}

/** `isTrying` says whether the job with this uid may still be trying a step. */
export function tidied(
  { spec }: ProvisioningPlan,
  known: readonly PlanCoolDown[],
  now: number,
  isTrying: (uid: string) => boolean,
): PlanCoolDown[] {
  const pools = spec.steps.map((step) => step.coolDown && poolOf(step));
  return known
    .filter(({ pool, until }) => pools.includes(pool) && Date.parse(until) + FORGET_MS > now)
    .map((failure) => ({ ...failure, step: pools.indexOf(failure.pool) + 1 }))
    .map((failure) =>
      failure.triedBy && !isTrying(failure.triedBy)
        ? { ...failure, until: timestamp(now), triedBy: undefined }
        : failure,
    );
}

/** For `kubectl get`: the names of the steps that some jobs now skip. */
export function coolingSteps(
  { spec }: ProvisioningPlan,
  known: readonly PlanCoolDown[],
  now: number,
): string | undefined {
  const isCooling = (index: number): boolean =>
    known.some((failure) => failure.step === index + 1 && !isOver(failure, now));
  const names = spec.steps.flatMap(({ name, config }, index) =>
    isCooling(index) ? (name ?? config ?? `step ${index + 1}`) : [],
  );
  return names.join() || undefined;
}

export function nextChange(known: readonly PlanCoolDown[], now: number): number {
  return Math.min(...known.map(({ until }) => Date.parse(until)).map((end) => (end > now ? end : end + FORGET_MS)));
}
