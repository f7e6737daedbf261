/** Stands in for the cluster autoscaler: it answers each ProvisioningRequest from a script. */
import type { Strings } from '../../machines/rules/view.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { keyOf, type Ref } from '../../src/kube/resources.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { setCondition } from './moves.ts';
import { revisionOf, startLoop, type Loop, type StandIn, type StandInOptions } from './stand-in.ts';

export interface Answer {
  /** The condition that becomes True. With `Accepted`, a message goes on `Provisioned=False`, where an ETA stands. */
  readonly type: 'Accepted' | 'Provisioned' | 'Failed' | 'BookingExpired' | 'CapacityRevoked';
  readonly reason?: string;
  readonly message?: string;
  readonly details?: Strings;
  /** In a script: the pause before this answer. */
  readonly afterMs?: number;
}

/** Called once for each request that has no condition yet. Nothing means silence. */
export type Script = (request: ProvisioningRequest) => Answer | readonly Answer[] | undefined;

export interface AutoscalerOptions extends StandInOptions {
  /** By default, every request is provisioned at once. */
  readonly script?: Script;
}

function write(client: KubeClient, request: ProvisioningRequest, answer: Answer): Promise<ProvisioningRequest> {
  const { type, reason = type, message, details } = answer;
  const status = { ...structuredClone(request.status), ...(details && { provisioningClassDetails: details }) };
  if (type === 'Accepted') {
    setCondition(status, type, true, type);
    if (message !== undefined)
      setCondition(status, 'Provisioned', false, answer.reason ?? 'CapacityIsNotFound', message);
  } else setCondition(status, type, true, reason, message);
  const { metadata } = request;
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status };
  return client.merge(REQUESTS, metadata, patch, { subresource: 'status' });
}

/** Gives one answer by hand. Conditions accumulate. */
export async function answer(client: KubeClient, ref: Ref, given: Answer): Promise<ProvisioningRequest> {
  for (;;) {
    const request = await client.get<ProvisioningRequest>(REQUESTS, ref);
    if (!request) throw new Error(`There is no ProvisioningRequest ${keyOf(ref)}`);
    try {
      return await write(client, request, given);
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }
}

export async function startAutoscaler(client: KubeClient, options: AutoscalerOptions = {}): Promise<StandIn> {
  const { script = (): Answer => ({ type: 'Provisioned', message: 'Capacity is provisioned' }) } = options;
  const scripts = new Map<string, { answers: Answer[]; since: number }>();
  const loop: Loop = await startLoop<ProvisioningRequest>(client, REQUESTS, options, (request) => {
    const { uid } = request.metadata;
    const left = scripts.get(uid) ?? {
      answers: request.status?.conditions?.length ? [] : [script(request) ?? []].flat(),
      since: Date.now(),
    };
    scripts.set(uid, left);
    const [next] = left.answers;
    if (!next) return undefined;
    const due = left.since + (next.afterMs ?? 0);
    if (due > Date.now()) return due;
    return write(client, request, next).then((written) => {
      scripts.set(uid, { answers: left.answers.slice(1), since: Date.now() });
      // An answer that is sent again after a lost reply changes nothing, so no watch event leads on to the next.
      if (revisionOf(written) === revisionOf(request)) loop.revisit(keyOf(request.metadata));
      return written;
    });
  });
  return loop;
}
