export interface Resource {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  /** What to do when the server does not have it. */
  readonly cure?: string;
}

export function resource(apiVersion: string, kind: string, cure?: string): Resource {
  return { apiVersion, kind, plural: `${kind.toLowerCase().replace(/s$/, 'se').replace(/y$/, 'ie')}s`, cure };
}

const kueue = (kind: string): Resource => resource('kueue.x-k8s.io/v1beta2', kind, 'install Kueue 0.15 or later');

export const WORKLOADS = kueue('Workload');
export const ADMISSION_CHECKS = kueue('AdmissionCheck');
export const CONFIGS = kueue('ProvisioningRequestConfig');
export const FLAVORS = kueue('ResourceFlavor');
export const CLUSTER_QUEUES = kueue('ClusterQueue');
export const LOCAL_QUEUES = kueue('LocalQueue');
export const TOPOLOGIES = kueue('Topology');
export const PLANS = resource('kueue-usher.dev/v1alpha1', 'ProvisioningPlan', 'apply deploy/crds');
export const TEMPLATES = resource('v1', 'PodTemplate');
export const NAMESPACES = resource('v1', 'Namespace');
export const PODS = resource('v1', 'Pod');
export const CONFIG_MAPS = resource('v1', 'ConfigMap');
export const NODES = resource('v1', 'Node');
export const LIMIT_RANGES = resource('v1', 'LimitRange');
export const CLAIMS = resource('v1', 'PersistentVolumeClaim');
export const VOLUMES = resource('v1', 'PersistentVolume');
export const STORAGE_CLASSES = resource('storage.k8s.io/v1', 'StorageClass');
export const STATEFUL_SETS = resource('apps/v1', 'StatefulSet');
export const JOBS = resource('batch/v1', 'Job');
export const BUDGETS = resource('policy/v1', 'PodDisruptionBudget');
export const DEVICE_CLAIMS = resource('resource.k8s.io/v1', 'ResourceClaim');
export const DEVICE_CLAIM_TEMPLATES = resource('resource.k8s.io/v1', 'ResourceClaimTemplate');
export const RUNTIME_CLASSES = resource('node.k8s.io/v1', 'RuntimeClass');
export const PRIORITY_CLASSES = resource('scheduling.k8s.io/v1', 'PriorityClass');
export const CORE_EVENTS = resource('v1', 'Event');
export const EVENTS = resource('events.k8s.io/v1', 'Event');
export const CRDS = resource('apiextensions.k8s.io/v1', 'CustomResourceDefinition');

export const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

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
