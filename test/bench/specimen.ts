/** One Workload that a real worker takes through a real API server, kept at each step to be copied. */
import { hash } from 'node:crypto';
import * as kinds from '../../src/kube/resources.ts';
import type { Workload } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import { answer, build, createAll, reserve, waitFor } from '../../tools/sandbox/index.ts';
import { scoped } from '../../tools/sandbox/scope.ts';
import { startFleet } from './fleet.ts';
import { startStage, trainingJob } from './stage.ts';

const NAME = 'train-specimen';
const NAMESPACE = 'team-specimen';
export const NAMESPACES = Array.from({ length: 100 }, (_, index) => `team-${index}`);
export const RESERVATION = { checks: ['usher'], clusterQueue: 'usher', flavor: 'default' };
export const PROVISIONED = { type: 'Provisioned', message: 'Capacity is provisioned' } as const;

export type Specimen = Awaited<ReturnType<typeof capture>>;

function capture() {
  return scoped(async (defer) => {
    const { cluster } = await startStage(defer);
    const { client } = cluster;
    const { guard } = await startFleet(defer, { kubeconfig: cluster.kubeconfigFor('usher') });
    const some = <T extends kinds.KubeObject>(resource: kinds.Resource, count = 1) => {
      const probe = async () => {
        const found = await client.list<T>(resource, { namespace: NAMESPACE });
        return found.length === count && found;
      };
      return waitFor(`the specimen's ${resource.plural}`, probe, { guard });
    };
    const saying = (message: string) => {
      const probe = async () =>
        (await some<Workload>(kinds.WORKLOADS)).find((one) => one.status?.admissionChecks?.[0]?.message === message);
      return waitFor(`the specimen's check to say "${message}"`, probe, { guard });
    };

    await createAll(client, build.namespace(NAMESPACE), trainingJob(NAME, 'usher', NAMESPACE));
    await reserve(client, { namespace: NAMESPACE, name: NAME }, RESERVATION);
    const { metadata } = (await some(REQUESTS))[0]!;
    const message = 'Capacity is not found yet; the autoscaler will try again';
    const request = await answer(client, metadata, { type: 'Accepted', message });
    const workload = await saying(message);
    const provisioned: ProvisioningRequest = await answer(client, metadata, PROVISIONED);
    const ready = await saying(PROVISIONED.message);
    const catalog = new Map<kinds.Resource, kinds.KubeObject[]>();
    for (const resource of [kinds.ADMISSION_CHECKS, kinds.CONFIGS, kinds.PLANS, kinds.FLAVORS])
      catalog.set(resource, await client.list(resource));
    const template = { apiVersion: 'v1', kind: 'PodTemplate', ...(await some(kinds.TEMPLATES))[0]! };
    const events = await some(kinds.EVENTS, 2);
    return { workload, request, template, provisioned, ready, events, catalog };
  });
}

let captured: Promise<Specimen> | undefined;
export const specimen = () => (captured ??= capture());

export interface Identity {
  readonly namespace: string;
  readonly name: string;
  readonly workloadUid: string;
  readonly templateUid: string;
  readonly requestUid: string;
  readonly resourceVersion: string;
}

export function identityOf(index: number): Identity {
  const digits = hash('sha512', `${index}`);
  const uid = (from: number) => digits.slice(from, from + 32).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  return {
    namespace: NAMESPACES[index % NAMESPACES.length]!,
    name: `train-${String(index).padStart(7, '0')}-${digits.slice(-5)}`,
    workloadUid: uid(0),
    templateUid: uid(32),
    requestUid: uid(64),
    resourceVersion: `${1_000_000 + index}`,
  };
}

/** Gives `part` of the specimen as JSON, under another identity wherever that occurs, stamps included. */
export function copier({ workload, template, request }: Specimen, part: object) {
  const fields = new Map<string, keyof Identity>([
    [NAMESPACE, 'namespace'],
    [NAME, 'name'],
    [workload.metadata.uid, 'workloadUid'],
    [template.metadata.uid, 'templateUid'],
    [request.metadata.uid, 'requestUid'],
    ['VERSION', 'resourceVersion'],
  ]);
  const text = JSON.stringify(part, (key, value) => (key === 'resourceVersion' ? 'VERSION' : value));
  const pieces = text.split(new RegExp(`(${[...fields.keys()].join('|')})`));
  return (identity: Identity) => pieces.map((piece, at) => (at % 2 ? identity[fields.get(piece)!] : piece)).join('');
}
