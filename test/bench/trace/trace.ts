/** A seeded trace of Jobs, on real Kueue, kube-scheduler and autoscalers: how long jobs wait, and nodes stand idle. */
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Option } from 'commander';
import { wholeNumber } from '../../../src/cli/options.ts';
import { scoped } from '../../../tools/sandbox/index.ts';
import { progress, sum, type Report } from '../report.ts';
import { prepare, type Cell } from './cell.ts';
import { AUTOSCALERS, USHER, contendersOn, type Autoscaler } from './contenders.ts';
import { MARKETS, traceOf, type Market, type TraceJob } from './jobs.ts';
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
  new Option('--at-once <n>', 'clusters to run side by side (trace)').argParser(wholeNumber(1, 6)).default(1),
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

async function reportLoad(fromMs: number, untilMs: number) {
  await sleep(fromMs, undefined, { ref: false });
  const before = processorTimes();
  await sleep(untilMs - fromMs, undefined, { ref: false });
  const after = processorTimes();
  const busy = 1 - (after.idle - before.idle) / (after.all - before.all);
  const advice = busy > 0.8 ? '; that adds to the waits, so use a lower --at-once' : '';
  progress(`trace: the processors were ${(100 * busy).toFixed(0)}% busy at the peak${advice}`);
}

function runTogether(cells: readonly Cell[], jobs: readonly TraceJob[]): Promise<Run[]> {
  return scoped(async (defer) => {
    // The Go programs then spend memory, which is plentiful, in place of the processor.
    const { GOGC } = process.env;
    process.env.GOGC ??= '400';
    defer(() => GOGC ?? delete process.env.GOGC);
    const prepared = await Promise.allSettled(cells.map((cell) => prepare(defer, cell, jobs)));
    const plays = prepared.map((each) => {
      if (each.status === 'rejected') throw each.reason;
      return each.value;
    });
    progress(`trace: ${cells.length} clusters are up`);
    // Starting one after another spreads their busiest time.
    const spanMs = jobs.at(-1)!.at * 1000;
    const staggerMs = spanMs / 10;
    void reportLoad((cells.length - 1) * staggerMs, spanMs);
    return Promise.all(
      cells.map(async ({ autoscaler, market, contender }, index) => {
        await sleep(index * staggerMs);
        return { autoscaler, market, contender: contender.name, ...(await plays[index]!()) };
      }),
    );
  });
}

export async function trace(settings: TraceSettings): Promise<Report> {
  const jobs = traceOf(settings.seed, settings.jobs);
  const autoscalers = settings.autoscalers.filter(isInstalled);
  const runs: Run[] = [];
  for (const market of autoscalers.length > 0 ? settings.markets : []) {
    progress(`trace: ${MARKETS[market]}`);
    const cells = autoscalers.flatMap((autoscaler) =>
      contendersOn(autoscaler).map((contender) => ({ autoscaler, market, contender })),
    );
    // Kueue's runs are the longest in a bad market, so they start first.
    cells.sort((a, b) => Number(a.contender === USHER) - Number(b.contender === USHER));
    while (cells.length > 0) runs.push(...(await runTogether(cells.splice(0, settings.atOnce), jobs)));
  }
  runs.sort((a, b) => a.autoscaler.localeCompare(b.autoscaler));
  if (settings.plot && runs.length > 0) writeFileSync(settings.plot, plot(runs));
  return { lines: measure(runs), raw: runs };
}
