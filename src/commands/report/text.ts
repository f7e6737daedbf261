/** The report for a terminal. */
import { paint, plain, table } from '../../util/terminal.ts';
import { GROUPINGS, type Report } from './report.ts';
import { SPENDING_GROUPINGS } from './spending.ts';
import { COLUMNS, absence, coverageNotes, headline, legend, type Column } from './wording.ts';
import { spendingColumns, spendingLegend, titleOf } from './wording.ts';

/** Nothing for no lines. */
function tableOf<Row>(
  title: string,
  columns: readonly Column<Row>[],
  lines: readonly (Row & { name: string })[],
): string[] {
  const head = [title, ...columns.map((column) => column.title)].map((text) => text.toUpperCase().replaceAll(' ', '-'));
  const rows = lines.map((line) => [plain(line.name), ...columns.map(({ text }) => text(line))]);
  return rows.length > 0 ? [table([head.map((text) => paint('bold', text)), ...rows])] : [];
}

function waits(report: Report): string[] {
  const nothing = absence(report);
  if (nothing) return [nothing];
  return [
    ...tableOf('total', COLUMNS, [{ name: 'all', ...report.total }]),
    ...GROUPINGS.flatMap((by) => tableOf(titleOf(by), COLUMNS, report.by[by])),
    plain([legend(report), headline(report)].join(' ').trim()),
  ];
}

function spending(report: Report): string[] {
  const [{ total, by }, columns] = [report.spending, spendingColumns(report)];
  if (by.queue.length === 0) return [];
  return [
    ...tableOf('spent in total', columns, [{ name: 'all', ...total }]),
    ...SPENDING_GROUPINGS.flatMap((each) => tableOf(`spent by ${titleOf(each)}`, columns, by[each])),
    spendingLegend(report),
  ];
}

export function reportText(report: Report): string {
  return [coverageNotes(report).map(plain).join('\n'), ...waits(report), ...spending(report)].join('\n\n');
}
