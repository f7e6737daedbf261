/** Which of a job's resources count as accelerators, how many of them are there or run, and at what price. */
import type { Facts } from '../../machines/rules/facts.ts';
import { countToOrder } from '../../machines/rules/orders.ts';
import { nameOf } from '../../machines/rules/steps.ts';
import type { Amounts, View } from '../../machines/rules/view.ts';
import { isAccelerator } from '../pods/requests.ts';

/** The extended resources of all its pods together, less those of an elastic job's pods that run already. */
export function extendedResources(view: View): Amounts {
  const totals: Record<string, number> = {};
  for (const podSet of view.workload.podSets)
    for (const [name, each] of Object.entries(podSet.needs?.requests ?? {}))
      if (name.includes('/') && each > 0) totals[name] = (totals[name] ?? 0) + countToOrder(view, podSet) * each;
  return totals;
}

export function sumOf(amounts: Amounts = {}, counts: (resource: string) => boolean = isAccelerator): number {
  return Object.entries(amounts).reduce((sum, [name, amount]) => sum + (counts(name) ? amount : 0), 0);
}

/** From 0 to 1: how much of a job that is not yet admitted has machines. */
export function placedShare({ verdicts }: Facts): number {
  const shares = verdicts.map(({ awaited, failure }) =>
    awaited?.answer.kind === 'arrived' && !failure ? 1 : (awaited?.answer.placedShare ?? 0),
  );
  return Math.max(0, ...shares);
}

/** From 0 to 1: how much of an admitted job runs, by its accelerators. Undefined if its pods are not followed. */
export function runningShare({ workload: { podSets }, occupancy }: View): number | undefined {
  if (!occupancy) return undefined;
  const weights = podSets.map(
    ({ needs }) => sumOf(needs?.requests) || sumOf(needs?.requests, (name) => name.includes('/')),
  );
  const total = (counts: readonly number[]): number =>
    weights.reduce((sum, each, index) => sum + each * (counts[index] ?? 0), 0);
  return Math.min(1, total(occupancy.running) / (total(podSets.map(({ count }) => count)) || 1));
}

export interface ServingStep {
  /** Of the reservation that it served. */
  readonly evictions: number;
  readonly plan?: string;
  readonly stepName: string;
  readonly price?: number;
  readonly firstPrice?: number;
}

/** The step that an admitted job got its machines from, by the templates that last until it has ended. */
export function servingStepOf({ view: { workload, templates, catalog }, evicted }: Facts): ServingStep | undefined {
  const evictions = workload.evictions - (evicted ? 1 : 0);
  const [stamp] = templates
    .flatMap(({ stamp }) => (stamp.workloadUid === workload.uid && stamp.evictions === evictions ? stamp : []))
    .sort((a, b) => b.step - a.step);
  const settings = stamp && catalog.checks.get(stamp.check);
  const step = settings?.steps[(stamp?.step ?? 0) - 1];
  // Only the plan's own words are used, since a tenant can write a stamp.
  return (
    step && {
      evictions,
      plan: settings?.plan,
      stepName: nameOf(step),
      price: step.price,
      firstPrice: settings?.steps[0]?.price,
    }
  );
}
