/** What a placeholder claims in place of a pod's device claims, which work only in their own namespace. */
import type { V1NodeSelector, V1PodSpec } from '@kubernetes/client-node';
import { DEVICE_CLAIMS, DEVICE_CLAIM_TEMPLATES, PODS } from '../../kube/resources.ts';
import { effectiveRequests, numbersOf } from '../../pods/requests.ts';
import { pick } from '../../pods/scheduling-spec.ts';
import type { OrderJob } from '../provider.ts';
import { RefusalError } from '../refusal.ts';
import { CannotStandIn } from './cannot-stand-in.ts';
import { orderIdOf } from './gang.ts';

interface Demand {
  readonly name?: string;
  readonly deviceClassName: string;
  readonly allocationMode?: string;
  readonly count?: number;
  readonly selectors?: unknown;
  readonly tolerations?: unknown;
  readonly capacity?: unknown;
}

interface Request {
  readonly name: string;
  readonly exactly?: Demand;
  readonly firstAvailable?: readonly Demand[];
}

export interface Devices {
  readonly requests?: readonly Request[];
  readonly constraints?: readonly { readonly requests?: readonly string[] }[];
}

interface Claim {
  readonly spec?: { readonly devices?: Devices };
  readonly status?: { readonly allocation?: { readonly nodeSelector?: V1NodeSelector } };
}

export interface Claimed {
  /** For each pod, one claim of each. */
  readonly copies: readonly Devices[];
  /** The nodes that can reach the devices that the pods share. */
  readonly reaches: readonly V1NodeSelector[];
}

const demandsOf = ({ exactly, firstAvailable = [] }: Request): readonly Demand[] =>
  exactly ? [exactly] : firstAvailable;

/** Tenants write the source, so only what picks devices is copied: no `adminAccess`, and no driver's settings. */
function copyOf({ requests = [], constraints = [] }: Devices, omitted: readonly string[]): Devices {
  const plain = (demand: Demand): Demand =>
    pick(demand, ['name', 'deviceClassName', 'allocationMode', 'count', 'selectors', 'tolerations', 'capacity']);
  const kept = requests.flatMap((request): Request | [] => {
    const demands = demandsOf(request)
      .filter(({ deviceClassName }) => !omitted.includes(deviceClassName))
      .map(plain);
    if (demands.length === 0) return [];
    return { name: request.name, ...(request.exactly ? { exactly: demands[0] } : { firstAvailable: demands }) };
  });
  const names = kept.flatMap(({ name, firstAvailable = [] }) => [
    name,
    ...firstAvailable.map((each) => `${name}/${each.name}`),
  ]);
  const remaining = constraints.flatMap((constraint) => {
    const about = constraint.requests?.filter((name) => names.includes(name));
    return constraint.requests?.length && about?.length === 0 ? [] : { ...constraint, requests: about };
  });
  return { requests: kept, constraints: remaining };
}

/** Kueue counts claimed devices under a resource that the pod does not request. Undefined where it counts none. */
function reservedDevicesOf({ workload }: OrderJob, podSet: string): number | undefined {
  const { reserved, template, count = 1 } = workload.shape.sources.find(({ name }) => name === podSet) ?? {};
  const own = effectiveRequests(template?.spec ?? { containers: [] });
  const mapped = Object.entries(numbersOf(reserved)).filter(
    ([name]) => !(name in own) && !['cpu', 'memory', 'pods'].includes(name),
  );
  return mapped.length > 0 ? mapped.reduce((sum, [, amount]) => sum + amount, 0) / count : undefined;
}

function countOf({ requests = [] }: Devices): number {
  const most = (request: Request): number =>
    Math.max(
      ...demandsOf(request).map(({ allocationMode, count = 1 }) => (allocationMode === 'All' ? Infinity : count)),
    );
  return requests.reduce((sum, request) => sum + most(request), 0);
}

export async function claimedBy(job: OrderJob, podSet: string, spec: V1PodSpec): Promise<Claimed> {
  const { client, workload, write } = job;
  const { omit, allow } = write.stamp.terms?.shaping ?? {};
  const [copies, reaches]: [Devices[], V1NodeSelector[]] = [[], []];
  const refuse = (reason: string): never => {
    throw new CannotStandIn(podSet, 'resourceClaims', reason);
  };
  for (const { resourceClaimName: shared, resourceClaimTemplateName: template } of spec.resourceClaims ?? []) {
    const ref = { namespace: workload.namespace, name: shared ?? template ?? '' };
    const claim = shared
      ? await client.get<Claim>(DEVICE_CLAIMS, ref)
      : (await client.get<{ spec: Claim }>(DEVICE_CLAIM_TEMPLATES, ref))?.spec;
    if (!claim) {
      const reason = `${(shared ? DEVICE_CLAIMS : DEVICE_CLAIM_TEMPLATES).kind} "${ref.name}" of pod set "${podSet}" is missing; create it`;
      throw new RefusalError(PODS.kind, `${orderIdOf(write.stamp)}-0-0`, reason);
    }
    const { allocation } = claim.status ?? {};
    if (allocation?.nodeSelector) reaches.push(allocation.nodeSelector);
    const copy = copyOf(claim.spec?.devices ?? {}, omit?.deviceClasses ?? []);
    const classes = (copy.requests ?? []).flatMap(demandsOf).map(({ deviceClassName }) => deviceClassName);
    if (allocation || classes.length === 0) continue;
    if (shared)
      refuse(
        `its pods share ResourceClaim "${shared}"; use a template, or list its class in the step's omit.deviceClasses`,
      );
    const unlisted = classes.find((name) => !allow?.deviceClasses?.includes(name));
    if (unlisted) refuse(`neither the step's allow.deviceClasses nor its omit.deviceClasses lists "${unlisted}"`);
    copies.push(copy);
  }
  const [claimed, reserved = Infinity] = [
    copies.reduce((sum, copy) => sum + countOf(copy), 0),
    reservedDevicesOf(job, podSet),
  ];
  if (claimed > reserved)
    refuse(`each pod claims more devices than the ${reserved} that Kueue has reserved for it; submit the job again`);
  return { copies, reaches };
}
