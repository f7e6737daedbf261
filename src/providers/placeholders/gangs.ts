/** Every gang in the placeholder namespace, and the orders that they stand for. */
import { isDeepStrictEqual } from 'node:util';
import { isSameStep, type StoredOrder, type Surroundings } from '../provider.ts';
import { Claims, holdsBack } from './claims.ts';
import { Gang, orderIdIn, placeholderOf, type Pod } from './gang.ts';
import { Nodes } from './nodes.ts';
import { ORDER_LABEL } from './pod.ts';
import { answerOf, orderOf, readGang, type Reading } from './reading.ts';
import { Words } from './words.ts';

/** Pods change in bursts, which are read as one. */
const GATHER_MS = 15;
const RECHECK_MS = 250;
/** Each new message costs a write to the Workload, so progress is told less often the longer it takes. */
const PROGRESS_MS = { least: 1_000, most: 10_000 };
const NO_ORDERS: readonly StoredOrder[] = [];

interface Published {
  readonly order: StoredOrder;
  readonly firstSeen: number;
  readonly toldSeen: number;
}

export class Gangs {
  readonly nodes = new Nodes();
  readonly words = new Words();
  readonly byId = new Map<string, Gang>();
  readonly #byWorkload = new Map<string, readonly Gang[]>();
  readonly #published = new Map<Gang, Published>();
  /** The uid of each pod that this worker has deleted, by key, until the watch shows that. */
  readonly #deleted = new Map<string, string>();
  /** The gangs whose orders have been asked for. Until then, what was published may be from half-read feeds. */
  readonly #shown = new WeakSet<Gang>();
  readonly #claims: Claims;
  #stale = false;
  #timer?: NodeJS.Timeout;
  #dueSeen = Infinity;

  constructor(
    private readonly around: Surroundings,
    private readonly namespace: string,
  ) {
    this.#claims = new Claims(this.nodes, around.workloads);
  }

  *podKeys(): Generator<string> {
    yield* this.#deleted.keys();
    for (const { pods } of this.byId.values()) for (const name of pods.keys()) yield `${this.namespace}/${name}`;
  }

  workloadKeys(): Iterable<string> {
    return this.#byWorkload.keys();
  }

  hasGangFor(workloadKey: string): boolean {
    return this.#byWorkload.has(workloadKey);
  }

