/**
 * Before a step orders new nodes, the job takes the free ones of an earlier step, once. Its progress never goes back:
 * the record names that step, and the job's view has it in the place of the present one.
 */
import { hasFreeNodes } from './rooms.ts';
import { furthest, lastSkippedIn, recordOf, type Position, type Scope } from './scope.ts';
import { excessLosses, misfitOf, pinnedStep } from './skips.ts';
import { transferOf } from './steering.ts';
import { SKIPPED } from './steps.ts';
import { amended, at, unchanged, type Verdict } from './verdict.ts';
import type { OrderView, StepRecord } from './view.ts';

/** Free nodes take a job within seconds or not at all, and most of the step's time must be left for new ones. */
const LONGEST_TRY_MS = 30_000;
const SHARE_OF_TIMEOUT = 0.25;

function endOfTry(scope: Scope, number: number): number {
  const timeoutMs = scope.settings.steps[number - 1]?.timeout?.milliseconds ?? Infinity;
  return (recordOf(scope, number)?.since ?? scope.now) + Math.min(LONGEST_TRY_MS, SHARE_OF_TIMEOUT * timeoutMs);
}

/** What to record before the step orders, if an earlier step has room for the whole job. The earliest is the cheapest. */
export function freeNodesToTake(scope: Scope, { step: number, previous }: Position): StepRecord['freeNodes'] {
  const { view, check, settings, now } = scope;
  // A step that has only just failed has offered the job all that it has.
  const last = previous?.reason === SKIPPED ? number - 1 : number - 2;
  if (last < 1) return undefined;
  const { freeNodes, domain } = recordOf(scope, number) ?? {};
  const isBound = pinnedStep(scope) !== undefined || view.workload.topology !== undefined;
  if (freeNodes || domain || isBound || now >= endOfTry(scope, number)) return undefined;
  // The job does not go back to a step that it has left by hand, for another flavor, or after it lost nodes.
  const first = Math.max((lastSkippedIn(scope) ?? 0) + 1, transferOf(view.workload, check.name)?.step ?? 1);
  const index = settings.steps.findIndex((step, index) => {
    const earlier = index + 1;
    if (earlier < first || earlier > last || misfitOf(view, step) || excessLosses(scope, step, earlier)) return false;
    return hasFreeNodes(scope, earlier);
  });
  return index < 0 ? undefined : { step: index + 1 };
}

/** Whatever goes wrong on those nodes, the step goes on with its own pool. `pursued` is the verdict if nothing has. */
export function unlessFreeNodesFail(scope: Scope, order: OrderView | undefined, pursued: Verdict): Verdict {
  const record = recordOf(scope);
  if (!record?.freeNodes || !scope.settings.steps[record.step - 1]?.inPlaceOf) return pursued;
  if (pursued.state === 'Ready' || record.skipped || furthest(scope)?.step !== record.step) return pursued;
  const end = endOfTry(scope, record.step);
  const hasFailed = [pursued.failure, record.refused, record.ended, order?.answer.lacksRoom].some(Boolean);
  if (!hasFailed && scope.now < end) return amended(pursued, { lapsesAt: Math.min(end, pursued.lapsesAt ?? Infinity) });
  const freeNodes = { ...record.freeNodes, failed: true };
  const next = { ...record, freeNodes, domain: undefined, refused: undefined, ended: undefined };
  return amended(unchanged(scope, order), { ...at(record), record: next, needsTurn: true });
}
