/** A seeded trace of Jobs, on real Kueue, kube-scheduler and autoscalers: how long jobs wait, and nodes stand idle. */
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import { wholeNumber } from '../../../src/cli/options.ts';
import { scoped } from '../../../tools/sandbox/index.ts';
import { progress, sum, type Report } from '../report.ts';
import { prepare, type Cell } from './cell.ts';
import { AUTOSCALERS, contendersOn, type Autoscaler } from './contenders.ts';
import { BOOT_S, MARKETS, traceOf, type Market, type TraceJob } from './jobs.ts';
import { measure, type Run } from './measures.ts';
import { plot } from './plot.ts';

export interface TraceSettings {
  readonly jobs: number;
  readonly seed: number;
  readonly markets: readonly Market[];
  readonly autoscalers: readonly Autoscaler[];
  readonly atOnce: number;
  readonly plot?: string;
}

const choice = (flags: string, help: string, names: readonly string[]) =>
  new Option(flags, help).choices(names).default(names, 'all');

export const TRACE_OPTIONS = [
  new Option('--jobs <n>', 'Jobs in the trace (trace)').argParser(wholeNumber(1, 1_000)).default(40),
  new Option('--seed <n>', 'which trace (trace)').argParser(wholeNumber(0, 1_000_000)).default(1),
  choice('--markets <names...>', 'what the spot pool does (trace)', Object.keys(MARKETS)),
  choice('--autoscalers <names...>', 'which to run against (trace)', AUTOSCALERS),
  new Option('--at-once <n>', 'clusters that may be up together (trace)').argParser(wholeNumber(1, 6)).default(2),
  new Option('--plot <file>', 'draw the waits here, as SVG (trace)'),
];

const VARIABLES = { 'cluster-autoscaler': ['AUTOSCALER_BIN'], karpenter: ['KARPENTER_BIN', 'KARPENTER_CRDS'] };

function isInstalled(autoscaler: Autoscaler) {
  const missing = VARIABLES[autoscaler].filter((name) => !process.env[name]);
  if (missing.length > 0) progress(`trace: ${autoscaler} is left out; set ${missing.join(' and ')}`);
  return missing.length === 0;
}

function processorTimes() {
  const each = cpus().map(({ times }) => times);
  return { idle: sum(each.map(({ idle }) => idle)), all: sum(each.flatMap((times) => Object.values(times))) };
}

/** From 0 to 1. */
async function loadDuring(milliseconds: number) {
  const before = processorTimes();
  await sleep(milliseconds);
  const after = processorTimes();
  return 1 - (after.idle - before.idle) / (after.all - before.all);
}

/** Calls `onCalm` a little after the last submission, from when on the cluster mostly waits. */
function run(cell: Cell, jobs: readonly TraceJob[], onCalm: () => void): Promise<Run> {
  const { autoscaler, market, contender } = cell;
  return scoped(async (defer) => {
    const play = await prepare(defer, cell, jobs);
    const load = loadDuring((jobs.at(-1)!.at + 2 * BOOT_S) * 1000).finally(onCalm);
    const [observed, busy] = await Promise.all([play(), load]);
    progress(
      `trace: ${autoscaler}, ${MARKETS[market]}, ${contender.name}: processors ${(100 * busy).toFixed(0)}% busy`,
    );
    return { autoscaler, market, contender: contender.name, busy, ...observed };
  });
}

/** Load lengthens the waits, so no two clusters get their jobs at the same time. */
async function runInTurn(cells: readonly Cell[], jobs: readonly TraceJob[], atOnce: number): Promise<Run[]> {
  const runs: Promise<Run>[] = [];
  for (const cell of cells) {
    await Promise.allSettled(runs.slice(0, Math.max(0, runs.length - atOnce + 1)));
    await new Promise<void>((resolve) => {
      const started = run(cell, jobs, resolve);
      started.catch(resolve);
      runs.push(started);
    });
  }
  await Promise.allSettled(runs);
  return Promise.all(runs);
}

export async function trace(settings: TraceSettings): Promise<Report> {
  const jobs = traceOf(settings.seed, settings.jobs);
  const cells = settings.autoscalers
    .filter(isInstalled)
    .flatMap((autoscaler) =>
      settings.markets.flatMap((market) =>
        contendersOn(autoscaler).map((contender) => ({ autoscaler, market, contender })),
      ),
    );
  const runs = await scoped((defer) => {
    // The Go programs then spend memory, which is plentiful, in place of the processor.
    const { GOGC } = process.env;
    process.env.GOGC ??= '400';
    defer(() => GOGC ?? delete process.env.GOGC);
    return runInTurn(cells, jobs, settings.atOnce);
  });
  if (settings.plot && runs.length > 0) writeFileSync(settings.plot, plot(runs));
  return { lines: measure(runs), raw: runs };
}
