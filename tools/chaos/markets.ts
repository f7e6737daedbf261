/** The plan that crosses flavors, and what becomes of the Jobs on it. */
import type { PlanStep } from '../../src/kueue/objects.ts';

/** The name of their namespace, queue, check and plan. */
export const MOVING = 'moving';
export const MOVER_PREFIX = 'mover-';
export const MOVER_SIZE = 2;
/** The node label that tells the flavors apart. Each is named for its value, and has one step. */
export const MARKET = 'market';
export const MARKETS = ['reserved', 'spot', 'on-demand'];
export const RECOVER_SECONDS = 3;

export const MOVING_STEPS: PlanStep[] = [
  { provider: 'Placeholders', flavor: 'reserved', timeout: '3s' },
  { provider: 'Placeholders', flavor: 'spot', recoverWithin: `${RECOVER_SECONDS}s` },
  { provider: 'Placeholders', flavor: 'on-demand' },
];

export const isMover = (name = ''): boolean => name.startsWith(MOVER_PREFIX);
export const losesNode = (name: string): boolean => Number(name.slice(MOVER_PREFIX.length)) % 2 === 1;
export const lastMarketOf = (name: string): string => (losesNode(name) ? 'on-demand' : 'spot');
