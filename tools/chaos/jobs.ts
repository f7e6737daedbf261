/** The real Jobs of a run: unlike gangs of several tenants, in bursts that need more nodes than there are. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client.ts';
import { WORKLOADS } from '../../src/kube/resources.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import { JOBS, build, waitFor } from '../sandbox/index.ts';
import { createDespiteFaults } from './load.ts';
import { JOB_PREFIX, nameOf } from './objects.ts';
import { fits, type Size } from './pools.ts';
import { Random } from './random.ts';
import { JOB_QUEUES } from './scripts.ts';
import { PRIORITIES, TENANTS, priorityClassOf } from './setup.ts';

const BURST_EVERY_MS = 15_000;

interface Shape extends Size {
  readonly pods: number;
  readonly queue: (typeof JOB_QUEUES)[number];
}

export interface Job extends Shape {
  readonly name: string;
  readonly namespace: string;
  readonly priority: number;
  readonly runMs: number;
  /** From the start of the run. */
  readonly dueMs: number;
}

/** Too large for the pool, for any one zone, and for any node. */
const HOPELESS: readonly Shape[] = [
  { queue: 'anywhere', pods: 6, gpus: 8, cpus: 62 },
  { queue: 'zoned', pods: 4, gpus: 8, cpus: 56 },
  { queue: 'anywhere', pods: 1, gpus: 16, cpus: 64 },
];

export function canRun({ pods, queue, ...pod }: Shape): boolean {
  return fits(pods, pod, queue === 'zoned');
}

function drawShape(random: Random, queue: Shape['queue'], pods: number[], sizes: number[]): Shape {
  for (;;) {
    const gpus = random.pick(sizes);
    const shape = { queue, pods: random.pick(pods), gpus, cpus: Math.round(gpus * random.between(6, 14)) };
    if (canRun(shape)) return shape;
  }
}

/** In each burst, two Jobs need most of the pool, three are smaller, and one can never fit. */
export function drawJobs(seed: number, durationMs: number): Job[] {
  const random = new Random(seed, 'jobs');
  const hopeless = random.deck(HOPELESS);
  const jobs: Job[] = [];
  for (let dueMs = 0; dueMs < durationMs; dueMs += BURST_EVERY_MS) {
    const shapes = [
      drawShape(random, 'anywhere', [4], [8]),
      drawShape(random, random.pick(JOB_QUEUES), [3, 4, 5], [8]),
      drawShape(random, 'anywhere', [1, 2, 3, 4, 6], [1, 2, 4]),
      drawShape(random, 'zoned', [2, 3, 4], [1, 2, 4, 8]),
      drawShape(random, random.pick(JOB_QUEUES), [1, 2], [1, 2, 4, 8]),
      hopeless.next().value,
    ];
    const shuffled = random.deck(shapes);
    for (let left = shapes.length; left > 0; left--) {
      const [namespace, priority] = [random.pick(TENANTS), random.pick(PRIORITIES)];
      const [name, runMs] = [`${JOB_PREFIX}${jobs.length + 1}`, Math.round(random.between(500, 2_000))];
      jobs.push({ name, namespace, priority, runMs, dueMs, ...shuffled.next().value });
    }
  }
  return jobs;
}

export async function submitJobs(client: KubeClient, jobs: readonly Job[]): Promise<void> {
  const start = performance.now();
  for (const { name, dueMs, gpus, cpus, priority, ...options } of jobs) {
    await sleep(Math.max(0, start + dueMs - performance.now()));
    const resources = { [build.GPU]: String(gpus), cpu: String(cpus) };
    const spec = { priorityClassName: priorityClassOf(priority) };
    await createDespiteFaults(client, JOBS, build.job(name, { resources, spec, ...options }));
  }
}

/** Their owners give up on these Jobs. */
export async function deactivate(client: KubeClient, jobs: readonly Job[]): Promise<void> {
  for (const { name, namespace } of jobs) {
    await waitFor(`the deactivation of ${name}`, async () => {
      const workloads = await client.list<Workload>(WORKLOADS, { namespace });
      const workload = workloads.find(({ metadata }) => nameOf(metadata.name) === name);
      return workload && client.merge(WORKLOADS, workload.metadata, { spec: { active: false } });
    });
  }
}
