/** Lists, then watches, one kind of object for as long as it is wanted. */
import { setTimeout as sleep } from 'node:timers/promises';
import { pauseAfter } from '../../machines/rules/backoff.ts';
import { codeOf } from '../util/errors.ts';
import type { Fault } from '../util/faults.ts';
import { METADATA_ONLY, type KubeClient } from './client.ts';
import { ApiError, asUserError, hasCode } from './errors.ts';
import type { Availability, Feed } from './feed.ts';
import { keyOf, type KubeObject, type Resource } from './resources.ts';
import { ResumePoint } from './resume-point.ts';
import { eventDecoder, type WatchEvent } from './watch-events.ts';
import { RESTORED, faultOf } from './watch-faults.ts';

export interface WatchOptions<T> extends Omit<Feed, 'set' | 'keys'> {
  readonly onObject: (key: string, object: T) => void;
  readonly onDelete?: (key: string, last?: T) => void;
  /** What the receiver holds, so that a relist can report the deletions that it missed. */
  readonly keys?: () => Iterable<string>;
}

/** The server ends each watch after this long, so a longer silence means a dead connection. */
const WATCH_SECONDS = 9;
const SILENCE_MS = (WATCH_SECONDS + 4) * 1000;
const PROBE_SILENCE_MS = 4_000;
const PROBE_UNAVAILABLE_EVERY_MS = 1_000;
const LONGEST_RETRY_MS = 2_000;
const UNAVAILABLE_POLL_MS = 10_000;
const UNHEALTHY_AFTER_MS = 1_000;
/** A server that is starting lacks CRDs and roles for a moment, so a refusal is believed only when it is repeated. */
const REFUSALS_AT_START = 4;
const MISSING_AFTER_MS = 9_000;
/** An outage this long could hide a restore of etcd, after which our resourceVersion means something else. */
const RELIST_AFTER_OUTAGE_MS = 2_000;

export class Watch<T extends KubeObject> {
  /** Rejects with a UserError when waiting will not help. */
  readonly synced: Promise<void>;
  restarts = 0;
  #markSynced?: () => void;
  #availability: Availability = 'available';
  #listed = false;
  #everRead = false;
  /** The watch is open, and has not failed at once. */
  #streaming = false;
  readonly #resume: ResumePoint;
  #probedAt = -Infinity;
  #heardAt = performance.now();
  #failingSince?: number;
  #notFoundSince?: number;
  #failures = 0;
  /** Of those failures, the latest ones in a row that waiting will not mend. */
  #refusals = 0;
  readonly #faultTopics = new Set<string>();
  /** Ends the call in progress. */
  #interrupt = new AbortController();
  /** Ends the wait before the next try. */
  #pause = new AbortController();
  #wakeTimer?: NodeJS.Timeout;
  #stopped = false;

  constructor(
    private readonly client: KubeClient,
    private readonly options: WatchOptions<T>,
  ) {
    this.#resume = new ResumePoint(client, options.resource, options.namespace);
    this.synced = new Promise((resolve, reject) => {
      this.#markSynced = resolve;
      this.#run().catch(reject);
    });
  }

  get name(): string {
    return this.options.name ?? this.resource.plural;
  }

  get resource(): Resource {
    return this.options.resource;
  }

  get healthy(): boolean {
    return this.#listed && this.#failingMs < UNHEALTHY_AFTER_MS;
  }

  get availability(): Availability {
    return this.#availability;
  }

  get missing(): boolean {
    return this.#availability === 'missing';
  }

  get silentMs(): number {
    return performance.now() - this.#heardAt;
  }

