/** Resolves our AdmissionChecks to their configs and plans. */
import { DEFAULT_RETRY_STRATEGY } from '../../machines/rules/steps.ts';
import type { Catalog, CheckSettings, ConfigView, FlavorView, Step } from '../../machines/rules/view.ts';
import { parseDuration } from '../duration.ts';
import { CONFIGS, PLANS, groupOf, type Resource } from '../kube/resources.ts';
import type { AdmissionCheck, ProvisioningPlan, ProvisioningRequestConfig, ResourceFlavor } from './objects.ts';

/** Each by name. */
export interface CatalogObjects {
  readonly checks: Map<string, AdmissionCheck>;
  readonly configs: Map<string, ProvisioningRequestConfig>;
  readonly plans: Map<string, ProvisioningPlan>;
  readonly flavors: Map<string, ResourceFlavor>;
}

function configView({ metadata, spec }: ProvisioningRequestConfig): ConfigView | undefined {
  if (!spec) return undefined;
  const selectors = spec.podSetUpdates?.nodeSelector ?? [];
  return {
    name: metadata.name,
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

function broken(problem: string): CheckSettings {
  return { steps: [], onFailure: [], problem };
}

function stepOf(objects: CatalogObjects, name: string, timeout?: string): Step | string {
  const found = objects.configs.get(name);
  const config = found && configView(found);
  if (!config) return `${CONFIGS.kind} "${name}" ${found ? 'has no spec' : 'not found'}`;
  if (timeout === undefined) return { config };
  const milliseconds = parseDuration(timeout);
  return milliseconds ? { config, timeout: { text: timeout, milliseconds } } : `timeout "${timeout}" is not a duration`;
}

export function settingsOf(check: AdmissionCheck, objects: CatalogObjects): CheckSettings {
  const reference = check.spec?.parameters;
  const expected = [CONFIGS, PLANS].map((resource) => `a ${resource.kind} of ${groupOf(resource)}`).join(' or ');
  if (!reference) return broken(`missing parameters reference: spec.parameters must name ${expected}`);
  const names = (resource: Resource): boolean =>
    reference.kind === resource.kind && reference.apiGroup === groupOf(resource);
  if (names(CONFIGS)) {
    const step = stepOf(objects, reference.name);
    return typeof step === 'string' ? broken(step) : { steps: [step], onFailure: [] };
  }
  if (!names(PLANS)) {
    return broken(
      `bad parameters reference: expected ${expected}, but got kind "${reference.kind}" of "${reference.apiGroup}"`,
    );
  }
  const plan = objects.plans.get(reference.name);
  if (!plan) return broken(`${PLANS.kind} "${reference.name}" not found`);
  const steps: Step[] = [];
  for (const { config, timeout } of plan.spec.steps) {
    const step = stepOf(objects, config, timeout);
    if (typeof step === 'string')
      return broken(`step ${steps.length + 1} of ${PLANS.kind} "${reference.name}": ${step}`);
    steps.push(step);
  }
  return { plan: reference.name, steps, onFailure: plan.spec.onFailure ?? [] };
}

export function catalogOf(objects: CatalogObjects, controller: string): Catalog {
  const ours = [...objects.checks].filter(([, check]) => check.spec?.controllerName === controller);
  const flavors = [...objects.flavors].map(([name, { spec }]): [string, FlavorView] => [
    name,
    { name, nodeLabels: spec?.nodeLabels ?? {}, tolerations: spec?.tolerations ?? [] },
  ]);
  return {
    checks: new Map(ours.map(([name, check]) => [name, settingsOf(check, objects)])),
    flavors: new Map(flavors),
  };
}
