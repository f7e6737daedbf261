/** What the load and the checker read from objects, without the rules in machines/ that are under test. */
import type { KubeObject } from '../../src/kube/resources.ts';
import { holds, type Workload } from '../../src/kueue/objects.ts';
import { STAMP_ANNOTATION } from '../../src/kueue/stamp.ts';

export function evictionsOf({ status }: Workload): number {
  return (status?.schedulingStats?.evictions ?? []).reduce((sum, { count }) => sum + count, 0);
}

/** Whether it may use its quota. */
export function isLive(workload: Workload): boolean {
  return holds(workload, 'QuotaReserved') && !holds(workload, 'Evicted') && !holds(workload, 'Finished');
}

export interface Origin {
  readonly workload: string;
  readonly check: string;
  readonly attempt: number;
  /** The reservation that its maker had in mind, as a count of evictions. */
  readonly round: number;
}

/** Of a request or a template. */
export function originOf({ metadata }: KubeObject): Origin {
  const [, workload = '', check = '', attempt] = /^(?:ppt-)?(.*?-\d+)-([a-z]+)-(\d+)/.exec(metadata.name) ?? [];
  const { evictions = NaN } = JSON.parse(metadata.annotations?.[STAMP_ANNOTATION] ?? '{}') as { evictions?: number };
  return { workload, check, attempt: Number(attempt), round: evictions };
}
