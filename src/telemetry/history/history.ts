/** Where history is kept: in JetStream, or for a lone worker's console, in memory. */
import type { NatsConnection } from '@nats-io/transport-node';
import QuickLRU from 'quick-lru';
import type { Worker } from '../../sharding/worker.ts';
import { UserError } from '../../util/errors.ts';
import { keepAccounts } from './accounts.ts';
import { observe } from './observe.ts';
import { Publisher } from './publisher.ts';
import type { HistoryRecord } from './records.ts';
import { HistoryStream, RECORDS_EACH, type Retention } from './stream.ts';

export type ReadHistory = (uid: string) => Promise<readonly HistoryRecord[]>;

/** Workloads. */
const MOST_IN_MEMORY = 1_000;
const MOST_CACHED = 32;

export function publishHistory(worker: Worker, retention?: Retention): Publisher | undefined {
  const { nats, client } = worker;
  if (!nats) return undefined;
  const stream = nats.connected.then((connection) => new HistoryStream(connection, nats.prefix, retention));
  // The worker reports a refused connection.
  stream.catch(() => undefined);
  const publisher = new Publisher(stream, client.faults);
  observe(worker, (record) => publisher.add(record));
  keepAccounts(worker, publisher);
  worker.membership.on('state', (state) => state === 'leaving' && publisher.hurry());
  return publisher;
}

export function rememberHistory(worker: Worker): ReadHistory {
  const timelines = new QuickLRU<string, readonly HistoryRecord[]>({ maxSize: MOST_IN_MEMORY });
  observe(worker, (line) => timelines.set(line.uid, [...(timelines.get(line.uid) ?? []), line].slice(-RECORDS_EACH)));
  return async (uid) => timelines.get(uid) ?? [];
}

/** For a page that polls: one call while nothing has changed. */
export function cachedHistory(connected: Promise<NatsConnection>, prefix: string): ReadHistory {
  const cache = new QuickLRU<string, { version: string; records: HistoryRecord[] }>({ maxSize: MOST_CACHED });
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
    cache.set(uid, { version, records });
    return records;
  };
}
