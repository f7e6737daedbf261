/** When etcd stored each revision. It listens to etcd itself, which goes on while the API server is down. */
import { request } from 'undici';
import { createInterface } from 'node:readline';

export interface RevisionClock {
  /** When the revision was heard of, which is never before it was stored. */
  readonly timeOf: (revision: number) => number;
  readonly stop: () => void;
}

const base64 = (text: string): string => Buffer.from(text).toString('base64');

export async function startRevisionClock(etcdUrl: string): Promise<RevisionClock> {
  // A range ends before its last key, and "0" follows "/".
  const watch = { create_request: { key: base64('/registry/'), range_end: base64('/registry0') } };
  const { body } = await request(`${etcdUrl}/v3/watch`, {
    method: 'POST',
    body: JSON.stringify(watch),
    bodyTimeout: 0,
  });
  const times: number[] = [];
  const lines = createInterface({ input: body });
  lines.on('line', (line) => {
    const revision = Number(/"revision":"(\d+)"/.exec(line)?.[1]);
    while (times.length <= revision) times.push(Date.now());
  });
  // Stopping it aborts the response, which is no fault.
  lines.on('error', () => undefined);
  return { timeOf: (revision) => times[revision] ?? Date.now(), stop: () => void body.destroy() };
}
