/** The console's page: its polls, and the changes of URL that alter what they ask for. */
import type { HistoryRecord } from '../../telemetry/history/records.ts';
import type { Detail, Overview, Plans } from '../api.ts';
import { lightChart, loadChart } from './chart.ts';
import { serveDemoButtons } from './demo.ts';
import { showDetail, showNoDetail } from './detail.ts';
import { byId, h, render } from './dom.ts';
import { showFleet } from './fleet.ts';
import { showList } from './list.ts';
import { notify } from './notices.ts';
import { showPlans } from './plans.ts';
import { here, link, linkTo, serveLinks } from './route.ts';
import { Unreachable, call, poll } from './server.ts';
import type { History } from './timeline.ts';

const search = byId('search') as HTMLInputElement;
let typing: number | undefined;
let demo = false;
let shown = here().workload;
let detail: Detail | Error | undefined;
let timeline: History;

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

function showView(): void {
  const plans = here().view === 'plans';
  document.body.classList.toggle('with-workload', here().workload !== undefined);
  byId('plans').hidden = !plans;
  for (const id of ['list', 'workload']) byId(id).hidden = plans;
  render(
    'views',
    h('a', { ...link({ view: undefined }), 'aria-current': !plans && 'page' }, 'Workloads'),
    h('a', { ...link({ view: 'plans' }), 'aria-current': plans && 'page' }, 'Plans'),
  );
}

await loadChart();
showView();
serveLinks();
serveDemoButtons();
search.value = here().search ?? '';

const refreshOverview = poll(
  1_000,
  () => {
    const { search, state, sort, page } = here();
    return call<Overview>('overview', { search, state, sort, page });
  },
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
    // The last explanation stays, under the banner that says that it may be out of date.
    if (!(answer instanceof Unreachable && detail)) detail = answer;
    showWorkload();
  },
);
// Apart from the rest, since NATS may be slow or away.
const refreshTimeline = poll(
  500,
  async () => (shown ? call<HistoryRecord[]>('history', { workload: shown }) : undefined),
  (answer) => {
    if (!(answer instanceof Unreachable && timeline)) timeline = answer;
    if (detail) showWorkload();
  },
);

const refreshPlans = poll(
  1_000,
  async () => (here().view === 'plans' ? call<Plans>('plans') : undefined),
  (answer) => answer && !(answer instanceof Error) && showPlans(answer),
);

window.addEventListener('hashchange', () => {
  showView();
  refreshPlans();
  search.value = here().search ?? '';
  refreshOverview();
  if (shown === here().workload) return;
  [shown, detail, timeline] = [here().workload, undefined, undefined];
  byId('detail').scrollTo(0, 0);
  // In a narrow window it is above the list.
  window.scrollTo(0, 0);
  refreshDetail();
  refreshTimeline();
});

search.addEventListener('input', () => {
  history.replaceState(null, '', linkTo({ search: search.value, page: undefined }));
  showView();
  // Each search is a pass over every Workload.
  window.clearTimeout(typing);
  typing = window.setTimeout(refreshOverview, 120);
});

document.addEventListener('keydown', (event) => {
  if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.select();
});
