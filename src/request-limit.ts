/** Bounds the work that HTTP clients can cause, since they share one thread with admissions. */
import type { RequestListener } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** Past this, the connection that has been quiet longest is closed, so that a probe always gets in. */
const MOST_CONNECTIONS = 256;
/** Browsers, kubelets and Prometheus wait for each answer before they ask again. */
const MOST_UNANSWERED = 8;
/** After work that took 1 ms, nothing more is started for this many. */
const REST_FACTOR = 4;
const LONGEST_REST_MS = 1_000;
const PROBE = /^\/(healthz|readyz)\b/;

function restAfter(startedAt: number): number {
  return Math.min(REST_FACTOR * (performance.now() - startedAt), LONGEST_REST_MS);
}

/** Starts jobs in order, with a rest after each. */
class PacedQueue {
  readonly #waiting = new Set<() => void>();
  #resting = false;

  constructor(private readonly shortestRestMs: number) {}

  /** Returns what withdraws the job. */
  add(job: () => void): () => void {
    this.#waiting.add(job);
    if (!this.#resting) this.#next();
    return () => this.#waiting.delete(job);
  }

  #next(): void {
    const [job] = this.#waiting;
    this.#resting = job !== undefined;
    if (!job) return;
    this.#waiting.delete(job);
    const startedAt = performance.now();
    job();
    setTimeout(() => this.#next(), Math.max(this.shortestRestMs, restAfter(startedAt))).unref();
  }
}

/** Each connection has one request served at a time, in turn with the others. Probes have a queue of their own. */
export function limitRequests(listener: RequestListener): RequestListener {
  const [probes, others] = [new PacedQueue(1), new PacedQueue(5)];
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

    const queue = PROBE.test(request.url ?? '') ? probes : others;
    const enqueue = (): void =>
      void response.once(
        'close',
        queue.add(() => listener(request, response)),
      );
    // Node gives a response its socket once the one before it is sent, so a client that reads nothing gets no more.
    if (response.socket) enqueue();
    else response.once('socket', () => queueMicrotask(enqueue));
  };
}

/** Callers who come while `work` runs or rests share its next run, so each gets a result made after it asked. */
export function sharedRuns<T>(work: () => Promise<T>): () => Promise<T> {
  let rested: Promise<unknown> = Promise.resolve();
  let next: Promise<T> | undefined;
  const run = (): Promise<T> => {
    next = undefined;
    const startedAt = performance.now();
    const result = work();
    const rest = (): Promise<void> => sleep(restAfter(startedAt), undefined, { ref: false });
    rested = result.then(rest, rest);
    return result;
  };
  return () => (next ??= rested.then(run));
}
