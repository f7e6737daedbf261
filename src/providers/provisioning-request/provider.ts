/** Orders machines with a ProvisioningRequest, which cluster-autoscaler and GKE answer. */
import type { OrderView } from '../../../machines/rules/view.ts';
import type { DeleteWrite } from '../../../machines/rules/writes.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Availability, Feed } from '../../kube/feed.ts';
import { TEMPLATES, keyOf, qualifiedName, type KubeObject } from '../../kube/resources.ts';
import type { Lack } from '../../kueue/catalog.ts';
import { MANAGED_LABELS, stampAnnotation } from '../../kueue/stamp.ts';
import { orderNames, podSetOfTemplate } from '../names.ts';
import { Owned } from '../owned.ts';
import type {
  Diagnosis,
  Examination,
  MadeTemplates,
  OrderJob,
  CreateOrder,
  Created,
  Provider,
  StoredOrder,
  Surroundings,
  Verification,
} from '../provider.ts';
import { RefusalError, unlessTaken } from '../refusal.ts';
import { workloadNameOf } from '../template-view.ts';
import { adopted } from './adoption.ts';
import { REQUESTS, type ProvisioningRequest } from './api.ts';
import { examineClasses } from './classes.ts';
import { PROVISIONING_REQUEST } from './order.ts';
import { requestView, type StoredRequest } from './views.ts';

const ONE_POD_SET_CURE =
  '; if its class takes a single pod set, set podSets: Largest on the step of a ProvisioningPlan';

function isStamped(request: StoredRequest): request is StoredOrder {
  return request.stamp !== undefined;
}

export class ProvisioningRequests implements Provider {
  readonly name = PROVISIONING_REQUEST;
  readonly feeds: [Feed];
  readonly #requests: Owned<StoredRequest>;
  #availability: Availability = 'available';

  constructor(private readonly around: Surroundings) {
    this.#requests = new Owned<StoredRequest>(workloadNameOf, around);
    const feed: Feed = {
      resource: REQUESTS,
      optional: true,
      keys: () => this.#requests.byKey.keys(),
      set: (key, request) => this.#requests.set(key, request && this.#view(request as ProvisioningRequest)),
      onAvailability: (availability) => {
        this.#availability = availability;
        around.lackChanged();
      },
    };
    this.feeds = [feed];
  }

  workloadKeys(): Iterable<string> {
    return this.#requests.workloadKeys();
  }

  ordersOf(key: string): readonly StoredOrder[] {
    const requests = this.#requests.of(key);
    // The store's own list will mostly do, which counts when 100,000 actors each hold a view.
    if (requests.every(isStamped)) return requests;
    const workload = this.around.workloads.get(key);
    return requests.flatMap((each) =>
      isStamped(each) ? each : ((workload && adopted(each, workload, this.around)) ?? []),
    );
  }

  /** Pods that need the same machines count together, however the request has merged them. */
  asksFor(
    { stamp, templates, counts, createdAt }: StoredOrder,
    { wanted, workload, countsUnknown }: Verification,
  ): boolean {
    // An adopted request was judged when it got its stamp.
    if (!counts) return true;
    const left = new Map<string, number>();
    for (const { fit, count } of wanted.podSets.values()) left.set(fit, (left.get(fit) ?? 0) + count);
    for (const [index, name] of templates.entries()) {
      const fit = wanted.podSets.get(podSetOfTemplate(stamp, name) ?? '')?.fit;
      if (fit === undefined) return false;
      left.set(fit, (left.get(fit) ?? 0) - (counts[index] ?? 0));
    }
    return createdAt >= workload.createdAt && (countsUnknown || [...left.values()].every((count) => count === 0));
  }

