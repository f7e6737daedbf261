/** Where a placeholder may run, and the room that it takes. */
import type { V1PodSpec } from '@kubernetes/client-node';
import { PORT_LABEL_PREFIX } from '../../../machines/rules/pod-set-updates.ts';
import type { Amounts, Strings } from '../../../machines/rules/view.ts';
import { effectiveRequests } from '../../pods/requests.ts';
import { hostPortNames, pick } from '../../pods/scheduling-spec.ts';
import { requiredNodes } from '../../pods/selectors.ts';
import { shared, sharedShape } from '../../util/sharing.ts';
import { HOSTNAME, ORDER_LABEL } from './labels.ts';
import { ONE_TO_A_NODE } from './packing.ts';

/** Those that are alike share one. */
export interface Shape {
  /** Only what selects nodes. */
  readonly spec: V1PodSpec;
  readonly takes: Amounts;
  readonly isApart: boolean;
  /** The labels of which it needs the value that the rest of its gang has. */
  readonly follows: readonly string[];
}

/** Stands for claimed devices, which no node lists among its resources. */
export const CLAIMED = `${ONE_TO_A_NODE}claims`;

/** What a pod takes on a node, be it a job's or a placeholder, whose labels name its ports. */
export function takesOf(spec: V1PodSpec, labels: Strings = {}): Amounts {
  const labelled = Object.keys(labels).flatMap((key) =>
    key.startsWith(PORT_LABEL_PREFIX) ? key.slice(PORT_LABEL_PREFIX.length) : [],
  );
  const ports = [...hostPortNames(spec), ...labelled].map((port) => [ONE_TO_A_NODE + port, 1] as const);
  const claimed = spec.resourceClaims?.length ? { [CLAIMED]: 1 } : undefined;
  return sharedShape({ pods: 1, ...effectiveRequests(spec), ...Object.fromEntries(ports), ...claimed });
}

/** The same pod, for one node only. No autoscaler makes a node for it. */
export function pinned(spec: V1PodSpec, node: string): V1PodSpec {
  const pin = { key: 'metadata.name', operator: 'In', values: [node] };
  const nodeSelectorTerms = (requiredNodes(spec)?.nodeSelectorTerms ?? [{}]).map((term) => ({
    ...term,
    matchFields: [...(term.matchFields ?? []), pin],
  }));
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return { ...spec, affinity: { ...spec.affinity, nodeAffinity } };
}

function selectingPart(spec: V1PodSpec, isPinned: boolean): V1PodSpec {
  const nodeSelectorTerms = (requiredNodes(spec)?.nodeSelectorTerms ?? [])
    .map(({ matchExpressions = [], matchFields = [] }) => ({
      matchExpressions,
      matchFields: isPinned ? matchFields.slice(0, -1) : matchFields,
    }))
    .filter(({ matchExpressions, matchFields }) => matchExpressions.length + matchFields.length > 0);
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  return {
    containers: [],
    ...pick(spec, ['nodeSelector', 'tolerations']),
    ...(nodeSelectorTerms.length > 0 && { affinity }),
  };
}

const intern = shared((shape: Shape) => shape);

export function shapeOf(spec: V1PodSpec = { containers: [] }, labels?: Strings, isPinned = false): Shape {
  const { podAffinity, podAntiAffinity } = spec.affinity ?? {};
  const isApart = (podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).some(
    ({ topologyKey, labelSelector }) => topologyKey === HOSTNAME && labelSelector?.matchLabels?.[ORDER_LABEL],
  );
  const follows = (podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []).map(
    ({ topologyKey }) => topologyKey,
  );
  return intern({ spec: selectingPart(spec, isPinned), takes: takesOf(spec, labels), isApart, follows });
}

export function narrowed(shape: Shape, labels: Strings): Shape {
  return intern({ ...shape, spec: { ...shape.spec, nodeSelector: { ...shape.spec.nodeSelector, ...labels } } });
}
