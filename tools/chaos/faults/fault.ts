/** What a fault is given. Each fault repairs what it broke before it returns. */
import type { LANES, Lane } from '../../../src/cli/fault-names.ts';
import type { Cluster, Nats } from '../../sandbox/index.ts';
import type { Fleet } from '../fleet.ts';
import type { Random } from '../random.ts';

export interface Targets {
  readonly cluster: Cluster;
  readonly nats: Nats;
  readonly fleet: Fleet;
  readonly restartSchedulers: () => Promise<void>;
}

export interface FaultContext extends Targets {
  readonly random: Random;
  /** Marks the start of the fault. `refuses` has the kinds that it keeps workers from creating. */
  readonly announce: (detail: string, refuses?: readonly string[]) => void;
  /** For a seeded time between so many seconds. */
  readonly wait: (least: number, most: number) => Promise<void>;
  /** Runs `work` when no other lane is in such a call, so that the API server does not restart under it. */
  readonly exclusively: <T>(work: () => Promise<T>) => Promise<T>;
}

export type FaultsOf<L extends Lane> = Readonly<
  Record<(typeof LANES)[L][number], (context: FaultContext) => Promise<void>>
>;
