/** Orders that differ from the pod because a step of the plan asks for that. All come after `asCreated`. */
import type { V1Affinity, V1PodSpec, V1TopologySpreadConstraint, V1Volume } from '@kubernetes/client-node';
import { digest } from '../kueue/canonical.ts';
import { deviceClaimsOf, fitOf } from './fit.ts';
import { effectiveRequests, numbersOf, resourcesFor, type Quantities } from './requests.ts';
import { hostPortsOf, pick, placementOf } from './scheduling-spec.ts';
import { allOf, asSet, requiredNodes, type Labels } from './selectors.ts';
import { sharedTolerations } from './tolerations.ts';

export interface Omission {
  readonly resources?: readonly string[] | undefined;
  readonly volumes?: boolean | undefined;
}

/** As a sidecar that a webhook adds, so it counts beside every other container. */
export function withAdded(spec: V1PodSpec, resources: Readonly<Record<string, string | number>>): V1PodSpec {
  const amounts = numbersOf(
    Object.fromEntries(Object.entries(resources).map(([name, amount]) => [name, String(amount)])),
  );
  const { image } = spec.containers[0] ?? {};
  const sidecar = { name: 'usher-added', image, restartPolicy: 'Always', resources: resourcesFor(amounts) };
  return { ...spec, initContainers: [sidecar, ...(spec.initContainers ?? [])] };
}

export function omitted(spec: V1PodSpec, omit: Omission): V1PodSpec {
  const rest = structuredClone(spec);
  const without = (quantities: Quantities): Quantities =>
    Object.fromEntries(Object.entries(quantities).filter(([resource]) => !omit.resources?.includes(resource)));
  const containers = [...(rest.initContainers ?? []), ...(rest.containers ?? [])];
  for (const { resources } of [rest, ...containers]) {
    if (resources?.requests) resources.requests = without(resources.requests);
    if (resources?.limits) resources.limits = without(resources.limits);
  }
  if (rest.overhead) rest.overhead = without(rest.overhead);
  if (omit.volumes) {
    delete rest.volumes;
    for (const container of containers) {
      delete container.volumeMounts;
      delete container.volumeDevices;
    }
  }
  return rest;
}

const cannotJoin = (reason: string): Error => new Error(`podSets: Largest cannot order the pod sets as one: ${reason}`);

function mostRequests(specs: readonly V1PodSpec[]): Record<string, number> {
  const most = new Map<string, number>();
  for (const [resource, amount] of specs.flatMap((spec) => Object.entries(effectiveRequests(spec)))) {
    most.set(resource, Math.max(amount, most.get(resource) ?? 0));
  }
  return Object.fromEntries(most);
}

function joinedSelector(specs: readonly V1PodSpec[]): Labels {
  const joined = new Map<string, string>();
  for (const [label, value] of specs.flatMap((spec) => Object.entries(spec.nodeSelector ?? {}))) {
    const other = joined.get(label) ?? value;
    if (other !== value) throw cannotJoin(`one selects nodes with ${label}=${other}, and another ${label}=${value}`);
    joined.set(label, value);
  }
  return Object.fromEntries(joined);
}

/** Every required term of every pod. What they only prefer is dropped. */
function joinedAffinity(specs: readonly V1PodSpec[], nodeSelector: Labels): V1Affinity {
  const affinity: V1Affinity = {};
  const selectors = specs.flatMap((spec) => requiredNodes(spec) ?? []);
  if (selectors.length > 0) {
    const nodes = allOf(selectors, nodeSelector);
    if (nodes.nodeSelectorTerms.length === 0) throw cannotJoin('no node can match all their selectors and affinities');
    affinity.nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: nodes };
  }
  for (const kind of ['podAffinity', 'podAntiAffinity'] as const) {
    const terms = specs.flatMap((spec) => spec.affinity?.[kind]?.requiredDuringSchedulingIgnoredDuringExecution ?? []);
    if (terms.length > 0) affinity[kind] = { requiredDuringSchedulingIgnoredDuringExecution: asSet(terms) };
  }
  return affinity;
}

/** A pod may have only one constraint for each topology key, so the strictest stays. */
function joinedSpread(specs: readonly V1PodSpec[]): V1TopologySpreadConstraint[] {
  const loosestFirst = specs
    .flatMap((spec) => spec.topologySpreadConstraints ?? [])
    .filter(({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule')
    .sort((a, b) => b.maxSkew - a.maxSkew);
  return [...new Map(loosestFirst.map((constraint) => [constraint.topologyKey, constraint])).values()];
}

/** The volumes that bear on placement, each once. Two pods may use one name for different disks, so all get new names. */
function joinedVolumes(specs: readonly V1PodSpec[]): V1Volume[] {
  const disks = specs.flatMap((spec) => spec.volumes ?? []).filter(placementOf);
  const distinct = new Map(disks.map((volume) => [digest(placementOf(volume)), volume]));
  return [...distinct.values()].map((volume, index) => ({ ...volume, name: `volume-${index}` }));
}

/** The first pod that sets `field`, which is one that cannot be joined: all that set it must agree. */
function agreed(
  specs: readonly V1PodSpec[],
  field: string,
  valueOf: (spec: V1PodSpec) => string | undefined,
): V1PodSpec {
  const setting = specs.filter(valueOf);
  if (new Set(setting.map(valueOf)).size > 1) throw cannotJoin(`they differ in ${field}`);
  return setting[0] ?? { containers: [] };
}

/** One pod on whose node any of these fits: it has the most of each resource, and tolerates only what all of them do. */
export function largest(specs: readonly V1PodSpec[]): V1PodSpec {
  const [first] = specs;
  if (!first) throw cannotJoin('there are none');
  if (new Set(specs.map((spec) => digest(fitOf(spec)))).size === 1) return structuredClone(first);

  // With one runtime for all, its overhead stays apart. Otherwise it counts as part of each pod's requests.
  const isOneRuntime = new Set(specs.map((spec) => digest(pick(spec, ['runtimeClassName', 'overhead'])))).size === 1;
  const requests = mostRequests(isOneRuntime ? specs.map((spec) => ({ ...spec, overhead: {} })) : specs);
  const nodeSelector = joinedSelector(specs);
  return structuredClone({
    ...pick(first, ['priority', 'priorityClassName', 'preemptionPolicy', 'restartPolicy', 'schedulerName']),
    ...(isOneRuntime && pick(first, ['runtimeClassName', 'overhead'])),
    ...pick(
      agreed(specs, 'os', (spec) => spec.os?.name),
      ['os'],
    ),
    ...pick(
      agreed(specs, 'nodeName', (spec) => spec.nodeName),
      ['nodeName'],
    ),
    ...pick(
      agreed(specs, 'resourceClaims', (spec) => deviceClaimsOf(spec).join()),
      ['resourceClaims'],
    ),
    containers: [
      {
        ...pick(first.containers?.[0] ?? { name: 'largest' }, ['name', 'image']),
        resources: resourcesFor(requests),
        ports: asSet(specs.flatMap(hostPortsOf)),
      },
    ],
    nodeSelector,
    affinity: joinedAffinity(specs, nodeSelector),
    tolerations: specs.map((spec) => spec.tolerations ?? []).reduce(sharedTolerations),
    topologySpreadConstraints: joinedSpread(specs),
    volumes: joinedVolumes(specs),
  });
}
