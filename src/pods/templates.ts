/** The pods that an order asks for. Workers build them from the live Workload, and verify them from its trimmed copy. */
import type { V1Container, V1PodSpec, V1PodTemplateSpec, V1Toleration } from '@kubernetes/client-node';
import { entryOf } from '../../machines/rules/progress.ts';
import type { FlavorView, Growth, MergePolicy, Stamp, Strings } from '../../machines/rules/view.ts';
import { digest } from '../kueue/canonical.ts';
import type { PodSet, Workload } from '../kueue/objects.ts';
import { ELASTIC_ANNOTATION, type Addition, type OrderNamedBy, type PodSource } from '../kueue/pod-source.ts';
import { ownPodSets } from '../kueue/steering.ts';
import { messageOf } from '../util/errors.ts';
import { asCreated, type PodDefaults } from './defaults.ts';
import { fitOf } from './fit.ts';
import { controllerLabels } from './labels.ts';
import { effectiveRequests, isAccelerator, numbersOf } from './requests.ts';
import { largest, omitted, withAdded } from './reshape.ts';
import { labelsAmong, meets, podSelectionsOf, requirementsOf, selectedKeysOf } from './selectors.ts';
import { countIn, inDomains, partsOf } from './slices.ts';

/** A pod set, or one slice of it. */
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
    /** Waiting will not mend it. */
    readonly isFinal = false,
  ) {
    super(message);
  }
}

const TOPOLOGY_GATE = 'kueue.x-k8s.io/topology';
export const UNCONSTRAINED_ANNOTATION = 'kueue.x-k8s.io/podset-unconstrained-topology';

export const selectedKeysIn = (podSets: readonly { template: V1PodTemplateSpec }[]): Set<string> =>
  selectedKeysOf(podSets.flatMap(({ template }) => template.spec ?? []));

/** An update that names an order is about that order's machines, and no other order should ask for those. */
function additionsTo(podSet: string, status: Workload['status'], orderNamedBy: OrderNamedBy): Addition[] | undefined {
  const additions = (status?.admissionChecks ?? []).flatMap(({ name: check, state, podSetUpdates = [] }) =>
    podSetUpdates.flatMap(({ name, annotations = {}, nodeSelector, tolerations }) => {
      const namesOrder = orderNamedBy(annotations).consumes !== undefined;
      const applies = state === 'Ready' && name === podSet && !namesOrder && (nodeSelector ?? tolerations);
      return applies ? { check, nodeSelector, tolerations } : [];
    }),
  );
  return additions.length > 0 ? additions : undefined;
}

