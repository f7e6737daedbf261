/** The chart of one worker. Shards move only in `joined`; it keeps them when `blind` (no NATS) or `stale` (no watch). */
import { setup } from 'xstate';

export type WorkerEvent =
  | { type: 'watches.healthy' }
  | { type: 'watches.failed' }
  | { type: 'peers.known' }
  | { type: 'heartbeat.lost' }
  | { type: 'stop' };

export type WorkerState = 'syncing' | 'joining' | 'joined' | 'blind' | 'stale' | 'leaving';

export const workerMachine = setup({ types: {} as { events: WorkerEvent } }).createMachine({
  id: 'worker',
  initial: 'syncing',
  on: { stop: '.leaving' },
  states: {
    syncing: { on: { 'watches.healthy': 'joining' } },
    joining: { on: { 'peers.known': 'joined', 'heartbeat.lost': 'blind', 'watches.failed': 'syncing' } },
    joined: { on: { 'heartbeat.lost': 'blind', 'watches.failed': 'stale' } },
    blind: { on: { 'peers.known': 'joined', 'watches.failed': 'stale' } },
    stale: { on: { 'watches.healthy': 'joined' } },
    leaving: {},
  },
});
