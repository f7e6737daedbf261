/** Reports what goes wrong with a worker's connection to NATS. The client itself retries without a word. */
import { setTimeout as sleep } from 'node:timers/promises';
import { PermissionViolationError } from '@nats-io/transport-node';
import { UserError, messageOf } from '../util/errors.ts';
import type { Faults } from '../util/faults.ts';
import type { NatsSettings } from './nats-credentials.ts';
import { openLink, describeServers, type Link } from './nats.ts';

/** A shorter break, such as a move to another node, is no fault. */
const SHORT_BREAK_MS = 1_000;
const DIAGNOSE_EVERY_MS = 3_000;
/** NATS never says that a subject is allowed again. What it refused is retried each second, so quiet means healed. */
const ALLOWED_AFTER_MS = 4_000;

/** A refusal has its own topic, so that it is logged also when it follows an outage. */
export function raiseConnectionFault(faults: Faults, settings: NatsSettings, error: unknown): void {
  if (error instanceof UserError) faults.raise('nats-credentials', error.message);
  else faults.raise('nats', `cannot reach NATS at ${describeServers(settings)} (${messageOf(error)}); still trying`);
}

export function clearConnectionFaults(faults: Faults): void {
  faults.clear('nats');
  faults.clear('nats-credentials');
}

/** The client hides why it cannot reconnect, so we find out with a connection of our own. */
async function diagnose(link: Link, settings: NatsSettings, faults: Faults, signal: AbortSignal): Promise<void> {
  for (let pause = SHORT_BREAK_MS; ; pause = DIAGNOSE_EVERY_MS) {
    await sleep(pause, undefined, { ref: false });
    if (signal.aborted) return;
    try {
      const probe = await openLink(settings, 'usher probe');
      // The server may have been restarted with `handshake_first` turned on or off.
      if (link.tls && !signal.aborted) link.tls.handshakeFirst = probe.tls?.handshakeFirst;
      await probe.connection.close();
    } catch (error) {
      if (!signal.aborted) raiseConnectionFault(faults, settings, error);
    }
  }
}

/** Returns when the connection is closed. */
export async function reportFaults(link: Link, settings: NatsSettings, faults: Faults): Promise<void> {
  let outage: AbortController | undefined;
  let allowed: NodeJS.Timeout | undefined;
  for await (const status of link.connection.status()) {
    if (status.type === 'disconnect' && !outage) {
      outage = new AbortController();
      void diagnose(link, settings, faults, outage.signal);
    } else if (status.type === 'reconnect') {
      outage?.abort();
      outage = undefined;
      clearConnectionFaults(faults);
    } else if (status.type === 'error' && status.error instanceof PermissionViolationError) {
      const cure = `let its user publish and subscribe under "${settings.natsPrefix}", and use JetStream`;
      faults.raise('nats-permissions', `NATS refuses a subject (${status.error.message}); ${cure}`);
      clearTimeout(allowed);
      allowed = setTimeout(() => faults.clear('nats-permissions'), ALLOWED_AFTER_MS).unref();
    }
  }
  outage?.abort();
}
