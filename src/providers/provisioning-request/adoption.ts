/** Under the built-in controller's name, the requests that it left are taken over. */
import { neededPodSets } from '../../../machines/rules/orders.ts';
import type { Catalog, Stamp, WorkloadView } from '../../../machines/rules/view.ts';
import { keyOf, type OwnerReference } from '../../kube/resources.ts';
import type { StoredOrder, Surroundings } from '../provider.ts';
import { requestAsOrder, type RequestView } from './order.ts';

/** It has no stamp until it is matched with its Workload. */
export interface BuiltInRequest extends Omit<RequestView, 'stamp'> {
  readonly stamp?: undefined;
  readonly owner: OwnerReference;
  readonly counts: readonly number[];
}

/** The stamp that a built-in request would have had. One that may predate this reservation gets one that is stale. */
function adoptionStamp(request: BuiltInRequest, workload: WorkloadView, catalog: Catalog): Stamp | undefined {
  const attempt = /-([1-9]\d*)$/.exec(request.name)?.[1];
  const check = [...catalog.checks.keys()].find((name) => request.name === `${workload.name}-${name}-${attempt}`);
  if (check === undefined || request.owner.uid !== workload.uid) return undefined;
  const config = catalog.checks.get(check)?.steps[0]?.config;
  const podSets = config ? neededPodSets({ workload }, config, true) : workload.podSets;
  const consumed = workload.checks.some(({ state, consumes }) => state === 'Ready' && consumes === request.name);
  const recent = workload.evictions === 0 || request.createdAt >= (workload.conditions.QuotaReserved?.since ?? 0);
  // With its config missing, nothing says that the request is wrong.
  const fits =
    !config ||
    podSets.reduce((sum, { count }) => sum + count, 0) === request.counts.reduce((sum, count) => sum + count, 0);
  return {
    workload: workload.name,
    workloadUid: workload.uid,
    check,
    evictions: consumed || recent ? workload.evictions : -1,
    assignment: consumed || fits ? workload.assignment : '',
    attempt: Number(attempt),
    step: 1,
    podSets: podSets.map(({ name }) => name),
  };
}

export function adopted(
  request: BuiltInRequest,
  workload: WorkloadView,
  around: Surroundings,
): StoredOrder | undefined {
  const stamp = adoptionStamp(request, workload, around.catalog());
  if (!stamp) return undefined;
  const templates = request.templates.flatMap((name) => {
    const template = around.templates.byKey.get(keyOf({ namespace: workload.namespace, name }));
    const belongs = template && !template.stamp && [request.uid, workload.uid].includes(template.owner.uid);
    return belongs ? { ...template, stamp } : [];
  });
  return { ...requestAsOrder({ ...request, stamp }), adopted: { templates, counts: request.counts } };
}
