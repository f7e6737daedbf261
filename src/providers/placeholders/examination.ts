/** For `usher doctor`: whether placeholders can run. A dry run of one shows what a real one would meet. */
import type { KubeClient } from '../../kube/client.ts';
import { ApiError } from '../../kube/errors.ts';
import { PODS } from '../../kube/resources.ts';
import type { ProviderFault } from '../provider.ts';
import { keepingAnnotations } from './drafts.ts';
import type { Pod } from './placeholder.ts';
import { placeholderSpec } from './pod.ts';
import type { PlaceholderSettings } from './settings.ts';

export async function examinePlaceholders(client: KubeClient, settings: PlaceholderSettings): Promise<ProviderFault[]> {
  const {
    placeholderNamespace: namespace,
    placeholderImage: image,
    placeholderPriorityClass: priorityClass,
  } = settings;
  const containers = [{ name: 'main', resources: { requests: { cpu: '1m', memory: '1Mi' } } }];
  const options = { orderId: 'doctor', image, priorityClass };
  const { spec, labels } = placeholderSpec([{ name: 'main', template: { spec: { containers } } }], 0, options);
  try {
    const draft = {
      metadata: { namespace, name: 'usher-doctor', labels, annotations: keepingAnnotations(settings) },
      spec: { ...spec, activeDeadlineSeconds: 1 },
    };
    const pod = await client.create<Pod>(PODS, draft, { query: { dryRun: 'All' } });
    return (pod.spec?.schedulingGates ?? []).map(({ name }) => ({
      level: 'error' as const,
      message: `Placeholders in namespace ${namespace} get the scheduling gate ${name}, so they are never scheduled.`,
      cure: `Exempt that namespace: for Kueue’s manageJobsWithoutQueueName, leave it out of managedJobsNamespaceSelector.`,
    }));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The review of permissions covers the worker's. The caller need not have them.
    if (/cannot create resource "pods"/.test(error.message)) return [];
    const cure = `Install usher's namespace ${namespace} and PriorityClass ${priorityClass}, and let no policy or quota there refuse its pods. If one forbids safe-to-evict, set --placeholder-safe-to-evict-annotation off.`;
    return [{ level: 'error', message: `A placeholder would be refused: ${error.message}.`, cure }];
  }
}
