/** Compares what a request asks for with what usher's would. Views hold no pod templates, so this reads them. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { createWrite } from '../../../machines/rules/orders.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { KubeClient } from '../../kube/client.ts';
import { REQUESTS, TEMPLATES } from '../../kube/resources.ts';
import { digest, schedulingRequirements } from '../../kueue/canonical.ts';
import type { ProvisioningRequest } from '../../kueue/objects.ts';
import { TemplateError, requestedPodSets } from '../../kueue/pod-templates.ts';
import type { Store, StoredView } from '../../kueue/store.ts';
import { liveWorkload } from '../../controller/live.ts';
import type { Difference } from './differences.ts';

interface Pods {
  readonly count: number;
  readonly template?: V1PodTemplateSpec;
}

function identityOf(podSets: readonly Pods[]): string {
  const each = podSets.map(({ count, template }) => `${count}/${digest(schedulingRequirements(template?.spec))}`);
  return each.sort().join();
}

/** Resources and node selectors, and nothing else of a pod, which may hold secrets. */
function describe(podSets: readonly Pods[]): string {
  const one = ({ count, template }: Pods): string => {
    if (!template?.spec) return `${count} × a missing template`;
    const { containers, nodeSelector } = template.spec;
    const requests = JSON.stringify(containers.map(({ resources }) => resources?.requests ?? {}));
    return `${count} × ${requests}${nodeSelector ? ` on ${JSON.stringify(nodeSelector)}` : ''}`;
  };
  return podSets.map(one).join(' and ');
}

/** Undefined when the objects have moved on since the view. */
export async function compareContents(
  client: KubeClient,
  store: Store,
  view: StoredView,
  verdict: Verdict,
): Promise<Difference[] | undefined> {
  const { check, request, step } = verdict;
  const { namespace } = view.workload;
  const config = view.catalog.checks.get(check.name)?.steps[step - 1]?.config;
  if (!request || !config) return [];
  const actual = await client.get<ProvisioningRequest>(REQUESTS, { namespace, name: request.name });
  if (actual?.metadata.uid !== request.uid) return undefined;
  const found = await Promise.all(
    actual.spec.podSets.map(async ({ count, podTemplateRef: { name } }) => {
      return { count, template: (await client.get<Pods>(TEMPLATES, { namespace, name }))?.template };
    }),
  );
  const live = await liveWorkload(client, store, view);
  if (live?.view.workload.resourceVersion !== view.workload.resourceVersion) return undefined;

  const differences: Difference[] = [];
  const order = createWrite(view, { check, step, config, templatesOnly: false });
  const id = `pods/${request.uid}`;
  try {
    const wanted = requestedPodSets(live.workload, order);
    if (identityOf(wanted) !== identityOf(found)) {
      const [ours, theirs] = [describe(wanted), describe(found)];
      const rest = ours === theirs ? ', with other limits, tolerations, affinity or init containers' : '';
      differences.push({ id, would: `request ${ours}`, found: `${request.name} asks for ${theirs}${rest}` });
    }
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    differences.push({ id, would: `request nothing: ${error.message}`, found: `${request.name} exists` });
  }
  const updates = live.workload.status?.admissionChecks?.find(({ name }) => name === check.name)?.podSetUpdates;
  const left = order.stamp.podSets.filter((name) => !updates?.some((update) => update.name === name));
  if (check.state === 'Ready' && left.length > 0) {
    const would = `tell every pod set to consume ${request.name}`;
    differences.push({ id: `updates/${request.uid}`, would, found: `no podSetUpdate for ${left.join(', ')}` });
  }
  return differences;
}
