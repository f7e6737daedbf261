/** Rules 9 and 10: every Job that fits runs in the end, and none starts in part. */
import { isJob, isTrue, podCountOf, podSizeOf, wasPreempted, zoneOf, type Change } from '../objects.ts';
import { fits, machineNamed, machinesIn, roomFor, without } from '../pools.ts';
import type { ClusterState, Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

const needsOneZone = ({ workload }: WorkloadState): boolean => workload?.spec?.queueName === 'zoned';

export function isHopeless(state: WorkloadState): boolean {
  const { name, workload } = state;
  if (!isJob(name) || !workload) return false;
  return !fits(podCountOf(workload), podSizeOf(workload), needsOneZone(state));
}

/** Rule 9. */
export function* runsIfItFits(state: WorkloadState): Problems {
  const { name, workload, pods } = state;
  if (!isJob(name) || isHopeless(state)) return;
  if (!workload) return yield 'its Job has no Workload';
  const ran = [...pods.values()].filter(({ status }) => status?.phase === 'Succeeded').length;
  if (ran < podCountOf(workload)) yield `it fits its pool, and ${ran} of its ${podCountOf(workload)} pods have run`;
}

/** Rule 10, after each change. Placeholders can be preempted, so only other Jobs' pods stand in the way. */
export function* startsWhole(state: WorkloadState, change: Change, cluster: ClusterState): Problems {
  const { name, live, pods } = state;
  if (!isJob(name) || !live || !isTrue(live, 'Admitted')) return;
  if (change.kind === 'JobPod' && pods.has(change.object.metadata.uid) && wasPreempted(change.object))
    yield `its pod ${change.object.metadata.name} was preempted`;
  const zones = new Set([...pods.values()].flatMap(({ spec }) => machineNamed(spec.nodeName ?? '')?.zone ?? []));
  if (needsOneZone(state) && zones.size > 1) yield `its pods are in the zones ${[...zones].sort().join(' and ')}`;
  if (!state.isStarting) return;
  const free = machinesIn('fixed', zoneOf(live.status?.admissionChecks?.[0]?.podSetUpdates?.[0])).map((machine) =>
    without(
      machine,
      cluster.room.on(machine.name).filter(({ isPlaceholder }) => !isPlaceholder),
    ),
  );
  const room = state.podsWithNodes + roomFor(podSizeOf(live), free);
  if (room < podCountOf(live)) yield `it has started, with room for ${room} of its ${podCountOf(live)} pods`;
}
