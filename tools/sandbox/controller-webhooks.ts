/** The admission webhooks of a real controller on loopback, at the paths that controller-runtime gives them. */
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Draft } from '../../src/kube/client.ts';
import { groupOf, type Resource } from '../../src/kube/resources.ts';
import { messageOf } from '../../src/util/errors.ts';
import type { Cluster } from './cluster.ts';
import { LOOPBACK, freePort } from './ports.ts';
import { webhookConfigurations } from './webhook.ts';

export interface Hook {
  readonly resource: Resource;
  /** By default, creations and updates of the object itself. */
  readonly validates?: { readonly operations?: readonly string[]; readonly resources?: readonly string[] };
  readonly objectSelector?: object;
}

/** The API server's own certificate is good for loopback, so a webhook can serve with it. */
export function lendCertificate(cluster: Cluster, directory: string): void {
  mkdirSync(directory, { recursive: true });
  for (const part of ['key', 'crt'])
    copyFileSync(join(cluster.directory, `apiserver.${part}`), join(directory, `tls.${part}`));
}

interface Listeners {
  readonly port: number;
  readonly isReady: () => Promise<boolean>;
  /** The fields that every controller-runtime Configuration has. */
  readonly settings: object;
}

/** Ports on loopback for a controller's webhooks and probes, with a certificate. */
export async function listenersFor(cluster: Cluster, name: string): Promise<Listeners> {
  const [port, probes] = [await freePort(), `${LOOPBACK}:${await freePort()}`];
  const certDir = join(cluster.directory, `${name}-certs`);
  lendCertificate(cluster, certDir);
  const settings = {
    health: { healthProbeBindAddress: probes },
    metrics: { bindAddress: '0' },
    webhook: { host: LOOPBACK, port, certDir },
    leaderElection: { leaderElect: false },
    internalCertManagement: { enable: false },
  };
  return { port, settings, isReady: async () => (await fetch(`http://${probes}/readyz`)).ok };
}

/** Each kind gets a mutating and a validating webhook, in configurations called `name`. */
export async function installWebhooks(cluster: Cluster, name: string, port: number, hooks: Hook[]): Promise<void> {
  const caBundle = readFileSync(join(cluster.directory, 'apiserver.crt')).toString('base64');
  for (const [kind, verb] of [
    ['Mutating', 'mutate'],
    ['Validating', 'validate'],
  ] as const) {
    const webhooks = hooks.map(({ resource, validates, objectSelector }) => {
      const [group, version] = [groupOf(resource), resource.apiVersion.split('/').at(-1)];
      const singular = resource.kind.toLowerCase();
      const path = [verb, group.replaceAll('.', '-'), version, singular].join('-');
      const writes =
        verb === 'mutate' ? { operations: ['CREATE'] } : { operations: ['CREATE', 'UPDATE'], ...validates };
      return {
        name: `${verb}.${singular}.${name}.x-k8s.io`,
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { caBundle, url: `https://${LOOPBACK}:${port}/${path}` },
        rules: [{ apiGroups: [group], apiVersions: [version], resources: [resource.plural], ...writes }],
        objectSelector,
      };
    });
    await cluster.client.apply(webhookConfigurations(kind), { metadata: { name }, webhooks }, 'usher-sandbox');
  }
}

/** The API server takes a moment to pick a webhook up. This tells whether one refuses the object yet. */
export function isDenied({ client }: Cluster, resource: Resource, invalid: Draft): Promise<boolean> {
  return client.create(resource, invalid, { query: { dryRun: 'All' } }).then(
    () => false,
    (error: unknown) => messageOf(error).includes('denied the request'),
  );
}
