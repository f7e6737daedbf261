/** A step's way through its domains, on a simulated clock. */
import { describe, expect, test } from 'vitest';
import type { Room, Step } from '../../machines/index.ts';
import { FOLLOW_LABEL } from '../../machines/rules/pod-set-updates.ts';
import { node, plan, started } from './job.ts';
import { Model, config, coolDownOf, zoned } from './model.ts';
import { Rig } from './rig.ts';

const LAST: Step = { config: config('last') };
const COOLING = zoned('spot', { coolDown: coolDownOf('spot') });

describe('the first domain', () => {
  test.for([
    ['no node is free', [], 'spot a'],
    ['one zone has room for all the pods', [node('a'), node('c'), node('c')], 'spot c'],
    ['several have', [node('c', 2), node('b', 2)], 'spot b'],
    ['the room is split between zones', [node('b'), node('c')], 'spot a'],
    ['the room is in a zone that is not listed', [node('d', 2)], 'spot a'],
  ] as [string, Room[], string][])('when %s', async ([, rooms, order]) => {
    expect((await started(plan(zoned('spot')), rooms)).order).toBe(order);
  });

  test('is pinned at Ready, and the pods get the label by which they are followed', async () => {
    const job = await started(plan(zoned('spot')), [node('b', 2)]);
    expect(job.model.workload.checks[0]!.message).toMatch(/^Step 1 of 1 \(spot\) in zone=b, until /);
    await job.after((model) => model.place(true));
    expect(job.model.updates).toMatchObject([{ nodeSelector: { zone: 'b' }, labels: { [FOLLOW_LABEL]: 'w.0.0' } }]);
  });

  test('is one that the job allows, and a step that lists none of those is skipped', async () => {
    const asking = (needs: object) => ({
      podSets: [
        {
          ...{ name: 'main', count: 2, resources: ['gpu'], flavors: [] },
          needs: { requests: {}, resources: ['gpu'], constraints: '', nodeSelector: {}, ...needs },
        },
      ],
    });
    const jobs = [
      { nodeSelector: { zone: 'c' } },
      { nodeTerms: [[{ key: 'zone', operator: 'NotIn', values: ['a'] }]] },
      { nodeSelector: { zone: 'd' } },
    ].map((needs) => started(plan(zoned('spot'), LAST), [node('a', 2)], asking(needs)));
    expect((await Promise.all(jobs)).map(({ order }) => order)).toEqual(['spot c', 'spot b', 'last']);
  });

  test('of a job that asks for a rack lies in the zone that is chosen', async () => {
    const inRack = (zone: string, rack: string) => node(zone, 1, { labels: { zone, rack } });
    const rooms = [inRack('a', 'r1'), inRack('a', 'r2'), inRack('b', 'r3'), inRack('b', 'r3')];
    const job = await started(plan(zoned('spot')), rooms, {
      colocations: [{ key: 'rack', podSets: ['main'], values: [null] }],
    });
    expect(job.order).toBe('spot b r3');
    expect(await job.refused('rack=r3')).toBe('spot a any');
  });

  test('is not chosen while the job waits for a turn, so the wait uses up no time', async () => {
    const job = await started({ ...plan(zoned('spot'), LAST), maxInFlight: 1 });
    await job.wait(3_600_000);
    await job.after((model) => model.giveTurn());
    expect([await job.wait(99_999), await job.wait(1)]).toEqual(['spot a', 'spot b']);
  });
});

