/** A worker's side of the inspector. Every worker holds every lease, so the next host attaches as its actor starts. */
import { messageOf } from '../../../errors.ts';
import type { Worker } from '../../../sharding/worker.ts';
import { LEASE_MS, LEASE_TOPIC, MOST_WATCHERS, feedTopic, leaseSchema, type Channel } from './channel.ts';
import { tap } from './tap.ts';

interface Lease {
  readonly key: string;
  readonly expiry: NodeJS.Timeout;
  detach?: () => void;
}

export function serveInspectors(
  { host, options, log }: Pick<Worker, 'host' | 'options' | 'log'>,
  channel: Channel,
): void {
  const leases = new Map<string, Lease>();
  const attach = (watcher: string, lease: Lease): void => {
    lease.detach?.();
    const actor = host.actor(lease.key);
    lease.detach =
      actor &&
      tap(actor, `${lease.key} on ${options.workerId}`, (message) =>
        channel.publish(feedTopic(watcher), JSON.stringify(message)),
      );
  };
  const end = (watcher: string): void => {
    leases.get(watcher)?.detach?.();
    leases.delete(watcher);
  };

  host.on('actor', (key) => {
    for (const [watcher, lease] of leases) if (lease.key === key) attach(watcher, lease);
  });
  channel.subscribe(LEASE_TOPIC, (text) => {
    try {
      const { watcher, key } = leaseSchema.parse(JSON.parse(text));
      if (leases.get(watcher)?.expiry.refresh() || leases.size >= MOST_WATCHERS) return;
      const lease = { key, expiry: setTimeout(end, LEASE_MS, watcher).unref() };
      leases.set(watcher, lease);
      attach(watcher, lease);
    } catch (error) {
      log.debug({ cause: messageOf(error) }, 'ignoring a request to inspect');
    }
  });
}
