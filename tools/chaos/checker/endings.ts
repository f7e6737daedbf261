/** Rule 1: every Workload ends as its script says. A Job finishes or, if it can never fit, waits until its owner gives up. */
import type { Workload } from '../../../src/kueue/objects.ts';
import { checksOf, evictionsOf, isJob, isLive, isTrue } from '../objects.ts';
import { scriptOf } from '../scripts.ts';
import type { Problems } from './cluster-state.ts';
import { isHopeless } from './jobs.ts';
import type { WorkloadState } from './workload-state.ts';

function endOf(workload: Workload): string {
  if (isTrue(workload, 'Finished')) return 'finished';
  if (workload.spec?.active !== false) return isLive(workload) && isTrue(workload, 'Admitted') ? 'running' : 'waiting';
  const { requeueState, admission } = workload.status ?? {};
  const remembers = requeueState ?? checksOf(workload).find(({ retryCount }) => retryCount);
  return admission || remembers || isTrue(workload, 'DeactivationTarget') ? 'half deactivated' : 'deactivated';
}

function expectedOf(state: WorkloadState): { end: string; evictions: number } | undefined {
  if (isHopeless(state))
    return state.workload?.spec?.active === false
      ? { end: 'deactivated', evictions: 1 }
      : { end: 'waiting', evictions: 0 };
  if (isJob(state.name)) return { end: 'finished', evictions: 0 };
  const script = scriptOf(state.name);
  return script && { end: script.end, evictions: script.rounds.length - (script.end === 'deactivated' ? 0 : 1) };
}

export function* endsAsScripted(state: WorkloadState): Problems {
  const { workload, deleted } = state;
  const expected = expectedOf(state);
  if (!expected) return;
  if (!workload) return yield 'it does not exist';
  const end = deleted ? 'deleted' : endOf(workload);
  if (end !== expected.end || evictionsOf(workload) !== expected.evictions)
    yield `it is ${end} after ${evictionsOf(workload)} evictions, and should be ${expected.end} after ${expected.evictions}`;
}
