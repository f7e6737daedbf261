/** Moves between flavors, and lost nodes, on a simulated clock. */
import { describe, expect, test } from 'vitest';
import type { CheckSettings, Lifecycle, Step } from '../../machines/index.ts';
import { isTrue } from '../../machines/rules/view.ts';
import { FLAVORS, Model, RECOVER_WITHIN, coolDownOf, onFlavor } from './model.ts';
import { Rig } from './rig.ts';

const plan = (...steps: Step[]): CheckSettings => ({ plan: 'gpus', steps, onFailure: [] });
const THREE = plan(...FLAVORS.map((flavor) => onFlavor(flavor)));

/** Kueue does its part as soon as it can. Every write is made by a fresh actor, as if each worker died after one. */
class Job {
  readonly model: Model;

  constructor(settings: CheckSettings, lifecycle: Lifecycle = 'self') {
    this.model = new Model(lifecycle, { prov: settings });
  }

  /** Kueue's core evicts only once any requeueAt has passed, and requeues only once it has gone. */
  #playKueue() {
    const { model } = this;
    const { checks, requeueAt, conditions } = model.workload;
    if (checks[0]!.state === 'Retry' && (requeueAt ?? 0) <= model.now) model.evict('AdmissionCheck');
    else if (isTrue(model.workload, 'Evicted') && isTrue(model.workload, 'QuotaReserved')) model.release();
    else if (conditions.Requeued?.status === false && requeueAt === undefined) model.set('Requeued', true);
    else model.reserve();
  }

  async settle(move?: (model: Model) => unknown) {
    move?.(this.model);
    for (let rounds = 0, before; before !== this.model.view; rounds++) {
      expect(rounds).toBeLessThan(60);
      for (let seen; seen !== this.model.view; this.#playKueue()) seen = this.model.view;
      before = this.model.view;
      await new Rig(this.model).flush();
    }
    return this;
  }

  wait(seconds: number) {
    return this.settle((model) => (model.now += seconds * 1000));
  }

  async run(nodes = ['a', 'b']) {
    await this.settle((model) => model.place(true));
    await this.settle((model) => model.admit());
    await this.settle((model) => model.runOn(nodes));
  }

  get state() {
    return new Rig(this.model).state;
  }

  get message() {
    return this.model.workload.checks[0]!.message;
  }

  /** The flavor of its quota, and the step and attempt of its one order. */
  get order() {
    const [order, second] = this.model.view.orders!;
    expect(second).toBeUndefined();
    return (
      order && `${this.model.workload.podSets[0]!.flavors} step ${order.stamp.step} attempt ${order.stamp.attempt}`
    );
  }
}

describe.for(['self', 'kueue'] as const)('--lifecycle %s', (lifecycle) => {
  test('a job goes through three flavors with one eviction for each, and no attempt used', async () => {
    const job = await new Job(THREE, lifecycle).settle();
    expect(job.order).toBe('reserved step 1 attempt 1');
    expect((await job.wait(300)).order).toBe('spot step 2 attempt 1');
    expect((await job.wait(300)).order).toBe('on-demand step 3 attempt 1');
    expect(job.model.workload.evictions).toBe(2);
    expect(job.message).toContain('after step 2 ended with Timeout');
    expect(job.model.outcomes.map(({ step, result }) => `${step} ${result}`)).toEqual(['1 NextStep', '2 NextStep']);
  });

  test('a failed attempt starts again on the first flavor, and the budget is the plan’s', async () => {
    const job = await new Job(THREE, lifecycle).settle();
    for (let step = 1; step <= 3; step++) await job.wait(300);
    expect((await job.wait(60)).order).toBe('reserved step 1 attempt 2');
    expect(job.model.workload.steering).toBeUndefined();
    for (let step = 1; step <= 2; step++) await job.wait(300);
    expect(job.order).toBe('on-demand step 3 attempt 2');
    await job.wait(300);
    expect(job.model.outcomes.at(-1)?.result).toBe('Rejected');
  });
});

