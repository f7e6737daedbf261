/** The stories of a Workload that holds quota and has no machines yet. */
import { domainLapsesAt, domainMove } from '../../../machines/rules/domains.ts';
import { withTrueCount } from '../../../machines/rules/facts.ts';
import { endStep } from '../../../machines/rules/ordering.ts';
import { scopeOf } from '../../../machines/rules/scope.ts';
import { howItEnded, nameOf } from '../../../machines/rules/steps.ts';
import { domainsText, timestamp } from '../../../machines/rules/text.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { Answer } from '../../../machines/rules/view.ts';
import { CHART } from '../../../machines/workload/chart.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { inDomain, isBetweenDomains, nextDomainOf } from '../../telemetry/domains.ts';
import type { Advice, CheckReport, Story } from './explanation.ts';
import { hasWithdrawn } from './others.ts';
import { describeAwaited } from './phrases.ts';
import { resource } from '../../kube/resources.ts';
import { WORKER_RUNNING, giveUp, kubectl } from './advice.ts';
import { because, type Scene } from './scene.ts';

/** An autoscaler accepts a request within a few of its ten-second loops. */
const SILENT_AFTER_MS = 60_000;
/** usher refuses some orders itself, in the same form of words, and no quota or policy is then at fault. */
const API_OBJECTION = /is forbidden|is invalid|denied|webhook/;

function checksAt({ facts, checks }: Scene, state: LifecycleState): (CheckReport & { verdict: Verdict })[] {
  return checks.flatMap((check) => {
    const verdict = facts.verdicts.find((each) => each.check.name === check.name && CHART.isFor(state, each));
    return verdict ? { ...check, verdict } : [];
  });
}

/** What the machine's own rules make of a timeout at this step. */
function atDeadline({ facts }: Scene, verdict: Verdict): string | undefined {
  const settings = facts.view.catalog.checks.get(verdict.check.name);
  if (!settings || verdict.deadline === undefined) return undefined;
  const scope = scopeOf(facts.view, verdict.check, settings, verdict.deadline);
  const { state, step, transfer } = endStep(scope, verdict, { kind: 'timeout', reason: 'Timeout', message: '' });
  if (state === 'Rejected') return 'the Workload is rejected';
  const following = settings.steps[step - 1];
  if (state === 'Retry' || !following) return 'the Workload backs off and tries again';
  return `usher falls back to step ${step} (${nameOf(following)})${transfer ? `, for which it is evicted and moved to flavor "${following.flavor}"` : ''}`;
}

/** What the machine's own rules do when the domain's share of the time is up, if that is before the step's end. */
function atEndOfShare({ facts: { view, now } }: Scene, { check, step, awaited, deadline }: Verdict): string {
  const settings = view.catalog.checks.get(check.name);
  if (!settings || !awaited) return '';
  const scope = scopeOf(view, withTrueCount(check, view), settings, now);
  const answer = { ...awaited.answer, stalled: false };
  const after = (time: number): number => domainLapsesAt({ ...scope, now: time }, step, answer, deadline) ?? Infinity;
  for (let time = after(now); time < (deadline ?? Infinity); time = after(time)) {
    const next = domainMove({ ...scope, now: time }, step, answer, deadline, undefined)?.next;
    if (next) return ` If it still lacks machines at ${timestamp(time)}, usher tries ${domainsText(next.colocations)}.`;
  }
  return '';
}

export function blockedStory(scene: Scene): Story {
  const [check] = checksAt(scene, 'provisioning.blocked');
  const { name = '', problem = '', verdict, plan } = check ?? {};
  const timeout = verdict && atDeadline(scene, verdict);
  const [what, text] = verdict?.refused
    ? [
        'usher tries again at least every 30 s, and this uses up no attempt.',
        API_OBJECTION.test(problem)
          ? 'Mend what the API server objects to, such as a ResourceQuota or an admission policy.'
          : 'Mend what the message names, or show it to an administrator.',
      ]
    : [
        'usher goes on as soon as that is mended. The quota is held meanwhile.',
        scene.facts.view.catalog.checks.get(name)?.problem === undefined
          ? 'Mend the object that the message names, or ask an administrator to.'
          : 'Ask an administrator to mend the check’s parameters.',
      ];
  return {
    why: because(`Check "${name}" cannot go on`, problem),
    next: timeout
      ? { what: `Step ${plan?.step} times out and ${timeout}. Until then, ${what}`, at: plan?.deadline }
      : { what },
    advice: [{ text }],
  };
}

