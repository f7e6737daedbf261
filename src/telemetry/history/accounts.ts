/** Records what `usher report` needs: each wait, each run, and when this worker was there to see them. */
import type { Worker } from '../../sharding/worker.ts';
import type { StoredView } from '../../store/store.ts';
import { servingStepOf } from '../accelerators.ts';
import { Follower, type Begin, type Identity } from './follower.ts';
import { MOST_WAITING, type Publisher } from './publisher.ts';
import { PRESENCE_MS } from './records.ts';
import { aboutWorkload, byWorker } from './signature.ts';
import { UsageLog } from './usage-log.ts';
import { WaitLog } from './wait-log.ts';

const TICK_MS = 1_000;
/** An open log is recorded again this often, so that even the shortest retention does not lose it. */
const RENEW_MS = 12 * 3_600_000;
/** A worker that died may not have recorded an admission this recent. A repeat does no harm. */
const RECENT_MS = 30_000;

const beginWait: Begin = (state, { verdicts, admitted, now, view }, justStarted) => {
  const ordered = verdicts.some(({ order }) => order);
  const isWaiting = admitted
    ? ordered && justStarted && now - (view.workload.conditions.Admitted?.since ?? 0) < RECENT_MS
    : ordered || state.startsWith('provisioning.') || state === 'transfer.leaving';
  return isWaiting ? new WaitLog(view as StoredView, now) : undefined;
};

/** A new actor also records a run that has ended, since its templates show that no worker has seen that. */
const beginUsage: Begin = (_state, facts, justStarted) => {
  const serving = facts.admitted && (justStarted || !(facts.finished || facts.evicted)) && servingStepOf(facts);
  return serving ? new UsageLog(facts, serving, justStarted) : undefined;
};

/** Only a record of its deletion can end the wait of a Workload that is between two reservations. */
function recordDeletions(worker: Worker, publisher: Publisher): void {
  const between = new Map<string, Identity>();
  worker.host.on('transition', ({ key, context: { facts } }) => {
    const { namespace, name, uid, evictions } = facts.view.workload;
    if (evictions > 0 && facts.verdicts.length === 0 && !facts.finished) between.set(key, { namespace, name, uid });
    else between.delete(key);
  });
  worker.host.on('actor', (key, actor) => {
    const workload = actor ? undefined : between.get(key);
    if (workload && between.delete(key) && worker.store.workloads.get(key)?.uid !== workload.uid)
      publisher.add({ ...aboutWorkload(worker, workload), type: 'deleted' });
  });
}

export function keepAccounts(worker: Worker, publisher: Publisher): void {
  const { host, membership } = worker;
  const followers = [beginWait, beginUsage].map((begin) => new Follower(worker, publisher, begin));
  const startedAt = byWorker(worker).at;
  const recordDue = (): void => followers.forEach((follower) => follower.recordDue());
  const announce = (stopped?: true): void => {
    for (const follower of followers) follower.renew();
    publisher.add({ ...byWorker(worker), type: 'presence', startedAt, stopped, dropped: publisher.dropped });
  };
  recordDeletions(worker, publisher);
  membership.once('assigned', () => announce());
  membership.on('state', (state) => {
    if (state !== 'leaving') return;
    announce(true);
    recordDue();
  });
  // After a start or a takeover, the Workloads that have no actor yet come first.
  setInterval(() => host.backlog < MOST_WAITING && recordDue(), TICK_MS).unref();
  setInterval(() => announce(), PRESENCE_MS).unref();
  setInterval(() => followers.forEach((follower) => follower.renew(true)), RENEW_MS).unref();
}
