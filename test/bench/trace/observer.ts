/** Times a trace from the watches of pods and nodes. It also plays the training, which needs all of a job's pods at once. */
import type { KubeClient } from '../../../src/kube/client.ts';
import { NODES, PODS, build, hasEnded, isTrue, startMirror } from '../../../tools/sandbox/index.ts';
import type { Defer, Node, Pod } from '../../../tools/sandbox/index.ts';
import { sum } from '../report.ts';
import type { TraceJob } from './jobs.ts';

/** Times are in seconds. */
export interface JobResult extends TraceJob {
  /** From submission until all its pods ran; for one that never started, until the end of the run. */
  readonly wait: number;
  readonly started: boolean;
  readonly pool?: string;
  /** The longest time for which some of its pods were bound, and not all. */
  readonly partlyPlaced: number;
  /** From the binding of its last placeholder to that of its last pod. */
  readonly handOver?: number;
}

export interface Observed {
  readonly seconds: number;
  readonly jobs: JobResult[];
  /** Of nodes that were Ready, and of nodes in a job whose pods all ran. */
  readonly readyNodeSeconds: number;
  readonly usedNodeSeconds: number;
}

interface Progress {
  partSince?: number;
  partlyPlaced: number;
  placeholderBoundAt?: number;
  boundAt?: number;
  runningAt?: number;
  pool?: string;
  done?: boolean;
}

const jobOfPod = ({ metadata }: Pod) => metadata.ownerReferences?.[0]?.name;
/** Kueue names a Job's Workload `job-<name>-<hash>`. */
const jobOfPlaceholder = ({ metadata }: Pod) =>
  /"job-(job-\d+)-/.exec(metadata.annotations?.['kueue-usher.dev/stamp'] ?? '')?.[1];

export async function startObserver(defer: Defer, client: KubeClient, trace: readonly TraceJob[], now: () => number) {
  const [pods, nodes] = await Promise.all([startMirror<Pod>(client, PODS), startMirror<Node>(client, NODES)]);
  for (const { stop } of [pods, nodes]) defer(stop);
  const progress = new Map(trace.map(({ name }): [string, Progress] => [name, { partlyPlaced: 0 }]));
  const lives = new Map<string, { from: number; until?: number }>();
  const bound = new Set<string>();

  nodes.onChange((name) => {
    const [node, life] = [nodes.objects.get(name), lives.get(name)];
    if (life && !node) life.until = now();
    if (!life && node?.metadata.labels?.pool && isTrue(node, 'Ready')) lives.set(name, { from: now() });
  });

  const train = (job: TraceJob, state: Progress, members: Pod[]) => {
    const succeed = ({ metadata }: Pod) =>
      client.merge(PODS, metadata, { status: { phase: 'Succeeded' } }, { subresource: 'status' });
    const timer = setTimeout(() => {
      state.done = true;
      void Promise.allSettled(members.map(succeed));
    }, job.seconds * 1000);
    defer(() => clearTimeout(timer));
  };

  const follow = (job: TraceJob, state: Progress) => {
    const live = [...pods.objects.values()].filter(
      (pod) => jobOfPod(pod) === job.name && !hasEnded(pod) && !pod.metadata.deletionTimestamp,
    );
    const placed = live.filter(({ spec }) => spec.nodeName).length;
    state.partlyPlaced = Math.max(state.partlyPlaced, now() - (state.partSince ?? Infinity));
    state.partSince = placed > 0 && placed < job.nodes ? (state.partSince ?? now()) : undefined;
    state.boundAt = placed === job.nodes ? (state.boundAt ?? now()) : undefined;
    if (live.filter(({ status }) => status.phase === 'Running').length < job.nodes) return;
    state.runningAt = now();
    state.pool = live[0]!.spec.nodeSelector?.pool;
    train(job, state, live);
  };

  pods.onChange((key) => {
    const pod = pods.objects.get(key);
    if (!pod) return;
    const isPlaceholder = pod.metadata.namespace === build.PLACEHOLDER_NAMESPACE;
    const job = trace.find(({ name }) => name === (isPlaceholder ? jobOfPlaceholder(pod) : jobOfPod(pod)));
    const state = job && progress.get(job.name);
    if (!job || !state || state.runningAt !== undefined) return;
    if (!isPlaceholder) return follow(job, state);
    if (!pod.spec.nodeName || bound.has(pod.metadata.uid)) return;
    bound.add(pod.metadata.uid);
    state.placeholderBoundAt = now();
  });

  const resultOf = (job: TraceJob): JobResult => {
    const {
      runningAt,
      pool,
      partlyPlaced,
      partSince = Infinity,
      boundAt,
      placeholderBoundAt,
    } = progress.get(job.name)!;
    return {
      ...job,
      pool,
      wait: (runningAt ?? now()) - job.at,
      started: runningAt !== undefined,
      partlyPlaced: Math.max(partlyPlaced, now() - partSince),
      handOver: boundAt && placeholderBoundAt && boundAt - placeholderBoundAt,
    };
  };

  return {
    /** Every job is done, and no node is being paid for. */
    isQuiet: () => [...progress.values()].every(({ done }) => done) && [...lives.values()].every(({ until }) => until),
    result: (): Observed => {
      const jobs = trace.map(resultOf);
      const used = jobs.map((job) => (job.started ? job.nodes * Math.min(job.seconds, now() - job.at - job.wait) : 0));
      const ready = [...lives.values()].map(({ from, until = now() }) => until - from);
      return { seconds: now(), jobs, readyNodeSeconds: sum(ready), usedNodeSeconds: sum(used) };
    },
  };
}
