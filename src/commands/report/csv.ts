/** The report as one table for a spreadsheet. */
import { plain } from '../../util/terminal.ts';
import type { Period } from './coverage.ts';
import type { Figures } from './figures.ts';
import { GROUPINGS, type Report } from './report.ts';
import { SPENDING_GROUPINGS, type Spent } from './spending.ts';

const FIELDS: readonly (keyof Figures)[] = [
  'jobs',
  'gotMachines',
  'failed',
  'stillWaiting',
  'medianWaitSeconds',
  'p95WaitSeconds',
  'successRate',
  'quotaHeldHours',
  'placedIdleHours',
];
/** These follow the period, since programs rely on the places of the columns before it. */
const MORE_FIELDS = [
  'medianFailedSeconds',
  'p95FailedSeconds',
  'ranHours',
  'cost',
  'fallbackCost',
  'idleCost',
  'unpricedHours',
] as const;

/** What a spreadsheet reads as a formula, a number, a date or a truth value, even in quotes. */
const NOT_TEXT =
  /^(?=\s*([=+\-@＝＋－＠.\d]|(true|false)$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W?\d))/i;

/** An apostrophe makes it text. */
function textCell(name: string): string {
  return `"${plain(name).replace(NOT_TEXT, "'").replaceAll('"', '""')}"`;
}

export function reportCsv({ total, by, spending, covered }: Report): string {
  const row = (
    kind: string,
    line: Partial<Figures & Spent> & { name: string },
    period: Period = covered,
  ): unknown[] => [
    kind,
    textCell(line.name),
    ...FIELDS.map((field) => line[field]),
    period.from,
    period.until,
    ...MORE_FIELDS.map((field) => line[field]),
  ];
  const rows = [
    ['by', 'name', ...FIELDS, 'coveredFrom', 'coveredUntil', ...MORE_FIELDS],
    row('total', { name: 'all', ...(covered.recorded && { ...total, ...spending.total }) }),
    ...GROUPINGS.flatMap((grouping) => by[grouping].map((line) => row(grouping, line))),
    ...SPENDING_GROUPINGS.flatMap((grouping) => spending.by[grouping].map((line) => row(`spending.${grouping}`, line))),
    ...covered.gaps.map((gap) => row('gap', { name: 'nothing was recorded' }, gap)),
  ];
  return rows.map((cells) => cells.join()).join('\n');
}
