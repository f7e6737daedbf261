/** The AdmissionChecks, their classes, and the ClusterQueues that list them. */
import { multiKueueObstacle } from '../../../machines/rules/orders.ts';
import { entryOf } from '../../../machines/rules/progress.ts';
import { providersOf } from '../../../machines/rules/steps.ts';
import type { Step } from '../../../machines/rules/view.ts';
import { activeConditionFor, warningsOf } from '../../controller/activation.ts';
import type { KubeClient } from '../../kube/client.ts';
import { BUILT_IN_CONTROLLER_NAME, conditionOf, type ClusterQueue } from '../../kueue/objects.ts';
import { some } from '../../util/terminal.ts';
import { error, orOk, warning, type Finding, type Snapshot } from './findings.ts';

/** The checks that a queue requires on one flavor, or on any. */
export function checksOf({ spec }: ClusterQueue, flavor?: string): string[] {
  return (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => flavor === undefined || !onFlavors?.length || onFlavors.includes(flavor))
    .map(({ name }) => name);
}

/** A request does not say where its nodes came, so usher can pin only a domain that it chose or was told of. */
function unpinnedDomains(subject: string, steps: readonly Step[]): Finding[] {
  return steps.flatMap(({ shaping, readyWhen, config }, index) => {
    const { key, values } = shaping?.sameDomain ?? {};
    if (key === undefined || values || readyWhen === 'Placed') return [];
    if ([shaping?.nodeSelector, config.nodeSelector].some((selector) => entryOf(selector, key) !== undefined))
      return [];
    const message = `Step ${index + 1} of ${subject} has sameDomain with no values, and a request does not say which ${key} its nodes have, so a job can start split.`;
    return warning('checks', message, 'List sameDomain.values, or set readyWhen: Placed on the step.');
  });
}

export function examineChecks({ store, queues }: Snapshot): Finding[] {
  const faults: Finding[] = [];
  const { controllerName } = store.identity;
  if (store.catalog.checks.size === 0) {
    const cure = 'Create one with `usher init`, or correct --controller-name.';
    faults.push(warning('checks', `No AdmissionCheck has the controllerName ${controllerName}.`, cure));
  }
  for (const [name, check] of store.objects.checks) {
    const settings = store.catalog.checks.get(name);
    if (!settings) continue;
    const subject = `AdmissionCheck ${name}`;
    if (settings.unreadable) {
      const cure = 'Run this with the rights of a worker, or grant them to it.';
      faults.push(warning('checks', `${subject} cannot be examined: ${settings.problem}.`, cure));
    } else if (warningsOf(settings)) {
      const cure = 'Install what it lacks, as docs/install.md says.';
      faults.push(error('checks', `${subject} is active, but ${warningsOf(settings)}.`, cure));
    } else if (settings.problem !== undefined) {
      const cure = 'Create what it names, or correct its spec.parameters.';
      faults.push(error('checks', `${subject} is inactive, which stops its queues: ${settings.problem}.`, cure));
    } else if (activeConditionFor(check, settings)) {
      const fault = conditionOf(check, 'Active')?.status === 'True' ? warning : error;
      const cure = `Start a worker with --controller-name ${controllerName}, or read its log.`;
      faults.push(fault('checks', `${subject} is sound, but no worker has marked it Active since it changed.`, cure));
    }
    faults.push(...unpinnedDomains(subject, settings.steps));
    if (!queues.some((queue) => checksOf(queue).includes(name))) {
      const cure = 'Add it to a ClusterQueue’s spec.admissionChecksStrategy, or delete it.';
      faults.push(warning('checks', `No ClusterQueue lists ${subject}.`, cure));
    }
  }
  for (const queue of queues) {
    const listed = checksOf(queue);
    const obstacle = listed.some((name) => store.catalog.checks.has(name)) && multiKueueObstacle(store, listed);
    const move = 'Take usher’s check off this queue, and put it on the worker clusters’ queues.';
    if (obstacle)
      faults.push(error('checks', `ClusterQueue ${queue.metadata.name} admits nothing: ${obstacle}.`, move));
    for (const name of listed.filter((each) => !store.objects.checks.has(each))) {
      const message = `ClusterQueue ${queue.metadata.name} is stopped: it lists AdmissionCheck ${name}, which does not exist.`;
      faults.push(error('checks', message, 'Create the check, or take it off the queue.'));
    }
  }
  return orOk('checks', faults, `Active, and listed by a queue: ${some([...store.catalog.checks.keys()])}.`);
}

/** Each provider knows what its own steps need. */
export async function examineProviders({ store, queues, overdue }: Snapshot, client: KubeClient): Promise<Finding[]> {
  const diagnoses = store.providers.map((provider) => {
    const uses = (step: Step): boolean => providersOf(step).includes(provider.name);
    const checks = [...store.catalog.checks].filter(([, { steps }]) => steps.some(uses));
    const flavors = queues.flatMap((queue) =>
      (queue.spec?.resourceGroups ?? [])
        .flatMap((group) => group.flavors.map(({ name }) => name))
        .filter((flavor) => checks.some(([name]) => checksOf(queue, flavor).includes(name))),
    );
    const steps = checks.flatMap(([, settings]) => settings.steps.filter(uses));
    return provider.examine({ client, steps, flavors: [...new Set(flavors)], overdue });
  });
  const made = (await Promise.all(diagnoses)).filter((diagnosis) => diagnosis !== undefined);
  return made.flatMap(({ topic, faults, well }) => {
    const findings = faults.map((fault) => ({ topic, ...fault }));
    return orOk(topic, findings, well);
  });
}

export function examineTopology({ store, queues }: Snapshot): Finding[] {
  const { checks, configs, flavors } = store.objects;
  const isOurs = (name: string): boolean => store.catalog.checks.has(name);
  const isBuiltIn = (name: string): boolean => checks.get(name)?.spec?.controllerName === BUILT_IN_CONTROLLER_NAME;
  const faults = queues.flatMap((queue) =>
    (queue.spec?.resourceGroups ?? []).flatMap(({ coveredResources, flavors: listed }) =>
      listed.flatMap(({ name: flavor }) => {
        const required = checksOf(queue, flavor);
        if (!flavors.get(flavor)?.spec?.topologyName || !required.some(isOurs)) return [];
        const subject = `ClusterQueue ${queue.metadata.name} has the topology-aware flavor ${flavor}`;
        const cure = 'Apply deploy/examples/topology-marker.yaml, and list that check on the queue beside usher’s.';
        if (!required.some(isBuiltIn))
          return [error('topology', `${subject} but no marker check, so a pool at zero nodes never gets quota.`, cure)];
        return required.filter(isBuiltIn).flatMap((marker) => {
          const managed = configs.get(checks.get(marker)?.spec?.parameters?.name ?? '')?.spec?.managedResources ?? [];
          if (isOurs(marker) || (managed.length > 0 && !managed.some((name) => coveredResources.includes(name))))
            return [];
          return warning('topology', `${subject}, and its built-in check ${marker} requests machines too.`, cure);
        });
      }),
    ),
  );
  return orOk('topology', faults, 'No topology-aware queue lacks the marker check.');
}
