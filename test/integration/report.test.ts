/** The report's arithmetic, on records whose times are given. history.test.ts has it on a real load. */
import { describe, expect, test } from 'vitest';
import { reportCsv } from '../../src/commands/report/csv.ts';
import { reportText } from '../../src/commands/report/text.ts';
import type { StoredRecord, WaitRecord } from '../../src/telemetry/history/records.ts';
import { thinned } from '../../src/telemetry/history/wait-log.ts';
import { usher } from '../support/commands.ts';
import { at, presence, reportOn, wait, WEEK } from '../support/report.ts';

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

test('a wait whose worker died counts until then, unless another took it over, and the gap is named', () => {
  const orphan = wait('orphan', 1, 10, { at: at(10) });
  const records = [presence('first', 0, 12), presence('second', 20, 100), orphan];
  const report = reportOn(records, { from: Date.parse(at(-68)) });
  expect(report.total).toMatchObject({ jobs: 1, stillWaiting: 0, failed: 0, quotaHeldHours: 2 });
  expect(reportText(report)).toMatch(
    /^The history covers only 4d4h of the 7d asked for.*\nNo worker was recording from \S+T12:00:00Z to \S+T20:00:00Z\.\nThe end of 1 wait was not/,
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
    { name: 'gpus/reserved', jobs: 1, successRate: 0, quotaHeldHours: 1 },
    { name: 'gpus/queued', jobs: 1, successRate: 0.5, medianWaitSeconds: 7_200 },
  ]);
});

test.for(['=1+1', '+1', '-1', '@SUM(A1)', '\t=1', ' =HYPERLINK("x","y")'])(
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
