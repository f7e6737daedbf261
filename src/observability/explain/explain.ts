/** Explains a view by the machine's own rules, with no actor and no I/O. */
import { factsOf, type Facts } from '../../../machines/rules/facts.ts';
import { placeOf } from '../../../machines/rules/places.ts';
import { timestamp } from '../../../machines/rules/text.ts';
import { placeInLine } from '../../controller/plans/line.ts';
import type { Store, StoredView } from '../../controller/store.ts';
import { checkReport } from './checks.ts';
import type { Explanation, Summary } from './explanation.ts';
import { sinceOf } from './since.ts';
import { storyOf } from './stories.ts';

function summaryOf(view: StoredView, facts: Facts, everyNamespace?: Store): Summary {
  const { workload } = view;
  const { namespace, name, uid, owners, queue } = workload;
  const state = placeOf(facts);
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
    checks: workload.checks.map((check) =>
      checkReport(facts, check, everyNamespace && placeInLine(everyNamespace, view, check.name, facts.now)),
    ),
  };
}

export function summarize(view: StoredView, now: number): Summary {
  return summaryOf(view, factsOf(view, now));
}

/** A store that holds every namespace's Workloads gives the place in line. */
export function explain(view: StoredView, now: number, everyNamespace?: Store): Explanation {
  const facts = factsOf(view, now);
  const summary = summaryOf(view, facts, everyNamespace);
  const eviction = view.workload.conditions.Evicted;
  return {
    ...summary,
    ...storyOf(summary.state, { facts, checks: summary.checks, queue: summary.queue }),
    // At the next reservation Kueue turns the condition False, and keeps the message behind this word.
    lastEviction: eviction?.message.replace(/^Previously: /, ''),
  };
}
