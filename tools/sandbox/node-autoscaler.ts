/** Stands in for an autoscaler that works from pods: it makes nodes for those that cannot be scheduled. */
import { timestamp } from '../../machines/rules/text.ts';
import type { Strings } from '../../machines/rules/view.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { POOL, node, poolLabels, poolResources, type Pool } from './builders.ts';
import { HOSTNAME, accepts, allowedBeside, amountsOf, hasRoom, take, type Amounts, type Placed } from './fit.ts';
import { CORE_EVENTS, NODES, PODS, hasEnded, isTrue, type Node, type Pod } from './kinds.ts';
import { startMirror, type StandIn } from './stand-in.ts';

export interface NodeAutoscalerOptions {
  /** A pod gets a node in the first that suits it and is not full. */
  readonly pools?: readonly Pool[];
  /** How long a node is empty, or unready, before it is removed. By default for ever. */
  readonly emptyMs?: number;
  readonly scanMs?: number;
}

export interface NodeAutoscaler extends StandIn {
  /** Adds a pool, or changes the one of that name. */
  readonly setPool: (pool: Pool) => void;
  /** Makes nodes that no pod asked for, as for a ProvisioningRequest. All or none: false when they would pass the cap. */
  readonly grow: (pool: string, count: number) => Promise<boolean>;
  /** How many nodes it has ever made in that pool. */
  readonly made: (pool: string) => number;
}

/** A node, or one about to be made, and what is free on it. */
interface Room {
  readonly pool: Pool;
  readonly labels: Strings;
  readonly free: Amounts;
}

const CONSUME = 'autoscaling.x-k8s.io/consume-provisioning-request';
const LOWEST_PRIORITY = -10;
const LEAVING = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };

function needsNode({ metadata, spec, status }: Pod): boolean {
  if (spec.nodeName || status.nominatedNodeName || metadata.deletionTimestamp) return false;
  if (metadata.annotations?.[CONSUME] || (spec.priority ?? 0) < LOWEST_PRIORITY) return false;
  return status.conditions?.some(({ reason }) => reason === 'Unschedulable') ?? false;
}

const suits = ({ pool, labels, free }: Room, { spec }: Pod): boolean =>
  accepts(spec, labels, pool.taints) && hasRoom(free, spec);
/** A device that a node does not show yet is taken to be on its way. */
const emptyRoom = (pool: Pool, name: string, shown?: Node): Room => ({
  pool,
  labels: { ...poolLabels(pool), ...shown?.metadata.labels, [HOSTNAME]: name },
  free: amountsOf({ ...poolResources(pool), ...shown?.status.allocatable }),
});
const isLeaving = ({ spec }: Node): boolean => spec.taints?.some(({ key }) => key === LEAVING.key) ?? false;

