/** The plans of deploy/examples, with real Kueue and real Jobs, against the real cluster-autoscaler and Karpenter. */
import { describe, test, type ExpectStatic } from 'vitest';
import { conditionOf, type ProvisioningPlan } from '../../src/kueue/objects.ts';
import { REQUESTS, type ProvisioningRequest } from '../../src/providers/provisioning-request/api.ts';
import * as sandbox from '../../tools/sandbox/index.ts';
import type { Pool } from '../../tools/sandbox/index.ts';
import { revisionOf } from '../../tools/sandbox/stand-in.ts';
import { Gang, nodesOf } from '../support/gangs.ts';
import {
  CLUSTER_AUTOSCALER,
  KARPENTER,
  exampleFor,
  nodesMade,
  skipNote,
  useAutoscaler,
} from '../support/real-autoscalers.ts';

const { build } = sandbox;
const LONG_MS = 240_000;

const AUTOSCALERS = [
  {
    ...CLUSTER_AUTOSCALER,
    plan: 'spot-or-atomic',
    // It looks at a pod that asks for GPUs only once that is 30 s old.
    patience: '50s',
    full: /max node group size reached/,
    refusal: 'NotTriggerScaleUp',
  },
  {
    ...KARPENTER,
    plan: 'spot-first',
    patience: '25s',
    full: /exceed limits for nodepool/,
    refusal: 'FailedScheduling',
  },
];

/** Each test has two pools of its own, which its jobs select by the label `market`. */
const MARKETS = {
  plenty: { spot: { bootMs: 5_000 }, 'on-demand': {} },
  short: { spot: { max: 2 }, 'on-demand': {} },
  capped: { spot: { max: 2 }, 'on-demand': {} },
  dead: { spot: { bootMs: Infinity }, 'on-demand': {} },
  shared: { spot: { max: 6 }, 'on-demand': { max: 0 } },
  slow: { spot: { max: 0 }, 'on-demand': { bootMs: 40_000 } },
} satisfies Record<string, Record<string, Partial<Pool>>>;
type Market = keyof typeof MARKETS;
type Rules = ProvisioningPlan['spec']['onFailure'];

