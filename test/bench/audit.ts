/** The API server's own account of who called it, and when. */
import { readFileSync, statSync } from 'node:fs';
import { waitFor, type Cluster } from '../../tools/sandbox/index.ts';

export interface Call {
  readonly user: string;
  readonly verb: string;
  readonly resource: string;
  readonly code: number;
  readonly at: number;
  readonly uri: string;
}

/** Longer than a rate limiter takes to fill, and than Kueue batches its updates. */
const QUIET_MS = 1_500;

/** Waits until nobody calls, and returns the log's length. */
export async function quiet({ auditLogPath }: Cluster) {
  const isQuiet = () => Date.now() - statSync(auditLogPath).mtimeMs > QUIET_MS;
  await waitFor('the calls to end', isQuiet, { timeoutMs: 300_000 });
  return statSync(auditLogPath).size;
}

export function callsSince({ auditLogPath }: Cluster, offset: number): Call[] {
  const lines = readFileSync(auditLogPath).subarray(offset).toString().split('\n').slice(0, -1);
  return lines
    .map((line) => JSON.parse(line))
    .filter(({ stage }) => stage === 'ResponseComplete')
    .map(({ user, verb, objectRef, requestURI, responseStatus, stageTimestamp }) => ({
      user: user.username,
      verb,
      resource: objectRef ? [objectRef.resource, objectRef.subresource].filter(Boolean).join('/') : requestURI,
      code: responseStatus.code,
      uri: requestURI,
      at: Date.parse(stageTimestamp),
    }));
}

/** A watch, or the list of one object with which a quiet watch checks that the server has not gone back in time. */
export const isPoll = ({ verb, uri }: Call) => verb === 'watch' || uri.endsWith('?limit=1');
export const isRead = ({ verb }: Call) => verb === 'get' || verb === 'list';
export const isEvent = (call: Call) => call.resource === 'events' && !isRead(call);
export const isWrite = (call: Call) => call.verb !== 'watch' && !isRead(call) && !isEvent(call);

export function tally(calls: readonly Call[], nameOf: (call: Call) => string) {
  const counts: Record<string, number> = {};
  for (const name of calls.map(nameOf).sort()) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}