/** Its nodes need the kubelet stand-in to become Ready. */
export async function startNodeAutoscaler(
  client: KubeClient,
  { pools: initial = [], emptyMs = Infinity, scanMs = 200 }: NodeAutoscalerOptions = {},
): Promise<NodeAutoscaler> {
  const pools = new Map(initial.map((pool) => [pool.name, pool]));
  const made = new Map<string, number>();
  /** The nodes that it has asked for and the watch has not yet shown, with their pools. */
  const unseen = new Map<string, Pool>();
  const said = new Map<string, string>();
  const usedAt = new Map<string, number>();
  const [nodes, pods] = await Promise.all([startMirror<Node>(client, NODES), startMirror<Pod>(client, PODS)]);
  nodes.onChange((name) => unseen.delete(name));

  const poolOf = ({ metadata }: Node): Pool | undefined => pools.get(metadata.labels?.[POOL] ?? '');
  const sizeOf = ({ name }: Pool): number =>
    [...[...nodes.objects.values()].map(poolOf), ...unseen.values()].filter((pool) => pool?.name === name).length;
  const hasSpace = (pool: Pool, count: number): boolean => sizeOf(pool) + count <= (pool.max ?? Infinity);

  const nextName = ({ name }: Pool): string => `${name}-${(made.get(name) ?? 0) + 1}`;

  const addNode = async (pool: Pool): Promise<void> => {
    const name = nextName(pool);
    made.set(pool.name, (made.get(pool.name) ?? 0) + 1);
    unseen.set(name, pool);
    await client.create(NODES, node(name, pool)).catch(() => unseen.delete(name));
  };

  const say = async (pod: Pod, reason: string, message: string, component = 'cluster-autoscaler'): Promise<void> => {
    const { namespace, name, uid } = pod.metadata;
    if (said.get(uid) === reason) return;
    said.set(uid, reason);
    const now = timestamp(Date.now());
    await client.create(CORE_EVENTS, {
      metadata: { namespace, name: `${name}.${Date.now().toString(16)}` },
      involvedObject: { apiVersion: 'v1', kind: 'Pod', namespace, name, uid },
      source: { component },
      ...{ type: 'Normal', reason, message, count: 1, firstTimestamp: now, lastTimestamp: now },
    });
  };

  const scaleUp = (live: Pod[]): Promise<unknown>[] => {
    const rooms = new Map([...unseen].map(([name, pool]) => [name, emptyRoom(pool, name)]));
    for (const [name, each] of nodes.objects) {
      const pool = poolOf(each);
      if (pool && !isLeaving(each) && !each.spec.unschedulable) rooms.set(name, emptyRoom(pool, name, each));
    }
    const placed: Placed[] = [];
    const place = (pod: Pod, { free, labels }: Room): void => {
      take(free, pod.spec);
      placed.push({ pod, labels });
    };
    for (const pod of live) {
      const room = rooms.get(pod.spec.nodeName ?? pod.status.nominatedNodeName ?? '');
      if (room) place(pod, room);
    }
    const open = [...rooms.values()];
    return live.filter(needsNode).flatMap((pod) => {
      const allowed = allowedBeside(placed, pod);
      const fits = (each: Room): boolean => suits(each, pod) && allowed(each.labels);
      const room = open.find(fits);
      if (room) return (place(pod, room), []);
      const suitable = [...pools.values()].map((pool) => emptyRoom(pool, nextName(pool))).filter(fits);
      const fresh = suitable.find(({ pool }) => hasSpace(pool, 1));
      if (!fresh) {
        const refusal = suitable[0]?.pool.refusal;
        if (refusal) return say(pod, refusal.reason, refusal.message, refusal.component);
        const why = suitable.length > 0 ? `${suitable.length} max node group size reached` : 'no node group fits';
        return say(pod, 'NotTriggerScaleUp', `pod didn't trigger scale-up: ${why}`);
      }
      // Kubernetes keeps whole seconds.
      const { ignoresPodsForMs } = fresh.pool;
      if (ignoresPodsForMs && Date.now() < Date.parse(pod.metadata.creationTimestamp) + 1_000 + ignoresPodsForMs)
        return [];
      place(pod, fresh);
      open.push(fresh);
      const size = sizeOf(fresh.pool);
      const message = `pod triggered scale-up: [{${fresh.pool.name} ${size}->${size + 1}}]`;
      return [addNode(fresh.pool), say(pod, 'TriggeredScaleUp', message)];
    });
  };

  /** A node is tainted one scan before it goes, so that no pod is bound to it in between. */
  const scaleDown = (live: Pod[]): Promise<unknown>[] => {
    const used = new Set(live.map(({ spec, status }) => spec.nodeName ?? status.nominatedNodeName));
    const waiting = live.filter(needsNode);
    return [...nodes.objects.values()].flatMap((each) => {
      const { name, resourceVersion } = each.metadata;
      const pool = poolOf(each);
      if (!pool) return [];
      const setTaints = (taints?: object[]): Promise<unknown> =>
        client.merge(NODES, { name }, { metadata: { resourceVersion }, spec: { taints } });
      if (isLeaving(each)) {
        if (!used.has(name)) return client.delete(NODES, { name });
        return setTaints(each.spec.taints?.filter(({ key }) => key !== LEAVING.key));
      }
      const awaited = !isTrue(each, 'Ready') && waiting.some((pod) => suits(emptyRoom(pool, name), pod));
      if (used.has(name) || awaited || !usedAt.has(name)) usedAt.set(name, Date.now());
      const idle = Date.now() - (usedAt.get(name) ?? Infinity) > emptyMs;
      return idle ? setTaints([...(each.spec.taints ?? []), LEAVING]) : [];
    });
  };

  let timer: NodeJS.Timeout | undefined;
  let stopped = false;
  const scan = async (): Promise<void> => {
    const live = [...pods.objects.values()].filter((pod) => !hasEnded(pod));
    // What fails is tried again by the next scan.
    await Promise.allSettled([...scaleUp(live), ...scaleDown(live)]);
    if (!stopped) timer = setTimeout(() => void scan(), scanMs).unref();
  };
  void scan();

  return {
    setPool: (pool) => void pools.set(pool.name, pool),
    made: (pool) => made.get(pool) ?? 0,
    grow: async (name, count) => {
      const pool = pools.get(name);
      if (!pool) throw new Error(`There is no pool ${name}`);
      if (!hasSpace(pool, count)) return false;
      await Promise.all(Array.from({ length: count }, () => addNode(pool)));
      return true;
    },
    stop: () => {
      stopped = true;
      clearTimeout(timer);
      [nodes, pods].forEach((each) => each.stop());
    },
  };
}
