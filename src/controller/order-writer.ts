/** Places, mends and cancels orders, through their providers. */
import { withTrueCount } from '../../machines/rules/facts.ts';
import { cancellation, templateDeletion } from '../../machines/rules/object-intents.ts';
import { withStepRecord } from '../../machines/rules/progress.ts';
import { recordFor, scopeOf } from '../../machines/rules/scope.ts';
import { CANNOT_ORDER, withStep } from '../../machines/rules/steps.ts';
import { cut } from '../../machines/rules/text.ts';
import type { CreateWrite, DeleteWrite, RepairWrite } from '../../machines/rules/writes.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { TEMPLATES, keyOf } from '../kube/resources.ts';
import { orderNames, templateNames } from '../kueue/names.ts';
import type { Workload } from '../kueue/objects.ts';
import { TemplateError, mergedPodSets, orderedPodSets, sourcesOf, type OrderedPodSet } from '../kueue/pod-templates.ts';
import type { StoredTemplate } from '../kueue/template-view.ts';
import { isSameStep, type Placed } from '../providers/provider.ts';
import { CannotOrder, Refusal, ViewBehind } from '../providers/refusal.ts';
import { provesByPlacing } from '../providers/registry.ts';
import { Brakes } from './brakes.ts';
import type { LiveReads } from './live.ts';
import type { PlanKeeper } from './plans/keeper.ts';
import type { Recorder } from './recorder.ts';
import type { Store, StoredView } from './store.ts';
import { StepTemplates } from './templates.ts';
import type { WorkloadWriter } from './workload-writer.ts';

export interface OrderWriterParts {
  readonly client: KubeClient;
  readonly store: Store;
  readonly live: LiveReads;
  readonly workloads: WorkloadWriter;
  readonly plans: PlanKeeper;
  readonly recorder: Recorder;
  /** Another worker is making the same orders. */
  readonly onRival: () => void;
}

/** A step whose order has been refused for this long gives up its templates, which others may need under a quota. */
const KEEP_TEMPLATES_MS = 15_000;
const MOST_JITTER_MS = 15_000;

export class OrderWriter {
  readonly #brakes = new Brakes();

  constructor(private readonly parts: OrderWriterParts) {}

  /** `object` is the live Workload, and `fresh` has the templates made since it was read. True when an order was made. */
  async create(write: CreateWrite, view: StoredView, object: Workload, fresh: Set<string>): Promise<boolean> {
    const { client, store, onRival } = this.parts;
    const templates = new StepTemplates(client, store, view, write, fresh);
    try {
      const placed = await this.#place(write, view, object, templates);
      if ((placed || write.mends) && !write.isBlameless) this.#brakes.noteDone(write, client.now());
      if (placed) this.#announce(write, view, placed);
      return placed !== undefined;
    } catch (error) {
      if (error instanceof CannotOrder) return await this.#endStep(error, write, view);
      if (error instanceof Refusal) await this.#onRefusal(error, write, view, templates);
      throw error;
    } finally {
      if (templates.collided) onRival();
    }
  }

