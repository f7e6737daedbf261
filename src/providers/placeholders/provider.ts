/** Orders machines from any autoscaler, with one idle pod for each of the job's. Once they run, the machines are proved. */
import { rankOf } from '../../../machines/rules/plans/ranking.ts';
import { FOLLOW_LABEL } from '../../../machines/rules/pod-set-updates.ts';
import type { OrderView, Occupancy, Room, Stamp } from '../../../machines/rules/view.ts';
import type { DeleteWrite, RepairWrite } from '../../../machines/rules/writes.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Feed } from '../../kube/feed.ts';
import { BUDGETS, CORE_EVENTS, JOBS, NODES, PODS, keyOf, type Resource } from '../../kube/resources.ts';
import type { Lack } from '../../kueue/catalog.ts';
import type { StoredWorkload } from '../../kueue/workload-view.ts';
import type { OrderedPodSet } from '../../pods/templates.ts';
import type { CreateOrder, Diagnosis, Examination, OrderJob, Provider } from '../provider.ts';
import type { StoredOrder, Surroundings, Verification } from '../provider.ts';
import { RefusalError, ViewBehind } from '../refusal.ts';
import { Census } from './census.ts';
import { draftsFor, type Installation } from './drafts.ts';
import { examinePlaceholders } from './examination.ts';
import { GangWriter } from './gang-writer.ts';
import { orderIdOf } from './gang.ts';
import { ORDER_LABEL } from './labels.ts';
import { Lease } from './lease.ts';
import { Nudger } from './nudge.ts';
import { occupancyOf } from './occupancy.ts';
import type { Pod } from './placeholder.ts';
import { roomsFor } from './rooms.ts';
import { PLACEHOLDERS, DEFAULT_SETTINGS, type PlaceholderSettings } from './settings.ts';

export class Placeholders implements Provider {
  readonly name = PLACEHOLDERS;
  readonly feeds: [Feed, ...Feed[]];
  readonly auxiliaryFeeds: Feed[];
  readonly #settings: PlaceholderSettings;
  readonly #installation: Installation;
  readonly #census: Census;
  readonly #lease: Lease;
  readonly #nudger: Nudger;
  readonly #writer: GangWriter;
  readonly #forbidden = new Set<Resource>();

