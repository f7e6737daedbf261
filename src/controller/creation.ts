/** Makes a request and its templates. A name that is taken is read and verified, never trusted. */
import { refusalMessage } from '../../machines/rules/text.ts';
import type { Stamp } from '../../machines/rules/view.ts';
import type { CreateWrite } from '../../machines/rules/writes.ts';
import { METADATA_ONLY, type Draft, type KubeClient } from '../kube/client.ts';
import { hasCode } from '../kube/errors.ts';
import {
  REQUESTS,
  TEMPLATES,
  WORKLOADS,
  type KubeObject,
  type Metadata,
  type OwnerReference,
  type Resource,
} from '../kube/resources.ts';
import { digest } from '../kueue/canonical.ts';
import { requestNames, templateNames } from '../kueue/names.ts';
import { builtInOwner } from '../kueue/object-views.ts';
import { TemplateError, requestedPodSets, type RequestedPodSet } from '../kueue/pod-templates.ts';
import { CONTENT_ANNOTATION, MANAGED_LABELS, readStamp, stampAnnotation } from '../kueue/stamp.ts';
import type { Live } from './live.ts';

/** Its message goes on the check. */
export class Refusal extends Error {}

/** Something of ours is in the way that the view has yet to show. */
export class ViewBehind extends Error {}

/** An answer about the object, as opposed to one about the server's health. 500 is also a webhook that is down. */
const REFUSALS = [400, 403, 404, 413, 422, 500];

function ownerReference({ apiVersion, kind }: Resource, { name, uid }: Metadata, controller: boolean): OwnerReference {
  return { apiVersion, kind, name, uid, controller };
}

function isSameOrder(a: Stamp, b: Stamp): boolean {
  return (['workloadUid', 'evictions', 'assignment', 'attempt', 'step'] as const).every(
    (field) => a[field] === b[field],
  );
}

export class Creation {
  /** Someone has been here before, so the request may already exist under its varied name. */
  #resumed = false;

  constructor(
    private readonly client: KubeClient,
    private readonly controllerName: string,
    private readonly live: Live,
    private readonly write: CreateWrite,
  ) {}

  /** The request's metadata, if this call made one. */
  async run(): Promise<Metadata | undefined> {
    const templates: { metadata: Metadata; count: number }[] = [];
    for (const podSet of this.#podSets())
      templates.push({ metadata: await this.#template(podSet), count: podSet.count });
    if (this.write.templatesOnly) return undefined;

    const names = requestNames(this.write.stamp);
    if (this.#resumed && names[1] !== undefined && this.#isOurs(await this.#read(REQUESTS, names[1]))) return undefined;
    // Not owned by the Workload: Kueue's built-in controller deletes every such request that is not its own.
    const owners = templates.map(({ metadata }, index) => ownerReference(TEMPLATES, metadata, index === 0));
    const spec = {
      provisioningClassName: this.write.config.className,
      parameters: Object.keys(this.write.parameters).length > 0 ? this.write.parameters : undefined,
      podSets: templates.map(({ metadata, count }) => ({ podTemplateRef: { name: metadata.name }, count })),
    };
    for (const name of names) {
      const created = await this.#create(REQUESTS, { metadata: this.#metadata(name, owners), spec });
      if (created) return created;
      if (this.#isOurs(await this.#readTaken(REQUESTS, name))) return undefined;
    }
    throw new Refusal(refusalMessage(REQUESTS.kind, names[0], 'every name for it belongs to something else'));
  }

  #podSets(): RequestedPodSet[] {
    try {
      return requestedPodSets(this.live.workload, this.write);
    } catch (error) {
      if (!(error instanceof TemplateError)) throw error;
      throw new Refusal(
        refusalMessage(TEMPLATES.kind, templateNames(this.write.stamp, error.podSet)[0], error.message),
      );
    }
  }

  async #template({ name: podSet, template }: RequestedPodSet): Promise<Metadata> {
    const { stamp } = this.write;
    const names = templateNames(stamp, podSet);
    const content = digest(template);
    const owner = ownerReference(WORKLOADS, this.live.workload.metadata, true);
    const seen = names.find((name) => this.live.view.templates.some((known) => known.name === name && !known.deleting));
    for (const name of seen ? [seen] : names) {
      const metadata = this.#metadata(name, [owner], { [CONTENT_ANNOTATION]: content });
      const created = seen ? undefined : await this.#create(TEMPLATES, { metadata, template });
      if (created) return created;
      const existing = await this.#readTaken(TEMPLATES, name);
      const found = readStamp(existing, this.controllerName);
      if (!found || !this.#isOurs(existing) || existing.deletionTimestamp) continue;
      if (!isSameOrder(found, stamp)) throw new ViewBehind();
      this.#resumed = true;
      if (existing.annotations?.[CONTENT_ANNOTATION] === content) return existing;
      // A flavor has changed since it was made. Deleting it would lose a plan's progress.
      const draft = {
        metadata: { ...metadata, uid: existing.uid, resourceVersion: existing.resourceVersion },
        template,
      };
      return (await this.#refusable(TEMPLATES, name, this.client.update(TEMPLATES, draft))).metadata;
    }
    if (seen) throw new ViewBehind();
    throw new Refusal(refusalMessage(TEMPLATES.kind, names[0], 'every name for it belongs to something else'));
  }

  #metadata(name: string, ownerReferences: OwnerReference[], annotations?: Record<string, string>): Draft['metadata'] {
    return {
      namespace: this.live.view.workload.namespace,
      name,
      labels: MANAGED_LABELS,
      annotations: { ...stampAnnotation(this.write.stamp, this.controllerName, name), ...annotations },
      ownerReferences,
    };
  }

  /** Whether it is this check's, current or stale. The sweep replaces a stale one once the view shows it. */
  #isOurs(metadata: Metadata | undefined): boolean {
    if (!metadata) return false;
    const { workload, workloadUid, check } = this.write.stamp;
    const found = readStamp(metadata, this.controllerName);
    if (found) return found.workload === workload && found.check === check;
    return builtInOwner(metadata, this.controllerName)?.uid === workloadUid;
  }

  async #read(resource: Resource, name: string): Promise<Metadata | undefined> {
    return (await this.client.get<KubeObject>(resource, { namespace: this.live.view.workload.namespace, name }))
      ?.metadata;
  }

  async #readTaken(resource: Resource, name: string): Promise<Metadata> {
    const metadata = await this.#read(resource, name);
    if (!metadata) throw new Error(`${resource.kind} "${name}" was deleted while it was being verified`);
    return metadata;
  }

  /** Undefined when the name is taken. */
  async #create(resource: Resource, draft: Draft): Promise<Metadata | undefined> {
    try {
      const call = this.client.create(resource, draft, { headers: METADATA_ONLY });
      return (await this.#refusable(resource, draft.metadata.name ?? '', call)).metadata;
    } catch (error) {
      if (hasCode(error, 409)) return undefined;
      throw error;
    }
  }

  #refusable(resource: Resource, name: string, call: Promise<KubeObject>): Promise<KubeObject> {
    return call.catch((error: unknown) => {
      throw hasCode(error, ...REFUSALS) ? new Refusal(refusalMessage(resource.kind, name, error.message)) : error;
    });
  }
}
