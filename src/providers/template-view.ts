/** Views of PodTemplates: those that usher stamped, and those that Kueue's built-in controller left. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import type { Stamp, TemplateView } from '../../machines/rules/view.ts';
import type { KubeObject, Metadata, OwnerReference } from '../kube/resources.ts';
import { BUILT_IN_CONTROLLER_NAME } from '../kueue/objects.ts';
import { STAMP_ANNOTATION, readStamp } from '../kueue/stamp.ts';
import { schedulingSpec } from '../pods/scheduling-spec.ts';
import { fitDigest } from '../pods/templates.ts';
import { shared, sharedText } from '../util/sharing.ts';
import { podSetOfTemplate } from './names.ts';

export interface PodTemplate extends KubeObject {
  template?: V1PodTemplateSpec;
}

export interface StampedTemplate extends TemplateView {
  /** A digest of what it really asks for. Absent on one that was adopted. */
  readonly fit?: string;
}

/** One of the built-in controller's. It has no stamp until it is matched with its Workload. */
export interface BuiltInTemplate extends Omit<TemplateView, 'stamp'> {
  readonly stamp?: undefined;
  readonly owner: OwnerReference;
}

export type StoredTemplate = StampedTemplate | BuiltInTemplate;

const sharedFit = shared(fitDigest);

export function storedFit({ template }: Pick<PodTemplate, 'template'>): string {
  return sharedFit({ spec: template?.spec && schedulingSpec(template.spec) });
}

/** Under the built-in controller's name, its objects are ours. */
export function builtInOwner(metadata: Metadata, controller: string): OwnerReference | undefined {
  if (controller !== BUILT_IN_CONTROLLER_NAME || metadata.annotations?.[STAMP_ANNOTATION] !== undefined)
    return undefined;
  return metadata.ownerReferences?.find((owner) => owner.controller && owner.kind !== 'PodTemplate');
}

export function workloadNameOf(object: { stamp?: Stamp; owner?: OwnerReference }): string {
  return object.stamp?.workload ?? object.owner?.name ?? '';
}

export function templateView(template: PodTemplate, controller: string): StoredTemplate | undefined {
  const { metadata } = template;
  const stamp = readStamp(metadata, controller);
  const [uid, deleting] = [metadata.uid, metadata.deletionTimestamp !== undefined];
  if (!stamp) {
    const owner = builtInOwner(metadata, controller);
    return owner && { name: metadata.name, uid, deleting, owner };
  }
  // usher would never have given it this name, so the stamp is a copy and the object is someone else's.
  if (podSetOfTemplate(stamp, metadata.name) === undefined) return undefined;
  const createdAt = Date.parse(metadata.creationTimestamp);
  return { name: sharedText(metadata.name), uid, deleting, stamp, createdAt, fit: storedFit(template) };
}
