/** What a Workload's pods need, worked out once for all Workloads that are alike. */
import type { V1LimitRange, V1PodSpec, V1PriorityClass, V1RuntimeClass } from '@kubernetes/client-node';
import type { PodNeeds, PodSetView } from '../../machines/rules/view.ts';
import { digest, schedulingRequirements } from '../kueue/canonical.ts';
import type { Workload } from '../kueue/objects.ts';
import type { OrderNamedBy, PodShape, PodSource } from '../kueue/pod-source.ts';
import { shared } from '../util/sharing.ts';
import { asCreated, type PodDefaults } from './defaults.ts';
import { constraintsOf } from './fit.ts';
import { MOST_SLICES, ownColocations } from './own-colocations.ts';
import { effectiveRequests } from './requests.ts';
import { hostPortNames, schedulingSpec } from './scheduling-spec.ts';
import { labelsAmong, requiredNodes, termsOf } from './selectors.ts';
import { flavorsOf, selectedKeysIn, sourcesOf } from './templates.ts';

function trimmed(sources: readonly PodSource[]): PodSource[] {
  const selected = selectedKeysIn(sources);
  return sources.map(({ name, count, flavors, reserved, topologyRequest, additions, template }) => {
    const metadata = selected.size > 0 ? { labels: labelsAmong(template.metadata?.labels, selected) } : undefined;
    const spec = template.spec && schedulingSpec(template.spec);
    return { name, count, flavors, reserved, topologyRequest, additions, template: { metadata, spec } };
  });
}

function needsOf({ template, flavors = {} }: PodSource, defaults: PodDefaults): PodNeeds {
  let spec: V1PodSpec = template.spec ?? { containers: [] };
  try {
    spec = asCreated(spec, defaults, template.metadata?.labels);
  } catch {
    // The same error refuses the order, and reaches the check from there.
  }
  const requests = effectiveRequests(spec);
  // Kueue assigns a flavor to each resource that it counts, which takes in those that it maps from claimed devices.
  const resources = [...new Set([...Object.keys(requests), ...Object.keys(flavors)])];
  const required = requiredNodes(spec);
  return {
    requests,
    resources,
    nodeSelector: spec.nodeSelector ?? {},
    nodeTerms: required && termsOf(required).map(({ matchExpressions = [] }) => matchExpressions),
    hostPorts: hostPortNames(spec),
    claimsDevices: Boolean(spec.resourceClaims?.length),
    constraints: digest(constraintsOf(spec)),
  };
}

function shapeOf(sources: readonly PodSource[], defaults: PodDefaults): PodShape {
  const podSets = sources.map((source): PodSetView => {
    const { name, count, template, topologyRequest } = source;
    const replicas = topologyRequest?.subGroupCount;
    const containers = [...(template.spec?.initContainers ?? []), ...(template.spec?.containers ?? [])];
    const named = containers.flatMap(({ resources }) => Object.keys({ ...resources?.requests, ...resources?.limits }));
    return {
      name,
      count,
      resources: [...new Set(named)],
      flavors: flavorsOf(source),
      needs: needsOf(source, defaults),
      replicas: replicas && replicas > 0 ? Math.min(replicas, MOST_SLICES) : undefined,
    };
  });
  // Never topology, which Kueue fills in after Ready. The requirements, since a spec can change between reservations.
  const assigned = sources.map(({ name, count, flavors = {}, template }) => [
    name,
    count,
    Object.keys(flavors).length > 0 ? flavors : undefined,
    schedulingRequirements(template.spec),
  ]);
  return { sources, podSets, colocations: ownColocations(sources), assignment: digest(assigned) };
}

interface Namespace {
  readonly defaults: PodDefaults;
  readonly shapeOf: (sources: readonly PodSource[]) => PodShape;
}

export class PodShapes {
  /** By namespace, then by name. */
  readonly limitRanges = new Map<string, Map<string, V1LimitRange>>();
  readonly runtimeClasses = new Map<string, V1RuntimeClass>();
  readonly priorityClasses = new Map<string, V1PriorityClass>();
  /** Namespaces with no LimitRange share the entry ''. */
  readonly #namespaces = new Map<string, Namespace>();

  constructor(private readonly orderNamedBy: OrderNamedBy) {}

  /** The same object until `forget` is called. */
  defaultsIn(namespace: string): PodDefaults {
    return this.#namespace(namespace).defaults;
  }

  of(workload: Workload): PodShape {
    return this.again(workload.metadata.namespace ?? '', trimmed(sourcesOf(workload, this.orderNamedBy)));
  }

  again(namespace: string, sources: readonly PodSource[]): PodShape {
    return this.#namespace(namespace).shapeOf(sources);
  }

  /** After a change to the defaults of one namespace, or of all. */
  forget(namespace?: string): void {
    if (namespace === undefined) this.#namespaces.clear();
    else this.#namespaces.delete(namespace);
  }

  #namespace(name: string): Namespace {
    const limitRanges = this.limitRanges.get(name);
    const key = limitRanges ? name : '';
    let namespace = this.#namespaces.get(key);
    if (!namespace) {
      const { runtimeClasses, priorityClasses } = this;
      const defaults = { limitRanges: [...(limitRanges?.values() ?? [])], runtimeClasses, priorityClasses };
      namespace = { defaults, shapeOf: shared((sources: readonly PodSource[]) => shapeOf(sources, defaults)) };
      this.#namespaces.set(key, namespace);
    }
    return namespace;
  }
}
