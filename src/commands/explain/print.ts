/** Explanations and lists for a terminal. Every piece of outside text passes through `plain`. */
import { formatDuration } from '../../../machines/rules/text.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import { paint, plain, table } from '../../util/terminal.ts';
import type { CheckReport, Explanation, Summary } from './explanation.ts';
import {
  TONES,
  ageOf,
  checkFacts,
  describeRecord,
  describeUsual,
  describeWait,
  leadingCheck,
  relative,
} from './phrases.ts';
import { stepIn } from './written.ts';

const COLOURS = { idle: 'dim', busy: 'cyan', good: 'green', warn: 'yellow', bad: 'red' } as const;
const LABEL_WIDTH = 15;

const paintState = (state: LifecycleState): string => paint(COLOURS[TONES[state]], state);
const line = (label: string, text: string): string => (label && `${label}:`).padEnd(LABEL_WIDTH) + text;

function printCheck(check: CheckReport, now: number): string[] {
  const whose = check.ours === false ? ' (another controller’s)' : '';
  return [
    '',
    `${paint('bold', `Check ${plain(check.name)}`)}${whose}`,
    line('  State', `${plain(check.state)}, for ${ageOf(check.since, now)}`),
    ...checkFacts(check, now).map(([label, text]) => line(`  ${label}`, plain(text))),
  ];
}

function printHistory(history: readonly HistoryRecord[], now: number): string[] {
  const rows = history.map((record) => [
    `  ${relative(record.at, now)}`,
    plain(record.worker),
    plain(describeRecord(record)),
  ]);
  return ['', paint('bold', 'History'), rows.length > 0 ? table(rows) : '  Nothing is recorded.'];
}

export function printExplanation(
  explanation: Explanation,
  history: readonly HistoryRecord[] | undefined,
  now: number,
): string {
  const { namespace, name, owners, queue, state, since, why, next, advice, checks, lastEviction, usualWait, unread } =
    explanation;
  const about = [...owners, ...(queue ? [`queue ${queue}`] : [])].join(', ');
  return [
    line('Workload', plain(`${namespace}/${name}${about && ` (${about})`}`)),
    line('State', paintState(state) + (since ? `, for ${ageOf(since, now)} (since ${since})` : '')),
    line('Total wait', describeWait(explanation)),
    ...(usualWait ? [line('Usual wait', describeUsual(usualWait))] : []),
    line('Why', plain(why)),
    line('Next', (next.at ? `${relative(next.at, now).replace(/^i/, 'I')}, at ${next.at}. ` : '') + plain(next.what)),
    ...(lastEviction && !why.includes(lastEviction) ? [line('Last eviction', plain(lastEviction))] : []),
    ...(unread ? [line('Left out', `You may not read ${unread.join(', ')}.`)] : []),
    ...checks.flatMap((check) => printCheck(check, now)),
    ...(history ? printHistory(history, now) : []),
    ...(advice.length > 0 ? ['', paint('bold', 'What you can do')] : []),
    ...advice.flatMap(({ text, command }) => [
      `  ${plain(text)}`,
      ...(command ? [`    ${paint('cyan', plain(command))}`] : []),
    ]),
  ].join('\n');
}

export interface ListStyle {
  readonly namespaces: boolean;
  readonly wide: boolean;
  readonly headers: boolean;
}

export function printList(
  summaries: readonly Summary[],
  { namespaces, wide, headers }: ListStyle,
  now: number,
): string {
  const head = ['NAMESPACE', 'NAME', 'STATE', 'FOR', 'ATTEMPT', 'STEP', 'AGE', 'WAIT', 'OWNER', 'QUEUE', 'REQUEST'];
  const rows = summaries.map((summary) => {
    const { attempt, attempts, plan, request, message = '' } = leadingCheck(summary) ?? {};
    const { step, steps } = plan ? { step: plan.step, steps: plan.steps.length } : stepIn(message);
    return [
      plain(summary.namespace),
      plain(summary.name),
      paintState(summary.state),
      summary.since ? ageOf(summary.since, now) : '-',
      attempt ? [attempt, attempts].filter(Boolean).join('/') : '-',
      step ? `${step}/${steps}` : '-',
      ageOf(summary.createdAt, now),
      formatDuration(summary.waitSeconds * 1000),
      ...[summary.owners[0], summary.queue, request?.name].map((text) => plain(text ?? '<none>')),
    ];
  });
  const columns = (row: string[]): string[] => row.slice(namespaces ? 0 : 1, wide ? undefined : head.indexOf('OWNER'));
  return table([...(headers ? [head] : []), ...rows].map(columns));
}
