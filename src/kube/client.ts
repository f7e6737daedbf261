/** Calls to the API server, as plain JSON: the library's typed APIs drop fields that they do not know. */
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../util/errors.ts';
import { Faults } from '../util/faults.ts';
import { ServerClock } from './clock.ts';
import { Connection } from './connection.ts';
import { ApiError, apiErrorOf, hasCode, isCertificateError } from './errors.ts';
import { loadKubeconfig, type KubeconfigChoice } from './kubeconfig.ts';
import { readPages, type Page } from './pages.ts';
import { RateLimit } from './rate-limit.ts';
import { pathOf, type KubeObject, type Metadata, type Ref, type Resource } from './resources.ts';
import { streamed, whole, type Stream, type Transport } from './transport.ts';

export type Verb = 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete' | 'deletecollection';

export interface Call {
  readonly verb: Verb;
  readonly resource: Resource;
  readonly ref?: Ref;
  readonly subresource?: string;
  readonly query?: Record<string, string | number | boolean | undefined>;
  readonly body?: string;
  readonly headers?: Record<string, string>;
  readonly background?: boolean;
  readonly signal?: AbortSignal;
  readonly timeoutMs?: number;
}

export interface ClientOptions extends KubeconfigChoice {
  /** Calls a second, watches aside. A client with a limit leaves it to its caller to plan again after a 429. */
  readonly qps?: number;
  readonly userAgent?: string;
  /** `code` is 0 when no answer came. */
  readonly onCall?: (verb: Verb, resource: Resource, code: number) => void;
}

export interface Selection {
  readonly namespace?: string;
  readonly labelSelector?: string;
}

export interface ListOptions extends Selection {
  readonly metadataOnly?: boolean;
  readonly signal?: AbortSignal;
}

/** An object to send; the resource supplies its apiVersion and kind. */
export interface Draft {
  metadata: Ref & Partial<Metadata>;
  [field: string]: unknown;
}

const METHODS = {
  get: 'GET',
  list: 'GET',
  watch: 'GET',
  create: 'POST',
  update: 'PUT',
  patch: 'PATCH',
  delete: 'DELETE',
  deletecollection: 'DELETE',
} as const;
const TIMEOUT_MS = 15_000;
const PAGE_SIZE = 500;
/** As kubectl does. */
const MOST_RETRIES = 10;

function acceptMetadata(as: 'PartialObjectMetadata' | 'PartialObjectMetadataList'): Record<string, string> {
  return { accept: `application/json;as=${as};g=meta.k8s.io;v=v1,application/json` };
}

/** Asks for an object's metadata alone, which spares both sides its pod templates. */
export const METADATA_ONLY = acceptMetadata('PartialObjectMetadata');

