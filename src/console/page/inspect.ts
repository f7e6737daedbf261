/** The inspector's page: one actor's events in a list of our own, and in the Stately inspector when that loads. */
import type { StatelyInspectionEvent } from '@statelyai/inspect';
import type { StreamEnd } from '../api.ts';
import { render } from './dom.ts';
import { showEvent } from './events.ts';
import { encode } from './server.ts';
import { forward, frameInspector } from './stately.ts';

/** A worker that hosts the actor answers within a second. */
const UNHOSTED_AFTER_MS = 5_000;

const workload = new URLSearchParams(location.search).get('workload') ?? '';
const feed = new EventSource(`api/inspect?${encode({ workload })}`);
let actor: string | undefined;
let isDeleted = false;
let answered = false;
let reachedAt: number | undefined;

function status(): string {
  if (feed.readyState === feed.CLOSED)
    return 'usher refused. Check the Workload’s name, or close other inspectors, and reload.';
  if (reachedAt === undefined) return 'usher cannot be reached. Still trying.';
  if (actor) return `Streaming ${actor}`;
  if (isDeleted) return `${workload} has been deleted. These were its last events.`;
  return Date.now() - reachedAt < UNHOSTED_AFTER_MS
    ? `Waiting for a worker that hosts ${workload}…`
    : `No worker has an actor for ${workload}. It may be deleted, or list none of usher’s checks. Still waiting.`;
}

feed.onopen = () => {
  answered = true;
  reachedAt ??= Date.now();
};
// Each answer ends with an error event, so only one with no answer before it is a failure.
feed.onerror = () => {
  if (!answered) reachedAt = undefined;
  answered = false;
  render('status', status());
};
feed.onmessage = ({ data }: MessageEvent<string>) => {
  const message = JSON.parse(data) as StatelyInspectionEvent | StreamEnd;
  if (message.type === 'usher.ended') {
    // At a handover, the next worker may have spoken first.
    if (actor === message.name) [actor, isDeleted, reachedAt] = [undefined, message.isDeleted, Date.now()];
    return;
  }
  if (message.type === '@xstate.actor') actor = message.name;
  showEvent(message);
  forward(message);
};

document.title = `${workload} · usher inspector`;
await frameInspector();
