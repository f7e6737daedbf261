/** Checks a history against the rules. Nothing in this folder imports usher's own rules. */
import { roundOfTurn, turnsOf, workloadOf, type Change } from '../objects.ts';
import { CAPPED } from '../scripts.ts';
import { countsAttempts } from './attempts.ts';
import { ClusterState, type ChangeRule, type FaultSpan, type FinalRule } from './cluster-state.ts';
import { endsOnlyForCause, keepsWhatIsReady, leavesNoOrphan } from './deletions.ts';
import { describeChange } from './describe.ts';
import { endsAsScripted } from './endings.ts';
import { keepsOneGang, leavesNoPlaceholder } from './placeholders.ts';
import { readyHasMachines } from './readiness.ts';
import { grantsInOrder, leavesNoTurn, staysWithinCap } from './turns.ts';
import type { WorkloadState } from './workload-state.ts';

interface Rule {
  readonly number: number;
  readonly text: string;
  readonly onChange?: ChangeRule;
  readonly atEnd?: FinalRule;
}

export const RULES: readonly Rule[] = [
  { number: 1, text: 'Every Workload ends in the state that its script calls for.', atEnd: endsAsScripted },
  {
    number: 2,
    text: 'No check turns Ready without the provisioned request or all the bound placeholders that its step calls for.',
    onChange: readyHasMachines,
  },
  {
    number: 3,
    text: 'No eviction’s reset is undone, and no attempt, step or backoff is skipped or repeated.',
    onChange: countsAttempts,
  },
  {
    number: 4,
    text: 'Nothing that a Ready check rests on is deleted, and no request or template is left over.',
    onChange: keepsWhatIsReady,
    atEnd: leavesNoOrphan,
  },
  { number: 5, text: 'An open order ends only for a cause.', onChange: endsOnlyForCause },
  {
    number: 6,
    text: 'No gang is doubled, and no placeholder outlives its order.',
    onChange: keepsOneGang,
    atEnd: leavesNoPlaceholder,
  },
  {
    number: 7,
    text: 'A plan never has more open orders than its maxInFlight, and each has a turn.',
    onChange: staysWithinCap,
    atEnd: leavesNoTurn,
  },
  { number: 8, text: 'Turns go to the highest priority, then to the oldest reservation.', onChange: grantsInOrder },
];

export interface Violation {
  readonly rule: number;
  readonly workload: string;
  readonly message: string;
  /** Every change to the Workload, its objects and its turn. The offending one, if there is one, is marked. */
  readonly history: readonly string[];
}

/** What a run leaves for the checker. */
export interface Recording {
  readonly history: readonly Change[];
  readonly submitted: readonly string[];
  readonly faults: readonly FaultSpan[];
  readonly startedAt: number;
}

export interface CheckResult {
  readonly violations: readonly Violation[];
  readonly changes: number;
  readonly requests: number;
  readonly lateRequests: number;
  readonly placeholders: number;
  readonly latePlaceholders: number;
  readonly turns: number;
}

export function isSettled(state: WorkloadState, cluster: ClusterState): boolean {
  return RULES.every(({ atEnd }) => atEnd?.(state, cluster).next().done ?? true);
}

/** The Workloads that gain or lose a turn by this change. */
function turnsChangedBy(change: Change, cluster: ClusterState): string[] {
  if (change.kind !== 'ProvisioningPlan' || change.object.metadata.name !== CAPPED) return [];
  const [before, after] = [cluster.cappedPlan, change.deleted ? undefined : change.object];
  const names = new Set([...turnsOf(before), ...turnsOf(after)]);
  return [...names].filter((name) => roundOfTurn(before, name) !== roundOfTurn(after, name));
}

export function check({ history, submitted, faults, startedAt }: Recording): CheckResult {
  const cluster = new ClusterState(faults);
  const changesOf = new Map(submitted.map((name): [string, Change[]] => [name, []]));
  // Only the first violation of each rule by each Workload is kept, since the later ones mostly follow from it.
  const found = new Map<string, Omit<Violation, 'history'> & { culprit?: Change }>();
  const note = (rule: number, workload: string, [message]: Iterable<string> = [], culprit?: Change): void => {
    const key = `${rule}/${workload}`;
    if (message !== undefined && !found.has(key)) found.set(key, { rule, workload, message, culprit });
  };

  let turns = 0;
  for (const change of history) {
    const owner = workloadOf(change);
    for (const name of owner === undefined ? turnsChangedBy(change, cluster) : [owner]) {
      const state = cluster.workload(name);
      if (change.kind === 'ProvisioningPlan' && !change.deleted && turnsOf(change.object).includes(name)) turns += 1;
      changesOf.set(name, [...(changesOf.get(name) ?? []), change]);
      for (const { number, onChange } of RULES) note(number, name, onChange?.(state, change, cluster), change);
    }
    cluster.apply(change);
  }
  for (const name of changesOf.keys())
    for (const { number, atEnd } of RULES) note(number, name, atEnd?.(cluster.workload(name), cluster));

  const violations = [...found.values()].map(({ culprit, ...violation }) => {
    const describe = (change: Change): string => (change === culprit ? '>' : ' ') + describeChange(change, startedAt);
    return { ...violation, history: (changesOf.get(violation.workload) ?? []).map(describe) };
  });
  const late = new Set([...cluster.workloads.values()].flatMap((state) => [...state.late]));
  const count = (wanted: Change['kind']): [all: number, late: number] => {
    const uids = new Set(history.flatMap(({ kind, object }) => (kind === wanted ? object.metadata.uid : [])));
    return [uids.size, [...uids].filter((uid) => late.has(uid)).length];
  };
  const [[requests, lateRequests], [placeholders, latePlaceholders]] = [count('ProvisioningRequest'), count('Pod')];
  return { violations, changes: history.length, requests, lateRequests, placeholders, latePlaceholders, turns };
}
