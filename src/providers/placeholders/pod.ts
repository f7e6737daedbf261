/** The shape of a placeholder. Tenants write the source, so it is built from an allow-list. */
import type {
  V1Affinity,
  V1NodeSelector,
  V1PodAffinityTerm,
  V1PodResourceClaim,
  V1PodSpec,
} from '@kubernetes/client-node';
import { FOLLOW_LABEL, portLabels } from '../../../machines/rules/pod-set-updates.ts';
import { effectiveRequests, resourcesFor } from '../../pods/requests.ts';
import { hostPortNames, pick, placementOf } from '../../pods/scheduling-spec.ts';
import { allOf, requiredNodes } from '../../pods/selectors.ts';
import { CannotStandIn } from './cannot-stand-in.ts';
import { HOSTNAME } from './labels.ts';
import { labelsOf, peerRules, type OrderedPodSet, type PeerRules } from './peers.ts';

export interface PlaceholderOptions {
  readonly orderId: string;
  readonly image: string;
  readonly priorityClass: string;
  /** The nodes that can reach each of the pod's volumes, and each device that it shares with others. */
  readonly reaches?: readonly V1NodeSelector[] | undefined;
  /** The labels that Kueue needs on a node of a topology. */
  readonly topologyLevels?: readonly string[] | undefined;
  /** In place of the pod's own. */
  readonly resourceClaims?: readonly V1PodResourceClaim[] | undefined;
  /** Those that the step allows. */
  readonly schedulers?: readonly string[] | undefined;
  /** The job's namespace, for terms of anti-affinity that name it. */
  readonly namespace?: string | undefined;
  /** The values that the job's own pods will have in the label by which they are followed. */
  readonly followedAs?: readonly string[] | undefined;
  /** The order is for the growth of an elastic job. */
  readonly joinsRunningPods?: boolean | undefined;
}

/** The user of the pause image. Naming it lets any other image pass `runAsNonRoot` too. */
const PAUSE_USER = 65535;
/** They place and preempt pods as kube-scheduler does. GKE's only packs them tighter. */
const KNOWN_SCHEDULERS = ['default-scheduler', 'gke.io/optimize-utilization-scheduler'];
/** Nothing sets it, so a placeholder is never Ready, and a drain can evict it in spite of its budget. */
const NEVER_READY = 'kueue-usher.dev/never-ready';

export const hasKnownScheduler = ({ schedulerName }: V1PodSpec): boolean =>
  !schedulerName || KNOWN_SCHEDULERS.includes(schedulerName);

function refuseWhatCannotBeCarried(podSet: string, spec: V1PodSpec, schedulers: readonly string[] = []): void {
  const refuse = (field: string, reason: string): never => {
    throw new CannotStandIn(podSet, field, reason);
  };
  if (spec.nodeName)
    refuse('nodeName', 'the pod bypasses the scheduler; select the node by its hostname label instead');
  if (!hasKnownScheduler(spec) && !schedulers.includes(spec.schedulerName ?? ''))
    refuse('schedulerName', `the step's allow.schedulers does not list "${spec.schedulerName}"`);
  for (const volume of spec.volumes ?? []) {
    const [kind] = Object.keys(placementOf(volume) ?? {});
    if (kind && !volume.persistentVolumeClaim && !volume.ephemeral)
      refuse(
        `the ${kind} volume "${volume.name}"`,
        'the nodes that can use it are not known; use a PersistentVolumeClaim, or set omit.volumes on the step',
      );
  }
}

function affinityOf(podSet: string, spec: V1PodSpec, peers: PeerRules, options: PlaceholderOptions): V1Affinity {
  const affinity: V1Affinity = {};
  const nodeAffinity = pick(spec.affinity?.nodeAffinity ?? {}, [
    'requiredDuringSchedulingIgnoredDuringExecution',
    'preferredDuringSchedulingIgnoredDuringExecution',
  ]);
  // Every node has a hostname, and Karpenter makes none for a pod that asks about it.
  const matchExpressions = (options.topologyLevels ?? []).flatMap((key) =>
    key === HOSTNAME ? [] : { key, operator: 'Exists' },
  );
  const more = [
    ...(options.reaches ?? []),
    ...(matchExpressions.length > 0 ? [{ nodeSelectorTerms: [{ matchExpressions }] }] : []),
  ];
  if (more.length > 0) {
    const nodes = allOf([requiredNodes(spec) ?? [], more].flat(), spec.nodeSelector);
    if (nodes.nodeSelectorTerms.length === 0)
      throw new CannotStandIn(
        podSet,
        'volumes',
        'no node that the pod selects can reach all its PersistentVolumes',
        true,
      );
    nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution = nodes;
  }
  if (Object.keys(nodeAffinity).length > 0) affinity.nodeAffinity = nodeAffinity;
  if (peers.affinity.length > 0)
    affinity.podAffinity = { requiredDuringSchedulingIgnoredDuringExecution: peers.affinity };
  const ports = Object.keys(portLabels(hostPortNames(spec)));
  const apart = [...peers.antiAffinity, ...ports.map((key) => awayFrom(key, options.followedAs))];
  if (apart.length > 0) affinity.podAntiAffinity = { requiredDuringSchedulingIgnoredDuringExecution: apart };
  return affinity;
}

/**
 * The restricted Pod Security level allows no host port, so pods that share one are kept apart by a label. The job's
 * own are exempt: kube-scheduler may leave a pod waiting for minutes after the pod that repelled it has gone.
 */
function awayFrom(key: string, own: readonly string[] = []): V1PodAffinityTerm {
  const others = own.length > 0 ? [{ key: FOLLOW_LABEL, operator: 'NotIn', values: [...own] }] : [];
  return {
    topologyKey: HOSTNAME,
    namespaceSelector: {},
    labelSelector: { matchExpressions: [{ key, operator: 'Exists' }, ...others] },
  };
}

/** A pod that does nothing, and that the restricted Pod Security level allows. */
export function idlePod(image: string, requests: Readonly<Record<string, number>> = {}): V1PodSpec {
  const securityContext = {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    readOnlyRootFilesystem: true,
  };
  return {
    containers: [{ name: 'pause', image, resources: resourcesFor(requests), securityContext }],
    terminationGracePeriodSeconds: 0,
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    securityContext: { runAsNonRoot: true, runAsUser: PAUSE_USER, seccompProfile: { type: 'RuntimeDefault' } },
  };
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
  refuseWhatCannotBeCarried(podSet.name, source, options.schedulers);

  const gang = { ...options, podSets };
  const peers = peerRules(gang, podSet);
  const affinity = affinityOf(podSet.name, source, peers, options);
  const spec: V1PodSpec = {
    // A runtime's overhead is in this sum, so the placeholder needs no RuntimeClass.
    ...idlePod(options.image, effectiveRequests(source)),
    ...pick(source, ['nodeSelector', 'tolerations', 'schedulerName']),
    ...(Object.keys(affinity).length > 0 && { affinity }),
    ...(peers.spread.length > 0 && { topologySpreadConstraints: peers.spread }),
    ...(options.resourceClaims?.length ? { resourceClaims: [...options.resourceClaims] } : undefined),
    priorityClassName: options.priorityClass,
    readinessGates: [{ conditionType: NEVER_READY }],
  };
  return { spec: structuredClone(spec), labels: { ...labelsOf(gang, index), ...portLabels(hostPortNames(source)) } };
}
