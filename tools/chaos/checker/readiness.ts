/** Rule 2: a Ready check has its machines. */
import type { CheckStatus, Workload } from '../../../src/kueue/objects.ts';
import type { ProvisioningRequest } from '../../../src/providers/provisioning-request/api.ts';
import { checkIn, checksOf, holdsNode, isLive, isTrue, podCountOf, zoneOf, type Change } from '../objects.ts';
import { machineNamed } from '../pools.ts';
import { scriptOf, stepOf } from '../scripts.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { Order, WorkloadState } from './workload-state.ts';

function consumesProvisionedRequest(state: WorkloadState, check: CheckStatus, order?: Order): boolean {
  const consumed = check.podSetUpdates?.[0]?.annotations?.['autoscaling.x-k8s.io/consume-provisioning-request'];
  const existing = [...(order?.requests ?? [])].flatMap(([uid, request]) => (state.requests.has(uid) ? request : []));
  const serves = (request?: ProvisioningRequest): boolean =>
    request !== undefined && request.metadata.name === consumed && isTrue(request, 'Provisioned');
  return existing.some(serves) || state.tolerates('crossed-step', serves(state.crossingRequest(check.name)));
}

function* hasMachines(state: WorkloadState, check: CheckStatus, workload: Workload, since: number): Problems {
  const order = state.lastPlacedOrder(check.name);
  const { config, pool, inOneZone } = stepOf(order ?? { check: check.name, step: 1 });
  if (config && !consumesProvisionedRequest(state, check, order))
    yield `check ${check.name} is Ready without a provisioned request of this reservation`;
  // Placeholders go once the job runs, so they count only in the write that turns the check Ready.
  if (!pool || checkIn(state.workload, check.name)?.state === 'Ready') return;
  const holding = [...(order?.placeholders.values() ?? [])].filter(holdsNode);
  // Its worker cannot have known yet of a preemption since then.
  const justLost = [...(order?.preemptedAt ?? [])].flatMap(([name, at]) => (at >= since ? name : []));
  const held = new Set([...holding.map(({ metadata }) => metadata.name), ...justLost]).size;
  const count = podCountOf(workload);
  if (holding.length < count && !state.tolerates('unseen-loss', held >= count))
    yield `check ${check.name} turned Ready with ${holding.length} of ${count} placeholders on nodes`;
  const zone = zoneOf(check.podSetUpdates?.[0]);
  if (inOneZone && holding.some(({ spec }) => machineNamed(spec.nodeName ?? '')?.zone !== zone))
    yield `check ${check.name} turned Ready without sending the job's pods to the zone of its placeholders`;
  if (check.podSetUpdates?.[0]?.nodeSelector?.pool !== pool)
    yield `check ${check.name} turned Ready without sending the job's pods to the pool ${pool}`;
}

export function* readyHasMachines(state: WorkloadState, { kind, object, at }: Change, cluster: ClusterState): Problems {
  if (kind !== 'Workload' || isTrue(object, 'Finished')) return;
  for (const check of checksOf(object).filter((each) => each.state === 'Ready')) {
    if (!isLive(object) || !state.live) yield `check ${check.name} is Ready without a reservation`;
    else if (scriptOf(state.name)?.queue !== 'unmanaged')
      yield* hasMachines(state, check, object, cluster.knownBefore(at));
  }
}
