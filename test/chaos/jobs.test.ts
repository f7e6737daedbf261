/** The rules about real Jobs. Each story that breaks one differs in one thing from a story that passes. */
import { beforeEach, describe, expect, test } from 'vitest';
import { canRun, drawJobs } from '../../tools/chaos/jobs.ts';
import { FIXED } from '../../tools/chaos/pools.ts';
import { Story, type Shape } from './story.ts';

let story: Story;
beforeEach(() => void (story = new Story()));

const messagesOf = (rule: number) =>
  story.check().violations.flatMap((each) => (each.rule === rule ? each.message : []));

test.for([1, 2, 3, 4, 5])('a burst of seed %i has unlike Jobs, which need more GPUs than there are', (seed) => {
  const jobs = drawJobs(seed, 1);
  const possible = jobs.filter(canRun);
  expect([jobs.length, possible.length]).toEqual([6, 5]);
  expect(new Set(possible.map(({ queue }) => queue))).toEqual(new Set(['anywhere', 'zoned']));
  expect(new Set(possible.map(({ gpus }) => gpus)).size).toBeGreaterThan(1);
  const asked = possible.reduce((sum, { pods, gpus }) => sum + pods * gpus, 0);
  expect(asked).toBeGreaterThan(FIXED.reduce((sum, { gpus }) => sum + gpus, 0));
});

describe('rule 9: every Job that fits runs in the end', () => {
  test('a Job whose pods preempt its placeholders and succeed breaks no rule', () => {
    const job = story.job();
    for (const pod of job.runsOn('fixed-1', 'fixed-2')) story.succeed(pod);
    job.becomes('Finished');
    expect(story.check()).toMatchObject({ violations: [], handedOver: 2, tolerated: {} });
  });

  test('two gangs that each hold a part of the pool for good break it', () => {
    story.job({ pods: 4 }).holds('fixed-1', 'fixed-2', 'fixed-3');
    story.job({ pods: 4 }).holds('fixed-4', 'fixed-5');
    expect(messagesOf(9)).toEqual(Array(2).fill('it fits its pool, and 0 of its 4 pods have run'));
  });

  test('a Job that finishes with a pod that never ran breaks it', () => {
    const job = story.job();
    story.succeed(job.runsOn('fixed-1', 'fixed-2')[0]);
    job.becomes('Finished');
    expect(messagesOf(9)).toEqual(['it fits its pool, and 1 of its 2 pods have run']);
  });

  test.for<[Shape, Shape]>([
    [{ pods: 6 }, { pods: 5 }],
    [
      { pods: 4, zone: 'a' },
      { pods: 3, zone: 'b' },
    ],
    [{ gpus: 16 }, { gpus: 8 }],
  ])('%j may wait for ever, and %j may not', ([hopeless, possible]) => {
    story.job(hopeless);
    expect(story.check()).toMatchObject({ violations: [], hopelessJobs: 1 });
    story.job(possible);
    expect(messagesOf(9)).toHaveLength(1);
  });
});

describe('rule 10: no Job starts in part', () => {
  test.for([
    ['fixed-4', []],
    ['fixed-3', ['it has started, with room for 2 of its 3 pods']],
  ] as const)('another Job’s pod goes to %s, while one starts on fixed-1 to fixed-3', ([node, messages]) => {
    const [starting, other] = [story.job({ pods: 3, zone: 'a' }), story.job({ pods: 1, gpus: 1 })];
    starting.isAdmittedOn('fixed-1', 'fixed-2', 'fixed-3');
    story.bind(other.pod(), node);
    expect(messagesOf(10)).toEqual(messages);
  });

  test.for([
    [true, []],
    [false, ['it has started, with room for 3 of its 4 pods']],
  ] as const)('a Job is admitted beside one that has ended: %s', ([hasEnded, messages]) => {
    const pods = story.job().runsOn('fixed-1', 'fixed-2');
    if (hasEnded) story.succeed(pods[0]);
    story.job({ pods: 4 }).becomes('Admitted');
    expect(messagesOf(10)).toEqual(messages);
  });

  test.for([
    ['fixed-2', []],
    ['fixed-4', ['its pods are in the zones a and b']],
  ] as const)('a Job that needs one zone runs on fixed-1 and %s', ([node, messages]) => {
    const job = story.job({ zone: 'a' });
    job.isAdmittedOn('fixed-1', 'fixed-2');
    for (const each of ['fixed-1', node]) story.bind(job.pod(), each);
    expect(messagesOf(10)).toEqual(messages);
  });

  test('a running Job that loses a pod to a preemption breaks it', () => {
    story.preempt(story.job().runsOn('fixed-1', 'fixed-2')[0]);
    expect(story.problems()).toEqual(['10 train-1: its pod pod3 was preempted']);
  });
});

