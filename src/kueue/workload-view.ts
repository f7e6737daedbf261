/** A Workload without its pod templates and managedFields, which are most of its bytes. */
import { CONSUME_ANNOTATION } from '../../machines/rules/text.ts';
import type {
  CheckView,
  Condition,
  PodSetView,
  Strings,
  WorkloadCondition,
  WorkloadView,
} from '../../machines/rules/view.ts';
import { digest, schedulingRequirements } from './canonical.ts';
import type {
  CheckStatus,
  EvictionCount,
  PodSet,
  PodSetAssignment,
  RawCondition,
  Workload,
  WorkloadStatus,
} from './objects.ts';
import { StatusOwners, extract } from './ownership.ts';
import { sharedShape, sharedText } from './sharing.ts';

/** The actor's view, and what the flush and `explain` need beside it. */
export interface StoredWorkload extends WorkloadView {
  readonly generation?: number;
  readonly queue?: string;
  /** As kubectl writes it: `job/train`. */
  readonly owners: readonly string[];
  /** The status fields that our applies own, as JSON, less what `checks` says. Most Workloads then share one text. */
  readonly applied?: string;
  readonly evictionCounts: readonly EvictionCount[];
  readonly canDropRequeueAt: boolean;
  /** An eviction ends this state, and an apply cannot. */
  readonly hasPlacement: boolean;
}

const PARAMETER_PREFIX = 'provreq.kueue.x-k8s.io/';
const CONDITIONS: readonly WorkloadCondition[] = [
  'QuotaReserved',
  'Admitted',
  'Evicted',
  'Requeued',
  'Finished',
  'DeactivationTarget',
];
const REQUEUE_AT = ['f:requeueState', 'f:requeueAt'];
export const NO_STRINGS: Strings = Object.freeze({});
export const NONE: readonly never[] = Object.freeze([]);

export function conditionsOf<Type extends string>(
  raw: readonly RawCondition[] | undefined,
  types: readonly Type[],
): Partial<Record<Type, Condition>> {
  const conditions: Partial<Record<Type, Condition>> = {};
  for (const type of types) {
    const found = raw?.find((condition) => condition.type === type);
    if (!found || found.status === 'Unknown') continue;
    conditions[type] = {
      status: found.status === 'True',
      reason: sharedText(found.reason),
      message: sharedText(found.message),
      since: Date.parse(found.lastTransitionTime),
    };
  }
  return conditions;
}

export function assignmentOf(workload: Workload, podSet: string): PodSetAssignment | undefined {
  return workload.status?.admission?.podSetAssignments.find(({ name }) => name === podSet);
}

export function flavorsOf(assignment: PodSetAssignment): string[] {
  return [...new Set(Object.values(assignment.flavors ?? {}))].sort();
}

function podSetView({ name, count, template }: PodSet, assignment: PodSetAssignment | undefined): PodSetView {
  const containers = [...(template.spec?.initContainers ?? []), ...(template.spec?.containers ?? [])];
  const resources = new Set(
    containers.flatMap(({ resources }) => Object.keys({ ...resources?.requests, ...resources?.limits })),
  );
  return {
    name,
    count: assignment?.count ?? count,
    resources: [...resources],
    flavors: assignment && flavorsOf(assignment),
  };
}

function checkView(check: CheckStatus, owners: StatusOwners): CheckView {
  const path = ['f:admissionChecks', `k:${JSON.stringify({ name: check.name })}`];
  const [update] = check.podSetUpdates ?? [];
  return {
    name: sharedText(check.name),
    state: check.state,
    message: sharedText(check.message ?? ''),
    since: Date.parse(check.lastTransitionTime),
    retryCount: check.retryCount ?? 0,
    requeueAfterSeconds: check.requeueAfterSeconds,
    hasPodSetUpdates: update !== undefined,
    consumes: update?.annotations?.[CONSUME_ANNOTATION],
    ownsPodSetUpdates: owners.owns(...path, 'f:podSetUpdates'),
    ownsRetryCount: owners.owns(...path, 'f:retryCount'),
  };
}

function parametersOf(annotations: Strings = {}): Strings {
  const entries = Object.entries(annotations).filter(([name]) => name.startsWith(PARAMETER_PREFIX));
  if (entries.length === 0) return NO_STRINGS;
  return Object.fromEntries(entries.map(([name, value]) => [name.slice(PARAMETER_PREFIX.length), value]));
}

function hasPlacement(status: WorkloadStatus): boolean {
  return Boolean(
    status.unhealthyNodes?.length ||
    status.clusterName !== undefined ||
    status.nominatedClusterNames?.length ||
    status.preemptionGates?.length,
  );
}

function appliedText({ admissionChecks, ...rest }: WorkloadStatus = {}): string {
  const checks = admissionChecks?.map(({ state: _state, message: _message, lastTransitionTime: _time, ...own }) => own);
  return sharedText(JSON.stringify({ ...rest, admissionChecks: checks }));
}

export function workloadView(workload: Workload, fieldManager: string): StoredWorkload {
  const { metadata, spec = {}, status = {} } = workload;
  const owners = new StatusOwners(metadata, fieldManager);
  const podSets = (spec.podSets ?? []).map((podSet) => podSetView(podSet, assignmentOf(workload, podSet.name)));
  const evictionCounts = status.schedulingStats?.evictions ?? NONE;
  const requeueAt = status.requeueState?.requeueAt;
  // Never topology, which Kueue fills in after Ready. The requirements, since a spec can change between reservations.
  const assigned = spec.podSets?.map(({ name, template }, index) => [
    name,
    podSets[index]?.count,
    assignmentOf(workload, name)?.flavors,
    schedulingRequirements(template.spec),
  ]);
  return {
    namespace: sharedText(metadata.namespace ?? ''),
    name: sharedText(metadata.name),
    uid: sharedText(metadata.uid),
    resourceVersion: metadata.resourceVersion,
    generation: metadata.generation,
    createdAt: Date.parse(metadata.creationTimestamp),
    queue: spec.queueName && sharedText(spec.queueName),
    owners: metadata.ownerReferences?.map(({ kind, name }) => `${kind.toLowerCase()}/${name}`) ?? NONE,
    active: spec.active !== false,
    deleting: metadata.deletionTimestamp !== undefined,
    parameters: parametersOf(metadata.annotations),
    podSets: sharedShape(podSets),
    evictions: evictionCounts.reduce((sum, { count }) => sum + count, 0),
    evictionCounts,
    assignment: status.admission ? sharedText(digest(assigned)) : '',
    conditions: conditionsOf(status.conditions, CONDITIONS),
    checks: status.admissionChecks?.map((check) => checkView(check, owners)) ?? NONE,
    hasRequeueState: status.requeueState !== undefined,
    requeueAt: requeueAt === undefined ? undefined : Date.parse(requeueAt),
    ownsRequeueAt: requeueAt !== undefined && owners.owns(...REQUEUE_AT),
    canDropRequeueAt: owners.canDrop(...REQUEUE_AT),
    ownsDeactivationTarget: owners.owns('f:conditions', 'k:{"type":"DeactivationTarget"}'),
    hasPlacement: hasPlacement(status),
    applied: owners.applied && appliedText(extract(status, owners.applied) as WorkloadStatus | undefined),
  };
}
