/** The pod templates that a request asks for. */
import type { V1Container, V1PodTemplateSpec, V1Toleration } from '@kubernetes/client-node';
import type { FlavorView } from '../../machines/rules/view.ts';
import type { CreateWrite } from '../../machines/rules/writes.ts';
import { digest, schedulingRequirements } from './canonical.ts';
import type { PodSet, PodSetAssignment, Workload } from './objects.ts';
import { assignmentOf, flavorsOf } from './workload-view.ts';

export interface RequestedPodSet {
  readonly name: string;
  count: number;
  readonly template: V1PodTemplateSpec;
}

export class TemplateError extends Error {
  constructor(
    readonly podSet: string,
    message: string,
  ) {
    super(message);
  }
}

const TOPOLOGY_GATE = 'kueue.x-k8s.io/topology';
const UNCONSTRAINED_ANNOTATION = 'kueue.x-k8s.io/podset-unconstrained-topology';

function isSameToleration(a: V1Toleration, b: V1Toleration): boolean {
  const parts = (t: V1Toleration): string => [t.key, t.operator || 'Equal', t.value, t.effect].join('\n');
  return parts(a) === parts(b);
}

function requestLimits({ resources }: Pick<V1Container, 'resources'>): void {
  if (resources?.limits) resources.requests = { ...resources.limits, ...resources.requests };
}

function templateFor(podSet: PodSet, assignment: PodSetAssignment, flavors: readonly FlavorView[]): V1PodTemplateSpec {
  const template = structuredClone(podSet.template);
  const spec = (template.spec ??= { containers: [] });
  const assigned = flavorsOf(assignment).flatMap((name) => flavors.find((flavor) => flavor.name === name) ?? []);
  for (const flavor of assigned) {
    for (const [label, value] of Object.entries(flavor.nodeLabels)) {
      const selected = spec.nodeSelector && Object.hasOwn(spec.nodeSelector, label) ? spec.nodeSelector[label] : value;
      if (selected !== value) {
        throw new TemplateError(
          podSet.name,
          `node label ${label}=${value} of ResourceFlavor "${flavor.name}" conflicts with the nodeSelector ${label}=${selected}`,
        );
      }
      spec.nodeSelector = { ...spec.nodeSelector, [label]: value };
    }
    for (const toleration of flavor.tolerations) {
      if (!spec.tolerations?.some((other) => isSameToleration(other, toleration)))
        (spec.tolerations ??= []).push(toleration);
    }
  }
  if (assignment.topologyAssignment) {
    if (!spec.schedulingGates?.some(({ name }) => name === TOPOLOGY_GATE))
      (spec.schedulingGates ??= []).push({ name: TOPOLOGY_GATE });
    const { required, preferred, unconstrained } = podSet.topologyRequest ?? {};
    if ((required ?? preferred ?? unconstrained) === undefined) {
      template.metadata = {
        ...template.metadata,
        annotations: { ...template.metadata?.annotations, [UNCONSTRAINED_ANNOTATION]: 'true' },
      };
    }
  }
  [spec, ...(spec.initContainers ?? []), ...(spec.containers ?? [])].forEach(requestLimits);
  return template;
}

/** Merges what will really be requested, so flavors and limits count. */
export function requestedPodSets(workload: Workload, { stamp, config, flavors }: CreateWrite): RequestedPodSet[] {
  const merged = new Map<string, RequestedPodSet>();
  for (const podSet of workload.spec?.podSets ?? []) {
    const assignment = assignmentOf(workload, podSet.name);
    if (!assignment || !stamp.podSets.includes(podSet.name)) continue;
    const template = templateFor(podSet, assignment, flavors);
    const count = assignment.count ?? podSet.count;
    const compared = config.mergePolicy === 'IdenticalPodTemplates' ? template : schedulingRequirements(template.spec);
    const identity = config.mergePolicy ? digest(compared, 64) : podSet.name;
    const first = merged.get(identity);
    if (first) first.count += count;
    else merged.set(identity, { name: podSet.name, count, template });
  }
  return [...merged.values()];
}
