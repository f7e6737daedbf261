/** Checks a history against the rules. Nothing in this folder imports usher's own rules. */
import { isJob, roundOfTurn, turnOf, turnsOf, workloadOf, type Change } from '../objects.ts';
import { CAPPED } from '../scripts.ts';
import { countsAttempts } from './attempts.ts';
import { ClusterState, type ChangeRule, type FaultSpan, type FinalRule } from './cluster-state.ts';
import { endsOnlyForCause, keepsWhatIsReady, leavesNoOrphan } from './deletions.ts';
import { describeChange } from './describe.ts';
import { endsAsScripted } from './endings.ts';
import { isHopeless, runsIfItFits, startsWhole } from './jobs.ts';
import { Mover, endsOnItsFlavor, leavesOnlyAfterLoss, staysOnItsFlavor } from './movers.ts';
import { keepsOneGang, leavesNoPlaceholder } from './placeholders.ts';
import { readyHasMachines } from './readiness.ts';
import type { Tolerance } from './tolerances.ts';
import { grantsInOrder, leavesNoTurn, staysWithinCap } from './turns.ts';
import type { WorkloadState } from './workload-state.ts';

interface Rule {
  readonly number: number;
  readonly text: string;
  /** Sees the states as they were just before the change. */
  readonly onChange?: ChangeRule;
  /** Sees them as the change left them. */
  readonly afterChange?: ChangeRule;
  readonly atEnd?: FinalRule;
}

export const RULES: readonly Rule[] = [
  { number: 1, text: 'Every Workload ends in the state that its script calls for.', atEnd: endsAsScripted },
  {
    number: 2,
    text: 'No check turns Ready without the provisioned request or all the started placeholders that its step calls for.',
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
    text: 'No gang is doubled, nothing is made long after its order was closed, and no placeholder or budget outlives it.',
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
  { number: 9, text: 'Every Job that fits runs in the end.', atEnd: runsIfItFits },
  { number: 10, text: 'No Job starts in part.', afterChange: startsWhole },
  {
    number: 11,
    text: 'A Job that crosses flavors orders and runs only on the flavor of its quota, and uses no attempt.',
  },
  { number: 12, text: 'A running Job is evicted only when it has lost a node, and has had its time to recover.' },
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
  /** The Jobs that cross flavors, and their changes, which `history` leaves out. */
  readonly moves?: { readonly movers: readonly string[]; readonly changes: readonly Change[] };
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
  readonly jobs: number;
  readonly hopelessJobs: number;
  /** The placeholders that were preempted after their Job's admission, and those that were before it. */
  readonly handedOver: number;
  readonly lost: number;
  /** How many Workloads needed each tolerance. */
  readonly tolerated: Readonly<Partial<Record<Tolerance, number>>>;
}

export function isSettled(state: WorkloadState, cluster: ClusterState): boolean {
  if (isHopeless(state) && state.workload?.spec?.active !== false) return false;
  return RULES.every(({ atEnd }) => atEnd?.(state, cluster).next().done ?? true);
}

/** The Workloads that gain a turn, lose one or are told to give it up by this change. */
function turnsChangedBy(change: Change, cluster: ClusterState): string[] {
  if (change.kind !== 'ProvisioningPlan' || change.object.metadata.name !== CAPPED) return [];
  const [before, after] = [cluster.cappedPlan, change.deleted ? undefined : change.object];
  const names = new Set([...turnsOf(before), ...turnsOf(after)]);
  return [...names].filter(
    (name) =>
      roundOfTurn(before, name) !== roundOfTurn(after, name) ||
      turnOf(before, name)?.revokedFor !== turnOf(after, name)?.revokedFor,
  );
}

/** A pod that gets a node can take the room of any Job that is starting. */
function affectedBy(change: Change, cluster: ClusterState): string[] {
  const owner = workloadOf(change);
  if (owner === undefined) return turnsChangedBy(change, cluster);
  if (change.kind !== 'JobPod' || !change.object.spec.nodeName) return [owner];
  const starting = [...cluster.workloads.values()].filter(({ name, isStarting }) => isJob(name) && isStarting);
  return [...new Set([owner, ...starting.map(({ name }) => name)])];
}

export function check({ history, submitted, moves, faults, startedAt }: Recording): CheckResult {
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
    const affected = affectedBy(change, cluster);
    for (const name of affected) {
      const state = cluster.workload(name);
      const turn = change.kind === 'ProvisioningPlan' && !change.deleted ? turnOf(change.object, name) : undefined;
      if (turn && !turn.revokedFor) turns += 1;
      changesOf.set(name, [...(changesOf.get(name) ?? []), change]);
      for (const { number, onChange } of RULES) note(number, name, onChange?.(state, change, cluster), change);
    }
    cluster.apply(change);
    for (const name of affected)
      for (const { number, afterChange } of RULES)
        note(number, name, afterChange?.(cluster.workload(name), change, cluster), change);
  }
  for (const name of changesOf.keys())
    for (const { number, atEnd } of RULES) note(number, name, atEnd?.(cluster.workload(name), cluster));
  for (const name of moves?.movers ?? []) {
    const [mover, own] = [new Mover(name), moves?.changes.filter((change) => workloadOf(change) === name) ?? []];
    changesOf.set(name, own);
    for (const change of own) {
      note(11, name, staysOnItsFlavor(mover, change), change);
      note(12, name, leavesOnlyAfterLoss(mover, change), change);
      mover.apply(change);
    }
    note(11, name, endsOnItsFlavor(mover));
  }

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
  const jobs = submitted.filter(isJob).map((name) => cluster.workload(name));
  const states = [...cluster.workloads.values()];
  const tolerated: Partial<Record<Tolerance, number>> = {};
  for (const each of states.flatMap((state) => [...state.tolerated])) tolerated[each] = (tolerated[each] ?? 0) + 1;
  return {
    violations,
    changes: history.length,
    requests,
    lateRequests,
    placeholders,
    latePlaceholders,
    turns,
    jobs: jobs.length,
    hopelessJobs: jobs.filter(isHopeless).length,
    handedOver: jobs.reduce((sum, { preemptions }) => sum + preemptions.admitted, 0),
    lost: jobs.reduce((sum, { preemptions }) => sum + preemptions.waiting, 0),
    tolerated,
  };
}
