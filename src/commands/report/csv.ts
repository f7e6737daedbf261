/** The report as one table for a spreadsheet. */
import { plain } from '../../util/terminal.ts';
import type { Figures } from './figures.ts';
import { GROUPINGS, type Line, type Report } from './report.ts';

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

/** Spreadsheets run a cell that starts as a formula does, even in quotes. An apostrophe makes it text. */
function textCell(name: string): string {
  const text = plain(name).replace(/^(?=\s*[=+\-@＝＋－＠])/, "'");
  return `"${text.replaceAll('"', '""')}"`;
}

export function reportCsv({ total, by, covered }: Report): string {
  const row = (grouping: string, line: Line): unknown[] => [
    grouping,
    textCell(line.name),
    ...FIELDS.map((field) => line[field]),
    covered.from,
    covered.until,
  ];
  const rows = [
    ['by', 'name', ...FIELDS, 'coveredFrom', 'coveredUntil'],
    row('total', { name: 'all', ...total }),
    ...GROUPINGS.flatMap((grouping) => by[grouping].map((line) => row(grouping, line))),
  ];
  return rows.map((cells) => cells.join()).join('\n');
}
