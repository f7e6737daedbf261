/** Carries out what an actor wants. Each write is fenced by a resourceVersion, or decided again on a live read. */
import { EventEmitter } from 'node:events';
import type { WriteResult } from '../../machines/rules/holds.ts';
import { decide } from '../../machines/rules/intents.ts';
import { isSinceLastEviction } from '../../machines/rules/orders.ts';
import { withStep } from '../../machines/rules/steps.ts';
import type { CreateWrite, DeleteWrite, StatusChange, Write } from '../../machines/rules/writes.ts';
import { METADATA_ONLY, type KubeClient } from '../kube/client.ts';
import { ApiError, hasCode } from '../kube/errors.ts';
import { REQUESTS, TEMPLATES, WORKLOADS } from '../kube/resources.ts';
import { needsMergePatch, statusToApply, statusToClear, statusToMerge } from '../kueue/status-patch.ts';
import type { Store, StoredView } from '../kueue/store.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import { Creation, Refusal, ViewBehind } from './creation.ts';
import { isAboutToBeDropped, liveCatalog, liveWorkload, requestsAreCurrent, type Live } from './live.ts';
import type { Recorder } from './recorder.ts';

type ObjectWrite = CreateWrite | DeleteWrite;
type WorkloadWrite = Exclude<Write, ObjectWrite>;

function isObjectWrite(write: Write): write is ObjectWrite {
  return write.kind === 'create' || write.kind === 'delete';
}

interface WriterEvents {
  /** This worker's call made the change. */
  written: [write: Write, view: StoredView];
  failed: [write: Write, view: StoredView, error: unknown];
}

