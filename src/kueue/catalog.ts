/** Resolves our AdmissionChecks to their configs and plans. */
import { DEFAULT_PROVIDER, DEFAULT_RETRY_STRATEGY } from '../../machines/rules/steps.ts';
import type {
  Catalog,
  CheckSettings,
  ConfigView,
  Duration,
  FlavorView,
  Shaping,
  Step,
} from '../../machines/rules/view.ts';
import { CONFIGS, PLANS, groupOf, type Resource } from '../kube/resources.ts';
import { parseDuration } from '../util/duration.ts';
import { digest } from './canonical.ts';
import { BUILT_IN_CONTROLLER_NAME } from './objects.ts';
import type { AdmissionCheck, ClusterQueue, PlanStep, ProvisioningPlan } from './objects.ts';
import type { ProvisioningRequestConfig, ResourceFlavor, Topology } from './objects.ts';

/** No pod uses it. See deploy/examples/topology-marker.yaml. */
export const MARKER_RESOURCE = 'kueue-usher.dev/unused';

/** Each by name. */
export interface CatalogObjects {
  readonly checks: Map<string, AdmissionCheck>;
  readonly configs: Map<string, ProvisioningRequestConfig>;
  readonly plans: Map<string, ProvisioningPlan>;
  readonly flavors: Map<string, ResourceFlavor>;
  readonly topologies: Map<string, Topology>;
  readonly queues: Map<string, ClusterQueue>;
}

/** What the cluster lacks for a provider. */
export interface Lack {
  readonly message: string;
  /** `plan`: the check is not active. `step`: its orders are refused, and the plan goes on at the deadline. */
  readonly stops: 'plan' | 'step';
  readonly unreadable?: boolean;
  /** The provider's API is not installed. */
  readonly unserved?: boolean;
}

/** What settings depend on, beside their own objects. */
export interface Cluster {
  readonly providersOf: (step: PlanStep) => readonly string[];
  /** Whether the provider proves its machines with pods that are placed on them. */
  readonly provesByPlacing: (provider: string) => boolean;
  readonly lackOf: (provider: string) => Lack | undefined;
  /** When they cannot, one that is not known may still exist. */
  readonly canReadPlans: boolean;
}

class Broken extends Error {
  constructor(
    message: string,
    readonly kind: Pick<Lack, 'unreadable' | 'unserved'> = {},
  ) {
    super(message);
  }
}

function configNamed(objects: CatalogObjects, name: string): ConfigView {
  const found = objects.configs.get(name);
  if (!found?.spec) throw new Broken(`${CONFIGS.kind} "${name}" ${found ? 'has no spec' : 'not found'}`);
  const { spec } = found;
  const selectors = spec.podSetUpdates?.nodeSelector ?? [];
  return {
    name,
    className: spec.provisioningClassName,
    parameters: spec.parameters ?? {},
    managedResources: spec.managedResources ?? [],
    mergePolicy: spec.podSetMergePolicy,
    nodeSelector: Object.fromEntries(
      selectors.map(({ key, valueFromProvisioningClassDetail: detail }) => [key, detail]),
    ),
    retryStrategy: { ...DEFAULT_RETRY_STRATEGY, ...spec.retryStrategy },
  };
}

/** For a step that names no config. Its provider stands where a class would. */
function configFromPlan(provider: string, spec?: ProvisioningPlan['spec']): ConfigView {
  const retryStrategy = { ...DEFAULT_RETRY_STRATEGY, ...spec?.retryStrategy };
  const managedResources = spec?.managedResources ?? [];
  return { name: provider, className: provider, parameters: {}, managedResources, nodeSelector: {}, retryStrategy };
}

function durationOf(field: string, text: string | undefined): Duration | undefined {
  if (text === undefined) return undefined;
  const milliseconds = parseDuration(text);
  if (!milliseconds) throw new Broken(`${field} "${text}" is not a duration`);
  return { text, milliseconds };
}

