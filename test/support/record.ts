/** What the API server says has happened, from its watches and its audit log. */
import { readFileSync } from 'node:fs';
import type { KubeClient } from '../../src/kube/client.ts';
import { keyOf, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { Watch } from '../../src/kube/watch.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import type { Cluster } from '../../tools/sandbox/index.ts';

export class Mirror<T extends KubeObject> {
  readonly #current = new Map<string, T>();
  readonly #history: { object: T; deleted: boolean; at: number }[] = [];
  readonly watch: Watch<T>;

  constructor(client: KubeClient, resource: Resource) {
    this.watch = new Watch<T>(client, {
      resource,
      keys: () => this.#current.keys(),
      onObject: (key, object) => {
        this.#current.set(key, object);
        this.#history.push({ object, deleted: false, at: Date.now() });
      },
      onDelete: (key, last) => {
        this.#history.push({ object: last ?? this.#current.get(key)!, deleted: true, at: Date.now() });
        this.#current.delete(key);
      },
    });
  }

  get(namespace: string | undefined, name: string) {
    return this.#current.get(keyOf({ namespace, name }));
  }

  in(namespace: string) {
    return [...this.#current.values()].filter(({ metadata }) => metadata.namespace === namespace);
  }

  history(namespace: string | undefined) {
    return this.#history.filter(({ object }) => object.metadata.namespace === namespace);
  }

  /** Each object that has existed, as it was first seen. */
  created(namespace: string) {
    const versions = this.history(namespace).map(({ object }) => object);
    return versions.filter(
      (object, index) => versions.findIndex((other) => other.metadata.uid === object.metadata.uid) === index,
    );
  }
}

export interface AuditedCall {
  /** Such as `patch workloads/status`. */
  readonly what: string;
  readonly verb: string;
  readonly namespace?: string;
  readonly code: number;
  readonly uri: string;
}

export function auditedCalls(cluster: Cluster, user = 'usher'): AuditedCall[] {
  // The last line may be half written.
  const entries = readFileSync(cluster.auditLogPath, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line));
  return entries
    .filter((entry) => entry.user.username === user && entry.stage === 'ResponseComplete' && entry.objectRef)
    .map(({ verb, objectRef, responseStatus, requestURI }) => ({
      what: `${verb} ${[objectRef.resource, objectRef.subresource].filter(Boolean).join('/')}`,
      verb,
      namespace: objectRef.namespace,
      code: responseStatus.code,
      uri: requestURI,
    }));
}

export function isWrite({ verb }: AuditedCall) {
  return !['get', 'list', 'watch'].includes(verb);
}

export type KubeEvent = KubeObject & { type: string; reason: string; note: string; reportingController?: string };
export type PodTemplate = KubeObject & {
  template: NonNullable<NonNullable<Workload['spec']>['podSets']>[0]['template'];
};
