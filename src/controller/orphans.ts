/** Cancels the orders of Workloads that are gone. Garbage collection misses some, and crosses no namespace. */
import type { Logger } from 'pino';
import { cancellation, templateDeletion } from '../../machines/rules/object-intents.ts';
import type { KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import { WORKLOADS, refOf } from '../kube/resources.ts';
import type { Store } from '../store/store.ts';
import { messageOf } from '../util/errors.ts';
import { WorkQueue } from '../util/work-queue.ts';
import type { OrderWriter } from './order-writer.ts';
import type { WriteQueue } from './write-queue.ts';

/** The garbage collector mostly gets there first, which saves the calls. */
const GRACE_MS = 500;
const RETRY_MS = 5_000;

export class Orphans {
  readonly #later = new WorkQueue((key: string) => this.queue.run(refOf(key).namespace, () => this.#sweep(key)), {
    first: RETRY_MS,
    longest: RETRY_MS,
    onFailure: (workload, error) =>
      hasCode(error, 409) ||
      this.log.warn(
        { workload, cause: messageOf(error) },
        'cannot cancel the order of a deleted Workload; still trying',
      ),
  });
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
    void this.#later.stop();
  }

  #isOrphaned(key: string): boolean {
    if (this.store.workloads.has(key) || !this.#isMine(key)) return false;
    const { orders, templates } = this.store.objectsOf(key);
    return [...orders, ...templates].some(({ deleting }) => !deleting);
  }

  #consider(key: string): void {
    if (this.#isOrphaned(key)) this.#later.add(key, GRACE_MS);
  }

  /** The objects are seen before the Workload is read, so none can belong to a Workload that came later. */
  async #sweep(key: string): Promise<void> {
    if (!this.#isOrphaned(key)) return;
    const { orders, templates } = this.store.objectsOf(key);
    const ref = refOf(key);
    if (await this.client.get(WORKLOADS, ref)) return this.#later.add(key, RETRY_MS);
    for (const write of [...orders.map(cancellation), ...templates.map((each) => templateDeletion(each))])
      await this.orders.delete(write, ref.namespace);
  }
}
