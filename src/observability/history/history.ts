/** Where history is kept: in JetStream, or for a lone worker's console, in memory. */
import type { NatsConnection } from '@nats-io/transport-node';
import { UserError } from '../../errors.ts';
import type { Worker } from '../../sharding/worker.ts';
import { observe } from './observe.ts';
import { Publisher } from './publisher.ts';
import type { HistoryRecord } from './records.ts';
import { HistoryStream, RECORDS_EACH, type Retention } from './stream.ts';
import { WaitRecorder } from './waits.ts';

export type ReadHistory = (uid: string) => Promise<readonly HistoryRecord[]>;

const MOST_IN_MEMORY = 10_000;
const MOST_CACHED = 32;

export function publishHistory(worker: Worker, retention?: Retention): Publisher | undefined {
  const { nats, client } = worker;
  if (!nats) return undefined;
  const stream = nats.connected.then((connection) => new HistoryStream(connection, nats.prefix, retention));
  // The worker reports a refused connection.
  stream.catch(() => undefined);
  const publisher = new Publisher(stream, client.faults);
  observe(worker, (record) => publisher.add(record));
  new WaitRecorder(worker, publisher).start();
  worker.membership.on('state', (state) => state === 'leaving' && publisher.hurry());
  return publisher;
}

export function rememberHistory(worker: Worker): ReadHistory {
  const ring: HistoryRecord[] = [];
  let count = 0;
  observe(worker, (record) => (ring[count++ % MOST_IN_MEMORY] = record));
  return async (uid) => {
    const oldest = count % MOST_IN_MEMORY;
    return [...ring.slice(oldest), ...ring.slice(0, oldest)]
      .filter((record) => record.uid === uid)
      .slice(-RECORDS_EACH);
  };
}

/** For a page that polls: one call while nothing has changed. */
export function cachedHistory(connected: Promise<NatsConnection>, prefix: string): ReadHistory {
  const cache = new Map<string, { version: string; records: HistoryRecord[] }>();
  let stream: HistoryStream | undefined;
  connected.then(
    (connection) => (stream = new HistoryStream(connection, prefix)),
    () => undefined,
  );
  return async (uid) => {
    if (!stream) throw new UserError('NATS, which keeps the history, has not been reached yet.');
    const version = await stream.version(uid);
    const known = cache.get(uid);
    if (known?.version === version) return known.records;
    const records = await stream.read(uid);
    if (cache.size >= MOST_CACHED) cache.clear();
    cache.set(uid, { version, records });
    return records;
  };
}
