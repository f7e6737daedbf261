/** What carries the inspector's messages between a watcher and the worker that hosts the actor. */
import { EventEmitter } from 'node:events';
import type { NatsConnection } from '@nats-io/transport-node';
import { z } from 'zod';
import { keepSubscribed } from '../../sharding/nats.ts';

export interface Channel {
  publish(topic: string, text: string): void;
  /** Returns what ends the subscription. */
  subscribe(topic: string, receive: (text: string) => void): () => void;
}

/** A watcher repeats this while it watches. Format version 1. A Workload's name stays out of the subject. */
export const leaseSchema = z.object({ v: z.literal(1), watcher: z.uuid(), key: z.string().max(320) });
export const LEASE_TOPIC = 'lease';
export const RENEW_MS = 1_000;
export const LEASE_MS = 4_000;
export const MOST_WATCHERS = 32;

export function feedTopic(watcher: string): string {
  return `feed.${watcher}`;
}

/** For a lone worker. */
export function localChannel(): Channel {
  const topics = new EventEmitter();
  return {
    publish: (topic, text) => void topics.emit(topic, text),
    subscribe: (topic, receive) => {
      topics.on(topic, receive);
      return () => topics.off(topic, receive);
    },
  };
}

export function natsChannel(connected: Promise<NatsConnection>, prefix: string): Channel {
  // A connection that is refused or closed carries nothing, and whoever opened it reports why.
  const use = <T>(call: (connection: NatsConnection) => T): Promise<T | undefined> =>
    connected.then(call).catch(() => undefined);
  const subject = (topic: string): string => `${prefix}.inspect.${topic}`;
  return {
    publish: (topic, text) => void use((connection) => connection.publish(subject(topic), text)),
    subscribe: (topic, receive) => {
      const subscription = use((connection) => keepSubscribed(connection, subject(topic), receive));
      return () => void subscription.then((end) => end?.());
    },
  };
}
