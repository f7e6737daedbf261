/** What a worker says of itself, four times a second. Format version 1. */
import { z } from 'zod';
import type { Fault } from '../util/faults.ts';
import { readJson } from '../util/json.ts';
import { MOST_SHARDS } from './assignment.ts';

export const BEAT_MS = 250;
const MOST_FAULTS = 16;
const LONGEST_CAUSE = 400;

const heartbeatSchema = z.object({
  v: z.literal(1),
  id: z.string().min(1).max(253),
  /** Tells two processes with one id apart. */
  instance: z.string().min(1).max(64),
  sequence: z.int().nonnegative(),
  /** `blind` means that it cannot hear NATS, and `stale` that it cannot watch the API server. */
  state: z.enum(['syncing', 'joining', 'joined', 'blind', 'stale', 'leaving']),
  /** Both by the API server's clock. */
  startedAt: z.number(),
  joinedAt: z.number().optional(),
  shards: z.int().min(1).max(MOST_SHARDS),
  lifecycle: z.enum(['self', 'kueue']),
  controllerName: z.string().max(253),
  owned: z.array(z.int().nonnegative()).max(MOST_SHARDS),
  actors: z.int().nonnegative(),
  /** Absent when there is none, and from older workers. It is only for `doctor`, so a bad one spoils nothing else. */
  faults: z
    .array(z.object({ topic: z.string().max(64), cause: z.string().max(LONGEST_CAUSE) }))
    .max(MOST_FAULTS)
    .optional()
    .catch(undefined),
});

export type Heartbeat = z.infer<typeof heartbeatSchema>;

export function heartbeatSubject(prefix: string): string {
  return `${prefix}.heartbeat`;
}

/** As much of the faults as a heartbeat can carry. */
export function faultsToSend(faults: readonly Fault[]): Heartbeat['faults'] {
  if (faults.length === 0) return undefined;
  return faults.slice(0, MOST_FAULTS).map(({ topic, cause }) => ({ topic, cause: cause.slice(0, LONGEST_CAUSE) }));
}

/** Undefined for a malformed message. */
export function parseHeartbeat(text: string): Heartbeat | undefined {
  return readJson(heartbeatSchema, text);
}

/** A stale worker still names its shards, but its peers have taken them. */
export function shardsHeld({ state, owned }: Heartbeat): number[] {
  return state === 'stale' ? [] : owned;
}

/** What the workers of a fleet must agree on. */
export const SHARED_FLAGS = {
  shards: '--shards',
  lifecycle: '--lifecycle',
  controllerName: '--controller-name',
} as const;

/** Why two workers cannot be in one fleet, from the side of `own`, if they cannot. */
export function conflictBetween(own: Heartbeat, peer: Heartbeat): string | undefined {
  if (own.id === peer.id)
    return `Another running worker has the id ${JSON.stringify(own.id)}; give this one its own with --worker-id.`;
  for (const [field, flag] of Object.entries(SHARED_FLAGS) as [keyof typeof SHARED_FLAGS, string][]) {
    if (own[field] === peer[field]) continue;
    const [theirs, ours] = [peer[field], own[field]].map((value) => JSON.stringify(value));
    return `Worker ${JSON.stringify(peer.id)} runs with ${flag} ${theirs}, and this one with ${ours}; match it, stop the other workers first, or use another --nats-prefix.`;
  }
  return undefined;
}

/** Both sides of a conflict must name the same loser: the one that joined later, or has yet to. */
export function yieldsTo(own: Heartbeat, peer: Heartbeat): boolean {
  const order = (own.joinedAt ?? Infinity) - (peer.joinedAt ?? Infinity) || own.startedAt - peer.startedAt;
  return order ? order > 0 : own.instance > peer.instance;
}
