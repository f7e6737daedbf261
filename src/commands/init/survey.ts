/** What `usher init` reads of a cluster. Only the queues must be readable. */
import type { V1ConfigMap, V1Node } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { asUserError, hasCode } from '../../kube/errors.ts';
import * as kinds from '../../kube/resources.ts';
import type { AdmissionCheck, ClusterQueue, ProvisioningRequestConfig, ResourceFlavor } from '../../kueue/objects.ts';
import { UserError, messageOf } from '../../util/errors.ts';
import { some } from '../../util/terminal.ts';
import { NODE_POOLS, type NodePool } from './pools.ts';

export interface Survey {
  readonly queue: ClusterQueue;
  readonly flavors: readonly ResourceFlavor[];
  readonly checks: readonly AdmissionCheck[];
  readonly configs: readonly ProvisioningRequestConfig[];
  /** Absent while usher is not installed. */
  readonly plans?: readonly kinds.KubeObject[];
  readonly nodes: readonly V1Node[];
  readonly nodePools: readonly NodePool[];
  readonly hasClusterAutoscaler: boolean;
  /** The kinds that the caller may not read. */
  readonly forbidden: readonly string[];
}

const AUTOSCALER_STATUS = { namespace: 'kube-system', name: 'cluster-autoscaler-status' };

function queueNamed(name: string | undefined, queues: readonly ClusterQueue[]): ClusterQueue {
  const [queue, another] = queues.filter(({ metadata }) => metadata.name === (name ?? metadata.name));
  if (queue && !another) return queue;
  if (queues.length === 0)
    throw new UserError('The cluster has no ClusterQueue; make one, as in deploy/examples/first-queue.yaml.');
  const cause = another ? 'The cluster has several ClusterQueues' : `There is no ClusterQueue "${name}"`;
  throw new UserError(`${cause}; name one of ${some(queues.map(({ metadata }) => metadata.name))}.`);
}

export async function survey(client: KubeClient, name?: string): Promise<Survey> {
  const forbidden: string[] = [];
  const fail = (error: unknown, resource: kinds.Resource): never => {
    const cause = `Cannot read ${kinds.qualifiedName(resource)} from ${client.connection.server} (${messageOf(error)})`;
    const cure = 'run this as an administrator, or choose another cluster with --context';
    throw (!hasCode(error, 403) && asUserError(error, resource)) || new UserError(`${cause}; ${cure}.`);
  };
  const needed = <T>(resource: kinds.Resource): Promise<T[]> =>
    client.list<T>(resource).catch((error: unknown) => fail(error, resource));
  const optional = <T>(resource: kinds.Resource, reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => {
      if (hasCode(error, 403)) forbidden.push(resource.plural);
      return hasCode(error, 403, 404) ? undefined : fail(error, resource);
    });
  const list = <T>(resource: kinds.Resource): Promise<T[] | undefined> => optional(resource, client.list<T>(resource));

  const queue = queueNamed(name, await needed<ClusterQueue>(kinds.CLUSTER_QUEUES));
  const [flavors, checks, configs = [], plans, nodes = [], nodePools = [], status] = await Promise.all([
    needed<ResourceFlavor>(kinds.FLAVORS),
    needed<AdmissionCheck>(kinds.ADMISSION_CHECKS),
    list<ProvisioningRequestConfig>(kinds.CONFIGS),
    list<kinds.KubeObject>(kinds.PLANS),
    list<V1Node>(kinds.NODES),
    list<NodePool>(NODE_POOLS),
    optional(kinds.CONFIG_MAPS, client.get<V1ConfigMap>(kinds.CONFIG_MAPS, AUTOSCALER_STATUS)),
  ]);
  const hasClusterAutoscaler = status !== undefined;
  return {
    queue,
    flavors,
    checks,
    configs,
    plans,
    nodes,
    nodePools,
    hasClusterAutoscaler,
    forbidden: forbidden.sort(),
  };
}