describe('the domains', () => {
  test('share the timeout, and the next step has its own', async () => {
    const job = await started(plan(zoned('spot'), zoned('dear'), LAST));
    const orders = [];
    for (let share = 0; share < 6; share++) orders.push(await job.wait(99_999), await job.wait(1));
    expect(orders.join()).toBe('spot a,spot b,spot b,spot c,spot c,dear a,dear a,dear b,dear b,dear c,dear c,last');
    expect(job.model.outcomes.slice(0, 3).map(({ result, reason, domain }) => [result, reason, domain])).toEqual([
      ['NextDomain', 'Timeout', 'zone=a'],
      ['NextDomain', 'Timeout', 'zone=b'],
      ['NextStep', 'Timeout', 'zone=c'],
    ]);
    expect(job.rig.story.filter((line) => line.includes('resuming'))).toEqual([]);
  });

  test('are each tried for ten minutes, round and round, on a step with no timeout', async () => {
    const job = await started(plan(zoned('spot', { timeout: undefined })));
    const orders = [await job.wait(599_999), await job.wait(1)];
    for (let share = 0; share < 3; share++) orders.push(await job.wait(600_000));
    expect(orders).toEqual(['spot a', 'spot b', 'spot c', 'spot a', 'spot b']);
  });

  test('are left at a refusal, which gives the others the time', async () => {
    const job = await started(plan(zoned('spot'), LAST));
    await job.wait(20_000);
    expect([await job.refused(), await job.wait(139_999), await job.wait(1)]).toEqual(['spot b', 'spot b', 'spot c']);
    expect(job.model.outcomes[0]).toMatchObject({ result: 'NextDomain', reason: 'NoCapacity' });
  });

  test('share the rest of the time equally, once all have refused', async () => {
    const job = await started(plan(zoned('spot'), LAST));
    const orders = [];
    for (let refusal = 0; refusal < 4; refusal++) orders.push(await job.refused());
    for (let share = 0; share < 3; share++) orders.push(await job.wait(99_999), await job.wait(1));
    expect(orders.join()).toBe('spot b,spot c,spot a,spot a,spot a,spot b,spot b,spot c,spot c,last');
  });

  test('are all tried before a rule for NoCapacity ends the step', async () => {
    const onFailure = [{ reason: 'NoCapacity', action: 'NextStep' }] as const;
    const job = await started({ ...plan(zoned('spot'), LAST), onFailure });
    expect([await job.refused(), await job.refused(), await job.refused()]).toEqual(['spot b', 'spot c', 'last']);
  });

  test('of a request are tried in turn as each fails', async () => {
    const job = await started(plan(zoned('asked', { providers: undefined, readyWhen: undefined }), LAST));
    const fail = () => job.after((model) => model.answer('Failed'));
    expect([await fail(), await fail(), await fail()]).toEqual(['asked b', 'asked c', 'last']);
  });

  test('are those that nodes show and then any one, when none is listed', async () => {
    const job = await started(plan(zoned('spot', {}, { values: undefined })), [node('x', 0), node('y', 1)]);
    expect([job.order, await job.refused(), await job.refused('zone=x')]).toEqual(['spot y', 'spot x', 'spot any']);
  });

  test('that were left are closed to the autoscaler’s choice, in the first round only', async () => {
    const job = await started(plan(zoned('spot', {}, { values: undefined })), [node('x')]);
    const avoided = () => job.model.view.orders![0]!.terms.domains![0]!.avoids;
    expect([await job.refused(), avoided()]).toEqual(['spot any', ['x']]);
    expect([await job.refused(), await job.wait(150_000), avoided()]).toEqual(['spot x', 'spot any', undefined]);
  });

  test('that the autoscaler chose, and that ran short, are closed to its next choice', async () => {
    const job = await started(plan(zoned('spot', {}, { values: undefined })));
    const shortIn = async (zone: string) => {
      job.model.rooms = [...job.model.rooms, node(zone)];
      return [await job.refused(`zone=${zone}`), job.model.view.orders![0]!.terms.domains![0]!.avoids];
    };
    expect(await shortIn('x')).toEqual(['spot any', ['x']]);
    await job.start();
    expect(await shortIn('y')).toEqual(['spot any', ['x', 'y']]);
  });

  test('cool nothing down for an order that kept out of some', async () => {
    const job = await started(plan(zoned('spot', { coolDown: COOLING.coolDown }, { values: undefined }), LAST), [
      node('x'),
    ]);
    await job.refused();
    await job.refused();
    expect(job.cooling).toEqual(['zone=x']);
  });

  test('are all ended by usher skip', async () => {
    const job = await started(plan(zoned('spot'), zoned('dear')));
    expect(await job.after((model) => model.command('skip'))).toBe('dear a');
  });

  test('lose an order when the plan stops listing its domain', async () => {
    const job = await started(plan(zoned('spot')));
    const list = (...values: string[]) =>
      job.after((model) => model.configure('prov', plan(zoned('spot', {}, { values }))));
    expect([await list('c', 'a'), await list('b', 'c')]).toEqual(['spot a', 'spot b']);
  });
});

