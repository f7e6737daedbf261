/** The part of a pod that decides where it fits. */
import type { V1Container, V1ContainerPort, V1PodSpec, V1Volume } from '@kubernetes/client-node';
import { isSidecar } from './requests.ts';

const POD_FIELDS = [
  'affinity',
  'hostNetwork',
  'nodeName',
  'nodeSelector',
  'os',
  'overhead',
  'preemptionPolicy',
  'priority',
  'priorityClassName',
  'resourceClaims',
  'resources',
  'runtimeClassName',
  'schedulerName',
  'tolerations',
  'topologySpreadConstraints',
] as const;

/** The kinds of volume that the scheduler looks at, each with the field that says which disk it is. */
const DISKS = {
  persistentVolumeClaim: 'claimName',
  awsElasticBlockStore: 'volumeID',
  azureDisk: 'diskURI',
  cinder: 'volumeID',
  gcePersistentDisk: 'pdName',
  iscsi: 'iqn',
  portworxVolume: 'volumeID',
  rbd: 'monitors',
  vsphereVolume: 'volumePath',
} as const;

/** Those of the fields that are set. */
export function pick<T extends object, K extends keyof T>(source: T, fields: readonly K[]): Pick<T, K> {
  const picked = {} as Pick<T, K>;
  for (const field of fields) if (source[field] != null) picked[field] = source[field];
  return picked;
}

/** What the scheduler sees of a volume, or nothing if the volume works on any node. */
export function placementOf(volume: V1Volume): Omit<V1Volume, 'name'> | undefined {
  if (volume.ephemeral) {
    const claim = volume.ephemeral.volumeClaimTemplate?.spec ?? {};
    const spec = pick(claim, ['accessModes', 'resources', 'selector', 'storageClassName']);
    return { ephemeral: { volumeClaimTemplate: { spec } } };
  }
  for (const [kind, field] of Object.entries(DISKS)) {
    const source = volume[kind as keyof typeof DISKS] as Record<string, unknown> | undefined;
    if (source) return { [kind]: pick(source, [field]) };
  }
  return undefined;
}

/** On the host's network, every port of a container is a port of the host. */
function hostPortsIn(container: V1Container, { hostNetwork }: V1PodSpec): V1ContainerPort[] {
  return (container.ports ?? []).filter((port) => hostNetwork || port.hostPort);
}

/** The ports that the pod holds on its node. The scheduler does not count those of an init container that ends. */
export function hostPortsOf(spec: V1PodSpec): V1ContainerPort[] {
  return [...(spec.initContainers ?? []).filter(isSidecar), ...(spec.containers ?? [])]
    .flatMap((container) => hostPortsIn(container, spec))
    .map(({ containerPort, hostPort, hostIP, protocol }) => ({
      containerPort: hostPort || containerPort,
      hostPort: hostPort || containerPort,
      protocol: protocol || 'TCP',
      ...(hostIP && hostIP !== '0.0.0.0' && { hostIP }),
    }));
}

/** Such as `tcp-8471`. Two pods that bind it on different addresses are taken to clash. */
export function hostPortNames(spec: V1PodSpec): string[] {
  return [...new Set(hostPortsOf(spec).map(({ protocol = '', hostPort }) => `${protocol.toLowerCase()}-${hostPort}`))];
}

/** Workers keep this for every Workload, so it has no image, command, variable or secret. It shares parts with `spec`. */
export function schedulingSpec(spec: V1PodSpec): V1PodSpec {
  const trim = (container: V1Container): V1Container => {
    const ports = hostPortsIn(container, spec);
    return { ...pick(container, ['name', 'resources', 'restartPolicy']), ...(ports.length > 0 && { ports }) };
  };
  const volumes = (spec.volumes ?? []).flatMap((volume) => {
    const placement = placementOf(volume);
    return placement ? { name: volume.name, ...placement } : [];
  });
  return {
    containers: (spec.containers ?? []).map(trim),
    ...pick(spec, POD_FIELDS),
    ...(spec.initContainers && { initContainers: spec.initContainers.map(trim) }),
    ...(volumes.length > 0 && { volumes }),
  };
}
