/** An admitted job's own pods, and their nodes. */
import type { V1Node, V1Pod } from '@kubernetes/client-node';
import { progressOf } from '../../../machines/rules/progress.ts';
import type { KubeObject } from '../../kube/resources.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { isDevice, numbersOf } from '../../pods/requests.ts';
import type { PodsReport } from './explanation.ts';

export type Pod = KubeObject & Pick<V1Pod, 'spec' | 'status'>;

const WORKLOAD_ANNOTATION = 'kueue.x-k8s.io/workload';

/** The pods of a JobSet or a RayJob have other owners, but carry the name of their Workload or of its order. */
function belongsTo({ name, owners, checks }: StoredWorkload, { metadata }: Pod): boolean {
  const { annotations = {}, ownerReferences = [] } = metadata;
  const named = annotations[WORKLOAD_ANNOTATION];
  const identities = [
    `pod/${metadata.name}`,
    ...ownerReferences.map((owner) => `${owner.kind.toLowerCase()}/${owner.name}`),
  ];
  return (
    named === name ||
    identities.some((identity) => owners.includes(identity)) ||
    checks.some(({ consumes }) => consumes !== undefined && Object.values(annotations).includes(consumes))
  );
}

function isLive({ metadata, status }: Pod): boolean {
  return !metadata.deletionTimestamp && status?.phase !== 'Failed' && status?.phase !== 'Succeeded';
}

/** The nodes that it still needs or has lost. A pod that failed in an earlier run says nothing of this one. */
export function nodesOf(workload: StoredWorkload, inNamespace: readonly Pod[]): string[] {
  const admittedAt = workload.conditions.Admitted?.since ?? 0;
  const own = inNamespace.filter((pod) => belongsTo(workload, pod) && pod.status?.phase !== 'Succeeded');
  const isShort = own.some((pod) => isLive(pod) && !pod.spec?.nodeName);
  const counts = (pod: Pod): boolean =>
    isLive(pod) || (isShort && Date.parse(pod.metadata.creationTimestamp) >= admittedAt);
  const runs = Object.values(progressOf(workload).runs ?? {}).filter(
    ({ evictions }) => evictions === workload.evictions,
  );
  const hosts = own.filter(counts).flatMap(({ spec }) => spec?.nodeName ?? []);
  return [...new Set([...runs.flatMap(({ lost }) => lost), ...hosts])];
}

/** Follows the node's name. Undefined for a sound one. */
export function troubleOf(node: V1Node | undefined): string | undefined {
  if (!node) return 'has been deleted';
  const { metadata, spec, status } = node;
  if (metadata?.deletionTimestamp) return 'is being deleted';
  if (!status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True')) return 'is not Ready';
  const allocatable = numbersOf(status.allocatable);
  for (const [name, all] of Object.entries(numbersOf(status.capacity)))
    if (isDevice(name) && (allocatable[name] ?? 0) < all)
      return `has only ${allocatable[name] ?? 0} of its ${all} ${name} left`;
  return spec?.unschedulable ? 'is cordoned, as for a drain' : undefined;
}

export function podsReport(workload: StoredWorkload, inNamespace: readonly Pod[]): PodsReport {
  const pods = inNamespace.filter((pod) => isLive(pod) && belongsTo(workload, pod));
  const conditionOf = ({ status }: Pod, type: string): { status: string; message?: string } | undefined =>
    status?.conditions?.find((condition) => condition.type === type);
  const withoutNode = pods.filter(({ spec }) => !spec?.nodeName);
  // A pod with a nominated node is only waiting for another pod to leave it.
  const refused = withoutNode.filter(({ status }) => !status?.nominatedNodeName);
  return {
    found: pods.length,
    ready: pods.filter((pod) => conditionOf(pod, 'Ready')?.status === 'True').length,
    withoutNode: withoutNode.length,
    scheduler: refused.map((pod) => conditionOf(pod, 'PodScheduled')?.message).find(Boolean),
  };
}
