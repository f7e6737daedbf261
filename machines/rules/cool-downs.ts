/** After a failure at a step, jobs that could fare no better keep away from it for a while. */
import { countToOrder, neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import type { Scope } from './scope.ts';
import { leadingDomain } from './text.ts';
import type { CheckSettings, CoolDown, Demand, DomainTry, Step, Terms, View } from './view.ts';
import type { Lesson } from './writes.ts';

function demandOf(view: View, step: Step, flavorsThen?: Terms['flavors']): Demand[] {
  return neededPodSets(view, step.config).map((podSet) => {
    const flavors = podSet.flavors ?? entryOf(flavorsThen, podSet.name) ?? [];
    const { constraints = '', requests = {} } = podSet.needs ?? {};
    const omitted = step.shaping?.omit?.resources ?? [];
    const together = (view.workload.colocations ?? []).flatMap(({ key, podSets }) =>
      podSets.includes(podSet.name) ? key : [],
    );
    return {
      // A job's own parameters can make its order fail, which says nothing of other jobs'.
      constraints: [constraints, ...flavors, together, view.workload.parametersDigest ?? []].flat().join(),
      count: countToOrder(view, podSet),
      requests: Object.fromEntries(Object.entries(requests).filter(([name]) => !omitted.includes(name))),
    };
  });
}

/** Whether `job` asks for all that `failed` did, and at least as much. */
export function faresNoBetter(job: readonly Demand[], failed: readonly Demand[]): boolean {
  const unmatched = [...job];
  return failed.every(({ constraints, count, requests }) => {
    const index = unmatched.findIndex(
      (own) =>
        own.constraints === constraints &&
        own.count >= count &&
        Object.entries(requests).every(([name, amount]) => (entryOf(own.requests, name) ?? 0) >= amount),
    );
    return index >= 0 && unmatched.splice(index, 1);
  });
}

/** The failures at this step, or in one domain of it, that bear on this Workload. Their cool-down may be over. */
export function failuresLike(view: View, step: Step, domain?: string): CoolDown[] {
  const failures = step.coolDown?.failures.filter((failure) => failure.domain === domain);
  if (!failures?.length) return [];
  const demand = demandOf(view, step);
  return failures.filter((failure) => failure.triedBy !== view.workload.uid && faresNoBetter(demand, failure.demand));
}

export function coolDownOf({ view, now }: Scope, step: Step, domain?: string): CoolDown | undefined {
  return failuresLike(view, step, domain).find(({ until }) => until > now);
}

/** The choice of a domain can change at this moment, with no change to the view. */
export function nextCoolDownEnd({ now }: Scope, step: Step): number {
  return Math.min(...(step.coolDown?.failures ?? []).map(({ until }) => (until > now ? until : Infinity)));
}

/** Another job has claimed the try of these domains, since this one chose them. */
export function isTriedByAnother(scope: Scope, step: Step, { colocations, hadRoom }: DomainTry): boolean {
  return !hadRoom && coolDownOf(scope, step, leadingDomain(colocations))?.triedBy !== undefined;
}

/** Undefined for a step that does not cool down. Of the last one, only a domain does. */
export function lessonOf(
  view: View,
  { plan, steps }: CheckSettings,
  number: number,
  { result, reason, domain }: Pick<Lesson, 'result' | 'reason' | 'domain'>,
  terms?: Terms,
): Lesson | undefined {
  const step = steps[number - 1];
  if (plan === undefined || !step?.coolDown || (number === steps.length && domain === undefined)) return undefined;
  const { pool, milliseconds: coolDown } = step.coolDown;
  // The others keep away until the job that tries again has had its answer.
  const milliseconds = result === 'trying' ? Math.max(coolDown, step.timeout?.milliseconds ?? 0) : coolDown;
  const demand = demandOf(view, step, terms?.flavors);
  return demand.length > 0 ? { plan, step: number, pool, domain, demand, result, reason, milliseconds } : undefined;
}
