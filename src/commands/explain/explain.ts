/** Explains a view by the machine's own rules, with no actor and no I/O. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import { CHART } from '../../../machines/workload/chart.ts';
import { sinceOf } from '../../telemetry/since.ts';
import { checkReport } from './checks.ts';
import { curesFor } from './cures.ts';
import type { Explanation, Summary } from './explanation.ts';
import type { Others } from './others.ts';
import { factsFrom, isOurs, type ReadView } from './partial.ts';
import { storyOf } from './stories.ts';
import { totalWait } from './wait.ts';
import { writtenStory } from './written.ts';

function summaryOf(view: ReadView, facts: Facts, others?: Others): Summary {
  const { workload } = view;
  const { namespace, name, uid, owners, queue } = workload;
  const state = CHART.walk(facts);
  const since = sinceOf(state, facts);
  return {
    namespace,
    name,
    uid,
    owners,
    queue,
    createdAt: timestamp(workload.createdAt),
    state,
    since: since === undefined ? undefined : timestamp(since),
    ...totalWait(workload, facts.now),
    checks: workload.checks.map((check) => checkReport(facts, check, isOurs(view, check), others)),
  };
}

export function summarize(view: ReadView, now: number): Summary {
  return summaryOf(view, factsFrom(view, now));
}

export function explain(view: ReadView, now: number, others?: Others): Explanation {
  const { workload, pods, unread } = view;
  const facts = factsFrom(view, now);
  const summary = summaryOf(view, facts, others);
  const { state, checks, queue } = summary;
  const scene = { facts, checks, queue, pods, seesOrders: !unread?.checks.size };
  const written = facts.verdicts.find((each) => CHART.isFor(state, each) && unread?.checks.has(each.check.name));
  const story = (written && writtenStory(scene, written)) ?? storyOf(state, scene);
  return {
    ...summary,
    ...story,
    advice: [...curesFor(scene), ...story.advice],
    // At the next reservation Kueue turns the condition False, and keeps the message behind this word.
    lastEviction: workload.conditions.Evicted?.message.replace(/^Previously: /, ''),
    pods,
    unread: unread?.kinds,
  };
}
