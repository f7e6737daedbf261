/** A seeded trace of Jobs, on real Kueue, kube-scheduler and autoscalers: how long jobs wait, and nodes stand idle. */
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import pLimit from 'p-limit';
import { wholeNumber } from '../../../src/cli/options.ts';
import { scoped } from '../../../tools/sandbox/index.ts';
import { progress, sum, type Report } from '../report.ts';
import { prepare, type Cell } from './cell.ts';
import { AUTOSCALERS, EXPERIMENTS, contendersIn, type Autoscaler } from './contenders.ts';
import { BOOT_S, MARKETS, traceOf, type Market, type TraceJob } from './jobs.ts';
import { measure, type Run } from './measures.ts';
import { plot } from './plot.ts';

export interface TraceSettings {
  readonly jobs: number;
  readonly traces: number;
  readonly markets: readonly Market[];
  readonly autoscalers: readonly Autoscaler[];
  readonly contenders?: readonly string[];
  readonly atOnce: number;
  readonly runs?: string;
  readonly plot?: string;
}

const choice = (flags: string, help: string, names: readonly string[]) =>
  new Option(flags, help).choices(names).default(names, 'all');

export const TRACE_OPTIONS = [
  new Option('--jobs <n>', 'Jobs in the trace (trace)').argParser(wholeNumber(1, 1_000)).default(40),
  new Option('--traces <n>', 'how many, with the seeds from 1 on (trace)').argParser(wholeNumber(1, 100)).default(3),
  choice('--markets <names...>', 'what the pools do (trace)', Object.keys(MARKETS)),
  choice('--autoscalers <names...>', 'which to run against (trace)', AUTOSCALERS),
  new Option('--contenders <names...>', 'only these, by their names in the table (trace)'),
  new Option('--at-once <n>', 'clusters that get their jobs together (trace)').argParser(wholeNumber(1, 8)).default(1),
  new Option('--runs <file>', 'keep each run here, and make only those that it lacks (trace)'),
  new Option('--plot <file>', 'draw wait against cost here, as SVG (trace)'),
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
  const { autoscaler, market, contender, seed } = cell;
  return scoped(async (defer) => {
    const play = await prepare(defer, cell, jobs);
    const load = loadDuring((jobs.at(-1)!.at + 2 * BOOT_S) * 1000).finally(onCalm);
    const [observed, busy] = await Promise.all([play(), load]);
    const where = `seed ${seed}, ${autoscaler}, ${MARKETS[market]}, ${contender.name}`;
    progress(`trace: ${where}: processors ${(100 * busy).toFixed(0)}% busy`);
    return { autoscaler, market, contender: contender.name, seed, busy, ...observed };
  });
}

/** Load lengthens the waits, so only a few clusters get their jobs at the same time. */
async function runInTurn(cells: readonly Cell[], { jobs, atOnce }: TraceSettings, keep: (run: Run) => void) {
  const runs: Promise<void>[] = [];
  await pLimit(atOnce).map(
    cells,
    (cell) =>
      new Promise<void>((onCalm) => {
        const started = run(cell, traceOf(cell.seed, jobs), onCalm).then(keep);
        started.catch(() => onCalm());
        runs.push(started);
      }),
  );
  await Promise.allSettled(runs);
  await Promise.all(runs);
}

function cellsOf({ traces, autoscalers, markets, contenders: names }: TraceSettings): Cell[] {
  const installed = autoscalers.filter(isInstalled);
  return Array.from({ length: traces }, (_, index) => index + 1).flatMap((seed) =>
    installed.flatMap((autoscaler) =>
      markets.flatMap((market) =>
        contendersIn(market, autoscaler)
          .filter(({ name }) => names?.includes(name) ?? !(name in EXPERIMENTS))
          .map((contender) => ({ autoscaler, market, contender, seed })),
      ),
    ),
  );
}

export async function trace(settings: TraceSettings): Promise<Report> {
  const { runs: file } = settings;
  const kept: Run[] = file && existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : [];
  const runOf = ({ autoscaler, market, contender, seed }: Cell) =>
    kept.find(
      (run) =>
        run.autoscaler === autoscaler && run.market === market && run.contender === contender.name && run.seed === seed,
    );
  const keep = (run: Run) => {
    kept.push(run);
    if (file) writeFileSync(file, JSON.stringify(kept));
  };
  const cells = cellsOf(settings);
  await scoped((defer) => {
    // The Go programs then spend memory, which is plentiful, in place of the processor.
    const { GOGC } = process.env;
    process.env.GOGC ??= '400';
    defer(() => GOGC ?? delete process.env.GOGC);
    return runInTurn(
      cells.filter((cell) => !runOf(cell)),
      settings,
      keep,
    );
  });
  const runs = cells.map((cell) => runOf(cell)!);
  if (settings.plot && runs.length > 0) writeFileSync(settings.plot, plot(runs));
  return { lines: measure(runs), raw: runs };
}
