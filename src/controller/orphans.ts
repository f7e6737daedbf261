/** Cancels the orders of Workloads that are gone. Garbage collection misses some, and crosses no namespace. */
import type { Logger } from 'pino';
import { cancellation, templateDeletion } from '../../machines/rules/object-intents.ts';
import { messageOf } from '../errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { WORKLOADS, refOf } from '../kube/resources.ts';
import type { OrderWriter } from './order-writer.ts';
import type { Store } from './store.ts';
import type { WriteQueue } from './write-queue.ts';

/** The garbage collector mostly gets there first, which saves the calls. */
const GRACE_MS = 500;
const RETRY_MS = 5_000;

export class Orphans {
  readonly #timers = new Map<string, NodeJS.Timeout>();
  #isMine: (key: string) => boolean = () => false;

  constructor(
    private readonly client: KubeClient,
    private readonly store: Store,
    private readonly orders: OrderWriter,
    private readonly queue: WriteQueue,
    private readonly log: Logger,
  ) {
    store.on('workload', (key) => this.#consider(key));
  }

  assign(isMine: (key: string) => boolean): void {
    this.#isMine = isMine;
    for (const key of this.store.keysWithObjects()) this.#consider(key);
  }

  stop(): void {
    this.#isMine = () => false;
    for (const timer of this.#timers.values()) clearTimeout(timer);
  }

  #isOrphaned(key: string): boolean {
    if (this.store.workloads.has(key) || !this.#isMine(key)) return false;
    const { orders, templates } = this.store.objectsOf(key);
    return [...orders, ...templates].some(({ deleting }) => !deleting);
  }

  #consider(key: string, afterMs = GRACE_MS): void {
    if (this.#timers.has(key) || !this.#isOrphaned(key)) return;
    const sweep = async (): Promise<void> => {
      await this.queue
        .run(refOf(key).namespace, () => this.#sweep(key))
        .catch((error: unknown) => {
          if (afterMs === GRACE_MS && !hasCode(error, 409))
            this.log.warn(
              { workload: key, cause: messageOf(error) },
              'cannot cancel the order of a deleted Workload; still trying',
            );
        });
      this.#timers.delete(key);
      this.#consider(key, RETRY_MS);
    };
    this.#timers.set(key, setTimeout(() => void sweep(), afterMs).unref());
  }

  /** The objects are seen before the Workload is read, so none can belong to a Workload that came later. */
  async #sweep(key: string): Promise<void> {
    if (!this.#isOrphaned(key)) return;
    const { orders, templates } = this.store.objectsOf(key);
    const ref = refOf(key);
    if (await this.client.get(WORKLOADS, ref)) return;
    for (const write of [...orders.map(cancellation), ...templates.map((each) => templateDeletion(each))])
      await this.orders.delete(write, ref.namespace);
  }
}
