/** The rows on the synthetic server: memory, start-up and takeover with very many waiting Workloads. */
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { TEMPLATES, WORKLOADS, keyOf, pathOf } from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { waitFor } from '../../tools/sandbox/index.ts';
import { scoped, type Defer } from '../../tools/sandbox/scope.ts';
import { buildRelease } from '../compatibility/release.ts';
import type { FleetOptions } from './fleet.ts';
import { CPU_SECONDS, WAITING, falseDeaths, fleetMetric, memoryOf, profileAt, startFleet } from './fleet.ts';
import { listsOf, startReplay, type Lists } from './replay.ts';
import { alternate, atMost, grouped, median, progress, ratioOf, spread, sum, times } from './report.ts';
import type { Line, Report, Settings } from './report.ts';
import { identityOf, specimen } from './specimen.ts';

/** Workloads of the killed worker whose capacity arrives just after the kill. */
const ORPHANS = 10;

async function startUp(
  defer: Defer,
  lists: Lists,
  count: number,
  { size = 1, bin, profile }: Omit<FleetOptions, 'kubeconfig'>,
) {
  const replay = await startReplay(defer, await specimen(), lists);
  const { kubeconfig } = replay;
  const fleet = await startFleet(defer, { kubeconfig, size, bin, profile: profileAt(profile, `${count}-on-${size}`) });
  await fleet.settled(count);
  const seconds = (performance.now() - fleet.startedAt) / 1_000;
  assert.equal(await fleetMetric(fleet, WAITING), count, 'Every Workload must be waiting');
  assert.deepEqual(replay.unexpected, [], 'Waiting Workloads need no call');
  const memory = fleet.members.map(memoryOf);
  const cpuSeconds = (await fleetMetric(fleet, CPU_SECONDS)) / size;
  const peak = Math.max(...memory.map((each) => each.peak));
  progress(`${count} on ${size}: ${seconds.toFixed(1)} s, ${cpuSeconds.toFixed(1)} s of CPU, ${peak.toFixed(0)} MiB`);
  return { replay, fleet, figures: { seconds, cpuSeconds, peak, memory } };
}

/** The least that a start can cost: a process that reads and parses the same three lists, and keeps nothing. */
async function readAndParse(defer: Defer, lists: Lists) {
  const { server } = await startReplay(defer, await specimen(), lists);
  const program = `
    const { get } = require('node:http');
    const page = (url) => new Promise((resolve) => get(url, (response) => resolve(response.toArray())));
    for (const url of process.argv.slice(1)) void (async () => {
      let next = '0';
      while (next) next = JSON.parse(Buffer.concat(await page(url + '?continue=' + next))).metadata.continue;
    })();`;
  const startedAt = performance.now();
  await promisify(execFile)(process.execPath, [
    '-e',
    program,
    ...[WORKLOADS, TEMPLATES, REQUESTS].map((kind) => server + pathOf(kind)),
  ]);
  return (performance.now() - startedAt) / 1_000;
}

function memoryLine(where: string, peaks: number[], most: number): Line {
  const measure = `Peak resident memory, ${where} (synthetic)`;
  return { measure, usher: spread(peaks, ' MiB', 0), target: atMost(median(peaks), most, ' MiB') };
}

export async function oneWorker({ rounds, waiting, profile }: Settings): Promise<Report> {
  const captured = await specimen();
  const lists = listsOf(captured, waiting);
  const [runs, parsing] = await alternate(
    rounds,
    () => scoped(async (defer) => (await startUp(defer, lists, waiting, { profile })).figures),
    () => scoped((defer) => readAndParse(defer, lists)),
  );
  const seconds = runs.map((run) => run.seconds);
  const lines = [
    memoryLine(
      `${grouped(waiting)} waiting on one worker`,
      runs.map(({ peak }) => peak),
      768,
    ),
    {
      measure: `Start-up time, ${grouped(waiting)} waiting (synthetic)`,
      usher: spread(seconds, ' s'),
      against: `${spread(parsing, ' s')} to read and parse`,
      result: times(ratioOf(seconds, parsing)),
      target: atMost(ratioOf(seconds, parsing), 1.5),
    },
  ];
  return { lines, raw: { runs, parsing } };
}

