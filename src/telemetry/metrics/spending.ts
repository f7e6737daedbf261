/** Metrics of what runs on each step, and of what that costs. They are rates, so a failover loses and doubles nothing. */
import { Gauge, type Registry } from 'prom-client';
import type { Facts } from '../../../machines/rules/facts.ts';
import { nameOf } from '../../../machines/rules/steps.ts';
import { extendedResources, placedShare, runningShare, servingStepOf, sumOf } from '../accelerators.ts';
import type { Labels } from './labels.ts';
import { Tally, type Pass } from './waiting.ts';

const WHERE = ['cluster_queue', 'job_namespace', 'plan', 'step'];

export function spendingGauges(registry: Registry, labels: Labels): Pass {
  const tally = (name: string, help: string, labelNames: string[]): Tally =>
    new Tally(new Gauge({ name, help, labelNames, registers: [registry] }));
  const running = tally(
    'usher_running_accelerators',
    'Accelerators that jobs run on, by the step that got them.',
    WHERE,
  );
  const costs = tally(
    'usher_cost_per_hour',
    'The price of what runs, of its fallback, and of what is placed and idle.',
    [...WHERE, 'kind'],
  );
  const whereOf = ({ view: { workload } }: Facts, plan: string | undefined, step: string): Record<string, string> => ({
    cluster_queue: labels.queue(workload.clusterQueue ?? ''),
    job_namespace: labels.namespace(workload.namespace),
    plan: plan === undefined ? '' : labels.plan(plan),
    step: labels.step(step),
  });

  function addRun(facts: Facts): void {
    const serving = servingStepOf(facts);
    if (!serving) return;
    const { plan, stepName, price, firstPrice } = serving;
    const where = whereOf(facts, plan, stepName);
    const accelerators =
      sumOf(extendedResources({ ...facts.view, growth: undefined })) * (runningShare(facts.view) ?? 1);
    running.add(where, accelerators);
    if (price === undefined) return;
    costs.add({ ...where, kind: 'run' }, accelerators * price);
    costs.add({ ...where, kind: 'fallback' }, accelerators * (price - (firstPrice ?? price)));
  }

  function addIdle(facts: Facts): void {
    const { order } = facts.verdicts.find((verdict) => verdict.order) ?? {};
    const settings = order && facts.view.catalog.checks.get(order.stamp.check);
    const step = settings?.steps[(order?.stamp.step ?? 0) - 1];
    if (step?.price === undefined) return;
    const accelerators = sumOf(extendedResources(facts.view)) * placedShare(facts);
    costs.add({ ...whereOf(facts, settings?.plan, nameOf(step)), kind: 'idle' }, accelerators * step.price);
  }

  return {
    visit: (_state, facts) => facts.verdicts.length > 0 && (facts.admitted ? addRun : addIdle)(facts),
    end: () => [running, costs].forEach((each) => each.publish()),
  };
}
