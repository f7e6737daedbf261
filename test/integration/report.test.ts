/** The report's arithmetic, on records whose times are given. history.test.ts has it on a real load. */
import { describe, expect, test } from 'vitest';
import { reportCsv } from '../../src/commands/report/csv.ts';
import { reportText } from '../../src/commands/report/text.ts';
import { PROGRESS_ANNOTATION, readProgress } from '../../src/kueue/progress.ts';
import type { StoredRecord, WaitRecord } from '../../src/telemetry/history/records.ts';
import { thinned } from '../../src/telemetry/history/shares.ts';
import { usher } from '../support/commands.ts';
import { at, end, order, presence, reportOn, usage, wait, WEEK } from '../support/report.ts';

describe('a week of known waits', () => {
  const report = reportOn(WEEK);

  test('adds up', () => {
    expect(report.total).toEqual({
      jobs: 4,
      gotMachines: 2,
      failed: 1,
      stillWaiting: 1,
      medianWaitSeconds: 3_600,
      p95WaitSeconds: 6 * 3_600,
      successRate: 0.6667,
      quotaHeldHours: 8 * 2 + 16 * (2 + 3) + 4 * 3 + 2 * 10,
      placedIdleHours: 8 * 1 + 16 * 0.5 * 1,
      medianFailedSeconds: 4 * 3_600,
      p95FailedSeconds: 4 * 3_600,
    });
    expect(report.accelerators).toEqual(['nvidia.com/gpu']);
    expect(report.overTime.reduce((sum, slot) => sum + slot.quotaHeldHours, 0)).toBe(report.total.quotaHeldHours);
    expect(report.waits.map(({ count }) => count)).toEqual([0, 0, 0, 0, 0, 1, 1, 0]);
  });

  test('divides by queue, namespace, step and reason', () => {
    const lines = (by: keyof typeof report.by) =>
      report.by[by].map((line) => [
        line.name,
        line.jobs,
        line.medianWaitSeconds,
        line.successRate,
        line.quotaHeldHours,
        line.placedIdleHours,
      ]);
    expect(lines('queue')).toEqual([
      ['h100', 2, 3_600, 1, 96, 16],
      ['l4', 2, undefined, 0, 32, 0],
    ]);
    expect(lines('namespace').map(([name, jobs]) => `${name} ${jobs}`)).toEqual(['speech 2', 'vision 2']);
    expect(lines('step')).toEqual([
      ['gpus/spot', 4, 3_600, 0.25, 16 + 32 + 16 + 12 + 20, 16],
      ['gpus/on-demand', 1, 7_200, 1, 32, 0],
    ]);
    expect(lines('reason')).toEqual([
      ['Placed', 2, 3_600, 1, 48, 8],
      ['Timeout', 1, 21_600, 1, 32, 8],
      ['Stockout', 2, 21_600, 0.5, 28, 0],
      ['(still open)', 1, undefined, undefined, 20, 0],
    ]);
  });

  test('is the same in any order, with every record repeated, and when a second worker recorded the same waits', () => {
    const second = WEEK.map((record) => ({ ...record, run: 'second' }));
    expect(reportOn([...WEEK, ...second, ...WEEK].reverse())).toEqual(report);
  });

  test('counts only the hours and the jobs within the period', () => {
    expect(reportOn(WEEK, { from: Date.parse(at(95)) }).total).toMatchObject({ jobs: 1, quotaHeldHours: 2 * 5 });
  });

  test('counts other resources on request', () => {
    expect(reportOn(WEEK, { resources: ['rdma/hca'] }).total.quotaHeldHours).toBe(2);
  });
});

