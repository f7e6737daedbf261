/** Serves a table of routes to a browser on this machine, and to no page but its own. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { isIP } from 'node:net';
import { extname } from 'node:path';
import { readAsset } from '../util/assets.ts';
import { UserError, messageOf } from '../util/errors.ts';
import { listen, type Address, type Listening } from '../util/http.ts';
import { limitRequests } from '../util/request-limit.ts';

export type Route = (query: URLSearchParams, response: ServerResponse) => void | Promise<void>;
/** By method and path: `GET /api/overview`. */
export type Routes = Readonly<Record<string, Route>>;

export class Problem extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

const POLICY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const HEADERS = new Map([
  ['content-security-policy', POLICY],
  ['x-content-type-options', 'nosniff'],
  ['referrer-policy', 'same-origin'],
  ['cross-origin-resource-policy', 'same-origin'],
  ['cache-control', 'no-store'],
]);
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html',
  '.js': 'text/javascript',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
};

function sendJson(response: ServerResponse, status: number, body: unknown): void {
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

export function reply(answer: (query: URLSearchParams) => unknown): Route {
  return async (query, response) => sendJson(response, 200, (await answer(query)) ?? {});
}

export function asset(name: string, ...policy: string[]): Route {
  const headers = {
    'content-type': `${TYPES[extname(name)]}; charset=utf-8`,
    'content-security-policy': [POLICY, ...policy].join('; '),
  };
  return async (_, response) => {
    const body = await readAsset(name);
    response.writeHead(200, headers).end(body);
  };
}

export function workloadKey(query: URLSearchParams): string {
  const key = query.get('workload') ?? '';
  if (!/^[a-z0-9-]{1,63}\/[a-z0-9.-]{1,253}$/.test(key))
    throw new Problem(400, 'Name a Workload as workload=NAMESPACE/NAME.');
  return key;
}

/** Any port, since a port-forward may change it. DNS rebinding needs a name, so any IP address will do. */
function checkCaller({ headers, method }: IncomingMessage, url: URL, address: Address): void {
  const name = url.hostname.replace(/^\[|\]$/g, '');
  if (!isIP(name) && name !== 'localhost' && name !== address.host.toLowerCase())
    throw new Problem(403, 'This page is not served under that host name; open it through localhost or an IP address.');
  const foreign = headers.origin === undefined ? method !== 'GET' : headers.origin !== url.origin;
  // A link from elsewhere may open a page, and nothing more.
  const embedded =
    url.pathname.startsWith('/api/') && ['cross-site', 'same-site'].includes(String(headers['sec-fetch-site']));
  if (foreign || embedded) throw new Problem(403, 'Only the console’s own page may call it.');
}

export function serveSite(address: Address, flag: string, routes: Routes): Promise<Listening> {
  return listen(
    address,
    flag,
    limitRequests(async (request, response) => {
      response.setHeaders(HEADERS);
      try {
        const url = request.headers.host && URL.parse(`http://${request.headers.host}${request.url}`);
        if (!url) throw new Problem(400, 'The request has no usable Host.');
        checkCaller(request, url, address);
        const route = routes[`${request.method} ${url.pathname}`];
        if (!route)
          throw request.method === 'GET'
            ? new Problem(404, 'There is no such page.')
            : new Problem(405, 'The console is read-only.');
        await route(url.searchParams, response);
      } catch (error) {
        const status = error instanceof Problem ? error.status : error instanceof UserError ? 503 : 500;
        if (response.headersSent) response.destroy();
        else sendJson(response, status, { error: messageOf(error) });
      }
    }),
  );
}
