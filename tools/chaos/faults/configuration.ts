/** Faults that an administrator causes: something is taken away, or a webhook stands in the way. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { CONFIGS, PLANS, PODS, TEMPLATES, type KubeObject, type Resource } from '../../../src/kube/resources.ts';
import { REQUESTS, type ProvisioningRequest } from '../../../src/providers/provisioning-request/api.ts';
import { startWebhook, build } from '../../sandbox/index.ts';
import type { Behaviour } from '../../sandbox/webhook.ts';
import type { Pod } from '../objects.ts';
import { WORKER_USER, grantPermissions, type Permission } from '../permissions.ts';
import { CONFIG_MANIFESTS, LOAD_NAMESPACE, PLAN_MANIFESTS, TENANTS } from '../setup.ts';
import type { FaultContext, FaultsOf } from './fault.ts';

/** Only rights that a worker can start without, since another lane may start one meanwhile. */
const PERMISSIONS: readonly Permission[] = [
  { resource: PLANS, verbs: ['get', 'list', 'watch'] },
  { resource: PLANS, verbs: ['patch'] },
  { resource: PODS, verbs: ['get', 'list', 'watch'] },
  { resource: PODS, verbs: ['create'] },
  { resource: PODS, verbs: ['delete', 'deletecollection'] },
  { resource: REQUESTS, verbs: ['create'] },
  { resource: REQUESTS, verbs: ['delete'] },
];

const ORDERED = [REQUESTS, TEMPLATES, PODS];
const INTERCEPTED = [...ORDERED.map(({ plural }) => plural), 'workloads/status'];

type Ordered = KubeObject & Partial<{ spec: ProvisioningRequest['spec'] & Pod['spec']; template: V1PodTemplateSpec }>;

/** Adds what a cluster's policies might: a label to everything, a parameter to a request and a toleration to a pod. */
function addDefaults({ metadata, spec, template }: Ordered): void {
  for (const each of template ? [metadata, (template.metadata ??= {})] : [metadata])
    each.labels = { ...each.labels, 'example.com/team': 'research' };
  if (spec?.provisioningClassName) spec.parameters = { ...spec.parameters, costCenter: 'research' };
  else if (spec) spec.tolerations = [...(spec.tolerations ?? []), { key: 'example.com/shared', operator: 'Exists' }];
}

async function takeAway(context: FaultContext, resource: Resource, all: readonly build.Manifest[]): Promise<void> {
  const { cluster, random, announce, wait, exclusively } = context;
  const manifests = random.pick([all, [random.pick(all)]]);
  await exclusively(async () => {
    announce(manifests.map(({ metadata }) => metadata.name).join(', '));
    for (const { metadata } of manifests) await cluster.client.delete(resource, metadata);
  });
  await wait(3, 8);
  await exclusively(() => Promise.all(manifests.map((manifest) => cluster.client.create(resource, manifest))));
}

async function intercept(context: FaultContext, resources: string[], behaviour: Behaviour<Ordered>): Promise<void> {
  const { cluster, announce, wait, exclusively } = context;
  const namespaces = [LOAD_NAMESPACE, ...TENANTS, build.PLACEHOLDER_NAMESPACE];
  const webhooks = await exclusively(() => {
    const refused = 'mutate' in behaviour ? [] : ORDERED.filter(({ plural }) => resources.includes(plural));
    announce(
      resources.join(', '),
      refused.map(({ kind }) => kind),
    );
    return Promise.all(
      resources.map((resource) => startWebhook(cluster, { ...behaviour, resource, namespaces, user: WORKER_USER })),
    );
  });
  await wait(3, 8);
  await exclusively(() => Promise.all(webhooks.map((webhook) => webhook.stop())));
}

export const CONFIGURATION_FAULTS: FaultsOf<'configuration'> = {
  'config-away': (context) => takeAway(context, CONFIGS, CONFIG_MANIFESTS),
  'plan-away': (context) => takeAway(context, PLANS, PLAN_MANIFESTS),
  'permission-away': async ({ cluster, fleet, random, announce, wait, exclusively }) => {
    const permission = random.pick(PERMISSIONS);
    const { resource, verbs } = permission;
    // A worker makes no placeholder that it could not see.
    const refuses = verbs.includes('create') || (resource === PODS && verbs.includes('watch'));
    await exclusively(() => {
      announce(`${verbs.join(', ')} on ${resource.plural}`, refuses ? [resource.kind] : []);
      return grantPermissions(cluster.client, permission);
    });
    // The server checks the right to watch only when a watch opens.
    if (verbs.includes('watch')) for (const { toApiServer } of fleet.members) toApiServer.disconnect();
    await wait(4, 12);
    await exclusively(() => grantPermissions(cluster.client));
  },
  'webhook-mutate': (context) =>
    intercept(
      context,
      ORDERED.map(({ plural }) => plural),
      { mutate: addDefaults },
    ),
  'webhook-refuse': (context) =>
    intercept(context, [context.random.pick(INTERCEPTED)], { refuse: 'A policy forbids this for now' }),
  'webhook-hang': (context) => intercept(context, [context.random.pick(INTERCEPTED)], { hang: true }),
};
