/** What follows when a running job loses a node. A pod that fails or ends by itself is no loss. */
import { asListed } from './numbering.ts';
import { entryOf, progressOf } from './progress.ts';
import { isSinceLastEviction, type Scope } from './scope.ts';
import { afterSkips, hasStepAfter } from './skips.ts';
import { NODE_LOST, actsOnLoss } from './steps.ts';
import { nodesText } from './text.ts';
import { transferTo } from './transfers.ts';
import { amended, type Verdict } from './verdict.ts';
import type { Occupancy, Run } from './view.ts';

/** All of a Workload's annotations together may have 256 KiB. */
export const MOST_NODES = 1_000;

/** `size` is the number of pods that usher follows. Gives `stored` itself if nothing has changed. */
function nextRun(stored: Run | undefined, base: Pick<Run, 'evictions' | 'step'>, pods: Occupancy, size: number): Run {
  const known = stored?.evictions === base.evictions ? stored : undefined;
  const succeeded = Math.max(known?.succeeded ?? 0, pods.succeeded);
  const counted = pods.lost.toSorted().slice(0, MOST_NODES);
  const newlyLost = counted.filter((name) => !known?.counted.includes(name));
  const isWhole = pods.unplaced === 0 && pods.placed + succeeded >= size;
  // A node whose pod was taken away stays in the record until the job is whole, in case the node is about to follow.
  const gone = new Set([...pods.lost, ...pods.vacated]);
  const doubtful = isWhole ? [] : (known?.nodes ?? []).filter((name) => !gone.has(name));
  const lost = isWhole ? [] : [...new Set([...(known?.lost ?? []), ...newlyLost])].slice(0, MOST_NODES);
  const losses = Array.from(
    { length: Math.max(base.step, stored?.losses.length ?? 0) },
    (_, index) => (stored?.losses[index] ?? 0) + (index === base.step - 1 ? newlyLost.length : 0),
  );
  const nodes = [...new Set([...pods.nodes, ...doubtful])].sort().slice(0, MOST_NODES);
  const run = { ...base, nodes, counted, succeeded, lost, lostAt: lost.length > 0 ? known?.lostAt : undefined, losses };
  const textOf = (each?: Run): string =>
    JSON.stringify([each?.nodes, each?.counted, each?.succeeded, each?.lost, each?.losses]);
  return known && textOf(known) === textOf(run) ? known : run;
}

/** `running` is the verdict on an admitted job's Ready check. */
export function afterLosses(scope: Scope, running: Verdict): Verdict {
  const { view, check, settings, now } = scope;
  const { workload, occupancy: pods } = view;
  if (!pods || running.state !== 'Ready') return running;
  const stored = entryOf(progressOf(workload).runs, check.name);
  const { stamp } = running.keep.findLast((object) => isSinceLastEviction(object, workload)) ?? {};
  const step = stamp && settings.steps[stamp.step - 1];
  // On other steps the record only tells the story, so it costs no write until a node is lost.
  const hasStory = pods.lost.length > 0 || stored?.evictions === workload.evictions;
  if (!step || !(actsOnLoss(step) || hasStory)) return running;
  const size = workload.podSets.reduce((sum, { name, count }) => sum + (stamp.podSets.includes(name) ? count : 0), 0);
  const number = step.inPlaceOf?.listedAs ?? stamp.step;
  const run = nextRun(stored, { evictions: workload.evictions, step: number }, pods, size);
  const { recoverWithin } = step;
  if (run !== stored || run.lostAt === undefined || !recoverWithin) return amended(running, { run });
  const deadline = run.lostAt + recoverWithin.milliseconds;
  if (now < deadline) return amended(running, { run, deadline });
  const message = `it lost ${nodesText(run.lost)}, and was not whole again within ${recoverWithin.text}`;
  const listed = { ...scope, settings: asListed(settings) };
  const next = { step: number + 1, previous: { reason: NODE_LOST, message } };
  const landing = hasStepAfter(listed, number) ? afterSkips(listed, next) : { step: number };
  return transferTo(listed, next, landing, message);
}
