/** The workers' rights: the chart's own roles, from which a fault can take one right away. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { V1PolicyRule } from '@kubernetes/client-node';
import { parseAllDocuments } from 'yaml';
import type { KubeClient, Verb } from '../../src/kube/client.ts';
import type { Resource } from '../../src/kube/resources.ts';
import { PACKAGE_ROOT, type build } from '../sandbox/index.ts';

/** The sandbox's user who has only what RBAC grants. */
export const WORKER_USER = 'nobody';

export interface Permission {
  readonly resource: Resource;
  readonly verbs: readonly Verb[];
}

type RoleOrBinding = build.Manifest & { rules?: V1PolicyRule[] };

/** `npm run manifests` writes these from the chart, so reading them needs no Helm. */
const MANIFESTS = ['deploy/base/rbac.yaml', 'deploy/placeholders/placeholders.yaml'];

function rolesAndBindings(): RoleOrBinding[] {
  return MANIFESTS.flatMap((file) => parseAllDocuments(readFileSync(join(PACKAGE_ROOT, file), 'utf8')))
    .map((document) => document.toJS() as RoleOrBinding)
    .filter(({ apiVersion }) => apiVersion.startsWith('rbac.authorization.k8s.io/'));
}

/** One rule for each resource, so that the others keep the verbs that one loses. */
function without(withheld: Permission | undefined, { resources = [], ...rule }: V1PolicyRule): V1PolicyRule[] {
  return resources.flatMap((resource) => {
    const lost: readonly string[] =
      withheld && resource.split('/')[0] === withheld.resource.plural ? withheld.verbs : [];
    const verbs = rule.verbs.filter((verb) => !lost.includes(verb));
    return verbs.length > 0 ? { ...rule, resources: [resource], verbs } : [];
  });
}

/** The placeholders' namespace must exist. */
export async function grantPermissions(client: KubeClient, withheld?: Permission): Promise<void> {
  for (const { rules, ...object } of rolesAndBindings()) {
    const { apiVersion, kind } = object;
    const content = rules
      ? { rules: rules.flatMap((rule) => without(withheld, rule)) }
      : { subjects: [{ kind: 'User', name: WORKER_USER }] };
    await client.apply(
      { apiVersion, kind, plural: `${kind.toLowerCase()}s` },
      { ...object, ...content },
      'usher-chaos',
    );
  }
}
