/** Where an admitted job's pods are, and which of its nodes it has lost. */
import { progressOf } from '../../../machines/rules/progress.ts';
import { isTrue, type Occupancy, type WorkloadView } from '../../../machines/rules/view.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import { reservationOf, type JobPod, type JobPods } from './job-pods.ts';
import type { Nodes } from './nodes.ts';

/** A lost node's pods are soon deleted, so only the Workload's record still knows that the job was there. */
export function recordedNodes(workload: WorkloadView): string[] {
  const runs = Object.values(progressOf(workload).runs ?? {}).filter(
    ({ evictions }) => evictions === workload.evictions,
  );
  return runs.flatMap(({ nodes, counted }) => [...nodes, ...counted]);
}

const hostsOf = (pods: readonly JobPod[]): Set<string> => new Set(pods.flatMap(({ host }) => host ?? []));

export function occupancyOf(workload: StoredWorkload, jobPods: JobPods, nodes: Nodes): Occupancy | undefined {
  const check = workload.checks.find(({ followed }) => followed);
  if (!check || !isTrue(workload, 'Admitted')) return undefined;
  const all = [...jobPods.of(reservationOf(workload, check.name))];
  const inPhase = (...phases: JobPod['phase'][]): JobPod[] => all.filter(({ phase }) => phases.includes(phase));
  const live = inPhase('Pending', 'Running');
  const [used, disrupted] = [hostsOf(live), hostsOf(inPhase('Removed'))];
  const vacated = new Set(
    [...hostsOf(inPhase('Succeeded', 'Failed'))].filter((name) => !used.has(name) && !disrupted.has(name)),
  );
  // A cordon alone takes nothing from a job that still runs there.
  const isSound = (name: string): boolean => {
    const node = nodes.byName.get(name);
    return node?.isReady === true && (!node.isLeaving || used.has(name));
  };
  const placed = live.filter(({ host }) => host !== undefined && isSound(host));
  const running = workload.podSets.map(
    (_, index) => placed.filter(({ podSet, phase }) => podSet === index && phase === 'Running').length,
  );
  return {
    nodes: [...hostsOf(placed)],
    vacated: [...vacated],
    lost: [...new Set([...recordedNodes(workload), ...used, ...disrupted])].filter(
      (name) => !isSound(name) && !vacated.has(name),
    ),
    placed: placed.length,
    unplaced: live.length - placed.length,
    succeeded: inPhase('Succeeded').length,
    running,
  };
}
