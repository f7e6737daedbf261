/** Callers that have only the rights that a test gives them. */
import { waitFor, type Cluster } from '../../tools/sandbox/index.ts';

export interface Rule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
}

const resource = (apiVersion: string, kind: string) => ({ apiVersion, kind, plural: `${kind.toLowerCase()}s` });
const ACCOUNTS = resource('v1', 'ServiceAccount');
const ROLES = resource('rbac.authorization.k8s.io/v1', 'ClusterRole');
const BINDINGS = resource('rbac.authorization.k8s.io/v1', 'ClusterRoleBinding');
const REVIEWS = resource('authorization.k8s.io/v1', 'SubjectAccessReview');

const EDIT = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];

/** What Kueue's batch-admin role grants on the kinds that the sandbox has. It cannot read checks, plans or events. */
export const BATCH_ADMIN: readonly Rule[] = [
  {
    apiGroups: ['kueue.x-k8s.io'],
    resources: ['workloads', 'clusterqueues', 'localqueues', 'resourceflavors'],
    verbs: EDIT,
  },
  {
    apiGroups: ['kueue.x-k8s.io'],
    resources: ['workloads/status', 'clusterqueues/status', 'localqueues/status'],
    verbs: ['get'],
  },
  { apiGroups: ['batch'], resources: ['jobs'], verbs: EDIT },
];

export async function createAccount({ client, kubeconfigFor }: Cluster, name: string, rules: readonly Rule[]) {
  const ref = { namespace: 'default', name };
  const user = `system:serviceaccount:default:${name}`;
  await client.create(ACCOUNTS, { metadata: ref });
  await client.create(BINDINGS, {
    metadata: { name },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name },
    subjects: [{ kind: 'ServiceAccount', ...ref }],
  });
  const { status } = await client.send<{ status: { token: string } }>({
    verb: 'create',
    resource: ACCOUNTS,
    ref,
    subresource: 'token',
    body: JSON.stringify({ apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: {} }),
  });

  let grants = 0;
  /** Replaces its rights, and resolves once they are in force: a made-up right among them shows when. */
  const grant = async (rights: readonly Rule[]) => {
    const marker = `grant-${++grants}`;
    const all = [...rights, { apiGroups: ['marker.example.com'], resources: [marker], verbs: ['approve'] }];
    await client.apply(ROLES, { metadata: { name }, rules: all }, 'usher-test');
    const spec = { user, resourceAttributes: { group: 'marker.example.com', resource: marker, verb: 'approve' } };
    const review = () => client.create<{ status: { allowed: boolean } }>(REVIEWS, { metadata: {}, spec });
    await waitFor('the rights to be in force', async () => (await review()).status.allowed);
  };
  await grant(rules);
  return { user, grant, kubeconfig: (server?: string) => kubeconfigFor({ token: status.token }, server) };
}
