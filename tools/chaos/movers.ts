/** The Jobs that cross flavors. Each finds no reserved node and starts on spot, and every second one then loses a node. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client.ts';
import { JOBS, PODS, build, takeNode, waitFor, type NodeAutoscaler, type Pod, type Pool } from '../sandbox/index.ts';
import { createDespiteFaults } from './load.ts';
import { MARKET, MARKETS, MOVER_PREFIX, MOVER_SIZE, MOVING, lastMarketOf, losesNode } from './markets.ts';

const EVERY_MS = 10_000;
/** Each has pools of its own, so that one's loss is for good and touches no other. */
const LANE = 'lane';

function poolOf(name: string, market: string, max?: number): Pool {
  return { name: `${name}-${market}`, labels: { [MARKET]: market, [LANE]: name }, max };
}

/** Its nodes, once all its pods run in that market. */
async function nodesOf(client: KubeClient, name: string, market: string): Promise<string[] | undefined> {
  const pods = await client.list<Pod>(PODS, {
    namespace: MOVING,
    labelSelector: `batch.kubernetes.io/job-name=${name}`,
  });
  const nodes = pods.flatMap(({ spec: { nodeName = '' }, status }) =>
    status.phase === 'Running' && nodeName.startsWith(`${name}-${market}`) ? nodeName : [],
  );
  return nodes.length === MOVER_SIZE ? nodes : undefined;
}

async function play(client: KubeClient, autoscaler: NodeAutoscaler, name: string, timeoutMs: number): Promise<void> {
  const runs = (market: string): Promise<string[]> =>
    waitFor(`${name} to run on ${market}`, () => nodesOf(client, name, market), { everyMs: 500, timeoutMs });
  for (const market of MARKETS.slice(1)) autoscaler.setPool(poolOf(name, market));
  const spec = { nodeSelector: { [LANE]: name } };
  await createDespiteFaults(
    client,
    JOBS,
    build.job(name, { namespace: MOVING, queue: MOVING, pods: MOVER_SIZE, spec }),
  );
  const [node = ''] = await runs('spot');
  if (!losesNode(name)) return;
  autoscaler.setPool(poolOf(name, 'spot', 0));
  await waitFor(`the loss of ${node}`, () => takeNode(client, node, { withPods: false }).then(() => true));
  await runs(lastMarketOf(name));
}

/** Resolves with their names when each has come to its end, or is stuck. The checker then says which. */
export function playMovers(
  client: KubeClient,
  autoscaler: NodeAutoscaler,
  durationMs: number,
  stuckMs: number,
): Promise<string[]> {
  const plays = Array.from({ length: Math.ceil(durationMs / EVERY_MS) }, async (_, index) => {
    const [name, dueMs] = [`${MOVER_PREFIX}${index + 1}`, index * EVERY_MS];
    await sleep(dueMs);
    await play(client, autoscaler, name, durationMs - dueMs + stuckMs).catch(() => undefined);
    return name;
  });
  return Promise.all(plays);
}
