/** The report as one page that needs no script and no network, so that it can be mailed. */
import { formatDuration } from '../../../machines/rules/text.ts';
import { readAsset } from '../../util/assets.ts';
import { GROUPINGS, type Grouping, type Report } from './report.ts';
import { COLUMNS, MEANINGS, coverageNotes, hours, legend } from './wording.ts';

interface Bar {
  readonly label: string;
  readonly hint: string;
  /** The second is a part of the first. */
  readonly values: readonly [whole: number, part?: number];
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
  const column = ({ label, hint, values }: Bar): string =>
    `<div class="column" role="img" title="${escape(hint)}">${fills(values, most)}<span>${escape(label)}</span></div>`;
  return `<figure><figcaption><h2>${title}</h2><p class="muted">${key}</p></figcaption>
<div class="plot" id="${id}"><div class="scale"><span>${format(most)}</span><span>0</span></div>${each(bars, column)}</div></figure>`;
}

function hoursPlot({ overTime }: Report): string {
  const widths = overTime.map(({ from, until }) => Date.parse(until) - Date.parse(from));
  const every = Math.ceil(overTime.length / MOST_LABELS);
  const bars = overTime.map(({ from, until, quotaHeldHours, placedIdleHours }, index): Bar => ({
    // A label is wider than its bar, so one near the end would stick out.
    label: index % every === 0 && index < 0.75 * overTime.length ? from.slice(5, 16).replace('T', ' ') : '',
    hint: `${from} to ${until}: ${hours(quotaHeldHours)} held, ${hours(placedIdleHours)} placed and idle`,
    values: [quotaHeldHours, placedIdleHours],
  }));
  const key = `<b class="whole">■</b> quota held, of which <b class="part">■</b> placed and idle. A bar is ${formatDuration(Math.max(0, ...widths))}, in UTC.`;
  return plot('hours', 'Accelerator-hours before admission', key, bars, hours);
}

function waitsPlot({ waits }: Report): string {
  const bars = waits.map(({ underSeconds, count }): Bar => {
    const label = underSeconds === undefined ? 'more' : `<${formatDuration(underSeconds * 1000)}`;
    return { label, hint: `${label}: ${count}`, values: [count] };
  });
  return plot('waits', 'Wait for machines', 'Jobs that got machines, by how long they waited.', bars, String);
}

function tableOf(report: Report, grouping: Grouping): string {
  const lines = report.by[grouping];
  const most = lines[0]?.quotaHeldHours ?? 0;
  const rows = each(
    lines,
    (line) => `<tr><th scope="row">${escape(line.name)}
<div class="bar">${fills([line.quotaHeldHours, line.placedIdleHours], most)}</div></th>
${each(COLUMNS, ({ title, text }) => `<td data-title="${title}">${text(line)}</td>`)}</tr>`,
  );
  return `<section><h2>By ${grouping}</h2><p class="muted">${MEANINGS[grouping]}</p><table id="${grouping}">
<thead><tr><th>Name</th>${each(COLUMNS, ({ title }) => `<th>${title}</th>`)}</tr></thead><tbody>${rows}</tbody></table></section>`;
}

function findings(report: Report): string {
  if (report.total.jobs === 0) return '<p>No job waited for machines in that time.</p>';
  const groupings = GROUPINGS.filter((grouping) => report.by[grouping].length > 0);
  return `<dl>${each(COLUMNS, ({ title, text }) => `<div><dt>${title}</dt><dd>${text(report.total)}</dd></div>`)}</dl>
<p class="muted">${escape(legend(report))}</p>
<div class="plots">${hoursPlot(report)}${waitsPlot(report)}</div>
${each(groupings, (grouping) => tableOf(report, grouping))}`;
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
${findings(report)}
</body></html>`;
}
