/** Counts by state, and one page of the Workloads that match. */
import { formatDuration } from '../../../machines/rules/text.ts';
import type { LifecycleState } from '../../../machines/workload/names.ts';
import { TONES, ageOf } from '../../commands/explain/phrases.ts';
import { SORTS, type Sort } from '../../commands/explain/sorting.ts';
import { PAGE_SIZE, STILL_WAITING, type Overview, type Row } from '../api.ts';
import { byId, h, render, type Child } from './dom.ts';
import { badge, toneOf } from './parts.ts';
import { here, link } from './route.ts';

const SORT_LABELS: Readonly<Record<Sort, string>> = {
  newest: 'Newest',
  wait: 'Longest wait',
  for: 'Longest in state',
  name: 'Name',
};

/** The rows on the screen, and the question that they answer. */
let shown: { readonly question: string; readonly rows: readonly Row[] } = { question: '', rows: [] };

function chip(label: string, state: string | undefined, count: number): HTMLElement {
  const chosen = here().state === state;
  const target = link({ state: chosen ? undefined : state, page: undefined });
  return h(
    `a.chip.${toneOf(state ?? '')}`,
    { 'data-key': label, ...target, 'aria-current': chosen && 'true' },
    `${label} `,
    h('b', {}, count.toLocaleString('en')),
  );
}

function sortLink(sort: Sort): HTMLElement {
  const chosen = sort === (here().sort ?? 'newest');
  return h('a', { ...link({ sort, page: undefined }), 'aria-current': chosen && 'true' }, SORT_LABELS[sort]);
}

function row({ key, state, since, waitSeconds, waiting, notes }: Row, now: number, left: boolean): HTMLElement {
  const [namespace, name] = key.split('/');
  return h(
    left ? 'a.row.left' : 'a.row',
    {
      'data-key': key,
      title: left && 'No longer on this page; this is how it was last seen.',
      ...link({ workload: key, view: undefined }),
      'aria-current': here().workload === key && 'true',
    },
    h('strong', {}, name),
    h('span.wait', {}, h('span.muted', {}, waiting ? 'waiting ' : 'waited '), formatDuration(waitSeconds * 1000)),
    h(
      'div.muted.notes',
      {},
      badge(state),
      since ? ` for ${ageOf(since, now)} · ` : ' ',
      ...[namespace, ...notes].flatMap((note, index) => [index > 0 && ' · ', h('span', {}, note)]),
    ),
  );
}

function pager({ matched, page, rows }: Overview): Child[] {
  const first = (page - 1) * PAGE_SIZE;
  const pageButton = (label: string, to: number, possible: boolean): HTMLElement =>
    h('a.button', { ...(possible && link({ page: String(to) })), 'aria-disabled': !possible && 'true' }, label);
  const [from, to, all] = [first + 1, first + rows.length, matched].map((count) => count.toLocaleString('en'));
  if (matched <= PAGE_SIZE) return [];
  return [
    pageButton('Previous', page - 1, page > 1),
    h('span.muted', {}, `${from}–${to} of ${all}`),
    pageButton('Next', page + 1, first + PAGE_SIZE < matched),
  ];
}

/** While the keyboard is in the list, each row keeps its place, and newcomers join at the end. */
function steadied(fresh: readonly Row[]): readonly Row[] {
  const { state, search, sort, page } = here();
  const question = JSON.stringify([state, search, sort, page]);
  const same = question === shown.question;
  const held = same && byId('rows').querySelector(':focus-visible') ? shown.rows : [];
  const rows = [...new Map([...held, ...fresh].map((each) => [each.key, each])).values()].slice(0, PAGE_SIZE);
  if (!same) byId('rows').scrollTo(0, 0);
  shown = { question, rows };
  return rows;
}

function draw(overview: Overview): void {
  const { counts, waiting, matched, now } = overview;
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const states = (Object.keys(TONES) as LifecycleState[]).filter((state) => counts[state] || state === here().state);
  render(
    'counts',
    chip('all', undefined, total),
    chip('still waiting', STILL_WAITING, waiting),
    ...states.map((state) => chip(state, state, counts[state] ?? 0)),
  );
  render('sorts', h('span.muted', {}, 'Sort'), ...SORTS.map(sortLink));
  const filtered = here().search ?? here().state;
  render(
    'rows',
    ...steadied(overview.rows).map((each) => row(each, now, !overview.rows.includes(each))),
    matched === 0 &&
      h('p.empty', {}, filtered ? 'No Workload matches.' : 'No Workload lists one of usher’s checks yet.'),
  );
  render('pager', ...pager(overview));
}

export function showList(overview: Overview): void {
  const focused = byId('rows').querySelector(':focus-visible');
  const top = (): number => focused?.getBoundingClientRect().top ?? 0;
  const before = top();
  draw(overview);
  // A new count or a longer note above it would push it down.
  if (focused?.isConnected) byId('rows').scrollBy(0, top() - before);
}
