/** Asks the API server whether an account may do all that a worker does. */
import type { Lifecycle } from '../../../machines/rules/view.ts';
import type { KubeClient } from '../../kube/client.ts';
import { isAllowed, may, mayFollow, type Permission } from '../../kube/permissions.ts';
import * as kinds from '../../kube/resources.ts';
import type { ProvisioningPlan as Plan } from '../../kueue/objects.ts';
import { providerPermissions, providersOf, type ProviderSettings } from '../../providers/registry.ts';
import { messageOf } from '../../util/errors.ts';
import { some } from '../../util/terminal.ts';
import { error, orOk, warning, type Finding } from './findings.ts';

export interface PermissionOptions extends ProviderSettings {
  readonly lifecycle: Lifecycle;
  /** NAMESPACE/NAME. Without it, the caller is asked about. */
  readonly serviceAccount?: string;
}

/** Rights by what they are for. Only `always` is needed by every worker. */
type Purpose = 'always' | 'accuracy' | 'planStatus' | 'optIn';

export function workerPermissions(options: PermissionOptions): Record<Purpose, Permission[]> {
  const { lifecycle } = options;
  const providers = providerPermissions(options);
  const patchStatus = (resource: kinds.Resource): Permission => ({ verb: 'patch', resource, subresource: 'status' });
  const patchWorkloads = may(kinds.WORKLOADS, 'patch');
  return {
    always: [
      ...may(kinds.WORKLOADS, 'get', 'list', 'watch'),
      ...(lifecycle === 'self' ? patchWorkloads : []),
      ...[kinds.WORKLOADS, kinds.ADMISSION_CHECKS].map(patchStatus),
      ...mayFollow(kinds.ADMISSION_CHECKS, kinds.CONFIGS, kinds.FLAVORS, kinds.PLANS),
      ...providers.flatMap(({ permissions, optIn }) => (optIn ? [] : permissions)),
      ...may(kinds.TEMPLATES, 'get', 'list', 'watch', 'create', 'update', 'delete'),
      ...may(kinds.CLUSTER_QUEUES, 'get'),
      ...may(kinds.EVENTS, 'create'),
    ],
    accuracy: [
      ...(lifecycle === 'self' ? [] : patchWorkloads),
      ...mayFollow(
        kinds.CLUSTER_QUEUES,
        kinds.LIMIT_RANGES,
        kinds.RUNTIME_CLASSES,
        kinds.PRIORITY_CLASSES,
        kinds.TOPOLOGIES,
      ),
    ],
    planStatus: [...may(kinds.PLANS, 'get'), patchStatus(kinds.PLANS)],
    optIn: providers.flatMap(({ permissions, improving = [], optIn }) => (optIn ? [...permissions, ...improving] : [])),
  };
}

export function describePermission({ verb, resource, subresource, namespace }: Permission): string {
  const what = `${kinds.qualifiedName(resource)}${subresource ? `/${subresource}` : ''}`;
  return `${verb} ${what}${namespace ? ` in ${namespace}` : ''}`;
}

const usesStatus = ({ spec }: Plan): boolean =>
  spec.maxInFlight !== undefined || spec.steps.some(({ coolDown }) => coolDown);

export async function examinePermissions(client: KubeClient, options: PermissionOptions): Promise<Finding[]> {
  const account = options.serviceAccount;
  const who = account ? `ServiceAccount ${account}` : 'The account that runs this command';
  const otherwise = account ? '' : ' or, if workers run as another account, name it with --service-account';
  const reinstall = `Upgrade the chart, or apply deploy/ again${otherwise}.`;
  const rights = workerPermissions(options);
  const review = async (
    level: typeof error,
    wanted: readonly Permission[],
    why = '',
    cure = reinstall,
  ): Promise<Finding[]> => {
    const allowed = await Promise.all(wanted.map((permission) => isAllowed(client, permission, account)));
    const refused = wanted.filter((_, index) => !allowed[index]).map(describePermission);
    return refused.length > 0 ? [level('permissions', `${who} may not: ${refused.join(', ')}.${why}`, cure)] : [];
  };

  // If plans cannot be read, the examination of the API says so.
  const plans = await client.list<Plan>(kinds.PLANS).catch(() => []);
  const namesOf = (uses: (plan: Plan) => boolean): string => some(plans.filter(uses).map((plan) => plan.metadata.name));
  const withStatus = namesOf(usesStatus);
  const optedIn = providerPermissions(options).flatMap(({ provider, permissions, improving = [], optIn }) => {
    const users = namesOf(({ spec }) => spec.steps.flatMap(providersOf).includes(provider));
    const why = ` These plans use ${provider.toLowerCase()}: ${users}.`;
    return optIn && users ? [{ permissions, improving, why, cure: `${optIn}${otherwise}.` }] : [];
  });
  try {
    const faults = await Promise.all([
      review(error, rights.always),
      review(warning, rights.accuracy, ' Workers run, but an order may differ from what its job needs.'),
      withStatus
        ? review(error, rights.planStatus, ` These plans keep turns or cool-downs in their status: ${withStatus}.`)
        : review(warning, plans.length > 0 ? rights.planStatus : [], ' Plans work, but show no status.'),
      ...optedIn.map(({ permissions, why, cure }) => review(error, permissions, why, cure)),
      ...optedIn.map(({ improving }) =>
        review(
          warning,
          improving,
          ' Workers run, but some kinds of job cannot be ordered, and a job that starts may cost another its nodes.',
        ),
      ),
    ]);
    return orOk('permissions', faults.flat(), `${who} may do all that a worker does.`);
  } catch (cause) {
    const cure = 'Run this as a cluster administrator, or in a worker’s pod without --service-account.';
    return [error('permissions', `Permissions cannot be reviewed (${messageOf(cause)}).`, cure)];
  }
}
