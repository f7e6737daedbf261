/** The seeded order of the faults. */
import { setTimeout as sleep } from 'node:timers/promises';
import { LANES, type FaultName, type Lane } from '../../../src/cli/fault-names.ts';
import type { FaultSpan } from '../checker/cluster-state.ts';
import { Random } from '../random.ts';
import { CONFIGURATION_FAULTS } from './configuration.ts';
import type { FaultContext, Targets } from './fault.ts';
import { SERVER_FAULTS } from './servers.ts';
import { WORKER_FAULTS } from './workers.ts';

export interface Injected extends FaultSpan {
  readonly lane: Lane;
  readonly detail: string;
  to?: number;
}

export interface Schedule {
  readonly seed: number;
  readonly duration: number;
  readonly faults: readonly FaultName[];
}

const FAULTS = { ...WORKER_FAULTS, ...SERVER_FAULTS, ...CONFIGURATION_FAULTS };

/** Seconds between two faults of a lane. */
const GAPS: Readonly<Record<Lane, readonly [number, number]>> = {
  workers: [0.5, 3],
  servers: [4, 14],
  configuration: [2, 8],
};

/** The lanes run side by side, so that a worker also dies while NATS is down or a plan is away. */
export async function injectFaults(
  targets: Targets,
  schedule: Schedule,
  onFault: (fault: Injected) => void,
): Promise<void> {
  const end = Date.now() + schedule.duration;
  let lock: Promise<unknown> = Promise.resolve();
  const exclusively: FaultContext['exclusively'] = (work) => {
    const result = lock.then(work);
    lock = result;
    return result;
  };
  const run = async (lane: Lane): Promise<void> => {
    const names = LANES[lane].filter((name) => schedule.faults.includes(name));
    const random = new Random(schedule.seed, lane);
    const wait: FaultContext['wait'] = (least, most) => sleep(1_000 * random.between(least, most));
    const deck = random.deck(names);
    while (names.length > 0) {
      await sleep(Math.max(0, Math.min(1_000 * random.between(...GAPS[lane]), end - Date.now())));
      if (Date.now() >= end || targets.fleet.crashes.length > 0) return;
      const name = deck.next().value;
      let fault: Injected | undefined;
      const announce: FaultContext['announce'] = (detail, refuses) =>
        onFault((fault = { name, lane, detail, refuses, from: Date.now() }));
      await FAULTS[name]({ ...targets, random, announce, wait, exclusively });
      if (fault) fault.to = Date.now();
    }
  };
  await Promise.all((Object.keys(LANES) as Lane[]).map(run));
}
