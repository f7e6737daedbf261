/** Compares what a request asks for with what usher's would. Views hold no pod templates, so this reads them. */
import type { V1PodTemplateSpec } from '@kubernetes/client-node';
import { stampFor } from '../../../machines/rules/orders.ts';
import { scopeOf } from '../../../machines/rules/scope.ts';
import type { Verdict } from '../../../machines/rules/verdict.ts';
import type { KubeClient } from '../../kube/client.ts';
import { TEMPLATES } from '../../kube/resources.ts';
import { TemplateError, fitDigest, mergedPodSets, orderedPodSets, sourcesOf } from '../../pods/templates.ts';
import type { StoredOrder } from '../../providers/provider.ts';
import { orderNamedBy } from '../../providers/registry.ts';
import { LiveReads } from '../../store/live.ts';
import type { Store, StoredView } from '../../store/store.ts';
import type { Difference } from './differences.ts';

interface Pods {
  readonly count: number;
  readonly template?: V1PodTemplateSpec;
}

function identityOf(podSets: readonly Pods[]): string {
  const each = podSets.map(({ count, template }) => `${count}/${fitDigest(template)}`);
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
  const { check } = verdict;
  const request: StoredOrder | undefined = verdict.order;
  const { namespace } = view.workload;
  const settings = view.catalog.checks.get(check.name);
  const step = settings?.steps[verdict.step - 1];
  if (!request || !settings || !step) return [];
  const counts = request.adopted?.counts ?? request.counts ?? [];
  const found = await Promise.all(
    request.templates.map(async (name, index) => {
      return {
        count: counts[index] ?? 0,
        template: (await client.get<Pods>(TEMPLATES, { namespace, name }))?.template,
      };
    }),
  );
  const reads = new LiveReads(client, store);
  const [live, isCurrent] = await Promise.all([reads.workload(view.workload), reads.areCurrent(namespace, [request])]);
  if (!isCurrent || live?.workload.resourceVersion !== view.workload.resourceVersion) return undefined;

  const differences: Difference[] = [];
  const stamp = stampFor(scopeOf(view, check, settings, client.now()), step, verdict);
  const id = `pods/${request.uid}`;
  try {
    const podSets = orderedPodSets(sourcesOf(live.object, orderNamedBy), { stamp, ...store.orderInputs(view) });
    const wanted = mergedPodSets(podSets, stamp, step.config.mergePolicy);
    if (identityOf(wanted) !== identityOf(found)) {
      const [ours, theirs] = [describe(wanted), describe(found)];
      const rest = ours === theirs ? ', with other tolerations, affinity or init containers' : '';
      differences.push({ id, would: `request ${ours}`, found: `${request.name} asks for ${theirs}${rest}` });
    }
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    differences.push({ id, would: `request nothing: ${error.message}`, found: `${request.name} exists` });
  }
  const updates = live.object.status?.admissionChecks?.find(({ name }) => name === check.name)?.podSetUpdates;
  const left = stamp.podSets.filter((name) => !updates?.some((update) => update.name === name));
  if (check.state === 'Ready' && left.length > 0) {
    const would = `tell every pod set to consume ${request.name}`;
    differences.push({ id: `updates/${request.uid}`, would, found: `no podSetUpdate for ${left.join(', ')}` });
  }
  return differences;
}
