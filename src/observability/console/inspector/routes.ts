/** A watcher's side of the inspector: a page that frames it, and the actor's messages as server-sent events. */
import { randomUUID } from 'node:crypto';
import { Problem, asset, reply, workloadKey, type Route, type Routes } from '../site.ts';
import { LEASE_TOPIC, MOST_WATCHERS, RENEW_MS, feedTopic, type Channel } from './channel.ts';

const MOST_UNSENT_BYTES = 2 ** 20;

export function inspectorRoutes(channel: Channel, inspectorUrl: URL): Routes {
  let watchers = 0;
  const feed: Route = (query, response) => {
    const watcher = randomUUID();
    const lease = JSON.stringify({ v: 1, watcher, key: workloadKey(query) });
    if (watchers >= MOST_WATCHERS) throw new Problem(429, `${MOST_WATCHERS} inspectors are open; close one.`);
    watchers += 1;
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('retry: 1000\n\n');
    const unsubscribe = channel.subscribe(feedTopic(watcher), (text) => {
      // A reader that has fallen behind connects again, and starts from a fresh snapshot.
      if (response.writableLength > MOST_UNSENT_BYTES) response.destroy();
      else response.write(`data: ${text.replace(/[\r\n]/g, ' ')}\n\n`);
    });
    const renew = (): void => channel.publish(LEASE_TOPIC, lease);
    const timer = setInterval(renew, RENEW_MS);
    response.on('close', () => {
      watchers -= 1;
      clearInterval(timer);
      unsubscribe();
    });
    renew();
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
