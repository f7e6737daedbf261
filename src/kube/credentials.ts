/** Turns a kubeconfig's cluster and user into TLS options and headers. Files are read again at each call. */
import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Authenticator } from '@kubernetes/client-node/dist/auth.js';
import { UserError, messageOf } from '../util/errors.ts';
import type { Kubeconfig } from './kubeconfig.ts';

export type Tls = Pick<RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;

export interface Login {
  readonly tls: Tls;
  readonly headers: Record<string, string>;
}

/** Time enough to log in through a browser. */
const LOGIN_MS = 120_000;

/** The client library takes long to load, so only the one module that a user needs is imported. */
const PLUGINS: Readonly<Record<string, () => Promise<Authenticator>>> = {
  exec: async () => new (await import('@kubernetes/client-node/dist/exec_auth.js')).ExecAuth(),
  tokenFile: async () => new (await import('@kubernetes/client-node/dist/file_auth.js')).FileAuth(),
  oidc: async () => new (await import('@kubernetes/client-node/dist/oidc_auth.js')).OpenIDConnectAuth(),
  gcp: async () => new (await import('@kubernetes/client-node/dist/gcp_auth.js')).GoogleCloudPlatformAuth(),
  azure: async () => new (await import('@kubernetes/client-node/dist/azure_auth.js')).AzureAuth(),
};

function pem(path?: string | null, base64?: string | null): string | undefined {
  if (path) return readFileSync(path, 'utf8');
  return base64 ? Buffer.from(base64, 'base64').toString() : undefined;
}

export class Credentials {
  /** It remembers a token until that expires. */
  #plugin?: Authenticator;

  constructor(readonly config: Kubeconfig) {}

  async login(): Promise<Login> {
    try {
      return await this.#login();
    } catch (error) {
      // A parser's error quotes the plugin's output, which may hold a credential.
      const unreadable = this.config.user.exec && (error instanceof SyntaxError || error instanceof TypeError);
      const cause = unreadable
        ? 'the exec plugin printed no ExecCredential'
        : messageOf(error).trim().replace(/\s+/g, ' ') || 'the exec plugin failed';
      throw new UserError(
        `Cannot get the kubeconfig's credentials (${cause}); mend its user, or choose another with --context.`,
      );
    }
  }

  async #login(): Promise<Login> {
    const { cluster, user } = this.config;
    const headers: Record<string, string> = user.as ? { 'Impersonate-User': user.as } : {};
    const options: Tls & Pick<Login, 'headers'> = {
      ca: pem(cluster['certificate-authority'], cluster['certificate-authority-data']),
      cert: pem(user['client-certificate'], user['client-certificate-data']),
      key: pem(user['client-key'], user['client-key-data']),
      servername: cluster['tls-server-name'] || undefined,
      rejectUnauthorized: cluster['insecure-skip-tls-verify'] ? false : undefined,
      headers,
    };
    await this.#applyPlugin(options);
    const token = user.token || (user.tokenFile && readFileSync(user.tokenFile, 'utf8'));
    if (token) headers.Authorization = `Bearer ${token}`;
    if (user.username)
      headers.Authorization = `Basic ${Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64')}`;
    if (headers.Authorization) headers.Authorization = headers.Authorization.trim();
    const { headers: _headers, ...tls } = options;
    return { tls, headers };
  }

  async #applyPlugin(options: RequestOptions): Promise<void> {
    const { exec, 'auth-provider': authProvider } = this.config.user;
    this.#plugin ??= await PLUGINS[exec ? 'exec' : (authProvider?.name ?? '')]?.();
    if (!this.#plugin) return;
    const gaveUp = sleep(LOGIN_MS, undefined, { ref: false }).then(() => {
      throw new Error('the exec plugin has not ended, and may be asking for input');
    });
    await Promise.race([this.#plugin.applyAuthentication({ name: 'user', exec, authProvider }, options), gaveUp]);
  }
}
