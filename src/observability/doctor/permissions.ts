/** Asks the API server whether an account may do all that a worker does. A review is a POST, but stores nothing. */
import type { Lifecycle } from '../../../machines/rules/view.ts';
import { messageOf } from '../../errors.ts';
import type { KubeClient, Verb } from '../../kube/client.ts';
import * as kinds from '../../kube/resources.ts';
import type { ProvisioningPlan as Plan } from '../../kueue/objects.ts';
import {
  DEFAULT_PROVIDER_SETTINGS,
  PLACEHOLDERS,
  providersOf,
  type ProviderSettings,
} from '../../providers/registry.ts';
import { error, orOk, some, warning, type Finding } from './findings.ts';

export interface Permission {
  readonly verb: Verb;
  readonly resource: kinds.Resource;
  readonly subresource?: string;
  /** Without it, in every namespace. */
  readonly namespace?: string;
}

export interface PermissionOptions extends ProviderSettings {
  readonly lifecycle: Lifecycle;
  /** NAMESPACE/NAME. Without it, the caller is asked about. */
  readonly serviceAccount?: string;
}

/** Rights by what they are for. Only `always` is needed by every worker. */
type Purpose = 'always' | 'accuracy' | 'planStatus' | 'placeholders';

export function workerPermissions(options: PermissionOptions): Record<Purpose, Permission[]> {
  const { lifecycle, placeholderNamespace: namespace = DEFAULT_PROVIDER_SETTINGS.placeholderNamespace } = options;
  const may = (resource: kinds.Resource, ...verbs: Verb[]): Permission[] => verbs.map((verb) => ({ verb, resource }));
  const follow = (...resources: kinds.Resource[]): Permission[] =>
    resources.flatMap((resource) => may(resource, 'list', 'watch'));
  const patchStatus = (resource: kinds.Resource): Permission => ({ verb: 'patch', resource, subresource: 'status' });
  const patchWorkloads = may(kinds.WORKLOADS, 'patch');
  const inNamespace = [
    ...may(kinds.PODS, 'get', 'list', 'watch', 'create', 'delete', 'deletecollection'),
    ...follow(kinds.CORE_EVENTS),
  ];
  return {
    always: [
      ...may(kinds.WORKLOADS, 'get', 'list', 'watch'),
      ...(lifecycle === 'self' ? patchWorkloads : []),
      ...[kinds.WORKLOADS, kinds.ADMISSION_CHECKS].map(patchStatus),
      ...follow(kinds.ADMISSION_CHECKS, kinds.CONFIGS, kinds.FLAVORS, kinds.PLANS),
      ...may(kinds.REQUESTS, 'get', 'list', 'watch', 'create', 'delete'),
      ...may(kinds.TEMPLATES, 'get', 'list', 'watch', 'create', 'update', 'delete'),
      ...may(kinds.CLUSTER_QUEUES, 'get'),
      ...may(kinds.EVENTS, 'create'),
    ],
    accuracy: [
      ...(lifecycle === 'self' ? [] : patchWorkloads),
      ...follow(kinds.CLUSTER_QUEUES, kinds.LIMIT_RANGES, kinds.RUNTIME_CLASSES, kinds.PRIORITY_CLASSES),
    ],
    planStatus: [...may(kinds.PLANS, 'get'), patchStatus(kinds.PLANS)],
    placeholders: [
      ...follow(kinds.NODES),
      ...[kinds.CLAIMS, kinds.VOLUMES].flatMap((resource) => may(resource, 'get')),
      ...inNamespace.map((permission) => ({ ...permission, namespace })),
    ],
  };
}

export function describePermission({ verb, resource, subresource, namespace }: Permission): string {
  const what = `${kinds.qualifiedName(resource)}${subresource ? `/${subresource}` : ''}`;
  return `${verb} ${what}${namespace ? ` in ${namespace}` : ''}`;
}

async function isAllowed(client: KubeClient, permission: Permission, account?: string): Promise<boolean> {
  const kind = account ? 'SubjectAccessReview' : 'SelfSubjectAccessReview';
  const { resource, ...attributes } = permission;
  const subject = account && {
    user: `system:serviceaccount:${account.replace('/', ':')}`,
    groups: ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.split('/')[0]}`],
  };
  const resourceAttributes = { ...attributes, group: kinds.groupOf(resource), resource: resource.plural };
  const review = await client.create<{ status: { allowed: boolean } }>(
    { apiVersion: 'authorization.k8s.io/v1', kind, plural: `${kind.toLowerCase()}s` },
    { metadata: {}, spec: { ...subject, resourceAttributes } },
  );
  return review.status.allowed;
}

const usesPlaceholders = ({ spec }: Plan): boolean => spec.steps.flatMap(providersOf).includes(PLACEHOLDERS);
const usesStatus = ({ spec }: Plan): boolean =>
  spec.maxInFlight !== undefined || spec.steps.some(({ coolDown }) => coolDown);

export async function examinePermissions(client: KubeClient, options: PermissionOptions): Promise<Finding[]> {
  const account = options.serviceAccount;
  const who = account ? `ServiceAccount ${account}` : 'The account that runs this command';
  const otherwise = account ? '' : ' or, if workers run as another account, name it with --service-account';
  const reinstall = `Upgrade the chart, or apply deploy/ again${otherwise}.`;
  const rights = workerPermissions(options);
  const review = async (level: typeof error, wanted: Permission[], why = '', cure = reinstall): Promise<Finding[]> => {
    const allowed = await Promise.all(wanted.map((permission) => isAllowed(client, permission, account)));
    const refused = wanted.filter((_, index) => !allowed[index]).map(describePermission);
    return refused.length > 0 ? [level('permissions', `${who} may not: ${refused.join(', ')}.${why}`, cure)] : [];
  };

  // If plans cannot be read, the examination of the API says so.
  const plans = await client.list<Plan>(kinds.PLANS).catch(() => []);
  const namesOf = (uses: (plan: Plan) => boolean): string => some(plans.filter(uses).map((plan) => plan.metadata.name));
  const [withPlaceholders, withStatus] = [namesOf(usesPlaceholders), namesOf(usesStatus)];
  try {
    const faults = await Promise.all([
      review(error, rights.always),
      review(warning, rights.accuracy, ' Workers run, but an order may differ from what its job needs.'),
      withStatus
        ? review(error, rights.planStatus, ` These plans keep turns or cool-downs in their status: ${withStatus}.`)
        : review(warning, plans.length > 0 ? rights.planStatus : [], ' Plans work, but show no status.'),
      review(
        error,
        withPlaceholders ? rights.placeholders : [],
        ` These plans use placeholders: ${withPlaceholders}.`,
        `Set placeholders.enabled in the chart, or apply deploy/ and deploy/placeholders${otherwise}.`,
      ),
    ]);
    return orOk('permissions', faults.flat(), `${who} may do all that a worker does.`);
  } catch (cause) {
    const cure = 'Run this as a cluster administrator, or in a worker’s pod without --service-account.';
    return [error('permissions', `Permissions cannot be reviewed (${messageOf(cause)}).`, cure)];
  }
}
