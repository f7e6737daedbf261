/** A Workload without its pod templates and managedFields, which are most of its bytes. */
import { FOLLOW_LABEL } from '../../machines/rules/pod-set-updates.ts';
import { MAX_WAIT_ANNOTATION } from '../../machines/rules/text.ts';
import type { CheckView, Condition, Strings, WorkloadCondition, WorkloadView } from '../../machines/rules/view.ts';
import type { PodSetUpdate } from '../../machines/rules/view.ts';
import { parseDuration } from '../util/duration.ts';
import { sharedText, sharedWord } from '../util/sharing.ts';
import { digest } from './canonical.ts';
import type { CheckStatus, EvictionCount, RawCondition, Workload, WorkloadStatus } from './objects.ts';
import { StatusOwners, extract } from './ownership.ts';
import { ELASTIC_ANNOTATION, type OrderNamedBy, type PodShape } from './pod-source.ts';
import { readCommand, readProgress } from './progress.ts';
import { readSteering } from './steering.ts';

/** An elastic job gets a new Workload, a slice, each time that it grows. */
export interface Slice {
  /** The same for all the slices of one job. */
  readonly job: string;
  /** The key of the slice before it. */
  readonly replaces?: string;
  /** By check. */
  readonly podSetUpdates: Readonly<Record<string, readonly PodSetUpdate[]>>;
}

/** The actor's view, and what the flush and `explain` need beside it. */
export interface StoredWorkload extends WorkloadView {
  readonly generation?: number;
  readonly queue?: string;
  /** As kubectl writes it: `job/train`. */
  readonly owners: readonly string[];
  /** Of the first. */
  readonly ownerApiVersion?: string;
  /** The status fields that our applies own, as JSON, less what `checks` says. Most Workloads then share one text. */
  readonly applied?: string;
  /** When our applies last changed the status. A check keeps no time for a change of its message. */
  readonly appliedAt?: number;
  /** For how long it was admitted before its evictions. */
  readonly ranSeconds?: number;
  readonly evictionCounts: readonly EvictionCount[];
  readonly canDropRequeueAt: boolean;
  /** An eviction ends this state, and an apply cannot. */
  readonly hasPlacement: boolean;
  readonly shape: PodShape;
  readonly slice?: Slice;
}

const REPLACES_ANNOTATION = 'kueue.x-k8s.io/workload-slice-replacement-for';
const MULTIKUEUE_LABEL = 'kueue.x-k8s.io/multikueue-origin';
const PARAMETER_PREFIX = 'provreq.kueue.x-k8s.io/';
const CONDITIONS: readonly (WorkloadCondition | 'PodsReady')[] = [
  'QuotaReserved',
  'Admitted',
  'Evicted',
  'Requeued',
  'Finished',
  'DeactivationTarget',
  'PodsReady',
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
      reason: sharedWord(found.reason),
      message: sharedWord(found.message),
      since: Date.parse(found.lastTransitionTime),
    };
  }
  return conditions;
}

function checkView(check: CheckStatus, owners: StatusOwners, orderNamedBy: OrderNamedBy): CheckView {
  const path = ['f:admissionChecks', `k:${JSON.stringify({ name: check.name })}`];
  const [update] = check.podSetUpdates ?? [];
  const { consumes, placed } = orderNamedBy(update?.annotations);
  return {
    name: sharedWord(check.name),
    state: check.state,
    message: sharedWord(check.message ?? ''),
    since: Date.parse(check.lastTransitionTime),
    retryCount: check.retryCount ?? 0,
    requeueAfterSeconds: check.requeueAfterSeconds,
    hasPodSetUpdates: update !== undefined,
    consumes,
    placed,
    followed: update?.labels?.[FOLLOW_LABEL] !== undefined,
    ownsPodSetUpdates: owners.owns(...path, 'f:podSetUpdates'),
    ownsRetryCount: owners.owns(...path, 'f:retryCount'),
  };
}

