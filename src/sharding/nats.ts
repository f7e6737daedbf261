/** Connecting to NATS. */
import { setTimeout as sleep } from 'node:timers/promises';
import { AuthorizationError, TimeoutError, UserAuthenticationExpiredError, connect } from '@nats-io/transport-node';
import type { ConnectionOptions, NatsConnection, Subscription, TlsOptions } from '@nats-io/transport-node';
import { UserError, codeOf, messageOf } from '../util/errors.ts';
import { demandsTls, loginOptions, tlsOptions, type NatsSettings } from './nats-credentials.ts';

export interface Link {
  readonly connection: NatsConnection;
  /** The client reads this object again whenever it reconnects. */
  readonly tls?: TlsOptions;
}

const TUNING: ConnectionOptions = {
  timeout: 2_000,
  maxReconnectAttempts: -1,
  reconnectTimeWait: 250,
  reconnectJitterTLS: 100,
  pingInterval: 1_000,
  maxPingOut: 3,
  ignoreAuthErrorAbort: true,
  // The addresses that a cluster advertises are often not reachable from here.
  ignoreClusterUpdates: true,
  // Otherwise the client takes a stack trace for each history record.
  noAsyncTraces: true,
};
const GREETING_MS = 400;
const RESUBSCRIBE_MS = 1_000;

/** The servers without their credentials, for messages. */
export function describeServers({ nats }: NatsSettings): string {
  return nats.map(({ host }) => host).join(',');
}

/** A server greets first, unless it has `handshake_first` and waits for TLS. So when no greeting comes, we try both. */
async function dial(settings: NatsSettings, name: string): Promise<Link> {
  const options = { ...TUNING, ...loginOptions(settings), name, servers: settings.nats.map(({ host }) => host) };
  const files = tlsOptions(settings);
  const attempt = async (tls?: TlsOptions): Promise<Link> => ({ connection: await connect({ ...options, tls }), tls });

  const usual = attempt(demandsTls(settings) ? files : undefined);
  const prompt = await Promise.race([usual, sleep(GREETING_MS)]);
  if (prompt) return prompt;
  const attempts = [usual, attempt({ ...files, handshakeFirst: true })];
  const link = await Promise.any(attempts).catch(({ errors: [ofUsual, ofTlsFirst] }: AggregateError) => {
    // These are what TLS makes of a greeting in plain text.
    const greeted = /WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG/.test(codeOf(ofTlsFirst));
    throw greeted || isRefusal(ofUsual) ? ofUsual : ofTlsFirst;
  });
  for (const each of attempts)
    each.then((other) => (other === link ? undefined : other.connection.close())).catch(() => undefined);
  return link;
}

function isLoginError(error: unknown): boolean {
  // A login that merely took too long is worth another try.
  if (error instanceof AuthorizationError) return !/timeout/i.test(error.message);
  return error instanceof UserAuthenticationExpiredError;
}

function isTlsError(error: unknown): boolean {
  return /CERT|SIGNATURE|TLS|SSL/.test(codeOf(error)) || messageOf(error).includes("'tls'");
}

function isRefusal(error: unknown): boolean {
  return isLoginError(error) || isTlsError(error);
}

/** One try. It fails with a UserError when trying again will not help; once connected, it reconnects for ever. */
export async function openLink(settings: NatsSettings, name: string): Promise<Link> {
  try {
    return await dial(settings, name);
  } catch (error) {
    const where = describeServers(settings);
    if (isLoginError(error)) {
      throw new UserError(
        `NATS at ${where} refused the credentials; give the right ones with --nats-creds, or --nats-user and --nats-password.`,
      );
    }
    if (isTlsError(error)) {
      throw new UserError(
        `TLS to NATS at ${where} failed (${messageOf(error).trim()}); check --nats-ca, --nats-cert and --nats-key.`,
      );
    }
    throw error;
  }
}

export async function connectNats(settings: NatsSettings, name: string): Promise<NatsConnection> {
  return (await openLink(settings, name)).connection;
}

/** The client drops a subscription that NATS refuses, so this one asks again until it is allowed. Returns what ends it. */
export function keepSubscribed(
  connection: NatsConnection,
  subject: string,
  receive: (text: string) => void,
): () => void {
  let subscription: Subscription | undefined;
  let retry: NodeJS.Timeout | undefined;
  const subscribe = (): void => {
    if (connection.isClosed()) return;
    subscription = connection.subscribe(subject, {
      callback: (error, message) => {
        if (error) retry = setTimeout(subscribe, RESUBSCRIBE_MS).unref();
        else receive(message.string());
      },
    });
  };
  subscribe();
  return () => {
    clearTimeout(retry);
    subscription?.unsubscribe();
  };
}

/** For a command that asks once and ends: any failure is the user's to hear. */
export async function withNats<T>(settings: NatsSettings, use: (connection: NatsConnection) => Promise<T>): Promise<T> {
  if (settings.nats.length === 0) throw new UserError('No NATS server is named; give one with --nats or USHER_NATS.');
  const attempt = (): Promise<NatsConnection> => connectNats(settings, 'usher');
  // A forwarded port or a busy machine can be slow to make the first connection.
  const patient = attempt().catch((error: unknown) =>
    error instanceof TimeoutError ? attempt() : Promise.reject(error),
  );
  const connection = await patient.catch((error: unknown) => {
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
