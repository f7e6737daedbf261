/** A ProvisioningRequest as the store keeps it. */
import { readStamp } from '../../kueue/stamp.ts';
import { NO_STRINGS, conditionsOf } from '../../kueue/workload-view.ts';
import { sharedShape, sharedText, sharedWord } from '../../util/sharing.ts';
import { isOrderName } from '../names.ts';
import type { StoredOrder } from '../provider.ts';
import { builtInOwner } from '../template-view.ts';
import type { BuiltInRequest } from './adoption.ts';
import type { ProvisioningRequest } from './api.ts';
import { REQUEST_CONDITIONS, requestAsOrder } from './order.ts';

export type StoredRequest = StoredOrder | BuiltInRequest;

/** Undefined for one that is not ours. */
export function requestView(
  { metadata, spec, status }: ProvisioningRequest,
  controller: string,
): StoredRequest | undefined {
  const stamp = readStamp(metadata, controller);
  const owner = stamp ? undefined : builtInOwner(metadata, controller);
  // A stamp on a name that usher would never give is a copy.
  if (stamp ? !isOrderName(stamp, metadata.name) : owner?.kind !== 'Workload') return undefined;
  const counts = spec.podSets.map(({ count }) => count);
  const request = {
    name: sharedText(metadata.name),
    uid: metadata.uid,
    deleting: metadata.deletionTimestamp !== undefined,
    resourceVersion: metadata.resourceVersion,
    createdAt: Date.parse(metadata.creationTimestamp),
    className: sharedWord(spec.provisioningClassName),
    parameters: spec.parameters ? sharedShape(spec.parameters) : NO_STRINGS,
    templates: spec.podSets.map(({ podTemplateRef }) => sharedText(podTemplateRef.name)),
    conditions: conditionsOf(status?.conditions, REQUEST_CONDITIONS),
    details: status?.provisioningClassDetails ?? NO_STRINGS,
  };
  if (stamp) return requestAsOrder({ stamp, ...request }, sharedShape(counts));
  return owner && { ...request, owner, counts };
}
