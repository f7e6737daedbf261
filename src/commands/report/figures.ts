/** The figures of one line of the report. */
import type { Wait } from './job-waits.ts';
import type { Order, Reservation, Span } from './reservations.ts';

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
  readonly accelerators: (reservation: Reservation) => number;
}

const HOUR_MS = 3_600_000;

function overlap(...spans: Span[]): number {
  return Math.max(0, Math.min(...spans.map(({ until }) => until)) - Math.max(...spans.map(({ from }) => from)));
}

export function touches(a: Span, b: Span): boolean {
  return a.from <= b.until && a.until >= b.from;
}

export function whole(reservation: Reservation): Stretch {
  return { reservation, from: reservation.from, until: reservation.until };
}

/** Machines that have arrived stand idle on their order's account until the job starts. */
export function stretchOf(reservation: Reservation, order: Order): Stretch {
  return { reservation, from: order.from, until: order.arrived ? reservation.until : order.until };
}

/** By nearest rank, so it is always a wait that some job had. */
export function percentile(sorted: readonly number[], share: number): number | undefined {
  return sorted[Math.ceil(share * sorted.length) - 1];
}

export function secondsToMachines(tries: readonly Omit<Try, 'uid'>[]): number[] {
  return tries
    .filter(({ result }) => result === 'arrived')
    .map(({ from, until }) => Math.max(0, Math.round((until - from) / 1000)))
    .sort((a, b) => a - b);
}

export function hoursOf(stretches: readonly Stretch[], scope: Scope): Hours {
  let [held, idle] = [0, 0];
  for (const stretch of stretches) {
    if (!touches(stretch, scope)) continue;
    const accelerators = scope.accelerators(stretch.reservation);
    held += accelerators * overlap(stretch, scope);
    for (const placed of stretch.reservation.placed)
      idle += accelerators * placed.share * overlap(placed, stretch, scope);
  }
  const inHours = (milliseconds: number): number => Number((milliseconds / HOUR_MS).toFixed(4));
  return { quotaHeldHours: inHours(held), placedIdleHours: inHours(idle) };
}

export function figuresOf(tries: readonly Try[], stretches: readonly Stretch[], scope: Scope): Figures {
  const seconds = secondsToMachines(tries);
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
  };
}