  async repair(write: RepairWrite): Promise<void> {
    const { client, store } = this.parts;
    await store.provider(write.provider).repair?.(client, write);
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

  async #place(
    write: CreateWrite,
    view: StoredView,
    object: Workload,
    templates: StepTemplates,
  ): Promise<Placed | undefined> {
    const { client, store, live, plans } = this.parts;
    const { stamp, templatesOnly, mends } = write;
    const { workload } = view;
    if (!write.isBlameless) this.#brakes.check(write, workload, orderNames(stamp)[0], client.now());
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
    const place = await store.provider(write.provider).prepare({ client, workload, write, podSets, timeoutMs });
    const isFirst = !mended && write.provider === (stamp.terms?.providers[0] ?? write.provider);
    if (!isFirst) return place({ list: [], resumed: true });
    if (await live.isAboutToBeDropped(workload, stamp.check)) throw new ViewBehind();
    if (write.trial && !(await plans.teach(write.trial, workload.uid))) throw new ViewBehind();
    const made = await templates.make(merged);
    if (settings?.maxInFlight !== undefined && !(await plans.hasTurn(settings, workload, stamp.check)))
      throw new ViewBehind();
    if (this.#isOvertaken(write, view)) throw new ViewBehind();
    return place(made);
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

  #podSets({ stamp }: CreateWrite, { workload, catalog, growth }: StoredView, object: Workload): OrderedPodSet[] {
    const defaults = this.parts.store.shapes.defaultsIn(workload.namespace);
    try {
      return orderedPodSets(sourcesOf(object), { stamp, flavors: catalog.flavors, defaults, growth });
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      if (error.isFinal) throw new CannotOrder(error.message);
      throw new Refusal(TEMPLATES.kind, templateNames(stamp, error.podSet)[0], error.message);
    }
  }

  #announce({ stamp, provider }: CreateWrite, { workload, catalog }: StoredView, { event, createdAt }: Placed): void {
    const { recorder } = this.parts;
    recorder.record(workload, event);
    const settings = catalog.checks.get(stamp.check);
    if (settings?.plan === undefined || provider !== stamp.terms?.providers[0]) return;
    const timeout = settings.steps[stamp.step - 1]?.timeout;
    const message = `Admission check ${stamp.check}: ${withStep(settings, stamp, '', timeout && createdAt + timeout.milliseconds)}`;
    recorder.record(workload, { type: 'Normal', reason: 'ProvisioningStepStarted', message });
  }

  /** The record ends the step, for this actor and for a fresh one. */
  async #endStep({ message, inDomain }: CannotOrder, { stamp }: CreateWrite, view: StoredView): Promise<false> {
    const { workload, catalog } = view;
    const check = workload.checks.find(({ name }) => name === stamp.check);
    const settings = catalog.checks.get(stamp.check);
    if (!check || !settings) throw new ViewBehind();
    const record = recordFor(scopeOf(view, withTrueCount(check, view), settings, this.parts.client.now()), stamp);
    const ended = { reason: CANNOT_ORDER, message: cut(message, 512), inDomain };
    await this.parts.workloads.record(workload, withStepRecord(workload, check.name, { ...record, ended }));
    return false;
  }

  /** The check gets the cause and the Workload a record, so that a fresh actor knows of it and its deadline runs. */
  async #onRefusal(
    refusal: Refusal,
    { stamp, mends }: CreateWrite,
    view: StoredView,
    templates: StepTemplates,
  ): Promise<void> {
    const { client, workloads, recorder } = this.parts;
    const now = client.now();
    const isClosed = this.#brakes.noteRefusal(refusal, view.workload, now);
    const check = view.workload.checks.find(({ name }) => name === stamp.check);
    const settings = view.catalog.checks.get(stamp.check);
    if (!check || !settings) return;
    const record = recordFor(scopeOf(view, withTrueCount(check, view), settings, now), stamp);
    const refusedMs = record.refused ? now - (record.since ?? now) : 0;
    // Workloads that are refused together must not try again together, when there is room for only some.
    refusal.retryAfterMs ??= Math.random() * Math.min(2 * refusedMs + 500, 2 * MOST_JITTER_MS);
    let { workload } = view;
    let isRecorded = true;
    try {
      const { message } = refusal;
      if (check.message !== message) {
        const update = { name: check.name, state: check.state, message, since: check.since };
        workload = { ...workload, resourceVersion: await workloads.change(workload, { checks: [update] }) };
        if (!isClosed) recorder.record(workload, { type: 'Warning', reason: 'FailedCreate', message });
      }
      if (!record.refused)
        await workloads.record(workload, withStepRecord(workload, check.name, { ...record, refused: true }));
    } catch (error) {
      // The refusal comes again with the next try, which has a newer resourceVersion.
      if (!hasCode(error, 404, 409)) throw error;
      isRecorded = record.refused === true;
    }
    const holdsAPart = refusal.kind === TEMPLATES.kind || refusedMs > KEEP_TEMPLATES_MS;
    if (!holdsAPart || mends || !(isRecorded || stamp.step === 1)) return;
    for (const made of templates.made) await this.delete(templateDeletion(made), workload.namespace);
  }
}
