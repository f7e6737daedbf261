/** Metrics that name the steps of plans, and their pools. */
import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import { nameOf, providersOf } from '../../../machines/rules/steps.ts';
import { selectorText } from '../../../machines/rules/text.ts';
import type { View } from '../../../machines/rules/view.ts';
import type { Outcome } from '../../../machines/rules/writes.ts';
import type { Worker } from '../../sharding/worker.ts';
import { stepRecordIn } from '../domains.ts';
import { outcomesOf } from '../history/records.ts';
import type { Labels } from './labels.ts';

/** From a reservation that is there already, to the seven days after which autoscalers give up. */
export const PROVISION_BUCKETS = [1, 5, 15, 30, 60, 120, 300, 600, 1_800, 3_600, 7_200, 21_600, 86_400, 604_800];

/** An outcome does not name its check, so its plan is the one of the Workload's that has such a step. */
function stepOf(view: View, outcome: Outcome): { plan?: string; step: string; startedAt: number } {
  const { step: number, stepName, className, requestedAt } = outcome;
  for (const { name } of view.workload.checks) {
    const { plan, steps } = view.catalog.checks.get(name) ?? {};
    const step = steps?.[number - 1];
    if (!step || (stepName ? nameOf(step) !== stepName : step.config.className !== className)) continue;
    // The outcome has only the order in the last of the step's domains.
    const record = stepRecordIn(view, name, number);
    const startedAt = Math.min(requestedAt, (record?.domain && record.since) ?? Infinity);
    return { plan, step: nameOf(step), startedAt };
  }
  return { step: stepName ?? className, startedAt: requestedAt };
}

export function measureSteps({ writer, store, client }: Worker, registry: Registry, labels: Labels): void {
  const registers = [registry];
  const named = (plan: string | undefined, step: string): { plan: string; step: string } => ({
    plan: plan === undefined ? '' : labels.plan(plan),
    step: labels.step(step),
  });
  const durations = new Histogram({
    name: 'usher_step_duration_seconds',
    help: 'Time from a step’s order until its end, by what usher made of it.',
    labelNames: ['plan', 'step', 'result'],
    buckets: PROVISION_BUCKETS,
    registers,
  });
  const moves = new Counter({
    name: 'usher_domain_moves_total',
    help: 'Times that a step left a domain for another, by the domain that it left and the reason.',
    labelNames: ['plan', 'step', 'domain', 'reason'],
    registers,
  });
  writer.on('written', (write, view) => {
    for (const outcome of outcomesOf(write)) {
      const { result, domain = '', reason } = outcome;
      const { plan, step, startedAt } = stepOf(view, outcome);
      if (result === 'NextDomain')
        moves.inc({ ...named(plan, step), domain: labels.domain(domain), reason: labels.reason(reason) });
      else durations.observe({ ...named(plan, step), result }, Math.max(0, client.now() - startedAt) / 1000);
    }
  });

  const info: Gauge = new Gauge({
    name: 'usher_step_info',
    help: '1 for each step of a plan, with where it orders.',
    labelNames: ['plan', 'step', 'number', 'provider', 'pool'],
    registers,
    collect: () => {
      info.reset();
      for (const { plan, steps } of store.catalog.checks.values())
        for (const [index, step] of plan === undefined ? [] : steps.entries()) {
          const pool = selectorText(step.shaping?.nodeSelector);
          const where = { provider: providersOf(step)[0], pool: pool && labels.pool(pool) };
          info.set({ ...named(plan, nameOf(step)), number: index + 1, ...where }, 1);
        }
    },
  });
}
