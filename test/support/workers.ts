/** What a worker says of itself, in its log and its metrics. */
import type { WorkerProcess } from '../../tools/sandbox/index.ts';

export function logOf({ logs }: WorkerProcess): Record<string, unknown>[] {
  return logs.flatMap((line) => (line.startsWith('{') ? JSON.parse(line) : []));
}

/** Its warnings and errors, each as one line of JSON. */
export function warningsOf(worker: WorkerProcess) {
  const isWarning = ({ level }: Record<string, unknown>) => ['warn', 'error', 40, 50].includes(level as string);
  return logOf(worker).flatMap((entry) => (isWarning(entry) ? JSON.stringify(entry) : []));
}

/** The sum of the series whose name and labels match, or undefined if there is none. */
export async function metricOf({ httpUrl }: WorkerProcess, series: RegExp) {
  const lines = (await (await fetch(`${httpUrl}/metrics`)).text()).split('\n');
  const values = lines
    .filter((line) => !line.startsWith('#') && series.test(line))
    .map((line) => Number(line.split(' ').at(-1)));
  return values.length > 0 ? values.reduce((sum, value) => sum + value) : undefined;
}

/** How often an actor left a state with no cause that its view showed. */
export function viewJumpsOf(worker: WorkerProcess) {
  return metricOf(worker, /^usher_view_jumps_total\b/);
}
