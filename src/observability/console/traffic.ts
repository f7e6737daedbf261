/** The open orders and the line of each plan, from one pass over the store that every page shares. */
import { byRank } from '../../../machines/rules/ranking.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import { applicantsIn, type Applicant } from '../../controller/plans/line.ts';
import type { Store } from '../../controller/store.ts';
import { inSlices } from '../../slices.ts';
import { domainOfOrder } from '../domains.ts';

export interface OpenOrder {
  readonly key: string;
  readonly step: number;
  readonly createdAt: number;
  readonly domain?: string;
  readonly progress: string;
}

export interface Traffic {
  readonly orders: OpenOrder[];
  /** In turn. */
  readonly line: Applicant[];
}

type ByPlan = ReadonlyMap<string, Traffic>;

/** An answer is kept for this many times as long as it took, so that pages cannot keep a busy worker at it. */
const REST = 5;

async function survey(store: Store, now: number): Promise<ByPlan> {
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
        const { stamp, createdAt, answer } = order;
        traffic
          .get(plan)
          ?.orders.push({ key, step: stamp.step, createdAt, domain: domainOfOrder(order), progress: answer.message });
      }
    } catch {
      // Its actor throws too, and its worker logs why. It must not hide the others.
    }
  });
  for (const { line } of traffic.values()) line.sort(byRank);
  return traffic;
}

export function trafficReader(store: Store, now: () => number): () => Promise<ByPlan> {
  let latest: Promise<ByPlan> | undefined;
  const forgetAfter = (start: number): void =>
    void setTimeout(() => (latest = undefined), REST * (performance.now() - start)).unref();
  return () => {
    const start = performance.now();
    return (latest ??= survey(store, now()).finally(() => forgetAfter(start)));
  };
}

/** Counted from 1. */
export function placeIn(traffic: ByPlan, key: string, check: string): number | undefined {
  const places = [...traffic.values()].map(
    ({ line }) => line.findIndex((each) => each.workload === key && each.check === check) + 1,
  );
  return places.find(Boolean);
}