describe('where a reservation starts', () => {
  test('on a later flavor, at that flavor’s step', async () => {
    const job = await new Job(THREE).settle((model) => (model.quota = ['spot']));
    expect([job.order, job.model.workload.evictions]).toEqual(['spot step 2 attempt 1', 0]);
  });

  test('on a flavor that no step serves, nowhere: it is steered away', async () => {
    const job = await new Job(plan(onFlavor('spot'), onFlavor('on-demand'))).settle();
    expect([job.order, job.model.workload.evictions]).toEqual(['spot step 1 attempt 1', 1]);
  });

  test('past a step that cools down, with no order there', async () => {
    const job = new Job(
      plan(onFlavor('reserved'), onFlavor('spot', { coolDown: coolDownOf('spot') }), onFlavor('on-demand')),
    );
    const demand = [{ constraints: '', count: 2, requests: {} }];
    job.model.learn(
      { plan: 'gpus', step: 2, pool: 'spot', demand, result: 'failed', reason: 'Timeout', milliseconds: 600_000 },
      'other',
    );
    await job.settle();
    expect([(await job.wait(300)).order, job.model.workload.evictions]).toEqual(['on-demand step 3 attempt 1', 1]);
  });
});

describe('with no quota on the next flavor', () => {
  test.for([
    ['five minutes', undefined, 300],
    ['the step’s cool-down', coolDownOf('reserved'), 602],
  ] as const)('it waits for %s, and may then have the earlier one', async ([, coolDown, seconds]) => {
    const job = new Job(plan(onFlavor('reserved', { coolDown }), onFlavor('spot')));
    await job.settle((model) => (model.quota = ['reserved']));
    await job.wait(300);
    expect([(await job.wait(seconds - 1)).order, job.state]).toEqual([undefined, 'queued']);
    expect((await job.wait(1)).order).toBe('reserved step 1 attempt 1');
  });

  test('it takes that quota when it comes', async () => {
    const job = await new Job(THREE).settle((model) => (model.quota = ['reserved']));
    await job.wait(300);
    expect((await job.settle((model) => (model.quota = FLAVORS))).order).toBe('spot step 2 attempt 1');
  });
});

describe('a job that cannot be moved fails its attempt, and is never steered', () => {
  const TWO = plan(onFlavor('reserved'), onFlavor('spot'));
  const needs = { requests: {}, resources: [], nodeSelector: { pool: 'reserved' }, constraints: '' };

  test.for<[string, (model: Model) => unknown]>([
    ['its own selector rules the flavor out', (m) => m.edit({ podSets: [{ ...m.workload.podSets[0]!, needs }] })],
    ['its queue lacks the flavor', (m) => m.setFlavors([['reserved']])],
    ['its flavor has no label', (m) => m.setFlavors([FLAVORS], { reserved: {} })],
    ['the label would shut another group', (m) => m.setFlavors([FLAVORS, ['cpus']], { cpus: { pool: 'reserved' } })],
    ['it is a copy', (m) => m.edit({ isCopy: true })],
  ])('%s', async ([, prepare]) => {
    const job = await new Job(TWO).settle(prepare);
    await job.wait(300);
    expect([job.state, job.model.workload.steering]).toEqual(['retry.backoff', undefined]);
  });
});

test('the rule takes the label that no other flavor shares', async () => {
  const labels = {
    reserved: { gpu: 'h100', kind: 'fixed', name: 'r' },
    spot: { gpu: 'h100' },
    fixed: { kind: 'fixed' },
  };
  const job = new Job(plan(onFlavor('reserved'), onFlavor('spot')));
  await job.settle((model) =>
    model.setFlavors(
      [
        ['reserved', 'spot'],
        ['fixed', 'loose'],
      ],
      labels,
    ),
  );
  await job.wait(300);
  expect(job.model.workload.steering?.avoids).toEqual([{ key: 'name', operator: 'NotIn', values: ['r'] }]);
});

