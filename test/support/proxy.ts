/** Stands between one worker and the API server, and misbehaves on demand. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { text } from 'node:stream/consumers';
import { listen } from '../../src/util/http.ts';
import type { Cluster } from '../../tools/sandbox/index.ts';

export interface Call {
  readonly method: string;
  readonly url: URL;
  readonly body?: Record<string, unknown>;
  /** The body as it came. Written again as JSON, it would lose the escapes that YAML needs. */
  readonly sent?: string;
  readonly at: number;
  /** Such as `PATCH workloads/status` or `WATCH podtemplates`. */
  readonly what: string;
  readonly namespace?: string;
  readonly authorization?: string;
  readonly acceptEncoding?: string;
  code?: number;
}

export interface Exchange {
  readonly call: Call;
  /** Passes the call on. With `lose`, the server acts and the caller hears nothing. */
  forward(options?: { lose?: boolean }): Promise<void>;
  refuse(code: number, headers?: Record<string, string>): void;
}

interface Stream {
  readonly plural: string;
  readonly response: ServerResponse;
  held: Buffer[];
  dead?: boolean;
}

function describe(request: IncomingMessage, url: URL) {
  const parts = url.pathname.split('/').slice(url.pathname.startsWith('/apis/') ? 4 : 3);
  const namespace = parts[0] === 'namespaces' && parts.length > 2 ? parts.splice(0, 2)[1] : undefined;
  const [plural, name, subresource] = parts;
  // A watch checks the server's resourceVersion with a list of one object.
  const list = url.searchParams.get('limit') === '1' ? 'VERSION' : 'LIST';
  const verb = url.searchParams.has('watch') ? 'WATCH' : request.method === 'GET' && !name ? list : request.method;
  return { namespace, plural: plural!, what: `${verb} ${[plural, subresource].filter(Boolean).join('/')}` };
}

/** `added` are headers for a caller that sends no credentials over plain HTTP. */
export async function startProxy(cluster: Cluster, added: object = {}) {
  const calls: Call[] = [];
  const rules: { what: string; namespace?: string; times: number; handle: (exchange: Exchange) => unknown }[] = [];
  const streams = new Set<Stream>();
  const lagging = new Set<string>();

  async function forward(call: Call, request: IncomingMessage, response: ServerResponse, plural: string, lose = false) {
    const { dispatcher, origin } = await cluster.client.connection.session();
    const { host: _host, 'content-length': _length, connection: _connection, ...headers } = request.headers;
    const upstream = await dispatcher.request({
      origin,
      path: call.url.pathname + call.url.search,
      method: call.method,
      headers: { ...headers, ...added },
      body: call.sent,
    });
    call.code = upstream.statusCode;
    upstream.body.on('error', () => response.destroy());
    response.on('close', () => upstream.body.destroy());
    if (lose) return void response.destroy();
    const { 'content-encoding': encoding = 'identity' } = upstream.headers;
    response
      .writeHead(upstream.statusCode, { 'content-type': 'application/json', 'content-encoding': encoding })
      .flushHeaders();
    if (!call.what.startsWith('WATCH')) return void upstream.body.pipe(response);
    const stream: Stream = { plural, response, held: [] };
    streams.add(stream);
    response.on('close', () => streams.delete(stream));
    upstream.body.on('data', (chunk) =>
      stream.dead || lagging.has(plural) ? stream.held.push(chunk) : response.write(chunk),
    );
    upstream.body.on('end', () => stream.dead || response.end());
  }

  const http = await listen({ host: '127.0.0.1', port: 0 }, 'the proxy', async (request, response) => {
    const url = new URL(request.url!, 'http://127.0.0.1');
    const sent = (await text(request)) || undefined;
    const body = sent && JSON.parse(sent);
    const { plural, ...described } = describe(request, url);
    const { authorization, 'accept-encoding': acceptEncoding } = request.headers;
    const call: Call = {
      authorization,
      acceptEncoding,
      method: request.method!,
      url,
      body,
      sent,
      at: performance.now(),
      ...described,
    };
    calls.push(call);
    const exchange: Exchange = {
      call,
      forward: ({ lose } = {}) => forward(call, request, response, plural, lose).catch(() => void response.destroy()),
      refuse: (code, headers) => {
        call.code = code;
        response.writeHead(code, headers).end(JSON.stringify({ kind: 'Status', code, message: `injected ${code}` }));
      },
    };
    const rule = rules.find(
      ({ what, namespace, times }) =>
        times > 0 && what === call.what && (namespace ?? call.namespace) === call.namespace,
    );
    if (!rule) return exchange.forward();
    rule.times -= 1;
    rule.handle(exchange);
  });

  const intercept = (
    what: string,
    handle: (exchange: Exchange) => unknown,
    { times = 1, namespace }: { times?: number; namespace?: string } = {},
  ) => {
    const rule = { what, namespace, times, handle };
    rules.push(rule);
    return { remove: () => (rule.times = 0), left: () => rule.times };
  };
  const streamsOf = (plural: string) => [...streams].filter((stream) => stream.plural === plural);

  return {
    url: http.url,
    calls,
    intercept,
    /** Resolves with the next such call, which waits until it is forwarded. */
    hold: (what: string, namespace?: string) =>
      new Promise<Exchange>((resolve) => intercept(what, resolve, { namespace })),
    /** Holds a kind's watch events back until the result is called. */
    lag(plural: string) {
      lagging.add(plural);
      return () => {
        lagging.delete(plural);
        for (const stream of streamsOf(plural))
          if (!stream.dead) for (const chunk of stream.held.splice(0)) stream.response.write(chunk);
      };
    },
    /** The open watches of a kind never send another byte, and never end. */
    silence(plural: string) {
      for (const stream of streamsOf(plural)) stream.dead = true;
    },
    /** Ends the open watches of a kind with 410, dropping what they had held back. */
    expire(plural: string) {
      const gone = { type: 'ERROR', object: { kind: 'Status', code: 410, message: 'too old resource version' } };
      for (const stream of streamsOf(plural)) {
        stream.dead = true;
        stream.response.end(`${JSON.stringify(gone)}\n`);
      }
    },
    stop: http.close,
  };
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>;
