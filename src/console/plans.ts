/** Each plan as it stands now: its steps, the orders open on each, its line, and what is cooling down. */
import { nameOf, providersOf } from '../../machines/rules/steps.ts';
import { cut, selectorText, timestamp } from '../../machines/rules/text.ts';
import type { CheckSettings, Step } from '../../machines/rules/view.ts';
import type { OpenOrder, Traffic } from '../commands/explain/traffic.ts';
import type { Store } from '../store/store.ts';
import { MOST_NAMED, type PlanCard, type PlanJob, type Several, type StepCard } from './api.ts';

const NOTE_BYTES = 200;

function several<T>(items: readonly T[], job: (item: T) => PlanJob): Several {
  return { count: items.length, first: items.slice(0, MOST_NAMED).map(job) };
}

function domainsOf({ shaping }: Step): string | undefined {
  const { key, values, per } = shaping?.sameDomain ?? {};
  return (
    key &&
    cut(
      `one ${key} for each ${per === 'Slice' ? 'slice' : 'job'}${values ? `, of ${values.join(', ')}` : ''}`,
      NOTE_BYTES,
    )
  );
}

function stepCard(step: Step, orders: readonly OpenOrder[], now: number): StepCard {
  const open = orders.toSorted((a, b) => a.createdAt - b.createdAt);
  return {
    name: nameOf(step),
    providers: providersOf(step),
    pool: selectorText(step.shaping?.nodeSelector) || undefined,
    domains: domainsOf(step),
    timeout: step.timeout?.text,
    warning: step.warning,
    open: several(open, ({ key, createdAt, domain, progress }) => ({
      key,
      since: timestamp(createdAt),
      note: cut([domain, progress].filter(Boolean).join(' · '), NOTE_BYTES),
    })),
    coolDowns: (step.coolDown?.failures ?? [])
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

function planCard(name: string, settings: CheckSettings, { orders, line }: Traffic, now: number): PlanCard {
  return {
    name,
    problem: settings.problem,
    maxInFlight: settings.maxInFlight,
    steps: settings.steps.map((step, index) =>
      stepCard(
        step,
        orders.filter((order) => order.step === index + 1),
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
      planCard(name, store.settingsOfPlan(plan), traffic.get(name) ?? { orders: [], line: [] }, now),
    );
}
