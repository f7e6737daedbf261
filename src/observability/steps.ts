import { nameOf } from '../../machines/rules/steps.ts';
import type { OrderView, View } from '../../machines/rules/view.ts';

/** The name of an order's step, also for an order of the first release, whose stamp has none. */
export function stepNameOf({ terms, stamp }: OrderView, { catalog }: View): string {
  const step = catalog.checks.get(stamp.check)?.steps[stamp.step - 1];
  return terms.name ?? (step ? nameOf(step) : terms.className);
}