/** The server reads an apply as YAML, which refuses or folds some characters that JSON leaves bare. */
function asYaml(body: object): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(body).replace(/[\u007f-\u009f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}

function queryOf({ query }: Call): string {
  if (!query) return '';
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `?${new URLSearchParams(given.map(([name, value]): [string, string] => [name, String(value)]))}`;
}

/** How long the server asks us to wait before sending the same call again, if it does. */
function retryDelay(error: unknown, { verb }: Call): number | undefined {
  if (!(error instanceof ApiError)) return undefined;
  if (error.code === 429) return error.retryAfterMs ?? 1_000;
  // A write that failed in the server may have been made all the same.
  return error.code >= 500 && METHODS[verb] === 'GET' ? error.retryAfterMs : undefined;
}

export class KubeClient {
  readonly connection: Connection;
  readonly faults = new Faults();
  readonly #clock = new ServerClock();
  readonly #limit?: RateLimit;

  constructor(private readonly options: ClientOptions) {
    this.connection = new Connection(loadKubeconfig(options));
    this.#limit = options.qps ? new RateLimit(options.qps) : undefined;
  }

  /** The API server's time, in milliseconds since 1970. Until its first answer, the local time. */
  now(): number {
    return this.#clock.now();
  }

  /** What to add to the local clock to get the API server's. It is 0 while they agree. */
  get clockOffsetMs(): number {
    const offset = this.now() - Date.now();
    return Math.abs(offset) > 1 ? offset : 0;
  }

  /** For a watch. The caller must read the stream to its end, or destroy it. */
  open(call: Call): Promise<Stream> {
    return this.#attempt(call, streamed);
  }

  async send<T>(call: Call): Promise<T> {
    return JSON.parse(await this.#text(call)) as T;
  }

  /** Undefined when there is no such object. */
  async get<T>(resource: Resource, ref: Ref): Promise<T | undefined> {
    try {
      return await this.send<T>({ verb: 'get', resource, ref });
    } catch (error) {
      if (hasCode(error, 404)) return undefined;
      throw error;
    }
  }

  pages<T>(resource: Resource, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, metadataOnly, signal } = options;
    const headers = {
      ...(metadataOnly && acceptMetadata('PartialObjectMetadataList')),
      ...(this.connection.acceptsGzip && { 'accept-encoding': 'gzip' }),
    };
    const call = { verb: 'list', resource, ref: { namespace }, headers, signal, timeoutMs: 60_000 } as const;
    return readPages((token) => this.#text({ ...call, query: { limit: PAGE_SIZE, continue: token, labelSelector } }));
  }

  /**
   * The resourceVersion that a list would have now. It asks for one object, since a selector that matches
   * nothing would make the server read them all.
   */
  async currentVersion(resource: Resource, namespace?: string, signal?: AbortSignal): Promise<string> {
    const headers = acceptMetadata('PartialObjectMetadataList');
    const call = { resource, ref: { namespace }, query: { limit: 1 }, headers, signal };
    return (await this.send<Page<KubeObject>>({ verb: 'list', ...call })).metadata.resourceVersion;
  }

  async list<T>(resource: Resource, options?: ListOptions): Promise<T[]> {
    const items: T[] = [];
    for await (const page of this.pages<T>(resource, options)) items.push(...(page.items ?? []));
    return items;
  }

  create<T = KubeObject>(resource: Resource, object: Draft, more?: Partial<Call>): Promise<T> {
    const body = JSON.stringify({ apiVersion: resource.apiVersion, kind: resource.kind, ...object });
    return this.send({ verb: 'create', resource, ref: { namespace: object.metadata.namespace }, body, ...more });
  }

  update<T = KubeObject>(resource: Resource, object: Draft, subresource?: string): Promise<T> {
    const body = JSON.stringify({ apiVersion: resource.apiVersion, kind: resource.kind, ...object });
    return this.send({ verb: 'update', resource, ref: object.metadata, subresource, body });
  }

  /** A forced server-side apply. */
  apply<T = KubeObject>(resource: Resource, object: Draft, fieldManager: string, more?: Partial<Call>): Promise<T> {
    return this.send({
      verb: 'patch',
      resource,
      ref: object.metadata,
      body: asYaml({ apiVersion: resource.apiVersion, kind: resource.kind, ...object }),
      ...more,
      query: { fieldManager, force: true },
      headers: { 'content-type': 'application/apply-patch+yaml', ...more?.headers },
    });
  }

  merge<T = KubeObject>(resource: Resource, ref: Ref, patch: object, more?: Partial<Call>): Promise<T> {
    const headers = { 'content-type': 'application/merge-patch+json', ...more?.headers };
    return this.send({ verb: 'patch', resource, ref, body: JSON.stringify(patch), ...more, headers });
  }

  /** False when it was already gone. */
  async delete(
    resource: Resource,
    ref: Ref,
    preconditions?: { uid: string; resourceVersion?: string },
  ): Promise<boolean> {
    try {
      await this.send({ verb: 'delete', resource, ref, body: JSON.stringify({ preconditions }) });
      return true;
    } catch (error) {
      if (hasCode(error, 404)) return false;
      throw error;
    }
  }

  /** Deletes every object in the namespace that has the labels, in one call. */
  async deleteCollection(resource: Resource, namespace: string, labelSelector: string): Promise<void> {
    // An empty selector would match everything.
    if (!labelSelector) throw new Error('deleteCollection needs a label selector');
    const call = { resource, ref: { namespace }, query: { labelSelector }, timeoutMs: 60_000 };
    // The answer lists all that was deleted, and is not worth parsing.
    await this.#text({ verb: 'deletecollection', ...call });
  }

  close(): Promise<void> {
    return this.connection.close();
  }

  #text(call: Call): Promise<string> {
    // Giving up in the middle of a list would waste the pages already read.
    const waits = !this.#limit || call.query?.continue !== undefined;
    return waits ? this.#retrying(call) : this.#attempt(call, whole);
  }

  async #retrying(call: Call): Promise<string> {
    for (let retries = 0; ; retries++) {
      try {
        return await this.#attempt(call, whole);
      } catch (error) {
        const delay = retryDelay(error, call);
        if (delay === undefined || retries === MOST_RETRIES) throw error;
        await sleep(delay, undefined, { signal: call.signal });
      }
    }
  }

  async #attempt<T>(call: Call, transport: Transport<T>): Promise<T> {
    const { verb, resource, timeoutMs = TIMEOUT_MS } = call;
    if (verb !== 'watch') await this.#limit?.take(call.background);
    const { dispatcher, origin, basePath, headers } = await this.connection.session();
    const request = {
      origin,
      path: basePath + pathOf(resource, call.ref, call.subresource) + queryOf(call),
      method: METHODS[verb],
      headers: {
        'user-agent': this.options.userAgent ?? 'kueue-usher',
        ...headers,
        accept: 'application/json',
        'content-type': 'application/json',
        ...call.headers,
      },
      body: call.body,
      signal: call.signal,
      headersTimeout: verb === 'watch' ? TIMEOUT_MS : timeoutMs,
      bodyTimeout: timeoutMs,
    };
    let code = 0;
    let retryAfter: unknown;
    const sentAt = performance.now();
    try {
      const answer = await transport(dispatcher, request, (status, answered) => {
        [code, retryAfter] = [status, answered['retry-after']];
        this.#clock.learn(String(answered.date), sentAt, performance.now());
      });
      if ('body' in answer) return answer.body;
      throw apiErrorOf(code, answer.refusal, retryAfter);
    } catch (error) {
      if (code === 401 || isCertificateError(error)) this.connection.expire();
      if (codeOf(error) === 'UND_ERR_HEADERS_TIMEOUT') this.connection.renewSockets(dispatcher);
      throw error;
    } finally {
      this.options.onCall?.(verb, resource, code);
    }
  }
}
