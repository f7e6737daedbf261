/** Wording that the terminal and the console share. It imports nothing that a browser lacks. */
import type { LifecycleState } from '../../../machines/rules/places.ts';
import { formatDuration } from '../../duration.ts';
import type { HistoryRecord } from '../history/records.ts';
import type { CheckReport, PlanReport, RequestReport, Summary } from './explanation.ts';

export type Tone = 'idle' | 'busy' | 'good' | 'warn' | 'bad';

/** In the order of a Workload's life. */
export const TONES: Readonly<Record<LifecycleState, Tone>> = {
  queued: 'idle',
  'provisioning.inLine': 'idle',
  'provisioning.requesting': 'busy',
  'provisioning.blocked': 'bad',
  'provisioning.waiting': 'busy',
  'provisioning.fallingBack': 'warn',
  'ready.provisioned': 'good',
  'ready.admitted': 'good',
  'retry.requested': 'warn',
  'retry.backoff': 'warn',
  'eviction.rejecting': 'bad',
  'eviction.deactivating': 'bad',
  'eviction.evicting': 'bad',
  'eviction.draining': 'warn',
  reset: 'warn',
  deactivated: 'bad',
  finished: 'idle',
};

/** `filter` is a state, or a parent such as `provisioning`. */
export function isWithin(state: string, filter: string): boolean {
  return state === filter || state.startsWith(`${filter}.`);
}

export function ageOf(time: string, now: number): string {
  return formatDuration(now - Date.parse(time));
}

export function relative(time: string, now: number): string {
  const ahead = Date.parse(time) - now;
  return ahead > 0 ? `in ${formatDuration(ahead)}` : `${formatDuration(-ahead)} ago`;
}

function withMessage(head: string, message: string): string {
  return message ? `${head}: ${message}` : head;
}

function lastWord({ condition }: RequestReport, now: number): string {
  if (!condition) return 'no answer yet';
  const { type, status, reason, message, since } = condition;
  const cause = reason && reason !== type ? ` (${reason})` : '';
  return withMessage(`${type}${status ? '' : '=False'}${cause}, ${relative(since, now)}`, message);
}

type Fact = readonly [label: string, text: string | undefined | false];

function planFacts({ name, step, steps, deadline, previous }: PlanReport, now: number): Fact[] {
  return [
    ['Plan', `${name}, step ${step} of ${steps.length} (${steps[step - 1]?.config ?? 'since removed'})`],
    ['Previous', previous && withMessage(`step ${step - 1} ended with ${previous.reason}`, previous.message)],
    ['Times out', deadline && `${relative(deadline, now)}, at ${deadline}`],
  ];
}

export function checkFacts(check: CheckReport, now: number): [label: string, text: string][] {
  const { attempt, attempts, plan, request, problem, message } = check;
  const facts: Fact[] = [
    ['Attempt', attempt !== undefined && `${attempt} of ${attempts}`],
    ...(plan ? planFacts(plan, now) : []),
    ['Request', request?.name],
    ['Class', request?.className],
    ['Autoscaler', request && lastWord(request, now)],
    ['Problem', problem],
    // With a request, the message only repeats the lines above.
    ['Message', !request && message !== problem && message],
  ];
  return facts.flatMap(([label, text]) => (text ? [[label, text]] : []));
}

/** The check that a table has room for: the first of ours that is not Ready. */
export function leadingCheck({ checks }: Summary): CheckReport | undefined {
  const ours = checks.filter((check) => check.ours);
  return ours.find(({ state }) => state !== 'Ready') ?? ours[0];
}

export function describeRecord(record: HistoryRecord): string {
  if (record.type === 'transition') return record.to;
  const { check, attempt, step, result, reason, message } = record;
  const cause = reason && reason !== 'Provisioned' ? ` (${reason})` : '';
  return withMessage(`${check}, attempt ${attempt}${step ? `, step ${step}` : ''} → ${result}${cause}`, message);
}
