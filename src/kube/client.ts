/** Calls to the API server, as plain JSON: the library's typed APIs drop fields that they do not know. */
import type { Dispatcher } from 'undici';
import { z } from 'zod';
import { Faults } from '../faults.ts';
import { ServerClock } from './clock.ts';
import { Connection } from './connection.ts';
import { ApiError, hasCode } from './errors.ts';
import { loadKubeconfig, type KubeconfigChoice } from './kubeconfig.ts';
import { RateLimit } from './rate-limit.ts';
import { pathOf, type KubeObject, type Metadata, type Ref, type Resource } from './resources.ts';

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
  /** Calls a second, watches aside. */
  readonly qps?: number;
  readonly userAgent?: string;
  /** `code` is 0 when no answer came. */
  readonly onCall?: (verb: Verb, resource: Resource, code: number) => void;
}

export interface Selection {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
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

export interface Page<T> {
  metadata: { resourceVersion: string; continue?: string };
  items: T[] | null;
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
const statusSchema = z.object({
  message: z.string(),
  details: z
    .object({ causes: z.array(z.object({ reason: z.string().optional() })) })
    .optional()
    .catch(undefined),
});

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

export class KubeClient {
  readonly connection: Connection;
  readonly faults = new Faults();
  readonly #clock = new ServerClock();
  readonly #limit?: RateLimit;

  constructor(private readonly options: ClientOptions) {
    this.connection = new Connection(() => loadKubeconfig(options));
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

  async open(call: Call): Promise<Dispatcher.ResponseData['body']> {
    const { verb, resource, timeoutMs = TIMEOUT_MS } = call;
    if (verb !== 'watch') await this.#limit?.take(call.background);
    const { dispatcher, origin, basePath, headers } = await this.connection.session();
    const query = Object.entries(call.query ?? {}).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(
      query.map(([name, value]): [string, string] => [name, String(value)]),
    ).toString();
    let code = 0;
    const sentAt = performance.now();
    try {
      const response = await dispatcher.request({
        origin,
        path: basePath + pathOf(resource, call.ref, call.subresource) + (search && `?${search}`),
        method: METHODS[verb],
        headers: {
          ...headers,
          'user-agent': this.options.userAgent ?? 'kueue-usher',
          accept: 'application/json',
          'content-type': 'application/json',
          ...call.headers,
        },
        body: call.body,
        signal: call.signal,
        headersTimeout: verb === 'watch' ? TIMEOUT_MS : timeoutMs,
        bodyTimeout: timeoutMs,
      });
      code = response.statusCode;
      this.#clock.learn(String(response.headers.date), sentAt, performance.now());
      if (code < 300) return response.body;
      const status = statusSchema.safeParse(await response.body.json().catch(() => undefined)).data;
      if (code === 401) this.connection.expire();
      throw new ApiError(
        code,
        status?.message ?? `HTTP ${code}`,
        Number(response.headers['retry-after']) * 1000 || undefined,
        status?.details?.causes.flatMap(({ reason }) => reason ?? []),
      );
    } finally {
      this.options.onCall?.(verb, resource, code);
    }
  }

  async send<T>(call: Call): Promise<T> {
    return (await (await this.open(call)).json()) as T;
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

  async *pages<T>(resource: Resource, options: ListOptions = {}): AsyncGenerator<Page<T>> {
    const { namespace, labelSelector, fieldSelector, metadataOnly, signal } = options;
    const headers = metadataOnly ? acceptMetadata('PartialObjectMetadataList') : undefined;
    let next: string | undefined;
    do {
      const query = { limit: PAGE_SIZE, continue: next, labelSelector, fieldSelector };
      const page: Page<T> = await this.send({
        verb: 'list',
        resource,
        ref: { namespace },
        query,
        headers,
        signal,
        timeoutMs: 60_000,
      });
      yield page;
      next = page.metadata.continue;
    } while (next);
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
    // The answer lists all that was deleted, which nobody needs.
    await (await this.open({ verb: 'deletecollection', ...call })).dump({ limit: Number.MAX_SAFE_INTEGER });
  }

  close(): Promise<void> {
    return this.connection.close();
  }
}
