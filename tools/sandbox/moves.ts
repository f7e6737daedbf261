/** The writes that Kueue's scheduler and a job's owner make to a Workload, one at a time. */
import { cut, timestamp } from '../../machines/rules/text.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { WORKLOADS, keyOf, type Ref } from '../../src/kube/resources.ts';
import {
  conditionOf,
  isConditionTrue,
  type CheckStatus,
  type Workload,
  type WorkloadStatus,
} from '../../src/kueue/objects.ts';
import { effectiveRequests } from '../../src/pods/requests.ts';

/** Edits a copy of the status. */
export type Move = (status: WorkloadStatus, workload: Workload) => void;

const now = (): string => timestamp(Date.now());

export function setCondition(status: WorkloadStatus, type: string, value: boolean, reason: string, message = ''): void {
  const old = conditionOf({ status }, type);
  const next = value ? 'True' : 'False';
  const lastTransitionTime = old?.status === next ? old.lastTransitionTime : now();
  const others = (status.conditions ?? []).filter((condition) => condition !== old);
  status.conditions = [...others, { type, status: next, reason, message, lastTransitionTime }];
}

/**
 * Applies as Kueue does: forced, and with the whole status, so that it comes to co-own what usher wrote.
 * Unfenced, like Kueue's scheduler, it can put back what `workload` held.
 */
export function applyMove(client: KubeClient, workload: Workload, move: Move, fenced = true): Promise<Workload> {
  const status = structuredClone(workload.status ?? {});
  move(status, workload);
  if (Object.keys(status.requeueState ?? {}).length === 0) delete status.requeueState;
  for (const check of status.admissionChecks ?? []) if (!check.podSetUpdates?.length) delete check.podSetUpdates;
  const { namespace, name, uid, resourceVersion } = workload.metadata;
  const metadata = { namespace, name, uid, resourceVersion: fenced ? resourceVersion : undefined };
  return client.apply(WORKLOADS, { metadata, status }, 'kueue-admission', { subresource: 'status' });
}

