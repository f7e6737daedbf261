/** The configs, plans, checks, queues and pools that the load runs on. */
import { build, type Pool } from '../sandbox/index.ts';
import { CAPPED, MAX_IN_FLIGHT, PLANS, QUEUES, RETRIES, backoffSeconds, type Step } from './scripts.ts';

export const LOAD_NAMESPACE = 'default';

const retryStrategy = { backoffLimitCount: RETRIES, backoffBaseSeconds: backoffSeconds(1) };

export const CONFIG_MANIFESTS = [
  build.config('common', { retryStrategy }),
  build.config('first', { provisioningClassName: 'check-capacity.autoscaling.x-k8s.io', retryStrategy }),
  build.config('none', { managedResources: ['example.com/tpu'] }),
];

function stepSpec({ config, pool, timeoutSeconds }: Step): object {
  return {
    ...(config ? { config, readyWhen: pool && 'Placed' } : { provider: 'Placeholders' }),
    nodeSelector: pool && { pool },
    timeout: timeoutSeconds && `${timeoutSeconds}s`,
  };
}

export const PLAN_MANIFESTS = Object.entries(PLANS).map(([name, steps]): build.Manifest => {
  const spec = {
    steps: steps.map(stepSpec),
    onFailure: [{ reason: 'QuotaExceeded', action: 'Reject' }],
    maxInFlight: name === CAPPED ? MAX_IN_FLIGHT : undefined,
  };
  return { ...build.plan(name, { steps: [] }), spec };
});

/** The autoscaler makes no node for a placeholder that consumes a request, so `reserved` has its one from the start. */
export const POOLS: readonly Pool[] = [
  { name: 'spot', max: 1 },
  { name: 'on-demand', bootMs: 500, resources: { [build.GPU]: '3' } },
  { name: 'reserved', max: 1, resources: { [build.GPU]: '100' } },
];

export const MANIFESTS = [
  ...build.placeholderSetup(),
  build.flavor('default'),
  ...CONFIG_MANIFESTS,
  ...PLAN_MANIFESTS,
  build.check('one', { config: 'common' }),
  build.check('two', { config: 'common' }),
  build.check('none'),
  ...Object.keys(PLANS).map((plan) => build.check(plan, { plan })),
  ...Object.entries(QUEUES).flatMap(([name, checks]) => build.queues(name, { checks })),
];
