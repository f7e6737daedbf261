/** A worker's side of the inspector. Every worker holds every lease, so the next host attaches as its actor starts. */
import type { Worker } from '../../sharding/worker.ts';
import { readJson } from '../../util/json.ts';
import { WorkQueue } from '../../util/work-queue.ts';
import type { StreamEnd } from '../api.ts';
import { LEASE_MS, LEASE_TOPIC, MOST_WATCHERS, feedTopic, leaseSchema, type Channel } from './channel.ts';
import { tap } from './tap.ts';

interface Lease {
  readonly key: string;
  detach?: () => void;
}

export function serveInspectors(
  { host, store, options }: Pick<Worker, 'host' | 'store' | 'options'>,
  channel: Channel,
): void {
  const leases = new Map<string, Lease>();
  const attach = (watcher: string, lease: Lease): void => {
    lease.detach?.();
    const name = `${lease.key} on ${options.workerId}`;
    const actor = host.actor(lease.key);
    if (lease.detach && !actor) {
      const end: StreamEnd = { type: 'usher.ended', name, isDeleted: !store.workloads.has(lease.key) };
      channel.publish(feedTopic(watcher), JSON.stringify(end));
    }
    lease.detach = actor && tap(actor, name, (message) => channel.publish(feedTopic(watcher), JSON.stringify(message)));
  };
  const expiries = new WorkQueue((watcher: string) => {
    leases.get(watcher)?.detach?.();
    leases.delete(watcher);
  });

  host.on('actor', (key) => {
    for (const [watcher, lease] of leases) if (lease.key === key) attach(watcher, lease);
  });
  channel.subscribe(LEASE_TOPIC, (text) => {
    const { watcher, key } = readJson(leaseSchema, text) ?? {};
    if (watcher === undefined || key === undefined || (!leases.has(watcher) && leases.size >= MOST_WATCHERS)) return;
    expiries.reschedule(watcher, LEASE_MS);
    if (leases.has(watcher)) return;
    const lease = { key };
    leases.set(watcher, lease);
    attach(watcher, lease);
  });
}
