/** Storage whose volumes are made where their first pod is. It needs the controller `persistentvolume-binder`. */
import type { V1PersistentVolumeClaim } from '@kubernetes/client-node';
import type { KubeClient } from '../../src/kube/client.ts';
import { CLAIMS, VOLUMES, type KubeObject } from '../../src/kube/resources.ts';
import { HOSTNAME } from '../../tools/sandbox/fit.ts';
import { startLoop } from '../../tools/sandbox/stand-in.ts';

const STORAGE_CLASSES = { apiVersion: 'storage.k8s.io/v1', kind: 'StorageClass', plural: 'storageclasses' };
const PROVISIONER = 'disks.example.com';
const SIZE = { storage: '1Gi' };

export const claimSpec = (storageClassName: string) => ({
  storageClassName,
  accessModes: ['ReadWriteOnce'],
  resources: { requests: SIZE },
});

export function addStorageClass(client: KubeClient, name: string, key: string, values: string[]) {
  return client.create(STORAGE_CLASSES, {
    metadata: { name },
    provisioner: PROVISIONER,
    volumeBindingMode: 'WaitForFirstConsumer',
    allowedTopologies: [{ matchLabelExpressions: [{ key, values }] }],
  });
}

function volume(name: string, storageClassName: string, key: string, values: string[], claimRef: object) {
  const nodeAffinity = { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values }] }] } };
  const { accessModes } = claimSpec(storageClassName);
  const source = { csi: { driver: PROVISIONER, volumeHandle: name } };
  return {
    metadata: { name },
    spec: { ...source, storageClassName, accessModes, capacity: SIZE, nodeAffinity, claimRef },
  };
}

/** A claim in the jobs' namespace, and its volume, which only nodes with one of those labels can reach. */
export async function addBoundClaim(client: KubeClient, name: string, key: string, values: string[]) {
  const ref = { namespace: 'default', name };
  await client.create(VOLUMES, volume(name, '', key, values, ref));
  const metadata = { ...ref, annotations: { 'pv.kubernetes.io/bind-completed': 'yes' } };
  await client.create(CLAIMS, { metadata, spec: { ...claimSpec(''), volumeName: name } });
}

/** Makes a volume for each claim that the scheduler has chosen a node for. */
export function startProvisioner(client: KubeClient) {
  const served = new Set<string>();
  return startLoop<KubeObject & Pick<V1PersistentVolumeClaim, 'spec'>>(client, CLAIMS, {}, (claim) => {
    const { namespace, name, uid, annotations } = claim.metadata;
    const node = annotations?.['volume.kubernetes.io/selected-node'];
    if (!node || served.has(uid)) return undefined;
    const made = volume(uid, claim.spec!.storageClassName!, HOSTNAME, [node], { namespace, name, uid });
    return client.create(VOLUMES, made).then(() => (served.add(uid), claim));
  });
}
