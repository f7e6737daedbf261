/** The cluster's nodes, and what usher knows to be on them. */
import type { V1Node, V1Taint } from '@kubernetes/client-node';
import type { Amounts } from '../../../machines/rules/view.ts';
import type { KubeObject } from '../../kube/resources.ts';
import { matchesNode, type NodeTraits } from '../../pods/fit.ts';
import { numbersOf } from '../../pods/requests.ts';
import { sharedShape } from '../../util/sharing.ts';
import { WorkQueue } from '../../util/work-queue.ts';
import type { Shape } from './shape.ts';

export type Node = KubeObject & Pick<V1Node, 'spec' | 'status'>;

interface Observed extends NodeTraits {
  readonly createdAt: number;
  readonly allocatable: Amounts;
  readonly capacity: Amounts;
  readonly isReady: boolean;
  readonly isLeaving: boolean;
}

/** Its `taints` leave out those that a new node is expected to lose. */
export interface NodeView extends Observed {
  readonly isOpen: boolean;
  /** It is new, and is expected to open. */
  readonly isComing: boolean;
  /** It is new, and its drivers may still be installing. */
  readonly mayGainDevices: boolean;
  /** When this worker saw it change. */
  readonly changedAt: number;
}

/** A pod of a followed job, or a placeholder. */
export interface Occupant {
  readonly takes: Amounts;
  /** For a placeholder, its order. For a job's pod, its `followedId`. */
  readonly owner: string;
  readonly isPlaceholder: boolean;
  readonly since: number;
}

/** GPU drivers take minutes to install. A node that is older and not yet usable may never be. */
export const YOUNG_MS = 600_000;
/** How long the scheduler may take to use room that has come free. */
export const FRESH_MS = 3_000;
/** Even a busy or restarting scheduler has tried every waiting pod on a node by then. */
const QUIET_MS = 60_000;
const STARTUP_TAINT = /not-ready|unregistered|uninitialized|network-unavailable|startup-taint|ignore-taint/;
const NOBODY: ReadonlyMap<string, Occupant> = new Map();

function observe({ metadata, spec, status }: Node): Observed {
  return {
    name: metadata.name,
    labels: metadata.labels,
    taints: spec?.taints,
    createdAt: Date.parse(metadata.creationTimestamp),
    allocatable: sharedShape(numbersOf(status?.allocatable)),
    capacity: sharedShape(numbersOf(status?.capacity)),
    isReady: status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true,
    isLeaving: spec?.unschedulable === true || metadata.deletionTimestamp !== undefined,
  };
}

function viewOf(node: Observed, hasBeenOpen: boolean, now: number): NodeView {
  const { labels = {}, taints = [], isReady, isLeaving } = node;
  // Karpenter says when a node has lost its startup taints and gained its devices.
  const isInitialized = labels['karpenter.sh/initialized'] === 'true';
  const isYoung = now < node.createdAt + YOUNG_MS && !isLeaving && !isInitialized;
  const isPassing = ({ key }: V1Taint): boolean =>
    !isReady || STARTUP_TAINT.test(key) || 'karpenter.sh/nodepool' in labels;
  const isComing = isYoung && !hasBeenOpen && (!isReady || taints.some(({ key }) => STARTUP_TAINT.test(key)));
  return {
    ...node,
    taints: isComing ? taints.filter((taint) => !isPassing(taint)) : taints,
    isOpen: isReady && !isLeaving && !isComing,
    isComing,
    mayGainDevices: isYoung,
    changedAt: now,
  };
}

export class Nodes {
  readonly byName = new Map<string, NodeView>();
  readonly #texts = new Map<string, string>();
  readonly #opened = new Set<string>();
  readonly #occupants = new Map<string, Map<string, Occupant>>();
  /** By node, when a pod that usher knows last came there, or was on its way. */
  readonly #soughtAt = new Map<string, number>();
  /** A node waits in these from when it changes or loses a pod, until it is no longer fresh, and until it is quiet. */
  readonly #fresh = new WorkQueue((name: string) => this.changed(name, false));
  readonly #unquiet = new WorkQueue((name: string) => this.changed(name, false));
  readonly #young = new WorkQueue((name: string) => this.#show(JSON.parse(this.#texts.get(name) ?? '') as Observed));

  /** `changed` hears of each node whose room has changed, and whether the node itself has. */
  constructor(
    private readonly now: () => number,
    private readonly changed: (name: string, itself: boolean) => void,
  ) {}

  set(name: string, node?: Node): void {
    const observed = node && observe(node);
    const text = JSON.stringify(observed);
    if (this.#texts.get(name) === text) return;
    this.#young.remove(name);
    if (!observed) {
      for (const each of [this.byName, this.#texts, this.#opened, this.#soughtAt]) each.delete(name);
      return this.changed(name, true);
    }
    this.#texts.set(name, text);
    this.#show(observed);
    const youngMs = observed.createdAt + YOUNG_MS - this.now();
    if (youngMs > 0) this.#young.add(name, youngMs + 1_000);
  }

  /** `key` names the pod. No occupant means that it has left. */
  occupy(node: string, key: string, occupant?: Occupant): void {
    const occupants = this.#occupants.get(node) ?? new Map<string, Occupant>();
    if (occupants.has(key) === (occupant !== undefined)) return;
    if (occupant) this.#occupants.set(node, occupants.set(key, occupant));
    else {
      occupants.delete(key);
      if (occupants.size === 0) this.#occupants.delete(node);
      this.#refresh(node);
    }
    this.changed(node, false);
  }

  noteSought(node: string): void {
    if (this.byName.has(node)) this.#soughtAt.set(node, this.now());
  }

  soughtAt(node: string): number {
    return this.#soughtAt.get(node) ?? -Infinity;
  }

  occupantsOf(node: string): ReadonlyMap<string, Occupant> {
    return this.#occupants.get(node) ?? NOBODY;
  }

  isFresh(node: string): boolean {
    return this.#fresh.has(node);
  }

  isQuiet(node: string): boolean {
    return !this.#unquiet.has(node);
  }

  /** Whether a job's pod could start there now, given room. */
  allows(name: string, { spec }: Pick<Shape, 'spec'>): boolean {
    const node = this.byName.get(name);
    return node?.isOpen === true && matchesNode(spec, node);
  }

  #show(observed: Observed): void {
    const { name } = observed;
    const view = viewOf(observed, this.#opened.has(name), this.now());
    this.byName.set(name, view);
    if (view.isOpen) this.#opened.add(name);
    this.#refresh(name);
    this.changed(name, true);
  }

  #refresh(name: string): void {
    this.#fresh.reschedule(name, FRESH_MS);
    this.#unquiet.reschedule(name, QUIET_MS);
  }
}
