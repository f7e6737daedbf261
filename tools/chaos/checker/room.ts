/** Which pods each node has, and has had. */
import { hasEnded, sizeOf, type Pod, type PodChange } from '../objects.ts';
import { machineNamed, without, type Size } from '../pools.ts';

export interface Stay extends Size {
  /** Its last version. */
  pod: Pod;
  readonly owner: string;
  readonly isPlaceholder: boolean;
  readonly from: number;
  to?: number;
}

export class Room {
  readonly #byPod = new Map<string, Stay>();
  readonly #byNode = new Map<string, Stay[]>();

  /** The pods that are on the node, and those that left it at `since` or later. */
  on(node: string, since = Infinity): Stay[] {
    return (this.#byNode.get(node) ?? []).filter(({ to = Infinity }) => to >= since);
  }

  /** When the pod got its node. */
  cameAt({ metadata }: Pod): number {
    return this.#byPod.get(metadata.uid)?.from ?? -Infinity;
  }

  /** Whether the node has had more pods than GPUs for them, while one was this owner's. */
  wasOverbookedWith(owner: string, node: string): boolean {
    const [machine, stays] = [machineNamed(node), this.on(node, -Infinity)];
    return stays.some(({ from: at }) => {
      const together = stays.filter(({ from, to = Infinity }) => from <= at && at < to);
      return machine && without(machine, together).gpus < 0 && together.some((stay) => stay.owner === owner);
    });
  }

  apply(owner: string, { kind, object, deleted, at }: PodChange): void {
    const { uid } = object.metadata;
    const node = object.spec.nodeName;
    if (!node) return;
    let stay = this.#byPod.get(uid);
    if (!stay) {
      stay = { pod: object, owner, isPlaceholder: kind === 'Pod', from: at, ...sizeOf(object.spec) };
      this.#byPod.set(uid, stay);
      this.#byNode.set(node, [...(this.#byNode.get(node) ?? []), stay]);
    }
    stay.pod = object;
    if (deleted || hasEnded(object)) stay.to ??= at;
  }
}
