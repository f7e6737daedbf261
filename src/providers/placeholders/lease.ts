/**
 * Ends the placeholders when usher is gone for good, and never before. A pod's own deadline can only be shortened, so
 * they are owned by a Job that has nothing to do. Kubernetes deletes it when its time is up, and workers extend that.
 */
import type { V1Job, V1OwnerReference } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { JOBS, type KubeObject } from '../../kube/resources.ts';
import { RefusalError, unlessTaken } from '../refusal.ts';
import { idlePod } from './pod.ts';
import type { PlaceholderSettings } from './settings.ts';

type LeaseJob = KubeObject & Pick<V1Job, 'spec'>;

export const LEASE_NAME = 'usher-lease';
/** How long placeholders outlive the last worker, at the least and at the most. */
export const OUTLIVES_SECONDS = { least: 3_600, most: 4_500 };
const ASK_AGAIN_MS = 60_000;

export class Lease {
  /** False while the worker may not watch it. */
  isVisible = true;
  #job?: LeaseJob;
  #renewal?: Promise<void>;
  #refusedAt = -Infinity;

  constructor(private readonly settings: PlaceholderSettings) {}

  keys(): string[] {
    return this.#job ? [`${this.settings.placeholderNamespace}/${LEASE_NAME}`] : [];
  }

  set(key: string, job?: LeaseJob): void {
    if (key.endsWith(`/${LEASE_NAME}`)) this.#job = job?.metadata.deletionTimestamp ? undefined : job;
  }

  /** Makes or extends it as needed. Empty where the cluster allows no lease. */
  async owners(client: KubeClient): Promise<V1OwnerReference[]> {
    const mayAsk = this.isVisible && client.now() >= this.#refusedAt + ASK_AGAIN_MS;
    if (mayAsk && this.#secondsLeft(client) < OUTLIVES_SECONDS.least)
      await (this.#renewal ??= this.#renew(client).finally(() => (this.#renewal = undefined)));
    if (!this.#job || this.#secondsLeft(client) < OUTLIVES_SECONDS.least / 2) return [];
    return [{ apiVersion: JOBS.apiVersion, kind: JOBS.kind, name: LEASE_NAME, uid: this.#job.metadata.uid }];
  }

  /** Extends it, if there is one. */
  async keep(client: KubeClient): Promise<void> {
    if (this.#job) await this.owners(client);
  }

  #secondsLeft(client: KubeClient): number {
    return this.#job ? (this.#job.spec?.ttlSecondsAfterFinished ?? 0) - this.#ageOf(this.#job, client) : 0;
  }

  #ageOf({ metadata }: LeaseJob, client: KubeClient): number {
    return Math.ceil((client.now() - Date.parse(metadata.creationTimestamp)) / 1000);
  }

  async #renew(client: KubeClient): Promise<void> {
    const ref = { namespace: this.settings.placeholderNamespace, name: LEASE_NAME };
    try {
      if (this.#job) {
        const ttlSecondsAfterFinished = this.#ageOf(this.#job, client) + OUTLIVES_SECONDS.most;
        this.#job = await client
          .merge<LeaseJob>(JOBS, ref, { spec: { ttlSecondsAfterFinished } })
          .catch((error: unknown) => {
            if (hasCode(error, 404)) return undefined;
            throw error;
          });
      }
      if (this.#job) return;
      const template = { spec: { ...idlePod(this.settings.placeholderImage), restartPolicy: 'Never' } };
      const spec = { completions: 0, parallelism: 0, ttlSecondsAfterFinished: OUTLIVES_SECONDS.most, template };
      const made = await unlessTaken(JOBS.kind, LEASE_NAME, client.create<LeaseJob>(JOBS, { metadata: ref, spec }));
      this.set(`/${LEASE_NAME}`, made ?? (await client.get<LeaseJob>(JOBS, ref)));
    } catch (error) {
      if (!(error instanceof RefusalError) && !hasCode(error, 403)) throw error;
      this.#refusedAt = client.now();
    }
  }
}
