/** The built-in kinds that the stand-ins read and write. */
import type { V1Job, V1Node, V1Pod } from '@kubernetes/client-node';
import type { KubeObject, Resource } from '../../src/kube/resources.ts';

export { CORE_EVENTS, NODES, PODS, PRIORITY_CLASSES } from '../../src/kube/resources.ts';
export const CONFIG_MAPS: Resource = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
export const JOBS: Resource = { apiVersion: 'batch/v1', kind: 'Job', plural: 'jobs' };
export const TOPOLOGIES: Resource = { apiVersion: 'kueue.x-k8s.io/v1beta2', kind: 'Topology', plural: 'topologies' };

export type Pod = KubeObject & Required<Pick<V1Pod, 'spec' | 'status'>>;
export type Node = KubeObject & Required<Pick<V1Node, 'spec' | 'status'>>;
export type Job = KubeObject & Required<Pick<V1Job, 'spec' | 'status'>>;

export function isTrue({ status }: Pod | Node | Job, type: string): boolean {
  return status.conditions?.some((condition) => condition.type === type && condition.status === 'True') ?? false;
}

export function hasEnded({ status }: Pod): boolean {
  return status.phase === 'Succeeded' || status.phase === 'Failed';
}
