/** The stories of a Workload that holds quota and has no machines yet. */
import { actionFor, retryStrategyOf } from '../../../machines/rules/steps.ts';
import { isRefusal } from '../../../machines/rules/text.ts';
import type { Phase } from '../../../machines/rules/verdict.ts';
import type { Advice, CheckReport, Story } from './explanation.ts';
import { WORKER_RUNNING, because, kubectl, setActive, type Scene } from './words.ts';

/** An autoscaler accepts a request within a few of its ten-second loops. */
const SILENT_AFTER_MS = 60_000;

function checksInPhase({ facts, checks }: Scene, phase: Phase): CheckReport[] {
  return checks.filter(({ name }) => facts.verdicts.some((each) => each.check.name === name && each.phase === phase));
}

export function blockedStory(scene: Scene): Story {
  const [check] = checksInPhase(scene, 'blocked');
  const { name = '', problem = '' } = check ?? {};
  const why = because(`Check "${name}" cannot go on`, problem);
  if (isRefusal(problem)) {
    const text = 'Mend what the API server objects to, such as a ResourceQuota or an admission policy.';
    return {
      why,
      next: { what: 'usher tries again at least every 30 s, and this uses up no attempt.' },
      advice: [{ text }],
    };
  }
  const inactive = scene.facts.view.catalog.checks.get(name)?.problem !== undefined;
  const text = inactive
    ? 'Ask an administrator to mend the check’s parameters.'
    : 'Mend the object that the message names, or ask an administrator to.';
  return {
    why,
    next: { what: 'usher goes on as soon as that is mended. The quota is held meanwhile.' },
    advice: [{ text }],
  };
}

function atDeadline({ facts }: Scene, { name, plan, attempt = 1 }: CheckReport): string | undefined {
  const settings = facts.view.catalog.checks.get(name);
  if (!settings || !plan?.deadline) return undefined;
  const action = actionFor({ kind: 'timeout', reason: 'Timeout', message: '' }, settings);
  const following = plan.steps[plan.step];
  if (action === 'NextStep' && following) return `usher falls back to step ${plan.step + 1} (${following.config})`;
  const last = action === 'Reject' || attempt > retryStrategyOf(settings, plan.step).backoffLimitCount;
  return last ? 'the Workload is rejected' : 'the Workload backs off and tries again';
}

export function waitingStory(scene: Scene): Story {
  const { facts } = scene;
  const waiting = checksInPhase(scene, 'waiting');
  const [first] = waiting.toSorted((a, b) => (a.plan?.deadline ?? 'z').localeCompare(b.plan?.deadline ?? 'z'));
  const { request, plan } = first ?? {};
  const timeout = first && atDeadline(scene, first);
  const advice: Advice[] = [
    {
      text: 'See the request and its events.',
      command: request && kubectl(facts, 'describe provisioningrequest', request.name),
    },
    { text: 'To give up and free the quota, deactivate it.', command: setActive(facts, false) },
  ];
  if (request && !request.condition && facts.now - Date.parse(request.createdAt) > SILENT_AFTER_MS) {
    advice.unshift({
      text: `Ask an administrator whether the autoscaler serves class "${request.className}": it ignores one that it does not know.`,
    });
  }
  return {
    why: request?.condition
      ? because('It has quota, and the autoscaler is looking for machines', request.condition.message)
      : 'It has quota, and the autoscaler has not answered its request yet.',
    next: timeout
      ? { what: `Unless capacity comes first, step ${plan?.step} times out and ${timeout}.`, at: plan?.deadline }
      : { what: 'The check turns Ready when the autoscaler has the machines. usher sets no deadline for that.' },
    advice,
  };
}

export function fallingBackStory(scene: Scene): Story {
  const plan = checksInPhase(scene, 'fallingBack')[0]?.plan;
  const why = plan?.previous
    ? because(`Step ${plan.step - 1} of plan "${plan.name}" ended with ${plan.previous.reason}`, plan.previous.message)
    : 'A step of its plan has ended.';
  const what = 'usher deletes that step’s request, and then makes the next step’s. The quota is kept.';
  return { why, next: { what }, advice: [WORKER_RUNNING] };
}