export function sourcesOf(workload: Workload, orderNamedBy: OrderNamedBy): PodSource[] {
  const [{ metadata, status }, podSets] = [workload, ownPodSets(workload)];
  const selected = selectedKeysIn(podSets);
  const isElastic = metadata.annotations?.[ELASTIC_ANNOTATION] === 'true';
  return podSets.map(({ name, count, template, topologyRequest }: PodSet) => {
    const assignment = status?.admission?.podSetAssignments.find((each) => each.name === name);
    const { required, preferred, unconstrained } = topologyRequest ?? {};
    // Kueue strips the labels that the job's controller adds, and a rule among the job's own pods may select on them.
    const labels = selected.size > 0 && {
      ...template.metadata?.labels,
      ...labelsAmong(controllerLabels(metadata.ownerReferences, name), selected),
    };
    return {
      name,
      // When an elastic job shrinks, Kueue lowers the spec's count and leaves the assignment's.
      count: Math.min(assignment?.count ?? count, isElastic ? count : Infinity),
      template: labels ? { ...template, metadata: { ...template.metadata, labels } } : template,
      flavors: assignment && (assignment.flavors ?? {}),
      reserved: assignment?.resourceUsage,
      topologyRequest,
      askedForTopology: assignment?.topologyAssignment && (required ?? preferred ?? unconstrained) !== undefined,
      additions: additionsTo(name, status, orderNamedBy),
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

/** A StatefulSet's controller adds the volumes of its claim templates, and the server refuses a mount without one. */
function dropDanglingMounts(spec: V1PodSpec): void {
  const hasVolume = ({ name }: { name: string }): boolean => spec.volumes?.some((each) => each.name === name) === true;
  for (const container of [...(spec.initContainers ?? []), ...(spec.containers ?? [])]) {
    container.volumeMounts &&= container.volumeMounts.filter(hasVolume);
    container.volumeDevices &&= container.volumeDevices.filter(hasVolume);
  }
}

/** A LimitRange may have changed since Kueue counted the pods, and a tenant can write one. */
function refuseUnreservedDefaults({ name, count, reserved, template }: PodSource, created: V1PodSpec): void {
  if (!reserved) return;
  const [own, quota] = [effectiveRequests(template.spec ?? { containers: [] }), numbersOf(reserved)];
  for (const [resource, amount] of Object.entries(effectiveRequests(created))) {
    const held = entryOf(quota, resource) ?? 0;
    if (!isAccelerator(resource) || amount <= (entryOf(own, resource) ?? 0) || amount * count <= held) continue;
    const message = `a LimitRange gives pod set "${name}" ${amount * count} of ${resource}, and Kueue has reserved ${held}; request it in the job, or change the LimitRange`;
    throw new TemplateError(name, message, true);
  }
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
  for (const { check, nodeSelector, tolerations } of source.additions ?? [])
    addPlacement(spec, `admission check "${check}"`, nodeSelector, tolerations);
  const { nodeSelector, tolerations, add, omit } = terms.shaping ?? {};
  addPlacement(spec, 'the step', nodeSelector, tolerations);
  dropDanglingMounts(spec);
  const created = asCreated(spec, defaults, template.metadata?.labels);
  const kept = omit ? omitted(created, omit) : created;
  refuseUnreservedDefaults(source, kept);
  return { ...template, spec: add?.resources ? withAdded(kept, add.resources) : kept };
}

function blaming<T>(podSet: string, build: () => T): T {
  try {
    return build();
  } catch (error) {
    throw error instanceof TemplateError ? error : new TemplateError(podSet, messageOf(error));
  }
}

/** One for each part of the stamp's order. */
export function orderedPodSets(sources: readonly PodSource[], inputs: OrderInputs): OrderedPodSet[] {
  const whole = wholePodSets(sources, inputs);
  const domains = inputs.stamp.terms?.domains;
  if (!domains) return whole;
  return partsOf(inputs.stamp).flatMap((part) => {
    const { count = 0, template } = whole.find(({ name }) => name === part.podSet) ?? {};
    return template
      ? { name: part.name, count: countIn(part, count), template: inDomains(template, part, domains) }
      : [];
  });
}

function wholePodSets(sources: readonly PodSource[], inputs: OrderInputs): OrderedPodSet[] {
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
  return ordered.map((podSet) => ({ ...podSet, template: { ...mostSelected(ordered, spec), spec } }));
}

/** Pod sets that are ordered as one need the labels that its rules select, or the rules would hold among no pods. */
function mostSelected(podSets: readonly OrderedPodSet[], spec: V1PodSpec): V1PodTemplateSpec | undefined {
  const selectors = podSelectionsOf(spec).map(({ labelSelector = {} }) => requirementsOf(labelSelector));
  const score = ({ metadata }: V1PodTemplateSpec): number =>
    selectors.filter((each) => meets(metadata?.labels, each)).length;
  return podSets.map(({ template }) => template).sort((a, b) => score(b) - score(a))[0];
}

/** A digest of all that decides which machines a pod needs. */
export function fitDigest({ spec }: V1PodTemplateSpec = {}): string {
  return digest(fitOf(spec ?? { containers: [] }));
}

/** A digest of all the machines that an order is for. */
export function needsDigest(podSets: readonly OrderedPodSet[]): string {
  return digest(podSets.map(({ count, template }) => [count, fitDigest(template)]));
}

/** Counts add up, under the first one's name. */
export function mergedPodSets(podSets: readonly OrderedPodSet[], stamp: Stamp, policy?: MergePolicy): OrderedPodSet[] {
  const selected = selectedKeysIn(podSets);
  const identityOf = ({ name, template }: OrderedPodSet): string => {
    if (stamp.terms?.shaping?.podSets === 'Largest') return fitDigest(template);
    if (!policy) return name;
    if (policy === 'IdenticalPodTemplates') return digest(template, 64);
    return fitDigest(template) + digest(labelsAmong(template.metadata?.labels, selected));
  };
  const merged = new Map<string, OrderedPodSet>();
  for (const podSet of podSets) {
    const identity = identityOf(podSet);
    const first = merged.get(identity);
    merged.set(identity, first ? { ...first, count: first.count + podSet.count } : podSet);
  }
  return [...merged.values()];
}
