/** Kubernetes events, sent behind the writes so that they never hold one up. */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { EVENT_BYTES, cut } from '../../machines/rules/text.ts';
import type { WorkloadView } from '../../machines/rules/view.ts';
import type { EventNote } from '../../machines/rules/writes.ts';
import { messageOf } from '../errors.ts';
import type { Draft, KubeClient } from '../kube/client.ts';
import { ApiError, hasCode } from '../kube/errors.ts';
import { EVENTS, WORKLOADS } from '../kube/resources.ts';
import { shorten } from '../kueue/names.ts';

const LONGEST_QUEUE = 4_096;
const SENDERS = 2;
const TRIES = 3;

export class Recorder {
  dropped = 0;
  readonly #queue: Draft[] = [];
  readonly #senders = new Set<Promise<void>>();
  #failing = false;

  constructor(
    private readonly client: KubeClient,
    private readonly workerId: string,
    private readonly log: Logger,
  ) {}

  record({ namespace, name, uid }: WorkloadView, note: EventNote): void {
    if (this.#queue.length >= LONGEST_QUEUE) return this.#drop('the queue of events is full');
    const reason = cut(note.reason, 128);
    this.#queue.push({
      metadata: { namespace, name: shorten(name, `.${randomBytes(8).toString('hex')}`) },
      eventTime: new Date().toISOString().replace('Z', '000Z'),
      regarding: { apiVersion: WORKLOADS.apiVersion, kind: WORKLOADS.kind, namespace, name, uid },
      reportingController: 'kueue-usher',
      reportingInstance: cut(this.workerId, 128),
      type: note.type,
      action: reason,
      reason,
      note: cut(note.message, EVENT_BYTES),
    });
    if (this.#senders.size >= SENDERS) return;
    const sender = this.#sendAll().finally(() => this.#senders.delete(sender));
    this.#senders.add(sender);
  }

  async drain(): Promise<void> {
    await Promise.all(this.#senders);
  }

  async #sendAll(): Promise<void> {
    for (let event = this.#queue.shift(); event; event = this.#queue.shift()) await this.#send(event);
  }

  async #send(event: Draft): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        await this.client.create(EVENTS, event, { background: true });
        this.#failing = false;
        return;
      } catch (error) {
        if (hasCode(error, 409)) return;
        const refused = error instanceof ApiError && error.code < 500 && !hasCode(error, 401, 429);
        if (refused || attempt === TRIES) return this.#drop(messageOf(error));
        await sleep(1_000 * attempt, undefined, { ref: false });
      }
    }
  }

  #drop(cause: string): void {
    this.dropped += 1;
    if (!this.#failing) this.log.warn({ cause }, 'dropping events');
    this.#failing = true;
  }
}
