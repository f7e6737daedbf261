/** The load: its queues, and a script for each Workload that says what happens in each of its reservations. */
import { build } from '../sandbox/index.ts';

export const RETRIES = 2;
export const STEP_TIMEOUT_SECONDS = 3;
export const FIRST_STEP_CLASS = 'check-capacity.autoscaling.x-k8s.io';

export function backoffSeconds(attempt: number): number {
  return 2 ** attempt;
}

/** The checks of each queue. No name has a dash, so that a request's name gives its check. */
export const QUEUES = { single: ['one'], double: ['one', 'two'], planned: ['plan'], unmanaged: ['none'] } as const;

const retryStrategy = { backoffLimitCount: RETRIES, backoffBaseSeconds: backoffSeconds(1) };

export const SETTING = [
  build.flavor('default'),
  build.config('common', { retryStrategy }),
  build.config('first', { provisioningClassName: FIRST_STEP_CLASS, retryStrategy }),
  build.config('none', { managedResources: ['example.com/tpu'] }),
  build.plan('plan', {
    steps: [{ config: 'first', timeout: `${STEP_TIMEOUT_SECONDS}s` }, { config: 'common' }],
    onFailure: [{ reason: 'QuotaExceeded', action: 'Reject' }],
  }),
  build.check('one', { config: 'common' }),
  build.check('two', { config: 'common' }),
  build.check('none'),
  build.check('plan', { plan: 'plan' }),
  ...Object.entries(QUEUES).flatMap(([name, checks]) => build.queues(name, { checks })),
];

/** One reservation. */
export interface Round {
  /** What the autoscaler does in the end. On the queue `double`, it provisions the first check whatever this says. */
  readonly answer: 'provision' | 'silence' | 'fail' | 'expire' | 'refuseQuota' | 'revoke';
  /** For a plan: how its first step ends, if not with `answer`. */
  readonly firstStep?: 'silence' | 'fail';
  /** What the scheduler or the user does: once it runs, or if it never will, once it waits. */
  readonly move?: 'preempt' | 'deactivate' | 'finish';
  /** The move races the autoscaler's answer, and usher's write that follows. */
  readonly races?: boolean;
}

export interface Script {
  readonly queue: keyof typeof QUEUES;
  /** A Workload that is deactivated with rounds left is reactivated. */
  readonly rounds: readonly Round[];
  readonly end: 'running' | 'finished' | 'deactivated';
}

const RUNS: Round = { answer: 'provision' };
const FAILS: Round = { answer: 'fail' };
const PREEMPTED: Round = { answer: 'provision', move: 'preempt' };
const REJECTED = Array.from({ length: RETRIES + 1 }, () => FAILS);

function script(queue: Script['queue'], end: Script['end'], ...rounds: Round[]): Script {
  return { queue, rounds, end };
}

export const SCRIPTS: Readonly<Record<string, Script>> = {
  admitted: script('single', 'running', RUNS),
  finished: script('single', 'finished', { answer: 'provision', move: 'finish' }),
  unneeded: script('unmanaged', 'running', PREEMPTED, RUNS),
  retried: script('single', 'running', FAILS, { answer: 'expire' }, RUNS),
  rejected: script('single', 'deactivated', ...REJECTED),
  reactivated: script('single', 'running', ...REJECTED, FAILS, RUNS),
  revoked: script('single', 'deactivated', { answer: 'revoke' }),
  preempted: script('single', 'running', FAILS, PREEMPTED, FAILS, RUNS),
  interrupted: script('single', 'running', FAILS, { answer: 'silence', move: 'preempt' }, RUNS),
  'raced-capacity': script('single', 'running', { ...PREEMPTED, races: true }, RUNS),
  'raced-failure': script('single', 'running', { answer: 'fail', move: 'preempt', races: true }, RUNS),
  withdrawn: script('single', 'deactivated', FAILS, { answer: 'silence', move: 'deactivate' }),
  paused: script('single', 'running', { answer: 'provision', move: 'deactivate' }, RUNS),
  'two-checks': script('double', 'running', FAILS, RUNS),
  'plan-fallback': script('planned', 'running', { ...RUNS, firstStep: 'fail' }),
  'plan-timeout': script('planned', 'running', { ...PREEMPTED, firstStep: 'silence' }, RUNS),
  'plan-retried': script('planned', 'running', FAILS, { ...RUNS, firstStep: 'silence' }),
  'plan-rejected': script('planned', 'deactivated', { answer: 'refuseQuota' }),
};

/** A Workload is named `SCRIPT-NUMBER`. */
export function scriptOf(workload: string): Script | undefined {
  return SCRIPTS[workload.replace(/-\d+$/, '')];
}
