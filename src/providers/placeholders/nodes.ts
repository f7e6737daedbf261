/** Which nodes a job's pod could start on now. */
import type { V1Node } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/resources.ts';
import { matchesNode, type NodeTraits } from '../../kueue/pods/fit.ts';
import type { Shape } from './gang.ts';

interface NodeView extends NodeTraits {
  readonly open: boolean;
  /** On the monotonic clock: until then, a node that has never been open is expected to open. */
  readonly joinsBy?: number;
  readonly changedSeen: number;
  readonly text: string;
  readonly allows: WeakMap<Shape, boolean>;
}

/** A node registers some seconds before it is Ready. One that takes longer may never be. */
const JOIN_MS = 30_000;

export class Nodes {
  readonly byName = new Map<string, NodeView>();

  /** Whether anything has changed that bears on a placeholder. */
  set(name: string, node?: KubeObject & Pick<V1Node, 'spec' | 'status'>): boolean {
    if (!node) return this.byName.delete(name);
    const { metadata, spec, status } = node;
    const isReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true;
    const traits = { name, labels: metadata.labels, taints: spec?.taints };
    const open = isReady && !spec?.unschedulable && !metadata.deletionTimestamp;
    const text = JSON.stringify([traits, open]);
    const known = this.byName.get(name);
    if (known?.text === text) return false;
    const changedSeen = performance.now();
    const joinsBy = open ? undefined : known ? known.joinsBy : changedSeen + JOIN_MS;
    this.byName.set(name, { ...traits, open, joinsBy, text, changedSeen, allows: new WeakMap() });
    return true;
  }

  /** The nodes that are about to open. They come without taints, since a new node has some that will go. */
  joining(now: number): NodeTraits[] {
    return [...this.byName.values()].flatMap(({ name, labels, joinsBy = 0 }) =>
      joinsBy > now ? { name, labels } : [],
    );
  }

  allows(name: string | undefined, shape: Shape): boolean {
    const node = this.byName.get(name ?? '');
    if (!node?.open) return false;
    const allowed = node.allows.get(shape) ?? matchesNode(shape.spec, node);
    node.allows.set(shape, allowed);
    return allowed;
  }
}
