/** Where a pod fits, in a form that is equal for pods that fit in the same places. */
import type {
  V1LabelSelector,
  V1NodeSelectorTerm,
  V1PodAffinity,
  V1PodAffinityTerm,
  V1PodSpec,
  V1Taint,
  V1Toleration,
  V1TopologySpreadConstraint,
} from '@kubernetes/client-node';
import { digest } from '../kueue/canonical.ts';
import { byValue, containerRequests, isSidecar, podLevelRequests } from './requests.ts';
import { hostPortsOf, placementOf } from './scheduling-spec.ts';
import { asSet, meets, requiredNodes, requirementsOf, termsOf } from './selectors.ts';
import type { Labels, PodSelection, Requirement } from './selectors.ts';
import { simplest, tolerates } from './tolerations.ts';

const requirements = (list: readonly Requirement[] = []): object[] =>
  asSet(list.map(({ key, operator, values }) => ({ key, operator, values: asSet(values ?? []) })));

const nodeTerm = (term: V1NodeSelectorTerm | undefined): object => ({
  labels: requirements(term?.matchExpressions),
  fields: requirements(term?.matchFields),
});

/** An absent selector matches nothing, and an empty one everything. */
const selector = (given: V1LabelSelector | undefined): object | undefined =>
  given && { all: requirements(requirementsOf(given)) };

/** The server copies these keys into a pod's selector, and there they say nothing more. */
function selection({ labelSelector, matchLabelKeys, mismatchLabelKeys }: PodSelection): object {
  const resolved = new Set(requirementsOf(labelSelector ?? {}).map(({ key }) => key));
  const open = (keys: string[] = []): string[] => asSet(keys.filter((key) => !resolved.has(key)));
  return { pods: selector(labelSelector), same: open(matchLabelKeys), other: open(mismatchLabelKeys) };
}

const podTerm = (term: V1PodAffinityTerm): object => ({
  ...selection(term),
  topologyKey: term.topologyKey,
  namespaces: asSet(term.namespaces ?? []),
  namespaceSelector: selector(term.namespaceSelector),
});

const podRules = (rules: V1PodAffinity | undefined): object => ({
  required: asSet((rules?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map(podTerm)),
  preferred: asSet(
    (rules?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(({ weight, podAffinityTerm }) => ({
      weight,
      term: podAffinityTerm && podTerm(podAffinityTerm),
    })),
  ),
});

const spread = (constraint: V1TopologySpreadConstraint): object => ({
  ...selection(constraint),
  topologyKey: constraint.topologyKey,
  whenUnsatisfiable: constraint.whenUnsatisfiable,
  maxSkew: constraint.maxSkew,
  minDomains: constraint.minDomains ?? 1,
  nodeAffinityPolicy: constraint.nodeAffinityPolicy ?? 'Honor',
  nodeTaintsPolicy: constraint.nodeTaintsPolicy ?? 'Ignore',
});

/** The server gives these two to every pod. They only put off its eviction from a node that has failed. */
const isGivenToAll = ({ key, effect }: V1Toleration): boolean =>
  effect === 'NoExecute' && (key === 'node.kubernetes.io/not-ready' || key === 'node.kubernetes.io/unreachable');

/** The devices that a pod claims. What the pod calls them means nothing, but two of a kind are more than one. */
export const deviceClaimsOf = (spec: V1PodSpec): string[] =>
  (spec.resourceClaims ?? [])
    .map((claim) => `${claim.resourceClaimName ?? ''}/${claim.resourceClaimTemplateName ?? ''}`)
    .sort();

/** All that decides where a pod fits but the amounts. Priority is no part of it: it decides when, and not where. */
export function constraintsOf(spec: V1PodSpec): object {
  const { nodeAffinity, podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const required = requiredNodes(spec);
  const preferred = nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [];
  return {
    nodeName: spec.nodeName || undefined,
    nodeSelector: asSet(Object.entries(spec.nodeSelector ?? {})),
    requiredNodes: required && { anyOf: asSet(termsOf(required).map(nodeTerm)) },
    preferredNodes: asSet(preferred.map(({ weight, preference }) => ({ weight, term: nodeTerm(preference) }))),
    podAffinity: podRules(podAffinity),
    podAntiAffinity: podRules(podAntiAffinity),
    spread: asSet((spec.topologySpreadConstraints ?? []).map(spread)),
    tolerations: simplest((spec.tolerations ?? []).filter((toleration) => !isGivenToAll(toleration))),
    hostPorts: asSet(hostPortsOf(spec)),
    volumes: (spec.volumes ?? [])
      .flatMap((volume) => placementOf(volume) ?? [])
      .map((placement) => digest(placement))
      .sort(),
    resourceClaims: deviceClaimsOf(spec),
    runtimeClassName: spec.runtimeClassName || undefined,
    schedulerName: spec.schedulerName || 'default-scheduler',
    os: spec.os?.name,
  };
}

/** For `digest`. A stored template gives the same as the one that was sent. */
export function fitOf(spec: V1PodSpec): object {
  return {
    ...constraintsOf(spec),
    containers: (spec.containers ?? []).map((container) => byValue(containerRequests(container)).join()).sort(),
    // Here the order matters: an init container runs beside the sidecars that came before it.
    initContainers: (spec.initContainers ?? []).map((container) => ({
      sidecar: isSidecar(container),
      amounts: byValue(containerRequests(container)),
    })),
    podAmounts: byValue(podLevelRequests(spec)),
    overheadAmounts: byValue(spec.overhead),
  };
}

export interface NodeTraits {
  readonly name: string;
  readonly labels?: Labels | undefined;
  readonly taints?: readonly V1Taint[] | undefined;
}

/** Whether the pod's selector, required node affinity and tolerations allow this node, whatever room it has. */
export function matchesNode(spec: V1PodSpec, { name, labels, taints = [] }: NodeTraits): boolean {
  const required = requiredNodes(spec);
  const matches = (term: V1NodeSelectorTerm): boolean =>
    meets(labels, term.matchExpressions) && meets({ 'metadata.name': name }, term.matchFields);
  return (
    (!spec.nodeName || spec.nodeName === name) &&
    meets(labels, requirementsOf({ matchLabels: spec.nodeSelector })) &&
    (!required || termsOf(required).some(matches)) &&
    taints.every((taint) => taint.effect === 'PreferNoSchedule' || tolerates(spec.tolerations ?? [], taint))
  );
}
