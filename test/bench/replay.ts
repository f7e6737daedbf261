/** The synthetic API server: copies of the specimen as paged lists and watches, over plain HTTP on loopback. */
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { EVENTS, TEMPLATES, WORKLOADS, pathOf, type Resource } from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { scratchDirectory } from '../../tools/sandbox/index.ts';
import type { Defer } from '../../tools/sandbox/scope.ts';
import { copier, identityOf, type Identity, type Specimen } from './specimen.ts';

const PAGE_SIZE = 500;
const LISTED_VERSION = 100_000_000;

export type Lists = Map<string, Buffer[]>;

/** Built ahead of time, so that serving them takes next to nothing from the workers. */
export function listsOf(specimen: Specimen, count: number): Lists {
  const identities = Array.from({ length: count }, (_, index) => identityOf(index));
  const pages = <T>(items: T[], write: (item: T) => string) =>
    Array.from({ length: Math.max(1, Math.ceil(items.length / PAGE_SIZE)) }, (_, page) => {
      const end = (page + 1) * PAGE_SIZE;
      const metadata = { resourceVersion: `${LISTED_VERSION}`, continue: end < items.length ? `${page + 1}` : '' };
      const texts = items.slice(end - PAGE_SIZE, end).map(write);
      return Buffer.from(`{"metadata":${JSON.stringify(metadata)},"items":[${texts.join()}]}`);
    });
  const lists: Lists = new Map([
    [pathOf(WORKLOADS), pages(identities, copier(specimen, specimen.workload))],
    [pathOf(REQUESTS), pages(identities, copier(specimen, specimen.request))],
    [pathOf(TEMPLATES), pages(identities, copier(specimen, specimen.template))],
  ]);
  for (const [resource, objects] of specimen.catalog) {
    const listed = pages(objects, (object) => JSON.stringify(object));
    lists.set(pathOf(resource), listed);
  }
  return lists;
}

export async function startReplay(defer: Defer, specimen: Specimen, lists: Lists) {
  const changes: { path: string; line: string }[] = [];
  const watches = new Map<ServerResponse, string>();
  const provisioned = new Map<string, Identity>();
  /** When each provisioned Workload's check was written Ready. */
  const readyAt: number[] = [];
  /** Calls that a settled fleet has no reason to make. */
  const unexpected: string[] = [];

  const change = (resource: Resource, part: object, identity: Identity) => {
    const object = copier(specimen, part)({ ...identity, resourceVersion: `${LISTED_VERSION + changes.length + 1}` });
    const [path, line] = [pathOf(resource), `{"type":"MODIFIED","object":${object}}\n`];
    changes.push({ path, line });
    for (const [response, watched] of watches) if (watched === path) response.write(line);
    return object;
  };
  const watch = (path: string, query: URLSearchParams, response: ServerResponse) => {
    response.flushHeaders();
    for (const missed of changes.slice(Number(query.get('resourceVersion')) - LISTED_VERSION))
      if (missed.path === path) response.write(missed.line);
    watches.set(response, path);
    const end = () => watches.delete(response) && response.end();
    setTimeout(end, 1_000 * Number(query.get('timeoutSeconds'))).unref();
    response.on('close', end);
  };

  const server = createServer(async (request, response) => {
    const { pathname: path, searchParams: query } = new URL(request.url!, 'http://replay');
    const body = Buffer.concat(await request.toArray()).toString();
    response.setHeader('content-type', 'application/json');
    // A worker starts only once it has listed every kind that it watches.
    const isEmptyKind = !lists.has(path) && (query.has('limit') || query.has('watch'));
    const [pages, identity] = [lists.get(path), provisioned.get(path)];
    if (query.has('watch')) return watch(path, query, response);
    if (isEmptyKind || query.get('limit') === '1')
      return response.end(
        JSON.stringify({ metadata: { resourceVersion: `${LISTED_VERSION + changes.length}` }, items: [] }),
      );
    if (pages) return response.end(pages[Number(query.get('continue'))]);
    if (identity && request.method === 'PATCH' && body.includes('"state":"Ready"')) {
      readyAt.push(performance.now());
      provisioned.delete(path);
      return response.end(change(WORKLOADS, specimen.ready, identity));
    }
    if (request.method === 'POST' && path.endsWith(`/${EVENTS.plural}`)) return response.writeHead(201).end(body);
    unexpected.push(`${request.method} ${path}`);
    response.writeHead(500).end('{"message":"the synthetic server does not serve this"}');
  });
  // A worker that is busy must not find its connection closed.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());

  const scratch = scratchDirectory('usher-replay-');
  defer(scratch.remove);
  const kubeconfig = join(scratch.path, 'kubeconfig');
  const cluster = { server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
  const contexts = [{ name: 'replay', context: { cluster: 'replay' } }];
  const clusters = [{ name: 'replay', cluster }];
  writeFileSync(kubeconfig, JSON.stringify({ 'current-context': 'replay', contexts, clusters }));

  const provision = (identity: Identity) => {
    provisioned.set(pathOf(WORKLOADS, identity, 'status'), identity);
    change(REQUESTS, specimen.provisioned, identity);
  };
  return { server: cluster.server, kubeconfig, provision, readyAt, unexpected };
}
