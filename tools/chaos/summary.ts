/** A run in words, for the terminal and the report alike. */
import { formatDuration } from '../../machines/rules/text.ts';
import { FAULT_NAMES } from '../../src/cli/fault-names.ts';
import type { Violation } from './checker/checker.ts';
import { losesNode } from './markets.ts';
import { hasPassed, type ChaosOptions, type Outcome } from './run.ts';

export function commandOf({ seed, duration, workers, faults, kueue }: ChaosOptions): string {
  const some = FAULT_NAMES.every((name) => faults.includes(name)) ? '' : ` --faults ${faults.join() || 'none'}`;
  const beside = kueue ? ` --kueue ${kueue.bin} --kueue-crds ${kueue.crds}` : '';
  return `usher chaos --seed ${seed} --duration ${formatDuration(duration)} --workers ${workers}${some}${beside}`;
}

export function resultOf(outcome: Outcome): string {
  const { options, violations, crashes } = outcome;
  const failures = [
    `${violations.length} violation(s)`,
    ...(crashes.length > 0 ? [`${crashes.length} crash(es)`] : []),
  ];
  return `Seed ${options.seed}: ${hasPassed(outcome) ? 'no violation' : failures.join(' and ')}.`;
}

export function countsOf(outcome: Outcome): string[] {
  const { submitted, requests, lateRequests, placeholders, latePlaceholders, turns, changes, faults } = outcome;
  const { jobs, hopelessJobs, handedOver, lost } = outcome;
  const { movers = [] } = outcome.moves ?? {};
  const tolerated = Object.entries(outcome.tolerated).map(([name, count]) => `${count} ${name}`);
  const kinds = FAULT_NAMES.flatMap((name) => {
    const count = faults.filter((fault) => fault.name === name).length;
    return count > 0 ? `${count} ${name}` : [];
  });
  return [
    `${submitted.length} Workloads, ${requests} requests (${lateRequests} made late), ${changes} changes checked.`,
    `${faults.length} faults${kinds.length > 0 ? `: ${kinds.join(', ')}` : ''}.`,
    `${placeholders} placeholders (${latePlaceholders} made late), ${turns} turns.`,
    `${jobs} real Jobs (${hopelessJobs} can never fit): ${handedOver} placeholders preempted at the hand-over, ${lost} before it.`,
    `${movers.length} Jobs across flavors, of which ${movers.filter(losesNode).length} lost a node.`,
    `Workloads that needed a tolerance: ${tolerated.join(', ') || 'none'}.`,
  ];
}

export function headingOf({ rule, workload, message }: Violation): string {
  return `Rule ${rule}, Workload ${workload}: ${message}.`;
}
