/** For `usher doctor`: whether an autoscaler serves the classes that are in use. */
import { some } from '../../util/terminal.ts';
import type { Diagnosis, Examination, ProviderFault } from '../provider.ts';
import type { StoredRequest } from './views.ts';

const CLUSTER_AUTOSCALER_CLASSES = [
  'check-capacity.autoscaling.x-k8s.io',
  'best-effort-atomic-scale-up.autoscaling.x-k8s.io',
];
const KNOWN_CLASSES = [...CLUSTER_AUTOSCALER_CLASSES, 'queued-provisioning.gke.io'];

export function examineClasses(
  { steps, overdue }: Examination,
  requests: ReadonlyMap<string, StoredRequest>,
): Diagnosis {
  const answered = new Set<string>();
  const ignored = new Map<string, string[]>();
  for (const [key, request] of requests) {
    const className = request.stamp ? request.terms.className : request.className;
    const hasAnswer = request.stamp ? request.answer.condition : Object.keys(request.conditions).length > 0;
    if (hasAnswer) answered.add(className);
    else if (request.createdAt < overdue)
      (ignored.get(className) ?? ignored.set(className, []).get(className))?.push(key);
  }
  const spelling = `Correct provisioningClassName: the known classes are ${KNOWN_CLASSES.join(', ')}.`;
  const faults = [...ignored].map(([className, keys]): ProviderFault => {
    const cure = KNOWN_CLASSES.includes(className)
      ? 'Run an autoscaler that has this class (cluster-autoscaler needs --enable-provisioning-requests), and read its log.'
      : spelling;
    return {
      level: 'error',
      message: `No autoscaler has answered these requests of class ${className}: ${some(keys)}.`,
      cure,
    };
  });
  for (const { name, className, parameters } of new Map(steps.map(({ config }) => [config.name, config])).values()) {
    const warn = (fault: string, cure: string): number =>
      faults.push({ level: 'warning', message: `ProvisioningRequestConfig ${name} ${fault}.`, cure });
    if (!KNOWN_CLASSES.includes(className) && !answered.has(className) && !ignored.has(className))
      warn(`has class ${className}, which no known autoscaler answers`, spelling);
    if (CLUSTER_AUTOSCALER_CLASSES.includes(className) && 'ValidUntilSeconds' in parameters)
      warn(
        'sets ValidUntilSeconds, which cluster-autoscaler never reads',
        'Use a ProvisioningPlan whose step has a timeout.',
      );
  }
  return {
    topic: 'classes',
    faults,
    well: 'Every class is known or has been answered, and no request is being ignored.',
  };
}
