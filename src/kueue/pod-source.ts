/** What a Workload says of its pods. pods/ works out from this what they will really ask for. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import type { CheckView, Colocation, PodSetUpdate, PodSetView, Strings } from '../../machines/rules/view.ts';
import type { TopologyRequest } from './objects.ts';

export const ELASTIC_ANNOTATION = 'kueue.x-k8s.io/elastic-job';

/** Reads the annotations of a check's podSetUpdate. Only the providers know which are theirs. */
export type OrderNamedBy = (annotations?: Strings) => Pick<CheckView, 'consumes' | 'placed'>;

/** A pod set with what Kueue has assigned to it. */
export interface PodSource {
  readonly name: string;
  readonly count: number;
  readonly template: V1PodTemplateSpec;
  /** By resource. Absent while it has no assignment. */
  readonly flavors?: Strings;
  /** The quota that all its pods together hold. */
  readonly reserved?: Strings;
  readonly topologyRequest?: TopologyRequest;
  /** Present once Kueue has placed it in a topology: whether it asked for one. */
  readonly askedForTopology?: boolean;
  /** What other kinds of admission check have said that Kueue is to add to its pods. */
  readonly additions?: readonly Addition[];
}

export interface Addition extends Pick<PodSetUpdate, 'nodeSelector' | 'tolerations'> {
  readonly check: string;
}

export interface PodShape {
  /** With only what bears on scheduling: no image, command or environment. */
  readonly sources: readonly PodSource[];
  readonly podSets: readonly PodSetView[];
  readonly colocations?: readonly Colocation[];
  /** A digest of what was assigned. Stamps store it, so it must never change. */
  readonly assignment: string;
}
