/** The console's routes. All of them only read. */
import { explain, summarize } from '../explain/explain.ts';
import { leadingCheck } from '../explain/phrases.ts';
import type { ReadHistory } from '../history/history.ts';
import type { Store, StoredView } from '../../kueue/store.ts';
import { shardOf } from '../../sharding/assignment.ts';
import { shardsHeld, type Heartbeat } from '../../sharding/heartbeat.ts';
import { MOST_ROWS, PAGE_SIZE, type Detail, type Overview, type Row } from './api.ts';
import { Census } from './census.ts';
import { Problem, asset, reply, workloadKey, type Routes } from './site.ts';

export interface Source {
  readonly store: Store;
  readonly fleet: () => readonly Heartbeat[];
  readonly warning: () => string | undefined;
  readonly history: ReadHistory;
  /** Tells the page to show the demo's buttons. Their routes are the demo's own. */
  readonly demo?: boolean;
}

const LONGEST_SEARCH = 320;

function rowOf(key: string, view: StoredView, now: number): Row {
  const summary = summarize(view, now);
  const { attempt = 1, attempts, plan } = leadingCheck(summary) ?? {};
  const notes = [
    summary.owners[0],
    attempt > 1 && `attempt ${attempt} of ${attempts}`,
    plan && `step ${plan.step} of ${plan.steps.length}`,
  ];
  return { key, state: summary.state, since: summary.since, notes: notes.filter((note) => typeof note === 'string') };
}

export function viewOf(store: Store, query: URLSearchParams): StoredView {
  const key = workloadKey(query);
  const view = store.view(key);
  if (!view) throw new Problem(404, `There is no Workload ${key}; it may have been deleted.`);
  return view;
}

export function consoleRoutes({ store, fleet, warning, history, demo = false }: Source): Routes {
  const census = new Census(store);

  const overview = async (query: URLSearchParams): Promise<Overview> => {
    const limit = Number(query.get('limit') ?? PAGE_SIZE);
    if (!Number.isInteger(limit) || limit < 1 || limit > MOST_ROWS)
      throw new Problem(400, `Give a limit from 1 to ${MOST_ROWS}.`);
    const text = query.get('search') ?? '';
    if (text.length > LONGEST_SEARCH) throw new Problem(400, `Search for at most ${LONGEST_SEARCH} characters.`);
    const { counts, matched, keys } = await census.search({ text, state: query.get('state') ?? undefined, limit });
    const now = Date.now();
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
    return { now, demo, warning: warning(), shards: beats[0]?.shards ?? 0, workers, counts, matched, rows };
  };

  const detail = (query: URLSearchParams): Detail => {
    const now = Date.now();
    const beats = fleet();
    const shard = beats[0] && shardOf(workloadKey(query), beats[0].shards);
    const worker = beats.find((beat) => shardsHeld(beat).includes(shard ?? -1))?.id;
    return { now, explanation: explain(viewOf(store, query), now), shard, worker };
  };

  return {
    'GET /': asset('index.html'),
    'GET /main.js': asset('main.js'),
    'GET /lifecycle.svg': asset('lifecycle.svg'),
    'GET /api/overview': reply(overview),
    'GET /api/workload': reply(detail),
    'GET /api/history': reply((query) => history(viewOf(store, query).workload.uid)),
  };
}
