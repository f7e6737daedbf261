/** The configs, plans, checks, queues and pools that the load runs on. */
import { build, type Pool } from '../sandbox/index.ts';
import { MARKET, MARKETS, MOVING, MOVING_STEPS } from './markets.ts';
import { FIXED, GROWING, ZONE, ZONES, type Size } from './pools.ts';
import { CAPPED, JOB_QUEUES, MAX_IN_FLIGHT, PLANS, QUEUES, RETRIES, backoffSeconds, type Step } from './scripts.ts';

/** Of the scripted Workloads. */
export const LOAD_NAMESPACE = 'default';
/** The namespaces of the real Jobs. */
export const TENANTS = ['research', 'speech', 'vision'];
export const PRIORITIES = [0, 0, 100, 1000];

export function priorityClassOf(priority: number): string {
  return `priority-${priority}`;
}

const retryStrategy = { backoffLimitCount: RETRIES, backoffBaseSeconds: backoffSeconds(1) };

export const CONFIG_MANIFESTS = [
  build.config('common', { retryStrategy }),
  build.config('first', { provisioningClassName: 'check-capacity.autoscaling.x-k8s.io', retryStrategy }),
  build.config('none', { managedResources: ['example.com/tpu'] }),
];

function stepSpec({ config, pool, inOneZone, timeoutSeconds }: Step): object {
  return {
    ...(config ? { config, readyWhen: pool && 'Placed' } : { provider: 'Placeholders' }),
    nodeSelector: pool && { pool },
    sameDomain: inOneZone && { key: ZONE, values: ZONES },
    timeout: timeoutSeconds && `${timeoutSeconds}s`,
  };
}

const SCRIPTED_PLANS = Object.entries(PLANS).map(([name, steps]): build.Manifest => {
  const spec = {
    steps: steps.map(stepSpec),
    onFailure: [{ reason: 'QuotaExceeded', action: 'Reject' }],
    maxInFlight: name === CAPPED ? MAX_IN_FLIGHT : undefined,
  };
  return { ...build.plan(name, { steps: [] }), spec };
});

export const PLAN_MANIFESTS = [...SCRIPTED_PLANS, build.plan(MOVING, { steps: MOVING_STEPS })];

const resourcesOf = ({ gpus, cpus }: Size): Pool['resources'] => ({ [build.GPU]: String(gpus), cpu: String(cpus) });

export const POOLS = Object.entries(GROWING).map(([name, { max, bootMs, ...size }]): Pool => ({
  name,
  max,
  bootMs,
  resources: resourcesOf(size),
}));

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
  ...FIXED.map(({ name, zone = '', ...size }) =>
    build.node(name, { name: 'fixed', labels: { [ZONE]: zone }, resources: resourcesOf(size) }),
  ),
  ...[...new Set(PRIORITIES)].map((priority) => build.priorityClass(priorityClassOf(priority), priority)),
  ...TENANTS.map((name) => build.namespace(name)),
  ...JOB_QUEUES.flatMap((name) => [
    build.clusterQueue(name, { checks: [name] }),
    ...TENANTS.map((namespace) => build.localQueue(name, { namespace })),
  ]),
  ...MARKETS.map((market) => build.flavor(market, { nodeLabels: { [MARKET]: market } })),
  build.check(MOVING, { plan: MOVING }),
  build.namespace(MOVING),
  ...build.queues(MOVING, { namespace: MOVING, flavors: MARKETS, checks: [MOVING] }),
];
