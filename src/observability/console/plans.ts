/** Each plan as it stands now: its steps, the orders open on each, its line, and what is cooling down. */
import { nameOf, providersOf } from '../../../machines/rules/steps.ts';
import { cut, selectorText, timestamp } from '../../../machines/rules/text.ts';
import { isTrue, type CheckSettings, type Step } from '../../../machines/rules/view.ts';
import { applicantsIn, inTurn, type Applicant } from '../../controller/plans/line.ts';
import type { Store } from '../../controller/store.ts';
import { inSlices } from '../../slices.ts';
import { MOST_NAMED, type PlanCard, type PlanJob, type Several, type StepCard } from './api.ts';

interface OpenOrder {
  readonly key: string;
  readonly step: number;
  readonly createdAt: number;
  readonly progress: string;
}

interface Traffic {
  readonly orders: OpenOrder[];
  readonly line: Applicant[];
}

const NOTE_BYTES = 200;

function several<T>(items: readonly T[], job: (item: T) => PlanJob): Several {
  return { count: items.length, first: items.slice(0, MOST_NAMED).map(job) };
}

function stepCard(step: Step, orders: readonly OpenOrder[], now: number): StepCard {
  const open = orders.toSorted((a, b) => a.createdAt - b.createdAt);
  return {
    name: nameOf(step),
    providers: providersOf(step),
    pool: selectorText(step.shaping?.nodeSelector) || undefined,
    timeout: step.timeout?.text,
    warning: step.warning,
    open: several(open, ({ key, createdAt, progress }) => ({
      key,
      since: timestamp(createdAt),
      note: cut(progress, NOTE_BYTES),
    })),
    coolDowns: (step.coolDown?.failures ?? [])
      .filter(({ until }) => until > now)
      .map(({ until, reason, demand, triedBy }) => ({
        until: timestamp(until),
        reason,
        pods: demand.reduce((sum, { count }) => sum + count, 0),
        beingTried: triedBy !== undefined,
      })),
  };
}

function planCard(name: string, settings: CheckSettings, { orders, line }: Traffic, now: number): PlanCard {
  return {
    name,
    problem: settings.problem,
    maxInFlight: settings.maxInFlight,
    steps: settings.steps.map((step, index) =>
      stepCard(
        step,
        orders.filter((order) => order.step === index + 1),
        now,
      ),
    ),
    line: several(line.toSorted(inTurn), ({ workload, reservedAt, priority }) => ({
      key: workload,
      since: timestamp(reservedAt),
      note: `priority ${priority}`,
    })),
  };
}

export async function planCards(store: Store, now: number): Promise<PlanCard[]> {
  const plans = [...store.objects.plans].sort(([a], [b]) => a.localeCompare(b));
  const traffic = new Map(plans.map(([name]): [string, Traffic] => [name, { orders: [], line: [] }]));
  await inSlices(store.workloads, ([key, workload]) => {
    if (!isTrue(workload, 'QuotaReserved') || isTrue(workload, 'Admitted')) return;
    try {
      const view = store.viewAround(workload);
      for (const applicant of applicantsIn(view, now, (plan) => traffic.has(plan))) {
        const { plan, check, open, waits } = applicant;
        if (waits && !open) traffic.get(plan)?.line.push(applicant);
        const order = open && view.orders.findLast(({ stamp }) => stamp.check === check);
        if (!order) continue;
        const { stamp, createdAt, answer } = order;
        traffic.get(plan)?.orders.push({ key, step: stamp.step, createdAt, progress: answer.message });
      }
    } catch {
      // Its actor throws too, and its worker logs why. It must not hide the others.
    }
  });
  return plans.map(([name, plan]) =>
    planCard(name, store.settingsOfPlan(plan), traffic.get(name) ?? { orders: [], line: [] }, now),
  );
}