function shapingOf(step: PlanStep): Shaping | undefined {
  const { nodeSelector, tolerations, sameDomain, add, omit, allow, podSets } = step;
  const shaping = { nodeSelector, tolerations, sameDomain, add, omit, allow, podSets };
  return Object.values(shaping).some((field) => field !== undefined) ? shaping : undefined;
}

/** Names the machines that a step orders. It stays the same when only the step's name, times or domains are edited. */
export function poolOf(step: PlanStep): string {
  const { provider, config, readyWhen, nodeSelector, tolerations, sameDomain, add, omit, podSets, flavor } = step;
  const together = sameDomain && [sameDomain.key, sameDomain.per ?? 'Job'];
  return digest({ provider, config, readyWhen, nodeSelector, tolerations, together, add, omit, podSets, flavor });
}

function stepOf(spec: PlanStep, objects: CatalogObjects, cluster: Cluster, plan?: ProvisioningPlan): Step {
  const providers = cluster.providersOf(spec);
  const lacks = providers.flatMap((provider) => cluster.lackOf(provider) ?? []);
  const config =
    spec.config === undefined ? configFromPlan(providers[0] ?? '', plan?.spec) : configNamed(objects, spec.config);
  const fatal = lacks.find(({ stops }) => stops === 'plan');
  if (fatal) throw new Broken(fatal.message, fatal);
  const coolDown = durationOf('coolDown', spec.coolDown);
  const pool = coolDown ? poolOf(spec) : '';
  const failures = (plan?.status?.coolDowns ?? [])
    .filter((failure) => failure.pool === pool)
    .map(({ until, reason, demand, domain, triedBy }) => ({
      until: Date.parse(until),
      reason,
      demand,
      domain,
      triedBy,
    }));
  return {
    config: spec.allow?.deviceClasses?.length ? { ...config, managesClaims: true } : config,
    timeout: durationOf('timeout', spec.timeout),
    name: spec.name,
    providers,
    readyWhen: providers.some(cluster.provesByPlacing) ? 'Placed' : undefined,
    shaping: shapingOf(spec),
    coolDown: coolDown && { ...coolDown, pool, failures },
    flavor: spec.flavor,
    recoverWithin: durationOf('recoverWithin', spec.recoverWithin),
    maxInterruptions: spec.maxInterruptions,
    price: spec.price,
    warning: lacks[0]?.message,
  };
}

function orProblem(plan: string | undefined, resolve: () => CheckSettings): CheckSettings {
  try {
    return resolve();
  } catch (error) {
    if (!(error instanceof Broken)) throw error;
    const { unreadable, unserved } = error.kind;
    return { plan, steps: [], onFailure: [], problem: error.message, unreadable, unserved };
  }
}

export function planSettings(name: string, objects: CatalogObjects, cluster: Cluster): CheckSettings {
  const plan = objects.plans.get(name);
  const settings = orProblem(name, () => {
    if (!plan && !cluster.canReadPlans)
      throw new Broken(`${PLANS.kind} "${name}" cannot be read: permission to list plans was refused`, {
        unreadable: true,
      });
    if (!plan) throw new Broken(`${PLANS.kind} "${name}" not found`);
    const steps = plan.spec.steps.map((spec, index) => {
      try {
        return stepOf(spec, objects, cluster, plan);
      } catch (error) {
        if (error instanceof Broken) error.message = `step ${index + 1} of ${PLANS.kind} "${name}": ${error.message}`;
        throw error;
      }
    });
    return { plan: name, steps, onFailure: [] };
  });
  // These still hold for the open orders of a plan whose steps are broken.
  return { ...settings, onFailure: plan?.spec.onFailure ?? [], maxInFlight: plan?.spec.maxInFlight };
}

