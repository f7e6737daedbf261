/** What a check should ask the autoscaler for, and which objects are that request. */
import type {
  CheckView,
  ConfigView,
  Ending,
  ObjectView,
  PodSetView,
  RequestView,
  Strings,
  View,
  WorkloadView,
} from './view.ts';
import type { CreateWrite } from './writes.ts';

export function neededPodSets(workload: WorkloadView, config: ConfigView): PodSetView[] {
  const managed = config.managedResources;
  return workload.podSets.filter(
    ({ count, resources }) => count > 0 && (managed.length === 0 || resources.some((name) => managed.includes(name))),
  );
}

function parametersFor(workload: WorkloadView, config: ConfigView): Strings {
  return { ...config.parameters, ...workload.parameters };
}

/** A running job may be resized, so its objects last until the next eviction. */
export function isSinceLastEviction({ stamp }: ObjectView, workload: WorkloadView): boolean {
  return stamp.workloadUid === workload.uid && stamp.evictions === workload.evictions;
}

export function isOfReservation(object: ObjectView, workload: WorkloadView): boolean {
  return isSinceLastEviction(object, workload) && object.stamp.assignment === workload.assignment;
}

export function asksForConfig(request: RequestView, workload: WorkloadView, config: ConfigView): boolean {
  const wanted = Object.entries(parametersFor(workload, config));
  const podSets = neededPodSets(workload, config);
  return (
    request.className === config.className &&
    wanted.length === Object.keys(request.parameters).length &&
    wanted.every(([name, value]) => request.parameters[name] === value) &&
    podSets.length === request.stamp.podSets.length &&
    podSets.every(({ name }) => request.stamp.podSets.includes(name))
  );
}

/** Why no request can be built from this view, if none can. */
export function obstacleTo(podSets: readonly PodSetView[], view: View): string | undefined {
  for (const { name, flavors } of podSets) {
    if (!flavors) return `the Workload's admission has no assignment for pod set "${name}"`;
    const missing = flavors.find((flavor) => !view.catalog.flavors.has(flavor));
    if (missing) return `ResourceFlavor "${missing}", assigned to pod set "${name}", does not exist`;
  }
  return undefined;
}

export interface Order {
  readonly check: CheckView;
  readonly step: number;
  readonly config: ConfigView;
  readonly previous?: Ending;
  readonly templatesOnly: boolean;
}

export function createWrite(view: View, { check, step, config, previous, templatesOnly }: Order): CreateWrite {
  const { workload } = view;
  const { evictions, assignment } = workload;
  const podSets = neededPodSets(workload, config);
  const attempt = check.retryCount + 1;
  const flavors = new Set(podSets.flatMap((podSet) => podSet.flavors ?? []));
  return {
    kind: 'create',
    key: `${templatesOnly ? 'templates' : 'request'}/${check.name}/${evictions}/${assignment}/${attempt}/${step}`,
    stamp: {
      workload: workload.name,
      workloadUid: workload.uid,
      check: check.name,
      evictions,
      assignment,
      attempt,
      step,
      podSets: podSets.map(({ name }) => name),
      previous,
    },
    config,
    parameters: parametersFor(workload, config),
    flavors: [...flavors].flatMap((name) => view.catalog.flavors.get(name) ?? []),
    templatesOnly,
  };
}
