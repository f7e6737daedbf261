/** The jobs that a job waits for, as far as its reader may know them. */
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { View } from '../../../machines/rules/view.ts';
import type { Store } from '../../controller/store.ts';
import { keyOf, refOf } from '../../kube/resources.ts';
import type { WaitsFor } from './explanation.ts';

/** What a view of one Workload cannot show. */
export interface Others {
  /** It has the plans, where the reader may read those. */
  readonly store: Store;
  /** The reader may read the Workloads of every namespace. */
  readonly seesAll: boolean;
  readonly placeInLine?: (check: string) => number | undefined;
}

const MOST_NAMED = 5;

function awaitedJobs({ catalog, workload }: View, { stage, check, awaited }: Verdict, store?: Store): string[] {
  const gang = awaited?.answer.waitsFor;
  if (stage === 'provisioning.waiting') return gang === undefined ? [] : [gang];
  const plan = stage === 'provisioning.inLine' ? catalog.checks.get(check.name)?.plan : undefined;
  const turns = plan === undefined ? [] : (store?.objects.plans.get(plan)?.status?.turns ?? []);
  return [...new Set(turns.map((turn) => turn.workload))].filter((key) => key !== keyOf(workload));
}

export function waitsFor(view: View, verdict: Verdict, others?: Others): WaitsFor | undefined {
  const all = awaitedJobs(view, verdict, others?.store);
  const known = all.filter((key) => others?.seesAll || refOf(key).namespace === view.workload.namespace);
  return all.length > 0 ? { count: all.length, workloads: known.slice(0, MOST_NAMED) } : undefined;
}
