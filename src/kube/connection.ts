/** Kept-alive connections to the API server, with credentials that are renewed. */
import { Agent, ProxyAgent, type Dispatcher } from 'undici';
import { Credentials, type Tls } from './credentials.ts';
import type { Kubeconfig } from './kubeconfig.ts';

export interface Session {
  readonly dispatcher: Dispatcher;
  readonly origin: string;
  readonly basePath: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** Token files rotate and exec credentials expire, so both are looked at again this often. */
const REFRESH_MS = 60_000;
const RELOAD_AT_MOST_EVERY_MS = 1_000;
/** Firewalls forget an idle connection without telling either end, some after 30 s. */
const KEEP_IDLE_MS = 25_000;
const CONNECT_MS = 5_000;

function newPool(tls: Tls, proxy?: string | null): Dispatcher {
  const options = { keepAliveTimeout: KEEP_IDLE_MS, connectTimeout: CONNECT_MS };
  return proxy ? new ProxyAgent({ ...options, uri: proxy, requestTls: tls }) : new Agent({ ...options, connect: tls });
}

export class Connection {
  #credentials: Credentials;
  #session?: Promise<Session>;
  #openedAt = -Infinity;
  /** What the pool was made with. A renewed certificate needs new sockets. */
  #poolSettings?: string;
  #pool?: Dispatcher;
  #poolMadeAt = 0;
  /** Also holds the pools that take no new call, but still have calls in flight. */
  readonly #pools = new Set<Dispatcher>();

  constructor(config: Kubeconfig) {
    this.#credentials = new Credentials(config);
  }

  get namespace(): string {
    return this.#credentials.config.namespace;
  }

  get server(): string {
    return new URL(this.#credentials.config.cluster.server).origin;
  }

  get acceptsGzip(): boolean {
    return !this.#credentials.config.cluster['disable-compression'];
  }

  session(): Promise<Session> {
    if (!this.#session || performance.now() - this.#openedAt > REFRESH_MS) {
      this.#openedAt = performance.now();
      this.#session = this.#open();
      this.#session.catch(() => (this.#openedAt = performance.now() - REFRESH_MS + RELOAD_AT_MOST_EVERY_MS));
    }
    return this.#session;
  }

  /** After a refused credential or certificate: forgets a plugin's token, and reads the files again. */
  expire(): void {
    if (performance.now() - this.#openedAt < RELOAD_AT_MOST_EVERY_MS) return;
    try {
      this.#credentials = new Credentials(this.#credentials.config.reload());
    } catch {
      // The file is being rewritten, or is a pipe that could be read once. The refusal is the error to report.
    }
    this.#session = undefined;
  }

  /** For when the idle sockets may be dead: later calls get new ones, and the calls in flight go on. */
  renewSockets(pool = this.#pool): void {
    if (!pool || pool !== this.#pool) return;
    this.#pool = undefined;
    const forget = (): boolean => this.#pools.delete(pool);
    pool.close().then(forget, forget);
  }

  renewSocketsOlderThan(ageMs: number): void {
    if (performance.now() - this.#poolMadeAt > ageMs) this.renewSockets();
  }

  /** Ends every socket. The calls in flight fail with `cause`, and later calls get new sockets. */
  async close(cause: Error | null = null): Promise<void> {
    const pools = [...this.#pools];
    this.#pools.clear();
    // Without a cause the client is done, and a late call must fail and not open a socket.
    if (cause) this.#pool = undefined;
    await Promise.all(pools.map((pool) => pool.destroy(cause)));
  }

  async #open(): Promise<Session> {
    const { server, 'proxy-url': proxy } = this.#credentials.config.cluster;
    const { tls, headers } = await this.#credentials.login();
    const settings = JSON.stringify([tls, proxy]);
    if (settings !== this.#poolSettings) this.renewSockets();
    this.#poolSettings = settings;
    const pool = (): Dispatcher => {
      if (this.#pool) return this.#pool;
      [this.#pool, this.#poolMadeAt] = [newPool(tls, proxy), performance.now()];
      this.#pools.add(this.#pool);
      return this.#pool;
    };
    const url = new URL(server);
    return {
      get dispatcher() {
        return pool();
      },
      origin: url.origin,
      basePath: url.pathname.replace(/\/$/, ''),
      headers,
    };
  }
}
