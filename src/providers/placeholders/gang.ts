/** All that exists of one order in the placeholder namespace. Times are the API server's. */
import { z } from 'zod';
import type { Stamp } from '../../../machines/rules/view.ts';
import { keyOf, type Metadata } from '../../kube/resources.ts';
import { digest } from '../../kueue/canonical.ts';
import { STAMP_ANNOTATION } from '../../kueue/stamp.ts';
import { readJson } from '../../util/json.ts';
import { isLive, type Placeholder } from './placeholder.ts';
import type { Shape } from './shape.ts';

/** A node that has turned a gang away. With a `fault` it is a bad node, and without one it only had no room. */
const setbackSchema = z.object({ node: z.string(), until: z.number(), fault: z.string().optional() });

/** What a placeholder's stamp has beyond the usual, since it is not in its Workload's namespace. */
const particularsSchema = z.object({
  namespace: z.string(),
  /** How many placeholders each pod set, or each slice of one, has. */
  counts: z.array(z.int().positive()),
  /** Whether the job's pods can preempt them. */
  preempts: z.boolean(),
  /** Whether one that is pinned to a node can preempt other gangs' there. */
  outranks: z.boolean().optional(),
  /** Whether they claim devices, through copies of the job's claim templates. */
  claims: z.boolean().optional(),
  /** A digest of the pods that it stands for. */
  needs: z.string().optional(),
  pinnedTo: z.string().optional(),
  /** The gang's, when this object was made. */
  setbacks: z.array(setbackSchema).optional(),
});

export type Particulars = z.infer<typeof particularsSchema>;
export type Setback = z.infer<typeof setbackSchema>;

export function readParticulars({ annotations }: Metadata): Particulars | undefined {
  return readJson(particularsSchema, annotations?.[STAMP_ANNOTATION]);
}

/** Fixed by what is ordered, so that two workers cannot double a gang. It is a valid label value. */
export function orderIdOf(stamp: Stamp): string {
  const { workload, workloadUid, check, evictions, assignment, attempt, step, podSets, terms } = stamp;
  const stem = workload.slice(0, 24).replaceAll('.', '-').replace(/-+$/, '');
  const asked = [terms?.providers, terms?.className, terms?.parameters, terms?.shaping, ...(terms?.domains ?? [])];
  return `${stem}-${digest([workloadUid, check, evictions, assignment, attempt, step, podSets, asked], 12)}`;
}

/** Placeholders, markers and budgets are all named for their order, with two more parts. */
export function orderIdIn(name: string): string {
  return name.replace(/-[^-]+-[^-]+$/, '');
}

export function partIn(placeholderName: string): number {
  return Number(placeholderName.split('-').at(-2));
}

export const budgetName = (order: string, part: number): string => `${order}-${part}-budget`;
export const markerName = (order: string, node: string): string => `${order}-marker-${digest(node, 8)}`;

export interface Slot {
  readonly name: string;
  /** The index of its pod set or slice. */
  readonly part: number;
}

export class Gang {
  readonly pods = new Map<string, Placeholder>();
  /** The placeholders that this worker has just created, each with the time until which the watch may lack it. */
  readonly expected = new Map<string, { readonly until: number; readonly pinnedTo?: string }>();
  /** By name, the node that each marker keeps the gang from. */
  readonly markers = new Map<string, string>();
  readonly budgets = new Set<string>();
  /** By part. */
  readonly shapes: (Shape | undefined)[] = [];
  /** By node. */
  readonly setbacks = new Map<string, Setback>();
  /** By node, when a placeholder was seen to be preempted there, until it has been judged by whom. */
  readonly preemptions = new Map<string, number>();
  /** The placeholders that the scheduler had refused when they went, until they are made again. */
  readonly wentRefused = new Set<string>();
  /** The budgets and markers that the cluster has refused. The gang does without them. */
  readonly refused = new Set<string>();
  /** The spans of time in which pods of its job have come for it, by their number. */
  readonly waves = new Set<number>();
  readonly workloadKey: string;
  readonly size: number;
  /** Counts the objects that have gone, so that each loss is new work even under the same name. */
  losses = 0;
  /** A placeholder has gone for a cause that may be a loop, and has not been made again. */
  hasSuspectLoss = false;
  /** When a placeholder was last preempted. */
  preemptedAt = -Infinity;
  /** When it last had an object, or a reason to have none. */
  seenAt: number;

  constructor(
    readonly id: string,
    readonly stamp: Stamp,
    readonly particulars: Particulars,
    public createdAt: number,
  ) {
    this.workloadKey = keyOf({ namespace: particulars.namespace, name: stamp.workload });
    this.size = particulars.counts.reduce((sum, count) => sum + count, 0);
    this.seenAt = createdAt;
  }

  get isEmpty(): boolean {
    return this.pods.size + this.expected.size + this.markers.size + this.budgets.size === 0;
  }

  slots(): Slot[] {
    return this.particulars.counts.flatMap((count, part) =>
      Array.from({ length: count }, (_, n) => ({ name: `${this.id}-${part}-${n}`, part })),
    );
  }

  live(): Placeholder[] {
    return [...this.pods.values()].filter(isLive);
  }

  noteSetback({ node, until, fault }: Setback): void {
    const known = this.setbacks.get(node);
    this.setbacks.set(node, { node, until: Math.max(until, known?.until ?? 0), fault: fault ?? known?.fault });
  }

  /** What the stamp of its next object says. Bad nodes are never forgotten, since a few of them end the step. */
  particularsAt(now: number, pinnedTo?: string): Particulars {
    const setbacks = [...this.setbacks.values()].filter(({ until, fault }) => fault !== undefined || until > now);
    return { ...this.particulars, pinnedTo, setbacks: setbacks.length > 0 ? setbacks : undefined };
  }
}
