/** The load: its checks, and a script for each Workload that says what happens in each of its reservations. */
import type { PoolName } from './pools.ts';

export const RETRIES = 2;
export const MAX_IN_FLIGHT = 2;
export const GANG_SIZE = 2;

export function backoffSeconds(attempt: number): number {
  return 2 ** attempt;
}

/** A step of a plan. One with no `config` is on the provider Placeholders. */
export interface Step {
  readonly config?: string;
  /** The pool that its placeholders go to. */
  readonly pool?: PoolName;
  readonly inOneZone?: boolean;
  readonly timeoutSeconds?: number;
}

const FIRST_REQUEST: Step = { config: 'first', timeoutSeconds: 3 };
const REQUEST: Step = { config: 'common' };
const ON_DEMAND: Step = { pool: 'on-demand' };

/** Each has an AdmissionCheck of its name. No last step has a timeout, so no fault can add an attempt. */
export const PLANS = {
  plan: [FIRST_REQUEST, REQUEST],
  gang: [ON_DEMAND],
  stockout: [{ pool: 'spot' }],
  pools: [{ pool: 'spot', timeoutSeconds: 3 }, ON_DEMAND],
  placed: [{ ...REQUEST, pool: 'reserved' }],
  capped: [FIRST_REQUEST, ON_DEMAND],
  anywhere: [{ pool: 'fixed' }],
  zoned: [{ pool: 'fixed', inOneZone: true }],
} as const satisfies Record<string, readonly Step[]>;

/** The one plan that has `maxInFlight`, and its check and queue. */
export const CAPPED = 'capped';

/** A check that names a config has one step. */
export function stepsOf(check: string): readonly Step[] {
  return check in PLANS ? PLANS[check as keyof typeof PLANS] : [REQUEST];
}

/** Steps count from 1. */
export function stepOf({ check, step }: { check: string; step: number }): Step {
  return stepsOf(check)[step - 1] ?? {};
}

/** The queues of the real Jobs. Each has the check and the plan of its name. */
export const JOB_QUEUES = ['anywhere', 'zoned'] as const;

/** The checks of each queue of scripted Workloads. */
export const QUEUES = {
  single: ['one'],
  double: ['one', 'two'],
  unmanaged: ['none'],
  planned: ['plan'],
  gang: ['gang'],
  stockout: ['stockout'],
  pools: ['pools'],
  placed: ['placed'],
  capped: ['capped'],
} as const;

/** One reservation. */
export interface Round {
  /** What the autoscaler does in the end. On the queue `double`, it provisions the first check whatever this says. */
  readonly answer: 'provision' | 'silence' | 'fail' | 'expire' | 'refuseQuota' | 'revoke';
  /** For a plan: how the request of its first step ends, if not with `answer`. */
  readonly firstStep?: 'silence' | 'fail';
  /** What the scheduler or the user does: once it runs, or if it never will, once it waits. */
  readonly move?: 'preempt' | 'deactivate' | 'finish' | 'delete' | 'startPods';
  /** The move races the autoscaler's answer, and usher's write that follows. */
  readonly races?: boolean;
}

export interface Script {
  readonly queue: keyof typeof QUEUES;
  /** A Workload that is deactivated with rounds left is reactivated. */
  readonly rounds: readonly Round[];
  readonly end: 'running' | 'finished' | 'deactivated' | 'deleted';
}

const RUNS: Round = { answer: 'provision' };
const STARTS_PODS: Round = { answer: 'provision', move: 'startPods' };
const FAILS: Round = { answer: 'fail' };
const PREEMPTED: Round = { answer: 'provision', move: 'preempt' };
const INTERRUPTED: Round = { answer: 'silence', move: 'preempt' };
const DELETED: Round = { answer: 'silence', move: 'delete' };
const REJECTED = Array.from({ length: RETRIES + 1 }, () => FAILS);

function script(queue: Script['queue'], end: Script['end'], ...rounds: Round[]): Script {
  return { queue, rounds, end };
}

export const SCRIPTS: Readonly<Record<string, Script>> = {
  admitted: script('single', 'running', RUNS),
  finished: script('single', 'finished', { answer: 'provision', move: 'finish' }),
  deleted: script('single', 'deleted', DELETED),
  unneeded: script('unmanaged', 'running', PREEMPTED, RUNS),
  retried: script('single', 'running', FAILS, { answer: 'expire' }, RUNS),
  rejected: script('single', 'deactivated', ...REJECTED),
  reactivated: script('single', 'running', ...REJECTED, FAILS, RUNS),
  revoked: script('single', 'deactivated', { answer: 'revoke' }),
  preempted: script('single', 'running', FAILS, PREEMPTED, FAILS, RUNS),
  interrupted: script('single', 'running', FAILS, INTERRUPTED, RUNS),
  'raced-capacity': script('single', 'running', { ...PREEMPTED, races: true }, RUNS),
  'raced-failure': script('single', 'running', { answer: 'fail', move: 'preempt', races: true }, RUNS),
  withdrawn: script('single', 'deactivated', FAILS, { answer: 'silence', move: 'deactivate' }),
  paused: script('single', 'running', { answer: 'provision', move: 'deactivate' }, RUNS),
  'two-checks': script('double', 'running', FAILS, RUNS),
  'plan-fallback': script('planned', 'running', { ...RUNS, firstStep: 'fail' }),
  'plan-timeout': script('planned', 'running', { ...PREEMPTED, firstStep: 'silence' }, RUNS),
  'plan-retried': script('planned', 'running', FAILS, { ...RUNS, firstStep: 'silence' }),
  'plan-rejected': script('planned', 'deactivated', { answer: 'refuseQuota' }),
  gang: script('gang', 'running', STARTS_PODS),
  'gang-preempted': script('gang', 'finished', PREEMPTED, { answer: 'provision', move: 'finish' }),
  'gang-deleted': script('stockout', 'deleted', INTERRUPTED, DELETED),
  'gang-fallback': script('pools', 'running', STARTS_PODS),
  placed: script('placed', 'running', FAILS, STARTS_PODS),
  turn: script(CAPPED, 'running', STARTS_PODS),
  'turn-fallback': script(CAPPED, 'running', { ...STARTS_PODS, firstStep: 'fail' }),
  'turn-preempted': script(CAPPED, 'running', { ...PREEMPTED, races: true }, STARTS_PODS),
};

/** The scripts of Workloads that are submitted together. Those of the capped plan come at once, so that a line forms. */
export const BATCHES: readonly (readonly string[])[] = [
  ...Object.entries(SCRIPTS).flatMap(([name, { queue }]) => (queue === CAPPED ? [] : [[name]])),
  ['turn-fallback', 'turn-preempted', 'turn', 'turn', 'turn', 'turn'],
];

/** A Workload is named `SCRIPT-NUMBER`. */
export function scriptOf(workload: string): Script | undefined {
  return SCRIPTS[workload.replace(/-\d+$/, '')];
}
