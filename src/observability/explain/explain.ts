/** Explains a view by the machine's own rules, with no actor and no I/O. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { stateOf } from '../../../machines/rules/states.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import { checkReport } from './checks.ts';
import { curesFor } from './cures.ts';
import type { Explanation, Summary } from './explanation.ts';
import type { Others } from './others.ts';
import { factsFrom, isOurs, type ReadView } from './partial.ts';
import { sinceOf } from './since.ts';
import { storyOf } from './stories.ts';
import { totalWait } from './wait.ts';
import { writtenStory } from './written.ts';

function summaryOf(view: ReadView, facts: Facts, others?: Others): Summary {
  const { workload } = view;
  const { namespace, name, uid, owners, queue } = workload;
  const state = stateOf(facts);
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
  const written = facts.verdicts.find(({ stage, check }) => stage === state && unread?.checks.has(check.name));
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
