/** The JetStream stream of history, with one subject for each Workload's timeline. */
import { JetStreamApiCodes, JetStreamApiError, StorageType, jetstream, jetstreamManager } from '@nats-io/jetstream';
import type { JetStreamClient, JetStreamManager, MsgRequest, StoredMsg } from '@nats-io/jetstream';
import { millis, nanos, type NatsConnection } from '@nats-io/transport-node';
import { UserError, messageOf } from '../../util/errors.ts';
import { parseRecord, type HistoryRecord, type StoredRecord } from './records.ts';

export const RECORDS_EACH = 100;
const LIMITS = { max_age: nanos(7 * 86_400_000), max_bytes: 256 * 2 ** 20, max_msgs_per_subject: RECORDS_EACH };
const TIMEOUT_MS = 3_000;

/** Named as the flags are. What is left out stays as the stream has it. */
export interface Retention {
  readonly historyRetention?: number;
  /** In MiB. */
  readonly historySize?: number;
}

/** What the stream can vouch for. */
export interface Extent {
  /** Records from before this time may have been lost or removed. */
  readonly wholeSince: number;
  readonly retentionMs?: number;
  /** Its size limit, and not its age limit, decides how far back it goes. */
  readonly full: boolean;
}

/** A subject keeps only its latest records, so those that a report needs do not share one with a timeline. */
function topicOf(record: StoredRecord): string {
  if (record.type === 'presence') return `run-${record.run}`;
  if (record.type === 'usage') return `usage-${record.uid}-${record.evictions}-${record.run}`;
  if (record.type !== 'wait') return record.uid;
  return `wait-${record.uid}-${record.evictions}-${Date.parse(record.reservedAt)}-${record.run}`;
}

function isMissingStream(error: unknown): boolean {
  return error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound;
}

export class HistoryStream {
  readonly name: string;
  readonly #client: JetStreamClient;
  readonly #manager: Promise<JetStreamManager>;

  constructor(
    private readonly connection: NatsConnection,
    private readonly prefix: string,
    private readonly retention: Retention = {},
  ) {
    // A stream's name cannot hold a dot, and a prefix cannot hold a tilde, so no two prefixes share a name.
    this.name = `${prefix.replaceAll('.', '~')}_history`;
    this.#client = jetstream(connection, { timeout: TIMEOUT_MS });
    this.#manager = jetstreamManager(connection, { timeout: TIMEOUT_MS, checkAPI: false });
  }

  /** Creates it if it is missing. Of one that exists, only the limits that a flag gives are changed. */
  async ensure(): Promise<void> {
    const { streams } = await this.#manager;
    const { historyRetention, historySize } = this.retention;
    const given = {
      ...(historyRetention && { max_age: nanos(historyRetention) }),
      ...(historySize && { max_bytes: historySize * 2 ** 20 }),
    };
    try {
      const { config } = await streams.info(this.name);
      const wanted = { ...config, ...given };
      if (wanted.max_age !== config.max_age || wanted.max_bytes !== config.max_bytes)
        await streams.update(this.name, given);
    } catch (error) {
      if (!isMissingStream(error)) throw error;
      await streams.add({
        ...LIMITS,
        ...given,
        name: this.name,
        subjects: [`${this.prefix}.history.v1.*`],
        storage: StorageType.File,
        num_replicas: this.connection.info?.cluster ? 3 : 1,
        duplicate_window: nanos(30_000),
      });
    }
  }

  /** `id` lets the server drop a repeat of a record whose acknowledgement was lost. */
  async append(record: StoredRecord, id: string): Promise<void> {
    await this.#client.publish(this.#subject(topicOf(record)), JSON.stringify(record), { msgID: id });
  }

  /** Oldest first. It gets messages one by one, which leaves no consumer on the server. */
  async read(uid: string): Promise<HistoryRecord[]> {
    const subject = this.#subject(uid);
    const records: HistoryRecord[] = [];
    for (let seq = 1; ;) {
      const message = await this.#get({ seq, next_by_subj: subject } as MsgRequest);
      // Two workers' records can arrive out of order around a handover.
      if (!message) return records.sort((a, b) => a.at.localeCompare(b.at));
      const record = parseRecord(message.string());
      if (record?.type === 'transition' || record?.type === 'outcome') records.push(record);
      seq = message.seq + 1;
    }
  }

  /** Changes whenever `read` would have more. */
  async version(uid: string): Promise<string> {
    const last = await this.#get({ last_by_subj: this.#subject(uid) });
    return last ? `${last.seq} ${last.timestamp}` : '';
  }

  /** Visits every record, or the `latest` so many, oldest first. Undefined when there is no stream. */
  async scan(visit: (record: StoredRecord) => void, latest = Infinity): Promise<Extent | undefined> {
    try {
      const { config, state, created } = await (await this.#manager).streams.info(this.name);
      if (state.messages > 0) await this.#consume(Math.max(1, state.last_seq - latest + 1), state.last_seq, visit);
      const retentionMs = millis(config.max_age) || undefined;
      const full = config.max_bytes > 0 && state.bytes > 0.99 * config.max_bytes;
      const limits = [created, ...(full ? [state.first_ts] : [])].map(Date.parse);
      return { wholeSince: Math.max(...limits, Date.now() - (retentionMs ?? Infinity)), retentionMs, full };
    } catch (error) {
      if (isMissingStream(error)) return undefined;
      throw this.#unreadable(error);
    }
  }

  async #consume(first: number, last: number, visit: (record: StoredRecord) => void): Promise<void> {
    const consumer = await this.#client.consumers.get(this.name, { opt_start_seq: first, inactive_threshold: 30_000 });
    const messages = await consumer.consume({ max_messages: 2_000 });
    // The client would wait for ever for a server that has gone.
    const silence = setTimeout(() => messages.stop(new Error('the server stopped sending')), 5 * TIMEOUT_MS);
    try {
      for await (const message of messages) {
        silence.refresh();
        const record = parseRecord(message.string());
        if (record) visit(record);
        if (message.seq >= last || message.info.pending === 0) break;
      }
    } finally {
      clearTimeout(silence);
    }
  }

  #unreadable(error: unknown): UserError {
    return new UserError(
      `Cannot read the stream ${this.name} (${messageOf(error)}); check that NATS is up and has JetStream enabled.`,
    );
  }

  #subject(topic: string): string {
    return `${this.prefix}.history.v1.${topic.replace(/[^\w-]/g, '_')}`;
  }

  async #get(request: MsgRequest): Promise<StoredMsg | undefined> {
    try {
      return (await (await this.#manager).streams.getMessage(this.name, request)) ?? undefined;
    } catch (error) {
      if (isMissingStream(error)) return undefined;
      throw this.#unreadable(error);
    }
  }
}
