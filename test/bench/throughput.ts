/** The rows that time bursts on a real API server, and the calls and CPU that those bursts took. */
import assert from 'node:assert/strict';
import { startAutoscaler, startScheduler } from '../../tools/sandbox/index.ts';
import { scoped, type Defer } from '../../tools/sandbox/scope.ts';
import { buildRelease } from '../compatibility/release.ts';
import { bareAdmission } from './bare.ts';
import { burst, type Burst } from './burst.ts';
import { profileAt, startFleet, type FleetOptions } from './fleet.ts';
import { alternate, atLeast, atMost, grouped, median, ratioOf, spread, times } from './report.ts';
import type { Line, Report, Settings } from './report.ts';
import { specimen } from './specimen.ts';
import { startStage, type Queue, type Stage } from './stage.ts';

const WARM_UP = 20;
const LIMITED_QPS = 50;

async function startStandIns(defer: Defer, { cluster }: Stage, scheduler: boolean) {
  defer((await startAutoscaler(cluster.clientFor('autoscaler'))).stop);
  if (scheduler) defer((await startScheduler(cluster.clientFor('kueue'))).stop);
}

interface Turn extends Omit<FleetOptions, 'kubeconfig'> {
  readonly label: string;
  readonly count: number;
}

/** No worker runs in the built-in controller's turn. */
function turn(stage: Stage, queue: Queue, { label, count, profile, ...options }: Turn) {
  return scoped(async (defer) => {
    const kubeconfig = stage.cluster.kubeconfigFor('usher');
    const fleetOptions = { kubeconfig, profile: profileAt(profile, label.replace(/\W+/g, '-')), ...options };
    const fleet = queue === 'usher' ? await startFleet(defer, fleetOptions) : undefined;
    await fleet?.settled();
    const limited = options.qps !== undefined;
    const send = (name: string) => stage.submit(name, queue);
    return burst(stage, { label, count, warmUp: limited ? 2 : WARM_UP, send, fleet, limited });
  });
}

function compare(measure: string, rival: string, ours: Burst[], theirs: Burst[], pick: (one: Burst) => number) {
  const [a, b] = [ours.map(pick), theirs.map(pick)];
  const ratio = ratioOf(a, b);
  return { ratio, measure, usher: spread(a), against: `${spread(b)} ${rival}`, result: times(ratio) };
}

function rateLines(measure: string, rival: string, ours: Burst[], theirs: Burst[], least: number): Line[] {
  const whole = compare(measure, rival, ours, theirs, ({ rate }) => rate);
  const late = (runs: Burst[]) => `${median(runs.map((run) => (100 * run.lateEvents) / run.events)).toFixed(0)}%`;
  const early = `… to the last admission, with ${late(ours)} and ${late(theirs)} of events unsent`;
  return [
    { ...whole, target: atLeast(whole.ratio, least) },
    compare(early, rival, ours, theirs, (run) => run.rateToLastAdmission),
  ];
}

function costLines(where: string, runs: Burst[]): Line[] {
  const of = (pick: (run: Burst) => number) => runs.map(pick);
  const [writes, events, reads] = (['writes', 'events', 'reads'] as const).map((kind) =>
    median(of(({ usher }) => usher[kind])).toFixed(2),
  );
  const conflicts = of((run) => run.conflictPercent);
  const [usher, server] = [of((run) => run.usherCpuMs), of((run) => run.serverCpuMs)];
  const percent = 100 * ratioOf(usher, server);
  // A write that conflicts is counted as a write too, and has its own allowance.
  const met = Number(writes) * (1 - median(conflicts) / 100) < 3.005 && Number(reads) <= 1 && median(conflicts) < 1;
  return [
    {
      measure: `Calls for each admission, ${where}`,
      usher: `${writes} writes, ${events} events, ${reads} reads`,
      result: `${spread(conflicts, '%')} conflicts`,
      target: { text: '3 writes, ≤ 1 read, < 1%', met },
    },
    {
      measure: `CPU for each admission, ${where}`,
      usher: spread(usher, ' ms'),
      against: `${spread(server, ' ms')} API server`,
      result: `${percent.toFixed(1)}%`,
      target: atMost(percent, 8, '%'),
    },
  ];
}

/** A new cluster for each turn, since the server slows as it fills. */
function onNewStage(kueue: boolean, standIns: boolean, run: (stage: Stage) => Promise<Burst>) {
  return () =>
    scoped(async (defer) => {
      const stage = await startStage(defer, kueue ? {} : undefined);
      if (standIns) await startStandIns(defer, stage, !kueue);
      return run(stage);
    });
}

