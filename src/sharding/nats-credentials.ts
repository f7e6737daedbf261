/** Who we are to NATS, and whom we trust. Files are read at each connection, so renewed ones need no restart. */
import { readFileSync } from 'node:fs';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { credsAuthenticator, type Auth, type Authenticator } from '@nats-io/transport-node';
import type { ConnectionOptions, TlsOptions } from '@nats-io/transport-node';
import { UserError, codeOf } from '../util/errors.ts';

/** Named as the flags are. */
export interface NatsSettings {
  readonly nats: readonly URL[];
  readonly natsPrefix: string;
  readonly natsCreds?: string;
  readonly natsUser?: string;
  readonly natsPassword?: string;
  readonly natsCa?: string;
  readonly natsCert?: string;
  readonly natsKey?: string;
}

function read(path: string, flag: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    // The path is not quoted, since people put the secret itself there by mistake.
    throw new UserError(`Cannot read the file of ${flag} (${codeOf(error)}); correct the path.`);
  }
}

function readCreds(path: string): Authenticator {
  const authenticator = credsAuthenticator(Buffer.from(read(path, '--nats-creds').replaceAll('\r\n', '\n')));
  try {
    authenticator();
  } catch {
    throw new UserError(
      `${path} is not a NATS credentials file; give --nats-creds one that holds a user JWT and its seed.`,
    );
  }
  return authenticator;
}

export function loginOptions({ nats, natsCreds, natsUser, natsPassword }: NatsSettings): ConnectionOptions {
  if (natsCreds !== undefined) {
    let latest = readCreds(natsCreds);
    const authenticator = (nonce?: string): Auth => {
      try {
        latest = readCreds(natsCreds);
      } catch {
        // The file may be half written. An error here would make the client give up for good.
      }
      return latest(nonce);
    };
    return { authenticator };
  }
  if (natsUser !== undefined) return { user: natsUser, pass: natsPassword };
  const url = nats.find(({ username }) => username);
  if (!url) return {};
  const [user, pass] = [url.username, url.password].map(decodeURIComponent);
  return pass ? { user, pass } : { token: user };
}

/** The client would verify a server that is named by its IP address as "localhost", so we compare with every name given. */
function verifyAsAnyOf(servers: readonly URL[]): (host: string, certificate: PeerCertificate) => Error | undefined {
  return (_, certificate) => {
    const errors = servers.map(({ hostname }) => checkServerIdentity(hostname.replace(/^\[|\]$/g, ''), certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

export function demandsTls({ nats, natsCa, natsCert, natsKey }: NatsSettings): boolean {
  return Boolean(natsCa ?? natsCert ?? natsKey) || nats.some(({ protocol }) => protocol === 'tls:');
}

export function tlsOptions({ nats, natsCa, natsCert, natsKey }: NatsSettings): TlsOptions {
  for (const [flag, path] of Object.entries({ '--nats-ca': natsCa, '--nats-cert': natsCert, '--nats-key': natsKey }))
    if (path !== undefined) read(path, flag);
  const options = { caFile: natsCa, certFile: natsCert, keyFile: natsKey, checkServerIdentity: verifyAsAnyOf(nats) };
  return options;
}
