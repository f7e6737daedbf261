/** Kubernetes events, sent behind the writes so that they never hold one up. */
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from 'pino';
import { pauseAfter } from '../../machines/rules/backoff.ts';
import { EVENT_BYTES, cut } from '../../machines/rules/text.ts';
import type { WorkloadView } from '../../machines/rules/view.ts';
import type { EventNote } from '../../machines/rules/writes.ts';
import { METADATA_ONLY, type Draft, type KubeClient } from '../kube/client.ts';
import { ApiError, hasCode } from '../kube/errors.ts';
import { EVENTS, WORKLOADS } from '../kube/resources.ts';
import { shorten } from '../providers/names.ts';
import { messageOf } from '../util/errors.ts';
import { WriteQueue } from './write-queue.ts';

const LONGEST_QUEUE = 4_096;
/** Few at once, so that events take little from the writes. */
const SENDERS = 2;
const TRIES = 3;
const BACKOFF = { first: 1_000, longest: 2_000 };

export class Recorder {
  dropped = 0;
  readonly #queue = new WriteQueue(SENDERS, SENDERS);
  #failing = false;

  constructor(
    private readonly client: KubeClient,
    private readonly workerId: string,
    private readonly log: Logger,
  ) {}

  record({ namespace, name, uid }: WorkloadView, note: EventNote): void {
    if (this.#queue.waiting >= LONGEST_QUEUE) return this.#drop('the queue of events is full');
    const reason = cut(note.reason, 128);
    const event = {
      metadata: { namespace, name: shorten(name, `.${randomBytes(8).toString('hex')}`) },
      eventTime: new Date(this.client.now()).toISOString().replace('Z', '000Z'),
      regarding: { apiVersion: WORKLOADS.apiVersion, kind: WORKLOADS.kind, namespace, name, uid },
      reportingController: 'kueue-usher',
      reportingInstance: cut(this.workerId, 128),
      type: note.type,
      action: reason,
      reason,
      note: cut(note.message, EVENT_BYTES),
    };
    void this.#queue.run(namespace, () => this.#send(event));
  }

  drain(): Promise<void> {
    return this.#queue.idle();
  }

  async #send(event: Draft): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      try {
        await this.client.create(EVENTS, event, { background: true, headers: METADATA_ONLY });
        this.#failing = false;
        return;
      } catch (error) {
        // Nothing in a namespace that is being deleted is worth an event, or a warning that one was lost.
        if (hasCode(error, 409) || (error instanceof ApiError && error.causes.includes('NamespaceTerminating'))) return;
        const refused = error instanceof ApiError && error.code < 500 && !hasCode(error, 401, 429);
        if (refused || attempt === TRIES) return this.#drop(messageOf(error));
        await sleep(pauseAfter(attempt, BACKOFF), undefined, { ref: false });
      }
    }
  }

  #drop(cause: string): void {
    this.dropped += 1;
    if (!this.#failing) this.log.warn({ cause }, 'dropping events');
    this.#failing = true;
  }
}
