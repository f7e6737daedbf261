/** Real workers on a NATS server of their own, followed through their heartbeats, which costs them nothing. */
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { connect } from '@nats-io/transport-node';
import { PACKAGE_ROOT, startNats, startWorker, waitFor, type WorkerProcess } from '../../tools/sandbox/index.ts';
import type { Defer } from '../../tools/sandbox/scope.ts';
import { Assignment, DEFAULT_SHARDS } from '../../src/sharding/assignment.ts';
import type { Heartbeat } from '../../src/sharding/heartbeat.ts';
import { followHeartbeats } from '../../src/sharding/survey.ts';
import { progress, sum } from './report.ts';

export interface FleetOptions {
  readonly kubeconfig: string;
  readonly size?: number;
  readonly qps?: number;
  /** An earlier release's `usher.js`. */
  readonly bin?: string;
  /** The start of the path of each worker's CPU profile. */
  readonly profile?: string;
}

export type Member = WorkerProcess & { readonly id: string };
export type Fleet = Awaited<ReturnType<typeof startFleet>>;

export function profileAt(directory: string | undefined, label: string) {
  if (directory === undefined) return undefined;
  mkdirSync(directory, { recursive: true });
  return resolve(directory, label);
}

function printProfile(path: string) {
  const { nodes } = JSON.parse(readFileSync(path, 'utf8'));
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount } of nodes) {
    const name = `${callFrame.functionName || '(anonymous)'} ${basename(callFrame.url)}`;
    if (callFrame.functionName !== '(idle)') hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  const total = sum([...hits.values()]);
  const top = [...hits].sort((a, b) => b[1] - a[1]).slice(0, 12);
  progress([path, ...top.map(([name, n]) => `${((100 * n) / total).toFixed(1).padStart(13)}% ${name}`)].join('\n'));
}

export async function startFleet(defer: Defer, { kubeconfig, size = 1, qps, bin, profile }: FleetOptions) {
  const nats = await startNats();
  defer(nats.stop);
  const connection = await connect({ servers: [...nats.urls] });
  defer(() => connection.close());
  const beats = new Map<string, Heartbeat>();
  followHeartbeats(connection, 'usher', (beat) => beats.set(beat.id, beat));

  const startedAt = performance.now();
  const members: Member[] = [];
  while (members.length < size) {
    // Random, as a pod's name is, so that no lucky division of the shards is built in.
    const id = `worker-${randomBytes(3).toString('hex')}`;
    const args = ['--worker-id', id, '--nats', nats.urls.join(), ...(qps ? ['--kube-qps', `${qps}`] : [])];
    const path = profile && `${profile}-${id}.cpuprofile`;
    const profiler = `--import=${pathToFileURL(join(PACKAGE_ROOT, 'test/bench/profiler.js'))}`;
    const env = path ? { NODE_OPTIONS: profiler, BENCH_PROFILE: path } : undefined;
    const worker = await startWorker({ kubeconfig, args, env, bin });
    defer(path ? async () => (await worker.stop()).code === 0 && printProfile(path) : worker.kill);
    members.push({ ...worker, id });
  }

  const guard = () => members.forEach((member) => member.assertRunning());
  const assignment = (self = '') => new Assignment(self, members.map(({ id }) => id).sort(), DEFAULT_SHARDS);
  return {
    nats,
    members,
    startedAt,
    guard,
    assignment,
    /** Until the members have divided the shards among them all, and host this many actors. */
    settled: async (actors?: number) => {
      const owned = members.map(({ id }) => String(assignment(id).owned));
      const isSettled = () =>
        members.every(({ id }, index) => String(beats.get(id)?.owned) === owned[index]) &&
        (actors === undefined || sum(members.map(({ id }) => beats.get(id)!.actors)) === actors);
      await waitFor('the workers to settle', isSettled, { guard, everyMs: 25, timeoutMs: 600_000 });
    },
  };
}

/** How often, by its log, this worker has dropped a peer other than the one that was killed. */
export function falseDeaths({ logs }: Member, killed?: string) {
  const assigned = logs.filter((line) => line.includes('"shards assigned"'));
  const fleets: string[][] = assigned.map((line) => JSON.parse(line).members);
  assert(fleets.length > 0, 'The log must show the assignments');
  return sum(fleets.map((now, at) => (fleets[at - 1] ?? []).filter((id) => id !== killed && !now.includes(id)).length));
}

/** One sample of Prometheus text. */
export function sampleOf(text: string, series: string) {
  const line = text.split('\n').find((each) => each.startsWith(`${series} `));
  if (!line) throw new Error(`The metrics have no ${series}`);
  return Number(line.slice(series.length));
}

export async function fleetMetric({ members }: Fleet, series: string) {
  const texts = await Promise.all(members.map(async ({ httpUrl }) => (await fetch(`${httpUrl}/metrics`)).text()));
  return sum(texts.map((text) => sampleOf(text, series)));
}

export const WAITING = 'usher_workloads{state="provisioning.waiting"}';
export const CPU_SECONDS = 'process_cpu_seconds_total';

/** In milliseconds, from Linux's /proc, since a scrape of the metrics would itself cost some. */
export function cpuOf({ pid }: Member) {
  const nanoseconds = (thread: string) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'));
  return sum(readdirSync(`/proc/${pid}/task`).map(nanoseconds)) / 1e6;
}

/** In MiB, from Linux's /proc, which alone remembers the peak. */
export function memoryOf({ pid }: Member) {
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const field = (name: string) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(status)![1]) / 1024;
  return { peak: field('VmHWM'), now: field('VmRSS') };
}
