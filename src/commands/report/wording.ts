/** What the text and the HTML report both say. */
import { formatDuration } from '../../../machines/rules/text.ts';
import type { Figures } from './figures.ts';
import type { Grouping, Report } from './report.ts';

export interface Column {
  readonly title: string;
  readonly text: (figures: Figures) => string;
}

const MOST_GAPS = 5;

const duration = (seconds?: number): string => (seconds === undefined ? '-' : formatDuration(seconds * 1000));
const count = (number: number): string => number.toLocaleString('en');
const some = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
const between = (from: string, until: string): string => formatDuration(Date.parse(until) - Date.parse(from));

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
  { title: 'Quota held', text: ({ quotaHeldHours }) => hours(quotaHeldHours) },
  { title: 'Placed idle', text: ({ placedIdleHours }) => hours(placedIdleHours) },
];

export const MEANINGS: Readonly<Record<Grouping, string>> = {
  queue: 'The ClusterQueue that gave the quota.',
  namespace: 'The job’s namespace.',
  step: 'Waits and success are those of the orders made on the step.',
  reason: 'Why an order ended. Waits and success are those of the jobs that met the reason; hours are the orders’.',
  domain: 'The orders that a step made in one domain. One that it left for another fails here, and not for the step.',
};

export function legend({ accelerators }: Report): string {
  const of = accelerators.length > 0 ? ` of ${accelerators.join(', ')}` : '';
  return (
    'Median and P95 are waits from a job’s first quota until it had machines. ' +
    `Quota held and placed idle are accelerator-hours${of} before the job was admitted.`
  );
}

/** What the history covers, and each way in which it falls short. */
export function coverageNotes({ asked, covered }: Report): string[] {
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
  const short = from > asked.from;
  const share = short
    ? `only ${between(from, until)} of the ${between(asked.from, until)} asked for`
    : `all ${between(from, until)}`;
  const notes = [
    `The history covers ${share}: from ${from} to ${until}.`,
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
