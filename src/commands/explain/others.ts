/** The jobs that a job waits for, as far as its reader may know them. */
import { awaitsAnswer, type Verdict } from '../../../machines/rules/verdict.ts';
import type { View } from '../../../machines/rules/view.ts';
import { keyOf, refOf } from '../../kube/resources.ts';
import type { Store } from '../../store/store.ts';
import type { WaitsFor } from './explanation.ts';

/** What a view of one Workload cannot show. */
export interface Others {
  /** It has the plans, where the reader may read those. */
  readonly store: Store;
  /** The reader may read the Workloads of every namespace. */
  readonly seesAll: boolean;
  readonly numberInLine?: (check: string) => number | undefined;
}

const MOST_NAMED = 5;
const RIVAL = /; it waits for (?:job "([^"]+)"|a job of another namespace)/;

/** The gang that a worker last said this one waits for. A worker names none of another namespace. */
function writtenRival({ workload: { namespace } }: View, { check }: Verdict): WaitsFor | undefined {
  const [match, name] = RIVAL.exec(check.message) ?? [];
  return match ? { count: 1, workloads: name ? [keyOf({ namespace, name })] : [] } : undefined;
}

/** A gang that has withdrawn all its placeholders for another has nothing to show for it but its check's message. */
export function hasWithdrawn({ check, state, order, create }: Verdict): boolean {
  return state === 'Pending' && !order && create !== undefined && RIVAL.test(check.message);
}

function holdersOfTurns({ catalog, workload }: View, { check }: Verdict, store?: Store): string[] {
  const plan = catalog.checks.get(check.name)?.plan;
  const turns = plan === undefined ? [] : (store?.objects.plans.get(plan)?.status?.turns ?? []);
  return [...new Set(turns.map((turn) => turn.workload))].filter((key) => key !== keyOf(workload));
}

export function waitsFor(view: View, verdict: Verdict, { store, seesAll }: Partial<Others> = {}): WaitsFor | undefined {
  const among = (all: readonly string[]): WaitsFor | undefined => {
    const known = all.filter((key) => seesAll || refOf(key).namespace === view.workload.namespace);
    return all.length > 0 ? { count: all.length, workloads: known.slice(0, MOST_NAMED) } : undefined;
  };
  if (verdict.lacksTurn) return among(holdersOfTurns(view, verdict, store));
  if (hasWithdrawn(verdict)) return writtenRival(view, verdict);
  if (!awaitsAnswer(verdict)) return undefined;
  // The contest for a pool cannot be judged without every gang's Workload.
  if (!seesAll) return writtenRival(view, verdict);
  const gang = verdict.awaited?.answer.waitsFor;
  return among(gang === undefined ? [] : [gang]);
}
