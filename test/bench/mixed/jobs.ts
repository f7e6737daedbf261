/** Unlike Jobs for a fixed pool, and the queue that lets twice as many through as the pool can hold. */
import { Random } from '../../../tools/chaos/random.ts';
import { build } from '../../../tools/sandbox/index.ts';

const JOBS = 60;
export const NODES = 8;
export const NODE = { [build.GPU]: 8, cpu: 64 };
export const PRIORITIES: Record<string, number> = { low: 0, normal: 100, high: 200 };
/** How many jobs arrive in the time for which one runs, on average. */
const ARRIVALS = 12;
export const POOL = 'fixed';

/** Times are in seconds. */
export interface MixedJob {
  readonly name: string;
  readonly at: number;
  readonly pods: number;
  /** Of each pod. */
  readonly gpus: number;
  readonly cpus: number;
  readonly priority: string;
  /** For how long all its pods must run. */
  readonly work: number;
}

export function jobsOf(seed: number, meanSeconds: number): MixedJob[] {
  const random = new Random(seed, 'mixed');
  const [pods, gpus] = [random.deck([1, 2, 3, 4, 5, 6]), random.deck([1, 2, 4, 8])];
  return Array.from({ length: JOBS }, (_, index) => ({
    name: `job-${index + 1}`,
    at: (index * meanSeconds) / ARRIVALS,
    pods: pods.next().value,
    gpus: gpus.next().value,
    cpus: random.pick([2, 4, 8, 16, 32]),
    priority: random.pick(Object.keys(PRIORITIES)),
    work: random.between(0.6, 1.4) * meanSeconds,
  }));
}

/** The priority is the Workload's alone, so that no job's pod preempts another's. */
export function manifestOf({ name, pods, gpus, cpus, priority }: MixedJob): build.Manifest {
  const job = build.job(name, { pods, resources: { [build.GPU]: `${gpus}`, cpu: `${cpus}` } });
  const labels = { ...job.metadata.labels, 'kueue.x-k8s.io/priority-class': priority };
  return { ...job, metadata: { ...job.metadata, labels } };
}

export function poolAndQueue(checks: string[]): build.Manifest[] {
  const amounts = Object.entries(NODE);
  const pool = { name: POOL, resources: Object.fromEntries(amounts.map(([name, amount]) => [name, `${amount}`])) };
  const resources = amounts.map(([name, amount]) => ({ name, nominalQuota: 2 * NODES * amount }));
  const resourceGroups = [{ coveredResources: Object.keys(NODE), flavors: [{ name: 'default', resources }] }];
  const queue = build.clusterQueue('default', { checks });
  return [
    ...Array.from({ length: NODES }, (_, index) => build.node(`node-${index + 1}`, pool)),
    ...Object.entries(PRIORITIES).map(([name, value]) => ({
      apiVersion: queue.apiVersion,
      kind: 'WorkloadPriorityClass',
      metadata: { name },
      value,
    })),
    build.flavor('default'),
    { ...queue, spec: { ...(queue.spec as object), resourceGroups } },
    build.localQueue('default'),
  ];
}
