/** Each check of a Workload, with its request and its place in a plan. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { answerOf, retryStrategyOf } from '../../../machines/rules/steps.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { CheckSettings, CheckView, Ending, RequestView } from '../../../machines/rules/view.ts';
import type { CheckReport, PlanReport, RequestReport } from './explanation.ts';

/** Conditions accumulate, so the order decides. */
const LAST_WORDS = ['Failed', 'CapacityRevoked', 'BookingExpired', 'Provisioned', 'Accepted'] as const;

function requestReport({ name, className, createdAt, conditions }: RequestView): RequestReport {
  const base = { name, className, createdAt: timestamp(createdAt) };
  for (const type of LAST_WORDS) {
    const condition = conditions[type];
    // Provisioned=False says why there is no capacity yet, and Accepted=False why there will be none.
    if (condition && (condition.status || type === 'Provisioned' || type === 'Accepted'))
      return { ...base, condition: { type, ...condition, since: timestamp(condition.since) } };
  }
  return base;
}

function previousEnding(facts: Facts, settings: CheckSettings, { step, keep, request }: Verdict): Ending | undefined {
  const stamped = keep.find(({ stamp }) => stamp.step === step)?.stamp.previous;
  if (stamped || !request || request.stamp.step >= step) return stamped;
  const { reason, message } = answerOf(request, settings, facts.admitted, facts.now);
  return { reason, message };
}

function planReport(facts: Facts, settings: CheckSettings, verdict: Verdict): PlanReport | undefined {
  // A Ready check whose request is gone no longer shows which step served it.
  if (settings.plan === undefined || (verdict.state !== 'Pending' && !verdict.request)) return undefined;
  return {
    name: settings.plan,
    step: verdict.step,
    steps: settings.steps.map(({ config, timeout }) => ({ config: config.name, timeout: timeout?.text })),
    deadline: verdict.deadline === undefined ? undefined : timestamp(verdict.deadline),
    previous: previousEnding(facts, settings, verdict),
  };
}

export function checkReport(facts: Facts, check: CheckView): CheckReport {
  const { name, state, message } = check;
  const settings = facts.view.catalog.checks.get(name);
  const base = { name, ours: settings !== undefined, state, message, since: timestamp(check.since) };
  if (!settings || facts.finished || !facts.active) return base;

  const verdict = facts.verdicts.find((candidate) => candidate.check.name === name);
  const attempt = (verdict?.check ?? check).retryCount + 1;
  // The step at which an attempt ends decides whether there is another, and that is the last unless a rule says so.
  const ended = verdict?.phase === 'retry' || verdict?.phase === 'rejected';
  const { backoffLimitCount } = retryStrategyOf(settings, ended ? verdict.step : settings.steps.length);
  return {
    ...base,
    ...(settings.problem === undefined && { attempt, attempts: Math.max(attempt, backoffLimitCount + 1) }),
    problem: settings.problem ?? (verdict?.phase === 'blocked' ? verdict.message : undefined),
    plan: verdict && planReport(facts, settings, verdict),
    request: verdict?.request && requestReport(verdict.request),
  };
}
