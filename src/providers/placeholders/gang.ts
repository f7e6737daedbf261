/** The placeholders of one order, as the watch shows them. Times that end in `Seen` are on the monotonic clock. */
import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { z } from 'zod';
import type { Amounts, Stamp } from '../../../machines/rules/view.ts';
import { keyOf, type KubeObject } from '../../kube/resources.ts';
import { digest } from '../../kueue/canonical.ts';
import { effectiveRequests } from '../../kueue/pods/requests.ts';
import { schedulingSpec } from '../../kueue/pods/scheduling-spec.ts';
import { shared, sharedText } from '../../kueue/sharing.ts';
import { STAMP_ANNOTATION, readStamp } from '../../kueue/stamp.ts';

export type Pod = KubeObject & Pick<V1Pod, 'spec' | 'status'>;

/** What a placeholder's stamp has beyond the usual, since it is not in its Workload's namespace. */
const particularsSchema = z.object({
  namespace: z.string(),
  /** How many placeholders each pod set has. */
  counts: z.array(z.int().positive()),
  /** Whether the job's pods can preempt them. */
  preempts: z.boolean(),
  /** A digest of the pods that it stands for. */
  needs: z.string().optional(),
});

export type Particulars = z.infer<typeof particularsSchema>;

/** Where a placeholder may run, and the room that it takes. Those that are alike share one. */
export interface Shape {
  readonly spec: V1PodSpec;
  readonly requests: Amounts;
}

export interface Placeholder {
  readonly name: string;
  readonly uid: string;
  readonly shape: Shape;
  readonly node?: string;
  readonly boundSeen?: number;
  readonly boundAt?: number;
  readonly ended: boolean;
  readonly deleting: boolean;
  /** Why the scheduler has given it no node. */
  readonly unscheduled?: { readonly gated: boolean; readonly message: string };
}

const sharedShapeOf = shared((spec: V1PodSpec): Shape => ({ spec, requests: effectiveRequests(spec) }));

export function shapeOf(spec: V1PodSpec = { containers: [] }): Shape {
  return sharedShapeOf(schedulingSpec({ ...spec, nodeName: undefined }));
}

/** Fixed by what is ordered, so that two workers cannot double a gang. It is a valid label value. */
export function orderIdOf({
  workload,
  workloadUid,
  check,
  evictions,
  assignment,
  attempt,
  step,
  podSets,
  terms,
}: Stamp): string {
  const stem = workload.slice(0, 24).replaceAll('.', '-').replace(/-+$/, '');
  const asked = [terms?.providers, terms?.className, terms?.parameters, terms?.shaping];
  return `${stem}-${digest([workloadUid, check, evictions, assignment, attempt, step, podSets, asked], 12)}`;
}

export function orderIdIn(podName: string): string {
  return podName.replace(/-\d+-\d+$/, '');
}

export function placeholderOf({ metadata, spec, status }: Pod, known?: Placeholder): Placeholder {
  const same = known?.uid === metadata.uid ? known : undefined;
  const scheduled = status?.conditions?.find(({ type }) => type === 'PodScheduled');
  const node = spec?.nodeName && sharedText(spec.nodeName);
  const gates = spec?.schedulingGates?.map(({ name }) => name) ?? [];
  const message = gates.length > 0 ? `held by the scheduling gate ${gates.join(', ')}` : (scheduled?.message ?? '');
  const isUnscheduled = !node && (gates.length > 0 || scheduled?.status === 'False');
  return {
    name: metadata.name,
    uid: metadata.uid,
    shape: same?.shape ?? shapeOf(spec),
    node,
    boundSeen: node ? (same?.boundSeen ?? performance.now()) : undefined,
    boundAt: node ? Date.parse(String(scheduled?.lastTransitionTime ?? metadata.creationTimestamp)) : undefined,
    ended: status?.phase === 'Failed' || status?.phase === 'Succeeded',
    deleting: metadata.deletionTimestamp !== undefined,
    unscheduled: isUnscheduled ? { gated: gates.length > 0, message: sharedText(message) } : undefined,
  };
}

export class Gang {
  readonly pods = new Map<string, Placeholder>();
  /** The names that this worker has just created, each with the time until which the watch may lack it. */
  readonly expected = new Map<string, number>();
  readonly shapes = new Set<Shape>();
  readonly workloadKey: string;
  readonly size: number;
  /** Counts the placeholders that have gone, so that each loss is new work even under the same name. */
  remakes = 0;
  /** When a bound placeholder last went. */
  lostSeen?: number;

  constructor(
    readonly id: string,
    readonly stamp: Stamp,
    readonly particulars: Particulars,
    public createdAt: number,
  ) {
    this.workloadKey = keyOf({ namespace: particulars.namespace, name: stamp.workload });
    this.size = particulars.counts.reduce((sum, count) => sum + count, 0);
  }

  /** Undefined for a pod that is not ours. */
  static of(id: string, { metadata }: Pod, controller: string): Gang | undefined {
    const stamp = readStamp(metadata, controller);
    const particulars =
      stamp && particularsSchema.safeParse(JSON.parse(metadata.annotations?.[STAMP_ANNOTATION] ?? '')).data;
    return stamp && particulars && new Gang(id, stamp, particulars, Date.parse(metadata.creationTimestamp));
  }

  /** The placeholders that should exist and do not, each with the index of its pod set. */
  missing(): { name: string; podSet: number }[] {
    const now = performance.now();
    if (this.pods.size >= this.size) return [];
    return this.particulars.counts
      .flatMap((count, podSet) =>
        Array.from({ length: count }, (_, n) => ({ name: `${this.id}-${podSet}-${n}`, podSet })),
      )
      .filter(({ name }) => !this.pods.has(name) && (this.expected.get(name) ?? 0) <= now);
  }

  live(): Placeholder[] {
    return [...this.pods.values()].filter(({ ended, deleting }) => !ended && !deleting);
  }
}