function parametersOf(annotations: Strings = {}): Strings {
  const entries = Object.entries(annotations).filter(
    ([name]) => name.startsWith(PARAMETER_PREFIX) && name !== MAX_WAIT_ANNOTATION,
  );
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

function topologyOf({ admission }: WorkloadStatus): WorkloadView['topology'] {
  const assignments = admission?.podSetAssignments ?? [];
  if (assignments.some(({ delayedTopologyRequest }) => delayedTopologyRequest)) return 'delayed';
  return assignments.some(({ topologyAssignment }) => topologyAssignment) ? 'assigned' : undefined;
}

function appliedText({ admissionChecks, ...rest }: WorkloadStatus = {}): string {
  const checks = admissionChecks?.map(({ state: _state, message: _message, lastTransitionTime: _time, ...own }) => own);
  return sharedWord(JSON.stringify({ admissionChecks: checks, ...rest }));
}

function total(counts: readonly EvictionCount[]): number {
  return counts.reduce((sum, { count }) => sum + count, 0);
}

function sliceOf({ metadata, status }: Workload): Slice | undefined {
  const { annotations = {}, ownerReferences: [owner] = [] } = metadata;
  const replaces = annotations[REPLACES_ANNOTATION];
  if (!owner || (annotations[ELASTIC_ANNOTATION] !== 'true' && replaces === undefined)) return undefined;
  const podSetUpdates = (status?.admissionChecks ?? []).map(
    (check) => [check.name, check.podSetUpdates ?? []] as const,
  );
  return { job: `${metadata.namespace}/${owner.uid}`, replaces, podSetUpdates: Object.fromEntries(podSetUpdates) };
}

export function workloadView(
  workload: Workload,
  shape: PodShape,
  fieldManager: string,
  orderNamedBy: OrderNamedBy,
): StoredWorkload {
  const { metadata, spec = {}, status = {} } = workload;
  const { annotations = {} } = metadata;
  const owners = new StatusOwners(metadata, fieldManager);
  const evictionCounts = status.schedulingStats?.evictions ?? NONE;
  const deactivations = evictionCounts.filter(({ reason }) => reason === 'Deactivated');
  const isVariant = metadata.ownerReferences?.some(({ kind }) => kind === 'Workload') === true;
  const requeueAt = status.requeueState?.requeueAt;
  const parameters = parametersOf(annotations);
  const maxWait = annotations[MAX_WAIT_ANNOTATION];
  return {
    namespace: sharedWord(metadata.namespace ?? ''),
    name: sharedText(metadata.name),
    uid: sharedText(metadata.uid),
    resourceVersion: metadata.resourceVersion,
    generation: metadata.generation,
    createdAt: Date.parse(metadata.creationTimestamp),
    queue: spec.queueName && sharedWord(spec.queueName),
    owners: metadata.ownerReferences?.map(({ kind, name }) => `${kind.toLowerCase()}/${name}`) ?? NONE,
    ownerApiVersion: metadata.ownerReferences?.[0] && sharedWord(metadata.ownerReferences[0].apiVersion),
    active: spec.active !== false,
    deleting: metadata.deletionTimestamp !== undefined,
    parameters,
    parametersDigest: parameters === NO_STRINGS ? undefined : digest(parameters),
    shape,
    podSets: shape.podSets,
    colocations: shape.colocations,
    topology: topologyOf(status),
    evictions: total(evictionCounts),
    evictionCounts,
    assignment: status.admission ? shape.assignment : '',
    conditions: conditionsOf(status.conditions, CONDITIONS),
    checks: status.admissionChecks?.map((check) => checkView(check, owners, orderNamedBy)) ?? NONE,
    hasRequeueState: status.requeueState !== undefined,
    requeueAt: requeueAt === undefined ? undefined : Date.parse(requeueAt),
    ownsRequeueAt: requeueAt !== undefined && owners.owns(...REQUEUE_AT),
    canDropRequeueAt: owners.canDrop(...REQUEUE_AT),
    ownsDeactivationTarget: owners.owns('f:conditions', 'k:{"type":"DeactivationTarget"}'),
    hasPlacement: hasPlacement(status),
    applied: owners.applied && appliedText(extract(status, owners.applied) as WorkloadStatus | undefined),
    appliedAt: owners.appliedAt,
    ranSeconds: status.accumulatedPastExecutionTimeSeconds,
    priority: spec.priority,
    clusterQueue: status.admission && sharedWord(status.admission.clusterQueue),
    deactivations: total(deactivations),
    revived: isVariant && deactivations.some(({ underlyingCause }) => underlyingCause === 'AdmissionCheck'),
    maxWait:
      maxWait === undefined ? undefined : { text: maxWait, milliseconds: parseDuration(maxWait.trim()) || undefined },
    progress: readProgress(annotations),
    command: readCommand(annotations),
    steering: readSteering(workload),
    isCopy: isVariant || metadata.labels?.[MULTIKUEUE_LABEL] !== undefined,
    slice: sliceOf(workload),
  };
}