  /** Reconnects now if nothing has come for a while. Call it when an event is overdue, or a kind may have appeared. */
  probe(): void {
    if (this.#availability !== 'available') {
      // A list in progress is left alone, and a storm of probes makes no storm of calls.
      const wait = Math.max(0, this.#probedAt + PROBE_UNAVAILABLE_EVERY_MS - performance.now());
      if (!this.#wakeTimer) this.#wakeTimer = setTimeout(() => this.#wake(), wait).unref();
    } else if (this.#streaming && this.silentMs > PROBE_SILENCE_MS) {
      this.client.connection.renewSocketsOlderThan(PROBE_SILENCE_MS);
      this.#interrupt.abort();
    }
  }

  stop(): void {
    this.#stopped = true;
    this.#interrupt.abort();
    this.#pause.abort();
    this.#clearFaults();
  }

  #wake(): void {
    [this.#wakeTimer, this.#probedAt] = [undefined, performance.now()];
    this.#pause.abort();
  }

  get #failingMs(): number {
    return performance.now() - (this.#failingSince ?? Infinity);
  }

  async #run(): Promise<void> {
    while (!this.#stopped) {
      [this.#interrupt, this.#pause] = [new AbortController(), new AbortController()];
      const { signal } = this.#interrupt;
      const startedAt = performance.now();
      let pause: number;
      try {
        if (await this.#resume.check(signal)) this.#raise(RESTORED);
        if (!this.#resume.version) await this.#list(signal);
        await this.#watch(signal);
        pause = 250 - (performance.now() - startedAt);
      } catch (error) {
        if (signal.aborted) continue;
        pause = this.#showsUnavailable(error) ? this.#unavailable(error) : this.#fail(error);
      }
      this.restarts += 1;
      if (pause > 0) await sleep(pause, undefined, { signal: this.#pause.signal }).catch(() => undefined);
    }
  }

  async #list(signal: AbortSignal): Promise<void> {
    const unseen = new Set(this.options.keys?.());
    let resourceVersion: string | undefined;
    for await (const page of this.client.pages<T>(this.resource, { ...this.options, signal })) {
      // Taken out of the page, so that they can be freed while the next one is awaited.
      for (const object of page.items?.splice(0) ?? []) {
        const key = keyOf(object.metadata);
        unseen.delete(key);
        this.options.onObject(key, object);
      }
      resourceVersion = page.metadata.resourceVersion;
    }
    for (const key of unseen) this.options.onDelete?.(key);
    this.#listed = true;
    this.#resume.advance(resourceVersion);
  }

  async #watch(signal: AbortSignal): Promise<void> {
    const { namespace, labelSelector, metadataOnly } = this.options;
    const sentAt = performance.now();
    const body = await this.client.open({
      verb: 'watch',
      resource: this.resource,
      ref: { namespace },
      query: {
        watch: true,
        labelSelector,
        allowWatchBookmarks: true,
        resourceVersion: this.#resume.version,
        timeoutSeconds: WATCH_SECONDS,
      },
      headers: metadataOnly ? METADATA_ONLY : undefined,
      timeoutMs: SILENCE_MS,
      signal,
    });
    // A watch can open and then fail at once, which must not reset the backoff.
    const settled = setTimeout(() => this.#succeed(), 100);
    try {
      this.#everRead = true;
      this.#setAvailability('available');
      this.#finishSync();
      const decode = eventDecoder<T>((event) => this.#handle(event));
      for await (const chunk of body) decode(chunk);
      // A server ends a watch early when it shuts down, and the next one may have other data.
      if (performance.now() - sentAt < (WATCH_SECONDS - 1) * 1000) this.#resume.doubt();
    } finally {
      clearTimeout(settled);
      this.#streaming = false;
    }
  }

  #handle(event: WatchEvent<T>): void {
    const { metadata } = event.object;
    if (event.type === 'DELETED') this.options.onDelete?.(keyOf(metadata), event.object);
    else if (event.type !== 'BOOKMARK') this.options.onObject(keyOf(metadata), event.object);
    this.#succeed();
    this.#resume.advance(metadata.resourceVersion);
  }

  #succeed(): void {
    this.#streaming = true;
    this.#heardAt = performance.now();
    this.#failingSince = this.#notFoundSince = undefined;
    this.#failures = this.#refusals = 0;
    this.#clearFaults();
  }

  /** Returns how long to wait before the next try. */
  #fail(error: unknown): number {
    const refusal = asUserError(error, this.resource);
    if (refusal && this.#markSynced && this.#refusals >= REFUSALS_AT_START) throw refusal;
    this.#refusals = refusal ? this.#refusals + 1 : 0;
    this.#failingSince ??= performance.now();
    this.#notFoundSince = undefined;

    // 410: our version is compacted. 504: the server, restored or just started, has not reached it.
    if (hasCode(error, 410, 504)) this.#resume.forget();
    else if (!hasCode(error, 429)) {
      this.#resume.doubt();
      if (this.#failingMs > RELIST_AFTER_OUTAGE_MS) this.#resume.forget();
    }

    // Whatever silenced this socket has probably silenced the others, so nothing waits for their own timeouts.
    const silent = codeOf(error) === 'UND_ERR_BODY_TIMEOUT';
    const reason = silent ? new Error('the connection went silent') : error;
    if (reason instanceof Error && silent) void this.client.connection.close(reason);
    // At the start, a refusal ends the program with its own message.
    if (!hasCode(error, 410) && !(refusal && this.#markSynced)) {
      const lasted = silent || codeOf(error) === 'UND_ERR_HEADERS_TIMEOUT' || this.#failingMs >= UNHEALTHY_AFTER_MS;
      if (lasted) this.#raise(faultOf(reason, this.resource));
    }
    const backoff = pauseAfter(++this.#failures, { first: 100, longest: LONGEST_RETRY_MS });
    return Math.max(backoff, error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0);
  }

  #showsUnavailable(error: unknown): error is ApiError {
    const isRepeated = this.#availability === 'forbidden' || this.#refusals >= REFUSALS_AT_START;
    return this.options.optional === true && (hasCode(error, 404) || (hasCode(error, 403) && isRepeated));
  }

  /** An optional kind cannot be read, which leaves the watch healthy. Returns how long to wait before the next try. */
  #unavailable(error: ApiError): number {
    const notFoundSince = error.code === 404 ? (this.#notFoundSince ?? performance.now()) : undefined;
    const gone =
      notFoundSince !== undefined && (!this.#everRead || performance.now() - notFoundSince > MISSING_AFTER_MS);
    const before = this.#availability;
    [this.#heardAt, this.#notFoundSince] = [performance.now(), notFoundSince];
    [this.#failingSince, this.#failures, this.#listed] = [undefined, 0, true];
    this.#resume.forget();

    // A refusal is a fault only for a kind that we could read before.
    const fault = error.code === 403 && this.#everRead && faultOf(error, this.resource);
    if (fault) this.#raise(fault);
    this.#clearFaults(fault ? fault.topic : undefined);
    if (gone) {
      this.#everRead = false;
      for (const key of [...(this.options.keys?.() ?? [])]) this.options.onDelete?.(key);
    }
    this.#setAvailability(error.code === 403 ? 'forbidden' : gone ? 'missing' : before);
    this.#finishSync();
    return this.#everRead ? LONGEST_RETRY_MS : UNAVAILABLE_POLL_MS;
  }

  #finishSync(): void {
    this.#markSynced?.();
    this.#markSynced = undefined;
  }

  #setAvailability(availability: Availability): void {
    if (availability === this.#availability) return;
    this.#availability = availability;
    this.options.onAvailability?.(availability);
  }

  #raise({ topic, cause }: Fault): void {
    this.#faultTopics.add(topic);
    this.client.faults.raise(topic, cause, this);
  }

  #clearFaults(except?: string): void {
    for (const topic of this.#faultTopics) {
      if (topic === except) continue;
      this.#faultTopics.delete(topic);
      this.client.faults.clear(topic, this);
    }
  }
}
