/** The writes to a Workload. Each is fenced by the uid and resourceVersion of the view that it was planned from. */
import type { Progress, Steering } from '../../machines/rules/view.ts';
import type { StatusChange } from '../../machines/rules/writes.ts';
import { METADATA_ONLY, type KubeClient } from '../kube/client.ts';
import { WORKLOADS } from '../kube/resources.ts';
import type { Workload } from '../kueue/objects.ts';
import { COMMAND_ANNOTATION, PROGRESS_ANNOTATION, progressText } from '../kueue/progress.ts';
import { needsMergePatch, statusToApply, statusToClear, statusToMerge } from '../kueue/status-patch.ts';
import { steeringPatch } from '../kueue/steering.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';
import { ViewBehind } from '../providers/refusal.ts';
import type { LiveReads } from '../store/live.ts';

export class WorkloadWriter {
  constructor(
    private readonly client: KubeClient,
    private readonly live: LiveReads,
    private readonly fieldManager: string,
  ) {}

  async change(workload: StoredWorkload, change: StatusChange): Promise<void> {
    if (change.progress) return this.#record(workload, change.progress, change.command);
    if (needsMergePatch(change, workload))
      return this.#mergeStatus(workload, (live) => statusToMerge(change, workload, live, this.client.now()));
    const { namespace, name, uid, resourceVersion } = workload;
    const status = statusToApply(change, workload, this.client.now());
    const object = { metadata: { namespace, name, uid, resourceVersion }, status };
    const more = { subresource: 'status', headers: METADATA_ONLY };
    await this.client.apply(WORKLOADS, object, this.fieldManager, more);
  }

  #record(workload: StoredWorkload, progress: Progress, command?: StatusChange['command']): Promise<void> {
    const text = progressText(progress, this.client.now());
    const annotations = { [PROGRESS_ANNOTATION]: text, ...(command && { [COMMAND_ANNOTATION]: null }) };
    return this.#merge(workload, {
      metadata: { annotations },
      spec: command?.reactivates ? { active: true } : undefined,
    });
  }

  deactivate(workload: StoredWorkload): Promise<void> {
    return this.#merge(workload, { spec: { active: false } });
  }

  clearHistory(workload: StoredWorkload): Promise<void> {
    return this.#mergeStatus(workload, statusToClear);
  }

  async steer(workload: StoredWorkload, steering?: Steering): Promise<void> {
    return this.#merge(workload, steeringPatch(await this.#whole(workload), steering));
  }

  async #mergeStatus(workload: StoredWorkload, build: typeof statusToClear): Promise<void> {
    return this.#merge(workload, { status: build((await this.#whole(workload)).status ?? {}) }, 'status');
  }

  /** A merge patch replaces a list whole, and the view has only parts of each. */
  async #whole(workload: StoredWorkload): Promise<Workload> {
    const live = await this.live.workload(workload);
    if (live?.workload.resourceVersion !== workload.resourceVersion) throw new ViewBehind();
    return live.object;
  }

  async #merge(
    workload: StoredWorkload,
    patch: { metadata?: object; spec?: object; status?: object },
    subresource?: string,
  ): Promise<void> {
    const metadata = { ...patch.metadata, uid: workload.uid, resourceVersion: workload.resourceVersion };
    const more = { subresource, query: { fieldManager: this.fieldManager }, headers: METADATA_ONLY };
    await this.client.merge(WORKLOADS, workload, { ...patch, metadata }, more);
  }
}
