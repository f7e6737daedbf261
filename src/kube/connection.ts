/** Kept-alive connections with shared credentials. The client library would shake hands for each call. */
import type { RequestOptions } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, ProxyAgent, type Dispatcher } from 'undici';
import { UserError, messageOf } from '../errors.ts';
import type { Kubeconfig } from './kubeconfig.ts';

export interface Session {
  readonly dispatcher: Dispatcher;
  readonly origin: string;
  readonly basePath: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** Token files rotate and exec credentials expire, so both are looked at again this often. */
const REFRESH_MS = 60_000;
/** Time enough to log in through a browser. */
const LOGIN_MS = 120_000;
const RELOAD_AT_MOST_EVERY_MS = 1_000;

export class Connection {
  #config: Kubeconfig;
  #session?: Promise<Session>;
  #openedAt = -Infinity;
  #pool?: { identity: string; dispatcher: Dispatcher };

  constructor(load: () => Kubeconfig) {
    this.#config = load();
  }

  get namespace(): string {
    return this.#config.getContextObject(this.#config.currentContext)?.namespace?.trim() || 'default';
  }

  get server(): string {
    return new URL(this.#config.getCurrentCluster()?.server ?? '').origin;
  }

  session(): Promise<Session> {
    if (!this.#session || performance.now() - this.#openedAt > REFRESH_MS) {
      this.#openedAt = performance.now();
      this.#session = this.#open();
      this.#session.catch(() => (this.#openedAt = performance.now() - REFRESH_MS + RELOAD_AT_MOST_EVERY_MS));
    }
    return this.#session;
  }

  /** After a 401: forgets cached exec credentials and reads the files again. */
  expire(): void {
    if (performance.now() - this.#openedAt < RELOAD_AT_MOST_EVERY_MS) return;
    try {
      this.#config = this.#config.reload();
    } catch {
      // A file that is being rewritten, or a pipe that could be read once. The 401 is the error to report.
    }
    this.#session = undefined;
  }

  async close(): Promise<void> {
    await this.#pool?.dispatcher.destroy();
  }

  async #open(): Promise<Session> {
    const options: RequestOptions = {};
    const gaveUp = sleep(LOGIN_MS, undefined, { ref: false }).then(() => {
      throw new Error('the exec plugin has not ended, and may be asking for input');
    });
    await Promise.race([this.#config.applyToHTTPSOptions(options), gaveUp]).catch((error: unknown) => {
      // A parser's error quotes the plugin's output, which may hold a credential.
      const unreadable =
        this.#config.getCurrentUser()?.exec && (error instanceof SyntaxError || error instanceof TypeError);
      const cause = unreadable
        ? 'the exec plugin printed no ExecCredential'
        : messageOf(error).trim().replace(/\s+/g, ' ') || 'the exec plugin failed';
      throw new UserError(
        `Cannot get the kubeconfig's credentials (${cause}); mend its user, or choose another with --context.`,
      );
    });
    const cluster = this.#config.getCurrentCluster();
    const url = new URL(cluster?.server ?? '');
    const { ca, cert, key, servername, rejectUnauthorized } = options;
    const tls = { ca, cert, key, servername, rejectUnauthorized };
    const identity = JSON.stringify([tls, cluster?.proxyUrl]);
    if (this.#pool?.identity !== identity) {
      void this.#pool?.dispatcher.close().catch(() => undefined);
      const dispatcher = cluster?.proxyUrl
        ? new ProxyAgent({ uri: cluster.proxyUrl, requestTls: tls, keepAliveTimeout: 60_000 })
        : new Agent({ connect: { ...tls, timeout: 5_000 }, keepAliveTimeout: 60_000 });
      this.#pool = { identity, dispatcher };
    }
    const headers = Object.fromEntries(
      Object.entries(options.headers ?? {}).map(([name, value]) => [name, String(value).trim()]),
    );
    if (options.auth) headers.Authorization = `Basic ${Buffer.from(options.auth).toString('base64')}`;
    return {
      dispatcher: this.#pool.dispatcher,
      origin: url.origin,
      basePath: url.pathname.replace(/\/$/, ''),
      headers,
    };
  }
}
