/** After a failure at a step, jobs that could fare no better keep away from it for a while. */
import { countToOrder, neededPodSets } from './orders.ts';
import { entryOf } from './progress.ts';
import type { CheckSettings, CoolDown, Demand, Step, Terms, View } from './view.ts';
import type { Lesson } from './writes.ts';

function demandOf(view: View, step: Step, flavorsThen?: Terms['flavors']): Demand[] {
  return neededPodSets(view, step.config).map((podSet) => {
    const flavors = podSet.flavors ?? entryOf(flavorsThen, podSet.name) ?? [];
    const { constraints = '', requests = {} } = podSet.needs ?? {};
    const omitted = step.shaping?.omit?.resources ?? [];
    return {
      // A job's own parameters can make its order fail, which says nothing of other jobs'.
      constraints: [constraints, ...flavors, view.workload.parametersDigest ?? []].flat().join(),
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

/** The failures at this step that bear on this Workload, whether or not their cool-down is over. */
export function failuresLike(view: View, step: Step): CoolDown[] {
  if (!step.coolDown?.failures.length) return [];
  const demand = demandOf(view, step);
  return step.coolDown.failures.filter(
    (failure) => failure.triedBy !== view.workload.uid && faresNoBetter(demand, failure.demand),
  );
}

/** Undefined for a step that does not cool down. The last one never does. */
export function lessonOf(
  view: View,
  { plan, steps }: CheckSettings,
  number: number,
  { result, reason }: Pick<Lesson, 'result' | 'reason'>,
  terms?: Terms,
): Lesson | undefined {
  const step = steps[number - 1];
  if (plan === undefined || !step?.coolDown || number === steps.length) return undefined;
  const { pool, milliseconds: coolDown } = step.coolDown;
  // The others keep away until the job that tries again has had its answer.
  const milliseconds = result === 'trying' ? Math.max(coolDown, step.timeout?.milliseconds ?? 0) : coolDown;
  const demand = demandOf(view, step, terms?.flavors);
  return demand.length > 0 ? { plan, step: number, pool, demand, result, reason, milliseconds } : undefined;
}
