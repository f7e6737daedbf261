/** The report for a terminal. */
import { paint, plain, table } from '../../util/terminal.ts';
import { GROUPINGS, type Line, type Report } from './report.ts';
import { COLUMNS, coverageNotes, legend } from './wording.ts';

function tableOf(title: string, lines: readonly Line[]): string {
  const head = [title, ...COLUMNS.map((column) => column.title)].map((text) => text.toUpperCase().replace(' ', '-'));
  const rows = lines.map((line) => [plain(line.name), ...COLUMNS.map(({ text }) => text(line))]);
  return table([head.map((text) => paint('bold', text)), ...rows]);
}

export function reportText(report: Report): string {
  const notes = coverageNotes(report).join('\n');
  if (report.total.jobs === 0) return `${notes}\n\nNo job waited for machines in that time.`;
  return [
    notes,
    tableOf('total', [{ name: 'all', ...report.total }]),
    ...GROUPINGS.filter((by) => report.by[by].length > 0).map((by) => tableOf(by, report.by[by])),
    plain(legend(report)),
  ].join('\n\n');
}
