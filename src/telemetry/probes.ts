/** What `--http` serves. */
import type { RequestListener } from 'node:http';
import { messageOf } from '../util/errors.ts';
import { limitRequests } from '../util/request-limit.ts';

export interface Reply {
  readonly status: number;
  readonly body: string | Buffer;
  readonly contentType?: string;
}

export type Routes = Map<string, () => Reply | Promise<Reply>>;

export function probeRoutes(worker: { readonly ready: boolean }, state: () => string): Routes {
  return new Map([
    ['/healthz', () => ({ status: 200, body: 'ok\n' })],
    ['/readyz', () => ({ status: worker.ready ? 200 : 503, body: `${state()}\n` })],
  ]);
}

export function serveRoutes(routes: Routes): RequestListener {
  return limitRequests(async (request, response) => {
    const route = routes.get(request.url?.split('?')[0] ?? '');
    let reply: Reply;
    try {
      reply = (await route?.()) ?? { status: 404, body: `not found; try ${[...routes.keys()].join(', ')}\n` };
    } catch (error) {
      reply = { status: 500, body: `${messageOf(error)}\n` };
    }
    response
      .writeHead(reply.status, { 'content-type': reply.contentType ?? 'text/plain; charset=utf-8' })
      .end(reply.body);
  });
}
