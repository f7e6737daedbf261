/** Orders machines from any autoscaler, with one idle pod for each of the job's. Their binding proves the machines. */
import type { OrderView } from '../../../machines/rules/view.ts';
import type { DeleteWrite } from '../../../machines/rules/writes.ts';
import { METADATA_ONLY, type KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import type { Feed } from '../../kube/feed.ts';
import { CORE_EVENTS, NODES, PODS, type Resource } from '../../kube/resources.ts';
import type { Lack } from '../../kueue/catalog.ts';
import type {
  Diagnosis,
  Examination,
  OrderJob,
  Place,
  Placed,
  Provider,
  StoredOrder,
  Surroundings,
} from '../provider.ts';
import { Refusal, unlessTaken } from '../refusal.ts';
import { draftsFor, type Drafts } from './drafts.ts';
import { examinePlaceholders } from './examination.ts';
import { Gang, orderIdOf, shapeOf, type Pod } from './gang.ts';
import { Gangs } from './gangs.ts';
import { ORDER_LABEL } from './pod.ts';
import { DEFAULT_SETTINGS, PLACEHOLDERS, type PlaceholderSettings } from './settings.ts';

const CALLS_AT_ONCE = 16;
/** How long the watch may take to show a pod that was created. */
const EXPECT_MS = 5_000;

/** Stops at the first failure, once the calls in flight have ended. */
async function forEach<T>(items: readonly T[], call: (item: T) => Promise<unknown>): Promise<void> {
  const left = items.toReversed();
  const failures: unknown[] = [];
  const work = async (): Promise<void> => {
    for (let item = left.pop(); item && failures.length === 0; item = left.pop())
      await call(item).catch((error: unknown) => failures.push(error));
  };
  await Promise.all(Array.from({ length: CALLS_AT_ONCE }, work));
  if (failures.length > 0) throw failures[0];
}

export class Placeholders implements Provider {
  readonly name = PLACEHOLDERS;
  readonly feeds: [Feed, ...Feed[]];
  readonly #settings: PlaceholderSettings;
  readonly #gangs: Gangs;
  readonly #forbidden = new Set<Resource>();

  constructor(
    private readonly around: Surroundings,
    { placeholderNamespace, placeholderImage, placeholderPriorityClass }: Partial<PlaceholderSettings>,
  ) {
    const namespace = placeholderNamespace ?? DEFAULT_SETTINGS.placeholderNamespace;
    this.#settings = {
      placeholderNamespace: namespace,
      placeholderImage: placeholderImage ?? DEFAULT_SETTINGS.placeholderImage,
      placeholderPriorityClass: placeholderPriorityClass ?? DEFAULT_SETTINGS.placeholderPriorityClass,
    };
    const gangs = (this.#gangs = new Gangs(around, namespace));
    const needed = (resource: Resource): Pick<Feed, 'resource' | 'optional' | 'onAvailability'> => ({
      resource,
      optional: true,
      onAvailability: (availability) => {
        this.#forbidden[availability === 'available' ? 'delete' : 'add'](resource);
        around.lackChanged();
      },
    });
    this.feeds = [
      { ...needed(PODS), namespace, keys: () => gangs.podKeys(), set: (key, pod) => gangs.setPod(key, pod) },
      {
        ...needed(NODES),
        clusterScoped: true,
        keys: () => gangs.nodes.byName.keys(),
        set: (name, node) => gangs.nodes.set(name, node) && gangs.changed(),
      },
      {
        resource: CORE_EVENTS,
        optional: true,
        namespace,
        keys: () => gangs.words.keys(),
        set: (key, event) => gangs.words.set(key, event) && gangs.changed(),
      },
    ];
  }

  workloadKeys(): Iterable<string> {
    return this.#gangs.workloadKeys();
  }

  ordersOf(key: string): readonly StoredOrder[] {
    return this.#gangs.ordersOf(key);
  }

  noticeWorkload(key: string): void {
    if (this.#gangs.hasGangFor(key)) this.#gangs.changed();
  }

  lack(): Lack | undefined {
    const { placeholderNamespace, placeholderPriorityClass } = this.#settings;
    const [forbidden] = this.#forbidden;
    if (forbidden) {
      const where = forbidden === PODS ? ` in namespace "${placeholderNamespace}"` : '';
      return {
        message: `usher has no permission to list and watch ${forbidden.plural}${where}`,
        stops: 'step',
        unreadable: true,
      };
    }
    // Every cluster has some, so none at all means that they cannot be read.
    const { priorityClasses } = this.around.shapes;
    if (priorityClasses.size === 0 || priorityClasses.has(placeholderPriorityClass)) return undefined;
    return { message: `PriorityClass "${placeholderPriorityClass}" does not exist`, stops: 'step' };
  }

  async prepare(job: OrderJob): Promise<Place> {
    const lack = this.lack();
    if (lack) throw new Refusal(PODS.kind, `${orderIdOf(job.write.stamp)}-0-0`, lack.message);
    const priority = this.around.shapes.priorityClasses.get(this.#settings.placeholderPriorityClass)?.value;
    const drafts = await draftsFor(job, this.#settings, this.around.controllerName, priority);
    return () => this.#place(job, drafts);
  }

  async cancel(client: KubeClient, _namespace: string, { name }: Pick<DeleteWrite, 'name'>): Promise<boolean> {
    await client.deleteCollection(PODS, this.#settings.placeholderNamespace, `${ORDER_LABEL}=${name}`);
    const gang = this.#gangs.byId.get(name);
    if (gang) this.#gangs.forget(gang);
    return gang !== undefined;
  }

  async isCurrent(client: KubeClient, _namespace: string, { name, answer }: OrderView): Promise<boolean> {
    const gang = this.#gangs.byId.get(name);
    const selection = { namespace: this.#settings.placeholderNamespace, labelSelector: `${ORDER_LABEL}=${name}` };
    const bound = (await client.list<Pod>(PODS, selection)).filter(({ spec }) => spec?.nodeName);
    // All that matters is whether the gang has been completed behind the view's back.
    const isKnown = ({ metadata, spec }: Pod): boolean => gang?.pods.get(metadata.name)?.node === spec?.nodeName;
    return answer.kind === 'arrived' || bound.length < (gang?.size ?? 0) || bound.every(isKnown);
  }

  async examine({ client, steps, flavors }: Examination): Promise<Diagnosis | undefined> {
    if (steps.length === 0) return undefined;
    const faults = await examinePlaceholders(client, this.#settings, this.around.catalog().flavors, flavors);
    return {
      topic: 'placeholders',
      faults,
      well: `Placeholders can run in namespace ${this.#settings.placeholderNamespace}.`,
    };
  }

  async #place(job: OrderJob, drafts: Drafts): Promise<Placed | undefined> {
    const { client, write } = job;
    const known = this.#gangs.byId.get(drafts.id);
    const gang = known ?? new Gang(drafts.id, write.stamp, drafts.particulars, Math.floor(client.now() / 1000) * 1000);
    for (const spec of drafts.specs) gang.shapes.add(shapeOf(spec));
    const { toDelete, toCreate } = this.#gangs.read(gang);
    await forEach(toDelete, ({ name, uid }) =>
      client.delete(PODS, { namespace: this.#settings.placeholderNamespace, name }, { uid }).catch((error: unknown) => {
        if (!hasCode(error, 409)) throw error;
      }),
    );
    // A write that deletes may have no turn, so what it deletes is made again by the next.
    const made = toDelete.length > 0 ? 0 : await this.#create(job, drafts, gang, toCreate);
    if (toCreate.length === 0) this.#gangs.add(gang);
    this.#gangs.changed(0);
    if (known || made === 0) return undefined;
    const message = `Created ${gang.size} placeholder pods in namespace "${this.#settings.placeholderNamespace}": "${gang.id}"`;
    return { createdAt: gang.createdAt, event: { type: 'Normal', reason: 'PlaceholdersCreated', message } };
  }

  async #create(
    job: OrderJob,
    drafts: Drafts,
    draft: Gang,
    pods: readonly { name: string; podSet: number }[],
  ): Promise<number> {
    const { client, workload } = job;
    let made = 0;
    const create = async ({ name, podSet }: { name: string; podSet: number }): Promise<void> => {
      // A large gang takes seconds, in which its Workload may be evicted or deleted.
      const latest = this.around.workloads.get(draft.workloadKey);
      if (!latest || latest.evictions > workload.evictions) return;
      const creation = client.create(PODS, drafts.draft(name, podSet), { headers: METADATA_ONLY });
      if (await unlessTaken(PODS.kind, name, creation)) made += 1;
      const gang = this.#gangs.byId.get(draft.id) ?? this.#gangs.add(draft);
      if (!gang.pods.has(name)) gang.expected.set(name, performance.now() + EXPECT_MS);
    };
    try {
      // One first, so that a refusal costs one call.
      await forEach(pods.slice(0, 1), create);
      await forEach(pods.slice(1), create);
    } catch (error) {
      // Part of a gang is of no use, and would hold quota or machines that another could have.
      const gang = this.#gangs.byId.get(draft.id);
      const hasWaited = job.write.mends !== undefined && gang?.live().some(({ node }) => node);
      if (error instanceof Refusal && gang && !hasWaited) await this.cancel(client, '', { name: draft.id });
      throw error;
    }
    return made;
  }
}
