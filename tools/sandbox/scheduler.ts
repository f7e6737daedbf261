/** Stands in for Kueue's scheduler, with endless quota or none: a Workload gets the first flavor that its pods allow. */
import type { V1NodeSelectorRequirement } from '@kubernetes/client-node';
import type { Strings } from '../../machines/rules/view.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { CLUSTER_QUEUES, FLAVORS, LOCAL_QUEUES, WORKLOADS, keyOf } from '../../src/kube/resources.ts';
import {
  conditionOf,
  isConditionTrue,
  type ClusterQueue,
  type LocalQueue,
  type PodSet,
  type ResourceFlavor,
  type Workload,
} from '../../src/kueue/objects.ts';
import { admitting, applyMove, awaitsPlacement, reserving, type Reservation } from './moves.ts';
import { startLoop, startMirror, type StandIn, type StandInOptions } from './stand-in.ts';

interface Quota {
  readonly name: string;
  readonly resources?: readonly { readonly nominalQuota: string | number }[];
}

/** Kueue compares only the labels that the flavor has. */
function allows({ template: { spec } }: PodSet, labels: Strings = {}): boolean {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [{}];
  const meets = ({ key, operator, values = [] }: V1NodeSelectorRequirement): boolean =>
    !(key in labels) || !operator.endsWith('In') || values.includes(labels[key] ?? '') === (operator === 'In');
  return (
    Object.entries(spec?.nodeSelector ?? {}).every(([key, value]) => (labels[key] ?? value) === value) &&
    terms.some(({ matchExpressions = [] }) => matchExpressions.every(meets))
  );
}

/** Undefined when no flavor will do. Only a queue's first resource group counts, and only a choice of flavors is judged. */
function reservationIn(
  { metadata, spec }: ClusterQueue,
  workload: Workload,
  flavors: ReadonlyMap<string, ResourceFlavor>,
): Reservation | undefined {
  const listed: Quota[] = spec?.resourceGroups?.[0]?.flavors ?? [];
  const suits = ({ name, resources = [] }: Quota): boolean =>
    resources.every(({ nominalQuota }) => Number(nominalQuota) !== 0) &&
    (workload.spec?.podSets ?? []).every((podSet) => allows(podSet, flavors.get(name)?.spec?.nodeLabels));
  const flavor = (listed.length > 1 ? listed.find(suits) : listed[0])?.name;
  if (listed.length > 0 && flavor === undefined) return undefined;
  const checks = (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => !onFlavors?.length || onFlavors.some((name) => name === flavor))
    .map(({ name }) => name);
  return { clusterQueue: metadata.name, flavor, checks };
}

export async function startScheduler(client: KubeClient, options: StandInOptions = {}): Promise<StandIn> {
  const localQueues = await startMirror<LocalQueue>(client, LOCAL_QUEUES);
  const clusterQueues = await startMirror<ClusterQueue>(client, CLUSTER_QUEUES);
  const flavors = await startMirror<ResourceFlavor>(client, FLAVORS);

  const loop = await startLoop<Workload>(client, WORKLOADS, options, (workload) => {
    const { metadata, spec, status } = workload;
    const checks = status?.admissionChecks ?? [];
    if (spec?.active === false || isConditionTrue(workload, 'Finished')) return undefined;
    if (isConditionTrue(workload, 'QuotaReserved')) {
      if (isConditionTrue(workload, 'Admitted') || isConditionTrue(workload, 'Evicted')) return undefined;
      if (awaitsPlacement(workload)) return undefined;
      return checks.every(({ state }) => state === 'Ready') ? applyMove(client, workload, admitting) : undefined;
    }
    if (conditionOf(workload, 'Requeued')?.status === 'False') return undefined;
    if (checks.some(({ state }) => state === 'Retry' || state === 'Rejected')) return undefined;
    const requeueAt = Date.parse(status?.requeueState?.requeueAt ?? '');
    if (requeueAt > Date.now()) return requeueAt;
    const local = localQueues.objects.get(keyOf({ namespace: metadata.namespace, name: spec?.queueName }));
    const queue = clusterQueues.objects.get(local?.spec?.clusterQueue ?? '');
    const reservation = queue && reservationIn(queue, workload, flavors.objects);
    return reservation && applyMove(client, workload, reserving(reservation));
  });

  for (const queues of [localQueues, clusterQueues, flavors]) queues.onChange(() => loop.revisit());
  return { stop: () => [loop, localQueues, clusterQueues, flavors].forEach((each) => each.stop()) };
}