describe('what a manager asks', () => {
  const inLine = wait('lined', 100, 60, {
    clusterQueue: 'b200',
    delays: [{ at: at(60), cause: 'InLine' }, { at: at(70) }],
    end: end(71, 'Admitted'),
    orders: [
      { ...order(1, 70, 71, 'Ready', 'Placed'), domain: 'zone=a' },
      { ...order(1, 70.5, 71, 'Ready', 'Placed'), check: 'second' },
    ],
  });
  const report = reportOn([...WEEK, inLine]);

  test('every table adds up to the total, with a job in line and with two checks at once', () => {
    for (const [name, lines] of Object.entries(report.by))
      for (const field of ['quotaHeldHours', 'placedIdleHours'] as const)
        expect(
          lines.reduce((sum, line) => sum + line[field], 0),
          `${name} ${field}`,
        ).toBe(report.total[field]);
    expect(report.by.reason[0]).toMatchObject({ name: '(in line)', quotaHeldHours: 1_000 });
  });

  test('it names the queue that wasted most, and on what', () => {
    expect(reportText(report)).toContain(
      'Queue b200 held the most quota idle: 1,100.0 accelerator-hours. Its largest reason was (in line), with 1,000.0',
    );
  });

  test('each queue has its own reasons and steps, and a report of its own', () => {
    expect(report.by.queueReason.filter(({ name }) => name.startsWith('l4')).map(({ name }) => name)).toEqual([
      'l4: (still open)',
      'l4: Stockout',
    ]);
    expect(reportOn(WEEK, { queue: 'l4' }).by.step).toMatchObject([{ name: 'gpus/spot', quotaHeldHours: 32 }]);
    expect(() => reportOn(WEEK, { queue: 'L4' })).toThrow('give one of h100, l4');
  });

  test('tries that failed are counted and timed', () => {
    expect(report.by.step.find(({ name }) => name === 'gpus/spot')).toMatchObject({
      failed: 3,
      medianFailedSeconds: 7_200,
      p95FailedSeconds: 10_800,
    });
  });

  test('a time in which no worker ran is not a time in which no job waited', () => {
    const silent = reportOn([presence('first', 0, 10)], { from: Date.parse(at(50)) });
    expect(reportText(silent)).toMatch(/^Nothing was recorded from .*\n\nJobs may have waited all the same\.$/);
    expect(reportCsv(silent).split('\n').slice(1)).toEqual([
      expect.stringMatching(/^total,"all",,,/),
      expect.stringMatching(/^gap,.*2025-03-05T02:00:00Z,2025-03-07T04:00:00Z/),
    ]);
    expect(new Set(silent.overTime.map(({ gap }) => gap))).toEqual(new Set([true]));
  });

  test('a tenant’s words in the progress annotation are cut, and make no reason of their own', () => {
    const words = { reason: `\u001b[2J${'x'.repeat(100_000)}`, message: `\u0007${'y'.repeat(100_000)}` };
    const step = { evictions: 0, assignment: '', attempt: 1, step: 2, previous: words, ended: words };
    const read = readProgress({
      [PROGRESS_ANNOTATION]: JSON.stringify({ v: 1, deactivations: 0, steps: { gpus: step } }),
    })!.steps!.gpus!;
    expect(read.ended).toEqual({ reason: 'CannotOrder', message: ` ${'y'.repeat(511)}` });
    expect(read.previous?.reason).toBe(` [2J${'x'.repeat(124)}`);
  });
});

describe('what jobs ran on', () => {
  const share = (hour: number, value: number) => ({ at: at(hour), share: value });
  const held = wait('dear', 8, 18, {
    end: end(20, 'Admitted'),
    orders: [{ ...order(2, 18, 20, 'Ready', 'Placed'), price: 7 }],
    placed: [share(19, 0.5)],
  });
  const runs = [
    usage('cheap', 1, 11),
    usage('dear', 20, 24, {
      namespace: 'vision',
      stepName: 'on-demand',
      price: 7,
      running: [share(20, 0), share(21, 1), share(23, 0.5)],
    }),
  ];

  test('is priced by step, with what falling back and idle machines cost', () => {
    const { total, by } = reportOn([presence('first', 0, 100), held, ...runs]).spending;
    expect(total).toEqual({
      ranHours: 80 + 20,
      cost: 160 + 140,
      fallbackCost: 20 * 5,
      idleCost: 4 * 7,
      unpricedHours: 0,
    });
    expect(by.namespaceStep.slice(0, 2)).toMatchObject([
      { name: 'speech: gpus/spot', cost: 160, fallbackCost: 0 },
      { name: 'vision: gpus/on-demand', ranHours: 20 },
    ]);
  });

  test('is hours alone where no step has a price', () => {
    const text = reportText(reportOn([presence('first', 0, 100), usage('free', 1, 11, { price: undefined })]));
    expect(text).toMatch(/SPENT-IN-TOTAL +RAN\nall +80\.0\n/);
  });

  test('counts a run once that two workers followed, at the price of its start, and within the period', () => {
    const records = [presence('first', 0, 5), usage('a', 1), usage('a', 1, 11, { run: 'second', price: 9 })];
    expect(reportOn(records).spending.total).toMatchObject({ ranHours: 80, cost: 160 });
    expect(reportOn(records, { from: Date.parse(at(6)) }).spending.total.ranHours).toBe(40);
  });
});

