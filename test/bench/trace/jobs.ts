/** The trace, the markets, and the clock. Every time here is a twentieth of what it stands for. */
import { Random } from '../../../tools/chaos/random.ts';
import type { Pool } from '../../../tools/sandbox/index.ts';

export const SCALE = 20;
export const BOOT_S = 4;
/** Of usher's spot step, and of Kueue's `waitForPodsReady`. */
export const DEADLINE_S = 15;
export const BACKOFF = { backoffBaseSeconds: 3, backoffMaxSeconds: 90 };
/** How long a run goes on after the last submission. */
export const TAIL_S = 110;
const MEAN_GAP_S = 2.5;

/** Not a GPU by name, since cluster-autoscaler lets such pods wait for 30 s, which cannot be scaled down. */
export const ACCELERATOR = 'example.com/accelerator';

/** The nodes that each pool can usually have, which is also its quota. */
export const SIZES = { spot: 24, 'on-demand': 48 };
const SHORT_SPOT = 6;

export const MARKETS = {
  plenty: 'plenty',
  short: 'spot runs out',
  dead: 'spot stops booting',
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
  return Object.entries(SIZES).map(([name, size]) => ({
    name,
    max: name === 'spot' && market === 'short' ? SHORT_SPOT : size,
    labels: { 'karpenter.sh/capacity-type': name },
    resources: { [ACCELERATOR]: '1' },
  }));
}

/** Spot nodes that are ordered after this many seconds never boot. */
export function spotDiesAt(market: Market, trace: readonly TraceJob[]) {
  return market === 'dead' ? trace[Math.floor(trace.length / 8)]!.at : Infinity;
}
