/**
 * Everything that the checker lets pass though a rule forbids it, each with its cause outside usher.
 * test/chaos/causes.test.ts shows each cause on real servers, with no worker.
 */
export const TOLERANCES = {
  'late-object': 'unfenced write',
  'crossed-step': 'unfenced write',
  'deleted-turn': 'unfenced write',
  'unseen-rival': 'unfenced write',
  'unseen-loss': 'unfenced write',
  'unseen-ready': 'unfenced write',
  'unseen-holder': 'unfenced write',
  'ended-claim': 'unfenced write',
  'refused-order': 'refused write',
  swap: 'unpaired preemption',
  'late-pods': 'unpaired preemption',
  'taken-room': 'outranked nomination',
  overbooked: 'lost binding',
  'old-count': 'Kueue’s reset',
  'old-backoff': 'Kueue’s reservation',
} as const;

export type Tolerance = keyof typeof TOLERANCES;
export type Cause = (typeof TOLERANCES)[Tolerance];
