/** The nodes that can reach a pod's volumes, whether those exist or will be made for it. */
import type {
  V1NodeSelector,
  V1PersistentVolume,
  V1PersistentVolumeClaim,
  V1PersistentVolumeClaimSpec,
  V1PodSpec,
  V1StatefulSet,
  V1StorageClass,
} from '@kubernetes/client-node';
import { CLAIMS, PODS, STATEFUL_SETS, STORAGE_CLASSES, VOLUMES } from '../../kube/resources.ts';
import type { OrderJob } from '../provider.ts';
import { RefusalError } from '../refusal.ts';
import { orderIdOf } from './gang.ts';

const DEFAULT_CLASS = 'storageclass.kubernetes.io/is-default-class';

/** The names of the PersistentVolumeClaims that a pod uses. */
export function claimsOf(spec: V1PodSpec): string[] {
  return [...new Set((spec.volumes ?? []).flatMap((volume) => volume.persistentVolumeClaim?.claimName ?? []))];
}

async function storageClassOf({ client }: OrderJob, name: string | undefined): Promise<V1StorageClass | undefined> {
  if (name !== undefined) return name ? client.get<V1StorageClass>(STORAGE_CLASSES, { name }) : undefined;
  const createdAt = ({ metadata }: V1StorageClass): number => Date.parse(String(metadata?.creationTimestamp));
  const all = await client.list<V1StorageClass>(STORAGE_CLASSES);
  // Of several defaults, the API server takes the newest.
  return all
    .filter(({ metadata }) => metadata?.annotations?.[DEFAULT_CLASS] === 'true')
    .sort((a, b) => createdAt(b) - createdAt(a))[0];
}

async function reachOf(
  job: OrderJob,
  { volumeName, storageClassName }: V1PersistentVolumeClaimSpec = {},
): Promise<V1NodeSelector | undefined> {
  const volume = volumeName ? await job.client.get<V1PersistentVolume>(VOLUMES, { name: volumeName }) : undefined;
  if (volume) return volume.spec?.nodeAffinity?.required;
  const { allowedTopologies = [] } = (await storageClassOf(job, storageClassName)) ?? {};
  const nodeSelectorTerms = allowedTopologies.map(({ matchLabelExpressions = [] }) => ({
    matchExpressions: matchLabelExpressions.map(({ key, values }) => ({ key, operator: 'In', values })),
  }));
  return nodeSelectorTerms.length > 0 ? { nodeSelectorTerms } : undefined;
}

/** A StatefulSet's controller adds these to each pod, so its Workload does not show them. */
async function claimTemplatesOf({ client, workload, write }: OrderJob): Promise<V1PersistentVolumeClaim[]> {
  const name = workload.owners.find((owner) => owner.startsWith('statefulset/'))?.split('/')[1];
  if (name === undefined || write.stamp.terms?.shaping?.omit?.volumes) return [];
  const set = await client.get<V1StatefulSet>(STATEFUL_SETS, { namespace: workload.namespace, name });
  return set?.spec?.volumeClaimTemplates ?? [];
}

/** One for each volume that not every node can reach. */
export async function volumeReachesOf(job: OrderJob, podSet: string, spec: V1PodSpec): Promise<V1NodeSelector[]> {
  const { client, workload, write } = job;
  const named = claimsOf(spec).map(async (name) => {
    const claim = await client.get<V1PersistentVolumeClaim>(CLAIMS, { namespace: workload.namespace, name });
    if (claim) return claim;
    const reason = `PersistentVolumeClaim "${name}" of pod set "${podSet}" is missing, so the nodes that can use it are not known; create it, or set omit.volumes on the step`;
    throw new RefusalError(PODS.kind, `${orderIdOf(write.stamp)}-0-0`, reason);
  });
  const ephemeral = (spec.volumes ?? []).flatMap((volume) => volume.ephemeral?.volumeClaimTemplate ?? []);
  const claims = [...(await Promise.all(named)), ...ephemeral, ...(await claimTemplatesOf(job))];
  const reaches = await Promise.all(claims.map((claim) => reachOf(job, claim.spec)));
  return reaches.flatMap((reach) => reach ?? []);
}
