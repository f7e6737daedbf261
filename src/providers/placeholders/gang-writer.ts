/** Creates, repairs and deletes gangs. */
import pLimit from 'p-limit';
import { METADATA_ONLY, type Draft, type KubeClient } from '../../kube/client.ts';
import { hasCode } from '../../kube/errors.ts';
import { BUDGETS, DEVICE_CLAIM_TEMPLATES, PODS, type KubeObject, type Resource } from '../../kube/resources.ts';
import type { OrderJob, Created, Surroundings } from '../provider.ts';
import { RefusalError, unlessTaken } from '../refusal.ts';
import type { Census } from './census.ts';
import type { Drafts, Installation } from './drafts.ts';
import { Gang } from './gang.ts';
import { budgetFor, markerFor } from './guards.ts';
import { MARKER_LABEL, ORDER_LABEL } from './labels.ts';
import type { Lease } from './lease.ts';
import type { Placeholder } from './placeholder.ts';
import { NO_WORK, type Work } from './work.ts';

const CALLS_AT_ONCE = 16;
/** How long the watch may take to show a pod that was created. */
const EXPECT_MS = 5_000;

/** Stops at the first failure, once the calls in flight have ended. */
async function forEach<T>(items: readonly T[], call: (item: T) => Promise<unknown>): Promise<void> {
  const failures: unknown[] = [];
  await pLimit(CALLS_AT_ONCE).map(
    items,
    (item) => failures.length > 0 || call(item).catch((error: unknown) => failures.push(error)),
  );
  if (failures.length > 0) throw failures[0];
}

export class GangWriter {
  readonly #namespace: string;

  constructor(
    private readonly around: Surroundings,
    private readonly installation: Installation,
    private readonly census: Census,
    private readonly lease: Lease,
  ) {
    this.#namespace = installation.settings.placeholderNamespace;
  }

  /** Makes the placeholders that the gang lacks, which for a new one are all. */
  async create(job: OrderJob, drafts: Drafts): Promise<Created | undefined> {
    const { client, write } = job;
    const { gangs } = this.census;
    const known = gangs.byId.get(drafts.id);
    const gang = known ?? new Gang(drafts.id, write.stamp, drafts.particulars, Math.floor(client.now() / 1000) * 1000);
    for (const [part, shape] of drafts.shapes.entries()) gang.shapes[part] ??= shape;
    const mustAsk = known !== undefined || this.census.mustAskFirst(gang);
    const slots = mustAsk ? this.#workFor(gangs.add(gang)).toCreate : gang.slots();
    const made = await this.#createPods(job, drafts, gang, slots);
    if (known || (made === 0 && slots.length > 0)) return undefined;
    const message = `Created ${gang.size} placeholder pods in namespace "${this.#namespace}": "${gang.id}"`;
    return { createdAt: gang.createdAt, event: { type: 'Normal', reason: 'PlaceholdersCreated', message } };
  }

