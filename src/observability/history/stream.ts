/** The JetStream stream of history, with one subject for each Workload. */
import { JetStreamApiCodes, JetStreamApiError, StorageType, jetstream, jetstreamManager } from '@nats-io/jetstream';
import type { JetStreamClient, JetStreamManager, MsgRequest, StoredMsg } from '@nats-io/jetstream';
import { nanos, type NatsConnection } from '@nats-io/transport-node';
import { UserError, messageOf } from '../../errors.ts';
import { parseRecord, type HistoryRecord } from './records.ts';

export const RECORDS_EACH = 100;
const LIMITS = { max_age: nanos(7 * 86_400_000), max_bytes: 256 * 2 ** 20, max_msgs_per_subject: RECORDS_EACH };
const TIMEOUT_MS = 3_000;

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
  ) {
    // A stream's name cannot hold a dot, and a prefix cannot hold a tilde, so no two prefixes share a name.
    this.name = `${prefix.replaceAll('.', '~')}_history`;
    this.#client = jetstream(connection, { timeout: TIMEOUT_MS });
    this.#manager = jetstreamManager(connection, { timeout: TIMEOUT_MS, checkAPI: false });
  }

  /** Creates it if it is missing. One that exists is left alone, so that an operator can change its limits. */
  async ensure(): Promise<void> {
    const { streams } = await this.#manager;
    try {
      await streams.info(this.name);
    } catch (error) {
      if (!isMissingStream(error)) throw error;
      await streams.add({
        ...LIMITS,
        name: this.name,
        subjects: [`${this.prefix}.history.v1.*`],
        storage: StorageType.File,
        num_replicas: this.connection.info?.cluster ? 3 : 1,
        duplicate_window: nanos(30_000),
      });
    }
  }

  /** `id` lets the server drop a repeat of a record whose acknowledgement was lost. */
  async append(record: HistoryRecord, id: string): Promise<void> {
    await this.#client.publish(this.#subject(record.uid), JSON.stringify(record), { msgID: id });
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
      if (record) records.push(record);
      seq = message.seq + 1;
    }
  }

  /** Changes whenever `read` would have more. */
  async version(uid: string): Promise<string> {
    const last = await this.#get({ last_by_subj: this.#subject(uid) });
    return last ? `${last.seq} ${last.timestamp}` : '';
  }

  #subject(uid: string): string {
    return `${this.prefix}.history.v1.${uid.replace(/[^\w-]/g, '_')}`;
  }

  async #get(request: MsgRequest): Promise<StoredMsg | undefined> {
    try {
      return (await (await this.#manager).streams.getMessage(this.name, request)) ?? undefined;
    } catch (error) {
      if (isMissingStream(error)) return undefined;
      throw new UserError(
        `Cannot read the stream ${this.name} (${messageOf(error)}); check that NATS is up and has JetStream enabled.`,
      );
    }
  }
}
