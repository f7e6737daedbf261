/** Metrics of the Workloads whose actors are on this worker. Sum or take the maximum across the fleet. */
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { awaitsAnswer } from '../../../machines/rules/verdict.ts';
import { LIFECYCLE_STATES } from '../../../machines/workload/names.ts';
import type { Worker } from '../../sharding/worker.ts';
import { inSlices } from '../../util/time-slices.ts';
import { outcomesOf } from '../history/records.ts';
import type { Labels } from './labels.ts';
import { spendingGauges } from './spending.ts';
import { PROVISION_BUCKETS, measureSteps } from './steps.ts';
import { waitingGauges } from './waiting.ts';

export function countOutcomes(worker: Worker, registry: Registry, labels: Labels): void {
  const { writer, host, client } = worker;
  const registers = [registry];
  const outcomes = new Counter({
    name: 'usher_outcomes_total',
    help: 'Orders that ended, by what usher made of it and the reason.',
    labelNames: ['result', 'reason', 'class', 'step'],
    registers,
  });
  const provisioning = new Histogram({
    name: 'usher_provision_duration_seconds',
    help: 'Time from the creation of an order until its check turned Ready.',
    labelNames: ['class'],
    buckets: PROVISION_BUCKETS,
    registers,
  });
  writer.on('written', (write) => {
    for (const { result, reason, className, step, requestedAt } of outcomesOf(write)) {
      // The step goes on, and a counter of its own has the move.
      if (result === 'NextDomain') continue;
      const byClass = { class: labels.className(className) };
      outcomes.inc({ result, reason: labels.reason(reason), ...byClass, step });
      if (result === 'Ready') provisioning.observe(byClass, Math.max(0, client.now() - requestedAt) / 1000);
    }
  });
  measureSteps(worker, registry, labels);

  const jumps = new Counter({
    name: 'usher_view_jumps_total',
    help: 'Moves of a running actor whose cause its view does not show.',
    registers,
  });
  host.on('transition', ({ from, causes }) => from && causes.includes('viewJumped') && jumps.inc());
}

interface StepTally {
  readonly labels: { plan: string; step: number; previous_reason: string };
  count: number;
  deadline: number;
}

/** Returns what brings the gauges up to date. */
export function workloadGauges({ host, client }: Worker, registry: Registry, labels: Labels): () => Promise<void> {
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
  const passes = [waitingGauges(registry, labels), spendingGauges(registry, labels)];

  return async () => {
    let earliest = Infinity;
    const [counts, steps] = [new Map<string, number>(), new Map<string, StepTally>()];
    await inSlices(host.contexts(), ({ state, facts }) => {
      const { view, verdicts } = facts;
      counts.set(state, (counts.get(state) ?? 0) + 1);
      for (const pass of passes) pass.visit(state, facts);
      if (!state.startsWith('provisioning.')) return;
      earliest = Math.min(earliest, view.workload.conditions.QuotaReserved?.since ?? Infinity);
      for (const { check, step, previous: ended, deadline = Infinity } of verdicts.filter(awaitsAnswer)) {
        const plan = view.catalog.checks.get(check.name)?.plan;
        if (plan === undefined) continue;
        const values = { plan: labels.plan(plan), step, previous_reason: ended ? labels.reason(ended.reason) : '' };
        const id = Object.values(values).join(' ');
        const tally = steps.get(id) ?? { labels: values, count: 0, deadline };
        tally.count += 1;
        tally.deadline = Math.min(tally.deadline, deadline);
        steps.set(id, tally);
      }
    });
    for (const state of LIFECYCLE_STATES) workloads.set({ state }, counts.get(state) ?? 0);
    for (const pass of passes) pass.end(client.now());
    oldest.set(Math.max(0, client.now() - earliest) / 1000);
    checks.reset();
    deadlines.reset();
    for (const tally of steps.values()) {
      checks.set(tally.labels, tally.count);
      if (tally.deadline < Infinity) deadlines.set(tally.labels, tally.deadline / 1000);
    }
  };
}
