/** A Workload's history, newest first, under a heading for each day. */
import { describeCauses, describeRecord } from '../../commands/explain/phrases.ts';
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import { h, type Child } from './dom.ts';
import { clockTime, toneOf } from './parts.ts';

export type History = readonly HistoryRecord[] | Error | undefined;

const RESULT_TONES: Readonly<Record<string, string>> = { Ready: 'good', NextDomain: 'warn' };

function dayOf({ at }: HistoryRecord): string {
  return new Date(at).toLocaleDateString('en-GB', {
    weekday: 'short',
    day: 'numeric',
    month: 'short',
    year: 'numeric',
  });
}

function entry(record: HistoryRecord): HTMLElement {
  const causes = describeCauses(record);
  const tone = record.type === 'transition' ? toneOf(record.to) : (RESULT_TONES[record.result] ?? 'bad');
  return h(
    `li.${record.type}`,
    {},
    clockTime(Date.parse(record.at)),
    h(`span.dot.${tone}`, {}, describeRecord(record), causes && h('span.muted', {}, ` · ${causes}`)),
    h('span.muted.by', {}, record.worker),
  );
}

export function timeline(history: History): Child {
  if (history instanceof Error) return h('p.muted', {}, history.message);
  if (history?.length === 0) return h('p.muted', {}, 'Nothing is recorded.');
  const days = [...Map.groupBy(history?.toReversed() ?? [], dayOf)].flatMap(([day, records]) => [
    h('h3.day', {}, day),
    h('ol', { reversed: '' }, ...records.map(entry)),
  ]);
  return h('div.timeline', {}, ...days);
}
