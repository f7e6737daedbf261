/** The turns in the plans' status, as each Workload's view needs them. */
import type { Turn } from '../../machines/rules/plans/status.ts';
import type { Catalog, View } from '../../machines/rules/view.ts';
import { keyOf, refOf } from '../kube/resources.ts';
import type { ProvisioningPlan } from '../kueue/objects.ts';
import type { StoredWorkload } from '../kueue/workload-view.ts';

type TurnsInView = Pick<View, 'turns' | 'revokedTurns' | 'turnHolders'>;

export function isTurnOf({ uid, evictions }: StoredWorkload, turn: Turn): boolean {
  return turn.uid === uid && turn.evictions === evictions;
}

/** Kept apart from the catalog, so that a new turn reaches one actor and not the whole line. */
export class TurnIndex {
  readonly #byWorkload = new Map<string, (Turn & { plan: string })[]>();
  readonly #holdersByNamespace = new Map<string, Map<string, string[]>>();

  constructor(plans: ReadonlyMap<string, ProvisioningPlan> = new Map()) {
    for (const [plan, { status }] of plans) {
      for (const turn of status?.turns ?? []) {
        this.#byWorkload.set(turn.workload, [...(this.#byWorkload.get(turn.workload) ?? []), { plan, ...turn }]);
        const { namespace, name } = refOf(turn.workload);
        const holders = this.#holdersByNamespace.get(namespace) ?? new Map<string, string[]>();
        // A check names one that is not its own Workload, so two will do.
        this.#holdersByNamespace.set(namespace, holders.set(plan, [...(holders.get(plan) ?? []), name].slice(0, 2)));
      }
    }
  }

  of(workload: StoredWorkload, { checks }: Catalog): TurnsInView {
    const own = this.#byWorkload
      .get(keyOf(workload))
      ?.filter((turn) => isTurnOf(workload, turn) && turn.plan === checks.get(turn.check)?.plan);
    return {
      turns: own?.flatMap(({ check, revokedAt }) => (revokedAt ? [] : check)),
      revokedTurns: own?.flatMap(({ check, revokedAt, revokedFor: reason = 'Refused' }) =>
        revokedAt ? { check, reason } : [],
      ),
      turnHolders: this.#holdersByNamespace.get(workload.namespace),
    };
  }

  /** The keys of the Workloads whose own turns differ. */
  changedSince(before: TurnIndex): string[] {
    const keys = new Set([...before.#byWorkload.keys(), ...this.#byWorkload.keys()]);
    return [...keys].filter(
      (key) => JSON.stringify(before.#byWorkload.get(key)) !== JSON.stringify(this.#byWorkload.get(key)),
    );
  }
}
