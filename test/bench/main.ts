/** `npm run bench`: the table goes to stdout, and progress to stderr. See docs/benchmarks.md. */
import { writeFileSync } from 'node:fs';
import { cpus, totalmem } from 'node:os';
import { Command, Option } from 'commander';
import { positiveNumber, wholeNumber } from '../../src/cli/options.ts';
import { CRDS, HAS_KUEUE } from '../support/kueue.ts';
import { fallback, gang, line } from './calls.ts';
import { failover } from './failover.ts';
import { gangs } from './gangs.ts';
import { idle } from './idle.ts';
import { latency } from './latency.ts';
import { MIXED_OPTIONS, mixed, type MixedSettings } from './mixed/mixed.ts';
import { progress, render, type Line, type Report, type Settings } from './report.ts';
import { fourWorkers, oneWorker, scaleAgainstRelease } from './scale.ts';
import { againstBare, besideKueue, cpuAgainstRelease, rateLimited, scaleOut } from './throughput.ts';
import { TRACE_OPTIONS, trace, type TraceSettings } from './trace/trace.ts';

const ROWS = {
  trace,
  mixed,
  bare: againstBare,
  'released-cpu': cpuAgainstRelease,
  kueue: besideKueue,
  limited: rateLimited,
  latency,
  fallback,
  gang,
  gangs,
  line,
  idle,
  memory: oneWorker,
  'released-memory': scaleAgainstRelease,
  takeover: fourWorkers,
  workers: scaleOut,
  failover,
};
type Row = keyof typeof ROWS;
const ALL = Object.keys(ROWS) as Row[];
const NEED_KUEUE: Row[] = ['trace', 'mixed', 'kueue', 'limited', 'latency'];

const count = (least: number) => wholeNumber(least, 1_000_000);
const command = new Command('npm run bench --')
  .addOption(new Option('--rows <names...>', 'what to measure').choices(ALL).default(ALL, 'all'))
  .option('--rounds <n>', 'turns of each contender', count(1), 2)
  .option('--burst <n>', 'Workloads in a burst (bare, released-cpu, kueue)', count(1), 1_000)
  .option('--limited-burst <n>', 'Workloads in a rate-limited burst (limited)', count(1), 120)
  .option('--samples <n>', 'Workloads for each contender (latency)', count(1), 40)
  .option('--idle <n>', 'waiting Workloads on the real server (idle)', count(1), 5_000)
  .option('--idle-seconds <n>', 'how long to count their calls (idle)', positiveNumber, 35)
  .option(
    '--waiting <n>',
    'waiting Workloads on the synthetic server (memory, released-memory, takeover)',
    count(500),
    100_000,
  )
  .option('--gangs <n>', 'waiting gangs, against a tenth as many (gangs)', count(100), 1_000)
  .option('--per-worker <n>', 'Workloads for each worker (workers)', count(10), 50)
  .option('--worker-qps <n>', 'each worker’s --kube-qps (workers)', positiveNumber, 12)
  .option('--json <file>', 'write every round’s figures here')
  .option('--profile <directory>', 'keep the workers’ CPU profiles here and print their tops; it slows them');
for (const option of [...TRACE_OPTIONS, ...MIXED_OPTIONS]) command.addOption(option);
const { rows, json, ...settings } = command
  .parse()
  .opts<Settings & TraceSettings & MixedSettings & { rows: Row[]; json?: string }>();

const machine = `${cpus().length} × ${cpus()[0]?.model.trim()}, ${(totalmem() / 2 ** 30).toFixed(0)} GiB, Node ${process.version}`;
const reports: Partial<Record<Row, Report>> = {};
const lines: Line[] = [];
for (const row of rows) {
  if (NEED_KUEUE.includes(row) && !HAS_KUEUE) {
    progress(`${row}: left out; set KUEUE_BIN and USHER_TEST_CRDS`);
    continue;
  }
  progress(`${row}: starting`);
  try {
    reports[row] = await ROWS[row](settings);
    lines.push(...reports[row].lines);
  } catch (error) {
    // The rows that remain are still worth their minutes.
    console.error(error);
    lines.push({ measure: row, usher: 'FAILED', target: { text: 'the work is done', met: false } });
    process.exitCode = 1;
  }
  if (json) writeFileSync(json, JSON.stringify({ machine, settings, reports }, null, 2));
}
progress('done');
console.log(`${render(lines)}\n\n${machine}, ${CRDS ? 'published' : 'compact'} CRDs, ${settings.rounds} round(s).`);
console.log('Each figure is a median, with the range in brackets; for latency, the quartiles.');
if (settings.profile) console.log('The workers ran under the profiler.');
process.stdout.write('', () => process.exit());
