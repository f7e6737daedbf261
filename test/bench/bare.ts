/** The writes of one admission, every party's, sent one after another: no read, no watch and no decision. */
import { METADATA_ONLY } from '../../src/kube/client.ts';
import { EVENTS, TEMPLATES, WORKLOADS, type KubeObject, type Resource } from '../../src/kube/resources.ts';
import { DEFAULT_CONTROLLER_NAME } from '../../src/kueue/objects.ts';
import { REQUESTS } from '../../src/providers/provisioning-request/api.ts';
import { admitting, applyMove, reserving, setCondition } from '../../tools/sandbox/index.ts';
import { PROVISIONED, RESERVATION, copier, identityOf, type Identity, type Specimen } from './specimen.ts';
import type { Stage } from './stage.ts';

export function bareAdmission({ cluster, submit }: Stage, specimen: Specimen) {
  const [usher, kueue] = [cluster.clientFor('usher'), cluster.clientFor('kueue')];
  const autoscaler = cluster.clientFor('autoscaler');
  const creator = (resource: Resource, { metadata, ...rest }: KubeObject) => {
    const { namespace, name, labels, annotations, ownerReferences } = metadata;
    const own = { namespace, name, labels, annotations, ownerReferences };
    const copy = copier(specimen, { ...rest, metadata: own, status: undefined });
    return (identity: Identity) => usher.create(resource, JSON.parse(copy(identity)), { headers: METADATA_ONLY });
  };
  const [createTemplate, createRequest] = [creator(TEMPLATES, specimen.template), creator(REQUESTS, specimen.request)];
  const createEvents = specimen.events.map((event) => creator(EVENTS, event));
  const readyChecks = copier(specimen, specimen.ready.status!.admissionChecks!);
  const provisioned = {};
  setCondition(provisioned, PROVISIONED.type, true, PROVISIONED.type, PROVISIONED.message);
  const [subresource, namespace, unused] = ['status', 'default', identityOf(0)];

  return async (name: string) => {
    const reserved = await applyMove(kueue, await submit(name, 'usher'), reserving(RESERVATION));
    const { uid, resourceVersion } = reserved.metadata;
    const identity = { ...unused, namespace, name, workloadUid: uid };
    const template = await createTemplate(identity);
    const { metadata: request } = await createRequest({ ...identity, templateUid: template.metadata.uid });
    const answer = { metadata: { resourceVersion: request.resourceVersion }, status: provisioned };
    await autoscaler.merge(REQUESTS, request, answer, { subresource });
    const status = { admissionChecks: JSON.parse(readyChecks(identity)) };
    const ready = { metadata: { namespace, name, uid, resourceVersion }, status };
    const more = { subresource, headers: METADATA_ONLY };
    const { metadata } = await usher.apply(WORKLOADS, ready, DEFAULT_CONTROLLER_NAME, more);
    await applyMove(kueue, { metadata, status: { ...reserved.status, ...status } }, admitting);
    for (const create of createEvents) await create(identity);
  };
}
