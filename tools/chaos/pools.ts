/** The nodes that the load runs on, and how many pods of a shape they hold. */

export const ZONE = 'topology.kubernetes.io/zone';

/** What a node has, or a pod asks for. */
export interface Size {
  readonly gpus: number;
  readonly cpus: number;
}

export interface Machine extends Size {
  readonly name: string;
  readonly zone?: string;
}

/** The pools that the autoscaler makes nodes in. `spot` has room for half a scripted gang, and the others for all. */
export const GROWING = {
  spot: { gpus: 1, cpus: 8, max: 1, bootMs: 0 },
  'on-demand': { gpus: 3, cpus: 8, max: 1_000, bootMs: 500 },
  reserved: { gpus: 100, cpus: 8, max: 1, bootMs: 0 },
} as const;

/** The pool `fixed`, which is too small for the Jobs that share it. */
export const FIXED: readonly Machine[] = [
  { name: 'fixed-1', zone: 'a', gpus: 8, cpus: 96 },
  { name: 'fixed-2', zone: 'a', gpus: 8, cpus: 96 },
  { name: 'fixed-3', zone: 'a', gpus: 8, cpus: 96 },
  { name: 'fixed-4', zone: 'b', gpus: 8, cpus: 96 },
  { name: 'fixed-5', zone: 'b', gpus: 8, cpus: 96 },
  { name: 'fixed-6', zone: 'b', gpus: 4, cpus: 48 },
];

export const ZONES = ['b', 'a'];

export type PoolName = keyof typeof GROWING | 'fixed';

/** Every node that a pool can have, in one zone or in all. */
export function machinesIn(pool: string, zone?: string): readonly Machine[] {
  if (!(pool in GROWING)) return FIXED.filter((machine) => zone === undefined || machine.zone === zone);
  const { max, gpus, cpus } = GROWING[pool as keyof typeof GROWING];
  return Array.from({ length: max }, (_, index) => ({ name: `${pool}-${index + 1}`, gpus, cpus }));
}

/** A node is named `POOL-NUMBER`. */
export function machineNamed(node: string): Machine | undefined {
  return machinesIn(node.replace(/-\d+$/, '')).find(({ name }) => name === node);
}

/** What is left of `size` beside `pods`. It is negative if they do not fit. */
export function without(size: Size, pods: readonly Size[]): Size {
  return pods.reduce((left, { gpus, cpus }) => ({ gpus: left.gpus - gpus, cpus: left.cpus - cpus }), size);
}

/** How many pods of one size fit. */
export function roomFor(pod: Size, nodes: readonly Size[]): number {
  const times = (has: number, asks: number): number => (asks > 0 ? Math.max(0, Math.floor(has / asks)) : Infinity);
  return nodes.reduce((sum, { gpus, cpus }) => sum + Math.min(times(gpus, pod.gpus), times(cpus, pod.cpus)), 0);
}

/** Whether the pool `fixed` would hold a job once it is empty. */
export function fits(count: number, pod: Size, inOneZone: boolean): boolean {
  return (inOneZone ? ZONES : [undefined]).some((zone) => roomFor(pod, machinesIn('fixed', zone)) >= count);
}
