/** The figures of one line of the report. */
import type { Wait } from './job-waits.ts';
import type { Reservation, Span } from './reservations.ts';

export interface Hours {
  /** Accelerator-hours of quota that jobs held before they were admitted. */
  readonly quotaHeldHours: number;
  /** Accelerator-hours of machines that were there before their job was admitted. */
  readonly placedIdleHours: number;
}

export interface Figures extends Hours {
  readonly jobs: number;
  readonly gotMachines: number;
  readonly failed: number;
  readonly stillWaiting: number;
  /** Of those that got machines. Absent when none did. */
  readonly medianWaitSeconds?: number;
  readonly p95WaitSeconds?: number;
  /** From 0 to 1, of those that have ended. Absent when none has. */
  readonly successRate?: number;
  /** How long those that got none waited. Absent when all did. */
  readonly medianFailedSeconds?: number;
  readonly p95FailedSeconds?: number;
}

/** Something that ends with machines or without: a job's whole wait, or one order. */
export interface Try extends Span, Pick<Wait, 'result'> {
  readonly uid: string;
}

/** A part of a reservation. */
export interface Stretch extends Span {
  readonly reservation: Reservation;
}

export interface Scope extends Span {
  readonly accelerators: (job: Pick<Reservation, 'resources'>) => number;
}

export const HOUR_MS = 3_600_000;

export function overlap(...spans: Span[]): number {
  return Math.max(0, Math.min(...spans.map(({ until }) => until)) - Math.max(...spans.map(({ from }) => from)));
}

export function touches(a: Span, b: Span): boolean {
  return a.from <= b.until && a.until >= b.from;
}

export function whole(reservation: Reservation): Stretch {
  return { reservation, from: reservation.from, until: reservation.until };
}

/** By nearest rank, so it is always a wait that some job had. */
export function percentile(sorted: readonly number[], share: number): number | undefined {
  return sorted[Math.ceil(share * sorted.length) - 1];
}

export function secondsToMachines(tries: readonly Omit<Try, 'uid'>[]): number[] {
  return secondsUntil('arrived', tries);
}

function secondsUntil(end: Try['result'], tries: readonly Omit<Try, 'uid'>[]): number[] {
  return tries
    .filter(({ result }) => result === end)
    .map(({ from, until }) => Math.max(0, Math.round((until - from) / 1000)))
    .sort((a, b) => a - b);
}

export function exactHoursOf(stretches: readonly Stretch[], scope: Scope): Hours {
  let [held, idle] = [0, 0];
  for (const stretch of stretches) {
    if (!touches(stretch, scope)) continue;
    const accelerators = scope.accelerators(stretch.reservation);
    held += accelerators * overlap(stretch, scope);
    for (const placed of stretch.reservation.placed)
      idle += accelerators * placed.share * overlap(placed, stretch, scope);
  }
  return { quotaHeldHours: held / HOUR_MS, placedIdleHours: idle / HOUR_MS };
}

export function hoursOf(stretches: readonly Stretch[], scope: Scope): Hours {
  const { quotaHeldHours, placedIdleHours } = exactHoursOf(stretches, scope);
  return { quotaHeldHours: Number(quotaHeldHours.toFixed(4)), placedIdleHours: Number(placedIdleHours.toFixed(4)) };
}

export function figuresOf(tries: readonly Try[], stretches: readonly Stretch[], scope: Scope): Figures {
  const [seconds, inVain] = [secondsToMachines(tries), secondsUntil('failed', tries)];
  const count = (wanted: Try['result']): number => tries.filter(({ result }) => result === wanted).length;
  const ended = seconds.length + count('failed');
  return {
    jobs: new Set(tries.map(({ uid }) => uid)).size,
    gotMachines: seconds.length,
    failed: count('failed'),
    stillWaiting: count('open'),
    medianWaitSeconds: percentile(seconds, 0.5),
    p95WaitSeconds: percentile(seconds, 0.95),
    successRate: ended > 0 ? Number((seconds.length / ended).toFixed(4)) : undefined,
    ...hoursOf(stretches, scope),
    medianFailedSeconds: percentile(inVain, 0.5),
    p95FailedSeconds: percentile(inVain, 0.95),
  };
}
