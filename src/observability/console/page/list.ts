/** Counts by state, and the Workloads that match. */
import type { LifecycleState } from '../../../../machines/rules/places.ts';
import { TONES, ageOf } from '../../explain/phrases.ts';
import { MOST_ROWS, type Overview, type Row } from '../api.ts';
import { h, render, type Child } from './dom.ts';
import { badge, counted, toneOf } from './parts.ts';
import { here, linkTo } from './place.ts';

function chip(state: string | undefined, count: number): HTMLElement {
  const chosen = here().state === state;
  return h(
    `a.chip.${state ? toneOf(state) : 'all'}`,
    { href: linkTo({ state: chosen ? undefined : state }), 'aria-current': chosen && 'true' },
    `${state ?? 'all'} `,
    h('b', {}, count.toLocaleString('en')),
  );
}

function row({ key, state, since, notes }: Row, now: number): HTMLElement {
  const [namespace, name] = key.split('/');
  return h(
    'a.row',
    { href: linkTo({ workload: key }), 'aria-current': here().workload === key && 'true' },
    h('strong', { title: key }, name),
    badge(state),
    h(
      'div.muted.notes',
      {},
      h('span', {}, [namespace, ...notes].join(' · ')),
      h('span.age', { title: since && `In this state since ${since}` }, since && ageOf(since, now)),
    ),
  );
}

function footer({ rows, matched }: Overview, total: number): Child {
  if (matched === 0)
    return h('p.empty', {}, total > 0 ? 'No Workload matches.' : 'No Workload lists one of usher’s checks yet.');
  if (matched <= rows.length) return undefined;
  const more =
    rows.length < MOST_ROWS ? h('button.small', { 'data-action': 'more' }, 'Show more') : 'Search to find others.';
  return h('p.empty', {}, `The newest ${rows.length} of ${counted(matched, 'Workload')}. `, more);
}

export function showList(overview: Overview): void {
  const { counts, rows, now } = overview;
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const states = (Object.keys(TONES) as LifecycleState[]).filter((state) => counts[state] || state === here().state);
  render('counts', chip(undefined, total), ...states.map((state) => chip(state, counts[state] ?? 0)));
  render('rows', ...rows.map((each) => row(each, now)), footer(overview, total));
}
