/** Makes and mends the PodTemplates of one step. A name that is taken is read and verified, never trusted. */
import { isSameStep } from '../../machines/rules/scope.ts';
import type { OrderView } from '../../machines/rules/view.ts';
import type { CreateWrite } from '../../machines/rules/writes.ts';
import type { Draft, KubeClient } from '../kube/client.ts';
import { TEMPLATES, WORKLOADS, keyOf } from '../kube/resources.ts';
import { digest } from '../kueue/canonical.ts';
import { CONTENT_ANNOTATION, MANAGED_LABELS, stampAnnotation } from '../kueue/stamp.ts';
import { fitDigest, type OrderedPodSet } from '../pods/templates.ts';
import { podSetOfTemplate, shorten, templateNames } from '../providers/names.ts';
import type { MadeTemplates } from '../providers/provider.ts';
import { RefusalError, ViewBehind, refusable, unlessTaken } from '../providers/refusal.ts';
import { storedFit, templateView, type PodTemplate } from '../providers/template-view.ts';
import type { Store, StoredView } from '../store/store.ts';

interface Made {
  readonly name: string;
  readonly uid: string;
}

export class StepTemplates {
  /** The step's templates that are known to exist. */
  readonly made: Made[] = [];
  /** One was there that the view did not show, so another worker may be making the same order. */
  collided = false;

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    readonly view: StoredView,
    readonly write: CreateWrite,
    /** The uids of the templates that this worker has made since it read the Workload. */
    private readonly fresh: Set<string>,
  ) {}

  async make(podSets: readonly OrderedPodSet[]): Promise<MadeTemplates> {
    for (const podSet of podSets) this.made.push(await this.#make(podSet));
    const list = this.made.map(({ name, uid }, index) => ({ name, uid, count: podSets[index]?.count ?? 0 }));
    return { list, resumed: list.some(({ uid }) => !this.fresh.has(uid)) };
  }

  /** Puts an order's templates right under their names. False when the order cannot be trusted again. */
  async mend(order: OrderView, podSets: readonly OrderedPodSet[]): Promise<boolean> {
    for (const name of order.templates) {
      const known = this.view.templates.find((template) => template.name === name);
      const podSet = podSets.find((each) => each.name === podSetOfTemplate(order.stamp, name));
      if (!podSet) return false;
      if ((known && !known.edited) || (!known && (await this.#create(name, podSet)))) continue;
      const existing = await this.#read(name);
      const isOwned = existing.metadata.ownerReferences?.some(({ uid }) => uid === this.view.workload.uid);
      if (!isOwned && !this.#stampOn(existing)) return false;
      const isRight = await this.#isRight(existing, podSet);
      // Its machines may have been bought for the edited template.
      if (!isRight && order.arrivedAt !== undefined) return false;
      if (!isRight || !this.#isOfStep(existing)) await this.#replace(existing, podSet);
    }
    this.store.emit('workload', keyOf(this.view.workload));
    return true;
  }

  async #make(podSet: OrderedPodSet): Promise<Made> {
    const names = templateNames(this.write.stamp, podSet.name);
    const seen = this.view.templates.find(({ name, deleting }) => names.includes(name) && !deleting);
    if (seen && isSameStep(seen.stamp, this.write.stamp) && this.#isAsSent(podSet, seen.fit)) return seen;
    for (const name of seen ? [seen.name] : names) {
      const created = seen ? undefined : await this.#create(name, podSet);
      if (created) return created;
      const existing = await this.#read(name);
      if (!this.#stampOn(existing) || existing.metadata.deletionTimestamp) continue;
      if (!this.#isOfStep(existing)) throw new ViewBehind();
      this.collided ||= !seen;
      // It is updated and not deleted, since it marks the plan's progress.
      if (!(await this.#isRight(existing, podSet))) await this.#replace(existing, podSet);
      return existing.metadata;
    }
    if (seen) throw new ViewBehind();
    throw new RefusalError(TEMPLATES.kind, names[0], 'every name for it belongs to something else');
  }

  /** Its stamp, if that is for this Workload's name and check, whether current or stale. */
  #stampOn(template: PodTemplate): CreateWrite['stamp'] | undefined {
    const { stamp } = templateView(template, this.store.identity.controllerName) ?? {};
    return stamp?.workload === this.write.stamp.workload && stamp.check === this.write.stamp.check ? stamp : undefined;
  }

  #isOfStep(template: PodTemplate): boolean {
    const stamp = this.#stampOn(template);
    return stamp !== undefined && isSameStep(stamp, this.write.stamp);
  }

  #isAsSent({ template }: OrderedPodSet, fit: string | undefined): boolean {
    return this.store.verifier.isAsSent(this.view.workload.namespace, fitDigest(template), fit);
  }

  #noteStored({ template }: OrderedPodSet, stored: PodTemplate): void {
    this.store.verifier.noteStored(this.view.workload.namespace, fitDigest(template), storedFit(stored));
  }

  /** A dry run shows whether a difference is only what a webhook makes of what we send. */
  async #isRight(existing: PodTemplate, podSet: OrderedPodSet): Promise<boolean> {
    if (this.#isAsSent(podSet, storedFit(existing))) return true;
    const draft = this.#draft(shorten(existing.metadata.name, '-dry-run'), podSet);
    const tried = await this.client
      .create<PodTemplate>(TEMPLATES, draft, { query: { dryRun: 'All' } })
      .catch(() => undefined);
    if (tried) this.#noteStored(podSet, tried);
    return this.#isAsSent(podSet, storedFit(existing));
  }

  #draft(name: string, { template }: OrderedPodSet): Draft {
    const { namespace, name: workload, uid } = this.view.workload;
    const { apiVersion, kind } = WORKLOADS;
    const stamp = stampAnnotation(this.write.stamp, this.store.identity.controllerName, name);
    const annotations = { ...stamp, [CONTENT_ANNOTATION]: digest(template) };
    const ownerReferences = [{ apiVersion, kind, name: workload, uid, controller: true }];
    return { metadata: { namespace, name, labels: MANAGED_LABELS, annotations, ownerReferences }, template };
  }

  async #create(name: string, podSet: OrderedPodSet): Promise<Made | undefined> {
    const creation = this.client.create<PodTemplate>(TEMPLATES, this.#draft(name, podSet));
    const created = await unlessTaken(TEMPLATES.kind, name, creation);
    if (!created) return undefined;
    this.#noteStored(podSet, created);
    this.fresh.add(created.metadata.uid);
    const view = templateView(created, this.store.identity.controllerName);
    if (view) this.store.templates.noteCreated(keyOf(created.metadata), view);
    return created.metadata;
  }

  async #replace({ metadata: { name, uid, resourceVersion } }: PodTemplate, podSet: OrderedPodSet): Promise<void> {
    const draft = this.#draft(name, podSet);
    const update = this.client.update<PodTemplate>(TEMPLATES, {
      ...draft,
      metadata: { ...draft.metadata, uid, resourceVersion },
    });
    this.#noteStored(podSet, await refusable(TEMPLATES.kind, name, update));
  }

  async #read(name: string): Promise<PodTemplate> {
    const template = await this.client.get<PodTemplate>(TEMPLATES, { namespace: this.view.workload.namespace, name });
    if (!template) throw new Error(`${TEMPLATES.kind} "${name}" was deleted while it was being verified`);
    return template;
  }
}
