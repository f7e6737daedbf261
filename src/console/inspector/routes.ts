/** A watcher's side of the inspector: its page, and the actor's messages as server-sent events. */
import { asset, reply, workloadKey, type Route, type Routes } from '../site.ts';
import type { Channel } from './channel.ts';
import { Watchers } from './watchers.ts';

const ASK_AGAIN_MS = 400;

export function inspectorRoutes(channel: Channel, inspectorUrl: URL): Routes {
  const watchers = new Watchers(channel);
  // A browser opens six connections to a host, so six open streams would starve the console.
  // Each answer therefore ends at once, and the browser asks again with the last id that it got.
  const feed: Route = (query, response) => {
    const { messages, cursor } = watchers.collect(
      workloadKey(query),
      response.req.headers['last-event-id']?.toString(),
    );
    const events = messages.map((text) => `data: ${text.replace(/[\r\n]/g, ' ')}\n\n`).join('');
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .end(`retry: ${ASK_AGAIN_MS}\n\n${events}id: ${cursor}\n\n`);
  };
  return {
    'GET /inspect': asset('inspect.html', `frame-src ${inspectorUrl.origin}`),
    'GET /inspect.js': asset('inspect.js'),
    'GET /style.css': asset('style.css'),
    'GET /icon.svg': asset('icon.svg'),
    'GET /api/inspector': reply(() => ({ url: inspectorUrl.href })),
    'GET /api/inspect': feed,
  };
}
