/** The trace, the markets, and the clock. Every time here is a twentieth of what it stands for. */
import { Random } from '../../../tools/chaos/random.ts';
import { CAPACITY_TYPE, ZONE, type Pool } from '../../../tools/sandbox/index.ts';

export const SCALE = 20;
export const BOOT_S = 4;
/** Of usher's spot step, and of Kueue's `waitForPodsReady`. */
export const DEADLINE_S = 15;
/** Of usher's `recoverWithin`, and of Kueue's `recoveryTimeout`: long enough for a node to be replaced. */
export const RECOVER_S = 6;
export const BACKOFF = { backoffBaseSeconds: 3, backoffMaxSeconds: 90 };
/** How long a run goes on after the last submission. */
export const TAIL_S = 110;
const MEAN_GAP_S = 2.5;

/** Not a GPU by name, since cluster-autoscaler lets such pods wait for 30 s, which cannot be scaled down. */
export const ACCELERATOR = 'example.com/accelerator';

/** The nodes that each pool can usually have, which is also its quota. */
export const SIZES = { spot: 24, 'on-demand': 48 };
/** Of one node-second. */
export const PRICES = { spot: 1, 'on-demand': 3 };
export type Capacity = keyof typeof SIZES;
export const CAPACITIES = Object.keys(SIZES) as Capacity[];
const SHORT_SPOT = 6;

/** The last has room. Each of the others has this many nodes of each kind. */
export const ZONES = ['a', 'b', 'c'];
const SHORT_ZONE = 2;

/** When, as a part of the trace, spot takes nodes back. It then boots none for a while. */
const RECLAIMS = [0.25, 0.75];
const DROUGHT_S = 30;

export const MARKETS = {
  plenty: 'plenty',
  short: 'spot runs out',
  dead: 'spot stops booting',
  taken: 'spot takes nodes',
  zone: 'one zone has room',
};
export type Market = keyof typeof MARKETS;

export interface TraceJob {
  readonly name: string;
  readonly at: number;
  readonly nodes: number;
  readonly seconds: number;
}

export function traceOf(seed: number, count: number): TraceJob[] {
  const random = new Random(seed, 'trace');
  const sizes = random.deck([1, 2, 3, 4]);
  const times = Array.from({ length: count }, () => random.between(0, count * MEAN_GAP_S)).sort((a, b) => a - b);
  return times.map((at, index) => ({
    name: `job-${index + 1}`,
    at: at - times[0]!,
    nodes: sizes.next().value,
    seconds: random.between(8, 20),
  }));
}

export function poolsIn(market: Market): Pool[] {
  const resources = { [ACCELERATOR]: '1' };
  return CAPACITIES.flatMap((capacity) => {
    const labels = { pool: capacity, [CAPACITY_TYPE]: capacity };
    const max = capacity === 'spot' && market === 'short' ? SHORT_SPOT : SIZES[capacity];
    if (market !== 'zone') return { name: capacity, max, labels, resources };
    return ZONES.map((zone) => ({
      name: `${capacity}-${zone}`,
      max: zone === ZONES.at(-1) ? max : SHORT_ZONE,
      labels: { ...labels, [ZONE]: zone },
      resources,
    }));
  });
}

export function reclaimsIn(market: Market, trace: readonly TraceJob[]) {
  return market === 'taken' ? RECLAIMS.map((part) => part * trace.at(-1)!.at) : [];
}

/** How long a spot node takes to boot that is ordered at that second. */
export function spotBootSeconds(market: Market, trace: readonly TraceJob[], at: number) {
  if (market === 'dead' && at > trace[Math.floor(trace.length / 8)]!.at) return Infinity;
  const reclaimedAt = reclaimsIn(market, trace).findLast((time) => time <= at) ?? -Infinity;
  return Math.max(BOOT_S, reclaimedAt + DROUGHT_S - at);
}
