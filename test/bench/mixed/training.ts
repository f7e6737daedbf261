/** Plays the training: a job's work goes on only while all its pods run, and an eviction loses none of it. */
import type { KubeClient } from '../../../src/kube/client.ts';
import { PODS, hasEnded, startMirror, type Defer, type Pod } from '../../../tools/sandbox/index.ts';
import { Spells } from '../spells.ts';
import type { MixedJob } from './jobs.ts';

const hasNoRoom = ({ status }: Pod) =>
  !status.nominatedNodeName && status.conditions?.some(({ reason }) => reason === 'Unschedulable');

export interface Trained extends MixedJob {
  /** When its work was done. */
  readonly finishedAt?: number;
  /** The longest time for which some of its pods were bound, and not all. */
  readonly partlyPlaced: number;
  /** The longest part of that in which the scheduler had made no room for one of the others. */
  readonly lackedRoom: number;
}

export async function startTraining(defer: Defer, client: KubeClient, jobs: readonly MixedJob[], now: () => number) {
  const pods = await startMirror<Pod>(client, PODS);
  defer(pods.stop);
  const succeed = ({ metadata }: Pod) =>
    client.merge(PODS, metadata, { status: { phase: 'Succeeded' } }, { subresource: 'status' });

  const train = (job: MixedJob) => {
    const [whole, partial, short] = [new Spells(), new Spells(), new Spells()];
    let timer: NodeJS.Timeout | undefined;
    let finishedAt: number | undefined;
    defer(() => clearTimeout(timer));
    const look = () => {
      const own = [...pods.objects.values()].filter(
        (pod) =>
          pod.metadata.ownerReferences?.[0]?.name === job.name && !hasEnded(pod) && !pod.metadata.deletionTimestamp,
      );
      const bound = own.filter(({ spec }) => spec.nodeName);
      const running = bound.filter(({ status }) => status.phase === 'Running');
      // A job that is evicted just as it finishes gets pods again, which have nothing left to do.
      if (finishedAt !== undefined) return void Promise.allSettled(running.filter(isNew).map(succeed));
      const isWhole = running.length === job.pods;
      partial.note(bound.length > 0 && bound.length < job.pods, now());
      short.note(bound.length > 0 && own.some(hasNoRoom), now());
      whole.note(isWhole, now());
      if (isWhole) timer ??= setTimeout(() => ((finishedAt = now()), look()), (job.work - whole.total) * 1000);
      else timer = void clearTimeout(timer);
    };
    const result = (): Trained => (
      look(),
      { ...job, finishedAt, partlyPlaced: partial.longest, lackedRoom: short.longest }
    );
    return { look, result, isDone: () => finishedAt !== undefined };
  };

  const told = new Set<string>();
  const isNew = ({ metadata }: Pod) => !told.has(metadata.uid) && told.add(metadata.uid);
  const trainings = new Map(jobs.map((job) => [job.name, train(job)]));
  pods.onChange((key) => trainings.get(/^default\/(job-\d+)-/.exec(key)?.[1] ?? '')?.look());
  return {
    done: () => [...trainings.values()].filter(({ isDone }) => isDone()).length,
    results: () => [...trainings.values()].map(({ result }) => result()),
  };
}
