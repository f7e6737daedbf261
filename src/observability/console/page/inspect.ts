/** Frames the inspector, and passes it one actor's messages. They go to that frame's origin and nowhere else. */
import type { StatelyInspectionEvent } from '@statelyai/inspect';
import { byId, render } from './dom.ts';
import { call, encode } from './server.ts';

const workload = new URLSearchParams(location.search).get('workload') ?? '';
const frame = byId('inspector') as HTMLIFrameElement;
let feed: EventSource | undefined;

function stream(origin: string): void {
  feed?.close();
  const source = (feed = new EventSource(`api/inspect?${encode({ workload })}`));
  source.onopen = () => render('status', `Waiting for a worker that hosts ${workload}…`);
  source.onerror = () =>
    render(
      'status',
      source.readyState === source.CLOSED
        ? 'usher refused: check the Workload’s name, or close other inspectors.'
        : 'usher cannot be reached. Still trying.',
    );
  source.onmessage = ({ data }: MessageEvent<string>) => {
    const message = JSON.parse(data) as StatelyInspectionEvent;
    if (message.type === '@xstate.actor') render('status', `Streaming ${message.name}`);
    frame.contentWindow?.postMessage(message, origin);
  };
}

const inspector = await call<{ url: string }>('inspector');
if (inspector instanceof Error) render('status', inspector.message);
else {
  const { origin, host } = new URL(inspector.url);
  document.title = `${workload} · usher inspector`;
  render('status', `Loading the inspector from ${host}…`);
  // The inspector says this each time that it loads, and a new stream starts with the actor and its snapshot.
  window.addEventListener('message', (event: MessageEvent<{ type?: string } | null>) => {
    if (event.source === frame.contentWindow && event.data?.type === '@statelyai.connected') stream(origin);
  });
  frame.src = inspector.url;
}
