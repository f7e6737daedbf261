/** The open orders and the line of each plan, from one pass over a store that has every namespace's Workloads. */
import { applicantsIn } from '../../../machines/rules/plans/line.ts';
import { byRank, rankOf, type Rank } from '../../../machines/rules/plans/ranking.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import type { Store } from '../../store/store.ts';
import { domainOfOrder } from '../../telemetry/domains.ts';
import { inSlices } from '../../util/time-slices.ts';

export interface OpenOrder {
  readonly key: string;
  readonly step: number;
  readonly stepName?: string;
  readonly createdAt: number;
  readonly domain?: string;
  readonly progress: string;
}

export interface Traffic {
  readonly orders: OpenOrder[];
  /** By rank. */
  readonly line: Rank[];
}

type ByPlan = ReadonlyMap<string, Traffic>;

export async function survey(store: Store, now: number): Promise<ByPlan> {
  const traffic = new Map(
    [...store.objects.plans.keys()].map((name): [string, Traffic] => [name, { orders: [], line: [] }]),
  );
  await inSlices(store.workloads, ([key, workload]) => {
    if (!isTrue(workload, 'QuotaReserved') || isTrue(workload, 'Admitted')) return;
    try {
      const view = store.viewAround(workload);
      for (const applicant of applicantsIn(view, now, (plan) => traffic.has(plan))) {
        const { plan, check, open, inLine } = applicant;
        if (inLine) traffic.get(plan)?.line.push(applicant);
        const order = open && view.orders.findLast(({ stamp }) => stamp.check === check);
        if (!order) continue;
        const { stamp, terms, createdAt, answer } = order;
        traffic.get(plan)?.orders.push({
          key,
          step: stamp.step,
          stepName: terms.name,
          createdAt,
          domain: domainOfOrder(order),
          progress: answer.message,
        });
      }
      // No turn is given out under a plan that cannot be used, but its jobs still wait.
      for (const { name, state } of workload.checks) {
        const { plan = '', problem } = view.catalog.checks.get(name) ?? {};
        const isIdle = state === 'Pending' && !view.orders.some(({ stamp }) => stamp.check === name);
        if (problem !== undefined && isIdle) traffic.get(plan)?.line.push(rankOf(workload, name));
      }
    } catch {
      // Its actor throws too, and its worker logs why. It must not hide the others.
    }
  });
  for (const { line } of traffic.values()) line.sort(byRank);
  return traffic;
}

/** Counted from 1. */
export function numberIn(traffic: ByPlan, key: string, check: string): number | undefined {
  const numbers = [...traffic.values()].map(
    ({ line }) => line.findIndex((each) => each.workload === key && each.check === check) + 1,
  );
  return numbers.find(Boolean);
}
