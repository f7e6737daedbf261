/** A run in words, for the terminal and the report alike. */
import { formatDuration } from '../../src/duration.ts';
import type { Violation } from './checker.ts';
import { FAULT_NAMES } from '../../src/cli/fault-names.ts';
import { hasPassed, type ChaosOptions, type Outcome } from './run.ts';

export function commandOf({ seed, duration, workers, faults }: ChaosOptions): string {
  const some = FAULT_NAMES.every((name) => faults.includes(name)) ? '' : ` --faults ${faults.join() || 'none'}`;
  return `usher chaos --seed ${seed} --duration ${formatDuration(duration)} --workers ${workers}${some}`;
}

export function verdictOf(outcome: Outcome): string {
  const { options, violations, crashes } = outcome;
  const failures = [
    `${violations.length} violation(s)`,
    ...(crashes.length > 0 ? [`${crashes.length} crash(es)`] : []),
  ];
  return `Seed ${options.seed}: ${hasPassed(outcome) ? 'no violation' : failures.join(' and ')}.`;
}

export function countsOf({ submitted, requests, lateRequests, changes, faults }: Outcome): string[] {
  const kinds = FAULT_NAMES.flatMap((name) => {
    const count = faults.filter((fault) => fault.name === name).length;
    return count > 0 ? `${count} ${name}` : [];
  });
  return [
    `${submitted.length} Workloads, ${requests} requests (${lateRequests} made late), ${changes} changes checked.`,
    `${faults.length} faults${kinds.length > 0 ? `: ${kinds.join(', ')}` : ''}.`,
  ];
}

export function headingOf({ rule, workload, message }: Violation): string {
  return `Rule ${rule}, Workload ${workload}: ${message}.`;
}
