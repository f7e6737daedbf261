/** Asks the API server whether an account may do all that a worker does. A review is a POST, but stores nothing. */
import type { Lifecycle } from '../../../machines/rules/view.ts';
import { messageOf } from '../../errors.ts';
import type { KubeClient, Verb } from '../../kube/client.ts';
import * as kinds from '../../kube/resources.ts';
import { error, orOk, type Finding } from './findings.ts';

export interface Permission {
  readonly verb: Verb;
  readonly resource: kinds.Resource;
  readonly subresource?: string;
}

export function workerPermissions(lifecycle: Lifecycle): Permission[] {
  const may = (resource: kinds.Resource, ...verbs: Verb[]): Permission[] => verbs.map((verb) => ({ verb, resource }));
  return [
    ...may(kinds.WORKLOADS, 'get', 'list', 'watch'),
    ...(lifecycle === 'self' ? may(kinds.WORKLOADS, 'patch') : []),
    { verb: 'patch', resource: kinds.WORKLOADS, subresource: 'status' },
    { verb: 'patch', resource: kinds.ADMISSION_CHECKS, subresource: 'status' },
    ...[kinds.ADMISSION_CHECKS, kinds.CONFIGS, kinds.FLAVORS, kinds.PLANS].flatMap((kind) =>
      may(kind, 'list', 'watch'),
    ),
    ...may(kinds.REQUESTS, 'get', 'list', 'watch', 'create', 'delete'),
    ...may(kinds.TEMPLATES, 'get', 'list', 'watch', 'create', 'update', 'delete'),
    ...may(kinds.CLUSTER_QUEUES, 'get'),
    ...may(kinds.EVENTS, 'create'),
  ];
}

export function describePermission({ verb, resource, subresource }: Permission): string {
  return `${verb} ${kinds.qualifiedName(resource)}${subresource ? `/${subresource}` : ''}`;
}

/** `account` is NAMESPACE/NAME. Without it, the caller is asked about. */
async function isAllowed(client: KubeClient, permission: Permission, account?: string): Promise<boolean> {
  const kind = account ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const { verb, resource, subresource } = permission;
  const subject = account && {
    user: `system:serviceaccount:${account.replace('/', ':')}`,
    groups: ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.split('/')[0]}`],
  };
  const resourceAttributes = { verb, group: kinds.groupOf(resource), resource: resource.plural, subresource };
  const review = await client.create<{ status: { allowed: boolean } }>(
    { apiVersion: 'authorization.k8s.io/v1', kind, plural: `${kind.toLowerCase()}s` },
    { metadata: {}, spec: { ...subject, resourceAttributes } },
  );
  return review.status.allowed;
}

export async function examinePermissions(
  client: KubeClient,
  lifecycle: Lifecycle,
  account?: string,
): Promise<Finding[]> {
  const who = account ? `ServiceAccount ${account}` : 'The account that runs this command';
  const wanted = workerPermissions(lifecycle);
  let allowed: boolean[];
  try {
    allowed = await Promise.all(wanted.map((permission) => isAllowed(client, permission, account)));
  } catch (cause) {
    const cure = 'Run this as a cluster administrator, or in a worker’s pod without --service-account.';
    return [error('permissions', `Permissions cannot be reviewed (${messageOf(cause)}).`, cure)];
  }
  const refused = wanted.filter((_, index) => !allowed[index]).map(describePermission);
  const cure = `Apply deploy/base/rbac.yaml${account ? '' : ' or, if workers run as another account, name it with --service-account'}.`;
  const faults = refused.length > 0 ? [error('permissions', `${who} may not: ${refused.join(', ')}.`, cure)] : [];
  return orOk('permissions', faults, `${who} may do all that a worker does.`);
}
