/** Stands in for every node's kubelet: it boots nodes, and starts, ends and removes the pods that are bound to them. */
import { timestamp } from '../../machines/rules/text.ts';
import type { Strings } from '../../machines/rules/view.ts';
import type { KubeClient } from '../../src/kube/client.ts';
import { hasCode } from '../../src/kube/errors.ts';
import { BOOT_MS, FAULT, RUN_MS, isDevice } from './builders.ts';
import { requestsOf } from './fit.ts';
import { NODES, PODS, hasEnded, isTrue, type Node, type Pod } from './kinds.ts';
import { startLoop, startMirror, type Loop, type StandIn } from './stand-in.ts';

export interface KubeletOptions {
  /** How long a new node takes to be Ready; Infinity for never. By default its `BOOT_MS` annotation, or no time. */
  readonly bootMs?: (node: Node) => number;
}

interface StatusChange {
  readonly phase: string;
  readonly reason?: string;
  readonly message?: string;
  readonly conditions?: readonly object[];
}

const NOT_READY = 'node.kubernetes.io/not-ready';
/** The second is what cluster-autoscaler's kwok provider puts on its nodes. */
const STARTUP_TAINTS = [NOT_READY, 'kwok-provider'];
/**
 * The API server removes a pod with no grace in two writes, and leaves it behind if it dies between them.
 * A real kubelet then removes it, or the pod garbage collector if it has no node.
 */
const SWEEP_MS = 3_000;

/** How a kubelet ends a pod by itself. `npm run test:node` holds these to what a real one writes. */
export const ENDINGS = {
  rejected: { phase: 'Failed', reason: 'UnexpectedAdmissionError' },
  evicted: {
    phase: 'Failed',
    reason: 'Evicted',
    conditions: [{ type: 'DisruptionTarget', status: 'True', reason: 'TerminationByKubelet' }],
  },
} as const;

/** Writes the condition, and the taint that the node controller would derive from it. */
export async function setNodeReady(client: KubeClient, name: string, ready: boolean): Promise<Node> {
  const now = timestamp(Date.now());
  const [status, reason] = ready ? ['True', 'KubeletReady'] : ['False', 'KubeletNotReady'];
  const conditions = [{ type: 'Ready', status, reason, lastHeartbeatTime: now, lastTransitionTime: now }];
  const node = await client.merge<Node>(NODES, { name }, { status: { conditions } }, { subresource: 'status' });
  const others = (node.spec.taints ?? []).filter(({ key }) => !STARTUP_TAINTS.includes(key));
  const taints = ready ? others : [...others, { key: NOT_READY, effect: 'NoSchedule' }];
  const { resourceVersion } = node.metadata;
  return client.merge(NODES, { name }, { metadata: { resourceVersion }, spec: { taints } });
}

/** As when a cloud takes a machine back. The pod garbage collector removes its pods, though only after 40 s. */
export async function takeNode(client: KubeClient, name: string, { withPods = true } = {}): Promise<void> {
  await client.delete(NODES, { name });
  const pods = withPods ? await client.list<Pod>(PODS) : [];
  // A pod's owner may have deleted it since the list.
  for (const pod of pods.filter(({ spec }) => spec.nodeName === name))
    await remove(client, pod).catch((error: unknown) => hasCode(error, 404) || Promise.reject(error));
}

/** As when a device plugin registers, or finds a device unhealthy: the capacity then stays, and the allocatable drops. */
export function setDevices(client: KubeClient, name: string, capacity: Strings, allocatable = capacity): Promise<Node> {
  return client.merge(NODES, { name }, { status: { capacity, allocatable } }, { subresource: 'status' });
}

/** A node is booted once, so that a test can make it unready afterwards. */
function bootNodes(client: KubeClient, bootMs: (node: Node) => number): Promise<Loop> {
  const readyAt = new Map<string, number>();
  const booted = new Set<string>();
  return startLoop<Node>(client, NODES, {}, (node) => {
    const { uid, name } = node.metadata;
    if (booted.has(uid)) return undefined;
    const due = readyAt.get(uid) ?? Date.now() + bootMs(node);
    readyAt.set(uid, due);
    if (due > Date.now()) return due;
    return setNodeReady(client, name, true).then((written) => {
      booted.add(uid);
      return written;
    });
  });
}

