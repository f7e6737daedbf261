/** Compact stand-ins for the published CRDs: open schemas, but for what decides how an apply merges, and the defaults. */
import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Draft } from '../../src/kube/client.ts';
import * as kinds from '../../src/kube/resources.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { UserError, messageOf } from '../../src/util/errors.ts';
import { TOPOLOGIES } from './kinds.ts';

type Fields = Record<string, object>;

export interface Crd extends Draft {
  spec: { group: string; names: { kind: string; plural: string }; versions: { name: string; storage: boolean }[] };
}

const text = { type: 'string' };
const integer = (fallback?: number): object => ({ type: 'integer', default: fallback });
const open = (properties?: Fields, required?: string[]): object => ({
  type: 'object',
  'x-kubernetes-preserve-unknown-fields': true,
  properties,
  required,
});

function listBy(keys: string[], fields: Fields = {}, required = keys): object {
  const items = open({ ...Object.fromEntries(keys.map((key) => [key, text])), ...fields }, required);
  return { type: 'array', 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': keys, items };
}

const message = { ...text, maxLength: 32_768 };
const conditions = listBy(['type'], { message }, ['type', 'status', 'reason', 'message', 'lastTransitionTime']);
const podSetName = { ...text, default: 'main' };

const WORKLOAD_SPEC = open({
  active: { type: 'boolean', default: true },
  podSets: listBy(['name'], { name: podSetName, count: integer(1), template: open() }, ['template']),
  preemptionGates: listBy(['name']),
});

const WORKLOAD_STATUS = {
  admission: open({ podSetAssignments: listBy(['name'], { name: podSetName }, []) }),
  admissionChecks: listBy(
    ['name'],
    {
      message,
      state: { ...text, enum: ['Pending', 'Ready', 'Retry', 'Rejected'] },
      podSetUpdates: { type: 'array', items: open() },
    },
    ['name', 'state', 'message', 'lastTransitionTime'],
  ),
  requeueState: open({ count: integer(), requeueAt: text }),
  schedulingStats: open({ evictions: listBy(['reason', 'underlyingCause']) }),
  preemptionGates: listBy(['name']),
  reclaimablePods: listBy(['name']),
  resourceRequests: listBy(['name']),
  unhealthyNodes: listBy(['name']),
};

const RETRY_STRATEGY = {
  ...open({ backoffLimitCount: integer(3), backoffBaseSeconds: integer(60), backoffMaxSeconds: integer(1800) }),
  default: {},
};

const REQUEST_SPEC = {
  ...open(
    {
      provisioningClassName: text,
      podSets: { type: 'array', minItems: 1, maxItems: 32, items: open({ count: { type: 'integer', minimum: 1 } }) },
      parameters: { type: 'object', maxProperties: 100, additionalProperties: { ...text, maxLength: 255 } },
    },
    ['provisioningClassName', 'podSets'],
  ),
  'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'the spec is immutable' }],
};

interface Shape {
  readonly namespaced?: boolean;
  readonly shortNames?: string[];
  readonly spec?: object;
  readonly status?: Fields;
  /** JSONPaths by heading, for `kubectl get`. */
  readonly columns?: Record<string, string>;
}

function crd(resource: kinds.Resource, { namespaced, shortNames, spec = open(), status, columns }: Shape): Crd {
  const group = kinds.groupOf(resource);
  const properties = { spec, status: open({ conditions, ...status }) };
  const version = {
    name: resource.apiVersion.slice(group.length + 1),
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: 'object', properties } },
    additionalPrinterColumns: [
      ...Object.entries(columns ?? {}).map(([name, jsonPath]) => ({ name, jsonPath, ...text })),
      { name: 'Age', jsonPath: '.metadata.creationTimestamp', type: 'date' },
    ],
  };
  const names = { kind: resource.kind, plural: resource.plural, shortNames };
  const definition = { group, names, scope: namespaced ? 'Namespaced' : 'Cluster', versions: [version] };
  return { metadata: { name: kinds.qualifiedName(resource) }, spec: definition };
}

const statusOf = (type: string): string => `.status.conditions[?(@.type=="${type}")].status`;

export const COMPACT_CRDS: readonly Crd[] = [
  crd(kinds.WORKLOADS, {
    namespaced: true,
    shortNames: ['kwl'],
    spec: WORKLOAD_SPEC,
    status: WORKLOAD_STATUS,
    columns: { Queue: '.spec.queueName', Check: '.status.admissionChecks[0].state', Admitted: statusOf('Admitted') },
  }),
  crd(REQUESTS, {
    namespaced: true,
    shortNames: ['provreq'],
    spec: REQUEST_SPEC,
    columns: { Class: '.spec.provisioningClassName', Provisioned: statusOf('Provisioned'), Failed: statusOf('Failed') },
  }),
  crd(kinds.ADMISSION_CHECKS, { shortNames: ['ac'], columns: { Active: statusOf('Active') } }),
  crd(kinds.CONFIGS, { shortNames: ['prc'], spec: open({ retryStrategy: RETRY_STRATEGY }, ['provisioningClassName']) }),
  crd(kinds.FLAVORS, {}),
  crd(TOPOLOGIES, {}),
  crd(kinds.CLUSTER_QUEUES, { shortNames: ['cq'] }),
  crd(kinds.LOCAL_QUEUES, { namespaced: true, shortNames: ['lq'] }),
];

/** The CRDs among a directory's YAML files. */
export function readCrds(directory: string): Crd[] {
  try {
    return readdirSync(directory)
      .filter((file) => /\.ya?ml$/.test(file))
      .flatMap((file) => parseAllDocuments(readFileSync(join(directory, file), 'utf8')))
      .map((document) => document.toJS() as Crd | null)
      .filter((object): object is Crd => object?.kind === kinds.CRDS.kind);
  } catch (error) {
    throw new UserError(`Cannot read CRDs from ${directory} (${messageOf(error)}); name a directory of YAML files.`);
  }
}

export function resourceOf({ spec }: Crd): kinds.Resource {
  const version = spec.versions.find(({ storage }) => storage)?.name;
  return { apiVersion: `${spec.group}/${version}`, kind: spec.names.kind, plural: spec.names.plural };
}