/** The name of the object of this kind that a check's parameters refer to, if they do. */
export function namedBy({ spec }: AdmissionCheck, resource: Resource): string | undefined {
  const { kind, apiGroup, name } = spec?.parameters ?? {};
  return kind === resource.kind && apiGroup === groupOf(resource) ? name : undefined;
}

/** Without the ProvisioningRequest API, Kueue does not start the controller that would answer the topology marker. */
function markerSettings(check: AdmissionCheck, objects: CatalogObjects, cluster: Cluster): CheckSettings | undefined {
  const name = namedBy(check, CONFIGS);
  if (check.spec?.controllerName !== BUILT_IN_CONTROLLER_NAME || name === undefined) return undefined;
  const isMarker = String(objects.configs.get(name)?.spec?.managedResources) === MARKER_RESOURCE;
  if (!isMarker || !cluster.lackOf(DEFAULT_PROVIDER)?.unserved) return undefined;
  return { steps: [{ config: configNamed(objects, name) }], onFailure: [], isMarker };
}

export function settingsOf(check: AdmissionCheck, objects: CatalogObjects, cluster: Cluster): CheckSettings {
  const reference = check.spec?.parameters;
  const plan = namedBy(check, PLANS);
  if (plan !== undefined) {
    const settings = planSettings(plan, objects, cluster);
    const capped = objects.plans.get(plan)?.status?.cappedChecks?.find(({ name }) => name === check.metadata.name);
    return capped && settings.maxInFlight !== undefined
      ? { cappedSince: Date.parse(capped.since), ...settings }
      : settings;
  }
  return orProblem(undefined, () => {
    const expected = [CONFIGS, PLANS].map((resource) => `a ${resource.kind} of ${groupOf(resource)}`).join(' or ');
    if (!reference) throw new Broken(`missing parameters reference: spec.parameters must name ${expected}`);
    if (namedBy(check, CONFIGS) !== undefined)
      return { steps: [stepOf({ config: reference.name }, objects, cluster)], onFailure: [] };
    throw new Broken(
      `bad parameters reference: expected ${expected}, but got kind "${reference.kind}" of "${reference.apiGroup}"`,
    );
  });
}

export function flavorGroupsOf({ spec }: ClusterQueue): string[][] {
  return (spec?.resourceGroups ?? []).map(({ flavors }) => flavors.map(({ name }) => name));
}

export function catalogOf(objects: CatalogObjects, controller: string, cluster: Cluster): Catalog {
  const rules = [...objects.queues.values()].flatMap(
    ({ spec }) => spec?.admissionChecksStrategy?.admissionChecks ?? [],
  );
  const onFlavors = new Set(rules.filter((rule) => rule.onFlavors?.length).map(({ name }) => name));
  const checks = new Map<string, CheckSettings>();
  const otherChecks = new Map<string, string>();
  for (const [name, check] of objects.checks) {
    const controllerName = check.spec?.controllerName ?? '';
    const settings =
      markerSettings(check, objects, cluster) ??
      (controllerName === controller ? settingsOf(check, objects, cluster) : undefined);
    if (settings) checks.set(name, { ...settings, onFlavors: onFlavors.has(name) });
    else otherChecks.set(name, controllerName);
  }
  const flavors = [...objects.flavors].map(([name, { spec }]): [string, FlavorView] => [
    name,
    {
      name,
      nodeLabels: spec?.nodeLabels ?? {},
      tolerations: spec?.tolerations ?? [],
      topologyAware: !!spec?.topologyName,
      topologyLevels: objects.topologies.get(spec?.topologyName ?? '')?.spec?.levels?.map(({ nodeLabel }) => nodeLabel),
    },
  ]);
  const namesFlavors = [...checks.values()].some(({ steps }) => steps.some(({ flavor }) => flavor !== undefined));
  const groups = [...objects.queues].map(([name, queue]) => [name, flavorGroupsOf(queue)] as const);
  return { checks, flavors: new Map(flavors), otherChecks, queues: namesFlavors ? new Map(groups) : undefined };
}
