/** The AdmissionChecks, their classes, and the ClusterQueues that list them. */
import { BUILT_IN_CONTROLLER_NAME, conditionOf, type ClusterQueue } from '../../kueue/objects.ts';
import { activeConditionFor } from '../../controller/activation.ts';
import { error, orOk, some, warning, type Finding, type Snapshot } from './findings.ts';

const CLUSTER_AUTOSCALER_CLASSES = [
  'check-capacity.autoscaling.x-k8s.io',
  'best-effort-atomic-scale-up.autoscaling.x-k8s.io',
];
const KNOWN_CLASSES = [...CLUSTER_AUTOSCALER_CLASSES, 'queued-provisioning.gke.io'];

/** The checks that a queue requires on one flavor, or on any. */
export function checksOf({ spec }: ClusterQueue, flavor?: string): string[] {
  return (spec?.admissionChecksStrategy?.admissionChecks ?? [])
    .filter(({ onFlavors }) => flavor === undefined || !onFlavors?.length || onFlavors.includes(flavor))
    .map(({ name }) => name);
}

export function examineChecks({ store, queues }: Snapshot): Finding[] {
  const faults: Finding[] = [];
  const { controllerName } = store.identity;
  if (store.catalog.checks.size === 0) {
    const cure = 'Create one as in deploy/examples/first-queue.yaml, or correct --controller-name.';
    faults.push(warning('checks', `No AdmissionCheck has the controllerName ${controllerName}.`, cure));
  }
  for (const [name, check] of store.objects.checks) {
    const settings = store.catalog.checks.get(name);
    if (!settings) continue;
    const subject = `AdmissionCheck ${name}`;
    if (settings.problem !== undefined) {
      const cure = 'Create what it names, or correct its spec.parameters.';
      faults.push(error('checks', `${subject} is inactive, which stops its queues: ${settings.problem}.`, cure));
    } else if (activeConditionFor(check, settings)) {
      const fault = conditionOf(check, 'Active')?.status === 'True' ? warning : error;
      const cure = `Start a worker with --controller-name ${controllerName}, or read its log.`;
      faults.push(fault('checks', `${subject} is sound, but no worker has marked it Active since it changed.`, cure));
    }
    if (!queues.some((queue) => checksOf(queue).includes(name))) {
      const cure = 'Add it to a ClusterQueue’s spec.admissionChecksStrategy, or delete it.';
      faults.push(warning('checks', `No ClusterQueue lists ${subject}.`, cure));
    }
  }
  for (const queue of queues) {
    for (const name of checksOf(queue).filter((listed) => !store.objects.checks.has(listed))) {
      const message = `ClusterQueue ${queue.metadata.name} is stopped: it lists AdmissionCheck ${name}, which does not exist.`;
      faults.push(error('checks', message, 'Create the check, or take it off the queue.'));
    }
  }
  return orOk('checks', faults, `Active, and listed by a queue: ${some([...store.catalog.checks.keys()])}.`);
}

export function examineClasses({ store, overdue }: Snapshot): Finding[] {
  const configs = new Map(
    [...store.catalog.checks.values()].flatMap(({ steps }) =>
      steps.map(({ config }) => [config.name, config] as const),
    ),
  );
  const answered = new Set<string>();
  const ignored = new Map<string, string[]>();
  for (const [key, { className, conditions, createdAt }] of store.requests.byKey) {
    if (Object.keys(conditions).length > 0) answered.add(className);
    else if (createdAt < overdue) (ignored.get(className) ?? ignored.set(className, []).get(className))?.push(key);
  }
  const spelling = `Correct provisioningClassName: the known classes are ${KNOWN_CLASSES.join(', ')}.`;
  const faults = [...ignored].map(([className, keys]) => {
    const cure = KNOWN_CLASSES.includes(className)
      ? 'Run an autoscaler that has this class (cluster-autoscaler needs --enable-provisioning-requests), and read its log.'
      : spelling;
    return error('classes', `No autoscaler has answered these requests of class ${className}: ${some(keys)}.`, cure);
  });
  for (const { name, className, parameters } of configs.values()) {
    const subject = `ProvisioningRequestConfig ${name}`;
    if (!KNOWN_CLASSES.includes(className) && !answered.has(className) && !ignored.has(className))
      faults.push(
        warning('classes', `${subject} has class ${className}, which no known autoscaler answers.`, spelling),
      );
    if (CLUSTER_AUTOSCALER_CLASSES.includes(className) && 'ValidUntilSeconds' in parameters) {
      const cure = 'Use a ProvisioningPlan whose step has a timeout.';
      faults.push(warning('classes', `${subject} sets ValidUntilSeconds, which cluster-autoscaler never reads.`, cure));
    }
  }
  return orOk('classes', faults, 'Every class is known or has been answered, and no request is being ignored.');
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
