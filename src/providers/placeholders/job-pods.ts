/** The pods of the jobs that usher follows. It keeps where each is and what it takes, and nothing else of it. */
import QuickLRU from 'quick-lru';
import { FOLLOW_LABEL, followedId } from '../../../machines/rules/pod-set-updates.ts';
import { isTrue } from '../../../machines/rules/view.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { sharedText } from '../../util/sharing.ts';
import type { Nodes } from './nodes.ts';
import type { Pod } from './placeholder.ts';
import { takesOf } from './shape.ts';

export interface JobPod {
  /** `namespace/followedId`, so that a pod counts only in its Workload's namespace and for one reservation. */
  readonly reservation: string;
  /** The index of its pod set in the Workload. */
  readonly podSet: number;
  readonly createdAt: number;
  /** `waiting` is for the scheduler. `idle` is gated, has failed or is being deleted without a node. */
  readonly state: 'idle' | 'waiting' | 'nominated' | 'placed';
  /** The node that it takes room on. */
  readonly node?: string;
  readonly lacksNode: boolean;
  /** The node that it was bound to, also once it has ended. */
  readonly host?: string;
  /**
   * `Removed` is a pod that someone else has ended, or is ending: by a drain, a preemption or a node's shutdown.
   * `Discarded` has failed and is being deleted, and does not show which came first.
   */
  readonly phase: 'Pending' | 'Running' | 'Succeeded' | 'Failed' | 'Removed' | 'Discarded';
}

/** An evicted job's pods may be gone before usher has seen the eviction. */
const REMEMBER_MS = 60_000;
const NO_PODS: ReadonlyMap<string, JobPod> = new Map();

function phaseOf({ metadata, status: { phase, conditions } = {} }: Pod): JobPod['phase'] {
  const isDisrupted = conditions?.some(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
  if (isDisrupted) return 'Removed';
  if (phase === 'Succeeded') return phase;
  if (metadata.deletionTimestamp) return phase === 'Failed' ? 'Discarded' : 'Removed';
  return phase === 'Running' || phase === 'Failed' ? phase : 'Pending';
}

function jobPodOf(pod: Pod): JobPod | undefined {
  const { metadata, spec, status = {} } = pod;
  const [, id, podSet] = /^(.+)\.(\d+)$/.exec(metadata.labels?.[FOLLOW_LABEL] ?? '') ?? [];
  if (id === undefined) return undefined;
  const { phase, nominatedNodeName, conditions } = status;
  const isIdle =
    phase === 'Failed' || Boolean(spec?.schedulingGates?.length) || (!spec?.nodeName && !!metadata.deletionTimestamp);
  const state = isIdle ? 'idle' : spec?.nodeName ? 'placed' : nominatedNodeName ? 'nominated' : 'waiting';
  const refusal = conditions?.find(({ reason }) => reason === 'Unschedulable');
  return {
    reservation: sharedText(`${metadata.namespace}/${id}`),
    podSet: Number(podSet),
    createdAt: Date.parse(metadata.creationTimestamp),
    state,
    node: isIdle || phase === 'Succeeded' ? undefined : (spec?.nodeName ?? nominatedNodeName),
    // A claim that is missing or unbound is the job's own trouble.
    lacksNode: refusal !== undefined && !/persistentvolumeclaim|resourceclaim/i.test(refusal.message ?? ''),
    host: spec?.nodeName,
    phase: phaseOf(pod),
  };
}

/** An elastic job's pods keep the label that its first slice gave them. */
export function reservationOf(workload: StoredWorkload, check: string): string {
  const label = workload.slice?.podSetUpdates[check]?.[0]?.labels?.[FOLLOW_LABEL];
  return `${workload.namespace}/${label?.replace(/\.\d+$/, '') ?? followedId(workload)}`;
}

export class JobPods {
  /** False while the worker may not watch them. */
  areVisible = true;
  readonly #byKey = new Map<string, JobPod>();
  readonly #byReservation = new Map<string, Map<string, JobPod>>();
  readonly #lackedNodes = new QuickLRU<string, true>({ maxSize: 10_000, maxAge: REMEMBER_MS });
  /** The key of the Workload that each reservation is of, and the other way round. */
  readonly #jobs = new Map<string, string>();
  readonly #reservations = new Map<string, string>();

  constructor(
    private readonly nodes: Nodes,
    private readonly changed: (workloadKey: string) => void,
  ) {}

  jobOf(reservation: string): string | undefined {
    return this.#jobs.get(reservation);
  }

  noticeWorkload(key: string, workload?: StoredWorkload): void {
    const old = this.#reservations.get(key);
    if (old && this.#reservations.delete(key) && this.#jobs.get(old) === key) this.#jobs.delete(old);
    const check = workload?.checks.find(({ followed }) => followed);
    if (!workload || !check || isTrue(workload, 'Finished')) return;
    const reservation = reservationOf(workload, check.name);
    this.#reservations.set(key, reservation);
    this.#jobs.set(reservation, key);
  }

  /** Those of the Workloads whose pods it follows. */
  workloadKeys(): Iterable<string> {
    return this.#reservations.keys();
  }

  keys(): Iterable<string> {
    return this.#byKey.keys();
  }

  of(reservation: string): Iterable<JobPod> {
    return (this.#byReservation.get(reservation) ?? NO_PODS).values();
  }

  /** Those that the scheduler has made room for, and has not bound. Each is the same object until it changes. */
  nominated(): JobPod[] {
    return [...this.#byKey.values()].filter(
      ({ state, reservation }) => state === 'nominated' && this.#jobs.has(reservation),
    );
  }

  /** Whether the scheduler had no machine for one of the pods of a reservation that has just ended. */
  lackedNodes({ namespace, uid, evictions }: StoredWorkload): boolean {
    const reservation = `${namespace}/${followedId({ uid, evictions: evictions - 1 })}`;
    return this.#lackedNodes.has(reservation) || [...this.of(reservation)].some(({ lacksNode }) => lacksNode);
  }

  set(key: string, object?: Pod): void {
    const [old, pod] = [this.#byKey.get(key), object && jobPodOf(object)];
    if (JSON.stringify(old) === JSON.stringify(pod)) return;
    if (old?.node && old.node !== pod?.node) this.nodes.occupy(old.node, key);
    if (old) this.#remove(key, old, !pod);
    if (!pod) return;
    const { reservation, node, createdAt: since } = pod;
    this.#byKey.set(key, pod);
    this.#byReservation.set(
      reservation,
      (this.#byReservation.get(reservation) ?? new Map<string, JobPod>()).set(key, pod),
    );
    const takes = node && takesOf(object?.spec ?? { containers: [] });
    if (node && node !== old?.node) this.nodes.noteSought(node);
    if (takes) this.nodes.occupy(node, key, { takes, owner: reservation, isPlaceholder: false, since });
    this.changed(this.jobOf(reservation) ?? '');
  }

  #remove(key: string, { reservation, lacksNode }: JobPod, isGone: boolean): void {
    const pods = this.#byReservation.get(reservation);
    this.#byKey.delete(key);
    if (pods?.delete(key) && pods.size === 0) this.#byReservation.delete(reservation);
    if (isGone && lacksNode) this.#lackedNodes.set(reservation, true);
    this.changed(this.jobOf(reservation) ?? '');
  }
}
