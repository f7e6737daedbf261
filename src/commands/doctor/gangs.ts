/** Gangs that hold nodes, which are paid for and idle, and do not complete. */
import { factsOf } from '../../../machines/rules/facts.ts';
import { formatDuration } from '../../../machines/rules/text.ts';
import type { OrderView } from '../../../machines/rules/view.ts';
import { keyOf } from '../../kube/resources.ts';
import { domainOfOrder, inDomain } from '../../telemetry/domains.ts';
import { some } from '../../util/terminal.ts';
import { orOk, warning, type Finding, type Snapshot } from './findings.ts';

const CURE =
  'Run `usher explain` on one. If its pool cannot hold it, give its step a timeout or end the step with `usher skip`; if nodes only boot slowly, give a longer --patience.';

function describe(key: string, order: OrderView, now: number): string {
  const { placedShare = 0, waitsFor } = order.answer;
  const held = `${Math.max(1, Math.floor(placedShare * 100 + 1e-9))}% placed${inDomain(domainOfOrder(order))}`;
  return `${key} (${held}, ordered ${formatDuration(now - order.createdAt)} ago${waitsFor ? `, waits for ${waitsFor}` : ''})`;
}

export function examineGangs({ views, store, now, overdue }: Snapshot): Finding[] {
  const steps = [...store.catalog.checks.values()].flatMap((settings) => settings.steps);
  if (!steps.some(({ readyWhen }) => readyWhen === 'Placed')) return [];
  const isStuck = ({ answer, createdAt }: OrderView): boolean =>
    answer.kind === 'waiting' && (answer.placedShare ?? 0) > 0 && createdAt < overdue && (answer.dueBy ?? 0) < now;
  // The verdict leaves out a gang that is being handed over, or swept.
  const stuck = views
    .filter(({ orders }) => orders.some(isStuck))
    .flatMap((view) =>
      factsOf(view, now).verdicts.flatMap(({ state, awaited }) =>
        state === 'Pending' && awaited && isStuck(awaited) ? { key: keyOf(view.workload), order: awaited } : [],
      ),
    )
    .sort((a, b) => a.order.createdAt - b.order.createdAt);
  const names = some(stuck.map(({ key, order }) => describe(key, order, now)));
  const faults =
    stuck.length > 0 ? [warning('gangs', `These gangs hold nodes, and are not complete: ${names}.`, CURE)] : [];
  return orOk('gangs', faults, 'No gang has held nodes for long without completing.');
}