export function inLineStory(scene: Scene): Story {
  const [check] = checksAt(scene, 'provisioning.inLine');
  const most = scene.facts.view.catalog.checks.get(check?.name ?? '')?.maxInFlight;
  const number = check?.plan?.placeInLine === undefined ? '' : ` It is number ${check.plan.placeInLine} in line.`;
  const holders = check?.waitsFor ? ` It waits for ${describeAwaited(check.waitsFor)}.` : '';
  return {
    why: `It has quota, and is waiting for a turn: plan "${check?.plan?.name}" allows ${most} open at once.${number}${holders}`,
    next: { what: 'Turns go by priority, and then to the oldest reservation. No deadline runs meanwhile.' },
    advice: [giveUp(scene.facts)],
  };
}

function whatIsAwaited(check: CheckReport | undefined, answer: Answer | undefined, hasAnswer: boolean): string {
  const where = inDomain(check?.plan?.domain);
  const rival = check?.waitsFor && describeAwaited(check.waitsFor);
  if (answer?.placedShare === 1)
    return `has its nodes${where}; ${rival ? `it waits for ${rival} to start first` : 'usher is preparing their hand-over'}`;
  if (rival) return `waits for ${rival}, which comes first for the same nodes${where}`;
  if (answer?.dueBy !== undefined) return `waits for its nodes${where} to start its placeholders`;
  return hasAnswer
    ? `the autoscaler is looking for machines${where}`
    : `the autoscaler has not answered its request${where} yet`;
}

export function waitingStory(scene: Scene): Story {
  const { facts } = scene;
  const waiting = checksAt(scene, 'provisioning.waiting');
  const [first] = waiting.toSorted((a, b) => (a.plan?.deadline ?? 'z').localeCompare(b.plan?.deadline ?? 'z'));
  const { request, plan, verdict } = first ?? {};
  const { answer, createdAt = 0, kind = '', name = '', whereabouts } = verdict?.awaited ?? {};
  const timeout = verdict && atDeadline(scene, verdict);
  const words = answer?.message || answer?.condition?.message;
  const hasAnswer = Boolean(words || answer?.condition);
  const advice: Advice[] = [
    {
      // Only a reader who may read the order is told this story.
      text: 'See the request and its events.',
      command: whereabouts
        ? `kubectl describe ${whereabouts}`
        : kubectl(facts, 'describe', resource('', kind), name).command,
    },
    giveUp(facts),
  ];
  if (request && !hasAnswer && facts.now - createdAt > SILENT_AFTER_MS) {
    advice.unshift({
      text: `Ask an administrator whether the autoscaler serves class "${request.className}": it ignores one that it does not know.`,
    });
  }
  const move = verdict ? atEndOfShare(scene, verdict) : '';
  return {
    why: because(`It has quota, and ${whatIsAwaited(first, answer, hasAnswer)}`, words),
    next: timeout
      ? { what: `Unless capacity comes first, step ${plan?.step} times out and ${timeout}.${move}`, at: plan?.deadline }
      : { what: `The check turns Ready when the autoscaler has the machines. usher sets no deadline for that.${move}` },
    advice,
  };
}

/** Undefined unless the step is between two orders: it has made way for another job, or moves to another domain. */
function interludeStory({ facts }: Scene, check: CheckReport & { verdict: Verdict }): Story | undefined {
  const { plan, verdict, waitsFor } = check;
  if (waitsFor && hasWithdrawn(verdict))
    return {
      why: `It has quota, and has withdrawn its placeholders${inDomain(plan?.domain)} for ${describeAwaited(waitsFor)}.`,
      next: { what: 'usher makes them again once that job has its nodes. This uses up no attempt.' },
      advice: [WORKER_RUNNING],
    };
  const next = nextDomainOf(verdict);
  if (next === undefined && !isBetweenDomains(facts.view, verdict)) return undefined;
  const move = next === undefined ? `has moved on to ${plan?.domain}` : `leaves ${plan?.domain} for ${next}`;
  return {
    why: because(`Step ${plan?.step} of plan "${plan?.name}" ${move}`, verdict.failure?.message),
    next: { what: 'usher deletes the old order, and orders there. The step, its deadline and the quota are kept.' },
    advice: [WORKER_RUNNING],
  };
}

export function requestingStory(scene: Scene): Story {
  const [check] = checksAt(scene, 'provisioning.requesting');
  const why = `It has quota, and no request for machines${inDomain(check?.plan?.domain)} yet.`;
  return (
    (check && interludeStory(scene, check)) ?? {
      why,
      next: { what: 'usher places its order.' },
      advice: [WORKER_RUNNING],
    }
  );
}

export function fallingBackStory(scene: Scene): Story {
  const [check] = checksAt(scene, 'provisioning.fallingBack');
  const interlude = check && interludeStory(scene, check);
  if (interlude) return interlude;
  const plan = check?.plan;
  const why = plan?.previous
    ? because(`Step ${plan.step - 1} of plan "${plan.name}" ${howItEnded(plan.previous)}`, plan.previous.message)
    : 'A step of its plan has ended.';
  const what = 'usher deletes that step’s request, and then makes the next step’s. The quota is kept.';
  return { why, next: { what }, advice: [WORKER_RUNNING] };
}
