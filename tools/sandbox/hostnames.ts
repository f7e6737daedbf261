/** Gives the nodes of a kwok provider the hostname label that a kubelet would. */
import type { KubeClient } from '../../src/kube/client.ts';
import { NODES, type Node } from './kinds.ts';
import { startLoop, type StandIn } from './stand-in.ts';

export const HOSTNAME = 'kubernetes.io/hostname';
const LONGEST_LABEL = 63;

/**
 * cluster-autoscaler's provider sets none, and Karpenter's sets another name than the node's. Kueue takes the label for
 * the node's name, and evicts a topology-aware job when it finds no such node. `ownLabel` is on the provider's nodes.
 */
export function labelHosts(client: KubeClient, ownLabel: string): Promise<StandIn> {
  return startLoop<Node>(client, NODES, {}, ({ metadata: { name, labels } }) =>
    labels?.[ownLabel] && labels[HOSTNAME] !== name && name.length <= LONGEST_LABEL
      ? client.merge(NODES, { name }, { metadata: { labels: { [HOSTNAME]: name } } })
      : undefined,
  );
}
