/** Faults of NATS and of the API server. */
import type { FaultContext, FaultsOf } from './fault.ts';

async function wipe({ nats, announce, wait }: FaultContext, nodes: number[]): Promise<void> {
  announce(`node ${nodes.join(', ')}, with the data`);
  await Promise.all(nodes.map((node) => nats.stopNode(node, { wipe: true })));
  await wait(2, 10);
  await Promise.all(nodes.map((node) => nats.startNode(node)));
}

export const SERVER_FAULTS: FaultsOf<'servers'> = {
  'nats-node': (context) => wipe(context, [context.random.pick([...context.nats.urls.keys()])]),
  'nats-all': (context) => wipe(context, [...context.nats.urls.keys()]),
  'api-restart': ({ cluster, restartSchedulers, announce, wait, exclusively }) =>
    exclusively(async () => {
      announce('killed, and started again');
      await cluster.restartApiServer(() => wait(0, 2));
      // Neither kube-scheduler nor Kueue recovers from all that it misses while its watch is down: see docs/chaos.md.
      await restartSchedulers();
    }),
};
