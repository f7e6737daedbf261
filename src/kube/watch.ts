/** Lists, then watches, one kind of object for as long as it is wanted. */
import { setTimeout as sleep } from 'node:timers/promises';
import { METADATA_ONLY, type KubeClient, type Selection } from './client.ts';
import { ApiError, asUserError, hasCode } from './errors.ts';
import { keyOf, type KubeObject, type Resource } from './resources.ts';
import { watchEvents, type WatchEvent } from './watch-events.ts';

/** `missing` means that the server does not serve the kind, and `forbidden` that we may not read it. */
export type Availability = 'available' | 'missing' | 'forbidden';

export interface WatchOptions<T> extends Selection {
  readonly resource: Resource;
  readonly metadataOnly?: boolean;
  /** The kind may be missing or forbidden, and may come later. */
  readonly optional?: boolean;
  readonly onObject: (key: string, object: T) => void;
  readonly onDelete?: (key: string, last?: T) => void;
  /** What the receiver holds, so that a relist can report the deletions that it missed. */
  readonly keys?: () => Iterable<string>;
  /** Called at each change. A watch starts as `available`. */
  readonly onAvailability?: (availability: Availability) => void;
  /** Called once for each run of failures. */
  readonly onError?: (error: unknown) => void;
}

/** The server ends each watch after this long, so a longer silence means a dead connection. */
const WATCH_SECONDS = 30;
const SILENCE_MS = (WATCH_SECONDS + 5) * 1000;
const PROBE_SILENCE_MS = 4_000;
const LONGEST_RETRY_MS = 2_000;
const MISSING_CRD_POLL_MS = 10_000;
const UNHEALTHY_AFTER_MS = 1_000;

export class Watch<T extends KubeObject> {
  /** Rejects with a UserError when waiting will not help. */
  readonly synced: Promise<void>;
  restarts = 0;
  #resourceVersion?: string;
  #heardAt = performance.now();
  #failingSince?: number;
  #failures = 0;
  /** Of those failures, the latest ones in a row that the server itself gave. An outage before them does not count. */
  #refusals = 0;
  #listed = false;
  #interrupt = new AbortController();
  #stopped = false;
  #availability: Availability = 'available';

