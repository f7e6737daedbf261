/** Which gangs could use which nodes. Gangs that share no node, directly or through others, are in different pools. */
import type { V1PodSpec } from '@kubernetes/client-node';
import { entryOf } from '../../../machines/rules/progress.ts';
import { matchesNode } from '../../pods/fit.ts';
import { isDevice } from '../../pods/requests.ts';
import type { Gang } from './gang.ts';
import type { NodeView, Nodes } from './nodes.ts';
import type { Fit, Machine } from './pool.ts';
import { CLAIMED, type Shape } from './shape.ts';

/** The nodes that one selector allows, and the gangs that have it. */
export interface Selection {
  readonly key: string;
  readonly spec: V1PodSpec;
  readonly nodes: Set<string>;
  readonly gangs: Set<Gang>;
  readonly fits: Map<string, Fit>;
}

export interface Extent {
  readonly selections: ReadonlySet<Selection>;
  readonly gangs: ReadonlySet<Gang>;
  readonly nodes: ReadonlySet<string>;
}

const suits = ({ spec }: Selection, node: NodeView | undefined): boolean =>
  node !== undefined && (node.isOpen || node.isComing) && matchesNode(spec, node);

/** A new node that lacks a device may just be of a kind that has none. */
function isMeantForDevices({ labels, taints }: NodeView, { spec }: Selection): boolean {
  return (
    Boolean(spec.nodeSelector ?? spec.affinity) || /gpu|tpu|accelerator|neuron/i.test(JSON.stringify([labels, taints]))
  );
}

export class Pools {
  readonly #byKey = new Map<string, Selection>();
  readonly #byNode = new Map<string, Set<Selection>>();
  readonly #byGang = new Map<Gang, Selection[]>();

  constructor(private readonly nodes: Nodes) {}

  /** Enters the gang with these shapes, in place of those that it had, and gives the fit of each. */
  enrol(gang: Gang, shapes: readonly (Shape | undefined)[]): (Fit | undefined)[] {
    const selections = shapes.map((shape) => shape && this.#selectionOf(shape));
    for (const old of this.ofGang(gang)) if (!selections.includes(old)) this.#withdraw(gang, old);
    const own = [...new Set(selections.flatMap((selection) => selection ?? []))];
    for (const { gangs } of own) gangs.add(gang);
    if (own.length > 0) this.#byGang.set(gang, own);
    else this.#byGang.delete(gang);
    return shapes.map((shape, index) => {
      const selection = selections[index];
      if (!shape || !selection) return undefined;
      const { takes, isApart } = shape;
      const key = JSON.stringify([takes, isApart]);
      return selection.fits.get(key) ?? selection.fits.set(key, { takes, isApart, nodes: selection.nodes }).get(key);
    });
  }

  ofGang(gang: Gang): readonly Selection[] {
    return this.#byGang.get(gang) ?? [];
  }

  ofNode(name: string): Iterable<Selection> {
    return this.#byNode.get(name) ?? [];
  }

  /** After a change to the node itself. */
  rematch(name: string): void {
    const node = this.nodes.byName.get(name);
    for (const selection of this.#byKey.values()) this.#link(selection, name, suits(selection, node));
  }

  /** All that competes with those that have this selection. */
  around(start: Selection): Extent {
    const [selections, gangs, nodes] = [new Set([start]), new Set<Gang>(), new Set<string>()];
    for (const selection of selections) {
      for (const gang of selection.gangs)
        for (const other of this.ofGang(gangs.add(gang) && gang)) selections.add(other);
      for (const node of selection.nodes)
        if (!nodes.has(node)) for (const other of this.ofNode(nodes.add(node) && node)) selections.add(other);
    }
    return { selections, gangs, nodes };
  }

  /** `jobOf` names the job that a followed pod is of. */
  machinesOf({ nodes: names }: Extent, jobOf: (reservation: string) => string | undefined): Machine[] {
    const nodes = [...names].flatMap((name) => this.nodes.byName.get(name) ?? []);
    const claimsOn = ({ name }: NodeView): number =>
      [...this.nodes.occupantsOf(name).values()].filter(({ takes }) => takes[CLAIMED]).length;
    // No node says how many claims it can serve, so each is taken to serve as many as the fullest does.
    const claims = nodes.reduce((most, node) => Math.max(most, claimsOn(node)), 1);
    const mostOf = new Map<string, number>();
    for (const amounts of new Set(nodes.map(({ allocatable }) => allocatable)))
      for (const [name, amount] of Object.entries(amounts)) mostOf.set(name, Math.max(amount, mostOf.get(name) ?? 0));
    return nodes.map((node) => {
      const { name, createdAt, isOpen } = node;
      const awaited = this.#awaitedOn(node, mostOf);
      const running = [...this.nodes.occupantsOf(name).values()].flatMap(({ takes, owner, isPlaceholder }) =>
        isPlaceholder ? [] : { takes, job: jobOf(owner) },
      );
      const allocatable = { [CLAIMED]: claims, ...node.allocatable, ...awaited };
      return {
        name,
        createdAt,
        isOpen,
        allocatable,
        awaited: Object.keys(awaited),
        isFresh: this.nodes.isFresh(name),
        isQuiet: this.nodes.isQuiet(name),
        running,
      };
    });
  }

  /** The devices that gangs want of a new node and that it does not list yet, each as many as its like have. */
  #awaitedOn(node: NodeView, mostOf: ReadonlyMap<string, number>): Record<string, number> {
    const awaited: Record<string, number> = {};
    for (const selection of node.mayGainDevices ? this.ofNode(node.name) : [])
      for (const { takes } of selection.fits.values())
        for (const [name, amount] of Object.entries(takes))
          if (
            isDevice(name) &&
            amount > 0 &&
            !entryOf(node.capacity, name) &&
            !entryOf(node.allocatable, name) &&
            isMeantForDevices(node, selection)
          )
            awaited[name] = Math.max(amount, mostOf.get(name) ?? 0, awaited[name] ?? 0);
    return awaited;
  }

  #selectionOf({ spec }: Shape): Selection {
    const key = JSON.stringify(spec);
    const known = this.#byKey.get(key);
    if (known) return known;
    const selection: Selection = { key, spec, nodes: new Set(), gangs: new Set(), fits: new Map() };
    for (const node of this.nodes.byName.values()) if (suits(selection, node)) this.#link(selection, node.name, true);
    this.#byKey.set(key, selection);
    return selection;
  }

  #withdraw(gang: Gang, selection: Selection): void {
    selection.gangs.delete(gang);
    if (selection.gangs.size > 0) return;
    this.#byKey.delete(selection.key);
    for (const node of selection.nodes) this.#link(selection, node, false);
  }

  #link(selection: Selection, node: string, isLinked: boolean): void {
    if (selection.nodes.has(node) === isLinked) return;
    const selections = this.#byNode.get(node) ?? new Set<Selection>();
    selection.nodes[isLinked ? 'add' : 'delete'](node);
    selections[isLinked ? 'add' : 'delete'](selection);
    if (selections.size > 0) this.#byNode.set(node, selections);
    else this.#byNode.delete(node);
  }
}
