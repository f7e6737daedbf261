/** The shape of a placeholder. Tenants write the source, so it is built from an allow-list. */
import type { V1Affinity, V1NodeSelector, V1PodSpec } from '@kubernetes/client-node';
import { effectiveRequests, resourcesFor } from '../../kueue/pods/requests.ts';
import { hostPortsOf, pick, placementOf } from '../../kueue/pods/scheduling-spec.ts';
import { allOf, requiredNodes } from '../../kueue/pods/selectors.ts';
import { CannotStandIn } from './cannot-stand-in.ts';
import { labelsOf, peerRules, type OrderedPodSet, type PeerRules } from './peers.ts';

export { CannotStandIn } from './cannot-stand-in.ts';
export { ORDER_LABEL, POD_SET_LABEL } from './peers.ts';

export interface PlaceholderOptions {
  readonly orderId: string;
  readonly image: string;
  readonly priorityClass: string;
  readonly activeDeadlineSeconds: number;
  /** The node affinities of the PersistentVolumes that the pod's claims are bound to. */
  readonly volumeTerms?: readonly V1NodeSelector[] | undefined;
  /** The job's namespace, for terms of anti-affinity that name it. */
  readonly namespace?: string | undefined;
  /** The order is for the growth of an elastic job. */
  readonly joinsRunningPods?: boolean | undefined;
}

/** The user of the pause image. Naming it lets any other image pass `runAsNonRoot` too. */
const PAUSE_USER = 65535;
const VOLUME_CURE = 'the step can leave volumes out with omit.volumes';

/** The names of the PersistentVolumeClaims that a pod uses. */
export function claimsOf(spec: V1PodSpec): string[] {
  return [...new Set((spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []))];
}

function refuseWhatCannotBeCarried(podSet: string, spec: V1PodSpec): void {
  const refuse = (field: string, reason: string): never => {
    throw new CannotStandIn(podSet, field, reason);
  };
  if (spec.nodeName) refuse('nodeName', 'the pod bypasses the scheduler, so it would not preempt its placeholder');
  if (spec.schedulerName && spec.schedulerName !== 'default-scheduler') {
    refuse('schedulerName', `"${spec.schedulerName}" may place and preempt pods by other rules`);
  }
  if (spec.resourceClaims?.length) refuse('resourceClaims', 'a claim cannot be used from another namespace');
  const [port] = hostPortsOf(spec);
  if (port) refuse(`hostPort ${port.hostPort}`, 'the restricted Pod Security level allows no host port');
  for (const volume of spec.volumes ?? []) {
    const [kind] = Object.keys(placementOf(volume) ?? {});
    if (kind && !volume.persistentVolumeClaim) {
      refuse(`the ${kind} volume "${volume.name}"`, `the nodes that can use it are not known; ${VOLUME_CURE}`);
    }
  }
}

function affinityOf(podSet: string, spec: V1PodSpec, peers: PeerRules, volumes: readonly V1NodeSelector[]): V1Affinity {
  const affinity: V1Affinity = {};
  const nodeAffinity = pick(spec.affinity?.nodeAffinity ?? {}, [
    'requiredDuringSchedulingIgnoredDuringExecution',
    'preferredDuringSchedulingIgnoredDuringExecution',
  ]);
  if (volumes.length > 0) {
    const nodes = allOf([requiredNodes(spec) ?? [], volumes].flat(), spec.nodeSelector);
    if (nodes.nodeSelectorTerms.length === 0) {
      throw new CannotStandIn(podSet, 'volumes', 'no node that the pod selects can reach all its PersistentVolumes');
    }
    nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution = nodes;
  }
  if (Object.keys(nodeAffinity).length > 0) affinity.nodeAffinity = nodeAffinity;
  if (peers.affinity.length > 0)
    affinity.podAffinity = { requiredDuringSchedulingIgnoredDuringExecution: peers.affinity };
  if (peers.antiAffinity.length > 0) {
    affinity.podAntiAffinity = { requiredDuringSchedulingIgnoredDuringExecution: peers.antiAffinity };
  }
  return affinity;
}

/** For the pod set at `index`. The templates are as the job's pods will be created, with their labels. */
export function placeholderSpec(
  podSets: readonly OrderedPodSet[],
  index: number,
  options: PlaceholderOptions,
): { spec: V1PodSpec; labels: Record<string, string> } {
  const podSet = podSets[index];
  if (!podSet) throw new RangeError(`the order has no pod set at index ${index}`);
  const source = podSet.template.spec ?? { containers: [] };
  refuseWhatCannotBeCarried(podSet.name, source);

  const gang = { ...options, podSets };
  const peers = peerRules(gang, podSet);
  const affinity = affinityOf(podSet.name, source, peers, options.volumeTerms ?? []);
  const spec: V1PodSpec = {
    containers: [
      {
        name: 'pause',
        image: options.image,
        // A runtime's overhead is in this sum, so the placeholder needs no RuntimeClass.
        resources: resourcesFor(effectiveRequests(source)),
        securityContext: {
          allowPrivilegeEscalation: false,
          capabilities: { drop: ['ALL'] },
          readOnlyRootFilesystem: true,
        },
      },
    ],
    ...pick(source, ['nodeSelector', 'tolerations']),
    ...(Object.keys(affinity).length > 0 && { affinity }),
    ...(peers.spread.length > 0 && { topologySpreadConstraints: peers.spread }),
    priorityClassName: options.priorityClass,
    activeDeadlineSeconds: options.activeDeadlineSeconds,
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, runAsUser: PAUSE_USER, seccompProfile: { type: 'RuntimeDefault' } },
  };
  return { spec: structuredClone(spec), labels: labelsOf(gang, index) };
}
