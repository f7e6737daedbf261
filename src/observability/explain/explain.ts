/** Explains a view by the machine's own rules, with no actor and no I/O. */
import type { Facts } from '../../../machines/rules/facts.ts';
import { stateOf } from '../../../machines/rules/states.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import { checkReport } from './checks.ts';
import type { Explanation, Summary } from './explanation.ts';
import { factsFrom, isOurs, type ReadView } from './partial.ts';
import { sinceOf } from './since.ts';
import { storyOf } from './stories.ts';
import { totalWait } from './wait.ts';
import { writtenStory } from './written.ts';

/** A check's place in its plan's line, which only a reader of every namespace can know. */
type PlaceInLine = (check: string) => number | undefined;

function summaryOf(view: ReadView, facts: Facts, placeInLine?: PlaceInLine): Summary {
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
    checks: workload.checks.map((check) => checkReport(facts, check, isOurs(view, check), placeInLine?.(check.name))),
  };
}

export function summarize(view: ReadView, now: number): Summary {
  return summaryOf(view, factsFrom(view, now));
}

export function explain(view: ReadView, now: number, placeInLine?: PlaceInLine): Explanation {
  const { workload, pods, unread } = view;
  const facts = factsFrom(view, now);
  const summary = summaryOf(view, facts, placeInLine);
  const { state, checks, queue } = summary;
  const scene = { facts, checks, queue, pods, seesOrders: !unread?.checks.size };
  const written = facts.verdicts.find(({ stage, check }) => stage === state && unread?.checks.has(check.name));
  return {
    ...summary,
    ...((written && writtenStory(scene, written)) ?? storyOf(state, scene)),
    // At the next reservation Kueue turns the condition False, and keeps the message behind this word.
    lastEviction: workload.conditions.Evicted?.message.replace(/^Previously: /, ''),
    pods,
    unread: unread?.kinds,
  };
}
