/** Bounds the work that HTTP clients can cause, since they share one thread with admissions. */
import type { RequestListener } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { restAfter } from './shared-runs.ts';

/** Past this, the connection that has been quiet longest is closed, so that a probe always gets in. */
const MOST_CONNECTIONS = 256;
/** Browsers, kubelets and Prometheus wait for each answer before they ask again. */
const MOST_UNANSWERED = 8;
const PROBE = /^\/(healthz|readyz)\b/;

/** Each connection has one request served at a time, with a rest after each. Probes have a queue of their own. */
export function limitRequests(listener: RequestListener): RequestListener {
  const [probes, others] = [pLimit(1), pLimit(1)];
  /** The count of each connection's unanswered requests, with the one that asked longest ago first. */
  const connections = new Map<Socket, { unanswered: number }>();
  const drop = (socket?: Socket): void => void (socket && connections.delete(socket.destroy()));

  return (request, response) => {
    const { socket } = request;
    if (socket.destroyed) return;
    const connection = connections.get(socket) ?? { unanswered: 0 };
    if (!connections.delete(socket)) socket.once('close', () => connections.delete(socket));
    connections.set(socket, connection);
    if (connections.size > MOST_CONNECTIONS) drop(connections.keys().next().value);
    if (++connection.unanswered > MOST_UNANSWERED) return drop(socket);
    response.once('finish', () => (connection.unanswered -= 1));

    const [queue, shortestRestMs] = PROBE.test(request.url ?? '') ? [probes, 1] : [others, 5];
    const serve = async (): Promise<void> => {
      if (socket.destroyed) return;
      const startedAt = performance.now();
      listener(request, response);
      await sleep(Math.max(shortestRestMs, restAfter(startedAt)));
    };
    const enqueue = (): void => void queue(serve);
    // Node gives a response its socket once the one before it is sent, so a client that reads nothing gets no more.
    if (response.socket) enqueue();
    else response.once('socket', () => queueMicrotask(enqueue));
  };
}
