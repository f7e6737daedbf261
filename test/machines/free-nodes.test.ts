/** Nodes that are paid for already, and what jobs learn from each other's failures, on a simulated clock. */
import { describe, expect, test } from 'vitest';
import type { Answer, Room, Step } from '../../machines/index.ts';
import { Job, plan, started } from './job.ts';
import { RECOVER_WITHIN, config, coolDownOf, onFlavor, zoned } from './model.ts';

const TIMEOUT_MS = 300_000;
const pool = (name: string, more: Partial<Step> = {}) =>
  zoned(name, { shaping: { nodeSelector: { pool: name } }, ...more });
const cooling = (name: string, more: Partial<Step> = {}) => pool(name, { coolDown: coolDownOf(name), ...more });
const free = (name: string, main = 2): Room[] => [{ labels: { pool: name }, fits: { main }, used: false }];
const sized = (count: number) => ({ podSets: [{ name: 'main', count, resources: ['gpu'], flavors: [] }] });
const messageOf = ({ model }: Job) => model.workload.checks[0]!.message;
const lacksRoom = (job: Job, more: Partial<Answer> = { stalled: true }) =>
  job.after((model) => model.place(false, { lacksRoom: true, ...more }));

/** A job that has timed out at the first step, and so has cooled it down. */
async function failed(first = cooling('spot'), answer: Partial<Answer> = {}) {
  const job = await started(plan(first, pool('on-demand')));
  await job.after((model) => model.place(false, answer));
  await job.wait(TIMEOUT_MS);
  return job;
}

describe('a step that cools down', () => {
  test.for([
    ['its free nodes hold the job', free('spot'), 'spot'],
    ['they hold a part of it', free('spot', 1), 'on-demand'],
    ['only a later step has free nodes', free('on-demand'), 'on-demand'],
  ] as const)('when %s', async ([, rooms, order]) => {
    expect((await (await failed()).next('b', rooms).start()).order).toBe(order);
  });

  test('gets no request for its free nodes, since that would buy new ones', async () => {
    const first = await failed(cooling('spot', { providers: undefined, readyWhen: undefined }));
    expect((await first.next('b', free('spot')).start()).order).toBe('on-demand');
  });

  test('is left at once if the room is not there, and cools no longer for that', async () => {
    const first = await failed();
    const job = await first.next('b', free('spot')).start();
    job.model.rooms = [];
    expect(await lacksRoom(job)).toBe('on-demand');
    expect(job.settings).toEqual(first.settings);
  });

  test('is not tried for ever on room that only seems to be there', async () => {
    const job = await (await failed()).next('b', free('spot')).start();
    expect([await lacksRoom(job), await lacksRoom(job), await lacksRoom(job)]).toEqual([
      'spot',
      'on-demand',
      'on-demand',
    ]);
  });

  test.for([
    ['new nodes end', 0, []],
    ['old nodes do not end', -1_000, ['b']],
  ] as const)('in a trial, %s the cool-down', async ([, age, left]) => {
    const job = (await failed()).next('b');
    job.model.now += 601_000;
    await job.start();
    await job.after((model) => model.place(true, { newestNodeAt: model.now + age }));
    expect([job.model.workload.checks[0]!.state, job.cooling]).toEqual(['Ready', left]);
  });

  test('a job that has free nodes claims no trial', async () => {
    const job = (await failed()).next('b', free('spot'));
    job.model.now += 601_000;
    expect([(await job.start()).order, job.cooling]).toEqual(['spot', ['']]);
  });
});

describe('a job that already waits, when another fails', () => {
  async function waiting(answer: Partial<Answer>, first = cooling('spot'), ...more: Step[]) {
    const job = await started(plan(first, ...more));
    await lacksRoom(job, answer);
    return job;
  }
  const learn = (job: Job, reason: string, domain?: string) => {
    const demand = [{ constraints: '', count: 2, requests: {} }];
    const lesson = { plan: 'gpus', step: 1, pool: 'spot', domain, demand, reason, milliseconds: 600_000 };
    return job.after((model) => model.learn({ result: 'failed', ...lesson }, 'other'));
  };

  test.for([
    ['nothing is on its way', { stalled: true }, 'NoCapacity', 'on-demand'],
    ['its nodes are booting, and the other was refused', { bootingSince: 1 }, 'NoCapacity', 'spot'],
    ['its nodes are booting, and the other timed out', { bootingSince: 1 }, 'Timeout', 'on-demand'],
    ['it has room', { lacksRoom: false }, 'Timeout', 'spot'],
  ] as const)('if %s', async ([, answer, reason, order]) => {
    expect(await learn(await waiting(answer, undefined, pool('on-demand')), reason)).toBe(order);
  });

  test('says why it has left, and uses no attempt', async () => {
    const job = await waiting({ stalled: true }, undefined, pool('on-demand'));
    await learn(job, 'Timeout');
    expect(messageOf(job)).toMatch(/^Step 2 of 2.*step 1 was skipped \(it is cooling down until .*, after Timeout\)/);
    expect(job.model.workload.evictions).toBe(0);
  });

  test('stays at its last step', async () => {
    expect(await learn(await waiting({ stalled: true }), 'Timeout')).toBe('spot');
  });

  test('stays if someone on call has given it more time', async () => {
    const job = await waiting({ stalled: true }, undefined, pool('on-demand'));
    await job.after((model) => model.command('extend'));
    expect(await learn(job, 'Timeout')).toBe('spot');
  });

  test('goes to a domain that does not cool down, and leaves the step when all do', async () => {
    const job = await waiting({ stalled: true }, zoned('spot', { coolDown: coolDownOf('spot') }), pool('on-demand'));
    expect(await learn(job, 'Timeout', 'zone=b')).toBe('spot a');
    expect(await learn(job, 'Timeout', 'zone=a')).toBe('spot c');
    await lacksRoom(job);
    expect(await learn(job, 'Timeout', 'zone=c')).toBe('on-demand');
  });
});

