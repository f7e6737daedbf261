/** What the text and the HTML report both say. */
import { formatDuration } from '../../../machines/rules/text.ts';
import type { Period } from './coverage.ts';
import type { Figures } from './figures.ts';
import type { Grouping, Report } from './report.ts';
import type { SpendingGrouping, Spent } from './spending.ts';

export interface Column<Row = Figures> {
  readonly title: string;
  readonly unit?: string;
  readonly text: (row: Row) => string;
}

const MOST_GAPS = 5;
const HOURS = 'accelerator-hours';

const duration = (seconds?: number): string => (seconds === undefined ? '-' : formatDuration(seconds * 1000));
const count = (number: number): string => number.toLocaleString('en');
const some = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

export function hours(number: number): string {
  const digits = number > 0 && number < 1 ? 2 : 1;
  return number.toLocaleString('en', { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const COLUMNS: readonly Column[] = [
  { title: 'Jobs', text: ({ jobs }) => count(jobs) },
  { title: 'Waiting', text: ({ stillWaiting }) => count(stillWaiting) },
  { title: 'Median', text: ({ medianWaitSeconds }) => duration(medianWaitSeconds) },
  { title: 'P95', text: ({ p95WaitSeconds }) => duration(p95WaitSeconds) },
  // Rounded down, so that 100% means that none failed.
  {
    title: 'Success',
    text: ({ successRate: rate }) => (rate === undefined ? '-' : `${Math.floor(rate * 100 + 1e-9)}%`),
  },
  { title: 'Quota held', unit: HOURS, text: ({ quotaHeldHours }) => hours(quotaHeldHours) },
  { title: 'Placed idle', unit: HOURS, text: ({ placedIdleHours }) => hours(placedIdleHours) },
  { title: 'Failed', text: ({ failed }) => count(failed) },
  { title: 'Failed after', text: ({ medianFailedSeconds }) => duration(medianFailedSeconds) },
];

const money = (amount?: number): string =>
  amount?.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits: 2 }) ?? '-';

/** With no prices, only the hours. */
export function spendingColumns({ spending: { total } }: Report): Column<Spent>[] {
  const ran: Column<Spent> = { title: 'Ran', unit: HOURS, text: ({ ranHours }) => hours(ranHours) };
  if (total.cost === undefined && total.idleCost === undefined) return [ran];
  return [
    ran,
    { title: 'Cost', text: ({ cost }) => money(cost) },
    { title: 'Fallback cost', text: ({ fallbackCost }) => money(fallbackCost) },
    { title: 'Idle cost', text: ({ idleCost }) => money(idleCost) },
  ];
}

export function spendingLegend(report: Report): string {
  const { cost, unpricedHours } = report.spending.total;
  const ran = 'Ran is accelerator-hours after admission.';
  if (spendingColumns(report).length === 1) return `${ran} Give the plans’ steps a price to see what they cost.`;
  const unpriced =
    cost !== undefined && unpricedHours > 0 ? ` ${hours(unpricedHours)} of the hours ran on steps with no price.` : '';
  return `${ran} Costs are in the currency of the plans’ prices. Fallback cost is the part beyond the first step’s price, and idle cost is that of placed idle hours.${unpriced}`;
}

/** `queueStep` is "queue and step". */
export function titleOf(grouping: Grouping | SpendingGrouping): string {
  return grouping.replace(/[A-Z]/, (letter) => ` and ${letter.toLowerCase()}`);
}

/** The queue that wasted most, and on what. */
export function headline({ by }: Report): string | undefined {
  const [queue] = by.queue;
  if (!queue?.quotaHeldHours) return undefined;
  const largest = (grouping: Grouping): string => {
    const line = by[grouping].find(({ name }) => name.startsWith(`${queue.name}: `));
    return `${line?.name.slice(queue.name.length + 2)}, with ${hours(line?.quotaHeldHours ?? 0)}`;
  };
  const held = `Queue ${queue.name} held the most quota idle: ${hours(queue.quotaHeldHours)} ${HOURS}.`;
  return `${held} Its largest reason was ${largest('queueReason')}, and its largest step ${largest('queueStep')}.`;
}

/** Undefined if there are waits to show. */
export function absence({ total, covered }: Report): string | undefined {
  if (total.jobs > 0) return undefined;
  if (!covered.recorded) return 'Jobs may have waited all the same.';
  return `No job waited for machines ${covered.gaps.length > 0 ? 'while a worker was recording' : 'in that time'}.`;
}

export const MEANINGS: Readonly<Record<Grouping, string>> = {
  queue: 'The ClusterQueue that gave the quota.',
  namespace: 'The job’s namespace.',
  step: 'Waits and success are those of the orders made on the step.',
  reason: 'Why an order ended. Waits and success are those of the jobs that met the reason; hours are the orders’.',
  domain: 'The orders that a step made in one domain. One that it left for another fails here, and not for the step.',
  queueReason: 'Each queue’s own reasons.',
  queueStep: 'Each queue’s own steps.',
};

export function legend({ accelerators }: Report): string {
  const of = accelerators.length > 0 ? ` of ${accelerators.join(', ')}` : '';
  return (
    'Median and P95 are waits from a job’s first quota until it had machines, and failed after is the median of those that got none. ' +
    `Quota held and placed idle are accelerator-hours${of} before the job was admitted.`
  );
}

/** What the history covers, and each way in which it falls short. */
export function coverageNotes({ asked, covered, queue }: Report): string[] {
  const {
    from,
    until,
    gaps,
    retentionSeconds = Infinity,
    full,
    droppedRecords,
    unrecordedEnds,
    withoutDetail,
  } = covered;
  if (!covered.recorded)
    return [`Nothing was recorded from ${asked.from} to ${asked.until}, since no worker ran with this NATS.`];
  const short = from > asked.from;
  const lengthOf = (period: Period): number => Date.parse(period.until) - Date.parse(period.from);
  const recordedMs = gaps.reduce((left, gap) => left - lengthOf(gap), lengthOf(covered));
  const share =
    short || gaps.length > 0
      ? `only ${formatDuration(recordedMs)} of the ${formatDuration(lengthOf(asked))} asked for`
      : `all ${formatDuration(recordedMs)}`;
  const notes = [
    `The history covers ${share}: from ${from} to ${until}.`,
    queue !== undefined && `Only ClusterQueue ${queue} is counted.`,
    short && full && 'It is at its size limit; give the workers a larger --history-size.',
    Date.parse(until) - Date.parse(asked.from) > retentionSeconds * 1000 &&
      `It keeps ${duration(retentionSeconds)}; give the workers a longer --history-retention.`,
    ...gaps.slice(0, MOST_GAPS).map((gap) => `No worker was recording from ${gap.from} to ${gap.until}.`),
    gaps.length > MOST_GAPS && `The JSON report has ${some(gaps.length - MOST_GAPS, 'more such gap')}.`,
    droppedRecords > 0 && `Workers dropped ${some(droppedRecords, 'record')} that NATS could not take in time.`,
    unrecordedEnds > 0 &&
      `The end of ${some(unrecordedEnds, 'wait')} was not recorded; that is neither a success nor a failure.`,
    withoutDetail > 0 &&
      `An earlier release recorded ${some(withoutDetail, 'wait')}, with no queue and no accelerators.`,
  ];
  return notes.filter((note) => note !== false);
}
