/** The pods that an order asks for. Workers build them from the live Workload, and verify them from its trimmed copy. */
import type { V1Container, V1PodSpec, V1PodTemplateSpec, V1Toleration } from '@kubernetes/client-node';
import { entryOf } from '../../machines/rules/progress.ts';
import type { FlavorView, Growth, MergePolicy, Stamp, Strings } from '../../machines/rules/view.ts';
import { messageOf } from '../errors.ts';
import { digest } from './canonical.ts';
import type { PodSet, Workload } from './objects.ts';
import { asCreated, type PodDefaults } from './pods/defaults.ts';
import { fitOf } from './pods/fit.ts';
import { controllerLabels } from './pods/labels.ts';
import { largest, omitted } from './pods/reshape.ts';
import { podSelectionsOf } from './pods/selectors.ts';

/** A pod set with what Kueue has assigned to it. */
export interface PodSource {
  readonly name: string;
  readonly count: number;
  readonly template: V1PodTemplateSpec;
  /** By resource. Absent while it has no assignment. */
  readonly flavors?: Strings;
  /** Present once Kueue has placed it in a topology: whether it asked for one. */
  readonly askedForTopology?: boolean;
}

export interface OrderedPodSet {
  readonly name: string;
  readonly count: number;
  readonly template: V1PodTemplateSpec;
}

/** What an order is built from, beside the pods. */
export interface OrderInputs {
  readonly stamp: Stamp;
  readonly flavors: ReadonlyMap<string, FlavorView>;
  readonly defaults: PodDefaults;
  readonly growth?: Growth;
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

export function selectsPods({ spec }: V1PodTemplateSpec): boolean {
  return spec !== undefined && podSelectionsOf(spec).length > 0;
}

export function sourcesOf({ metadata, spec, status }: Workload): PodSource[] {
  return (spec?.podSets ?? []).map(({ name, count, template, topologyRequest }: PodSet) => {
    const assignment = status?.admission?.podSetAssignments.find((each) => each.name === name);
    const { required, preferred, unconstrained } = topologyRequest ?? {};
    // Kueue strips the labels that the job's controller adds, and a rule among the job's own pods may select on them.
    const labels = selectsPods(template) && {
      ...template.metadata?.labels,
      ...controllerLabels(metadata.ownerReferences, name),
    };
    return {
      name,
      count: assignment?.count ?? count,
      template: labels ? { ...template, metadata: { ...template.metadata, labels } } : template,
      flavors: assignment && (assignment.flavors ?? {}),
      askedForTopology: assignment?.topologyAssignment && (required ?? preferred ?? unconstrained) !== undefined,
    };
  });
}

export function flavorsOf({ flavors }: PodSource): string[] | undefined {
  return flavors && [...new Set(Object.values(flavors))].sort();
}

function isSameToleration(a: V1Toleration, b: V1Toleration): boolean {
  const parts = (t: V1Toleration): string => [t.key, t.operator || 'Equal', t.value, t.effect].join('\n');
  return parts(a) === parts(b);
}

/** As Kueue adds a flavor's, or a podSetUpdate's. */
function addPlacement(
  spec: V1PodSpec,
  origin: string,
  labels: Strings = {},
  tolerations: readonly V1Toleration[] = [],
): void {
  for (const [label, value] of Object.entries(labels)) {
    const selected = entryOf(spec.nodeSelector, label) ?? value;
    if (selected !== value)
      throw new Error(`node label ${label}=${value} of ${origin} conflicts with the nodeSelector ${label}=${selected}`);
    spec.nodeSelector = { ...spec.nodeSelector, [label]: value };
  }
  for (const toleration of tolerations)
    if (!spec.tolerations?.some((other) => isSameToleration(other, toleration)))
      (spec.tolerations ??= []).push(toleration);
}

function gateOnTopology(template: V1PodTemplateSpec, spec: V1PodSpec, askedForTopology: boolean): void {
  if (!spec.schedulingGates?.some(({ name }) => name === TOPOLOGY_GATE))
    (spec.schedulingGates ??= []).push({ name: TOPOLOGY_GATE });
  if (askedForTopology) return;
  const annotations = { ...template.metadata?.annotations, [UNCONSTRAINED_ANNOTATION]: 'true' };
  template.metadata = { ...template.metadata, annotations };
}

function requestLimits({ resources }: Pick<V1Container, 'resources'>): void {
  if (resources?.limits) resources.requests = { ...resources.limits, ...resources.requests };
}

function templateFor(source: PodSource, { stamp: { terms }, flavors, defaults }: OrderInputs): V1PodTemplateSpec {
  const template = structuredClone(source.template);
  const spec = (template.spec ??= { containers: [] });
  for (const name of flavorsOf(source) ?? []) {
    const flavor = flavors.get(name);
    if (!flavor) throw new Error(`ResourceFlavor "${name}" does not exist`);
    addPlacement(spec, `ResourceFlavor "${name}"`, flavor.nodeLabels, flavor.tolerations);
  }
  if (source.askedForTopology !== undefined) gateOnTopology(template, spec, source.askedForTopology);
  if (!terms) {
    // Version 0.1 added nothing more, and its orders are judged by its rule.
    [spec, ...(spec.initContainers ?? []), ...(spec.containers ?? [])].forEach(requestLimits);
    return template;
  }
  const { nodeSelector, tolerations, omit } = terms.shaping ?? {};
  addPlacement(spec, 'the step', nodeSelector, tolerations);
  const created = asCreated(spec, defaults, template.metadata?.labels);
  return { ...template, spec: omit ? omitted(created, omit) : created };
}

function blaming<T>(podSet: string, build: () => T): T {
  try {
    return build();
  } catch (error) {
    throw new TemplateError(podSet, messageOf(error));
  }
}

/** One for each pod set that the stamp names. */
export function orderedPodSets(sources: readonly PodSource[], inputs: OrderInputs): OrderedPodSet[] {
  const { terms, podSets } = inputs.stamp;
  const ordered = sources
    .filter(({ name, flavors }) => flavors && podSets.includes(name))
    .map((source) => ({
      name: source.name,
      count: source.count - ((terms && entryOf(inputs.growth?.running, source.name)) ?? 0),
      template: blaming(source.name, () => templateFor(source, inputs)),
    }));
  const [first] = ordered;
  if (!first || terms?.shaping?.podSets !== 'Largest') return ordered;
  const spec = blaming(first.name, () => largest(ordered.flatMap(({ template }) => template.spec ?? [])));
  return ordered.map((podSet) => ({ ...podSet, template: { ...first.template, spec } }));
}

/** A digest of all that decides which machines a pod needs. */
export function fitDigest({ spec }: V1PodTemplateSpec = {}): string {
  return digest(fitOf(spec ?? { containers: [] }));
}

/** Counts add up, under the first one's name. */
export function mergedPodSets(podSets: readonly OrderedPodSet[], stamp: Stamp, policy?: MergePolicy): OrderedPodSet[] {
  const labelsMatter = podSets.some(({ template }) => selectsPods(template));
  const identityOf = ({ name, template }: OrderedPodSet): string => {
    if (stamp.terms?.shaping?.podSets === 'Largest') return '';
    if (!policy) return name;
    if (policy === 'IdenticalPodTemplates') return digest(template, 64);
    return fitDigest(template) + (labelsMatter ? digest(template.metadata?.labels) : '');
  };
  const merged = new Map<string, OrderedPodSet>();
  for (const podSet of podSets) {
    const identity = identityOf(podSet);
    const first = merged.get(identity);
    merged.set(identity, first ? { ...first, count: first.count + podSet.count } : podSet);
  }
  return [...merged.values()];
}
