/** The report as one page that needs no script and no network, so that it can be mailed. */
import { formatDuration } from '../../../machines/rules/text.ts';
import { readAsset } from '../../util/assets.ts';
import { GROUPINGS, type Grouping, type Line, type Report } from './report.ts';
import { SPENDING_GROUPINGS, type SpendingGrouping, type Spent } from './spending.ts';
import { COLUMNS, MEANINGS, absence, coverageNotes, headline, hours, legend, type Column } from './wording.ts';
import { spendingColumns, spendingLegend, titleOf } from './wording.ts';

interface Bar {
  readonly label: string;
  readonly hint: string;
  /** The second is a part of the first. */
  readonly values: readonly [whole: number, part?: number];
  readonly gap?: boolean;
}

const MOST_LABELS = 3;

function escape(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

function each<T>(items: readonly T[], markup: (item: T, index: number) => string): string {
  return items.map(markup).join('\n');
}

function fills([all, part = 0]: Bar['values'], most: number): string {
  const size = (value: number): string => `--size:${((100 * value) / (most || 1)).toFixed(1)}%`;
  return `<i class="whole" style="${size(all)}"></i><i class="part" style="${size(part)}"></i>`;
}

function plot(id: string, title: string, key: string, bars: readonly Bar[], format: (value: number) => string): string {
  const most = Math.max(0, ...bars.map(({ values }) => values[0]));
  const column = ({ label, hint, values, gap }: Bar): string =>
    `<div class="column${gap ? ' gap' : ''}" role="img" title="${escape(hint)}">${fills(values, most)}<span>${escape(label)}</span></div>`;
  return `<figure><figcaption><h2>${title}</h2><p class="muted">${key}</p></figcaption>
<div class="plot" id="${id}"><div class="scale"><span>${format(most)}</span><span>0</span></div>${each(bars, column)}</div></figure>`;
}

function hoursPlot({ overTime }: Report): string {
  const widths = overTime.map(({ from, until }) => Date.parse(until) - Date.parse(from));
  const every = Math.ceil(overTime.length / MOST_LABELS);
  const bars = overTime.map(({ from, until, quotaHeldHours, placedIdleHours, gap }, index): Bar => ({
    // A label is wider than its bar, so one near the end would stick out.
    label: index % every === 0 && index < 0.75 * overTime.length ? from.slice(5, 16).replace('T', ' ') : '',
    hint: `${from} to ${until}: ${hours(quotaHeldHours)} held, ${hours(placedIdleHours)} placed and idle${gap ? '; no worker recorded for some of it' : ''}`,
    gap,
    values: [quotaHeldHours, placedIdleHours],
  }));
  const key = `<b class="whole">■</b> quota held, of which <b class="part">■</b> placed and idle. A bar is ${formatDuration(Math.max(0, ...widths))}, in UTC.${overTime.some(({ gap }) => gap) ? ' Hatching marks where no worker recorded.' : ''}`;
  return plot('hours', 'Accelerator-hours before admission', key, bars, hours);
}

function waitsPlot({ waits }: Report): string {
  const bars = waits.map(({ underSeconds, count }): Bar => {
    const label = underSeconds === undefined ? 'more' : `<${formatDuration(underSeconds * 1000)}`;
    return { label, hint: `${label}: ${count}`, values: [count] };
  });
  return plot('waits', 'Wait for machines', 'Jobs that got machines, by how long they waited.', bars, String);
}

function heading<Row>({ title, unit }: Column<Row>): string {
  return unit ? `${title} <small>${unit}</small>` : title;
}

function totals<Row>(columns: readonly Column<Row>[], total: Row): string {
  return `<dl>${each(columns, (column) => `<div><dt>${heading(column)}</dt><dd>${column.text(total)}</dd></div>`)}</dl>`;
}

function table<Row extends { name: string }>(
  id: string,
  columns: readonly Column<Row>[],
  lines: readonly Row[],
  sizeOf: (line: Row) => Bar['values'],
): string {
  const most = lines.reduce((largest, line) => Math.max(largest, sizeOf(line)[0]), 0);
  const rows = each(
    lines,
    (line) => `<tr><th scope="row">${escape(line.name)}
<div class="bar">${fills(sizeOf(line), most)}</div></th>
${each(columns, ({ title, unit, text }) => `<td data-title="${title}${unit ? `, ${unit}` : ''}">${text(line)}</td>`)}</tr>`,
  );
  return `<table id="${id}">
<thead><tr><th>Name</th>${each(columns, (column) => `<th>${heading(column)}</th>`)}</tr></thead><tbody>${rows}</tbody></table>`;
}

function waits(report: Report): string {
  const nothing = absence(report);
  if (nothing) return `<p>${nothing}</p>${report.covered.gaps.length > 0 ? hoursPlot(report) : ''}`;
  const section = (by: Grouping): string => `<section><h2>By ${titleOf(by)}</h2><p class="muted">${MEANINGS[by]}</p>
${table<Line>(by, COLUMNS, report.by[by], (line) => [line.quotaHeldHours, line.placedIdleHours])}</section>`;
  return `<p id="headline"><b>${escape(headline(report) ?? '')}</b></p>${totals(COLUMNS, report.total)}
<p class="muted">${escape(legend(report))}</p>
<div class="plots">${hoursPlot(report)}${waitsPlot(report)}</div>
${each(
  GROUPINGS.filter((by) => report.by[by].length > 0),
  section,
)}`;
}

function spending(report: Report): string {
  const [{ total, by }, columns] = [report.spending, spendingColumns(report)];
  if (by.queue.length === 0) return '';
  const sizeOf = ({ cost = 0, fallbackCost = 0, ranHours }: Spent): Bar['values'] =>
    total.cost === undefined ? [ranHours] : [cost, Math.max(0, fallbackCost)];
  const section = (each: SpendingGrouping): string => `<section><h2>Spent by ${titleOf(each)}</h2>
${table<Spent & { name: string }>(`spending-${each}`, columns, by[each], sizeOf)}</section>`;
  return `<section><h1>What jobs ran on</h1>${totals(columns, total)}<p class="muted">${spendingLegend(report)}</p></section>
${each(SPENDING_GROUPINGS, section)}`;
}

export async function reportHtml(report: Report): Promise<string> {
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Waits for machines</title>
<style>${await readAsset('report.css')}</style></head>
<body><h1>Waits for machines</h1>
${each(coverageNotes(report), (note) => `<p>${escape(note)}</p>`)}
${waits(report)}
${spending(report)}
</body></html>`;
}