test.for([
  [8, []],
  [4, ['it was kept away from the node fixed-1']],
] as const)('rule 6: a gang avoids a node where its 4 GPUs were bound beside %i', ([gpus, messages]) => {
  story.job({ gpus }).holds('fixed-1');
  const [held] = story.job({ gpus: 4 }).holds('fixed-1');
  story.store('Marker', held);
  expect(messagesOf(6)).toEqual(messages);
});

describe('rule 5: a gang gives way only if that helps one ahead', () => {
  const NO_CAUSE = [expect.stringMatching(/^5 train-\d: Pod p\d of an open order was preempted for no cause$/)];
  const DELETED = ['5 train-1: Pod p1 of an open order was deleted for no cause'];

  /** The giver holds fixed-1, and the taker is reserved after it. */
  function contest({ taker = { priority: 1 } as Shape, giver = {} as Shape, pin = 'fixed-1' as string | null }) {
    const [held] = story.job(giver).holds('fixed-1');
    story.pass();
    return { held, pin: story.job(taker).placeholder({ pin: pin ?? undefined }) };
  }

  test.for<[string, Parameters<typeof contest>[0]]>([
    ['has a higher priority', {}],
    ['is behind a giver that can never complete', { taker: {}, giver: { pods: 6 } }],
  ])('it may, for a taker that %s', ([, options]) => {
    story.preempt(contest(options).held);
    expect([story.problems(), story.check().tolerated]).toEqual([[], {}]);
  });

  test.for<[string, Parameters<typeof contest>[0]]>([
    ['only waits for the same pool', { pin: null }],
    ['wants another node', { pin: 'fixed-2' }],
    ['is behind', { taker: {} }],
    ['can never complete', { taker: { priority: 1, pods: 6 } }],
    ['cannot complete in the zone that it tries', { taker: { priority: 1, pods: 4, zone: 'a' } }],
    ['tries another zone', { taker: { priority: 1, zone: 'b' } }],
    ['fits beside it', { taker: { priority: 1, gpus: 4 }, giver: { gpus: 4 } }],
  ])('it may not, for a taker that %s', ([, options]) => {
    story.preempt(contest(options).held);
    expect(story.problems()).toEqual(NO_CAUSE);
  });

  test('it may not, where a running pod keeps the taker out all the same', () => {
    story.job({ pods: 1, gpus: 1 }).runsOn('fixed-1');
    story.preempt(contest({ giver: { gpus: 4 } }).held);
    expect(story.problems()).toEqual(NO_CAUSE);
  });

  test.for([false, true])('a Job’s pod has taken the room since the pin, long ago: %s', (isLongAgo) => {
    const { held } = contest({ giver: { gpus: 4 } });
    story.job({ pods: 1, gpus: 1 }).runsOn('fixed-1');
    if (isLongAgo) story.pass();
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual(isLongAgo ? [NO_CAUSE, {}] : [[], { 'taken-room': 1 }]);
  });

  test('a gang behind may preempt it first, for the room that a gang ahead leaves over', () => {
    const { held } = contest({ taker: { gpus: 4 } });
    story.job({ priority: 1, pods: 1, gpus: 4 }).placeholder();
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual([[], {}]);
  });

  test('a gang behind may pin a node that has only just been taken', () => {
    const [held] = story.job().holds('fixed-1');
    story.job().placeholder({ pin: 'fixed-1' });
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual([[], { 'unseen-holder': 1 }]);
  });

  test('it gives up no more than the taker needs', () => {
    const held = story.job({ pods: 3, gpus: 4 }).holds('fixed-1', 'fixed-1');
    story.job({ priority: 1, gpus: 4 }).placeholder({ pin: 'fixed-1' });
    story.preempt(held[0]);
    expect(story.problems()).toEqual([]);
    story.preempt(held[1]);
    expect(story.problems()).toEqual(NO_CAUSE);
  });

  test.for([false, true])('the taker has withdrawn, long ago: %s', (isLongAgo) => {
    const { held, pin } = contest({});
    story.delete(pin);
    if (isLongAgo) story.pass();
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual(
      isLongAgo ? [NO_CAUSE, {}] : [[], { 'ended-claim': 1 }],
    );
  });

  test.for<[string, Shape, boolean]>([
    ['waits for a node like its own', { priority: 1 }, true],
    ['is behind', {}, false],
    ['can never complete', { priority: 1, pods: 6 }, false],
    ['tries another zone', { priority: 1, zone: 'b' }, false],
    ['fits beside it', { priority: 1, pods: 1, gpus: 4 }, false],
  ])('a gang deletes its own placeholder for one that %s', ([, taker, helps]) => {
    const [held] = story.job({ gpus: 4 }).holds('fixed-1');
    story.job(taker).placeholder();
    story.delete(held);
    expect([story.problems(), story.check().tolerated]).toEqual([helps ? [] : DELETED, {}]);
  });

  test.for([false, true])('it does so for a gang that has got all its nodes, long ago: %s', (isLongAgo) => {
    const [held] = story.job().holds('fixed-1');
    story.job({ priority: 1 }).holds('fixed-2', 'fixed-3');
    if (isLongAgo) story.pass();
    story.delete(held);
    expect([story.problems(), story.check().tolerated]).toEqual(isLongAgo ? [DELETED, {}] : [[], { 'ended-claim': 1 }]);
  });

  test.for([true, false])(
    'a gang stands back for one that cannot pin a node, as a whole gang is there: %s',
    (isWhole) => {
      const behind = story.job({ pods: 1 });
      story.job({ priority: 2, pods: isWhole ? 1 : 2, gpus: 1, zone: 'a' }).holds('fixed-1');
      story.job({ priority: 1, gpus: 4 }).placeholder();
      story.delete(behind.placeholder());
      expect(story.problems()).toEqual(isWhole ? [] : DELETED);
    },
  );

  test('an unbound placeholder is made again only if there is a node that it may take', () => {
    const [ahead, behind] = [story.job(), story.job()];
    ahead.holds('fixed-1');
    behind.holds('fixed-2');
    story.delete(ahead.placeholder());
    story.delete(behind.placeholder());
    expect(story.problems()).toEqual(['5 train-2: Pod p2 of an open order was deleted for no cause']);
  });
});

