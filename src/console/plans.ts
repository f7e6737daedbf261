/** Each plan as it stands now: its steps, the orders open on each, its line, and what is cooling down. */
import { cut, selectorText, timestamp } from '../../machines/rules/text.ts';
import type { CheckSettings, Step } from '../../machines/rules/view.ts';
import type { OpenOrder, Traffic } from '../commands/explain/traffic.ts';
import type { PlanStep, ProvisioningPlan } from '../kueue/objects.ts';
import { providersOf } from '../providers/registry.ts';
import type { Store } from '../store/store.ts';
import { MOST_NAMED, type PlanCard, type PlanJob, type Several, type StepCard } from './api.ts';

const NOTE_BYTES = 200;

function several<T>(items: readonly T[], job: (item: T) => PlanJob): Several {
  return { count: items.length, first: items.slice(0, MOST_NAMED).map(job) };
}

function domainsOf({ sameDomain }: PlanStep): string | undefined {
  const { key, values, per } = sameDomain ?? {};
  return (
    key &&
    cut(
      `one ${key} for each ${per === 'Slice' ? 'slice' : 'job'}${values ? `, of ${values.join(', ')}` : ''}`,
      NOTE_BYTES,
    )
  );
}

const nameOf = (spec: PlanStep): string => spec.name ?? spec.config ?? providersOf(spec).join();

/** `step` is absent while the plan cannot be used. */
function stepCard(spec: PlanStep, step: Step | undefined, orders: readonly OpenOrder[], now: number): StepCard {
  const open = orders.toSorted((a, b) => a.createdAt - b.createdAt);
  return {
    name: nameOf(spec),
    providers: providersOf(spec),
    pool: selectorText(spec.nodeSelector) || undefined,
    domains: domainsOf(spec),
    timeout: spec.timeout,
    warning: step?.warning,
    open: several(open, ({ key, createdAt, domain, progress }) => ({
      key,
      since: timestamp(createdAt),
      note: cut([domain, progress].filter(Boolean).join(' · '), NOTE_BYTES),
    })),
    coolDowns: (step?.coolDown?.failures ?? [])
      .filter(({ until }) => until > now)
      .map(({ until, reason, domain, demand, triedBy }) => ({
        until: timestamp(until),
        reason,
        domain,
        pods: demand.reduce((sum, { count }) => sum + count, 0),
        beingTried: triedBy !== undefined,
      })),
  };
}

function planCard(plan: ProvisioningPlan, settings: CheckSettings, { orders, line }: Traffic, now: number): PlanCard {
  const names = plan.spec.steps.map(nameOf);
  // An order keeps the number that its step had when it was made.
  const indexOf = ({ step, stepName = '' }: OpenOrder): number =>
    names[step - 1] !== stepName && names.includes(stepName)
      ? names.indexOf(stepName)
      : Math.min(step, names.length) - 1;
  return {
    name: plan.metadata.name,
    problem: settings.problem,
    maxInFlight: settings.maxInFlight,
    steps: plan.spec.steps.map((spec, index) =>
      stepCard(
        spec,
        settings.steps[index],
        orders.filter((order) => indexOf(order) === index),
        now,
      ),
    ),
    line: several(line, ({ workload, reservedAt, priority }) => ({
      key: workload,
      since: timestamp(reservedAt),
      note: `priority ${priority}`,
    })),
  };
}

export function planCards(store: Store, traffic: ReadonlyMap<string, Traffic>, now: number): PlanCard[] {
  return [...store.objects.plans]
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([name, plan]) =>
      planCard(plan, store.settingsOfPlan(plan), traffic.get(name) ?? { orders: [], line: [] }, now),
    );
}
