/** An admitted job's own pods. */
import type { V1Pod } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/resources.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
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
