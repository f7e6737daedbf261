/** The stories of a Workload that holds quota and has no machines yet. */
import { endStep } from '../../../machines/rules/placing.ts';
import { scopeOf } from '../../../machines/rules/scope.ts';
import { howItEnded, nameOf } from '../../../machines/rules/steps.ts';
import type { Stage, Verdict } from '../../../machines/rules/verdict.ts';
import type { Advice, CheckReport, Story } from './explanation.ts';
import { WORKER_RUNNING, because, kubectl, setActive, type Scene } from './words.ts';

/** An autoscaler accepts a request within a few of its ten-second loops. */
const SILENT_AFTER_MS = 60_000;

function checksAt({ facts, checks }: Scene, stage: Stage): (CheckReport & { verdict: Verdict })[] {
  return checks.flatMap((check) => {
    const verdict = facts.verdicts.find((each) => each.check.name === check.name && each.stage === stage);
    return verdict ? { ...check, verdict } : [];
  });
}

/** What the machine's own rules make of a timeout at this step. */
function atDeadline({ facts }: Scene, verdict: Verdict): string | undefined {
  const settings = facts.view.catalog.checks.get(verdict.check.name);
  if (!settings || verdict.deadline === undefined) return undefined;
  const scope = scopeOf(facts.view, verdict.check, settings, verdict.deadline);
  const { state, step } = endStep(scope, verdict, { kind: 'timeout', reason: 'Timeout', message: '' });
  if (state === 'Rejected') return 'the Workload is rejected';
  const following = settings.steps[step - 1];
  if (state === 'Retry' || !following) return 'the Workload backs off and tries again';
  return `usher falls back to step ${step} (${nameOf(following)})`;
}

export function blockedStory(scene: Scene): Story {
  const [check] = checksAt(scene, 'provisioning.blocked');
  const { name = '', problem = '', verdict, plan } = check ?? {};
  const timeout = verdict && atDeadline(scene, verdict);
  const [what, text] = verdict?.refused
    ? [
        'usher tries again at least every 30 s, and this uses up no attempt.',
        'Mend what the API server objects to, such as a ResourceQuota or an admission policy.',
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
  const place = check?.plan?.placeInLine === undefined ? '' : ` It is number ${check.plan.placeInLine} in line.`;
  return {
    why: `It has quota, and is waiting for a turn: plan "${check?.plan?.name}" allows ${most} open at once.${place}`,
    next: { what: 'Turns go by priority, and then to the oldest reservation. No deadline runs meanwhile.' },
    advice: [{ text: 'To give up and free the quota, deactivate it.', command: setActive(scene.facts, false) }],
  };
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
      text: 'See the request and its events.',
      command: whereabouts ? `kubectl describe ${whereabouts}` : kubectl(facts, `describe ${kind.toLowerCase()}`, name),
    },
    { text: 'To give up and free the quota, deactivate it.', command: setActive(facts, false) },
  ];
  if (request && !hasAnswer && facts.now - createdAt > SILENT_AFTER_MS) {
    advice.unshift({
      text: `Ask an administrator whether the autoscaler serves class "${request.className}": it ignores one that it does not know.`,
    });
  }
  return {
    why: hasAnswer
      ? because('It has quota, and the autoscaler is looking for machines', words)
      : 'It has quota, and the autoscaler has not answered its request yet.',
    next: timeout
      ? { what: `Unless capacity comes first, step ${plan?.step} times out and ${timeout}.`, at: plan?.deadline }
      : { what: 'The check turns Ready when the autoscaler has the machines. usher sets no deadline for that.' },
    advice,
  };
}

export function fallingBackStory(scene: Scene): Story {
  const plan = checksAt(scene, 'provisioning.fallingBack')[0]?.plan;
  const why = plan?.previous
    ? because(`Step ${plan.step - 1} of plan "${plan.name}" ${howItEnded(plan.previous)}`, plan.previous.message)
    : 'A step of its plan has ended.';
  const what = 'usher deletes that step’s request, and then makes the next step’s. The quota is kept.';
  return { why, next: { what }, advice: [WORKER_RUNNING] };
}
