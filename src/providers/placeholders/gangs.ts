/** The gangs in the placeholder namespace, put together from their placeholders, markers and budgets. */
import type { KubeObject, Metadata } from '../../kube/resources.ts';
import { readStamp } from '../../kueue/stamp.ts';
import type { Surroundings } from '../provider.ts';
import { Gang, orderIdIn, partIn, readParticulars } from './gang.ts';
import { MARKER_LABEL, ORDER_LABEL } from './labels.ts';
import type { Nodes } from './nodes.ts';
import { isLive, isRefused, placeholderOf, type Placeholder, type Pod } from './placeholder.ts';

const NO_GANGS: readonly Gang[] = [];

const nameIn = (key: string): string => key.slice(key.indexOf('/') + 1);

export interface GangListeners {
  readonly changed: (gang: Gang) => void;
  readonly removed: (gang: Gang) => void;
}

export class Gangs {
  readonly byId = new Map<string, Gang>();
  readonly #byWorkload = new Map<string, readonly Gang[]>();
  /** By name, the uid of each pod that this worker has deleted, until the watch shows that. */
  readonly #deleted = new Map<string, string>();

  constructor(
    private readonly around: Pick<Surroundings, 'controllerName' | 'now'>,
    private readonly nodes: Nodes,
    private readonly listeners: GangListeners,
  ) {}

  *podNames(): Generator<string> {
    yield* this.#deleted.keys();
    for (const { pods, markers } of this.byId.values()) yield* [...pods.keys(), ...markers.keys()];
  }

  *budgetNames(): Generator<string> {
    for (const { budgets } of this.byId.values()) yield* budgets;
  }

  workloadKeys(): Iterable<string> {
    return this.#byWorkload.keys();
  }

  of(workloadKey: string): readonly Gang[] {
    return this.#byWorkload.get(workloadKey) ?? NO_GANGS;
  }

  /** No object means that it was deleted. */
  setPod(key: string, pod?: Pod): void {
    const name = nameIn(key);
    const id = orderIdIn(name);
    const isOwnDeletion = this.#deleted.has(name) && (!pod || this.#deleted.get(name) === pod.metadata.uid);
    if (!pod || !isOwnDeletion) this.#deleted.delete(name);
    // One that a finalizer holds still takes its name.
    if (pod && isOwnDeletion && !(pod.metadata.deletionTimestamp && this.byId.has(id))) return;

    const { [ORDER_LABEL]: placeholds, [MARKER_LABEL]: marks } = pod?.metadata.labels ?? {};
    const gang = pod && (placeholds ?? marks) === id ? this.#gangOf(id, pod.metadata) : undefined;
    if (!pod || !gang) return this.#lose(name, isOwnDeletion);
    if (placeholds) this.#setPlaceholder(gang, pod);
    else gang.markers.set(name, pod.spec?.nodeName ?? '');
    this.listeners.changed(gang);
  }

  setBudget(key: string, budget?: KubeObject): void {
    const name = nameIn(key);
    const id = orderIdIn(name);
    const isOurs = budget?.metadata.labels?.[ORDER_LABEL] === id;
    const gang = isOurs ? this.#gangOf(id, budget.metadata) : this.byId.get(id);
    if (!gang || gang.budgets.has(name) === isOurs) return;
    gang.budgets[isOurs ? 'add' : 'delete'](name);
    gang.losses += 1;
    this.listeners.changed(gang);
  }

  /** The gang that is known under its id, which is this one unless there was another. */
  add(gang: Gang): Gang {
    const known = this.byId.get(gang.id);
    if (known) return known;
    const isReplaced = (other: Gang): boolean => other.stamp.check === gang.stamp.check && other.isEmpty;
    for (const other of this.of(gang.workloadKey).filter(isReplaced)) this.remove(other);
    this.byId.set(gang.id, gang);
    this.#byWorkload.set(gang.workloadKey, [...this.of(gang.workloadKey), gang]);
    gang.seenAt = this.around.now();
    this.listeners.changed(gang);
    return gang;
  }

  noteDeleted(gang: Gang, { name, uid }: Placeholder): void {
    if (gang.pods.get(name)?.uid !== uid) return;
    this.#deleted.set(name, uid);
    this.#lose(name, true);
  }

  /** After this worker has deleted all of it, or once it has had no object for a while. */
  remove(gang: Gang): void {
    if (this.byId.get(gang.id) !== gang) return;
    for (const pod of gang.pods.values()) this.noteDeleted(gang, pod);
    this.byId.delete(gang.id);
    const others = this.of(gang.workloadKey).filter((other) => other !== gang);
    if (others.length > 0) this.#byWorkload.set(gang.workloadKey, others);
    else this.#byWorkload.delete(gang.workloadKey);
    this.listeners.removed(gang);
  }

  #gangOf(id: string, metadata: Metadata): Gang | undefined {
    const createdAt = Date.parse(metadata.creationTimestamp);
    let gang = this.byId.get(id);
    if (gang?.pods.get(metadata.name)?.uid === metadata.uid) return gang;
    const stamp = readStamp(metadata, this.around.controllerName);
    const particulars = stamp && readParticulars(metadata);
    if (stamp && particulars) gang ??= this.add(new Gang(id, stamp, particulars, createdAt));
    for (const setback of particulars?.setbacks ?? []) gang?.noteSetback(setback);
    if (gang) gang.createdAt = Math.min(gang.createdAt, createdAt);
    return gang;
  }

  #setPlaceholder(gang: Gang, object: Pod): void {
    const { name, uid } = object.metadata;
    const known = gang.pods.get(name);
    const before = known?.uid === uid ? known : undefined;
    const pinnedTo = before ? before.pinnedTo : readParticulars(object.metadata)?.pinnedTo;
    const pod = placeholderOf(object, pinnedTo, before?.shape);
    gang.pods.set(name, pod);
    gang.shapes[partIn(name)] = pod.shape;
    if (!pod.deleting) {
      gang.expected.delete(name);
      gang.wentRefused.delete(name);
    }
    if (pod.ended && pod.rejection === undefined) gang.hasSuspectLoss = true;
    if (pod.node && pod.isPreempted && !before?.isPreempted) {
      gang.preemptedAt = this.around.now();
      gang.preemptions.set(pod.node, gang.preemptedAt);
    }

    if (pinnedTo && !before?.node) this.nodes.noteSought(pinnedTo);
    const node = isLive(pod) ? pod.node : undefined;
    if (known?.node && known.node !== node) this.nodes.occupy(known.node, name);
    const since = pod.boundAt ?? pod.createdAt;
    if (node) this.nodes.occupy(node, name, { takes: pod.shape.takes, owner: gang.id, isPlaceholder: true, since });
  }

  #lose(name: string, isOwnDeletion: boolean): void {
    const gang = this.byId.get(orderIdIn(name));
    const pod = gang?.pods.get(name);
    if (!gang || !(gang.pods.delete(name) || gang.markers.delete(name))) return;
    if (pod?.node) this.nodes.occupy(pod.node, name);
    if (pod && isRefused(pod)) gang.wentRefused.add(name);
    if (pod && !pod.isPreempted && !isOwnDeletion) gang.hasSuspectLoss = true;
    gang.losses += 1;
    gang.seenAt = this.around.now();
    this.listeners.changed(gang);
  }
}
