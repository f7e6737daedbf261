/** Rule 1: every Workload ends as its script says. */
import type { Workload } from '../../../src/kueue/objects.ts';
import { checksOf, evictionsOf, isLive, isTrue } from '../objects.ts';
import { scriptOf } from '../scripts.ts';
import type { Problems } from './cluster-state.ts';
import type { WorkloadState } from './workload-state.ts';

function endOf(workload: Workload): string {
  if (isTrue(workload, 'Finished')) return 'finished';
  if (workload.spec?.active !== false) return isLive(workload) && isTrue(workload, 'Admitted') ? 'running' : 'waiting';
  const { requeueState, admission } = workload.status ?? {};
  const remembers = requeueState ?? checksOf(workload).find(({ retryCount }) => retryCount);
  return admission || remembers || isTrue(workload, 'DeactivationTarget') ? 'half deactivated' : 'deactivated';
}

export function* endsAsScripted({ name, workload, deleted }: WorkloadState): Problems {
  const script = scriptOf(name);
  if (!script) return;
  if (!workload) return yield 'it does not exist';
  const end = deleted ? 'deleted' : endOf(workload);
  const evictions = script.rounds.length - (script.end === 'deactivated' ? 0 : 1);
  if (end !== script.end || evictionsOf(workload) !== evictions)
    yield `it is ${end} after ${evictionsOf(workload)} evictions, and should be ${script.end} after ${evictions}`;
}
