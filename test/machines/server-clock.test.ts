/** The estimate of the API server's time, from headers with whole seconds. */
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { ServerClock } from '../../src/kube/clock.ts';

const START = Date.UTC(2030, 0, 1);
let clock: ServerClock;

beforeEach(() => {
  vi.useFakeTimers({ now: START, toFake: ['Date', 'performance'] });
  clock = new ServerClock();
});
afterEach(() => void vi.useRealTimers());

const trueTime = () => START + performance.now();

/** One call for each of `aheadMs`, to a server whose clock is that far ahead. */
function call(...aheadMs: number[]) {
  for (const ahead of aheadMs) {
    const sentAt = performance.now();
    vi.advanceTimersByTime(10);
    clock.learn(new Date(trueTime() + ahead).toUTCString(), sentAt, performance.now());
    vi.advanceTimersByTime(127);
  }
}

const times = (count: number, aheadMs: number) => Array<number>(count).fill(aheadMs);
const errorFrom = (aheadMs: number) => Math.abs(clock.now() - trueTime() - aheadMs);

test('a right local clock is used as it is, and a step of it changes nothing', () => {
  call(...times(30, 0));
  expect(clock.now()).toBe(Date.now());
  vi.setSystemTime(Date.now() + 600_000);
  expect(errorFrom(0)).toBeLessThan(50);
});

test('a wrong one is corrected at the first answer, and more finely with each', () => {
  call(-600_123);
  expect(errorFrom(-600_123)).toBeLessThan(1_010);
  call(...times(30, -600_123));
  expect(errorFrom(-600_123)).toBeLessThan(50);
});

test.for([600_000, 600_300, -600_100, -600_900])('one that is %i ms off is never taken to be ahead', (aheadMs) => {
  for (let round = 0; round < 20; round++) {
    call(aheadMs);
    expect(clock.now()).toBeLessThanOrEqual(trueTime() + aheadMs);
  }
});

test('an odd first header, a bad one, and one wrong server of three are outvoted', () => {
  call(3_600_000, 0, 0);
  clock.learn('yesterday', 0, 0);
  for (let round = 0; round < 20; round++) {
    call(0, 0, 90_000);
    expect(errorFrom(0)).toBe(0);
  }
});

test('a step of the server’s clock is followed', () => {
  call(...times(30, 0), ...times(5, 90_000));
  expect(errorFrom(90_000)).toBeLessThan(1_010);
});
