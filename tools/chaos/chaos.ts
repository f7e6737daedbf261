/** The process of `usher chaos`: its progress, its report and its exit status. */
import { existsSync } from 'node:fs';
import { appendFile, rm, writeFile } from 'node:fs/promises';
import { UserError, messageOf } from '../../src/util/errors.ts';
import { paint, plain } from '../../src/util/terminal.ts';
import { untilInterrupted } from '../sandbox/index.ts';
import { reportOf } from './report/report.ts';
import { hasPassed, runChaos, type ChaosOptions, type Outcome } from './run.ts';
import { commandOf, countsOf, headingOf, resultOf } from './summary.ts';

/** The report has them all. */
const MOST_PRINTED = 5;

/** Prints the result, and gives the exit status. */
export function printResult(outcome: Outcome, say: (line: string) => void): number {
  const passed = hasPassed(outcome);
  const failures = [
    ...outcome.violations.map((violation) => [headingOf(violation), ...violation.history]),
    ...outcome.crashes.map((crash) => crash.split('\n')),
  ];
  for (const line of failures.slice(0, MOST_PRINTED).flatMap((lines) => ['', ...lines])) say(plain(line));
  for (const line of ['', paint(passed ? 'green' : 'red', resultOf(outcome)), ...countsOf(outcome)]) say(line);
  if (!passed) say(`For the same load and order of faults: ${commandOf(outcome.options)}`);
  return passed ? 0 : 1;
}

export async function chaos(options: ChaosOptions & { report?: string }): Promise<void> {
  const { report = `usher-chaos-${options.seed}.html` } = options;
  // Tried before the run, whose result would otherwise be lost.
  const existed = existsSync(report);
  await appendFile(report, '').catch((error: unknown) => {
    throw new UserError(`Cannot write the report (${messageOf(error)}); name another file with --report.`);
  });
  if (!existed) await rm(report);
  const outcome = await untilInterrupted((defer) => runChaos(options, defer, console.log));
  process.exitCode = printResult(outcome, console.log);
  await writeFile(report, reportOf(outcome));
  console.log(`Report: ${report}`);
}
