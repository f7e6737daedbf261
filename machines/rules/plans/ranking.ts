/** The one ranking of waiting jobs. It decides who gets the next turn, and who gets a contested node. */
import type { WorkloadView } from '../view.ts';

export interface Rank {
  readonly priority: number;
  readonly reservedAt: number;
  readonly createdAt: number;
  /** `namespace/name`. */
  readonly workload: string;
  readonly check: string;
}

export function rankOf({ namespace, name, priority = 0, createdAt, conditions }: WorkloadView, check: string): Rank {
  const reservedAt = conditions.QuotaReserved?.since ?? 0;
  return { priority, reservedAt, createdAt, workload: `${namespace}/${name}`, check };
}

const byText = (a: string, b: string): number => (a < b ? -1 : +(a > b));

/** The highest priority first, then the oldest reservation. Kubernetes keeps whole seconds, so names break ties. */
export function byRank(a: Rank, b: Rank): number {
  return (
    b.priority - a.priority ||
    a.reservedAt - b.reservedAt ||
    a.createdAt - b.createdAt ||
    byText(a.workload, b.workload) ||
    byText(a.check, b.check)
  );
}