  ordersOf(workloadKey: string): readonly StoredOrder[] {
    const gangs = this.#byWorkload.get(workloadKey);
    if (!gangs) return NO_ORDERS;
    if (gangs.some((gang) => !this.#published.has(gang) || (this.#stale && !this.#shown.has(gang)))) this.#publish();
    for (const gang of gangs) this.#shown.add(gang);
    return gangs.flatMap((gang) => this.#published.get(gang)?.order ?? []);
  }

  setPod(key: string, pod?: Pod): void {
    if (pod && this.#deleted.get(key) === pod.metadata.uid) return;
    this.#deleted.delete(key);
    const name = key.slice(key.indexOf('/') + 1);
    const id = orderIdIn(name);
    const isLabelled = pod?.metadata.labels?.[ORDER_LABEL] === id;
    const gang = this.byId.get(id) ?? (pod && isLabelled ? Gang.of(id, pod, this.around.controllerName) : undefined);
    if (!gang) return;
    if (pod && isLabelled) {
      const placeholder = placeholderOf(pod, gang.pods.get(name));
      this.add(gang).pods.set(name, placeholder);
      gang.shapes.add(placeholder.shape);
      gang.expected.delete(name);
      gang.createdAt = Math.min(gang.createdAt, Date.parse(pod.metadata.creationTimestamp));
    } else {
      if (gang.pods.get(name)?.node) gang.lostSeen = performance.now();
      if (gang.pods.delete(name)) gang.remakes += 1;
    }
    this.changed();
  }

  add(gang: Gang): Gang {
    if (this.byId.has(gang.id)) return gang;
    this.byId.set(gang.id, gang);
    this.#byWorkload.set(gang.workloadKey, [...(this.#byWorkload.get(gang.workloadKey) ?? []), gang]);
    return gang;
  }

  /** After this worker has deleted all its pods. */
  forget(gang: Gang): void {
    for (const { name, uid } of gang.pods.values()) this.#deleted.set(`${this.namespace}/${name}`, uid);
    this.#remove(gang);
    this.changed();
  }

  read(gang: Gang): Reading {
    const now = performance.now();
    return readGang(gang, this.nodes, this.#claims.standingOf(gang, now), now);
  }

  changed(afterMs = GATHER_MS): void {
    this.#stale = true;
    const due = performance.now() + afterMs;
    if (due >= this.#dueSeen || (this.byId.size === 0 && !this.#claims.active)) return;
    clearTimeout(this.#timer);
    this.#dueSeen = due;
    this.#timer = setTimeout(() => this.#publish(), afterMs).unref();
  }

  #remove(gang: Gang): void {
    if (this.byId.get(gang.id) !== gang) return;
    this.byId.delete(gang.id);
    this.#published.delete(gang);
    const others = this.#byWorkload.get(gang.workloadKey)?.filter((other) => other !== gang) ?? [];
    if (others.length > 0) this.#byWorkload.set(gang.workloadKey, others);
    else this.#byWorkload.delete(gang.workloadKey);
    this.around.changed(gang.workloadKey);
  }

  #publish(): void {
    clearTimeout(this.#timer);
    this.#dueSeen = Infinity;
    const now = performance.now();
    this.#claims.revise([...this.byId.values()], now);
    let unsettled = this.#claims.active;
    const changed: string[] = [];
    for (const gang of this.byId.values()) {
      for (const [name, until] of gang.expected) if (until <= now && gang.expected.delete(name)) this.around.overdue();
      const reading = this.read(gang);
      if (gang.pods.size + gang.expected.size === 0 && !holdsBack(reading.standing)) {
        this.#remove(gang);
        continue;
      }
      const before = this.#published.get(gang);
      const { published, isBehind } = this.#next(gang, reading, before, now);
      unsettled ||= reading.unsettled || isBehind;
      if (before && isDeepStrictEqual(before.order, published.order)) continue;
      this.#published.set(gang, published);
      changed.push(gang.workloadKey);
    }
    if (unsettled) this.changed(RECHECK_MS);
    this.#stale = false;
    for (const key of changed) this.around.changed(key);
  }

  #next(
    gang: Gang,
    reading: Reading,
    before: Published | undefined,
    now: number,
  ): { published: Published; isBehind: boolean } {
    const latest = answerOf(gang, reading, this.words.about(gang.id));
    const { firstSeen = now, toldSeen = now, order: { answer: told = latest } = {} } = before ?? {};
    const pause = Math.min(Math.max((now - firstSeen) / 4, PROGRESS_MS.least), PROGRESS_MS.most);
    const isPaused = this.#shown.has(gang) && told.kind === latest.kind && now - toldSeen < pause;
    // A plan's rules act on the causes, so those are never out of date.
    const answer = isPaused && latest.kind === 'waiting' ? { ...told, causes: latest.causes } : latest;
    // The step's templates outlast its placeholders, so the deadline does not move when those are made again.
    const starts = this.around.templates
      .of(gang.workloadKey)
      .flatMap(
        ({ stamp, createdAt }) =>
          (stamp?.check === gang.stamp.check && isSameStep(stamp, gang.stamp) && createdAt) || [],
      );
    const order = orderOf(gang, reading, answer, Math.min(gang.createdAt, ...starts), this.namespace);
    const published = { order, firstSeen, toldSeen: answer.message === told.message ? toldSeen : now };
    return { published, isBehind: answer.message !== latest.message };
  }
}
