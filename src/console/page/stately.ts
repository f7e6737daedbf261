/** Frames the Stately inspector. The actor's messages go to that frame's origin and nowhere else. */
import type { StatelyInspectionEvent } from '@statelyai/inspect';
import { byId, h, render } from './dom.ts';
import { call } from './server.ts';

/** A browser tells a page nothing of a frame that failed, so silence is the only sign. */
const SILENT_AFTER_MS = 4_000;

const frame = byId('inspector') as HTMLIFrameElement;
/** What an inspector that connects late needs first: the actor, and its latest snapshot. */
const latest = new Map<string, StatelyInspectionEvent>();
let connectedOrigin: string | undefined;

export function forward(message: StatelyInspectionEvent): void {
  if (message.type === '@xstate.actor') latest.clear();
  if (message.type !== '@xstate.event') latest.set(message.type, message);
  if (connectedOrigin) frame.contentWindow?.postMessage(message, connectedOrigin);
}

function notify(text?: string): void {
  render('notices', text && h('p', {}, text));
}

export async function frameInspector(): Promise<void> {
  const inspector = await call<{ url: string }>('inspector');
  if (inspector instanceof Error) return notify(inspector.message);
  const { origin, host } = new URL(inspector.url);
  notify(`Loading the Stately inspector from ${host}…`);
  const failure =
    `The Stately inspector at ${host} has not answered; this browser may have no route to it. ` +
    'The events below need no network. For the diagram too, open a route and reload, ' +
    'or start usher with --inspector-url and the address of a copy that you can reach.';
  const timer = window.setTimeout(notify, SILENT_AFTER_MS, failure);
  // The inspector says this each time that it loads.
  window.addEventListener('message', (event: MessageEvent<{ type?: string } | null>) => {
    if (event.source !== frame.contentWindow || event.data?.type !== '@statelyai.connected') return;
    window.clearTimeout(timer);
    notify();
    frame.hidden = false;
    connectedOrigin = origin;
    for (const message of latest.values()) frame.contentWindow?.postMessage(message, origin);
  });
  frame.src = inspector.url;
}
