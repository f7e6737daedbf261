/** The console's page: three polls, and the clicks that change what they ask for. */
import type { HistoryRecord } from '../../history/records.ts';
import { MOST_ROWS, PAGE_SIZE, type Detail, type Overview } from '../api.ts';
import { lightChart, loadChart } from './chart.ts';
import { showDetail, showNoDetail, type History } from './detail.ts';
import { byId, h, render } from './dom.ts';
import { showFleet } from './fleet.ts';
import { showList } from './list.ts';
import { here, linkTo } from './place.ts';
import { call, poll } from './server.ts';

const search = byId('search') as HTMLInputElement;
const notices: { server?: string; action?: string } = {};
let limit = PAGE_SIZE;
let typing: number | undefined;
let demo = false;
let shown = here().workload;
let detail: Detail | Error | undefined;
let timeline: History;

function notify(kind: keyof typeof notices, text?: string): void {
  notices[kind] = text;
  render('notices', ...Object.values(notices).map((notice) => notice && h('p', {}, notice)));
}

function showWorkload(): void {
  document.title = shown ? `${shown} · usher` : 'usher';
  if (detail && !(detail instanceof Error)) {
    showDetail(detail, timeline, demo);
    return lightChart(detail.explanation.state, timeline instanceof Error ? [] : timeline);
  }
  if (shown) showNoDetail(shown, detail?.message ?? 'Loading…');
  else
    showNoDetail(
      'Why is my job waiting?',
      'Choose a Workload to see its state, what happens next, and how it got there.',
    );
  lightChart();
}

await loadChart();
search.value = here().search ?? '';

const refreshOverview = poll(
  1_000,
  () => call<Overview>('overview', { search: here().search, state: here().state, limit: String(limit) }),
  (overview) => {
    if (overview instanceof Error) return notify('server', overview.message);
    notify('server', overview.warning);
    demo = overview.demo;
    showFleet(overview);
    showList(overview);
  },
);
const refreshDetail = poll(
  500,
  async () => (shown ? call<Detail>('workload', { workload: shown }) : undefined),
  (answer) => {
    detail = answer;
    showWorkload();
  },
);
// Apart from the rest, since NATS may be slow or away.
const refreshTimeline = poll(
  500,
  async () => (shown ? call<HistoryRecord[]>('history', { workload: shown }) : undefined),
  (answer) => {
    timeline = answer;
    if (detail) showWorkload();
  },
);

window.addEventListener('hashchange', () => {
  search.value = here().search ?? '';
  refreshOverview();
  if (shown === here().workload) return;
  [shown, detail, timeline] = [here().workload, undefined, undefined];
  byId('detail').scrollTo(0, 0);
  refreshDetail();
  refreshTimeline();
});

search.addEventListener('input', () => {
  history.replaceState(null, '', linkTo({ search: search.value }));
  limit = PAGE_SIZE;
  // Each search is a pass over every Workload.
  window.clearTimeout(typing);
  typing = window.setTimeout(refreshOverview, 120);
});

document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target === search) return;
  event.preventDefault();
  search.select();
});

document.addEventListener('click', async ({ target }) => {
  const { action, worker } = (target as Element).closest('button')?.dataset ?? {};
  if (!action) return;
  if (action === 'more') limit = Math.min(limit + PAGE_SIZE, MOST_ROWS);
  else {
    const answer = await call<{ workload?: string }>(`demo/${action}`, { worker, workload: shown }, 'POST');
    notify('action', answer instanceof Error ? answer.message : undefined);
    if (!(answer instanceof Error) && answer.workload) location.hash = linkTo({ workload: answer.workload });
  }
  refreshOverview();
});