describe('usher skip --to', () => {
  test('moves a job straight to a step on another flavor', async () => {
    const job = await new Job(THREE).settle();
    await job.settle((model) => model.command('skip', 'on-demand'));
    expect([job.order, job.model.workload.evictions]).toEqual(['on-demand step 3 attempt 1', 1]);
  });

  test('moves one that is in line', async () => {
    const steps = FLAVORS.map((name) => onFlavor(name, { flavor: undefined }));
    const job = await new Job({ ...plan(...steps), maxInFlight: 1 }).settle();
    await job.settle((model) => model.command('skip', '3'));
    expect(job.state).toBe('provisioning.inLine');
    await job.settle((model) => model.giveTurn());
    expect(job.model.view.orders!.map(({ stamp }) => stamp.step)).toEqual([3]);
  });

  test.for([
    ['reserved', 'does not come later'],
    ['spott', 'it has reserved, spot, on-demand'],
    ['4', 'no step "4"'],
  ])('refuses %s', async ([to, cause]) => {
    const job = await new Job(THREE).settle();
    await job.settle((model) => model.command('skip', to));
    expect(job.model.workload.progress?.reply).toMatchObject({ done: false, message: expect.stringContaining(cause!) });
    expect(job.order).toBe('reserved step 1 attempt 1');
  });
});

describe('a running job', () => {
  const recovering = (flavor: string) => onFlavor(flavor, { recoverWithin: RECOVER_WITHIN });
  const loseB = (model: Model) => model.runOn(['a'], { lost: ['b'] });
  async function running(...steps: Step[]) {
    const job = await new Job(plan(...steps)).settle((model) => (model.quota = ['spot', 'on-demand']));
    await job.run();
    return job;
  }

  test('that is not whole in time goes on at the next step, and the node is named', async () => {
    const job = await running(recovering('spot'), onFlavor('on-demand'));
    await job.settle(loseB);
    expect((await job.wait(59)).state).toBe('ready.recovering');
    expect((await job.wait(1)).order).toBe('on-demand step 2 attempt 1');
    expect(job.message).toContain('NodeLost (it lost node b, and was not whole again within 1m)');
  });

  test('starts again on the last step, however often', async () => {
    const job = await running(recovering('spot'));
    for (let losses = 1; losses <= 3; losses++) {
      await job.settle(loseB);
      expect((await job.wait(60)).order).toBe('spot step 1 attempt 1');
      await job.run();
    }
  });

  test.for<[string, Step, ...((model: Model) => unknown)[]]>([
    ['is whole again in time', recovering('spot'), loseB, (m) => m.runOn(['a', 'c'], { lost: ['b'] })],
    ['has a pod that fails by itself', recovering('spot'), (m) => m.runOn(['a'], { vacated: ['b'] })],
    ['is on a step with neither field', onFlavor('spot'), loseB],
    ['is on a step with only maxInterruptions', onFlavor('spot', { maxInterruptions: 1 }), loseB],
  ])('is not evicted if it %s', async ([, step, ...moves]) => {
    const job = await running(step, onFlavor('on-demand'));
    for (const move of moves) await job.settle(move);
    expect((await job.wait(3_600)).model.workload.evictions).toBe(0);
  });

  test('starts at the next step once it has lost maxInterruptions nodes, each counted once', async () => {
    const job = await running(onFlavor('spot', { maxInterruptions: 2 }), onFlavor('on-demand'));
    await job.settle(loseB);
    await job.settle((model) => model.runOn(['a', 'c'], { lost: ['b'] }));
    expect((await job.settle((model) => model.evict())).order).toBe('spot step 1 attempt 1');
    await job.run(['d', 'e']);
    await job.settle((model) => model.runOn(['d'], { lost: ['e'] }));
    expect((await job.settle((model) => model.evict())).order).toBe('on-demand step 2 attempt 1');
    expect(job.message).toContain('the job has lost 2 of its nodes there');
  });
});