  constructor(
    private readonly around: Surroundings,
    given: Partial<PlaceholderSettings>,
  ) {
    const settings = (this.#settings = { ...DEFAULT_SETTINGS, ...given });
    const { placeholderNamespace: namespace } = settings;
    const { controllerName, shapes } = around;
    this.#installation = { settings, controllerName, priorityClasses: shapes.priorityClasses };
    const census = (this.#census = new Census(around, settings));
    const lease = (this.#lease = new Lease(settings));
    this.#nudger = new Nudger(settings);
    this.#writer = new GangWriter(around, this.#installation, census, lease);

    const { gangs, nodes, events, jobPods, orders } = census;
    const keysOf = (names: Iterable<string>): string[] => [...names].map((name) => keyOf({ namespace, name }));
    const optional = (
      resource: Resource,
      note: (isAvailable: boolean) => void,
    ): Pick<Feed, 'resource' | 'optional' | 'onAvailability'> => ({
      resource,
      optional: true,
      onAvailability: (availability) => {
        note(availability === 'available');
        for (const gang of gangs.byId.values()) census.notice(gang);
      },
    });
    const needed = (resource: Resource): ReturnType<typeof optional> =>
      optional(resource, (isAvailable) => {
        this.#forbidden[isAvailable ? 'delete' : 'add'](resource);
        around.lackChanged();
      });
    this.feeds = [
      { ...needed(PODS), namespace, keys: () => keysOf(gangs.podNames()), set: (key, pod) => gangs.setPod(key, pod) },
      {
        ...needed(NODES),
        clusterScoped: true,
        keys: () => nodes.byName.keys(),
        set: (name, node) => nodes.set(name, node),
      },
      {
        resource: CORE_EVENTS,
        optional: true,
        namespace,
        // Events have no watch cache, so each watch of them is one of etcd.
        isWanted: () => gangs.byId.size > 0,
        keys: () => events.keys(),
        set: (key, event) => census.notice(gangs.byId.get(events.set(key, event) ?? '')),
      },
    ];
    this.auxiliaryFeeds = [
      {
        ...optional(PODS, (isAvailable) => (jobPods.areVisible = isAvailable)),
        name: 'followedpods',
        clusterScoped: true,
        labelSelector: FOLLOW_LABEL,
        keys: () => jobPods.keys(),
        set: (key, pod) => jobPods.set(key, pod),
      },
      {
        ...optional(BUDGETS, (isAvailable) => (orders.hasBudgets = isAvailable)),
        namespace,
        keys: () => keysOf(gangs.budgetNames()),
        set: (key, budget) => gangs.setBudget(key, budget),
      },
      {
        ...optional(JOBS, (isAvailable) => (lease.isVisible = isAvailable)),
        namespace,
        keys: () => lease.keys(),
        set: (key, job) => lease.set(key, job),
      },
    ];
  }

  workloadKeys(): Iterable<string> {
    return this.#census.gangs.workloadKeys();
  }

  ordersOf(key: string): readonly StoredOrder[] {
    return this.#census.ordersOf(key);
  }

  asksFor({ uid }: StoredOrder, { wanted, countsUnknown }: Verification): boolean {
    const { needs = wanted.needs } = this.#census.gangs.byId.get(uid)?.particulars ?? {};
    return countsUnknown || needs === wanted.needs;
  }

  noticeWorkload(key: string): void {
    this.#census.noticeWorkload(key);
  }

  rooms(workload: StoredWorkload, { check }: Stamp, podSets: readonly OrderedPodSet[]): readonly Room[] {
    const rank = rankOf(workload, check);
    return roomsFor(podSets, this.#census.nodes, (order) => this.#census.makesWayFor(order, rank));
  }

  podsLackedNodes(workload: StoredWorkload): boolean {
    return workload.evictions > 0 && this.#census.jobPods.lackedNodes(workload);
  }

  occupancyOf(workload: StoredWorkload): Occupancy | undefined {
    const { jobPods, nodes } = this.#census;
    return jobPods.areVisible && !this.#forbidden.has(NODES) ? occupancyOf(workload, jobPods, nodes) : undefined;
  }

  settle(): void {
    this.#census.revise();
  }

  selectorOf(stamps: readonly Stamp[]): string {
    return `${ORDER_LABEL} in (${[...new Set(stamps.map(orderIdOf))].join()})`;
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

  async prepare(job: OrderJob): Promise<CreateOrder> {
    const lack = this.lack();
    if (lack) throw new RefusalError(PODS.kind, `${orderIdOf(job.write.stamp)}-0-0`, lack.message);
    const drafts = await draftsFor(job, this.#installation);
    return () => this.#writer.create(job, drafts);
  }

  repair(client: KubeClient, { uid }: RepairWrite): Promise<void> {
    return this.#writer.repair(client, uid);
  }

  async cancel(client: KubeClient, _namespace: string, { name, resourceVersion }: DeleteWrite): Promise<boolean> {
    if (resourceVersion !== undefined && !(await this.#isAsSeen(client, name, resourceVersion))) throw new ViewBehind();
    return this.#writer.cancel(client, name);
  }

  async isCurrent(
    client: KubeClient,
    _namespace: string,
    { name, answer, resourceVersion }: OrderView,
  ): Promise<boolean> {
    return answer.kind === 'arrived' || this.#isAsSeen(client, name, resourceVersion);
  }

  async tend(client: KubeClient): Promise<void> {
    const { gangs, jobPods } = this.#census;
    await Promise.all([
      gangs.byId.size > 0 && this.#lease.keep(client),
      this.#nudger.lookAt(client, jobPods.nominated()),
    ]);
  }

  async examine({ client, steps }: Examination): Promise<Diagnosis | undefined> {
    if (steps.length === 0) return undefined;
    const faults = await examinePlaceholders(client, this.#settings);
    return {
      topic: 'placeholders',
      faults,
      well: `Placeholders can run in namespace ${this.#settings.placeholderNamespace}.`,
    };
  }

  /** False for a gang that has been completed behind the view's back, or whose order has changed since. */
  async #isAsSeen(client: KubeClient, id: string, resourceVersion: string): Promise<boolean> {
    const selection = { namespace: this.#settings.placeholderNamespace, labelSelector: `${ORDER_LABEL}=${id}` };
    const bound = (await client.list<Pod>(PODS, selection)).filter(({ spec }) => spec?.nodeName);
    const gang = this.#census.gangs.byId.get(id);
    if (!gang || bound.length < gang.size) return true;
    this.#census.reviseFor(gang);
    const isKnown = ({ metadata, spec }: Pod): boolean => gang.pods.get(metadata.name)?.node === spec?.nodeName;
    return bound.every(isKnown) && this.#census.orders.of(gang)?.order.resourceVersion === resourceVersion;
  }
}
