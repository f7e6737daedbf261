/** The state chart, drawn at build time, with the live state and the path to it lit. */
import { isWithin } from '../../commands/explain/phrases.ts';
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import { byId, fill } from './dom.ts';
import { toneOf } from './parts.ts';

export async function loadChart(): Promise<void> {
  const text = await (await fetch('lifecycle.svg')).text();
  const svg = new DOMParser().parseFromString(text, 'image/svg+xml').documentElement;
  byId('chart').replaceChildren(fill(svg, { preserveAspectRatio: 'xMidYMin' }));
}

export function lightChart(state?: string, history: readonly HistoryRecord[] = []): void {
  const moves = history.filter((record) => record.type === 'transition');
  const chart = byId('chart');
  chart.className = state ? toneOf(state) : '';
  for (const box of chart.querySelectorAll<SVGElement>('.state, .group')) {
    const name = box.dataset.state ?? '';
    box.classList.toggle('lit', state !== undefined && isWithin(state, name));
    box.classList.toggle(
      'visited',
      moves.some(({ from, to }) => from === name || to === name),
    );
  }
  for (const arrow of chart.querySelectorAll<SVGElement>('.arrow'))
    arrow.classList.toggle(
      'visited',
      moves.some(({ from, to }) => isWithin(from ?? '', arrow.dataset.from ?? '') && to === arrow.dataset.to),
    );
}
