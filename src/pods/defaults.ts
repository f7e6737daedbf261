/** What the API server fills into a pod, and not into a template, as far as it bears on scheduling. */
import { isDeepStrictEqual } from 'node:util';
import type { V1Container, V1LimitRange, V1PodSpec, V1PriorityClass, V1RuntimeClass } from '@kubernetes/client-node';
import { containerRequests, needsLimit, podLevelRequests, thousandths } from './requests.ts';
import { keyRequirements, labelOf, podSelectionsOf, requirementsOf, type Labels } from './selectors.ts';
import { covers } from './tolerations.ts';

export interface PodDefaults {
  /** Those of the pod's namespace. */
  readonly limitRanges: readonly V1LimitRange[];
  readonly runtimeClasses: ReadonlyMap<string, V1RuntimeClass>;
  readonly priorityClasses: ReadonlyMap<string, V1PriorityClass>;
}

const containersOf = (spec: V1PodSpec): V1Container[] => [...(spec.initContainers ?? []), ...(spec.containers ?? [])];

function requestLimits(spec: V1PodSpec): void {
  for (const container of containersOf(spec)) {
    if (container.resources?.limits) container.resources.requests = containerRequests(container);
  }
  if (spec.resources?.limits) spec.resources.requests = podLevelRequests(spec);
}

/** Where LimitRanges disagree the server takes any one of them, so the order must have room for the largest. */
function defaultRequests(limitRanges: readonly V1LimitRange[]): Map<string, string> {
  const largest = new Map<string, string>();
  for (const { spec } of limitRanges) {
    const items = (spec?.limits ?? []).filter(({ type }) => type === 'Container');
    for (const [resource, quantity] of items.flatMap((item) => Object.entries(item.defaultRequest ?? {}))) {
      const other = largest.get(resource);
      if (other === undefined || thousandths(quantity) > thousandths(other)) largest.set(resource, quantity);
    }
  }
  return largest;
}

function applyLimitRanges(spec: V1PodSpec, limitRanges: readonly V1LimitRange[]): void {
  for (const [resource, quantity] of defaultRequests(limitRanges)) {
    for (const container of containersOf(spec)) {
      const resources = (container.resources ??= {});
      if (resources.requests?.[resource] !== undefined) continue;
      resources.requests = { ...resources.requests, [resource]: quantity };
      if (needsLimit(resource)) resources.limits = { ...resources.limits, [resource]: quantity };
    }
  }
}

function applyRuntimeClass(spec: V1PodSpec, { runtimeClasses }: PodDefaults): void {
  const runtimeClass = spec.runtimeClassName ? runtimeClasses.get(spec.runtimeClassName) : undefined;
  if (!runtimeClass) return;
  const { overhead, scheduling } = runtimeClass;
  if (overhead?.podFixed) spec.overhead = { ...overhead.podFixed, ...spec.overhead };
  for (const [label, value] of Object.entries(scheduling?.nodeSelector ?? {})) {
    const selected = labelOf(spec.nodeSelector, label) ?? value;
    if (selected !== value) {
      throw new Error(
        `node label ${label}=${value} of RuntimeClass "${spec.runtimeClassName}" conflicts with the nodeSelector ${label}=${selected}`,
      );
    }
    spec.nodeSelector = { ...spec.nodeSelector, [label]: value };
  }
  for (const toleration of scheduling?.tolerations ?? []) {
    if (!spec.tolerations?.some((other) => covers(other, toleration)))
      (spec.tolerations ??= []).push({ ...toleration });
  }
}

function applyPriorityClass(spec: V1PodSpec, { priorityClasses }: PodDefaults): void {
  // A priority that is already there is that of a pod that exists, and later classes do not change it.
  if (spec.priority !== undefined) return;
  const [name, priorityClass] = spec.priorityClassName
    ? [spec.priorityClassName, priorityClasses.get(spec.priorityClassName)]
    : ([...priorityClasses].filter(([, one]) => one.globalDefault).sort(([, a], [, b]) => a.value - b.value)[0] ?? []);
  if (!priorityClass) return;
  spec.priorityClassName = name;
  spec.priority = priorityClass.value;
  if (priorityClass.preemptionPolicy) spec.preemptionPolicy = priorityClass.preemptionPolicy;
}

function openHostPorts(spec: V1PodSpec): void {
  if (!spec.hostNetwork) return;
  for (const port of containersOf(spec).flatMap(({ ports }) => ports ?? [])) port.hostPort ||= port.containerPort;
}

/** The server moves these keys into the selector. A template may not have a key in both places. */
function resolveLabelKeys(spec: V1PodSpec, labels: Labels): void {
  for (const term of podSelectionsOf(spec)) {
    const selector = term.labelSelector;
    if (!selector) continue;
    for (const requirement of keyRequirements(term, labels)) {
      if (!requirementsOf(selector).some((other) => isDeepStrictEqual(other, requirement)))
        (selector.matchExpressions ??= []).push(requirement);
    }
    for (const field of ['matchLabelKeys', 'mismatchLabelKeys'] as const) {
      if (term[field]) term[field] = term[field].filter((key) => labelOf(labels, key) === undefined);
    }
  }
}

/**
 * The pod as Kubernetes 1.34 creates it with its default admission plugins. `labels` are those that the pod will have.
 * A class that is not in `defaults` adds nothing, since a worker may lack the right to read it.
 */
export function asCreated(spec: V1PodSpec, defaults: PodDefaults, labels: Labels = {}): V1PodSpec {
  const created = structuredClone(spec);
  // The server does this before admission, so a container's own limit wins over a LimitRange's default.
  requestLimits(created);
  applyLimitRanges(created, defaults.limitRanges);
  // cluster-autoscaler does it again to the pods that it makes from a template. That must find nothing left to do.
  requestLimits(created);
  applyRuntimeClass(created, defaults);
  applyPriorityClass(created, defaults);
  openHostPorts(created);
  resolveLabelKeys(created, labels);
  return created;
}
