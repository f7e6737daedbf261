/** Rights, as RBAC grants them. */
import type { KubeClient, Verb } from './client.ts';
import { groupOf, type Resource } from './resources.ts';

export interface Permission {
  readonly verb: Verb;
  readonly resource: Resource;
  readonly subresource?: string;
  /** Without it, in every namespace. */
  readonly namespace?: string;
}

export function may(resource: Resource, ...verbs: Verb[]): Permission[] {
  return verbs.map((verb) => ({ verb, resource }));
}

export function mayFollow(...resources: Resource[]): Permission[] {
  return resources.flatMap((resource) => may(resource, 'list', 'watch'));
}

/** Asks about a ServiceAccount, given as NAMESPACE/NAME, or else the caller. A review is a POST, but stores nothing. */
export async function isAllowed(client: KubeClient, permission: Permission, account?: string): Promise<boolean> {
  const kind = account ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const { resource, ...attributes } = permission;
  const subject = account && {
    user: `system:serviceaccount:${account.replace('/', ':')}`,
    groups: ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.split('/')[0]}`],
  };
  const resourceAttributes = { ...attributes, group: groupOf(resource), resource: resource.plural };
  const review = await client.create<{ status: { allowed: boolean } }>(
    { apiVersion: 'authorization.k8s.io/v1', kind, plural: `${kind.toLowerCase()}s` },
    { metadata: {}, spec: { ...subject, resourceAttributes } },
  );
  return review.status.allowed;
}
