/** usher with a plan, and the ways to set Kueue up alone. Experiments aside, none knows more of its market than that jobs need a zone. */
import { BUILT_IN_CONTROLLER_NAME } from '../../../src/kueue/objects.ts';
import { ZONE, build, type KueueOptions } from '../../../tools/sandbox/index.ts';
import { ACCELERATOR, BACKOFF, CAPACITIES, DEADLINE_S, RECOVER_S, SIZES, ZONES, type Market } from './jobs.ts';

export const AUTOSCALERS = ['cluster-autoscaler', 'karpenter'] as const;
export type Autoscaler = (typeof AUTOSCALERS)[number];
export const USHER = 'usher';

/** How an experiment's plan differs from usher's. */
interface Variation {
  /** The share of the usual time that it gives spot. */
  readonly patience?: number;
  /** It knows the market, and orders only where there is room. */
  readonly isForewarned?: boolean;
  /** It has no cool-down and does not act on a refusal, so it waits for spot nodes to come free, as Kueue alone does. */
  readonly queuesForSpot?: boolean;
}

/** Each isolates one cause of a missed target, and runs only when it is named. */
export const EXPERIMENTS: Readonly<Record<string, Variation>> = {
  'usher, impatient': { patience: 0.5 },
  'usher, forewarned': { isForewarned: true },
  'usher, queueing': { queuesForSpot: true },
};

export interface Contender {
  readonly name: string;
  /** Absent where no worker runs. */
  readonly workerArgs?: string[];
  /** The jobs' pods follow each other to one value of this label. */
  readonly podAffinityKey?: string;
  readonly kueue: KueueOptions;
  readonly objects: build.Manifest[];
}

/** The jobs go to the queue `default`. Each flavor's quota is in nodes. */
function queues(flavors: { name: string; nodes: number; nodeLabels?: Record<string, string> }[], checks: string[]) {
  const quotas = flavors.map(({ name, nodes }) => ({
    name,
    resources: [
      { name: ACCELERATOR, nominalQuota: nodes },
      { name: 'cpu', nominalQuota: 8 * nodes },
    ],
  }));
  const queue = build.clusterQueue('default', { checks });
  const resourceGroups = [{ coveredResources: [ACCELERATOR, 'cpu'], flavors: quotas }];
  return [
    ...flavors.map(({ name, nodeLabels }) => build.flavor(name, { nodeLabels })),
    { ...queue, spec: { ...(queue.spec as object), resourceGroups } },
    build.localQueue('default'),
  ];
}

const waitForPodsReady = { timeout: `${DEADLINE_S}s`, blockAdmission: false, requeuingStrategy: BACKOFF };
const retryStrategy = { ...BACKOFF, backoffLimitCount: 100 };

function usher(name: string, market: Market, { patience = 1, isForewarned, queuesForSpot }: Variation = {}): Contender {
  const isZoned = market === 'zone';
  const zones = isForewarned ? ZONES.slice(-1) : ZONES;
  // The zones share a step's time, so each gets the whole deadline.
  const seconds = DEADLINE_S * (isZoned ? zones.length : 1);
  const stepOn = (pool: string) => ({
    name: pool,
    provider: 'Placeholders' as const,
    nodeSelector: { pool },
    ...(!queuesForSpot && { coolDown: `${2 * DEADLINE_S}s` }),
    ...(isZoned && { sameDomain: { key: ZONE, values: zones } }),
  });
  const steps = [
    { ...stepOn('spot'), timeout: `${patience * seconds}s`, recoverWithin: `${patience * RECOVER_S}s` },
    { ...stepOn('on-demand'), timeout: `${4 * seconds}s` },
  ].slice(isForewarned && !isZoned ? 1 : 0);
  const onFailure = queuesForSpot ? [] : [{ reason: 'NoCapacity', action: 'NextStep' as const }];
  return {
    name,
    // The default of 15 s, scaled like the autoscalers' rounds, and rounded up.
    workerArgs: ['--placeholder-refusal-seconds', `${Math.floor(patience)}`],
    kueue: { waitForPodsReady },
    objects: [
      ...build.placeholderSetup(),
      build.plan('machines', { retryStrategy, onFailure, steps }),
      build.check('machines', { plan: 'machines' }),
      ...queues([{ name: 'any', nodes: SIZES.spot + SIZES['on-demand'] }], ['machines']),
    ],
  };
}

const BY_POOL = CAPACITIES.map((pool) => ({ name: pool, nodes: SIZES[pool], nodeLabels: { pool } }));
const BY_ZONE = BY_POOL.flatMap(({ name, nodes, nodeLabels }) =>
  ZONES.map((zone) => ({
    name: `${name}-${zone}`,
    nodes: nodes / ZONES.length,
    nodeLabels: { ...nodeLabels, [ZONE]: zone },
  })),
);

export function contendersIn(market: Market, autoscaler: Autoscaler): Contender[] {
  const isZoned = market === 'zone';
  const flavors = isZoned ? BY_ZONE : BY_POOL;
  const kueue = { waitForPodsReady: { ...waitForPodsReady, recoveryTimeout: `${RECOVER_S}s` } };
  const contenders = [
    usher(USHER, market),
    ...Object.entries(EXPERIMENTS).map(([name, variation]) => usher(name, market, variation)),
    { name: 'Kueue, no check', kueue, objects: queues(flavors, []) },
  ];
  if (isZoned)
    contenders.push({ name: 'Kueue, pod affinity', podAffinityKey: ZONE, kueue, objects: queues(BY_POOL, []) });
  // Karpenter takes no requests, and with plenty the check only adds to the wait and to the idle time.
  if (autoscaler === 'karpenter' || market === 'plenty') return contenders;
  const check = [
    build.config('machines', { retryStrategy }),
    build.check('machines', { controllerName: BUILT_IN_CONTROLLER_NAME }),
  ];
  return [
    ...contenders,
    { name: 'Kueue, built-in check', kueue, objects: [...check, ...queues(flavors, ['machines'])] },
  ];
}
