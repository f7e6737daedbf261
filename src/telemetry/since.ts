/** When a Workload entered its state, from the times that Kubernetes keeps, so that every reader agrees. */
import { checksIn, type Facts } from '../../machines/rules/facts.ts';
import { entryOf, progressOf } from '../../machines/rules/progress.ts';
import type { Verdict } from '../../machines/rules/verdict.ts';
import { CHART } from '../../machines/workload/chart.ts';
import type { LifecycleState } from '../../machines/workload/names.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';

type Times = readonly (number | undefined)[];

/** When usher wrote the cause on the check, which can be long after the reservation. Unknown until it has. */
function blockedSince({ view: { workload } }: Facts, { check, message, step, order }: Verdict): number | undefined {
  const { appliedAt, conditions }: Partial<StoredWorkload> = workload;
  if (check.message !== message || appliedAt === undefined) return undefined;
  // The words of a refusal can change with each try, so the record of the first is better.
  const record = entryOf(progressOf(workload).steps, check.name);
  const isFirst =
    record?.refused && !order && !record.extendedMs && record.step === step && record.evictions === workload.evictions;
  return Math.max((isFirst ? record.since : undefined) ?? appliedAt, conditions?.QuotaReserved?.since ?? 0);
}

function timesOf(state: LifecycleState, facts: Facts): Times {
  const { conditions, createdAt } = facts.view.workload;
  const { QuotaReserved, Admitted, Evicted, Requeued, Finished, DeactivationTarget } = conditions;
  const behind = facts.verdicts.filter((verdict) => CHART.isFor(state, verdict));
  const endings = behind.map(({ failure }) => failure?.since);
  switch (state) {
    case 'queued':
      return Evicted || Requeued ? [QuotaReserved?.since, Requeued?.since] : [createdAt, QuotaReserved?.since];
    case 'provisioning.inLine':
    case 'provisioning.requesting':
    case 'retry.backoff':
    case 'transfer.steering':
      return [QuotaReserved?.since];
    case 'provisioning.blocked':
      return behind.map((verdict) => blockedSince(facts, verdict));
    case 'provisioning.waiting':
      return [QuotaReserved?.since, ...facts.verdicts.map(({ order }) => order?.createdAt)];
    case 'provisioning.fallingBack':
      return endings;
    case 'ready.provisioned':
      return [QuotaReserved?.since, ...facts.verdicts.map(({ awaited }) => awaited?.arrivedAt)];
    case 'ready.admitted':
      return [Admitted?.since];
    case 'ready.recovering':
      return facts.verdicts.map(({ run }) => (run?.lost.length ? (run.lostAt ?? facts.now) : undefined));
    case 'transfer.leaving':
    case 'retry.requested':
      return [...endings, ...checksIn(facts, 'Retry').map(({ since }) => since)];
    case 'eviction.rejecting':
      return [...endings, ...checksIn(facts, 'Rejected').map(({ since }) => since)];
    case 'eviction.deactivating':
      return [DeactivationTarget?.since];
    case 'eviction.evicting':
      return [];
    case 'eviction.draining':
      return [Evicted?.since];
    case 'reset':
    case 'deactivated':
      return [Evicted?.since, QuotaReserved?.since];
    case 'finished':
      return [Finished?.status ? Finished.since : undefined];
  }
}

export function sinceOf(state: LifecycleState, facts: Facts): number | undefined {
  const times = timesOf(state, facts).filter((time): time is number => Number.isFinite(time));
  return times.length > 0 ? Math.max(...times) : undefined;
}
