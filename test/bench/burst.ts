/** One timed burst, from the first Workload's creation until all are admitted and every event is stored. */
import assert from 'node:assert/strict';
import { waitFor } from '../../tools/sandbox/index.ts';
import { callsSince, isEvent, isPoll, isRead, isWrite, quiet, tally, type Call } from './audit.ts';
import { CPU_SECONDS, fleetMetric, type Fleet } from './fleet.ts';
import { progress, sum } from './report.ts';
import { inLanes, type Stage } from './stage.ts';

/** As many as a worker has writes in flight. */
const LANES = 16;

export interface BurstOptions {
  readonly label: string;
  readonly count: number;
  readonly warmUp: number;
  readonly send: (name: string) => Promise<unknown>;
  readonly fleet?: Fleet;
  /** A rate limiter starts with one second's calls in hand, so that second is added to the time. */
  readonly limited?: boolean;
}

export type Burst = Awaited<ReturnType<typeof burst>>;

export async function admitAll(stage: Stage, names: string[], { send, fleet }: Pick<BurstOptions, 'send' | 'fleet'>) {
  await inLanes(LANES, names, send);
  const guard = () => [stage, fleet].forEach((party) => party?.guard());
  const admitted = () => names.every((name) => stage.steps.get(name)?.admitted);
  await waitFor(`${names.length} admissions`, admitted, { guard, timeoutMs: 600_000 });
}

export async function burst(stage: Stage, options: BurstOptions) {
  const { label, count, fleet, limited } = options;
  const cpu = async () => [await stage.serverCpuSeconds(), fleet ? await fleetMetric(fleet, CPU_SECONDS) : 0] as const;
  await admitAll(stage, stage.names(options.warmUp), options);
  const offset = await quiet(stage.cluster);
  const names = stage.names(count);
  const before = await cpu();
  const start = Date.now() - (limited ? 1_000 : 0);
  await admitAll(stage, names, options);
  await quiet(stage.cluster);
  const after = await cpu();

  for (const name of names) {
    const { reserved, requested, provisioned, ready } = stage.steps.get(name)!;
    assert(reserved && requested && provisioned && ready, `${name} was admitted without a Provisioned request`);
  }
  const calls = callsSince(stage.cluster, offset).filter((call) => !isPoll(call) && call.resource[0] !== '/');
  const stored = calls.filter((call) => call.code < 300 && !isRead(call));
  const writes = tally(stored, ({ verb, resource }) => `${verb} ${resource}`);
  assert.equal(writes['create provisioningrequests'], count, 'There must be one request for each Workload');
  const ushers = calls.filter(({ user }) => user === 'usher');
  if (fleet) assert.equal(ushers.filter((call) => isEvent(call) && call.code < 300).length, 2 * count, 'Lost events');

  const admittedAt = (name: string) => stage.steps.get(name)!.admitted!;
  const lastAdmission = (some: string[]) => Math.max(...some.map(admittedAt));
  const rateOf = (some: string[], end = lastAdmission(some)) => (1_000 * some.length) / (end - start);
  const events = stored.filter(isEvent);
  const each = (filter: (call: Call) => boolean) => ushers.filter(filter).length / count;
  const assignment = fleet?.assignment();
  const shares = fleet?.members.map(({ id }) => names.filter((name) => assignment!.ownerOf(`default/${name}`) === id));
  const result = {
    count,
    rate: rateOf(names, Math.max(lastAdmission(names), ...events.map(({ at }) => at))),
    rateToLastAdmission: rateOf(names),
    lateEvents: events.filter(({ at }) => at > lastAdmission(names)).length,
    events: events.length,
    /** Each worker's own rate while it had work, summed. */
    busyRate: sum((shares ?? [names]).map((share) => rateOf(share))),
    shares: shares?.map((share) => share.length),
    serverCpuMs: (1_000 * (after[0] - before[0])) / count,
    usherCpuMs: (1_000 * (after[1] - before[1])) / count,
    usher: { writes: each(isWrite), events: each(isEvent), reads: each(isRead) },
    conflictPercent: (100 * each(({ code }) => code === 409)) / each(isWrite),
    writes,
    calls: tally(calls, ({ user, verb, resource, code }) => `${user}: ${verb} ${resource} ${code}`),
  };
  progress(`${label}: ${result.rate.toFixed(1)} admissions a second`);
  return result;
}