describe('a smaller job, after a timeout', () => {
  test.for([
    ['no node has booted all the while', 10_000, 'on-demand'],
    ['nodes were ordered only late', 200_000, 'spot'],
    ['no node was on its way', undefined, 'spot'],
  ] as const)('if %s', async ([, after, order]) => {
    const first = await started(plan(cooling('spot'), pool('on-demand')));
    await lacksRoom(first, { bootingSince: after && first.model.now + after });
    await first.wait(TIMEOUT_MS);
    const job = first.next('b');
    job.model.edit(sized(1));
    expect((await job.start()).order).toBe(order);
  });
});

describe('free nodes of an earlier step', () => {
  /** A job that has timed out on reserved nodes, which have come free while it waits for spot ones. */
  async function atSpot(reserved: Partial<Step> = {}, leave = (job: Job) => job.wait(TIMEOUT_MS)) {
    const job = await started(plan(pool('reserved', reserved), pool('spot'), pool('on-demand')));
    expect(await leave(job)).toBe('spot');
    job.model.rooms = free('reserved');
    return job;
  }
  async function onReserved(reserved?: Partial<Step>) {
    const job = await atSpot(reserved);
    expect(await job.wait(TIMEOUT_MS)).toBe('reserved');
    return job;
  }

  test('are taken before new ones are ordered, also by another worker, and the pods are sent there', async () => {
    const job = await onReserved();
    expect(messageOf(job)).toMatch(/^Step 3 of 3 \(free nodes of reserved\)/);
    const { uid } = job.model.view.orders![0]!;
    await job.start();
    await job.after((model) => model.place(true));
    expect([job.model.view.orders![0]!.uid, job.model.updates[0]!.nodeSelector]).toEqual([uid, { pool: 'reserved' }]);
  });

  test.for([
    ['another job has taken them', (job: Job) => lacksRoom(job, {})],
    [
      'they are of no use',
      (job: Job) => job.after((model) => model.place(false, { kind: 'failed', reason: 'BadNodes' })),
    ],
    ['they never take its placeholders', (job: Job) => job.wait(30_000)],
    [
      'its order is refused',
      (job: Job) => job.after((model) => (model.remove(model.view.orders![0]!.uid), model.refuse())),
    ],
  ] as const)('when %s, the step orders its own, and no attempt has failed', async ([, fail]) => {
    const job = await onReserved();
    expect(await fail(job)).toBe('on-demand');
    expect([messageOf(job).slice(0, 23), job.model.workload.evictions]).toEqual(['Step 3 of 3 (on-demand)', 0]);
  });

  test('are not taken at a step that was skipped by hand', async () => {
    const job = await atSpot({}, (job) => job.after((model) => model.command('skip')));
    // The record of the skip is replaced.
    await job.after((model) => model.command('extend'));
    expect(await job.wait(TIMEOUT_MS + 60_000)).toBe('on-demand');
  });

  test('are not taken at a step where the job has lost too many', async () => {
    const job = await atSpot({ maxInterruptions: 1 });
    const run = { evictions: -1, step: 1, nodes: [], counted: [], succeeded: 0, lost: [], losses: [1] };
    await job.after((model) => model.edit({ progress: { deactivations: 0, runs: { prov: run } } }));
    expect(await job.wait(TIMEOUT_MS)).toBe('on-demand');
  });

  test('are not taken on another flavor', async () => {
    const job = new Job(
      plan(onFlavor('reserved'), onFlavor('spot'), pool('on-demand', { shaping: undefined })),
      free('reserved'),
    );
    job.model.release();
    job.model.quota = ['spot'];
    job.model.reserve();
    expect([(await job.start()).order, await job.wait(TIMEOUT_MS)]).toEqual(['spot', 'on-demand']);
  });

  test('are not asked for by a request', async () => {
    const job = await atSpot({ providers: undefined, readyWhen: undefined, config: config('reserved') });
    expect(await job.wait(TIMEOUT_MS)).toBe('on-demand');
  });

  test('count as that step’s when one is lost, and the job goes on at the step after it', async () => {
    const job = await onReserved({ recoverWithin: RECOVER_WITHIN });
    await job.after((model) => model.place(true));
    await job.after((model) => (model.admit(), model.runOn(['a', 'b'])));
    await job.after((model) => model.runOn(['a'], { lost: ['b'] }));
    await job.wait(RECOVER_WITHIN.milliseconds);
    const { runs, transfers } = job.model.workload.progress!;
    expect([runs!.prov!.losses, transfers!.prov]).toMatchObject([[1], { step: 2, name: 'spot' }]);
  });
});
