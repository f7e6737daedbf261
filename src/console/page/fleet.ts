/** The workers, and which shards each one owns. */
import type { Overview, WorkerCard } from '../api.ts';
import { fill, h, render } from './dom.ts';
import { counted } from './parts.ts';

const SVG = 'http://www.w3.org/2000/svg';
/** A worker that dies stays in sight for a while. */
const MOURNED_MS = 20_000;
const TONES: Readonly<Record<string, string>> = { joined: 'good', blind: 'warn', stale: 'bad', gone: 'bad' };

const lastSeen = new Map<string, number>();

function shardStrip(owned: readonly number[], shards: number): Element {
  const ticks = fill(document.createElementNS(SVG, 'path'), {
    d: owned.map((shard) => `M${shard} 0h1v1h-1z`).join(''),
  });
  const attributes = { viewBox: `0 0 ${shards || 1} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true' };
  return fill(document.createElementNS(SVG, 'svg'), attributes, ticks);
}

function card({ id, state, owned, actors }: WorkerCard, { shards, demo }: Overview): HTMLElement {
  const alive = state !== 'gone';
  return h(
    'div.worker',
    { 'data-key': id, 'data-worker': id, 'data-state': state },
    h('strong', {}, id),
    h(`span.dot.${TONES[state] ?? 'idle'}`, {}, state),
    h(
      'span.muted',
      {},
      alive ? `${owned.length} of ${counted(shards, 'shard')} · ${counted(actors, 'actor')}` : 'no longer heard',
    ),
    demo &&
      alive &&
      h('button.small', { 'data-action': 'kill', 'data-worker': id, 'aria-label': `Kill ${id}` }, 'Kill'),
    shardStrip(owned, shards),
  );
}

export function showFleet(overview: Overview): void {
  const { workers, now } = overview;
  for (const { id } of workers) lastSeen.set(id, now);
  for (const [id, seen] of lastSeen) if (now - seen > MOURNED_MS) lastSeen.delete(id);
  const cards = [...lastSeen.keys()]
    .sort()
    .map((id) =>
      card(workers.find((worker) => worker.id === id) ?? { id, state: 'gone', owned: [], actors: 0 }, overview),
    );
  render('workers', ...cards, workers.length === 0 && h('span.muted', {}, 'No worker is heard.'));
  render('actions', overview.demo && h('button.primary', { 'data-action': 'compose' }, 'Submit a Workload'));
}
