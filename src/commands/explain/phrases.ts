/** Wording that the terminal and the console share. It imports nothing that a browser lacks. */
import { howItEnded } from '../../../machines/rules/steps.ts';
import { formatDuration } from '../../../machines/rules/text.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { inDomain } from '../../telemetry/domains.ts';
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import type { CheckReport, PlanReport, RequestReport, Summary, UsualWait, WaitsFor } from './explanation.ts';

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
  'ready.recovering': 'warn',
  'transfer.leaving': 'warn',
  'transfer.steering': 'warn',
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

export function describeAwaited({ count, workloads }: WaitsFor): string {
  const rest = count - workloads.length;
  if (workloads.length > 0) return workloads.join(', ') + (rest > 0 ? ` and ${rest} more` : '');
  return count === 1 ? 'a job in another namespace' : `${count} jobs in other namespaces`;
}

function planFacts(plan: PlanReport, now: number): Fact[] {
  const { name, step, stepName, pool, domain, triedDomains, coolingDomains, placeInLine, steps, deadline, previous } =
    plan;
  const cooling = coolingDomains?.map(
    (each) => `${each.domain} after ${each.reason}, ending ${relative(each.until, now)}`,
  );
  return [
    ['Plan', `${name}, step ${step} of ${steps.length} (${stepName ?? 'since removed'})`],
    ['Flavor', plan.flavor],
    ['Pool', pool],
    ['Domain', domain],
    ['Tried', triedDomains?.join(', ')],
    ['Cooling', cooling?.join('; ')],
    ['In line', placeInLine !== undefined && `number ${placeInLine}`],
    ['Previous', previous && withMessage(`step ${step - 1} ${howItEnded(previous)}`, previous.message)],
    ['Times out', deadline && `${relative(deadline, now)}, at ${deadline}`],
  ];
}

/** An order that reports by conditions has a class and a last word. Any other has its progress. */
function orderFacts({ request, order, plan }: CheckReport, now: number): Fact[] {
  if (order && plan && order.step !== plan.step)
    return [['Cancelling', withMessage(`step ${order.step}’s ${order.kind} ${order.name}`, order.progress)]];
  const isAwaited = order === undefined || order.name === request?.name;
  const byConditions = request && (request.condition !== undefined || (isAwaited && !order?.progress));
  return [
    ['Request', byConditions && request.name],
    ['Class', byConditions && request.className],
    ['Autoscaler', byConditions && lastWord(request, now)],
    ...(order && !(byConditions && isAwaited)
      ? ([
          ['Order', `${order.kind} ${order.name}`],
          ['Progress', order.progress],
        ] as const)
      : []),
  ];
}

export function checkFacts(check: CheckReport, now: number): [label: string, text: string][] {
  const { attempt, attempts, plan, waitsFor, request, problem, message } = check;
  const repeated = (request !== undefined && attempts !== undefined) || message === problem;
  const facts: Fact[] = [
    ['Attempt', attempt !== undefined && (attempts ? `${attempt} of ${attempts}` : `${attempt}`)],
    ...(plan ? planFacts(plan, now) : []),
    ['Waits for', waitsFor && describeAwaited(waitsFor)],
    ...orderFacts(check, now),
    ['Problem', problem],
    ['Message', !repeated && message],
  ];
  return facts.flatMap(([label, text]) => (text ? [[label, text]] : []));
}

export function describeWait({ waitSeconds, waiting }: Summary): string {
  return `${formatDuration(waitSeconds * 1000)}${waiting ? ' so far' : ''}`;
}

export function describeUsual({ jobs, failed, accelerators, medianSeconds, p95Seconds }: UsualWait): string {
  const [median, p95] = [medianSeconds, p95Seconds].map((seconds) => formatDuration(seconds * 1000));
  const size =
    accelerators === undefined ? 'of any size' : `with ${accelerators} accelerator${accelerators === 1 ? '' : 's'}`;
  const without = failed > 0 ? ` Another ${failed} got none.` : '';
  return `${median} from quota to machines, and ${p95} at the 95th percentile, for ${jobs} recent jobs ${size} in this queue.${without}`;
}

/** The check that a table has room for: the first of ours that is not Ready. */
export function leadingCheck({ checks }: Summary): CheckReport | undefined {
  const ours = checks.filter((check) => check.ours !== false);
  return ours.find(({ state }) => state !== 'Ready') ?? ours[0];
}

export function describeRecord(record: HistoryRecord): string {
  if (record.type === 'transition') return withMessage(record.to, record.why ?? '');
  const { check, attempt, step, stepName, pool, domain, nextDomain, result, reason, message } = record;
  const named = [stepName, pool].filter(Boolean).join(', ');
  const where = step ? `, step ${step}${named && ` (${named})`}${inDomain(domain)}` : '';
  const cause = reason && result !== 'Ready' ? ` (${reason})` : '';
  return withMessage(
    `${check}, attempt ${attempt}${where} → ${result}${nextDomain ? ` ${nextDomain}` : ''}${cause}`,
    message,
  );
}

/** The chart's events in words: `quotaReserved` is "quota reserved". */
export function describeCauses(record: HistoryRecord): string {
  const causes = record.type === 'transition' ? (record.causes ?? []) : [];
  return causes.map((cause) => cause.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)).join(', ');
}
