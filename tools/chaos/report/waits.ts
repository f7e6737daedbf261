/** The times for which a Workload waited on usher alone, read from the history. */
import { ClusterState } from '../checker/cluster-state.ts';
import type { WorkloadState } from '../checker/workload-state.ts';
import { checksOf, holdsNode, isJob, isTrue, podCountOf, turnsOf, workloadOf, type Change } from '../objects.ts';
import { CAPPED, stepOf } from '../scripts.ts';

export interface Wait {
  readonly kind: 'quota to request' | 'capacity to Ready';
  readonly workload: string;
  readonly from: number;
  readonly to: number;
  /** True when usher had still not acted as the reservation or the run ended. */
  readonly unanswered: boolean;
}

/** What a Pending check waits for, if that is usher. */
function waitOf(state: WorkloadState, check: string, cluster: ClusterState): Wait['kind'] | undefined {
  const order = state.lastPlacedOrder(check);
  if (!order) return check !== CAPPED || cluster.hasTurn(state) ? 'quota to request' : undefined;
  // A Job whose gang is whole may still wait for another's hand-over.
  if (isJob(state.name)) return undefined;
  const { config, pool } = stepOf(order);
  const isProvisioned = [...order.requests.values()].some((request) => isTrue(request, 'Provisioned'));
  const bound = [...order.placeholders.values()].filter(holdsNode).length;
  const hasCapacity = (!config || isProvisioned) && (!pool || (state.live && bound >= podCountOf(state.live)));
  return hasCapacity ? 'capacity to Ready' : undefined;
}

export function waitsIn(history: readonly Change[], endedAt: number): Wait[] {
  const cluster = new ClusterState();
  const waits: Wait[] = [];
  const open = new Map<string, Pick<Wait, 'kind' | 'workload' | 'from'>>();
  const update = (state: WorkloadState, at: number): void => {
    for (const { name, state: checkState } of checksOf(state.workload)) {
      const key = `${state.name}/${name}`;
      const kind = state.live && checkState === 'Pending' ? waitOf(state, name, cluster) : undefined;
      const wait = open.get(key);
      if (wait?.kind === kind) continue;
      if (wait) waits.push({ ...wait, to: at, unanswered: !state.live });
      if (kind) open.set(key, { kind, workload: state.name, from: at });
      else open.delete(key);
    }
  };
  for (const change of history) {
    const hadTurns = turnsOf(cluster.cappedPlan);
    cluster.apply(change);
    const owner = workloadOf(change);
    for (const name of owner === undefined ? [...hadTurns, ...turnsOf(cluster.cappedPlan)] : [owner])
      update(cluster.workload(name), change.at);
  }
  return [...waits, ...[...open.values()].map((wait) => ({ ...wait, to: endedAt, unanswered: true }))];
}