  async repair(client: KubeClient, id: string): Promise<void> {
    const { gangs } = this.census;
    const gang = gangs.byId.get(id);
    if (!gang) return;
    const { toDelete, toCover, toUncover, toMark, toUnmark } = this.#workFor(gang);
    const owners = toCover.length + toMark.length > 0 ? await this.lease.owners(client) : [];
    const guarded = { ...this.installation, gang, owners, now: client.now() };
    const ref = (name: string): { namespace: string; name: string } => ({ namespace: this.#namespace, name });
    // Markers come first: they store why a placeholder went, and keep the next from its node.
    await forEach(toMark, (node) =>
      this.#guard(client, gang, PODS, markerFor(guarded, node), (key, made) => gangs.setPod(key, made)),
    );
    await forEach(toCover, (part) =>
      this.#guard(client, gang, BUDGETS, budgetFor(guarded, part), (key, made) => gangs.setBudget(key, made)),
    );
    await forEach(toUncover, (name) => client.delete(BUDGETS, ref(name)).then(() => gangs.setBudget(name)));
    await forEach(toUnmark, (name) => client.delete(PODS, ref(name)).then(() => gangs.setPod(name)));
    await forEach(toDelete, (pod) => this.#delete(client, gang, pod));
  }

  /** False when it was already gone. */
  async cancel(client: KubeClient, id: string): Promise<boolean> {
    const gang = this.census.gangs.byId.get(id);
    const remove = (resource: Resource, label: string): Promise<void> =>
      client.deleteCollection(resource, this.#namespace, `${label}=${id}`);
    // These carry no stamp, so they go while something is left that would have them deleted again.
    if (gang?.particulars.claims) await remove(DEVICE_CLAIM_TEMPLATES, ORDER_LABEL);
    if (!gang || gang.pods.size + gang.expected.size > 0) await remove(PODS, ORDER_LABEL);
    if (gang?.markers.size) await remove(PODS, MARKER_LABEL);
    if (gang?.budgets.size) await remove(BUDGETS, ORDER_LABEL);
    if (gang) this.census.gangs.remove(gang);
    return gang !== undefined;
  }

  #workFor(gang: Gang): Work {
    this.census.reviseFor(gang);
    return this.census.orders.of(gang)?.work ?? NO_WORK;
  }

  async #guard(
    client: KubeClient,
    gang: Gang,
    resource: Resource,
    draft: Draft,
    note: (key: string, made: KubeObject) => void,
  ): Promise<void> {
    const { name = '' } = draft.metadata;
    try {
      const made = await unlessTaken(resource.kind, name, client.create(resource, draft));
      if (made) note(name, made);
    } catch (error) {
      if (!(error instanceof RefusalError)) throw error;
      gang.refused.add(name);
      this.census.notice(gang);
    }
  }

  /** One that the view shows without a node may just have got one, and then must stay. */
  async #delete(client: KubeClient, gang: Gang, pod: Placeholder): Promise<void> {
    const { name, uid, node, resourceVersion } = pod;
    try {
      await client.delete(PODS, { namespace: this.#namespace, name }, node ? { uid } : { uid, resourceVersion });
      this.census.gangs.noteDeleted(gang, pod);
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
    }
  }

  async #createPods(job: OrderJob, drafts: Drafts, draft: Gang, slots: Work['toCreate']): Promise<number> {
    if (slots.length === 0) return 0;
    const { client, workload } = job;
    const { gangs } = this.census;
    const ownerReferences = await this.lease.owners(client);
    let made = 0;
    const create = async (slot: Work['toCreate'][number]): Promise<void> => {
      const { name, pinnedTo } = slot;
      // A large gang takes seconds, in which its Workload may be evicted or deleted.
      const latest = this.around.workloads.get(draft.workloadKey);
      if (!latest || latest.evictions > workload.evictions) return;
      const pod = drafts.draft(slot, draft.particularsAt(client.now(), pinnedTo), ownerReferences);
      if (await unlessTaken(PODS.kind, name, client.create(PODS, pod, { headers: METADATA_ONLY }))) made += 1;
      const gang = gangs.add(draft);
      if (!gang.pods.has(name)) gang.expected.set(name, { until: client.now() + EXPECT_MS, pinnedTo });
      gang.hasSuspectLoss = false;
      this.census.notice(gang);
    };
    try {
      await forEach(drafts.claimTemplates, ({ metadata, ...rest }) =>
        unlessTaken(
          DEVICE_CLAIM_TEMPLATES.kind,
          metadata.name ?? '',
          client.create(DEVICE_CLAIM_TEMPLATES, { ...rest, metadata: { ...metadata, ownerReferences } }),
        ),
      );
      // One first, so that a refusal costs one call.
      await forEach(slots.slice(0, 1), create);
      await forEach(slots.slice(1), create);
    } catch (error) {
      // Part of a gang is of no use, and would hold quota or machines that another could have.
      const hasWaited =
        job.write.mends !== undefined &&
        gangs.byId
          .get(draft.id)
          ?.live()
          .some(({ node }) => node);
      const hasObjects = gangs.byId.has(draft.id) || drafts.claimTemplates.length > 0;
      if (error instanceof RefusalError && hasObjects && !hasWaited) await this.cancel(client, gangs.add(draft).id);
      throw error;
    }
    return made;
  }
}
