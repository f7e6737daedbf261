/** What a plan's `maxInFlight` means for one job: it waits in line, and keeps no order open without a turn. */
import { isCurrent, templatesAt, type Scope } from './scope.ts';
import { at, hasTurn, verdict, type Verdict } from './verdict.ts';
import type { CheckSettings, OrderView, View } from './view.ts';

/** It is written once, since a write to every waiting Workload at each change of turns would flood the API server. */
export function inLineMessage({ view, check, settings: { plan = '', maxInFlight } }: Scope): string {
  const message = `waiting for a turn: ProvisioningPlan "${plan}" has maxInFlight ${maxInFlight}`;
  if (check.message === message || check.message.startsWith(`${message};`)) return check.message;
  const holder = view.turnHolders?.get(plan)?.find((name) => name !== view.workload.name);
  return holder ? `${message}; Workload "${holder}" held one when this job joined the line` : message;
}

/**
 * An order needs no turn if it is older than the cap, or if it holds machines itself: such an order opens again when
 * it loses one after Ready, and lives where tenants cannot write. Any other could be a tenant's copy.
 */
export function needsNoTurn({ createdAt, handOverMs }: OrderView, { cappedSince = Infinity }: CheckSettings): boolean {
  return createdAt < cappedSince || handOverMs !== undefined;
}

export function revocationOf({ revokedTurns }: View, check: string): 'Refused' | 'Overdue' | undefined {
  return revokedTurns?.find((turn) => turn.check === check)?.reason;
}

/** `answered` is the verdict on a Pending check's order, as it would be with no cap. */
export function withinCap(scope: Scope, order: OrderView, answered: Verdict): Verdict {
  if (hasTurn(scope)) return answered;
  const revocation = revocationOf(scope.view, scope.check.name);
  const isExempt = scope.orders.some((each) => isCurrent(scope, each) && needsNoTurn(each, scope.settings));
  const isAllowed = revocation ? revocation === 'Refused' || answered.state === 'Ready' : isExempt;
  const endsOrder = answered.state !== 'Ready' && (answered.failure !== undefined || !answered.order);
  if (isAllowed || endsOrder) return answered;
  const base = { message: inLineMessage(scope), needsTurn: true, ...at(order.stamp) };
  // Machines that have come are kept for the job's turn. Kueue may only have put back an older check.
  if (!revocation && order.arrivedAt !== undefined)
    return verdict(scope, { lacksTurn: true, keep: answered.keep, ...base });
  const keep = [...templatesAt(scope, order.stamp.step), order];
  return verdict(scope, { lacksTurn: true, keep, order, superseded: true, ...base });
}