  constructor(
    private readonly client: KubeClient,
    private readonly options: WatchOptions<T>,
  ) {
    this.synced = new Promise((resolve, reject) => void this.#run(resolve).catch(reject));
  }

  get resource(): Resource {
    return this.options.resource;
  }

  get healthy(): boolean {
    return this.#listed && performance.now() - (this.#failingSince ?? Infinity) < UNHEALTHY_AFTER_MS;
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

  /** Reconnects now if nothing has come for a while: for when an event is known to be overdue. */
  probe(): void {
    if (
      this.#availability !== 'available' ||
      (this.#failures === 0 && this.#resourceVersion && this.silentMs > PROBE_SILENCE_MS)
    )
      this.#interrupt.abort();
  }

  stop(): void {
    this.#stopped = true;
    this.#interrupt.abort();
  }

  async #run(onSynced: () => void): Promise<void> {
    let synced = false;
    const markSynced = (): void => {
      synced = true;
      onSynced();
    };
    while (!this.#stopped) {
      this.#interrupt = new AbortController();
      const { signal } = this.#interrupt;
      const startedAt = performance.now();
      let pause: number;
      try {
        if (!this.#resourceVersion) await this.#list(signal);
        await this.#watch(signal, markSynced);
        pause = 250 - (performance.now() - startedAt);
      } catch (error) {
        if (signal.aborted) continue;
        // A server that is starting lacks CRDs and roles for a moment, which must not empty the store.
        if (this.options.optional && hasCode(error, 403, 404)) {
          const lasted = !synced || ++this.#refusals > 8;
          if (error.code === 403) {
            if (synced && this.#availability === 'available')
              this.client.faults.raise(`watch:${this.resource.plural}`, error.message);
            this.#setAvailability('forbidden');
          } else if (lasted) {
            this.#finishList(new Set(this.options.keys?.()));
            this.#setAvailability('missing');
          }
          this.#resourceVersion = this.#failingSince = undefined;
          this.#listed = true;
          markSynced();
          pause = lasted ? MISSING_CRD_POLL_MS : 1_000;
        } else {
          const refusal = asUserError(error, this.resource);
          // A server that is starting refuses and lacks things for a moment.
          if (refusal && !synced && this.#refusals >= 4) throw refusal;
          this.#refusals = refusal ? this.#refusals + 1 : 0;
          pause = this.#fail(error, synced || !refusal);
        }
      }
      this.restarts += 1;
      if (pause > 0) await sleep(pause, undefined, { signal }).catch(() => undefined);
    }
  }

  #setAvailability(availability: Availability): void {
    if (availability === this.#availability) return;
    this.#availability = availability;
    this.options.onAvailability?.(availability);
  }

  #succeed(): void {
    this.client.faults.clear(`watch:${this.resource.plural}`);
    this.#heardAt = performance.now();
    this.#failingSince = undefined;
    this.#failures = this.#refusals = 0;
  }

  #fail(error: unknown, report: boolean): number {
    // 410: our version is compacted. 504: the server, restored or just started, has not reached it.
    if (hasCode(error, 410, 504)) this.#resourceVersion = undefined;
    if (this.#failures === 0 && report && !hasCode(error, 410, 429)) this.options.onError?.(error);
    this.#failingSince ??= performance.now();
    const backoff = Math.min(100 * 2 ** this.#failures++, LONGEST_RETRY_MS);
    return Math.max(backoff, error instanceof ApiError ? (error.retryAfterMs ?? 0) : 0);
  }

  async #list(signal: AbortSignal): Promise<void> {
    const unseen = new Set(this.options.keys?.());
    let resourceVersion: string | undefined;
    for await (const page of this.client.pages<T>(this.resource, { ...this.options, signal })) {
      // Taken out of the page, so that they die young while the next one is awaited.
      for (const object of page.items?.splice(0) ?? []) {
        const key = keyOf(object.metadata);
        unseen.delete(key);
        this.options.onObject(key, object);
      }
      resourceVersion = page.metadata.resourceVersion;
    }
    this.#finishList(unseen);
    this.#resourceVersion = resourceVersion;
  }

  #finishList(gone: Set<string>): void {
    for (const key of gone) this.options.onDelete?.(key);
    this.#listed = true;
  }

  async #watch(signal: AbortSignal, onOpen: () => void): Promise<void> {
    const body = await this.client.open({
      verb: 'watch',
      resource: this.resource,
      ref: { namespace: this.options.namespace },
      query: {
        labelSelector: this.options.labelSelector,
        fieldSelector: this.options.fieldSelector,
        watch: true,
        allowWatchBookmarks: true,
        resourceVersion: this.#resourceVersion,
        timeoutSeconds: WATCH_SECONDS,
      },
      headers: this.options.metadataOnly ? METADATA_ONLY : undefined,
      timeoutMs: SILENCE_MS,
      signal,
    });
    this.#setAvailability('available');
    onOpen();
    // A watch can open and then fail at once, which must not reset the backoff.
    const settled = setTimeout(() => this.#succeed(), 100);
    try {
      for await (const event of watchEvents<T>(body)) this.#handle(event);
    } finally {
      clearTimeout(settled);
    }
  }

  #handle(event: WatchEvent<T>): void {
    const { metadata } = event.object;
    if (event.type === 'DELETED') this.options.onDelete?.(keyOf(metadata), event.object);
    else if (event.type !== 'BOOKMARK') this.options.onObject(keyOf(metadata), event.object);
    this.#resourceVersion = metadata.resourceVersion;
    this.#succeed();
  }
}
