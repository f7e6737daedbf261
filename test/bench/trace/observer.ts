/** Times a trace from the watches of pods and nodes. It also plays the training, which goes on only while all of a job's pods run. */
import type { KubeClient } from '../../../src/kube/client.ts';
import { ORDER_LABEL } from '../../../src/providers/placeholders/labels.ts';
import { NODES, PODS, build, hasEnded, isTrue, startMirror } from '../../../tools/sandbox/index.ts';
import type { Defer, Node, Pod } from '../../../tools/sandbox/index.ts';
import { Spells } from '../spells.ts';
import { Orders, Tenancy, type Phases } from './breakdown.ts';
import type { Capacity, TraceJob } from './jobs.ts';

/** Times are in seconds. */
export interface JobResult extends TraceJob {
  /** From submission until all its pods ran; for one that never started, until the end of the run. */
  readonly wait: number;
  readonly started: boolean;
  readonly phases?: Phases;
  /** Of its first start. */
  readonly pool?: string;
  /** The longest time before that for which some of its pods were bound, and not all. */
  readonly partlyPlaced: number;
  /** From the binding of its last placeholder to that of its last pod. */
  readonly handOver?: number;
  /** For how long all its pods ran. */
  readonly worked: number;
  /** For each node that was taken from it, the time until all its pods ran again, or until the end of the run. */
  readonly recoveries: readonly number[];
  /** Of those that ended. */
  readonly recoveryPhases: readonly Phases[];
}

/** The time for which a node was Ready. */
export interface NodeLife {
  readonly pool: Capacity;
  readonly from: number;
  readonly until: number;
  /** For how long a pod or a placeholder was on it. */
  readonly occupied: number;
  /** From when the last of those left until the node did. */
  readonly emptyAtEnd: number;
}

export interface Observed {
  readonly seconds: number;
  readonly jobs: JobResult[];
  readonly nodes: NodeLife[];
}

class Training {
  readonly whole = new Spells();
  readonly partial = new Spells();
  readonly recoveries: number[] = [];
  readonly orders = new Orders();
  readonly recoveryPhases: Phases[] = [];
  phases?: Phases;
  placeholderBoundAt?: number;
  boundAt?: number;
  startedAt?: number;
  /** The node that is being taken from it. */
  loss?: { node: string; at: number };
  pool?: string;
  /** Empty unless all its pods run. */
  running: Pod[] = [];
  timer?: NodeJS.Timeout;
  isDone = false;

  constructor(readonly job: TraceJob) {}
}

const jobOfPod = ({ metadata }: Pod) => metadata.ownerReferences?.[0]?.name;
/** Kueue names a Job's Workload `job-<name>-<hash>`. */
const jobOfPlaceholder = ({ metadata }: Pod) =>
  /"job-(job-\d+)-/.exec(metadata.annotations?.['kueue-usher.dev/stamp'] ?? '')?.[1];
const isLive = (pod: Pod) => !hasEnded(pod) && !pod.metadata.deletionTimestamp;

