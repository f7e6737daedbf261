/** Which of a gang's placeholders prove a machine, and which nodes have let it down. */
import { entryOf } from '../../../machines/rules/progress.ts';
import { isDevice } from '../../pods/requests.ts';
import type { Alarm } from './alarm.ts';
import type { Gang, Setback } from './gang.ts';
import { YOUNG_MS, type Nodes } from './nodes.ts';
import type { Placeholder } from './placeholder.ts';

export interface Proof {
  /** A kubelet has accepted them, on nodes that still have all that they need. */
  readonly counted: readonly Placeholder[];
  /** They will never count, and must be made again. */
  readonly doomed: readonly Placeholder[];
  readonly setbacks: readonly Setback[];
  /** What is wrong with a node that may yet recover. */
  readonly doubt?: string;
  /** One has just been preempted, and it is not yet known by whom. */
  readonly isShaken: boolean;
}

/** The watch of nodes may be behind the watch of pods, and a new node may lose a taint only after it is Ready. */
const NODE_DOUBT_MS = 2_000;
/** A device plugin that restarts withdraws its devices for some seconds. */
const DEVICE_DOUBT_MS = 10_000;
const ACCEPT_WITHIN_MS = 120_000;
/** Longer than the scheduler takes to preempt for a pod and to try it again, with a restart of the API server between. */
const PIN_WITHIN_MS = 30_000;
/** How long the watches may take to show the pod that has preempted a placeholder. */
const PREEMPTOR_WITHIN_MS = 1_500;
/** How long a gang keeps off a node, before it tries whether the node has recovered. */
const SHUN_MS = { bad: 120_000, full: 60_000, taken: 15_000 };

/** Says which device the node no longer has for it. The pods that came last go without. */
function shortfallFor({ name, node = '', shape }: Placeholder, nodes: Nodes): string | undefined {
  const { allocatable = {}, capacity = {} } = nodes.byName.get(node) ?? {};
  const occupants = nodes.occupantsOf(node);
  const since = occupants.get(name)?.since ?? 0;
  for (const [device, amount] of Object.entries(shape.takes)) {
    if (!isDevice(device) || amount === 0) continue;
    const healthy = entryOf(allocatable, device) ?? 0;
    // A job's pod may show before the placeholder that it replaced has gone, so it counts only on a damaged node.
    const isDamaged = healthy < (entryOf(capacity, device) ?? 0);
    let taken = 0;
    for (const [key, other] of occupants)
      if (other.isPlaceholder ? other.since < since || (other.since === since && key <= name) : isDamaged)
        taken += entryOf(other.takes, device) ?? 0;
    if (taken > healthy) return `has only ${healthy} of ${device} left`;
  }
  return undefined;
}

/** A node that was made for the order, and on which another pod has soon displaced its placeholder, is too small. */
function isMadeFor(gang: Gang, node: string, preemptedAt: number, nodes: Nodes): boolean {
  const { createdAt = -Infinity } = nodes.byName.get(node) ?? {};
  return createdAt >= gang.createdAt && preemptedAt < createdAt + YOUNG_MS;
}

export function proofOf(gang: Gang, nodes: Nodes, seesJobPods: boolean, alarm: Alarm): Proof {
  const [counted, doomed, setbacks]: [Placeholder[], Placeholder[], Setback[]] = [[], [], []];
  let doubt: string | undefined;
  const fail = (pod: Placeholder, node: string, fault?: string): void => {
    doomed.push(pod);
    const isKnown = alarm.now < (gang.setbacks.get(node)?.until ?? 0);
    if (!isKnown) setbacks.push({ node, fault, until: alarm.now + (fault ? SHUN_MS.bad : SHUN_MS.full) });
  };

  for (const pod of gang.pods.values()) {
    const { node, pinnedTo, boundAt = 0 } = pod;
    if (pod.deleting) continue;
    if (node && pod.rejection) fail(pod, node, `rejected its placeholder (${pod.rejection})`);
    else if (pod.ended) doomed.push(pod);
    else if (pod.isPreempted) {
      // The scheduler deletes it next, unless it has stopped.
      if (alarm.hasPassed(gang.preemptedAt + PREEMPTOR_WITHIN_MS)) doomed.push(pod);
    } else if (!node) {
      const isStuck = pinnedTo !== undefined && pod.unscheduled !== undefined;
      if (isStuck && alarm.hasPassed(pod.createdAt + PIN_WITHIN_MS)) fail(pod, pinnedTo);
    } else {
      const { changedAt = 0, isComing } = nodes.byName.get(node) ?? {};
      // Kubernetes keeps whole seconds.
      const since = Math.max(boundAt + 1_000, changedAt);
      const isAllowed = nodes.allows(node, pod.shape);
      const shortfall = isAllowed ? shortfallFor(pod, nodes) : undefined;
      if (!isAllowed) {
        if (!isComing && alarm.hasPassed(since + NODE_DOUBT_MS)) doomed.push(pod);
      } else if (shortfall) {
        doubt = `node "${node}" ${shortfall}`;
        if (alarm.hasPassed(since + DEVICE_DOUBT_MS)) fail(pod, node, shortfall);
      } else if (pod.isAccepted) counted.push(pod);
      else if (alarm.hasPassed(boundAt + ACCEPT_WITHIN_MS)) fail(pod, node, 'did not start its placeholder');
    }
  }

  let isShaken = false;
  for (const [node, at] of gang.preemptions) {
    const isByKnownPod = nodes.soughtAt(node) >= at - PREEMPTOR_WITHIN_MS;
    if (isByKnownPod) continue;
    if (!alarm.hasPassed(at + PREEMPTOR_WITHIN_MS)) isShaken = true;
    else if (seesJobPods && isMadeFor(gang, node, at, nodes))
      setbacks.push({
        node,
        until: at + SHUN_MS.taken,
        fault: 'let another pod, such as a DaemonSet’s, preempt its placeholder',
      });
  }
  return { counted, doomed, setbacks, doubt, isShaken };
}
