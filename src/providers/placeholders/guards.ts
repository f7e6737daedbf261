/** The objects that steer the scheduler for a gang: budgets over its placeholders, and markers on its bad nodes. */
import type { V1OwnerReference, V1PodAffinityTerm } from '@kubernetes/client-node';
import { FOLLOW_LABEL, followValue } from '../../../machines/rules/pod-set-updates.ts';
import type { Strings } from '../../../machines/rules/view.ts';
import type { Draft } from '../../kube/client.ts';
import { stampAnnotation } from '../../kueue/stamp.ts';
import type { Installation } from './drafts.ts';
import { budgetName, markerName, type Gang } from './gang.ts';
import { HOSTNAME, MARKER_LABEL, ORDER_LABEL, POD_SET_LABEL } from './labels.ts';
import { idlePod } from './pod.ts';
import { priorityClassesOf } from './settings.ts';

/** Kueue's limit. */
const MOST_POD_SETS = 18;

export interface Guarded extends Installation {
  readonly gang: Gang;
  readonly owners: V1OwnerReference[];
  readonly now: number;
}

function metadataOf(
  { gang, settings, controllerName, owners, now }: Guarded,
  name: string,
  labels: Strings,
): Draft['metadata'] {
  const annotations = stampAnnotation(gang.stamp, controllerName, name, gang.particularsAt(now));
  return { namespace: settings.placeholderNamespace, name, labels, annotations, ownerReferences: owners };
}

/** Placeholders are never Ready, so it allows no disruption, which the scheduler heeds, and yet stops no drain. */
export function budgetFor(guarded: Guarded, part: number): Draft {
  const { id, particulars } = guarded.gang;
  const matchLabels = { [ORDER_LABEL]: id, ...(particulars.counts.length > 1 && { [POD_SET_LABEL]: String(part) }) };
  return {
    metadata: metadataOf(guarded, budgetName(id, part), { [ORDER_LABEL]: id }),
    spec: { selector: { matchLabels }, minAvailable: 0, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
  };
}

/** A pod's anti-affinity binds others too. So it keeps off the placeholders that exist already, and the job's pods. */
export function markerFor(guarded: Guarded, node: string): Draft {
  const { gang, settings, priorityClasses } = guarded;
  const { id, stamp, particulars } = gang;
  const workload = { uid: stamp.workloadUid, evictions: stamp.evictions };
  const values = Array.from({ length: MOST_POD_SETS }, (_, podSet) => followValue(workload, podSet));
  const apart: V1PodAffinityTerm[] = [
    { topologyKey: HOSTNAME, labelSelector: { matchLabels: { [ORDER_LABEL]: id } } },
    {
      topologyKey: HOSTNAME,
      namespaces: [particulars.namespace],
      labelSelector: { matchExpressions: [{ key: FOLLOW_LABEL, operator: 'In', values }] },
    },
  ];
  const { plain, ahead } = priorityClassesOf(settings);
  const metadata = metadataOf(guarded, markerName(id, node), { [MARKER_LABEL]: id });
  return {
    metadata: {
      ...metadata,
      annotations: { ...metadata.annotations, 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' },
    },
    spec: {
      ...idlePod(settings.placeholderImage),
      nodeName: node,
      tolerations: [{ operator: 'Exists' }],
      affinity: { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: apart } },
      // The job's pods preempt the lowest priority first, which is then a placeholder.
      priorityClassName: priorityClasses.has(ahead) ? ahead : plain,
    },
  };
}
