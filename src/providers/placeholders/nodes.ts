/** Which nodes a job's pod could start on now. */
import type { V1Node } from '@kubernetes/client-node';
import type { KubeObject } from '../../kube/resources.ts';
import { matchesNode, type NodeTraits } from '../../kueue/pods/fit.ts';
import type { Shape } from './gang.ts';

interface NodeView extends NodeTraits {
  readonly open: boolean;
  readonly changedSeen: number;
  readonly text: string;
  readonly allows: WeakMap<Shape, boolean>;
}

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
    if (this.byName.get(name)?.text === text) return false;
    this.byName.set(name, { ...traits, open, text, changedSeen: performance.now(), allows: new WeakMap() });
    return true;
  }

  allows(name: string | undefined, shape: Shape): boolean {
    const node = this.byName.get(name ?? '');
    if (!node?.open) return false;
    const allowed = node.allows.get(shape) ?? matchesNode(shape.spec, node);
    node.allows.set(shape, allowed);
    return allowed;
  }
}
