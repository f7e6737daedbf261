/** What a plan's status stores. Times are RFC 3339. */
import type { Demand } from '../view.ts';

/** Permission for one check of one reservation to have an open order. */
export interface Turn {
  /** `namespace/name`. */
  workload: string;
  uid: string;
  check: string;
  evictions: number;
  since: string;
  /** The furthest step that it has reached, and when, if that is after `since`. */
  step?: number;
  stepSince?: string;
  /** It may no longer be used, and still counts until it is sure that no order was being made. */
  revokedAt?: string;
  revokedFor?: Rest['reason'];
}

/** A job that has lost a turn, and lets others go first. */
export interface Rest extends Pick<Turn, 'workload' | 'uid' | 'check'> {
  reason: 'Refused' | 'Overdue';
  until: string;
}

export interface PlanCoolDown {
  step: number;
  pool: string;
  domain?: string;
  until: string;
  reason: string;
  triedBy?: string;
  demand: readonly Demand[];
}

export interface StoredTurns {
  turns?: Turn[];
  rests?: Rest[];
  /** When each AdmissionCheck came under the cap. Its older orders need no turn. */
  cappedChecks?: { name: string; since: string }[];
}
