/** Names the fault behind a failed watch. What all kinds share, such as the connection, has one topic. */
import { UserError, messageOf } from '../util/errors.ts';
import type { Fault } from '../util/faults.ts';
import { ApiError, asUserError, hasCode, isCertificateError } from './errors.ts';
import { qualifiedName, type Resource } from './resources.ts';

export const RESTORED: Fault = {
  topic: 'api-restored',
  cause: 'resourceVersions have gone back, as after a restore of etcd; listing again',
};

export function faultOf(error: unknown, resource: Resource): Fault {
  const cause = messageOf(error);
  if (hasCode(error, 401) || isCertificateError(error) || error instanceof UserError)
    return { topic: 'api-credentials', cause: asUserError(error, resource)?.message ?? cause };
  if (!(error instanceof ApiError) || hasCode(error, 429, 502, 503, 504))
    return { topic: 'api-server', cause: `cannot watch (${cause}); waiting for the API server` };
  return {
    topic: `watch:${resource.plural}`,
    cause: `cannot read ${qualifiedName(resource)} (${cause}); the last known ones stand`,
  };
}
