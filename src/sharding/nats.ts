/** Connecting to NATS. */
import { readFileSync } from 'node:fs';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { NatsError, connect, credsAuthenticator, type ConnectionOptions, type NatsConnection } from 'nats';
import { UserError, messageOf } from '../errors.ts';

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

function read(path: string | undefined, flag: string): string | undefined {
  try {
    return path === undefined ? undefined : readFileSync(path, 'utf8');
  } catch (error) {
    throw new UserError(`Cannot read the file of ${flag} (${messageOf(error)}); correct the path.`);
  }
}

function credentials({ nats, natsCreds, natsUser, natsPassword }: NatsSettings): ConnectionOptions {
  const creds = read(natsCreds, '--nats-creds');
  if (creds !== undefined) {
    const authenticator = credsAuthenticator(Buffer.from(creds.replaceAll('\r\n', '\n')));
    try {
      authenticator();
    } catch {
      throw new UserError(
        `${natsCreds} is not a NATS credentials file; give --nats-creds one that holds a user JWT and its seed.`,
      );
    }
    return { authenticator };
  }
  if (natsUser !== undefined) return { user: natsUser, pass: natsPassword };
  const url = nats.find(({ username }) => username);
  if (!url) return {};
  const [user, pass] = [url.username, url.password].map(decodeURIComponent);
  return pass ? { user, pass } : { token: user };
}

/** The servers without their credentials, for messages. */
export function describeServers({ nats }: NatsSettings): string {
  return nats.map(({ host }) => host).join(',');
}

/** The client would verify a server that is named by its IP address as "localhost". Any named server is as good as another. */
function verifyAsAnyOf(servers: readonly URL[]): (host: string, certificate: PeerCertificate) => Error | undefined {
  return (_, certificate) => {
    const errors = servers.map(({ hostname }) => checkServerIdentity(hostname.replace(/^\[|\]$/g, ''), certificate));
    return errors.includes(undefined) ? undefined : errors[0];
  };
}

/** One try. It fails with a UserError when trying again will not help; once connected, it reconnects for ever. */
export async function connectNats(settings: NatsSettings, name: string): Promise<NatsConnection> {
  const tls = {
    ca: read(settings.natsCa, '--nats-ca'),
    cert: read(settings.natsCert, '--nats-cert'),
    key: read(settings.natsKey, '--nats-key'),
  };
  const secure = Object.values(tls).some(Boolean) || settings.nats.some(({ protocol }) => protocol === 'tls:');
  const verified = { ...tls, checkServerIdentity: verifyAsAnyOf(settings.nats) };
  try {
    return await connect({
      ...credentials(settings),
      name,
      servers: settings.nats.map(({ host }) => host),
      tls: secure ? verified : undefined,
      timeout: 2_000,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 250,
      reconnectJitterTLS: 100,
      pingInterval: 1_000,
      maxPingOut: 3,
      ignoreAuthErrorAbort: true,
      // The addresses that a cluster advertises are often not reachable from here.
      ignoreClusterUpdates: true,
    });
  } catch (error) {
    const where = describeServers(settings);
    const code = error instanceof Error && 'code' in error ? String(error.code) : '';
    if (error instanceof NatsError && error.isAuthError()) {
      throw new UserError(
        `NATS at ${where} refused the credentials; give the right ones with --nats-creds, or --nats-user and --nats-password.`,
      );
    }
    if (/CERT|SIGNATURE|TLS|SSL|SERVER_OPT_NA/.test(code)) {
      throw new UserError(
        `TLS to NATS at ${where} failed (${messageOf(error).trim()}); check --nats-ca, --nats-cert and --nats-key.`,
      );
    }
    throw error;
  }
}

/** For a command that asks once and ends: any failure is the user's to hear. */
export async function withNats<T>(settings: NatsSettings, use: (connection: NatsConnection) => Promise<T>): Promise<T> {
  if (settings.nats.length === 0) throw new UserError('No NATS server is named; give one with --nats or USHER_NATS.');
  const connection = await connectNats(settings, 'usher').catch((error: unknown) => {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `Cannot reach NATS at ${describeServers(settings)} (${messageOf(error)}); check --nats, or forward its port.`,
    );
  });
  try {
    return await use(connection);
  } finally {
    await connection.close();
  }
}
