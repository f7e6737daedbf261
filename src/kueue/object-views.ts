/** Views of requests and templates: those that usher stamped, and those that Kueue's built-in controller left. */
import { neededPodSets } from '../../machines/rules/orders.ts';
import type {
  Catalog,
  ObjectView,
  RequestCondition,
  RequestView,
  Stamp,
  WorkloadView,
} from '../../machines/rules/view.ts';
import type { KubeObject, Metadata, OwnerReference } from '../kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME, type ProvisioningRequest } from './objects.ts';
import { sharedShape, sharedText } from './sharing.ts';
import { STAMP_ANNOTATION, readStamp } from './stamp.ts';
import { NO_STRINGS, conditionsOf } from './workload-view.ts';

const CONDITIONS: readonly RequestCondition[] = [
  'Accepted',
  'Provisioned',
  'Failed',
  'BookingExpired',
  'CapacityRevoked',
];

/** One of the built-in controller's objects. It has no stamp until it is matched with its Workload. */
export type Unstamped<T extends ObjectView> = Omit<T, 'stamp'> & {
  readonly stamp?: undefined;
  readonly owner: OwnerReference;
  readonly pods?: number;
};
export type StoredRequest = RequestView | Unstamped<RequestView>;
export type StoredTemplate = ObjectView | Unstamped<ObjectView>;

/** Under the built-in controller's name, its objects are ours. */
export function builtInOwner(metadata: Metadata, controller: string): OwnerReference | undefined {
  if (controller !== BUILT_IN_CONTROLLER_NAME || metadata.annotations?.[STAMP_ANNOTATION] !== undefined)
    return undefined;
  return metadata.ownerReferences?.find(
    (owner) => owner.controller && ['Workload', 'ProvisioningRequest'].includes(owner.kind),
  );
}

export function templateView({ metadata }: KubeObject, controller: string): StoredTemplate | undefined {
  const stamp = readStamp(metadata, controller);
  const owner = stamp ? undefined : builtInOwner(metadata, controller);
  const [name, uid, deleting] = [sharedText(metadata.name), metadata.uid, metadata.deletionTimestamp !== undefined];
  // Literals, here and below: an object that is spread or extended takes twice the memory.
  return stamp ? { name, uid, deleting, stamp } : owner && { name, uid, deleting, owner };
}

export function requestView(request: ProvisioningRequest, controller: string): StoredRequest | undefined {
  const { metadata, spec, status } = request;
  const object = templateView(request, controller);
  if (!object) return undefined;
  const base = {
    name: object.name,
    uid: object.uid,
    deleting: object.deleting,
    stamp: object.stamp,
    resourceVersion: metadata.resourceVersion,
    createdAt: Date.parse(metadata.creationTimestamp),
    className: sharedText(spec.provisioningClassName),
    parameters: spec.parameters ? sharedShape(spec.parameters) : NO_STRINGS,
    templates: spec.podSets.map(({ podTemplateRef }) => sharedText(podTemplateRef.name)),
    conditions: conditionsOf(status?.conditions, CONDITIONS),
    details: status?.provisioningClassDetails ?? NO_STRINGS,
  };
  if (object.stamp) return base as RequestView;
  return {
    ...base,
    stamp: undefined,
    owner: object.owner,
    pods: spec.podSets.reduce((sum, { count }) => sum + count, 0),
  };
}

/** The stamp that a built-in request would have had. One that may predate this reservation gets one that is stale. */
export function adoptionStamp(
  request: Unstamped<RequestView>,
  workload: WorkloadView,
  catalog: Catalog,
): Stamp | undefined {
  const attempt = /-([1-9]\d*)$/.exec(request.name)?.[1];
  const check = [...catalog.checks.keys()].find((name) => request.name === `${workload.name}-${name}-${attempt}`);
  if (check === undefined || request.owner.uid !== workload.uid) return undefined;
  const config = catalog.checks.get(check)?.steps[0]?.config;
  const podSets = config ? neededPodSets(workload, config) : [];
  const consumed = workload.checks.some(({ state, consumes }) => state === 'Ready' && consumes === request.name);
  const recent = workload.evictions === 0 || request.createdAt >= (workload.conditions.QuotaReserved?.since ?? 0);
  const fits = podSets.reduce((sum, { count }) => sum + count, 0) === request.pods;
  return {
    workload: workload.name,
    workloadUid: workload.uid,
    check,
    evictions: consumed || recent ? workload.evictions : -1,
    assignment: consumed || fits ? workload.assignment : '',
    attempt: Number(attempt),
    step: 1,
    podSets: podSets.map(({ name }) => name),
  };
}