export async function startObserver(defer: Defer, client: KubeClient, trace: readonly TraceJob[], now: () => number) {
  const [pods, nodes] = await Promise.all([startMirror<Pod>(client, PODS), startMirror<Node>(client, NODES)]);
  for (const { stop } of [pods, nodes]) defer(stop);
  const trainings = new Map(trace.map((job) => [job.name, new Training(job)]));
  defer(() => trainings.forEach(({ timer }) => clearTimeout(timer)));
  const lives = new Map<string, { pool: Capacity; from: number; until?: number; tenancy: Tenancy }>();
  const nodeOf = new Map<string, string>();
  const seen = new Set<string>();
  const isNew = (mark: string) => !seen.has(mark) && seen.add(mark);

  nodes.onChange((name) => {
    const [node, life] = [nodes.objects.get(name), lives.get(name)];
    const pool = node?.metadata.labels?.pool as Capacity | undefined;
    if (life && !node) life.until ??= now();
    if (!life && pool && isTrue(node!, 'Ready')) lives.set(name, { pool, from: now(), tenancy: new Tenancy() });
  });

  const succeed = ({ metadata }: Pod) =>
    isNew(`done ${metadata.uid}`) &&
    client.merge(PODS, metadata, { status: { phase: 'Succeeded' } }, { subresource: 'status' }).catch(() => undefined);

  const follow = (state: Training) => {
    const { job } = state;
    const live = [...pods.objects.values()].filter((pod) => jobOfPod(pod) === job.name && isLive(pod));
    const running = live.filter(({ spec, status }) => status.phase === 'Running' && spec.nodeName !== state.loss?.node);
    const isWhole = !state.isDone && running.length === job.nodes;
    state.whole.note(isWhole, now());
    state.running = isWhole ? running : [];
    // A job that is evicted just as it finishes gets pods again, which have nothing left to do.
    if (state.isDone) return running.forEach(succeed);
    if (state.startedAt === undefined) {
      const placed = live.filter(({ spec }) => spec.nodeName).length;
      state.partial.note(placed > 0 && placed < job.nodes, now());
      state.boundAt = placed === job.nodes ? (state.boundAt ?? now()) : undefined;
    }
    if (!isWhole) {
      clearTimeout(state.timer);
      state.timer = undefined;
      return;
    }
    state.startedAt ??= now();
    state.phases ??= state.orders.phasesSince(job.at, now());
    state.pool ??= running[0]!.spec.nodeSelector?.pool;
    if (state.loss) {
      state.recoveries.push(now() - state.loss.at);
      state.recoveryPhases.push(state.orders.phasesSince(state.loss.at, now()));
    }
    state.loss = undefined;
    state.timer ??= setTimeout(() => ((state.isDone = true), follow(state)), (job.seconds - state.whole.total) * 1000);
  };

  const noteTenancy = (key: string, pod?: Pod) => {
    if (pod?.spec.nodeName) nodeOf.set(key, pod.spec.nodeName);
    const life = lives.get(nodeOf.get(key) ?? '');
    if (life && !life.until) life.tenancy.note(key, pod?.spec.nodeName !== undefined && isLive(pod), now());
  };

  pods.onChange((key) => {
    const pod = pods.objects.get(key);
    noteTenancy(key, pod);
    const own = trainings.get(/^default\/(job-\d+)-/.exec(key)?.[1] ?? '');
    if (own) return follow(own);
    const state = pod?.metadata.namespace === build.PLACEHOLDER_NAMESPACE && trainings.get(jobOfPlaceholder(pod) ?? '');
    const order = pod?.metadata.labels?.[ORDER_LABEL];
    if (!state || !order) return;
    state.orders.noteMade(order, now());
    if (!pod.spec.nodeName || !isNew(`bound ${pod.metadata.uid}`)) return;
    state.orders.noteBound(order, now());
    if (state.startedAt === undefined) state.placeholderBoundAt = now();
  });

  const resultOf = (state: Training): JobResult => {
    const { job, startedAt, pool, phases, recoveryPhases, boundAt, placeholderBoundAt, loss } = state;
    for (const spells of [state.whole, state.partial]) spells.note(false, now());
    return {
      ...job,
      pool,
      phases,
      recoveryPhases,
      wait: (startedAt ?? now()) - job.at,
      started: startedAt !== undefined,
      partlyPlaced: state.partial.longest,
      handOver: boundAt && placeholderBoundAt && boundAt - placeholderBoundAt,
      worked: state.whole.total,
      recoveries: [...state.recoveries, ...(loss ? [now() - loss.at] : [])],
    };
  };

  return {
    /** Every job is done, and no node is being paid for. */
    isQuiet: () =>
      [...trainings.values()].every(({ isDone }) => isDone) && [...lives.values()].every(({ until }) => until),
    /** Every empty spot node, and one of each job that runs on spot, whose recovery is timed from now. */
    toReclaim: () => {
      const used = new Set([...pods.objects.values()].filter(isLive).map(({ spec }) => spec.nodeName));
      const isSpot = (node = '') => lives.get(node)?.pool === 'spot' && !lives.get(node)?.until;
      const struck = [...trainings.values()].flatMap((state) => {
        const node = state.running[0]?.spec.nodeName;
        if (!node || !isSpot(node)) return [];
        state.loss = { node, at: now() };
        follow(state);
        return node;
      });
      return [...struck, ...[...lives.keys()].filter((node) => isSpot(node) && !used.has(node))];
    },
    result: (): Observed => ({
      seconds: now(),
      jobs: [...trainings.values()].map(resultOf),
      nodes: [...lives.values()].map(({ pool, from, until = now(), tenancy }) => ({
        pool,
        from,
        until,
        ...tenancy.over(from, until),
      })),
    }),
  };
}