for (const autoscaler of AUTOSCALERS) {
  const { name, needs, hasRequests, plan, patience, full, refusal, poolOf } = autoscaler;

  describe.skipIf(needs)(`with ${name}${skipNote(needs)}`, { timeout: LONG_MS }, () => {
    const pools = Object.entries(MARKETS).flatMap(([market, types]) =>
      Object.entries(types).map(([type, pool]) => {
        const { labels, ...rest } = poolOf(type);
        return { name: `${market}-${type}`, bootMs: 2_000, ...pool, ...rest, labels: { ...labels, market, type } };
      }),
    );
    const world = useAutoscaler(autoscaler, { pools });

    /** The example as it is, under the market's name, and with a shorter wait for spot nodes if one is given. */
    async function applyExample(market: Market, timeout?: string, onFailure?: Rules) {
      const objects = exampleFor(market, `plan-${name}.yaml`, plan);
      const { spec } = objects[0] as ProvisioningPlan;
      if (timeout) spec.steps[0]!.timeout = timeout;
      if (onFailure) spec.onFailure = onFailure;
      await world.add(...objects);
    }

    async function submit(market: Market, suffix = 'a', runMs?: number) {
      const spec = { nodeSelector: { market } };
      await world.add(build.job(`${market}-${suffix}`, { queue: market, pods: 4, spec, runMs }));
      return new Gang(world, `${market}-${suffix}`, market);
    }

    /** Every node that the pool has had, with the revision at which it became Ready. */
    function made(market: Market, type: string) {
      const nodes = nodesMade(world, { market, type });
      return { names: nodes.map(({ name }) => name), lastReadyAt: Math.max(...nodes.map(({ readyAt }) => readyAt)) };
    }

    /** Once the job has finished, the autoscaler has had its pods' whole life in which to make a node too many. */
    async function expectWholeRun(gang: Gang, market: Market, type: string, expect: ExpectStatic) {
      const nodes = nodesOf(await gang.runs(LONG_MS));
      await gang.untilTrue('Finished');
      const { names, lastReadyAt } = made(market, type);
      expect(names).toEqual(nodes);
      expect(names).toHaveLength(4);
      expect(lastReadyAt).toBeLessThan(gang.startedAt);
      expect(gang.states).toEqual(['Pending', 'Ready']);
      await gang.has(0);
    }

    test.concurrent(
      'a job starts once its four nodes are Ready, on those, and no fifth is made',
      async ({ expect }) => {
        await applyExample('plenty');
        await expectWholeRun(await submit('plenty', 'a', 12_000), 'plenty', 'spot', expect);
        expect(made('plenty', 'on-demand').names).toEqual([]);
      },
    );

    test.concurrent('with two spot nodes to be had, it falls back to on-demand', async ({ expect }) => {
      await applyExample('short', patience);
      const gang = await submit('short', 'a', 3_000);
      await expectWholeRun(gang, 'short', 'on-demand', expect);
      const messages = gang.checks.map(({ message }) => message);
      expect(messages.filter((message) => message.includes('2 of 4 placed'))).toContainEqual(
        expect.stringMatching(full),
      );
      expect(messages.filter((message) => message.includes(' not in '))).toEqual([]);
      expect(made('short', 'spot').names).toHaveLength(2);
    });

    test.concurrent(
      'with a rule on the autoscaler’s refusal, it does not wait for the deadline',
      async ({ expect }) => {
        await applyExample('capped', '1h', [{ reason: refusal, action: 'NextStep' }]);
        const gang = await submit('capped', 'a', 3_000);
        await expectWholeRun(gang, 'capped', 'on-demand', expect);
        expect(gang.check?.message).toContain(`step 1 ended with ${refusal}`);
      },
    );

    test.concurrent('it falls back from a pool whose nodes never boot', async ({ expect }) => {
      await applyExample('dead', patience);
      const gang = await submit('dead', 'a', 3_000);
      await expectWholeRun(gang, 'dead', 'on-demand', expect);
      expect(made('dead', 'spot').names.length).toBeGreaterThanOrEqual(4);
      expect(gang.check?.message).toContain('step 1 ended with Timeout');
    });

    test.concurrent('two gangs that each fit a pool alone both run, in turn', async ({ expect }) => {
      await applyExample('shared');
      const gangs = await Promise.all(['a', 'b'].map((suffix) => submit('shared', suffix, 5_000)));
      await Promise.all(gangs.map((gang) => gang.runs(LONG_MS)));
      const [first, second] = gangs.sort((a, b) => a.startedAt - b.startedAt);
      // The pool of six has room for the second only when two pods of the first have ended.
      const freed = world.pods
        .history('default')
        .filter(({ object }) => object.metadata.name.startsWith(first!.name) && sandbox.hasEnded(object));
      expect(revisionOf(freed[1]!.object)).toBeLessThan(second!.startedAt);
      for (const gang of gangs) expect(gang.check?.message).toMatch(/^Step 1 of 2/);
    });

    if (!hasRequests) return;
    test.concurrent('readyWhen: Placed waits for a slow pool, and causes no second scale-up', async ({ expect }) => {
      await applyExample('slow', '2s');
      const gang = await submit('slow', 'a', 3_000);
      await gang.says(/^Step 2 of 2.*0 of 4 placed/);
      const requests = await world.client.list<ProvisioningRequest>(REQUESTS);
      const request = requests.find(({ metadata }) => metadata.name.startsWith(gang.ref.name));
      expect(conditionOf(request!, 'Provisioned')?.status).toBe('True');
      expect([gang.job?.spec.suspend, made('slow', 'on-demand').lastReadyAt]).toEqual([true, Infinity]);
      await expectWholeRun(gang, 'slow', 'on-demand', expect);
    });
  });
}
