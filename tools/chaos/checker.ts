/** Holds a history to the rules. */
import { describeChange, workloadOf, type Change } from './history.ts';
import { Life } from './life.ts';
import { endsAsScripted, keepsCount, keepsWhatIsWanted, leavesNoOrphan, readyHasMachines } from './rules.ts';

export const RULES = {
  1: 'Every Workload ends in the state that its script calls for.',
  2: 'No check is Ready without a provisioned request of that same reservation, unless none is needed.',
  3: 'No eviction’s reset is undone, and no attempt or backoff is skipped or repeated.',
  4: 'No wanted request is deleted, and at rest there is at most one for each check, and no orphan.',
} as const;

export type Rule = keyof typeof RULES;

export interface Violation {
  readonly rule: Rule;
  readonly workload: string;
  readonly message: string;
  /** Every change to the Workload and its objects. The offending one, if there is one, is marked. */
  readonly history: readonly string[];
}

export interface Judgement {
  readonly violations: readonly Violation[];
  readonly changes: number;
  readonly requests: number;
  readonly lateRequests: number;
}

const FOR_EACH_CHANGE = [
  [2, readyHasMachines],
  [3, keepsCount],
  [4, keepsWhatIsWanted],
] as const;

const AT_REST = [
  [1, endsAsScripted],
  [4, leavesNoOrphan],
] as const;

export function isAtRest(life: Life): boolean {
  return AT_REST.every(([, faults]) => faults(life).next().done);
}

/** The first violation of each rule, since the later ones mostly follow from it. */
function violationsIn(life: Life, changes: readonly Change[]): Violation[] {
  const found = new Map<Rule, Violation>();
  const note = (rule: Rule, [message]: Iterable<string>, culprit?: Change): void => {
    if (message === undefined || found.has(rule)) return;
    const history = changes.map((change) => (change === culprit ? '>' : ' ') + describeChange(change));
    found.set(rule, { rule, workload: life.name, message, history });
  };
  for (const change of changes) {
    for (const [rule, faults] of FOR_EACH_CHANGE) note(rule, faults(life, change), change);
    life.apply(change);
  }
  for (const [rule, faults] of AT_REST) note(rule, faults(life));
  return [...found.values()];
}

export function check(history: readonly Change[], submitted: readonly string[]): Judgement {
  const byWorkload = new Map(submitted.map((name): [string, Change[]] => [name, []]));
  for (const change of history)
    byWorkload.set(workloadOf(change), [...(byWorkload.get(workloadOf(change)) ?? []), change]);
  const lives = [...byWorkload].map(([name, changes]) => ({ life: new Life(name), changes }));
  const violations = lives.flatMap(({ life, changes }) => violationsIn(life, changes));
  const requests = history.flatMap(({ kind, object }) => (kind === 'ProvisioningRequest' ? object.metadata.uid : []));
  const lateRequests = lives.reduce((sum, { life }) => sum + life.late, 0);
  return { violations, changes: history.length, requests: new Set(requests).size, lateRequests };
}
