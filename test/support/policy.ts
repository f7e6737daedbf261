import { refuseWrites } from '../../tools/sandbox/index.ts';
import type { Scene } from './scene.ts';

/** Refuses usher's writes to `resource` in the scene's namespace. Resolves with a function that lifts the policy. */
export function refuse(
  { client, namespace }: Scene,
  resource: string,
  { message = 'not here', unless = 'false' } = {},
) {
  return refuseWrites(client, { namespace, resource, message, unless });
}
