/** A job's rules about its own pods (spread, affinity and anti-affinity), rewritten to hold among its placeholders. */
import type {
  V1LabelSelector,
  V1PodAffinityTerm,
  V1PodTemplateSpec,
  V1TopologySpreadConstraint,
} from '@kubernetes/client-node';
import { PER_POD_LABELS } from '../../pods/labels.ts';
import { pick } from '../../pods/scheduling-spec.ts';
import { keyRequirements, labelOf, meets, requirementsOf, type Requirement } from '../../pods/selectors.ts';
import { CannotStandIn } from './cannot-stand-in.ts';
import { ORDER_LABEL, POD_SET_LABEL } from './labels.ts';

const NAMESPACE_LABEL = 'kubernetes.io/metadata.name';

export interface OrderedPodSet {
  readonly name: string;
  readonly template: V1PodTemplateSpec;
}

export interface Peers {
  readonly orderId: string;
  readonly podSets: readonly OrderedPodSet[];
  /** The job's. Without it, a term that lists namespaces is taken to be about other pods. */
  readonly namespace?: string | undefined;
  readonly joinsRunningPods?: boolean | undefined;
}

export interface PeerRules {
  readonly affinity: V1PodAffinityTerm[];
  readonly antiAffinity: V1PodAffinityTerm[];
  readonly spread: V1TopologySpreadConstraint[];
}

/** A constraint of spread has the same fields for selecting pods, but for the namespaces. */
type Term = V1PodAffinityTerm;

/** What a pod only prefers keeps it off no node. Nor does anti-affinity with no selector, which matches no pod. */
function requiredRules({ template: { spec } }: OrderedPodSet): PeerRules {
  const { podAffinity, podAntiAffinity } = spec?.affinity ?? {};
  const apart = podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
  return {
    affinity: podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [],
    antiAffinity: apart.filter((term) => term.labelSelector),
    spread: (spec?.topologySpreadConstraints ?? []).filter((one) => one.whenUnsatisfiable === 'DoNotSchedule'),
  };
}

function reachesNamespace({ namespaces = [], namespaceSelector }: Term, namespace: string | undefined): boolean {
  if (namespace !== undefined && namespaces.includes(namespace)) return true;
  if (!namespaceSelector) return namespaces.length === 0;
  // Of a namespace's labels, only its name is known here.
  return requirementsOf(namespaceSelector).every(
    (one) => namespace !== undefined && one.key === NAMESPACE_LABEL && meets({ [NAMESPACE_LABEL]: namespace }, [one]),
  );
}

const demandsOf = (term: Term, owner: OrderedPodSet): Requirement[] => [
  ...requirementsOf(term.labelSelector ?? {}),
  ...keyRequirements(term, owner.template.metadata?.labels),
];

/** The indexes of the pod sets whose pods a term of `owner` selects. */
function selectedBy(term: Term, owner: OrderedPodSet, { podSets, namespace }: Peers): number[] {
  if (!term.labelSelector || !reachesNamespace(term, namespace)) return [];
  const demands = demandsOf(term, owner);
  return podSets.flatMap(({ template }, index) => (meets(template.metadata?.labels, demands) ? index : []));
}

export function labelsOf({ orderId, podSets }: Peers, index: number): Record<string, string> {
  return { [ORDER_LABEL]: orderId, ...(podSets.length > 1 && { [POD_SET_LABEL]: String(index) }) };
}

export function peerRules(peers: Peers, owner: OrderedPodSet): PeerRules {
  const cure = 'make the rule a preferred one, or use a step that is Ready when its request is provisioned';
  const selectorFor = (term: Term, field: string): V1LabelSelector => {
    const keys = demandsOf(term, owner).map(({ key }) => key);
    const perPod = [...keys, ...(term.matchLabelKeys ?? []), ...(term.mismatchLabelKeys ?? [])].find((key) =>
      PER_POD_LABELS.has(key),
    );
    if (perPod)
      throw new CannotStandIn(owner.name, field, `it selects by ${perPod}, which differs from pod to pod; ${cure}`);
    const selected = selectedBy(term, owner, peers);
    if (selected.length === 0)
      throw new CannotStandIn(owner.name, field, `it selects pods outside this order; ${cure}`);
    if (peers.joinsRunningPods)
      throw new CannotStandIn(owner.name, field, `it selects pods of the job that already run; ${cure}`);
    const matchLabels = { [ORDER_LABEL]: peers.orderId };
    if (selected.length === peers.podSets.length) return { matchLabels };
    return { matchLabels, matchExpressions: [{ key: POD_SET_LABEL, operator: 'In', values: selected.map(String) }] };
  };

  const { affinity, antiAffinity, spread } = requiredRules(owner);
  return {
    // Pods that select one domain are in it together anyway.
    affinity: affinity
      .filter(({ topologyKey }) => labelOf(owner.template.spec?.nodeSelector, topologyKey) === undefined)
      .map((term) => ({ topologyKey: term.topologyKey, labelSelector: selectorFor(term, 'affinity.podAffinity') })),
    antiAffinity: antiAffinity.map((term) => ({
      topologyKey: term.topologyKey,
      labelSelector: selectorFor(term, 'affinity.podAntiAffinity'),
    })),
    spread: spread.map((one) => ({
      ...pick(one, [
        'topologyKey',
        'whenUnsatisfiable',
        'maxSkew',
        'minDomains',
        'nodeAffinityPolicy',
        'nodeTaintsPolicy',
      ]),
      // With an empty selector it counts no pods, but still keeps the pod off nodes that lack the topology key.
      ...(one.labelSelector &&
        demandsOf(one, owner).length > 0 && { labelSelector: selectorFor(one, 'topologySpreadConstraints') }),
    })),
  };
}