/** Makes a move on the live Workload, again if another write comes between. */
export async function play(client: KubeClient, ref: Ref, move: Move): Promise<Workload> {
  for (;;) {
    const workload = await client.get<Workload>(WORKLOADS, ref);
    if (!workload) throw new Error(`There is no Workload ${keyOf(ref)}`);
    try {
      return await applyMove(client, workload, move);
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }
}

export interface Reservation {
  /** Those not yet listed start as Pending. By default, the ones listed already. */
  readonly checks?: readonly string[];
  readonly clusterQueue?: string;
  /** For every resource that a pod set asks for. */
  readonly flavor?: string;
  /** By pod set, where it differs from the spec. */
  readonly counts?: Readonly<Record<string, number>>;
  /** As on a topology-aware flavor: the pods are placed only once the checks are Ready. */
  readonly delayedTopology?: boolean;
}

const UNPLACED = { delayedTopologyRequest: 'Pending' };

export function reserving(reservation: Reservation = {}): Move {
  const { checks, clusterQueue = 'default', flavor, counts, delayedTopology } = reservation;
  return (status, { spec }) => {
    const podSetAssignments = (spec?.podSets ?? []).map(({ name, count, template }) => {
      const containers = [...(template.spec?.containers ?? []), ...(template.spec?.initContainers ?? [])];
      const asked = containers.flatMap(({ resources }) =>
        Object.keys({ ...resources?.limits, ...resources?.requests }),
      );
      const flavors = flavor ? Object.fromEntries(asked.map((resource) => [resource, flavor])) : undefined;
      const assigned = counts?.[name] ?? count;
      const requests = Object.entries(effectiveRequests(template.spec ?? { containers: [] }));
      const resourceUsage = Object.fromEntries(
        requests.map(([resource, amount]) => [resource, String(amount * assigned)]),
      );
      return { name, count: assigned, flavors, resourceUsage, ...(delayedTopology && UNPLACED) };
    });
    status.admission = { clusterQueue, podSetAssignments };
    setCondition(status, 'QuotaReserved', true, 'QuotaReserved', `Quota reserved in ClusterQueue ${clusterQueue}`);
    for (const type of ['Evicted', 'Preempted']) {
      const old = conditionOf({ status }, type);
      if (old?.status === 'True') setCondition(status, type, false, 'QuotaReserved', cut(`Previously: ${old.message}`));
    }
    const listed = (name: string): CheckStatus =>
      status.admissionChecks?.find((check) => check.name === name) ?? {
        name,
        state: 'Pending',
        message: '',
        lastTransitionTime: now(),
      };
    if (checks) status.admissionChecks = checks.map(listed);
  };
}

export function awaitsPlacement({ status }: Workload): boolean {
  const assignments: { name: string; delayedTopologyRequest?: string }[] = status?.admission?.podSetAssignments ?? [];
  return assignments.some(({ delayedTopologyRequest }) => delayedTopologyRequest === UNPLACED.delayedTopologyRequest);
}

/** Kueue has found room on the topology. Which nodes it chose is left out. */
export const placing: Move = (status) =>
  status.admission?.podSetAssignments.forEach((each) => Object.assign(each, { delayedTopologyRequest: 'Ready' }));

export const admitting: Move = (status) =>
  setCondition(status, 'Admitted', true, 'Admitted', 'The workload is admitted');

export const releasing: Move = (status) => {
  const evicted = isConditionTrue({ status }, 'Evicted') ? conditionOf({ status }, 'Evicted') : undefined;
  delete status.admission;
  setCondition(status, 'QuotaReserved', false, 'Pending', evicted?.message);
  const admitted = conditionOf({ status }, 'Admitted');
  if (admitted?.status === 'True') {
    const ranSeconds = Math.floor((Date.now() - Date.parse(admitted.lastTransitionTime)) / 1000);
    status.accumulatedPastExecutionTimeSeconds = (status.accumulatedPastExecutionTimeSeconds ?? 0) + ranSeconds;
    setCondition(status, 'Admitted', false, 'NoReservation', 'The workload has no reservation');
  }
  if (!evicted) return;
  const { reason, message } = evicted;
  setCondition(status, 'Requeued', reason === 'Preempted' || reason === 'NodeFailures', reason, message);
};

export interface Eviction {
  readonly reason?: string;
  readonly message?: string;
  /** False leaves the checks as they are. */
  readonly reset?: boolean;
}

function resetCheck(check: CheckStatus): CheckStatus {
  if (check.state === 'Pending') return check;
  return {
    name: check.name,
    state: 'Pending',
    message: `Reset to Pending after eviction. Previously: ${check.state}`,
    lastTransitionTime: now(),
    requeueAfterSeconds: check.requeueAfterSeconds,
    retryCount: check.state === 'Retry' ? (check.retryCount ?? 0) + 1 : undefined,
  };
}

export function evicting(eviction: Eviction = {}): Move {
  const {
    reason = 'Preempted',
    message = 'Preempted to make room for a more urgent Workload',
    reset = true,
  } = eviction;
  return (status) => {
    setCondition(status, 'Evicted', true, reason, message);
    if (reason === 'Preempted') setCondition(status, 'Preempted', true, 'InClusterQueue', message);
    if (reset) status.admissionChecks = status.admissionChecks?.map(resetCheck);
    const evictions = status.schedulingStats?.evictions ?? [];
    const entry = evictions.find((each) => each.reason === reason && each.underlyingCause === '');
    if (entry) entry.count += 1;
    else evictions.push({ reason, underlyingCause: '', count: 1 });
    status.schedulingStats = { evictions };
  };
}

export const finishing: Move = (status) => setCondition(status, 'Finished', true, 'Succeeded', 'The job finished');

export function reserve(client: KubeClient, ref: Ref, reservation?: Reservation): Promise<Workload> {
  return play(client, ref, reserving(reservation));
}

export function admit(client: KubeClient, ref: Ref): Promise<Workload> {
  return play(client, ref, admitting);
}

/** After an eviction, or without one. */
export function release(client: KubeClient, ref: Ref): Promise<Workload> {
  return play(client, ref, releasing);
}

export function preempt(client: KubeClient, ref: Ref, eviction?: Eviction): Promise<Workload> {
  return play(client, ref, evicting(eviction));
}

export function finish(client: KubeClient, ref: Ref): Promise<Workload> {
  return play(client, ref, finishing);
}

export function setActive(client: KubeClient, ref: Ref, active: boolean): Promise<Workload> {
  return client.merge(WORKLOADS, ref, { spec: { active } });
}
