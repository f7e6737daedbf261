/** The cool-downs in a plan's status. */
import { faresNoBetter, trialMs } from '../cool-downs.ts';
import { timestamp } from '../text.ts';
import type { Step } from '../view.ts';
import type { Lesson } from '../writes.ts';
import type { PlanCoolDown } from './status.ts';

const MOST_COOL_DOWNS = 64;
/** A cool-down that is over still lets only one job try the step. After this long with none, it is forgotten. */
const FORGET_MS = 3_600_000;
/** A job that has claimed the try of a step may take this long to show in the line. */
const TRIAL_GRACE_MS = 5_000;

const isOver = ({ until }: PlanCoolDown, now: number): boolean => Date.parse(until) <= now;

/** Over, and free for the next job to try. */
function unclaimed(failure: PlanCoolDown, now: number): PlanCoolDown {
  return { ...failure, until: timestamp(now), triedBy: undefined };
}

/** Undefined when a job wants to try a step again, and another has got there first. */
export function withLesson(
  known: readonly PlanCoolDown[],
  lesson: Lesson,
  uid: string,
  now: number,
): readonly PlanCoolDown[] | undefined {
  const { step, pool, domain, demand, result, reason, milliseconds } = lesson;
  // Rounded up, since Kubernetes keeps whole seconds.
  const until = timestamp(now + milliseconds + 999);
  const isHere = (failure: PlanCoolDown): boolean => failure.pool === pool && failure.domain === domain;
  const bears = (failure: PlanCoolDown): boolean => isHere(failure) && faresNoBetter(demand, failure.demand);
  const letGo = (failure: PlanCoolDown): PlanCoolDown => (failure.triedBy === uid ? unclaimed(failure, now) : failure);
  // The plan's owner may have seen the job leave the line, and ended its claim, before this lesson came.
  const isDisproved = (failure: PlanCoolDown): boolean =>
    isHere(failure) && (failure.triedBy === uid || (bears(failure) && isOver(failure, now)));
  if (result === 'served') return known.filter((failure) => !isDisproved(failure)).map(letGo);
  if (result === 'trying') {
    if (known.some((failure) => bears(failure) && !isOver(failure, now) && failure.triedBy !== uid)) return undefined;
    return known.map((failure) => {
      if (!bears(failure)) return letGo(failure);
      return isOver(failure, now) ? { ...failure, until, triedBy: uid } : failure;
    });
  }
  // Orders that were open together fail together, and the first has said all that the others would.
  const isKnown = known.some((failure) => bears(failure) && !isOver(failure, now) && failure.triedBy === undefined);
  if (isKnown) return known.map(letGo);
  // This job may be larger than the one that first failed, so smaller ones get a try of their own.
  const others = known.filter((failure) => !isHere(failure) || !faresNoBetter(failure.demand, demand)).map(letGo);
  return [...others, { step, pool, domain, until, reason, demand }].slice(-MOST_COOL_DOWNS);
}

/** Until when a claim stands, though the line does not show its job. */
function graceEndOf({ step, until }: PlanCoolDown, steps: readonly Step[]): number {
  const tried = steps[step - 1];
  return Date.parse(until) - (tried ? trialMs(tried) : Infinity) + TRIAL_GRACE_MS;
}

/**
 * What is left of them at this time, and when that next changes. `pools` has each step's, if it cools down, and
 * `isInLine` says whether a job has or wants an order.
 */
export function tidied(
  pools: readonly (string | undefined)[],
  steps: readonly Step[],
  known: readonly PlanCoolDown[],
  now: number,
  isInLine: (uid: string) => boolean,
): { coolDowns: PlanCoolDown[]; changesAt: number } {
  const lapsesAt = (failure: PlanCoolDown): number =>
    failure.triedBy && !isInLine(failure.triedBy) ? graceEndOf(failure, steps) : Infinity;
  const coolDowns = known
    .filter(({ pool, until }) => pools.includes(pool) && Date.parse(until) + FORGET_MS > now)
    .map((failure) => ({ ...failure, step: pools.indexOf(failure.pool) + 1 }))
    .map((failure) => (lapsesAt(failure) <= now ? unclaimed(failure, now) : failure));
  const endOf = (failure: PlanCoolDown): number => Date.parse(failure.until) + (isOver(failure, now) ? FORGET_MS : 0);
  return { coolDowns, changesAt: Math.min(...coolDowns.map(endOf), ...coolDowns.map(lapsesAt)) };
}

/** For `kubectl get`: the steps that some jobs now skip, with their domains if they skip only those. */
export function coolingSteps(
  steps: readonly { name?: string; config?: string }[],
  known: readonly PlanCoolDown[],
  now: number,
): string | undefined {
  const names = steps.flatMap(({ name, config }, index) => {
    const cooling = known.filter((failure) => failure.step === index + 1 && !isOver(failure, now));
    const domains = [...new Set(cooling.map(({ domain }) => domain))].sort();
    const where = domains.includes(undefined) ? '' : ` (${domains.join(', ')})`;
    return cooling.length > 0 ? (name ?? config ?? `step ${index + 1}`) + where : [];
  });
  return names.join() || undefined;
}
