/** Creates, mends and cancels orders, through their providers. What follows from a refusal is for the actor to decide. */
import QuickLRU from 'quick-lru';
import { cancellation, templateDeletion } from '../../machines/rules/object-intents.ts';
import { dropsTemplates } from '../../machines/rules/refusals.ts';
import { isSameStep } from '../../machines/rules/scope.ts';
import { withStep } from '../../machines/rules/steps.ts';
import type { CreateWrite, DeleteWrite } from '../../machines/rules/writes.ts';
import type { KubeClient } from '../kube/client.ts';
import { TEMPLATES, keyOf } from '../kube/resources.ts';
import type { Workload } from '../kueue/objects.ts';
import { TemplateError, mergedPodSets, orderedPodSets, sourcesOf, type OrderedPodSet } from '../pods/templates.ts';
import { orderNames, templateNames } from '../providers/names.ts';
import type { Created } from '../providers/provider.ts';
import { CannotOrder, RefusalError, ViewBehind } from '../providers/refusal.ts';
import { orderNamedBy, provesByPlacing } from '../providers/registry.ts';
import type { StoredTemplate } from '../providers/template-view.ts';
import type { LiveReads } from '../store/live.ts';
import type { Store, StoredView } from '../store/store.ts';
import type { PlanKeeper } from './plans/keeper.ts';
import type { Recorder } from './recorder.ts';
import { StepTemplates } from './templates.ts';

export interface OrderWriterParts {
  readonly client: KubeClient;
  readonly store: Store;
  readonly live: LiveReads;
  readonly plans: PlanKeeper;
  readonly recorder: Recorder;
  /** Another worker is making the same orders. */
  readonly onRival: () => void;
}

export class OrderWriter {
  /** The answer for each namespace that is being deleted, which spares the calls for its other Workloads. */
  readonly #closed = new QuickLRU<string, { error: RefusalError; at: number }>({ maxSize: 10_000 });

  constructor(private readonly parts: OrderWriterParts) {}

  /** `object` is the live Workload, and `fresh` has the templates made since it was read. True when an order was made. */
  async create(write: CreateWrite, view: StoredView, object: Workload, fresh: Set<string>): Promise<boolean> {
    const { client, store, onRival } = this.parts;
    const { namespace, createdAt } = view.workload;
    const closed = this.#closed.get(namespace);
    // A Workload that is newer than the answer is in a new namespace of the same name.
    if (closed && createdAt <= closed.at) {
      const [{ kind, answer }, [name]] = [closed.error, orderNames(write.stamp)];
      throw new RefusalError(kind, name, `namespace ${namespace} is being terminated`, answer);
    }
    const templates = new StepTemplates(client, store, view, write, fresh);
    try {
      const created = await this.#create(object, templates);
      if (created) this.#announce(write, view, created);
      return created !== undefined;
    } catch (error) {
      if (!(error instanceof RefusalError)) throw error;
      if (error.closes(namespace)) this.#closed.set(namespace, { error, at: client.now() });
      if (dropsTemplates(view, write, error.kind === TEMPLATES.kind, client.now()))
        for (const made of templates.made) await this.delete(templateDeletion(made), namespace);
      throw error;
    } finally {
      if (templates.collided) onRival();
    }
  }

  /** False when it was already gone. */
  async delete(write: DeleteWrite, namespace: string): Promise<boolean> {
    const { client, store } = this.parts;
    if (write.resource === 'request') return store.provider(write.provider).cancel(client, namespace, write);
    const { name, uid } = write;
    const deleted = await client.delete(TEMPLATES, { namespace, name }, { uid });
    store.templates.noteDeleted(keyOf({ namespace, name }), uid);
    return deleted;
  }

  async #create(object: Workload, templates: StepTemplates): Promise<Created | undefined> {
    const { client, store, live, plans } = this.parts;
    const { write, view } = templates;
    const { stamp, templatesOnly, mends } = write;
    const { workload } = view;
    const podSets = this.#podSets(write, view, object);
    const mended = view.orders.find(({ uid }) => uid === mends);
    if (templatesOnly && mended) {
      if (!(await templates.mend(mended, podSets))) await this.delete(cancellation(mended), workload.namespace);
      return undefined;
    }
    // Where templates only mark the plan's progress, one slice of each pod set will do.
    const marksOnly = provesByPlacing(stamp.terms?.providers[0] ?? '');
    const templated = marksOnly ? podSets.filter(({ name }) => stamp.podSets.includes(name)) : podSets;
    const merged = mergedPodSets(templated, stamp, write.config.mergePolicy);
    if (templatesOnly) return void (await templates.make(merged));

    const settings = view.catalog.checks.get(stamp.check);
    const timeoutMs = settings?.steps[stamp.step - 1]?.timeout?.milliseconds;
    const createOrder = await store.provider(write.provider).prepare({ client, workload, write, podSets, timeoutMs });
    const isFirst = !mended && write.provider === (stamp.terms?.providers[0] ?? write.provider);
    if (!isFirst) return createOrder({ list: [], resumed: true });
    if (await live.isAboutToBeDropped(workload, stamp.check)) throw new ViewBehind();
    if (write.trial && !(await plans.updateCoolDowns(write.trial, workload.uid))) throw new ViewBehind();
    const made = await templates.make(merged);
    if (settings?.maxInFlight !== undefined && !(await plans.hasTurn(settings, workload, stamp.check)))
      throw new ViewBehind();
    if (this.#isOvertaken(write, view)) throw new ViewBehind();
    return createOrder(made);
  }

  /** Templates can take long to make, and meanwhile the reservation may have ended, or another worker the step. */
  #isOvertaken({ stamp }: CreateWrite, { workload }: StoredView): boolean {
    const { workloads, templates } = this.parts.store;
    const key = keyOf(workload);
    const isLaterStep = ({ stamp: other, deleting }: StoredTemplate): boolean =>
      other !== undefined && !deleting && other.step > stamp.step && isSameStep({ ...other, step: stamp.step }, stamp);
    const latest = workloads.get(key);
    if (latest?.uid !== workload.uid || latest.evictions > stamp.evictions) return true;
    return templates.of(key).some((template) => template.stamp?.check === stamp.check && isLaterStep(template));
  }

  #podSets({ stamp }: CreateWrite, view: StoredView, object: Workload): OrderedPodSet[] {
    try {
      return orderedPodSets(sourcesOf(object, orderNamedBy), { stamp, ...this.parts.store.orderInputs(view) });
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      if (error.isFinal) throw new CannotOrder(error.message);
      throw new RefusalError(TEMPLATES.kind, templateNames(stamp, error.podSet)[0], error.message);
    }
  }

  #announce({ stamp, provider }: CreateWrite, { workload, catalog }: StoredView, { event, createdAt }: Created): void {
    const { recorder } = this.parts;
    recorder.record(workload, event);
    const settings = catalog.checks.get(stamp.check);
    if (settings?.plan === undefined || provider !== stamp.terms?.providers[0]) return;
    const timeout = settings.steps[stamp.step - 1]?.timeout;
    const message = `Admission check ${stamp.check}: ${withStep(settings, stamp, '', timeout && createdAt + timeout.milliseconds)}`;
    recorder.record(workload, { type: 'Normal', reason: 'ProvisioningStepStarted', message });
  }
}
