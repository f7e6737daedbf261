/** An admission webhook on loopback that changes, refuses or holds up writes to one resource. */
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { hasCode } from '../../src/kube/errors.ts';
import { NAMESPACES, type Resource } from '../../src/kube/resources.ts';
import type { Cluster } from './cluster.ts';
import { LOOPBACK } from './ports.ts';
import { waitFor } from './wait.ts';

export function webhookConfigurations(kind: 'Mutating' | 'Validating'): Resource {
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: `${kind}WebhookConfiguration`,
    plural: `${kind.toLowerCase()}webhookconfigurations`,
  };
}

/** `mutate` edits the object in place. A write that hangs fails after 30 s, or goes through when the webhook stops. */
export type Behaviour<T> =
  { readonly mutate: (object: T) => void } | { readonly refuse: string } | { readonly hang: true };

export type WebhookOptions<T> = Behaviour<T> & {
  /** Such as `podtemplates` or `workloads/status`. */
  readonly resource: string;
  readonly namespaces: readonly string[];
  /** Leaves every other user's writes alone. */
  readonly user?: string;
  readonly operations?: readonly ('CREATE' | 'UPDATE' | 'DELETE')[];
};

export interface Webhook {
  /** How many writes it has been asked about. */
  readonly calls: () => number;
  /** Resolves once the API server no longer asks it. A second call does nothing. */
  readonly stop: () => Promise<void>;
}

interface Review<T> {
  readonly request: { readonly uid: string; readonly object: T };
}

const PROBE_CODE = 418;

function mutation<T extends object>(object: T, mutate: (object: T) => void): object {
  const before = new Map(Object.entries(structuredClone(object)));
  mutate(object);
  const patch = Object.entries(object as Record<string, unknown>)
    .filter(([field, value]) => !isDeepStrictEqual(value, before.get(field)))
    .map(([field, value]) => ({ op: 'add', path: `/${field}`, value }));
  return { allowed: true, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

/** The second webhook refuses one marked namespace, so that a dry run shows when the first is in force. */
function webhooksFor<T>(name: string, url: string, cert: Buffer, options: WebhookOptions<T>): object[] {
  const { resource, namespaces, user, operations = ['CREATE', 'UPDATE'] } = options;
  const webhook = (path: string, resources: string[], verbs: readonly string[]): object => ({
    name: `${path}.sandbox.kueue-usher.dev`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
    clientConfig: { caBundle: cert.toString('base64'), url: `${url}/${path}` },
    rules: [{ apiGroups: ['*'], apiVersions: ['*'], resources, operations: verbs }],
  });
  return [
    {
      ...webhook('review', [resource], operations),
      namespaceSelector: {
        matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values: namespaces }],
      },
      matchConditions: user && [{ name: 'user', expression: `request.userInfo.username == ${JSON.stringify(user)}` }],
    },
    { ...webhook('probe', [NAMESPACES.plural], ['CREATE']), objectSelector: { matchLabels: { probe: name } } },
  ];
}

/** Resolves once it is in force. */
export async function startWebhook<T extends object>(cluster: Cluster, options: WebhookOptions<T>): Promise<Webhook> {
  const { client, directory } = cluster;
  const name = `webhook-${randomUUID()}`;
  const stopping = new AbortController();
  const stopped = once(stopping.signal, 'abort');
  let calls = 0;

  const decide = async (object: T): Promise<object> => {
    calls += 1;
    if ('hang' in options) await stopped;
    if ('hang' in options || stopping.signal.aborted) return { allowed: true };
    if ('refuse' in options) return { allowed: false, status: { code: 403, message: options.refuse } };
    return mutation(object, options.mutate);
  };
  // The API server's own certificate is good for loopback.
  const cert = readFileSync(join(directory, 'apiserver.crt'));
  const server = createServer({ cert, key: readFileSync(join(directory, 'apiserver.key')) }, (incoming, outgoing) => {
    const respond = async (): Promise<void> => {
      const { request } = (await json(incoming)) as Review<T>;
      const isProbe = incoming.url?.startsWith('/probe');
      const verdict = isProbe ? { allowed: false, status: { code: PROBE_CODE } } : await decide(request.object);
      const response = { uid: request.uid, ...verdict };
      outgoing.setHeader('content-type', 'application/json');
      outgoing.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response }));
    };
    respond().catch(() => outgoing.destroy());
  });
  // Node closes an idle connection after 5 s. If the API server reuses it just then, the write fails.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, LOOPBACK).unref(), 'listening');

  const isInForce = (): Promise<boolean> =>
    client.create(NAMESPACES, { metadata: { name, labels: { probe: name } } }, { query: { dryRun: 'All' } }).then(
      () => false,
      (error: unknown) => hasCode(error, PROBE_CODE) || Promise.reject(error),
    );
  const url = `https://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  const configurations = webhookConfigurations('Mutating');
  await client.create(configurations, { metadata: { name }, webhooks: webhooksFor(name, url, cert, options) });
  await waitFor('a webhook to be in force', isInForce);
  return {
    calls: () => calls,
    stop: async () => {
      if (stopping.signal.aborted) return;
      stopping.abort();
      await waitFor('a webhook to go', async () => {
        await client.delete(configurations, { name });
        return !(await isInForce());
      });
      server.close();
    },
  };
}
