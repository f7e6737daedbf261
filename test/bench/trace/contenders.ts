/** usher with a plan, and the ways to set Kueue up alone. Each has one set-up for all markets, as a real cluster does. */
import { BUILT_IN_CONTROLLER_NAME } from '../../../src/kueue/objects.ts';
import { build, type KueueOptions } from '../../../tools/sandbox/index.ts';
import { ACCELERATOR, BACKOFF, DEADLINE_S, SIZES } from './jobs.ts';

export const AUTOSCALERS = ['cluster-autoscaler', 'karpenter'] as const;
export type Autoscaler = (typeof AUTOSCALERS)[number];

export interface Contender {
  readonly name: string;
  readonly needsRequests?: boolean;
  readonly kueue: KueueOptions;
  readonly objects: build.Manifest[];
}

/** The jobs go to the queue `default`. `quotas` is in nodes, by flavor. */
function queues(quotas: Record<string, number>, checks: string[], more: object = {}) {
  const flavors = Object.entries(quotas).map(([name, nodes]) => ({
    name,
    resources: [
      { name: ACCELERATOR, nominalQuota: nodes },
      { name: 'cpu', nominalQuota: 8 * nodes },
    ],
  }));
  const queue = build.clusterQueue('default', { checks });
  const resourceGroups = [{ coveredResources: [ACCELERATOR, 'cpu'], flavors }];
  return [{ ...queue, spec: { ...(queue.spec as object), resourceGroups, ...more } }, build.localQueue('default')];
}

const stepOn = (pool: string) => ({ name: pool, provider: 'Placeholders' as const, nodeSelector: { pool } });
const waitForPodsReady = { timeout: `${DEADLINE_S}s`, blockAdmission: false, requeuingStrategy: BACKOFF };
const poolFlavors = Object.keys(SIZES).map((pool) => build.flavor(pool, { nodeLabels: { pool } }));
const builtInCheck = [
  build.config('machines', { retryStrategy: { ...BACKOFF, backoffLimitCount: 100 } }),
  build.check('machines', { controllerName: BUILT_IN_CONTROLLER_NAME }),
];

export const USHER: Contender = {
  name: 'usher',
  kueue: { waitForPodsReady },
  objects: [
    ...build.placeholderSetup(),
    build.flavor('any'),
    build.plan('machines', {
      retryStrategy: { ...BACKOFF, backoffLimitCount: 100 },
      // What cluster-autoscaler and Karpenter say of a pool that is at its limit.
      onFailure: ['NotTriggerScaleUp', 'FailedScheduling'].map((reason) => ({ reason, action: 'NextStep' as const })),
      steps: [
        { ...stepOn('spot'), timeout: `${DEADLINE_S}s`, coolDown: `${2 * DEADLINE_S}s` },
        { ...stepOn('on-demand'), timeout: `${4 * DEADLINE_S}s` },
      ],
    }),
    build.check('machines', { plan: 'machines' }),
    ...queues({ any: SIZES.spot + SIZES['on-demand'] }, ['machines']),
  ],
};

const CONTENDERS: readonly Contender[] = [
  USHER,
  { name: 'Kueue, no check', kueue: { waitForPodsReady }, objects: [...poolFlavors, ...queues(SIZES, [])] },
  {
    name: 'Kueue, built-in check',
    needsRequests: true,
    kueue: { waitForPodsReady },
    objects: [...poolFlavors, ...builtInCheck, ...queues(SIZES, ['machines'])],
  },
  {
    // Kueue asks both pools at once, and the job keeps the first that answers.
    name: 'Kueue, concurrent admission',
    needsRequests: true,
    kueue: { waitForPodsReady, featureGates: { ConcurrentAdmission: true } },
    objects: [
      ...poolFlavors,
      ...builtInCheck,
      ...queues(SIZES, ['machines'], { concurrentAdmissionPolicy: { migration: { mode: 'RetainFirstAdmission' } } }),
    ],
  },
];

export function contendersOn(autoscaler: Autoscaler) {
  return CONTENDERS.filter(({ needsRequests }) => !needsRequests || autoscaler === 'cluster-autoscaler');
}