  lack(): Lack | undefined {
    const name = qualifiedName(REQUESTS);
    if (this.#availability === 'forbidden')
      return { message: `${name} cannot be read: permission was refused`, stops: 'plan', unreadable: true };
    if (this.#availability === 'available') return undefined;
    const message = `the cluster does not serve the ${REQUESTS.kind} API (${name}); ${REQUESTS.cure}`;
    return { message, stops: 'plan', unserved: true };
  }

  async prepare(job: OrderJob): Promise<CreateOrder> {
    return (templates) => this.#create(job, templates);
  }

  async cancel(client: KubeClient, namespace: string, { name, uid, resourceVersion }: DeleteWrite): Promise<boolean> {
    const deleted = await client.delete(REQUESTS, { namespace, name }, { uid, resourceVersion });
    this.#requests.noteDeleted(keyOf({ namespace, name }), uid);
    return deleted;
  }

  async isCurrent(client: KubeClient, namespace: string, { name, resourceVersion }: OrderView): Promise<boolean> {
    return (await client.get<KubeObject>(REQUESTS, { namespace, name }))?.metadata.resourceVersion === resourceVersion;
  }

  async examine(examination: Examination): Promise<Diagnosis> {
    return examineClasses(examination, this.#requests.byKey);
  }

  #view(request: ProvisioningRequest): StoredRequest | undefined {
    return requestView(request, this.around.controllerName);
  }

  /** A name that is taken is read and verified, never trusted. */
  async #create(job: OrderJob, { list, resumed }: MadeTemplates): Promise<Created | undefined> {
    const { client, write } = job;
    const { namespace } = job.workload;
    const names = orderNames(write.stamp);
    if (resumed && names[1] !== undefined && (await this.#ownerOf(job, names[1])) === 'ours') return undefined;
    // Not owned by the Workload: Kueue's built-in controller deletes every such request that is not its own.
    const { apiVersion, kind } = TEMPLATES;
    const ownerReferences = list.map(({ name, uid }, index) => ({
      apiVersion,
      kind,
      name,
      uid,
      controller: index === 0,
    }));
    const spec = {
      provisioningClassName: write.config.className,
      parameters: Object.keys(write.parameters).length > 0 ? write.parameters : undefined,
      podSets: list.map(({ name, count }) => ({ podTemplateRef: { name }, count })),
    };
    for (const name of names) {
      const annotations = stampAnnotation(write.stamp, this.around.controllerName, name);
      const metadata = { namespace, name, labels: MANAGED_LABELS, annotations, ownerReferences };
      const creation = client.create<ProvisioningRequest>(REQUESTS, { metadata, spec });
      const created = await unlessTaken(REQUESTS.kind, name, creation).catch((error: unknown) => {
        const isAboutPodSets = error instanceof RefusalError && list.length > 1 && /pod ?sets?/i.test(error.message);
        throw isAboutPodSets && error.answer
          ? new RefusalError(error.kind, name, error.answer.message + ONE_POD_SET_CURE)
          : error;
      });
      if (created) return this.#created(created);
      const owner = await this.#ownerOf(job, name);
      if (owner === 'ours') return undefined;
      if (!owner) throw new Error(`${REQUESTS.kind} "${name}" was deleted while it was being verified`);
    }
    throw new RefusalError(REQUESTS.kind, names[0], 'every name for it belongs to something else');
  }

  #created(request: ProvisioningRequest): Created {
    const { metadata } = request;
    const view = this.#view(request);
    if (view) this.#requests.noteCreated(keyOf(metadata), view);
    const message = `Created ${REQUESTS.kind}: "${metadata.name}"`;
    const event = { type: 'Normal', reason: 'ProvisioningRequestCreated', message } as const;
    return { createdAt: Date.parse(metadata.creationTimestamp), event };
  }

  /** `ours` is this check's, current or stale. The sweep replaces a stale one once the view shows it. */
  async #ownerOf({ client, workload, write }: OrderJob, name: string): Promise<'ours' | 'another' | undefined> {
    const request = await client.get<ProvisioningRequest>(REQUESTS, { namespace: workload.namespace, name });
    if (!request) return undefined;
    const view = this.#view(request);
    const isOurs = view?.stamp
      ? view.stamp.workload === workload.name && view.stamp.check === write.stamp.check
      : view?.owner.uid === workload.uid;
    return isOurs ? 'ours' : 'another';
  }
}
