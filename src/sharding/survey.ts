/** Asking who is in the fleet, from outside it. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { NatsConnection, Subscription } from '@nats-io/transport-node';
import { UserError } from '../util/errors.ts';
import { BEAT_MS, heartbeatSubject, parseHeartbeat, type Heartbeat } from './heartbeat.ts';

export function followHeartbeats(
  connection: NatsConnection,
  prefix: string,
  hear: (beat: Heartbeat) => void,
): Subscription {
  return connection.subscribe(heartbeatSubject(prefix), {
    callback: (error, message) => {
      const beat = error ? undefined : parseHeartbeat(message.string());
      if (beat) hear(beat);
    },
  });
}

/** The last heartbeat of each worker heard in a second, by id. */
export async function surveyWorkers(connection: NatsConnection, prefix: string): Promise<Heartbeat[]> {
  const heard = new Map<string, Heartbeat>();
  const subscription = followHeartbeats(connection, prefix, (beat) => heard.set(beat.instance, beat));
  await connection.flush();
  await sleep(4 * BEAT_MS);
  subscription.unsubscribe();
  const refusal = await subscription.closed;
  if (refusal)
    throw new UserError(`NATS refuses the heartbeats (${refusal.message}); let this user subscribe to them.`);
  return [...heard.values()].filter(({ state }) => state !== 'leaving').sort((a, b) => a.id.localeCompare(b.id));
}
