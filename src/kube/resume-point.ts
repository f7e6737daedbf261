/**
 * The resourceVersion from which a watch goes on. When etcd is restored from a backup, the server's versions go back.
 * A watch from a version that the server has not reached then stays open and empty, and looks just like a quiet one.
 */
import type { KubeClient } from './client.ts';
import type { Resource } from './resources.ts';

const CHECK_AFTER_MS = 30_000;

/** How many restores each client has seen. When one watch notices, the others list again too. */
const restores = new WeakMap<KubeClient, number>();

export class ResumePoint {
  /** Undefined when the watch must list first. */
  version?: string;
  /** When the server last showed that it has reached `version`. */
  #confirmedAt = 0;
  #restoresSeen = 0;

  constructor(
    private readonly client: KubeClient,
    private readonly resource: Resource,
    private readonly namespace?: string,
  ) {}

  advance(version: string | undefined): void {
    if (version !== this.version) this.#confirmedAt = performance.now();
    this.version = version;
  }

  forget(): void {
    this.version = undefined;
  }

  /** Makes the next `check` ask the server. */
  doubt(): void {
    this.#confirmedAt = -Infinity;
  }

  /** Forgets a version that the server has gone back from. True for the first of a client's watches to notice. */
  async check(signal: AbortSignal): Promise<boolean> {
    const wentBack = !this.#missedRestore() && (await this.#isAhead(signal));
    const first = wentBack && !this.#missedRestore();
    if (first) restores.set(this.client, this.#restoresSeen + 1);
    if (this.#missedRestore()) this.forget();
    this.#restoresSeen = restores.get(this.client) ?? 0;
    return first;
  }

  #missedRestore(): boolean {
    return this.#restoresSeen !== (restores.get(this.client) ?? 0);
  }

  async #isAhead(signal: AbortSignal): Promise<boolean> {
    if (!this.version || performance.now() - this.#confirmedAt < CHECK_AFTER_MS) return false;
    const current = await this.client.currentVersion(this.resource, this.namespace, signal);
    this.#confirmedAt = performance.now();
    return Number(current) < Number(this.version);
  }
}
