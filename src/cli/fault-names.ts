/** Apart from the faults themselves, so that `--help` loads nothing. Faults of one lane never overlap. */
export const LANES = {
  workers: ['kill', 'stop', 'pause', 'scale', 'rolling-restart', 'cut-nats', 'cut-api', 'clock-skew'],
  servers: ['nats-node', 'nats-all', 'api-restart'],
  configuration: ['config-away', 'plan-away', 'permission-away', 'webhook-mutate', 'webhook-refuse', 'webhook-hang'],
} as const;

export type Lane = keyof typeof LANES;
export type FaultName = (typeof LANES)[Lane][number];

export const FAULT_NAMES: readonly FaultName[] = Object.values(LANES).flat();
