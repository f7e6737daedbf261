/** The fields that say who made a record, when, and of which Workload. */
import { randomBytes } from 'node:crypto';
import type { Worker } from '../../sharding/worker.ts';
import type { WaitRecord } from './records.ts';

export type About = Pick<WaitRecord, 'v' | 'at' | 'worker' | 'run' | 'namespace' | 'name' | 'uid'>;
type Named = Pick<About, 'namespace' | 'name' | 'uid'>;

const RUN = randomBytes(4).toString('hex');

export function byWorker({ client, options }: Worker): Omit<About, keyof Named> {
  return { v: 1, at: new Date(client.now()).toISOString(), worker: options.workerId, run: RUN };
}

export function aboutWorkload(worker: Worker, { namespace, name, uid }: Named): About {
  return { namespace, name, uid, ...byWorker(worker) };
}
