/** Metrics of what waits and what stands idle, among the Workloads whose actors are on this worker. */
import { Gauge, type Registry } from 'prom-client';
import type { Facts } from '../../../machines/rules/facts.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { isAccelerator } from '../../pods/requests.ts';
import { extendedResources, placedShare } from '../accelerators.ts';
import type { Labels } from './labels.ts';

type LabelValues = Readonly<Record<string, string>>;

/** One pass over the actors. */
export interface Pass {
  visit(state: LifecycleState, facts: Facts): void;
  end(now: number): void;
}

/** A gauge that is added up afresh in each pass. Labels that it has had stay, at 0, so that a graph has no holes. */
export class Tally {
  readonly #sums = new Map<string, { labels: LabelValues; sum: number }>();

  constructor(private readonly gauge: Gauge) {}

  add(labels: LabelValues, amount: number): void {
    const id = Object.values(labels).join(' ');
    const entry = this.#sums.get(id) ?? { labels, sum: 0 };
    entry.sum += amount;
    this.#sums.set(id, entry);
  }

  publish(): void {
    for (const entry of this.#sums.values()) {
      this.gauge.set(entry.labels, entry.sum);
      entry.sum = 0;
    }
  }
}

export function waitingGauges(registry: Registry, labels: Labels): Pass {
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name, help, labelNames, registers: [registry] });
  const waiting = new Tally(
    gauge('usher_waiting_workloads', 'Workloads on their way to admission.', 'state', 'cluster_queue'),
  );
  const idle = new Tally(
    gauge(
      'usher_idle_accelerators',
      'Accelerators that Workloads not yet admitted hold, as quota or placed.',
      'resource',
      'kind',
    ),
  );
  const unready = gauge('usher_admitted_without_pods_ready', 'Admitted Workloads whose PodsReady condition is False.');
  const oldest = gauge(
    'usher_oldest_admitted_without_pods_ready_age_seconds',
    'The longest that one of them has been so; 0 when there is none.',
  );
  let [unreadyCount, unreadySince] = [0, Infinity];
  waiting.add({ state: 'queued', cluster_queue: '' }, 0);

  return {
    visit: (state, facts) => {
      const { workload } = facts.view;
      const { Admitted, PodsReady } = workload.conditions;
      const queue = workload.clusterQueue === undefined ? '' : labels.queue(workload.clusterQueue);
      const hasIdleQuota = state.startsWith('provisioning.') || state === 'ready.provisioned';
      if (hasIdleQuota || state === 'queued' || state.startsWith('retry.') || state.startsWith('transfer.'))
        waiting.add({ state, cluster_queue: queue }, 1);
      if ((state === 'ready.admitted' || state === 'ready.recovering') && PodsReady?.status === false) {
        unreadyCount += 1;
        unreadySince = Math.min(unreadySince, Math.max(Admitted?.since ?? 0, PodsReady.since));
      }
      if (!hasIdleQuota) return;
      for (const [name, amount] of Object.entries(extendedResources(facts.view))) {
        if (!isAccelerator(name)) continue;
        idle.add({ resource: labels.resource(name), kind: 'quota' }, amount);
        idle.add({ resource: labels.resource(name), kind: 'placed' }, Math.round(amount * placedShare(facts)));
      }
    },
    end: (now) => {
      waiting.publish();
      idle.publish();
      unready.set(unreadyCount);
      oldest.set(Math.max(0, now - unreadySince) / 1000);
      [unreadyCount, unreadySince] = [0, Infinity];
    },
  };
}
