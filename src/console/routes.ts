/** The console's routes. All of them only read. */
import { explain, summarize } from '../commands/explain/explain.ts';
import { leadingCheck } from '../commands/explain/phrases.ts';
import { SORTS } from '../commands/explain/sorting.ts';
import { numberIn, survey } from '../commands/explain/traffic.ts';
import { shardOf } from '../sharding/assignment.ts';
import { shardsHeld, type Heartbeat } from '../sharding/heartbeat.ts';
import type { Store, StoredView } from '../store/store.ts';
import type { ReadHistory } from '../telemetry/history/history.ts';
import { sharedRuns } from '../util/shared-runs.ts';
import { MOST_ROWS, PAGE_SIZE, type Detail, type Overview, type Plans, type Row } from './api.ts';
import { FleetIndex, type Search } from './fleet-index.ts';
import { planCards } from './plans.ts';
import { Problem, asset, reply, workloadKey, type Routes } from './site.ts';

export interface Source {
  readonly store: Store;
  readonly fleet: () => readonly Heartbeat[];
  readonly warning: () => string | undefined;
  readonly history: ReadHistory;
  /** The API server's time. */
  readonly now?: () => number;
  /** Tells the page to show the demo's buttons. Their routes are the demo's own. */
  readonly demo?: boolean;
}

const LONGEST_SEARCH = 320;

function searchOf(query: URLSearchParams): Search {
  const limit = Number(query.get('limit') ?? PAGE_SIZE);
  if (!Number.isInteger(limit) || limit < 1 || limit > MOST_ROWS)
    throw new Problem(400, `Give a limit from 1 to ${MOST_ROWS}.`);
  const page = Number(query.get('page') ?? 1);
  if (!Number.isSafeInteger(page) || page < 1) throw new Problem(400, 'Give a page from 1 up.');
  const sort = SORTS.find((each) => each === (query.get('sort') ?? 'newest'));
  if (!sort) throw new Problem(400, `Sort by one of ${SORTS.join(', ')}.`);
  const text = query.get('search') ?? '';
  if (text.length > LONGEST_SEARCH) throw new Problem(400, `Search for at most ${LONGEST_SEARCH} characters.`);
  return { text, state: query.get('state') ?? undefined, sort, page, limit };
}

function rowOf(key: string, view: StoredView, now: number): Row {
  const summary = summarize(view, now);
  const { attempt = 1, attempts, plan } = leadingCheck(summary) ?? {};
  const notes = [
    summary.owners[0],
    summary.queue && `queue ${summary.queue}`,
    attempt > 1 && `attempt ${attempt} of ${attempts}`,
    plan && `step ${plan.step} of ${plan.steps.length}`,
    plan?.domain,
  ];
  return {
    key,
    state: summary.state,
    since: summary.since,
    waitSeconds: summary.waitSeconds,
    waiting: summary.waiting,
    notes: notes.filter((note) => typeof note === 'string'),
  };
}

export function viewOf(store: Store, query: URLSearchParams): StoredView {
  const key = workloadKey(query);
  const view = store.view(key);
  if (!view) throw new Problem(404, `There is no Workload ${key}; it may have been deleted.`);
  return view;
}

export function consoleRoutes({ store, fleet, warning, history, now: clock = Date.now, demo = false }: Source): Routes {
  const index = new FleetIndex(store, clock);
  const traffic = sharedRuns(() => survey(store, clock()));

  const overview = async (query: URLSearchParams): Promise<Overview> => {
    const { keys, ...found } = await index.search(searchOf(query));
    const now = clock();
    const beats = fleet().toSorted((a, b) => a.id.localeCompare(b.id));
    const rows = keys.flatMap((key) => {
      const view = store.view(key);
      return view ? rowOf(key, view, now) : [];
    });
    const workers = beats.map((beat) => ({
      id: beat.id,
      state: beat.state,
      owned: shardsHeld(beat),
      actors: beat.actors,
    }));
    return { now, demo, warning: warning(), shards: beats[0]?.shards ?? 0, workers, ...found, rows };
  };

  const plans = async (): Promise<Plans> => ({ plans: planCards(store, await traffic(), clock()), now: clock() });

  const detail = async (query: URLSearchParams): Promise<Detail> => {
    const [key, view, now] = [workloadKey(query), viewOf(store, query), clock()];
    const lines = summarize(view, now).state === 'provisioning.inLine' ? await traffic() : undefined;
    const explanation = explain(view, now, {
      store,
      seesAll: true,
      numberInLine: (check) => lines && numberIn(lines, key, check),
    });
    const beats = fleet();
    const shard = beats[0] && shardOf(key, beats[0].shards);
    const worker = beats.find((beat) => shardsHeld(beat).includes(shard ?? -1))?.id;
    return { now, explanation, shard, worker };
  };

  return {
    'GET /': asset('index.html'),
    'GET /main.js': asset('main.js'),
    'GET /lifecycle.svg': asset('lifecycle.svg'),
    'GET /api/overview': reply(overview),
    'GET /api/plans': reply(plans),
    'GET /api/workload': reply(detail),
    'GET /api/history': reply((query) => history(viewOf(store, query).workload.uid)),
  };
}