describe('rule 4: what a Ready check rests on stays', () => {
  test.for([false, true])('a gang that is Ready gives way, long after it turned Ready: %s', (isLongAfter) => {
    const job = story.job();
    const [held] = job.holds('fixed-1', 'fixed-2');
    job.ready();
    if (isLongAfter) story.pass();
    story.job({ priority: 1 }).placeholder({ pin: 'fixed-1' });
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual(
      isLongAfter ? [['4 train-1: Pod p1 was preempted while it was wanted'], {}] : [[], { 'unseen-ready': 1 }],
    );
  });

  test('one placeholder goes for each pod that has a node, however long the rest take', () => {
    const job = story.job();
    const held = job.isAdmittedOn('fixed-1', 'fixed-2');
    story.bind(job.pod(), 'fixed-3');
    story.delete(held[0]);
    expect(story.problems()).toEqual([]);
    story.pass();
    story.delete(held[1]);
    expect(story.problems()).toEqual(['4 train-1: Pod p2 was deleted while it was wanted']);
  });

  test.for([true, false])('a starting Job’s pod preempts the placeholder of a gang that is Ready: %s', (isReady) => {
    const [starting, other] = [story.job({ pods: 1 }), story.job({ pods: 1 })];
    const [held] = other.holds('fixed-2');
    if (isReady) other.ready();
    story.pass();
    starting.isAdmittedOn('fixed-1');
    starting.pod();
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual(
      isReady ? [[], { swap: 1 }] : [['5 train-2: Pod p1 of an open order was preempted for no cause'], {}],
    );
  });

  test('it may preempt one that came too lately to be covered', () => {
    const [starting, other] = [story.job({ pods: 1 }), story.job()];
    starting.isAdmittedOn('fixed-1');
    const [held] = other.holds('fixed-2');
    starting.pod();
    story.preempt(held);
    expect([story.problems(), story.check().tolerated]).toEqual([[], { swap: 1 }]);
  });
});

