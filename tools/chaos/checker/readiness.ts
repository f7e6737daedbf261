/** Rule 2: a Ready check has its machines. */
import type { CheckStatus, Workload } from '../../../src/kueue/objects.ts';
import { checkIn, checksOf, isBound, isLive, isTrue, podCountOf, type Change } from '../objects.ts';
import { scriptOf, stepOf } from '../scripts.ts';
import type { Problems } from './cluster-state.ts';
import type { Order, WorkloadState } from './workload-state.ts';

function consumesProvisionedRequest(state: WorkloadState, check: CheckStatus, order?: Order): boolean {
  const consumed = check.podSetUpdates?.[0]?.annotations?.['autoscaling.x-k8s.io/consume-provisioning-request'];
  const existing = [...(order?.requests ?? [])].flatMap(([uid, request]) => (state.requests.has(uid) ? request : []));
  return [...existing, state.crossingRequest(check.name)].some(
    (request) => request !== undefined && request.metadata.name === consumed && isTrue(request, 'Provisioned'),
  );
}

function* hasMachines(state: WorkloadState, check: CheckStatus, workload: Workload): Problems {
  const order = state.lastPlacedOrder(check.name);
  const { config, pool } = stepOf(order ?? { check: check.name, step: 1 });
  if (config && !consumesProvisionedRequest(state, check, order))
    yield `check ${check.name} is Ready without a provisioned request of this reservation`;
  // Placeholders go once the job runs, so they count only in the write that turns the check Ready.
  if (!pool || checkIn(state.workload, check.name)?.state === 'Ready') return;
  const bound = [...(order?.placeholders.values() ?? [])].filter(isBound).length;
  if (bound < podCountOf(workload))
    yield `check ${check.name} turned Ready with ${bound} of ${podCountOf(workload)} placeholders bound`;
  if (check.podSetUpdates?.[0]?.nodeSelector?.pool !== pool)
    yield `check ${check.name} turned Ready without sending the job's pods to the pool ${pool}`;
}

export function* readyHasMachines(state: WorkloadState, { kind, object }: Change): Problems {
  if (kind !== 'Workload' || isTrue(object, 'Finished')) return;
  for (const check of checksOf(object).filter((each) => each.state === 'Ready')) {
    if (!isLive(object) || !state.live) yield `check ${check.name} is Ready without a reservation`;
    else if (scriptOf(state.name)?.queue !== 'unmanaged') yield* hasMachines(state, check, object);
  }
}
