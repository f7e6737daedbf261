/** How long jobs like this one have waited for machines. */
import type { StoredView } from '../../store/store.ts';
import { extendedResources, sumOf } from '../../telemetry/accelerators.ts';
import type { HistoryStream } from '../../telemetry/history/stream.ts';
import type { UsualWait } from '../explain/explanation.ts';
import { percentile, secondsToMachines } from './figures.ts';
import { JobWaits, type Wait } from './job-waits.ts';

/** Fewer would be an anecdote. */
const FEWEST_JOBS = 3;
/** A few thousand jobs' worth. The whole history would keep the user waiting. */
const LATEST_RECORDS = 20_000;

function summed(waits: readonly Wait[], accelerators?: number): UsualWait | undefined {
  const seconds = secondsToMachines(waits);
  const [medianSeconds = 0, p95Seconds = 0] = [percentile(seconds, 0.5), percentile(seconds, 0.95)];
  const failed = waits.filter(({ result }) => result === 'failed').length;
  return seconds.length < FEWEST_JOBS
    ? undefined
    : { jobs: seconds.length, failed, accelerators, medianSeconds, p95Seconds };
}

/** From jobs of the same queue and size or, with too few of those, of the same queue. */
export async function usualWait(stream: HistoryStream, view: StoredView, now: number): Promise<UsualWait | undefined> {
  const jobWaits = new JobWaits();
  await stream.scan((record) => jobWaits.add(record), LATEST_RECORDS);
  const { uid, namespace, queue, clusterQueue } = view.workload;
  const alike = jobWaits
    .waits(now)
    .filter(({ last }) => last.uid !== uid && last.resources)
    .filter(({ last }) =>
      clusterQueue ? last.clusterQueue === clusterQueue : last.namespace === namespace && last.queue === queue,
    );
  const size = sumOf(extendedResources(view));
  return (
    summed(
      alike.filter(({ last }) => sumOf(last.resources) === size),
      size,
    ) ?? summed(alike)
  );
}
