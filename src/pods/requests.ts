/** How much room a pod takes on a node. */
import type { V1Container, V1PodSpec, V1ResourceRequirements } from '@kubernetes/client-node';
import { quantityValue } from '../kueue/canonical.ts';

export type Quantities = Record<string, string>;
/** Thousandths of a unit, the finest that the API server keeps. They are integers, so sums are exact. */
type Amounts = Map<string, bigint>;

/** No machine is near this power of ten, and a tenant's `1e999999999` must not be computed. */
const LARGEST_POWER = 40;

export function thousandths(quantity: string): bigint {
  const [, digits, exponent] = /^(\d+)e(-?\d+)$/.exec(quantityValue(quantity)) ?? [];
  if (!digits) return 0n;
  const power = Math.max(-digits.length, Math.min(Number(exponent) + 3, LARGEST_POWER));
  const scale = 10n ** BigInt(Math.abs(power));
  return power >= 0 ? BigInt(digits) * scale : (BigInt(digits) + scale - 1n) / scale;
}

const amountsOf = (quantities: Quantities | undefined): Amounts =>
  new Map(Object.entries(quantities ?? {}).map(([resource, quantity]) => [resource, thousandths(quantity)]));

function add(total: Amounts, more: Amounts): Amounts {
  for (const [resource, amount] of more) total.set(resource, (total.get(resource) ?? 0n) + amount);
  return total;
}

function raise(peak: Amounts, other: Amounts): Amounts {
  for (const [resource, amount] of other) if (amount >= (peak.get(resource) ?? 0n)) peak.set(resource, amount);
  return peak;
}

export const isSidecar = (container: V1Container): boolean => container.restartPolicy === 'Always';
const isHugePages = (resource: string): boolean => resource.startsWith('hugepages-');
const isPodLevel = (resource: string): boolean => resource === 'cpu' || resource === 'memory' || isHugePages(resource);

/** The API server takes a request for a device or for huge pages only with an equal limit. */
export const needsLimit = (resource: string): boolean =>
  isHugePages(resource) || (resource.includes('/') && !resource.includes('kubernetes.io/'));

export const isDevice = (resource: string): boolean => needsLimit(resource) && !isHugePages(resource);

/** Not every device is one: network adapters, FUSE and GPU memory are among them. */
export const isAccelerator = (resource: string): boolean =>
  /\/(v?gpu(\.shared)?|mig-.+|tpu|npu|neuron(core|device)?|gaudi|i915|xe|ascend\w*)$/i.test(resource);

/** A limit stands in for a missing request. */
export const containerRequests = ({ resources }: V1Container): Quantities => ({
  ...resources?.limits,
  ...resources?.requests,
});

/** An init container runs alone, but for the sidecars that started before it. */
function containersTotal(spec: V1PodSpec): Amounts {
  const running: Amounts = new Map();
  const peak: Amounts = new Map();
  for (const container of spec.initContainers ?? []) {
    const own = amountsOf(containerRequests(container));
    if (isSidecar(container)) add(running, own);
    else raise(peak, add(own, running));
  }
  for (const container of spec.containers ?? []) add(running, amountsOf(containerRequests(container)));
  return raise(running, peak);
}

/** The pod's own requests. Once it has a limit, a missing one is what its containers ask for, or else the limit. */
export function podLevelRequests(spec: V1PodSpec): Quantities {
  const { limits = {}, requests } = spec.resources ?? {};
  if (Object.keys(limits).length === 0) return { ...requests };
  const ofContainers = [...containersTotal(spec)]
    .filter(([resource]) => isPodLevel(resource) && !isHugePages(resource))
    .map(([resource, amount]): [string, string] => [resource, quantityOf(resource, Number(amount) / 1000)]);
  return { ...limits, ...Object.fromEntries(ofContainers), ...requests };
}

/** As the scheduler counts them: cpu in cores, and the rest in whole bytes or devices. A request of 0 is kept. */
export function effectiveRequests(spec: V1PodSpec): Record<string, number> {
  const total = containersTotal(spec);
  for (const [resource, amount] of amountsOf(podLevelRequests(spec))) {
    if (isPodLevel(resource)) total.set(resource, amount);
  }
  return Object.fromEntries(
    [...add(total, amountsOf(spec.overhead))].map(([resource, amount]) => [
      resource,
      resource === 'cpu' ? Number(amount) / 1000 : Number((amount + 999n) / 1000n),
    ]),
  );
}

/** In the units of `effectiveRequests`. */
export function numbersOf(quantities: Quantities | undefined): Record<string, number> {
  return Object.fromEntries([...amountsOf(quantities)].map(([resource, amount]) => [resource, Number(amount) / 1000]));
}

/** One spelling for each list, rounded as the API server rounds it, and without what is 0. */
export function byValue(quantities: Quantities | undefined): string[] {
  return [...amountsOf(quantities)]
    .flatMap(([resource, amount]) => (amount > 0n ? `${resource}=${amount}m` : []))
    .sort();
}

const BINARY_SUFFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** An amount of `effectiveRequests`, as Kubernetes spells it: `1500m`, `8`, `64Gi`. */
export function quantityOf(resource: string, amount: number): string {
  if (!Number.isInteger(amount)) return `${Math.round(amount * 1000)}m`;
  const inBytes = resource === 'memory' || resource === 'ephemeral-storage' || isHugePages(resource);
  const power = inBytes && amount > 0 ? BINARY_SUFFIXES.findLastIndex((_, index) => amount % 1024 ** index === 0) : 0;
  return `${BigInt(amount / 1024 ** power)}${BINARY_SUFFIXES[power]}`;
}

/** The `resources` of one container that takes exactly this much room. */
export function resourcesFor(amounts: Readonly<Record<string, number>>): V1ResourceRequirements {
  const requests = Object.entries(amounts).map(([name, amount]): [string, string] => [name, quantityOf(name, amount)]);
  const limits = requests.filter(([name]) => needsLimit(name));
  return { requests: Object.fromEntries(requests), ...(limits.length > 0 && { limits: Object.fromEntries(limits) }) };
}
