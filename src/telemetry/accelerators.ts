/** Which of a job's resources count as accelerators, and how many of them are there before it starts. */
import type { Facts } from '../../machines/rules/facts.ts';
import { countToOrder } from '../../machines/rules/orders.ts';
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