describe('zones', () => {
  test('Ready must send the pods to the zone of the placeholders', () => {
    const job = story.job({ zone: 'a' });
    job.holds('fixed-1', 'fixed-2');
    job.ready({ pool: 'fixed' });
    expect(story.problems()).toEqual([expect.stringMatching(/^2 .* to the zone of its placeholders$/)]);
  });

  test.for([true, false])('the next zone is ordered, and the last one has been left: %s', (hasLeft) => {
    const job = story.job({ zone: 'b' });
    const [held] = job.holds('fixed-4');
    job.tries('a');
    if (hasLeft) story.delete(held);
    job.placeholder();
    expect(story.problems()).toEqual(
      hasLeft ? [] : ['6 train-1: p2 was made while a placeholder for the zone b remained'],
    );
  });

  test.for([false, true])('a placeholder is made for a zone that was left, long ago: %s', (isLongAgo) => {
    const job = story.job({ zone: 'b' });
    job.tries('a');
    if (isLongAgo) story.pass();
    job.placeholder({ zone: 'b' });
    expect(story.problems()).toEqual(isLongAgo ? [expect.stringMatching(/^6 .* had long been closed$/)] : []);
  });
});

test.for([false, true])('rule 2: Ready counts a placeholder that was preempted, long ago: %s', (isLongAgo) => {
  const job = story.job();
  const [held] = job.holds('fixed-1', 'fixed-2');
  story.job({ priority: 1 }).placeholder({ pin: 'fixed-1' });
  story.preempt(held);
  if (isLongAgo) story.pass();
  job.ready();
  expect([story.problems(), story.check().tolerated]).toEqual(
    isLongAgo ? [[expect.stringMatching(/^2 .* with 1 of 2 placeholders/)], {}] : [[], { 'unseen-loss': 1 }],
  );
});

test('rule 6: a budget must not outlive its order', () => {
  const job = story.job();
  job.budget();
  job.runsOn('fixed-1', 'fixed-2');
  expect(messagesOf(6)).toEqual(['budget budget outlived its order']);
});

test.for([true, false])('rule 5: an order with no placeholder gives up its template, refused: %s', (isRefused) => {
  const job = story.job({ zone: 'b' });
  const template = job.template();
  const placeholder = job.placeholder();
  job.tries('a');
  story.delete(placeholder);
  if (isRefused) story.faults.push({ name: 'webhook-refuse', from: story.now, refuses: ['Pod'] });
  story.store('PodTemplate', template, true);
  expect(story.problems()).toEqual(isRefused ? [] : [expect.stringMatching(/^5 .*PodTemplate .* for no cause$/)]);
});

test.for([true, false])('rule 5: a starting Job preempts a covered placeholder, having lost its own: %s', (isShort) => {
  const [starting, waiting] = [story.job({ pods: 1 }), story.job()];
  const [covered] = waiting.holds('fixed-2');
  waiting.budget();
  story.pass();
  const [own] = starting.holds('fixed-1');
  starting.ready();
  if (isShort) story.preempt(own);
  starting.becomes('Admitted');
  starting.pod();
  story.preempt(covered);
  expect(story.problems().filter((problem) => problem.includes(waiting.name))).toEqual(
    isShort ? [] : [expect.stringMatching(/^5 .* preempted for no cause$/)],
  );
});

test.for([true, false])('rule 5: two starting Jobs cost a covered placeholder, with late pods: %s', (isLate) => {
  const [first, second, waiting] = [story.job({ pods: 1 }), story.job({ pods: 1, gpus: 4 }), story.job()];
  const [covered] = waiting.holds('fixed-3');
  waiting.budget();
  story.pass();
  first.isAdmittedOn('fixed-1');
  second.isAdmittedOn('fixed-2');
  if (isLate) story.pass();
  for (const job of [first, second]) job.pod();
  story.preempt(covered);
  expect(story.problems()).toEqual(isLate ? [] : [expect.stringMatching(/^5 .* preempted for no cause$/)]);
});
