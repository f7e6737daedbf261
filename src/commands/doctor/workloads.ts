/** What the Workloads themselves show: work left undone, idle quota, and what would outlive usher. */
import { factsOf, hasLeftoverUpdates } from '../../../machines/rules/facts.ts';
import { progressOf } from '../../../machines/rules/progress.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import { isTrue, type View } from '../../../machines/rules/view.ts';
import { decide } from '../../../machines/workload/chart.ts';
import { keyOf } from '../../kube/resources.ts';
import { some } from '../../util/terminal.ts';
import { hasWithdrawn } from '../explain/others.ts';
import { error, orOk, warning, type Finding, type Snapshot } from './findings.ts';
import { checksOf } from './queues.ts';

/** No finding, or one that names the Workloads. */
function naming(views: readonly View[], finding: (names: string) => Finding): Finding[] {
  return views.length > 0 ? [finding(some(views.map(({ workload }) => keyOf(workload))))] : [];
}

function lastChange({ workload, orders = [] }: View, now: number): number {
  const times = [...Object.values(workload.conditions), ...workload.checks].map(({ since }) => since);
  const ofOrders = orders.flatMap(({ createdAt, answer }) => [createdAt, answer.condition?.since ?? 0]);
  const ofDomains = Object.values(progressOf(workload).steps ?? {}).map(({ domain }) => domain?.since ?? 0);
  return Math.max(...[...times, ...ofOrders, ...ofDomains, workload.requeueAt ?? 0].filter((time) => time <= now));
}

/** The one sign of life that a worker without NATS gives. */
export function examineProgress({ views, now, overdue }: Snapshot): Finding[] {
  const due = views
    .filter((view) => lastChange(view, now) < overdue && !factsOf(view, now).verdicts.some(hasWithdrawn))
    .map((view) => ({ view, ...decide(view, overdue) }));
  const blocked = due.filter(({ state }) => state === 'provisioning.blocked').map(({ view }) => view);
  // A repair falls due with a change to a pod, so nothing here says that it is late.
  const undone = due.filter(
    ({ state, writes }) => state !== 'provisioning.blocked' && writes.some(({ kind }) => kind !== 'repair'),
  );
  const faults = [
    ...naming(
      undone.map(({ view }) => view),
      (names) =>
        error(
          'workers',
          `No worker has made the writes that are due for ${names}.`,
          'Start a worker, or read its log.',
        ),
    ),
    ...naming(blocked, (names) =>
      warning(
        'workers',
        `Workers cannot proceed with ${names}.`,
        'Run `usher explain` on one: its check has the cause.',
      ),
    ),
  ];
  return orOk('workers', faults, 'No Workload has a write that is overdue.');
}

export function examineBackoff({ views, store, now, overdue }: Snapshot): Finding[] {
  const live = views.filter(({ workload }) => workload.active && !isTrue(workload, 'Finished'));
  const reserved = live.filter(({ workload }) => isTrue(workload, 'QuotaReserved'));
  const unevicted = reserved.filter(
    ({ workload }) =>
      !isTrue(workload, 'Evicted') && workload.checks.some(({ state, since }) => state === 'Retry' && since < overdue),
  );
  const unreleased = reserved.filter(({ workload: { conditions, requeueAt = 0 } }) => {
    return conditions.Evicted?.status && conditions.Evicted.since < overdue && requeueAt > now;
  });
  const stranded = live.filter(({ workload }) => workload.ownsRequeueAt && (workload.requeueAt ?? now) < overdue);
  const evict =
    store.identity.lifecycle === 'kueue'
      ? 'Run the workers with --lifecycle self: Kueue’s core evicts only when the backoff is over.'
      : 'Start a worker with --lifecycle self, or read its log.';
  const faults = [
    ...naming(unevicted, (names) => warning('backoff', `Quota is held through a backoff by ${names}.`, evict)),
    ...naming(unreleased, (names) =>
      warning(
        'backoff',
        `Quota is still held after an eviction by ${names}.`,
        'The job’s controller releases it when the pods have stopped; look for pods that will not end.',
      ),
    ),
    ...naming(stranded, (names) =>
      error(
        'backoff',
        `The backoff is over, but Kueue cannot remove the requeueAt that usher set on ${names}.`,
        `Start a worker, or for each: kubectl patch workload NAME -n NAMESPACE --subresource status --type merge -p '{"status":{"requeueState":{"requeueAt":null}}}'`,
      ),
    ),
  ];
  return orOk('backoff', faults, 'No Workload holds quota through a backoff, or is stranded in one.');
}

/** What would wait for ever, or leak, if the workers stopped now. */
export function examineRemoval({ views, store, queues, now }: Snapshot): Finding[] {
  const isOurs = (name: string): boolean => store.catalog.checks.has(name);
  const faults = queues.flatMap((queue) =>
    checksOf(queue)
      .filter(isOurs)
      .map((name) =>
        error(
          'removal',
          `ClusterQueue ${queue.metadata.name} still lists AdmissionCheck ${name}.`,
          'Take it off the queue, or put a check of Kueue’s built-in controller in its place.',
        ),
      ),
  );
  const live = views.filter(({ workload }) => !isTrue(workload, 'Finished'));
  const backingOff = live.filter(({ workload }) => workload.ownsRequeueAt);
  const last = backingOff.reduce((latest, { workload }) => Math.max(latest, workload.requeueAt ?? 0), now);
  const unsettled = live.filter((view) => {
    const { checks, ownsRequeueAt, ownsDeactivationTarget } = view.workload;
    if (ownsRequeueAt) return false;
    // A check that usher has answered is reset by the next eviction, and nobody would answer it again.
    const listed = isTrue(view.workload, 'QuotaReserved') && checks.some(({ name }) => isOurs(name));
    const leftover = ownsDeactivationTarget || checks.some((check) => hasLeftoverUpdates(check, view));
    return listed || leftover || decide(view, now).writes.length > 0;
  });
  faults.push(
    ...naming(backingOff, (names) =>
      error('removal', `Only a worker can end the backoff of ${names}.`, `Keep one running until ${timestamp(last)}.`),
    ),
    ...naming(
      live.filter(({ workload }) => workload.steering),
      (names) =>
        error(
          'removal',
          `These Workloads are still steered away from some flavors: ${names}.`,
          'Keep a worker running until they have finished, or have been without quota past their pause. Only it can take the node affinity out.',
        ),
    ),
    ...naming(unsettled, (names) =>
      error(
        'removal',
        `A worker is still needed by ${names}.`,
        'Keep one running until Kueue has dropped the check from them and their requests are swept.',
      ),
    ),
  );
  return orOk('removal', faults, 'No queue or Workload depends on a worker. usher can be removed.');
}
