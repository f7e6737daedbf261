/** The orders in which the console and `usher list` show Workloads. It imports nothing that a browser lacks. */
export const SORTS = ['newest', 'wait', 'for', 'name'] as const;
export type Sort = (typeof SORTS)[number];

export interface Sortable {
  /** `namespace/name`. */
  readonly key: string;
  readonly createdAt: number;
  readonly waitSeconds: number;
  /** When it entered its state, where that is known. */
  readonly since?: number;
}

const RANKS: Readonly<Record<Sort, (item: Sortable) => number>> = {
  newest: ({ createdAt }) => -createdAt,
  wait: ({ waitSeconds }) => -waitSeconds,
  for: ({ since }) => since ?? Number.MAX_SAFE_INTEGER,
  name: () => 0,
};

/** The longest or newest first. Ties go by name, so that pages neither overlap nor leave one out. */
export function comparing(sort: Sort): (a: Sortable, b: Sortable) => number {
  const rank = RANKS[sort];
  return (a, b) => rank(a) - rank(b) || (a.key < b.key ? -1 : 1);
}