export class Writer extends EventEmitter<WriterEvents> {
  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly recorder: Recorder,
  ) {
    super();
  }

  /** The write to the Workload if one is due, else all the writes to its objects on one read. Never rejects. */
  async perform(view: StoredView, due: readonly Write[]): Promise<WriteResult[]> {
    const [first] = due;
    if (!first) return [];
    if (!isObjectWrite(first)) return [await this.#attempt(first, view, () => this.#writeWorkload(first, view))];

    const writes = due.filter(isObjectWrite);
    const deletesCurrent = [...view.requests, ...view.templates].some(
      (object) =>
        isSinceLastEviction(object, view.workload) &&
        writes.some((write) => write.kind === 'delete' && write.uid === object.uid),
    );
    const confirmed = this.#confirm(view, deletesCurrent);
    const results: WriteResult[] = [];
    for (const write of writes) {
      const run = async (): Promise<void> => {
        const { live, wanted } = await confirmed;
        const again = wanted.find(({ key }) => key === write.key);
        if (again?.kind === 'create') await this.#create(again, live);
        else if (again?.kind === 'delete') await this.#delete(again, live.view);
        else throw new ViewBehind();
      };
      results.push(await this.#attempt(write, view, run));
    }
    return results;
  }

  async #attempt(write: Write, view: StoredView, run: () => Promise<void>): Promise<WriteResult> {
    try {
      await run();
      return { write, result: 'done' };
    } catch (error) {
      if (error instanceof ViewBehind || hasCode(error, 404, 409)) return { write, result: 'stale' };
      this.emit('failed', write, view, error);
      return { write, result: 'failed', retryAfterMs: error instanceof ApiError ? error.retryAfterMs : undefined };
    }
  }

  /**
   * Decides again on the live Workload, since this worker may have been paused for any time.
   * What undoes a live reservation's request is `thorough`: the other watches may lag as well.
   */
  async #confirm(view: StoredView, thorough: boolean): Promise<{ live: Live; wanted: readonly Write[] }> {
    const live = await liveWorkload(this.client, this.store, view);
    if (!live) throw new ViewBehind();
    const { facts, writes } = decide(live.view, Date.now());
    if (!thorough || facts.evicted || facts.finished) return { live, wanted: writes };
    const [catalog, current] = await Promise.all([
      liveCatalog(this.client, this.store),
      requestsAreCurrent(this.client, view),
    ]);
    if (!current) throw new ViewBehind();
    return { live, wanted: decide({ ...live.view, catalog }, Date.now()).writes };
  }

  async #writeWorkload(write: WorkloadWrite, view: StoredView): Promise<void> {
    const { workload } = view;
    if (write.kind === 'deactivate') await this.#merge(workload, { spec: { active: false } });
    else if (write.kind === 'clear') await this.#mergeStatus(view, statusToClear);
    else {
      if (write.confirm) {
        const { wanted } = await this.#confirm(view, true);
        if (JSON.stringify(wanted[0]) !== JSON.stringify(write)) throw new ViewBehind();
      }
      if (needsMergePatch(write.change, workload)) {
        await this.#mergeStatus(view, (live) => statusToMerge(write.change, workload, live, Date.now()));
      } else await this.#apply(workload, write.change);
      for (const note of write.events) this.recorder.record(workload, note);
    }
    this.emit('written', write, view);
  }

  async #apply(workload: StoredWorkload, change: StatusChange): Promise<void> {
    const { namespace, name, uid, resourceVersion } = workload;
    const object = {
      metadata: { namespace, name, uid, resourceVersion },
      status: statusToApply(change, workload, Date.now()),
    };
    await this.client.apply(WORKLOADS, object, this.store.fieldManager, {
      subresource: 'status',
      headers: METADATA_ONLY,
    });
  }

  async #mergeStatus(view: StoredView, build: typeof statusToClear): Promise<void> {
    const live = await liveWorkload(this.client, this.store, view);
    if (live?.view.workload.resourceVersion !== view.workload.resourceVersion) throw new ViewBehind();
    await this.#merge(view.workload, { status: build(live.workload.status ?? {}) }, 'status');
  }

  async #merge(workload: StoredWorkload, patch: object, subresource?: string): Promise<void> {
    const metadata = { uid: workload.uid, resourceVersion: workload.resourceVersion };
    const query = { fieldManager: this.store.fieldManager };
    await this.client.merge(
      WORKLOADS,
      workload,
      { metadata, ...patch },
      { subresource, query, headers: METADATA_ONLY },
    );
  }

  async #create(write: CreateWrite, live: Live): Promise<void> {
    const { workload, catalog } = live.view;
    if (await isAboutToBeDropped(this.client, live, write.stamp.check)) throw new ViewBehind();
    const request = await new Creation(this.client, this.store.identity.controllerName, live, write)
      .run()
      .catch(async (error: unknown) => {
        if (error instanceof Refusal) await this.#showRefusal(workload, write.stamp.check, error.message);
        throw error;
      });
    if (!request) return;
    this.recorder.record(workload, {
      type: 'Normal',
      reason: 'ProvisioningRequestCreated',
      message: `Created ProvisioningRequest: "${request.name}"`,
    });
    const settings = catalog.checks.get(write.stamp.check);
    if (settings?.plan !== undefined) {
      const timeout = settings.steps[write.stamp.step - 1]?.timeout;
      const step = withStep(
        settings,
        write.stamp,
        '',
        timeout && Date.parse(request.creationTimestamp) + timeout.milliseconds,
      );
      this.recorder.record(workload, {
        type: 'Normal',
        reason: 'ProvisioningStepStarted',
        message: `Admission check ${write.stamp.check}: ${step}`,
      });
    }
    this.emit('written', write, live.view);
  }

  /** The check itself remembers a refusal, so a fresh actor knows of it too. */
  async #showRefusal(workload: StoredWorkload, name: string, message: string): Promise<void> {
    const check = workload.checks.find((candidate) => candidate.name === name);
    if (!check || check.message === message) return;
    try {
      await this.#apply(workload, { checks: [{ name, state: check.state, message, since: check.since }] });
      this.recorder.record(workload, { type: 'Warning', reason: 'FailedCreate', message });
    } catch (error) {
      // The refusal comes again with the next try, which has a newer resourceVersion.
      if (!hasCode(error, 409)) throw error;
    }
  }

  async #delete(write: DeleteWrite, view: StoredView): Promise<void> {
    const { name, uid, resourceVersion } = write;
    const resource = write.resource === 'request' ? REQUESTS : TEMPLATES;
    const deleted = await this.client.delete(
      resource,
      { namespace: view.workload.namespace, name },
      { uid, resourceVersion },
    );
    if (deleted) this.emit('written', write, view);
  }
}
