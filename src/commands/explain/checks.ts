/** Each check of a Workload, with its order and its step. */
import { failuresLike } from '../../../machines/rules/cool-downs.ts';
import { withTrueCount, type Facts } from '../../../machines/rules/facts.ts';
import { asListed } from '../../../machines/rules/numbering.ts';
import { nameOf, retryStrategyOf } from '../../../machines/rules/steps.ts';
import { selectorText, timestamp } from '../../../machines/rules/text.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { CheckSettings, CheckView, OrderView, Step } from '../../../machines/rules/view.ts';
import { domainOf, recordedTry } from '../../telemetry/domains.ts';
import type { CheckReport, CoolingDomain, OrderReport, PlanReport, RequestReport } from './explanation.ts';
import { waitsFor, type Others } from './others.ts';

function requestReport({ name, terms, createdAt, answer: { condition } }: OrderView): RequestReport {
  const base = { name, className: terms.className, createdAt: timestamp(createdAt) };
  return condition ? { ...base, condition: { ...condition, since: timestamp(condition.since) } } : base;
}

function orderReport({ provider, kind, name, createdAt, answer, stamp }: OrderView): OrderReport {
  return { provider, kind, name, createdAt: timestamp(createdAt), step: stamp.step, progress: answer.message };
}

function coolingDomains({ view, now }: Facts, step: Step): CoolingDomain[] {
  return [...new Set(step.coolDown?.failures.flatMap(({ domain }) => domain ?? []))].flatMap((domain) => {
    const last = failuresLike(view, step, domain).toSorted((a, b) => b.until - a.until)[0];
    return last && last.until > now ? { domain, until: timestamp(last.until), reason: last.reason } : [];
  });
}

const unlessEmpty = <T>(list?: readonly T[]): readonly T[] | undefined => (list?.length ? list : undefined);

function planReport(
  facts: Facts,
  settings: CheckSettings,
  verdict: Verdict,
  placeInLine?: number,
): PlanReport | undefined {
  // A Ready check whose order is gone no longer shows which step served it.
  if (settings.plan === undefined || settings.problem !== undefined) return undefined;
  if (verdict.state !== 'Pending' && !verdict.order && !verdict.transfer) return undefined;
  const step = settings.steps[verdict.step - 1];
  return {
    name: settings.plan,
    step: verdict.step,
    stepName: step && nameOf(step),
    flavor: step?.flavor,
    pool: selectorText(step?.shaping?.nodeSelector) || undefined,
    domain: domainOf(facts.view, verdict),
    triedDomains: unlessEmpty(recordedTry(facts.view, verdict)?.left),
    coolingDomains: step && verdict.state === 'Pending' ? unlessEmpty(coolingDomains(facts, step)) : undefined,
    placeInLine,
    steps: asListed(settings).steps.map(({ config, name, timeout }) => ({
      config: config.name,
      name,
      timeout: timeout?.text,
    })),
    deadline: verdict.deadline === undefined ? undefined : timestamp(verdict.deadline),
    previous: verdict.previous,
  };
}

export function checkReport(facts: Facts, check: CheckView, ours: boolean | undefined, others?: Others): CheckReport {
  const { name, state, message } = check;
  const settings = facts.view.catalog.checks.get(name);
  const base = { name, ours, state, message, since: timestamp(check.since) };
  if (!ours || facts.finished || !facts.active) return base;

  const verdict = facts.verdicts.find((candidate) => candidate.check.name === name);
  const attempt = withTrueCount(check, facts.view).retryCount + 1;
  const blocked = verdict?.obstructed ? verdict.message : undefined;
  const orders = {
    request: verdict?.order && requestReport(verdict.order),
    order: verdict?.awaited && orderReport(verdict.awaited),
    waitsFor: verdict && waitsFor(facts.view, verdict, others),
  };
  if (!settings) return { ...base, attempt, problem: blocked, ...orders };
  // The step at which an attempt ends decides whether there is another, and that is the last unless a rule says so.
  const ended = verdict?.state === 'Retry' || verdict?.state === 'Rejected';
  const { backoffLimitCount } = retryStrategyOf(settings, ended ? verdict.step : settings.steps.length);
  return {
    ...base,
    ...(settings.problem === undefined && { attempt, attempts: Math.max(attempt, backoffLimitCount + 1) }),
    problem: settings.problem ?? blocked,
    plan: verdict && planReport(facts, settings, verdict, others?.numberInLine?.(name)),
    ...orders,
  };
}