function setStatus(client: KubeClient, pod: Pod, change: StatusChange): Promise<Pod> {
  const now = timestamp(Date.now());
  const open = (pod.spec.readinessGates ?? []).every(({ conditionType }) => isTrue(pod, conditionType));
  const isReady = change.phase === 'Running' && open;
  const conditions = [
    ...(pod.status.conditions ?? []).filter(({ type }) => type !== 'Ready'),
    { type: 'Ready', status: isReady ? 'True' : 'False', lastTransitionTime: now },
    ...(change.conditions ?? []),
  ];
  const status = { ...change, conditions, startTime: pod.status.startTime ?? now };
  const patch = { metadata: { resourceVersion: pod.metadata.resourceVersion }, status };
  return client.merge(PODS, pod.metadata, patch, { subresource: 'status' });
}

/** As when its node runs short of memory. The pod stays, as failed. */
export async function evictPod(client: KubeClient, pod: Pod): Promise<Pod> {
  // The caller's watch may lag behind the pod's start.
  const latest = await client.get<Pod>(PODS, pod.metadata);
  return setStatus(client, latest ?? pod, { ...ENDINGS.evicted, message: 'The node was low on resource: memory.' });
}

/** Like a real kubelet, it sets `startTime` on a pod that it rejects, and on one whose image it cannot pull. */
function start(client: KubeClient, pod: Pod, node: Node): Promise<Pod> | undefined {
  const fault = node.metadata.annotations?.[FAULT];
  const device = Object.keys(requestsOf(pod.spec)).find(isDevice);
  if (fault === 'Silent') return undefined;
  if (fault === 'RegistryDown') return pod.status.startTime ? undefined : setStatus(client, pod, { phase: 'Pending' });
  if (fault !== 'DevicePluginDown' || !device) return setStatus(client, pod, { phase: 'Running' });
  return setStatus(client, pod, { ...ENDINGS.rejected, message: `Pod was rejected: no healthy ${device} is left` });
}

function remove(client: KubeClient, { metadata }: Pod): Promise<Pod> {
  const body = JSON.stringify({ gracePeriodSeconds: 0, preconditions: { uid: metadata.uid } });
  return client.send({ verb: 'delete', resource: PODS, ref: metadata, body });
}

/** A pod runs for its `RUN_MS` annotation and succeeds; without one, until its deadline or its deletion. */
export async function startKubelet(client: KubeClient, options: KubeletOptions = {}): Promise<StandIn> {
  const { bootMs = ({ metadata }) => Number(metadata.annotations?.[BOOT_MS] ?? 0) } = options;
  const startedAt = new Map<string, number>();
  const sweepsAt = new Map<string, number>();
  const removed = new Set<string>();
  const nodes = await startMirror<Node>(client, NODES);

  const pods = await startLoop<Pod>(client, PODS, {}, (pod) => {
    const { uid, deletionTimestamp, annotations } = pod.metadata;
    const { nodeName, activeDeadlineSeconds = Infinity } = pod.spec;
    if (removed.has(uid)) return undefined;
    if (deletionTimestamp) {
      const needsNoKubelet = !nodeName || pod.spec.terminationGracePeriodSeconds === 0;
      const due = sweepsAt.get(uid) ?? Date.now() + (needsNoKubelet ? SWEEP_MS : 0);
      sweepsAt.set(uid, due);
      if (due > Date.now()) return due;
      if (!needsNoKubelet && !hasEnded(pod)) return setStatus(client, pod, { phase: 'Failed' });
      return remove(client, pod).then(() => (removed.add(uid), pod));
    }
    if (!nodeName) return undefined;
    const node = nodes.objects.get(nodeName);
    if (hasEnded(pod) || !node || !isTrue(node, 'Ready')) return undefined;
    const since = startedAt.get(uid) ?? Date.now();
    startedAt.set(uid, since);
    if (pod.status.phase !== 'Running') return start(client, pod, node);
    const succeedsAt = since + Number(annotations?.[RUN_MS] ?? Infinity);
    const expiresAt = since + activeDeadlineSeconds * 1000;
    if (succeedsAt <= Date.now()) return setStatus(client, pod, { phase: 'Succeeded' });
    if (expiresAt <= Date.now()) return setStatus(client, pod, { phase: 'Failed', reason: 'DeadlineExceeded' });
    return Math.min(succeedsAt, expiresAt);
  });
  nodes.onChange(() => pods.revisit());

  const boots = await bootNodes(client, bootMs);
  return { stop: () => [nodes, pods, boots].forEach((each) => each.stop()) };
}