describe('room that comes free in another domain', () => {
  test('is taken by an order that has stalled, and not by one whose machines are coming', async () => {
    const job = await started(plan(zoned('spot')));
    job.model.rooms = [node('c', 2)];
    expect(await job.wait(10_000)).toBe('spot a');
    job.model.rooms = [];
    await job.after((model) => model.place(false, { stalled: true }));
    job.model.rooms = [node('c', 2)];
    expect(await job.wait(5_000)).toBe('spot c');
    expect(job.model.outcomes).toMatchObject([{ reason: 'RoomElsewhere', lesson: undefined }]);
  });

  test('stops counting once it has misled the job three times', async () => {
    const job = await started(plan(zoned('spot')), [node('a', 2), node('b', 2)]);
    const orders = [job.order];
    for (let look = 0; look < 8; look++) {
      await job.after((model) => model.place(false, { stalled: true }));
      orders.push(await job.wait(5_000));
    }
    expect(orders.join('').replaceAll('spot ', '')).toBe('abababbbb');
  });
});

describe('a fresh actor', () => {
  test('goes on in the stored domain, with what is left of its share', async () => {
    const job = await started(plan(zoned('spot'), LAST));
    await job.wait(100_000);
    await job.wait(30_000);
    const { uid } = job.model.view.orders![0]!;
    await job.start();
    expect(job.model.view.orders![0]!.uid).toBe(uid);
    expect(await job.after((model) => model.remove(uid))).toBe('spot b');
    expect([await job.wait(69_999), await job.wait(1)]).toEqual(['spot b', 'spot c']);
  });

  test.for([1, 2, 3])('finishes a move of which %i writes were made', async (writes) => {
    const job = await started(plan(zoned('spot')));
    job.model.runShort();
    for (let made = 0; made < writes; made++) expect(await new Rig(job.model).flush()).toBeDefined();
    await job.start();
    expect([job.order, job.model.outcomes.length]).toEqual(['spot b', 1]);
  });

  test('does not go back to a step whose machines Kueue could not place the job on', async () => {
    const job = await started(plan(zoned('spot'), zoned('dear')), [], { topology: 'delayed' });
    await job.after((model) => model.place(true));
    expect(await job.wait(300_000)).toBe('dear a');
  });
});

describe('a cool-down', () => {
  test('keeps the next job out of one domain, unless that has room', async () => {
    const job = await started(plan(COOLING, LAST));
    await job.refused();
    expect(job.cooling).toEqual(['zone=a']);
    expect((await job.next('x').start()).order).toBe('spot b');
    expect((await job.next('y', [node('a', 2)]).start()).order).toBe('spot a');
  });

  test('sends a smaller job to the other domains first, and one with other pods nowhere else', async () => {
    const job = await started(plan(COOLING, LAST));
    await job.refused();
    const nextWith = (change: object) => {
      const next = job.next('x');
      next.model.edit({ podSets: [{ ...next.model.workload.podSets[0]!, ...change }] });
      return next.start();
    };
    const small = await nextWith({ count: 1 });
    expect([small.order, await small.refused(), await small.refused()]).toEqual(['spot b', 'spot c', 'spot a']);
    expect((await nextWith({ needs: { constraints: 'other', requests: {} } })).order).toBe('spot a');
    job.model.now += 601_000;
    expect((await nextWith({ count: 1 })).order).toBe('spot a');
  });

  test('of every domain skips the step, also when the next step has domains', async () => {
    const job = await started(plan(COOLING, zoned('dear')));
    for (let share = 0; share < 3; share++) await job.wait(100_000);
    expect(job.cooling).toEqual(['zone=a', 'zone=b', 'zone=c']);
    expect((await job.next('x').start()).order).toBe('dear a');
  });

  test('on the last step puts a domain last', async () => {
    const job = await started(plan(COOLING));
    await job.refused();
    const next = await job.next('x').start();
    expect([next.order, await next.refused(), await next.refused()]).toEqual(['spot b', 'spot c', 'spot a']);
  });

  test('is for the whole step if the autoscaler had the choice', async () => {
    const job = await started(plan(zoned('spot', { coolDown: COOLING.coolDown }, { values: undefined }), LAST));
    await job.refused('zone=x');
    await job.wait(300_000);
    expect([job.cooling, (await job.next('x').start()).order]).toEqual([[''], 'last']);
  });

  test('that is over lets one job try the domain, and ends when that one is served', async () => {
    const job = await started(plan(COOLING, LAST));
    await job.refused();
    job.model.now += 601_000;
    const trying = await job.next('x').start();
    expect([trying.order, trying.cooling]).toEqual(['spot a', ['zone=a x']]);
    expect((await trying.next('y').start()).order).toBe('spot b');
    await trying.after((model) => model.place(true));
    expect(trying.cooling).toEqual([]);
  });

  test('is not ended by a job that claimed its try, and was served in another domain', async () => {
    const job = await started(plan(COOLING, LAST));
    await job.refused();
    job.model.now += 601_000;
    const trying = await job.next('x').start();
    await trying.after((model) => model.place(false, { stalled: true }));
    trying.model.rooms = [node('c', 2)];
    await trying.wait(5_000);
    expect([await trying.after((model) => model.place(true)), trying.cooling]).toEqual(['spot c', ['zone=a']]);
  });

  test.for([
    [['a', 'b'], 'spot b'],
    [['a'], 'last'],
  ] as [string[], string][])('of %j sends a job that loses the race for the try to %s', async ([values, order]) => {
    const job = await started(plan(zoned('spot', { coolDown: COOLING.coolDown }, { values }), LAST));
    await job.wait(300_000 / values.length);
    job.model.now += 601_000;
    const loser = job.next('y');
    expect(await new Rig(loser.model).flush()).toMatchObject({ change: { progress: { steps: { prov: {} } } } });
    loser.model.configure('prov', (await job.next('x').start()).settings);
    expect((await loser.start()).order).toBe(order);
  });
});

