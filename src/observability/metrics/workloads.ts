/** Metrics of the Workloads whose actors are on this worker. Sum or take the maximum across the fleet. */
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { LIFECYCLE_STATES } from '../../../machines/rules/places.ts';
import { outcomesOf } from '../history/records.ts';
import { inSlices } from '../../slices.ts';
import type { Worker } from '../../sharding/worker.ts';
import type { Labels } from './labels.ts';

/** From a reservation that is there already, to the seven days after which autoscalers give up. */
const PROVISION_BUCKETS = [1, 5, 15, 30, 60, 120, 300, 600, 1_800, 3_600, 7_200, 21_600, 86_400, 604_800];

export function countOutcomes({ writer }: Worker, registry: Registry, labels: Labels): void {
  const registers = [registry];
  const outcomes = new Counter({
    name: 'usher_outcomes_total',
    help: 'Requests that ended, by what usher made of it and the reason.',
    labelNames: ['result', 'reason', 'class', 'step'],
    registers,
  });
  const provisioning = new Histogram({
    name: 'usher_provision_duration_seconds',
    help: 'Time from the creation of a request until its check turned Ready.',
    labelNames: ['class'],
    buckets: PROVISION_BUCKETS,
    registers,
  });
  writer.on('written', (write) => {
    for (const { result, reason, className, step, requestedAt } of outcomesOf(write)) {
      const byClass = { class: labels.className(className) };
      outcomes.inc({ result, reason: labels.reason(reason), ...byClass, step });
      if (result === 'Ready') provisioning.observe(byClass, Math.max(0, Date.now() - requestedAt) / 1000);
    }
  });
}

interface StepTally {
  readonly labels: { plan: string; step: number; previous_reason: string };
  count: number;
  deadline: number;
}

/** Returns what brings the gauges up to date. */
export function workloadGauges({ host }: Worker, registry: Registry, labels: Labels): () => Promise<void> {
  const gauge = (name: string, help: string, ...labelNames: string[]): Gauge =>
    new Gauge({ name, help, labelNames, registers: [registry] });
  const workloads = gauge('usher_workloads', 'Workloads with an actor on this worker, by state.', 'state');
  const oldest = gauge(
    'usher_oldest_waiting_workload_age_seconds',
    'The longest that a Workload now provisioning has held its quota; 0 when there is none.',
  );
  const byStep = ['plan', 'step', 'previous_reason'];
  const checks = gauge('usher_plan_step_checks', 'Checks waiting on a step, by why the last one ended.', ...byStep);
  const deadlines = gauge('usher_plan_step_deadline_timestamp_seconds', 'When the first of them times out.', ...byStep);

  return async () => {
    let earliest = Infinity;
    const steps = new Map<string, StepTally>();
    await inSlices(host.contexts(), ({ place, facts: { view, verdicts } }) => {
      if (!place.startsWith('provisioning.')) return;
      earliest = Math.min(earliest, view.workload.conditions.QuotaReserved?.since ?? Infinity);
      for (const { check, phase, step, request, deadline = Infinity } of verdicts) {
        const plan = view.catalog.checks.get(check.name)?.plan;
        if (plan === undefined || phase !== 'waiting') continue;
        const ended = request?.stamp.previous;
        const values = { plan: labels.plan(plan), step, previous_reason: ended ? labels.reason(ended.reason) : '' };
        const id = Object.values(values).join(' ');
        const tally = steps.get(id) ?? { labels: values, count: 0, deadline };
        tally.count += 1;
        tally.deadline = Math.min(tally.deadline, deadline);
        steps.set(id, tally);
      }
    });
    for (const state of LIFECYCLE_STATES) workloads.set({ state }, host.counts.get(state) ?? 0);
    oldest.set(Math.max(0, Date.now() - earliest) / 1000);
    checks.reset();
    deadlines.reset();
    for (const tally of steps.values()) {
      checks.set(tally.labels, tally.count);
      if (tally.deadline < Infinity) deadlines.set(tally.labels, tally.deadline / 1000);
    }
  };
}