export async function againstBare({ rounds, burst: count, profile }: Settings): Promise<Report> {
  const captured = await specimen();
  const [usher, bare] = await alternate(
    rounds,
    onNewStage(false, true, (stage) => turn(stage, 'usher', { label: 'usher with stand-ins', count, profile })),
    onNewStage(false, false, (stage) =>
      burst(stage, { label: 'bare writes', count, warmUp: WARM_UP, send: bareAdmission(stage, captured) }),
    ),
  );
  for (const { writes } of usher) assert.deepEqual(writes, bare[0]!.writes, 'The bare writes must be the same');
  const measure = `Admissions a second, burst of ${grouped(count)}, with stand-ins`;
  const lines = [...rateLines(measure, 'bare', usher, bare, 0.9), ...costLines('with stand-ins', usher)];
  return { lines, raw: { usher, bare } };
}

/** The last release whose admissions cost as little CPU as they should. */
const FRUGAL_RELEASE = '9df1134';

export async function cpuAgainstRelease({ rounds, burst: count, profile }: Settings): Promise<Report> {
  const { bin } = await buildRelease(FRUGAL_RELEASE);
  const [usher, released] = await alternate(
    rounds,
    onNewStage(false, true, (stage) => turn(stage, 'usher', { label: 'this checkout', count, profile })),
    onNewStage(false, true, (stage) => turn(stage, 'usher', { label: FRUGAL_RELEASE, count, profile, bin })),
  );
  const measure = `CPU for each admission in ms, burst of ${grouped(count)}, with stand-ins`;
  const line = compare(measure, `at ${FRUGAL_RELEASE}`, usher, released, (run) => run.usherCpuMs);
  return { lines: [{ ...line, target: atMost(line.ratio, 1) }], raw: { usher, released } };
}

export async function besideKueue({ rounds, burst: count, profile }: Settings): Promise<Report> {
  const [usher, builtIn] = await alternate(
    rounds,
    onNewStage(true, true, (stage) => turn(stage, 'usher', { label: 'usher beside Kueue', count, profile })),
    onNewStage(true, true, (stage) => turn(stage, 'kueue', { label: 'built-in', count })),
  );
  const measure = `Admissions a second, burst of ${grouped(count)}, beside Kueue`;
  const lines = [
    ...rateLines(measure, 'built-in', usher, builtIn, 0.95),
    compare('… the API server’s CPU for each, in ms', 'built-in', usher, builtIn, (run) => run.serverCpuMs),
    ...costLines('beside Kueue', usher),
  ];
  return { lines, raw: { usher, builtIn } };
}

/** Here and below one cluster serves every turn, since the server is not the limit. */
export function rateLimited({ rounds, limitedBurst: count }: Settings): Promise<Report> {
  return scoped(async (defer) => {
    const qps = LIMITED_QPS;
    const stage = await startStage(defer, { qps, burst: qps });
    await startStandIns(defer, stage, false);
    const [usher, builtIn] = await alternate(
      rounds,
      () => turn(stage, 'usher', { label: `usher at ${qps} calls a second`, count, qps }),
      () => turn(stage, 'kueue', { label: `built-in at ${qps} calls a second`, count, qps }),
    );
    const measure = `Admissions a second, burst of ${grouped(count)}, each at ${qps} calls a second`;
    return { lines: rateLines(measure, 'built-in', usher, builtIn, 2), raw: { usher, builtIn } };
  });
}

export function scaleOut({ rounds, perWorker, workerQps: qps }: Settings): Promise<Report> {
  return scoped(async (defer) => {
    const stage = await startStage(defer);
    await startStandIns(defer, stage, true);
    const fleetOf = (size: number) => () =>
      turn(stage, 'usher', { label: `fleet of ${size} at ${qps} calls a second`, count: size * perWorker, size, qps });
    const [four, one] = await alternate(rounds, fleetOf(4), fleetOf(1));
    const measure = `Admissions a second, 4 workers at ${qps} calls a second, burst of ${4 * perWorker}`;
    const whole = compare(measure, 'on one', four, one, ({ rate }) => rate);
    const busiest = median(four.map(({ shares, count }) => (100 * Math.max(...shares!)) / count)).toFixed(0);
    const busy = `… while each has work, to its last admission (the busiest had ${busiest}%)`;
    const lines = [
      { ...whole, target: atLeast(whole.ratio, 3.6) },
      compare(busy, 'on one', four, one, ({ busyRate }) => busyRate),
    ];
    return { lines, raw: { four, one } };
  });
}