test('a wait whose worker died counts until then, unless another took it over, and the gap is named', () => {
  const orphan = wait('orphan', 1, 10, { at: at(10) });
  const records = [presence('first', 0, 12), presence('second', 20, 100), orphan];
  const report = reportOn(records, { from: Date.parse(at(-68)) });
  expect(report.total).toMatchObject({ jobs: 1, stillWaiting: 0, failed: 0, quotaHeldHours: 2 });
  expect(reportText(report)).toMatch(
    /^The history covers only 3d20h of the 7d asked for.*\nNo worker was recording from \S+T12:00:00Z to \S+T20:00:00Z\.\nThe end of 1 wait was not/,
  );
  const takenOver: WaitRecord = { ...orphan, at: at(20), run: 'second' };
  expect(reportOn([...records, takenOver]).total).toMatchObject({ jobs: 1, stillWaiting: 1, quotaHeldHours: 90 });
});

test('counts what the first release recorded, and a wait that spans the upgrade once', () => {
  const old = (uid: string, hour: number, more: object) =>
    ({
      v: 1,
      at: at(hour),
      worker: 'w',
      namespace: 'speech',
      name: uid,
      uid,
      type: 'transition',
      ...more,
    }) as StoredRecord;
  const outcome = { type: 'outcome', check: 'gpus', attempt: 1, request: 'r', className: 'queued', message: '' };
  const report = reportOn([
    old('a', 1, { to: 'provisioning.requesting' }),
    old('a', 2, { to: 'retry.requested' }),
    old('a', 2.001, { ...outcome, result: 'Retry', reason: 'Stockout' }),
    old('a', 3, { to: 'provisioning.waiting' }),
    old('a', 5, { to: 'ready.provisioned' }),
    old('a', 5, { ...outcome, result: 'Ready', reason: 'Provisioned' }),
    old('a', 6, { to: 'ready.admitted' }),
    old('b', 7, { to: 'provisioning.waiting' }),
    old('b', 8, { ...outcome, className: 'reserved', result: 'NextStep', reason: 'Timeout' }),
    wait('b', 1, 7, { arrivedAt: at(9), end: { at: at(9), result: 'Admitted', reason: 'Admitted' } }),
  ]);
  expect(report.total).toMatchObject({ jobs: 2, gotMachines: 2, medianWaitSeconds: 7_200, p95WaitSeconds: 14_400 });
  expect(report.covered.withoutDetail).toBe(1);
  expect(report.by.step).toMatchObject([
    { name: '(no order)', quotaHeldHours: 1 },
    { name: 'gpus/reserved', jobs: 1, successRate: 0, quotaHeldHours: 1 },
    { name: 'gpus/queued', jobs: 1, successRate: 0.5, medianWaitSeconds: 7_200 },
  ]);
});

test.for(['=1+1', '+1', '-1', '@SUM(A1)', '\t=1', ' =HYPERLINK("x","y")', '007', '1e5', '1-2', 'mar-1', 'true'])(
  '%j stays text in the CSV',
  (clusterQueue) => {
    const [, , line] = reportCsv(reportOn([wait('a', 1, 1, { clusterQueue })])).split('\n');
    expect(line).toMatch(/^queue,"'([^"]|"")+",1,/);
  },
);

test('thinning a long record of placements keeps its hours', () => {
  for (const length of [5, 6, 121]) {
    const samples = Array.from({ length }, (_, index) => [index * index, (index % 7) / 7] as const);
    const area = (list: readonly (readonly [number, number])[]) =>
      list.reduce((sum, [from, share], index) => sum + share * ((list[index + 1]?.[0] ?? 20_000) - from), 0);
    expect(thinned(samples).length).toBeLessThanOrEqual(length / 2 + 1);
    expect(area(thinned(samples))).toBeCloseTo(area(samples));
  }
});

test.concurrent.for([
  [['report'], 1, 'give --nats'],
  [['report', '--since', 'week'], 2, 'such as 90m, 12h or 7d'],
  [['report', '--resource', 'cpu'], 2, 'an extended resource'],
  [['run', '--history-retention', '5m'], 2, 'at least 1d'],
] as const)('usher %j says what to give', async ([args, code, cure]) => {
  expect(await usher([...args])).toMatchObject({ code, stderr: expect.stringContaining(cure) });
});

test('a --resource that no job has had quota for gets a warning', () => {
  expect(reportOn(WEEK, { resources: ['nvidia.com/gpus'] }).warning).toMatch(
    /for nvidia.com\/gpus; they had .*nvidia.com\/gpu\b/,
  );
  expect(reportOn(WEEK, { resources: ['nvidia.com/gpu'] }).warning).toBeUndefined();
});
