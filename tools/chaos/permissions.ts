/** The workers' rights. They come from a ClusterRole, so that a fault can take one away. */
import type { KubeClient, Verb } from '../../src/kube/client.ts';
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';

/** The sandbox's user who has only what RBAC grants. */
export const WORKER_USER = 'nobody';

export interface Permission {
  readonly resource: kinds.Resource;
  readonly verbs: readonly Verb[];
}

const apiGroup = 'rbac.authorization.k8s.io';
const ROLES = { apiVersion: `${apiGroup}/v1`, kind: 'ClusterRole', plural: 'clusterroles' };
const BINDINGS = { apiVersion: `${apiGroup}/v1`, kind: 'ClusterRoleBinding', plural: 'clusterrolebindings' };
const VERBS: readonly Verb[] = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];
const RESOURCES = [REQUESTS, ...Object.values(kinds)].filter((each): each is kinds.Resource => 'plural' in each);

/** Lets the workers do anything to every kind that usher knows, but for `withheld`. */
export async function grantPermissions(client: KubeClient, withheld?: Permission): Promise<void> {
  const metadata = { name: 'usher-chaos' };
  const rules = RESOURCES.map((resource) => ({
    apiGroups: [kinds.groupOf(resource)],
    resources: [resource.plural, `${resource.plural}/status`],
    verbs: VERBS.filter((verb) => resource !== withheld?.resource || !withheld.verbs.includes(verb)),
  }));
  await client.apply(ROLES, { metadata, rules }, 'usher-chaos');
  const roleRef = { apiGroup, kind: ROLES.kind, name: metadata.name };
  await client.apply(BINDINGS, { metadata, roleRef, subjects: [{ kind: 'User', name: WORKER_USER }] }, 'usher-chaos');
}