describe('per: Slice', () => {
  const sliced = (values?: string[]) => plan(zoned('spot', {}, { per: 'Slice', values }), LAST);

  test.for([
    ['no node is free', [], 'spot a b'],
    ['one zone has room for both', [node('c', 2)], 'spot c a'],
    ['two zones have room', [node('c'), node('b')], 'spot b c'],
    ['another job uses a zone', [node('b', 1, { used: true }), node('c')], 'spot c a'],
  ] as [string, Room[], string][])('gives each slice a domain of its own when %s', async ([, rooms, order]) => {
    expect((await started(sliced(['a', 'b', 'c']), rooms)).order).toBe(order);
  });

  test('leaves only the domain that is short, and pins none', async () => {
    const job = await started(sliced(['a', 'b', 'c']));
    expect(await job.refused('zone=b')).toBe('spot a c');
    await job.after((model) => model.place(true));
    expect(job.model.updates).toMatchObject([{ nodeSelector: undefined }]);
  });

  test('keeps a slice that has room while the autoscaler refuses the other', async () => {
    const job = await started(sliced(), [node('x')]);
    await job.refused();
    expect([job.order, job.model.outcomes]).toEqual(['spot x any', []]);
  });

  test('skips a step that lists too few domains', async () => {
    const job = await started(sliced(['a']));
    expect(job.order).toBe('last');
    expect(job.model.workload.checks[0]!.message).toContain('lists 1 of the 2 values of zone');
  });

  test('counts a job with no replicas as one slice', async () => {
    const podSets = [{ name: 'main', count: 2, resources: ['gpu'], flavors: [] }];
    expect((await started(sliced(['a', 'b']), [], { podSets })).order).toBe('spot a');
  });
});

test('an order is repaired while it waits, and while its job is Ready', async () => {
  const job = await started(plan(zoned('spot')));
  for (const isWhole of [false, true]) {
    await job.after((model) => model.place(isWhole));
    job.model.needRepair();
    job.rig.observe();
    expect(await job.rig.flush()).toMatchObject({ kind: 'repair', uid: job.model.view.orders![0]!.uid });
  }
});

test('an order in a domain that the step has left is not kept up while the plan is missing', async () => {
  const model = new Model('self', { prov: plan(zoned('spot'), LAST) });
  model.reserve();
  const rig = new Rig(model);
  await rig.settle();
  model.runShort();
  rig.observe();
  expect(await rig.flush()).toMatchObject({ outcomes: [{ result: 'NextDomain' }] });
  model.configure('prov', { plan: 'gpus', steps: [], onFailure: [], problem: 'not found' });
  model.needRepair();
  expect(new Rig(model).snapshot.context.writes?.filter(({ kind }) => kind !== 'status')).toEqual([]);
});
