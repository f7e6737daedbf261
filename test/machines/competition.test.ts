/** The rules for competing gangs, against a model of the scheduler. Each property also fails without its rule. */
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { compete } from '../../src/providers/placeholders/competition.ts';
import { UNCONTESTED, type Contender, type Pool } from '../../src/providers/placeholders/pool.ts';
import { PoolModel, scenarios, type Rule, type Scenario } from './pool-model.ts';

const seeded = { seed: Number(process.env.USHER_TEST_SEED ?? 20), numRuns: Number(process.env.USHER_TEST_RUNS ?? 100) };

const noRule: Rule = ({ gangs }) => new Map(gangs.map(({ id }) => [id, UNCONTESTED]));
/** The rules, kept from knowing something about each gang. */
const misled =
  (change: (gang: Contender, pool: Pool) => Partial<Contender>): Rule =>
  (pool) =>
    compete({ ...pool, gangs: pool.gangs.map((gang) => ({ ...gang, ...change(gang, pool) })) });
const unranked = misled(({ rank }) => ({ rank: { ...rank, priority: 0, reservedAt: 0, workload: '' } }));

const stuck = (model: PoolModel) =>
  model.jobs.filter((job) => model.fits(job) && job.readyAt === undefined).map(({ id }) => id);
/** Ahead of all, a job with one pod more than the nodes can hold. */
function withImpossibleJob(scenario: Scenario): Scenario {
  const count = scenario.nodes.reduce((sum, { has }) => sum + has['nvidia.com/gpu'] / 2, 1);
  const podSets = [{ count, takes: { 'nvidia.com/gpu': 2, cpu: 4 } }];
  return {
    ...scenario,
    jobs: [{ ...scenario.jobs[0]!, podSets, zone: undefined, priority: 1000, arrivesAt: 0 }, ...scenario.jobs],
  };
}

const PROPERTIES: [name: string, holds: (scenario: Scenario, rule: Rule) => void, without: Rule][] = [
  [
    'every gang that can complete does',
    (scenario, rule) => expect(stuck(new PoolModel(scenario, rule).run())).toEqual([]),
    noRule,
  ],
  [
    'no gang turns Ready on room that the first in line cannot do without',
    (scenario, rule) => expect(new PoolModel(scenario, rule).run().overtakings).toEqual([]),
    unranked,
  ],
  [
    'a gang that is Ready loses nothing',
    (scenario, rule) => expect(new PoolModel(scenario, rule).run().robberies).toEqual([]),
    misled(() => ({ settledAt: undefined })),
  ],
  [
    'a gang that cannot complete lends its nodes, and keeps ordering',
    (scenario, rule) => {
      const model = new PoolModel(withImpossibleJob(scenario), rule).run();
      expect(stuck(model)).toEqual([]);
      expect(model.jobs[0]!.pods.filter(({ exists }) => !exists)).toEqual([]);
    },
    // One more node is always said to be coming.
    misled(({ members }) => ({ promise: members.length > 6 ? { count: 1, since: Infinity } : undefined })),
  ],
  [
    'the order in which a worker learnt of gangs and nodes changes nothing',
    (scenario, rule) => {
      for (const pool of new PoolModel(scenario, compete).run().pools.slice(0, 25))
        expect(rule({ ...pool, gangs: pool.gangs.toReversed(), machines: pool.machines.toReversed() })).toEqual(
          rule(pool),
        );
    },
    unranked,
  ],
];

describe.each(PROPERTIES)('%s', (_, holds, without) => {
  const property = (rule: Rule) => fc.property(scenarios, (scenario) => void holds(scenario, rule));
  it('holds', () => fc.assert(property(compete), seeded));
  it('fails without its rule', () =>
    expect(fc.check(property(without), { ...seeded, endOnFailure: true }).failed).toBe(true));
});

describe('a pool of like nodes', () => {
  const whole = { 'nvidia.com/gpu': 8, cpu: 60 };
  const nodes = (...opensAt: number[]) =>
    opensAt.map((at) => ({ has: { ...whole, cpu: 96 }, zone: 'a', opensAt: at }) as const);
  const job = (count: number, arrivesAt: number, more = {}) =>
    ({
      podSets: [{ count, takes: whole }],
      zone: undefined,
      priority: 0,
      arrivesAt,
      heldFor: 0,
      runsFor: 5,
      canPreempt: true,
      ...more,
    }) as const;
  const starts = (scenario: object, rule = compete) =>
    new PoolModel({ luck: 7, ...scenario } as Scenario, rule).run().jobs.map(({ readyAt }) => readyAt!);

  it.each([true, false])(
    'gives nodes that come free one by one to the large job that is first (may preempt: %s)',
    (canPreempt) => {
      const running = [8, 16, 24].map((runsFor) => job(1, 0, { runsFor }));
      const scenario = {
        nodes: nodes(0, 0, 0),
        jobs: [...running, job(3, 4, { canPreempt }), ...Array(6).fill(job(1, 5))],
      };
      const isFirst = ([, , , large, ...later]: number[]) => large! < Math.min(...later);
      expect([isFirst(starts(scenario)), isFirst(starts(scenario, noRule))]).toEqual([true, false]);
    },
  );

  it('counts the nodes that are on their way', () => {
    const scenario = { nodes: nodes(0, 30), jobs: [job(2, 0), job(1, 1)] };
    const blind: Rule = (pool) => compete({ ...pool, machines: pool.machines.filter(({ isOpen }) => isOpen) });
    const isFirst = ([large, small]: number[]) => large! < small!;
    expect([isFirst(starts(scenario)), isFirst(starts(scenario, blind))]).toEqual([true, false]);
  });
});
