export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** What to do when the server does not have it. */
  readonly cure?: string;
}

function kueue(kind: string): Resource {
  const cure = 'install Kueue 0.15 or later';
  return { apiVersion: 'kueue.x-k8s.io/v1beta2', kind, plural: `${kind.toLowerCase()}s`, cure };
}

export const WORKLOADS = kueue('Workload');
export const ADMISSION_CHECKS = kueue('AdmissionCheck');
export const CONFIGS = kueue('ProvisioningRequestConfig');
export const FLAVORS = kueue('ResourceFlavor');
export const CLUSTER_QUEUES = kueue('ClusterQueue');
export const LOCAL_QUEUES = kueue('LocalQueue');
export const TOPOLOGIES: Resource = { ...kueue('Topology'), plural: 'topologies' };
export const PLANS: Resource = {
  apiVersion: 'kueue-usher.dev/v1alpha1',
  kind: 'ProvisioningPlan',
  plural: 'provisioningplans',
  cure: 'apply deploy/crds',
};
export const TEMPLATES: Resource = { apiVersion: 'v1', kind: 'PodTemplate', plural: 'podtemplates' };
export const NAMESPACES: Resource = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
export const PODS: Resource = { apiVersion: 'v1', kind: 'Pod', plural: 'pods' };
export const NODES: Resource = { apiVersion: 'v1', kind: 'Node', plural: 'nodes' };
export const LIMIT_RANGES: Resource = { apiVersion: 'v1', kind: 'LimitRange', plural: 'limitranges' };
export const CLAIMS: Resource = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', plural: 'persistentvolumeclaims' };
export const VOLUMES: Resource = { apiVersion: 'v1', kind: 'PersistentVolume', plural: 'persistentvolumes' };
export const STORAGE_CLASSES: Resource = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
};
export const STATEFUL_SETS: Resource = { apiVersion: 'apps/v1', kind: 'StatefulSet', plural: 'statefulsets' };
export const JOBS: Resource = { apiVersion: 'batch/v1', kind: 'Job', plural: 'jobs' };
export const BUDGETS: Resource = {
  apiVersion: 'policy/v1',
  kind: 'PodDisruptionBudget',
  plural: 'poddisruptionbudgets',
};
export const DEVICE_CLAIMS: Resource = {
  apiVersion: 'resource.k8s.io/v1',
  kind: 'ResourceClaim',
  plural: 'resourceclaims',
};
export const DEVICE_CLAIM_TEMPLATES: Resource = {
  apiVersion: 'resource.k8s.io/v1',
  kind: 'ResourceClaimTemplate',
  plural: 'resourceclaimtemplates',
};
export const RUNTIME_CLASSES: Resource = {
  apiVersion: 'node.k8s.io/v1',
  kind: 'RuntimeClass',
  plural: 'runtimeclasses',
};
export const PRIORITY_CLASSES: Resource = {
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  plural: 'priorityclasses',
};
export const CORE_EVENTS: Resource = { apiVersion: 'v1', kind: 'Event', plural: 'events' };
export const EVENTS: Resource = { apiVersion: 'events.k8s.io/v1', kind: 'Event', plural: 'events' };
export const CRDS: Resource = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
};

export function groupOf({ apiVersion }: Resource): string {
  return apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
}

/** As kubectl names it: `workloads.kueue.x-k8s.io`. */
export function qualifiedName(resource: Resource): string {
  return [resource.plural, groupOf(resource)].filter(Boolean).join('.');
}

export interface Ref {
  readonly namespace?: string;
  readonly name?: string;
}

export function pathOf(resource: Resource, { namespace, name }: Ref = {}, subresource?: string): string {
  const root = `/${groupOf(resource) ? 'apis' : 'api'}/${resource.apiVersion}`;
  const parts = [...(namespace ? ['namespaces', namespace] : []), resource.plural, name, subresource];
  return [root, ...parts.flatMap((part) => (part ? encodeURIComponent(part) : []))].join('/');
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface ManagedFields {
  manager: string;
  operation: 'Apply' | 'Update';
  subresource?: string;
  time?: string;
  fieldsV1?: FieldSet;
}

export interface FieldSet {
  [key: string]: FieldSet | undefined;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp: string;
  deletionTimestamp?: string;
  finalizers?: string[];
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  managedFields?: ManagedFields[];
}

export interface KubeObject {
  metadata: Metadata;
}

export function keyOf({ namespace, name }: Ref): string {
  return namespace ? `${namespace}/${name}` : `${name}`;
}

/** The reverse of `keyOf`, for a namespaced object. */
export function refOf(key: string): Required<Ref> {
  const slash = key.indexOf('/');
  return { namespace: key.slice(0, slash), name: key.slice(slash + 1) };
}