export async function scaleAgainstRelease({ rounds, waiting, profile }: Settings): Promise<Report> {
  const release = '5151c54';
  const lists = listsOf(await specimen(), waiting);
  const turnOf = (bin?: string) => () =>
    scoped(async (defer) => (await startUp(defer, lists, waiting, { bin, profile })).figures);
  const [usher, released] = await alternate(rounds, turnOf(), turnOf((await buildRelease(release)).bin));
  const lineOf = (name: string, field: 'seconds' | 'peak', unit: string): Line => {
    const [ours, theirs] = [usher.map((run) => run[field]), released.map((run) => run[field])];
    return {
      measure: `${name}, ${grouped(waiting)} waiting on one worker (synthetic)`,
      usher: spread(ours, unit),
      against: `${spread(theirs, unit)} at ${release}`,
      result: times(ratioOf(ours, theirs)),
      target: atMost(ratioOf(ours, theirs), 1),
    };
  };
  const lines = [lineOf('Start-up time', 'seconds', ' s'), lineOf('Peak resident memory', 'peak', ' MiB')];
  return { lines, raw: { usher, released } };
}

async function takeOver(defer: Defer, lists: Lists, count: number, profile?: string) {
  const { replay, fleet, figures } = await startUp(defer, lists, count, { size: 4, profile });
  const assignment = fleet.assignment();
  const victim = fleet.members.pop()!;
  // From the end of the list, where a walk over the store comes last.
  const orphans = Array.from({ length: Math.min(count, 50 * ORPHANS) }, (_, back) => identityOf(count - 1 - back))
    .filter((identity) => assignment.ownerOf(keyOf(identity)) === victim.id)
    .slice(0, ORPHANS);
  const killedAt = performance.now();
  await victim.kill();
  orphans.forEach(replay.provision);
  await waitFor('the orphans to turn Ready', () => replay.readyAt.length === ORPHANS, { guard: fleet.guard });
  await fleet.settled(count);
  const since = (at: number) => (at - killedAt) / 1_000;
  const [firstWrite, allHosted] = [since(replay.readyAt[0]!), since(performance.now())];
  assert.equal(await fleetMetric(fleet, WAITING), count - ORPHANS, 'Every other Workload must be waiting');
  assert.deepEqual(replay.unexpected, [], 'A takeover needs no other call');
  progress(`takeover: first write after ${firstWrite.toFixed(2)} s`);
  return {
    ...figures,
    firstWrite,
    allHosted,
    peakAfter: Math.max(...fleet.members.map((member) => memoryOf(member).peak)),
    falseDeaths: sum([...fleet.members, victim].map((member) => falseDeaths(member, victim.id))),
  };
}

export async function fourWorkers({ rounds, waiting, profile }: Settings): Promise<Report> {
  const lists = listsOf(await specimen(), waiting);
  const runs: Awaited<ReturnType<typeof takeOver>>[] = [];
  while (runs.length < rounds) runs.push(await scoped((defer) => takeOver(defer, lists, waiting, profile)));
  const of = (field: 'peak' | 'peakAfter' | 'firstWrite' | 'allHosted' | 'falseDeaths') =>
    runs.map((run) => run[field]);
  const wrong = sum(of('falseDeaths'));
  const lines = [
    memoryLine(`${grouped(waiting)} waiting, the largest of four`, of('peak'), 384),
    { measure: '… and of the three left after a kill', usher: spread(of('peakAfter'), ' MiB', 0) },
    {
      measure: `Kill to first write, ${grouped(waiting)} on four workers (synthetic)`,
      usher: spread(of('firstWrite'), ' s', 2),
      result: `${wrong} false deaths`,
      target: { text: '≤ 3 s, and none', met: median(of('firstWrite')) <= 3 && wrong === 0 },
    },
    { measure: '… until every orphan has an actor', usher: spread(of('allHosted'), ' s', 2) },
  ];
  return { lines, raw: runs };
}
